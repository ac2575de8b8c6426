//! The tables and types of one file, as its statements leave them.

use std::collections::{HashMap, HashSet};

use super::Dialect;
use super::change::{Action, Change, rename_among};
use super::column_type::ColumnType;
use super::definition::{Constraint, ConstraintKind, Table};
use super::qualified_name::QualifiedName;
use super::user_type::UserType;
use crate::Place;

/// Of the columns, constraints and tokens of conditions that tables take from one another. A short file could else
/// stand for a vast number.
pub(super) const MAX_COPIED: usize = 1_000_000;

pub(super) struct CatalogFull;

pub(super) struct Catalog {
    pub dialect: Dialect,
    /// Those that were dropped stay, so that a position never changes.
    pub tables: Vec<Table>,
    /// What `USE`, `\connect` or `SET search_path` chose last.
    pub database: Option<String>,
    pub schema: Option<String>,
    /// The positions of the tables by their names in lower case.
    by_name: HashMap<String, Vec<usize>>,
    /// By their names in lower case.
    types: HashMap<String, Vec<UserType>>,
    copied: usize,
}

impl Catalog {
    pub fn new(dialect: Dialect) -> Self {
        let schema = dialect.default_schema().map(String::from);
        Self {
            dialect,
            tables: Vec::new(),
            database: None,
            schema,
            by_name: HashMap::new(),
            types: HashMap::new(),
            copied: 0,
        }
    }

    /// The name with the current database and schema in place of those that it leaves out.
    pub fn qualified(&self, name: &QualifiedName) -> QualifiedName {
        QualifiedName {
            database: name.database.clone().or_else(|| self.database.clone()),
            schema: name.schema.clone().or_else(|| self.schema.clone()),
            name: name.name.clone(),
        }
    }

    /// Every table that has this name in any schema or letter case, oldest first.
    pub fn namesakes(&self, name: &str) -> impl DoubleEndedIterator<Item = usize> {
        self.by_name.get(&name.to_lowercase()).into_iter().flatten().copied()
    }

    /// The table that a statement means by this name.
    pub fn find(&self, name: &QualifiedName) -> Option<usize> {
        let standing = self.namesakes(&name.name).filter(|at| !self.tables[*at].is_dropped);
        best_match(standing.map(|at| (at, &self.tables[at].name)), name, &self.qualified(name))
    }

    /// The same for a name that was qualified when it was read. Its table may have been dropped since.
    pub fn find_qualified(&self, name: &QualifiedName) -> Option<usize> {
        best_match(self.namesakes(&name.name).map(|at| (at, &self.tables[at].name)), name, name)
    }

    pub fn add(&mut self, mut table: Table) -> usize {
        for constraint in &mut table.constraints {
            self.qualify_reference(constraint);
        }
        table.settle();
        let at = self.tables.len();
        self.by_name.entry(table.name.name.to_lowercase()).or_default().push(at);
        self.tables.push(table);
        at
    }

    fn qualify_reference(&self, constraint: &mut Constraint) {
        if let ConstraintKind::ForeignKey { table, .. } = &mut constraint.kind {
            *table = self.find(table).map_or_else(|| self.qualified(table), |at| self.tables[at].name.clone());
        }
    }

    pub fn add_type(&mut self, user_type: UserType) {
        self.types.entry(user_type.name.name.to_lowercase()).or_default().push(user_type);
    }

    pub fn user_type(&self, name: &QualifiedName) -> Option<&UserType> {
        let namesakes = self.types.get(&name.name.to_lowercase())?;
        best_match(namesakes.iter().map(|found| (found, &found.name)), name, &self.qualified(name))
    }

    pub fn user_type_mut(&mut self, name: &QualifiedName) -> Option<&mut UserType> {
        let found = self.user_type(name)?.name.clone();
        self.types.get_mut(&found.name.to_lowercase())?.iter_mut().rfind(|it| it.name == found)
    }

    pub fn knows(&self, kind: &ColumnType) -> bool {
        match kind {
            ColumnType::Named { name, .. } if name.schema.is_some() || self.user_type(name).is_some() => true,
            ColumnType::Array(item) => self.knows(&item.kind),
            other => other.is_built_in(),
        }
    }

    pub fn spend(&mut self, count: usize) -> Result<(), CatalogFull> {
        self.copied += count;
        if self.copied > MAX_COPIED { Err(CatalogFull) } else { Ok(()) }
    }

    pub fn spend_on_copy(&mut self, from: usize) -> Result<(), CatalogFull> {
        let table = &mut self.tables[from];
        let conditions = table.constraints.iter_mut().filter_map(Constraint::condition_mut);
        let tokens: usize = conditions.map(|condition| condition.size()).sum();
        let count = tokens + table.columns.len() + table.constraints.len() + table.properties.len();
        self.spend(count)
    }

    /// Applies one action of an `ALTER TABLE`, and unless it is for `only` that table, to those that inherit from it.
    pub fn alter(&mut self, at: usize, action: Action, only: bool, place: &Place) -> Result<(), CatalogFull> {
        match action {
            Action::Change(change) => return self.change(at, *change, only, place),
            Action::Rename(name) => {
                let schema = name.schema.or_else(|| self.tables[at].name.schema.clone());
                self.rename(at, schema, name.name);
            }
            Action::MoveTo { schema } => self.rename(at, Some(schema), self.tables[at].name.name.clone()),
            Action::AttachPartition(name) => {
                if let Some(child) = self.find(&name).filter(|child| *child != at) {
                    self.tables[child].is_partition = true;
                    self.tables[at].children.push(child);
                }
            }
            Action::DetachPartition(name) => {
                if let Some(child) = self.find(&name) {
                    self.tables[child].is_partition = false;
                    self.tables[at].children.retain(|other| *other != child);
                }
            }
            // The table must have its new parent's columns and checks already.
            Action::Inherit(name) => {
                if let Some(parent) = self.find(&name) {
                    self.tables[parent].children.push(at);
                }
            }
        }
        Ok(())
    }

    fn change(&mut self, at: usize, mut change: Change, only: bool, place: &Place) -> Result<(), CatalogFull> {
        match &mut change {
            Change::AddConstraint(constraint) => self.qualify_reference(constraint),
            Change::AddColumn { definition, .. } => {
                definition.constraints.iter_mut().for_each(|constraint| self.qualify_reference(constraint));
            }
            Change::RenameColumn { old, new } => self.edit_references(at, |_, columns| rename_among(columns, old, new)),
            Change::ReplaceColumn { old, definition } if *old != definition.column.name => {
                self.edit_references(at, |_, columns| rename_among(columns, old, &definition.column.name));
            }
            _ => {}
        }
        if !only {
            for child in self.descendants(at, |child| change.passes_to(child)) {
                self.spend(1)?;
                self.tables[child].apply(change.clone(), self.dialect, place);
                self.tables[child].settle();
            }
        }
        self.tables[at].apply(change, self.dialect, place);
        self.tables[at].settle();
        Ok(())
    }

    /// The children of a table that `pass`, and theirs, at any depth.
    pub fn descendants(&self, at: usize, passes: impl Fn(&Table) -> bool) -> Vec<usize> {
        let mut seen = HashSet::from([at]);
        let mut found = vec![at];
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let children = self.tables[*parent].children.iter().copied();
            found.extend(children.filter(|child| passes(&self.tables[*child]) && seen.insert(*child)));
            next += 1;
        }
        found.split_off(1)
    }

    fn rename(&mut self, at: usize, schema: Option<String>, name: String) {
        let old = self.tables[at].name.clone();
        let new = QualifiedName { database: old.database.clone(), schema, name };
        self.edit_references(at, |table, _| *table = new.clone());
        self.by_name.entry(old.name.to_lowercase()).or_default().retain(|other| *other != at);
        self.by_name.entry(new.name.to_lowercase()).or_default().push(at);
        self.tables[at].name = new;
    }

    /// Edits the table and the columns of each foreign key that refers to this table.
    fn edit_references(&mut self, at: usize, edit: impl Fn(&mut QualifiedName, &mut Vec<String>)) {
        let name = self.tables[at].name.clone();
        for constraint in self.tables.iter_mut().flat_map(|table| &mut table.constraints) {
            if let ConstraintKind::ForeignKey { table, columns } = &mut constraint.kind
                && *table == name
            {
                edit(table, columns);
            }
        }
    }

    /// Gives a type another name, also in the columns that are of it.
    pub fn rename_type(&mut self, old: &QualifiedName, name: String) {
        let Some(old) = self.user_type(old).map(|found| found.name.clone()) else { return };
        let namesakes = self.types.entry(old.name.to_lowercase()).or_default();
        let Some(at) = namesakes.iter().rposition(|it| it.name == old) else { return };
        let new = QualifiedName { name, ..old.clone() };
        let renamed = UserType { name: new.clone(), ..namesakes.remove(at) };
        self.add_type(renamed);
        let columns = self.tables.iter_mut().flat_map(|table| &mut table.columns);
        let bases = self.types.values_mut().flatten().map(|user_type| &mut user_type.base);
        for kind in columns.filter_map(|column| column.kind.as_mut()).chain(bases) {
            kind.rename(&old, &new);
        }
    }
}

/// Of the candidates, the newest that is exactly the `qualified` name, else that may be it, else that may be the
/// name as it was `written`.
fn best_match<'n, T>(
    candidates: impl Iterator<Item = (T, &'n QualifiedName)>,
    written: &QualifiedName,
    qualified: &QualifiedName,
) -> Option<T> {
    let ranked = candidates.filter(|(_, name)| name.may_be(written));
    ranked.max_by_key(|(_, name)| (*name == qualified, name.may_be(qualified))).map(|(found, _)| found)
}
