//! What a statement does to one table.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Dialect;
use super::column::ColumnDefinition;
use super::column_type::ColumnType;
use super::definition::{Column, Constraint, ConstraintForm, ConstraintKind, Property, Table};
use super::qualified_name::QualifiedName;
use crate::read::quoted;
use crate::{Mistake, Place};

/// Each column is compared with each other.
const MAX_COLUMNS: usize = 10_000;

/// What an `ALTER TABLE` does.
pub(super) enum Action {
    Change(Box<Change>),
    Rename(QualifiedName),
    MoveTo { schema: String },
    AttachPartition(QualifiedName),
    DetachPartition(QualifiedName),
    Inherit(QualifiedName),
}

#[derive(Clone)]
pub(super) enum Change {
    /// A column of a name that is taken is left out.
    AddColumn {
        definition: ColumnDefinition,
        may_exist: bool,
    },
    /// The definition takes the place of the column `old`, which keeps its constraints.
    ReplaceColumn {
        old: String,
        definition: ColumnDefinition,
    },
    /// The column keeps what the definition does not state.
    AmendColumn(ColumnDefinition),
    SetType(String, ColumnType),
    SetRequired(String, bool),
    RenameColumn {
        old: String,
        new: String,
    },
    DropColumn(String),
    AddConstraint(Constraint),
    /// The unique index of this name becomes the primary key.
    PromoteIndex(String),
    RenameConstraint {
        old: String,
        new: String,
    },
    DropConstraint(String),
    DropIndex(String),
    DropPrimaryKey,
    DropWatermark,
    SetProperty(Property),
    ResetProperty(String),
    Refuse(Mistake),
}

impl Change {
    /// Whether it is also made to a table that inherits from the changed one, or is its partition.
    pub fn passes_to(&self, child: &Table) -> bool {
        match self {
            Self::AddConstraint(constraint) => child.is_partition || constraint.is_inherited(),
            Self::PromoteIndex(_) | Self::DropPrimaryKey => child.is_partition,
            Self::SetProperty(_) | Self::ResetProperty(_) | Self::DropWatermark | Self::Refuse(_) => false,
            Self::AddColumn { .. }
            | Self::ReplaceColumn { .. }
            | Self::AmendColumn(_)
            | Self::SetType(..)
            | Self::SetRequired(..)
            | Self::RenameColumn { .. }
            | Self::DropColumn(_)
            | Self::RenameConstraint { .. }
            | Self::DropConstraint(_)
            | Self::DropIndex(_) => true,
        }
    }
}

impl Table {
    pub fn apply(&mut self, change: Change, dialect: Dialect, place: &Place) {
        match change {
            Change::AddColumn { definition, may_exist } => self.add_column(definition, may_exist, dialect),
            Change::ReplaceColumn { old, definition: ColumnDefinition { column, constraints } } => {
                self.rename_column(&old, &column.name);
                let name = column.name.clone();
                self.edit_column(&name, place, |own| *own = column);
                self.constraints.extend(constraints);
            }
            Change::AmendColumn(definition) => self.amend_column(definition, place),
            Change::SetType(name, kind) => self.edit_column(&name, place, |column| column.kind = Some(kind)),
            Change::SetRequired(name, is_required) => {
                self.edit_column(&name, place, |column| column.is_required = Some(is_required));
                self.constraints.retain(|it| !(matches!(it.kind, ConstraintKind::NotNull) && it.columns == [&*name]));
            }
            Change::RenameColumn { old, new } => {
                self.edit_column(&old, place, |_| {});
                self.rename_column(&old, &new);
            }
            Change::DropColumn(name) => self.drop_column(&name),
            Change::AddConstraint(constraint) => self.add_constraint(constraint),
            Change::PromoteIndex(name) => match self.constraints.iter_mut().find(|it| it.is_named(&name)) {
                Some(index) => index.kind = ConstraintKind::PrimaryKey,
                None => self.skip_change(format!("there is no unique index {}", quoted(&name)), place),
            },
            Change::RenameConstraint { old, new } => {
                for constraint in self.constraints.iter_mut().filter(|it| it.is_named(&old)) {
                    constraint.name = Some(new.clone());
                }
            }
            Change::DropConstraint(name) => self.drop_constraint(&name, place),
            Change::DropIndex(name) => self.drop_index(&name),
            Change::DropPrimaryKey => self.constraints.retain(|it| !matches!(it.kind, ConstraintKind::PrimaryKey)),
            Change::DropWatermark => self.constraints.retain(|it| !matches!(it.kind, ConstraintKind::Watermark)),
            Change::SetProperty(property) => self.set_property(property),
            Change::ResetProperty(key) => self.properties.retain(|property| property.key != key),
            Change::Refuse(mistake) => self.mistakes.push(mistake),
        }
    }

    /// Does what the database does by itself once a statement has run.
    pub fn settle(&mut self) {
        for name in self.primary_key() {
            if let Some(column) = self.column_mut(&name) {
                column.is_required = Some(true);
            }
        }
        self.make_up_names();
    }

    /// Names each new constraint that has no name as PostgreSQL does, which numbers a name that is taken.
    fn make_up_names(&mut self) {
        let is_new = |it: &Constraint| it.name.is_none() && it.made_up_name.is_none() && it.suffix().is_some();
        if !self.constraints.iter().any(is_new) {
            return;
        }
        let names = self.constraints.iter().filter_map(|it| it.name.as_ref().or(it.made_up_name.as_ref()));
        let mut taken: HashSet<_> = names.map(|name| name.to_lowercase()).collect();
        let mut repeats = HashMap::<String, usize>::new();
        for at in 0..self.constraints.len() {
            let constraint = &self.constraints[at];
            let Some(stem) = is_new(constraint).then(|| constraint.name_in(self)).flatten() else { continue };
            let count = repeats.entry(stem.clone()).or_default();
            let mut name = stem.clone();
            while !taken.insert(name.to_lowercase()) {
                *count += 1;
                name = format!("{stem}{count}");
            }
            self.constraints[at].made_up_name = Some(name);
        }
    }

    /// A foreign key or a check may have the name of an index, and stays.
    pub fn drop_index(&mut self, name: &str) {
        self.constraints.retain(|it| {
            let is_index = matches!(it.kind, ConstraintKind::Unique { .. } | ConstraintKind::Unchecked { .. });
            !(is_index && (it.is_named(name) || it.is_named_by_database(name)))
        });
    }

    fn add_column(&mut self, definition: ColumnDefinition, may_exist: bool, dialect: Dialect) {
        let ColumnDefinition { column, constraints } = definition;
        if self.columns.len() == MAX_COLUMNS {
            let message = format!("this table has more than {MAX_COLUMNS} columns");
            self.mistakes.push(Mistake::error(&self.place, message).with_hint("split it up"));
        } else if !self.columns.iter().any(|own| own.has_name_of(&column, dialect)) {
            self.columns.push(column);
            self.constraints.extend(constraints);
        } else if !may_exist {
            let message = format!("there is already a column named {}, so this one is left out", quoted(&column.name));
            self.mistakes.push(Mistake::warning(&column.place, message).with_hint("remove one"));
        }
    }

    fn amend_column(&mut self, definition: ColumnDefinition, place: &Place) {
        let Column { name, is_quoted: _, kind, is_required, origin: _, collation: _, comment, place: _ } =
            definition.column;
        self.edit_column(&name, place, |own| {
            own.kind = kind.or(own.kind.take());
            own.is_required = is_required.or(own.is_required);
            own.comment = comment.or(own.comment.take());
        });
        self.constraints.extend(definition.constraints);
    }

    fn edit_column(&mut self, name: &str, place: &Place, edit: impl FnOnce(&mut Column)) {
        match self.column_mut(name) {
            Some(column) => edit(column),
            None => self.skip_change(format!("it changes {}, which is no column", quoted(name)), place),
        }
    }

    fn rename_column(&mut self, old: &str, new: &str) {
        let Some(column) = self.column_mut(old).filter(|column| column.name != new) else { return };
        column.name = new.into();
        for constraint in &mut self.constraints {
            rename_among(&mut constraint.columns, old, new);
            if let Some(condition) = constraint.condition_mut() {
                condition.rename(old, new);
            }
        }
    }

    /// The constraints that are about the column go with it.
    fn drop_column(&mut self, name: &str) {
        let Some(at) = self.position(name) else { return };
        self.columns.remove(at);
        self.constraints.retain_mut(|constraint| {
            let is_listed = constraint.columns.iter().any(|column| column.eq_ignore_ascii_case(name));
            !is_listed && !constraint.condition_mut().is_some_and(|condition| condition.mentions(name))
        });
    }

    /// A constraint replaces one of the same name, as a dump's child table repeats those of its parent.
    fn add_constraint(&mut self, constraint: Constraint) {
        let is_replaced = |own: &Constraint| match (&own.kind, &constraint.kind) {
            (ConstraintKind::PrimaryKey, ConstraintKind::PrimaryKey) => true,
            (own_kind, kind) => {
                std::mem::discriminant(own_kind) == std::mem::discriminant(kind)
                    && constraint.name.as_ref().is_some_and(|name| own.is_named(name))
            }
        };
        self.constraints.retain(|own| !is_replaced(own));
        self.constraints.push(constraint);
    }

    fn drop_constraint(&mut self, name: &str, place: &Place) {
        let count = self.constraints.len();
        self.constraints.retain(|it| !it.is_named(name) && !it.is_named_by_database(name));
        let is_nameless = |it: &Constraint| it.name.is_none() && it.suffix().is_some();
        if self.constraints.len() == count && self.constraints.iter().any(is_nameless) {
            let reason = format!("it drops {}, which may be one of the constraints that have no name", quoted(name));
            self.skip_change(reason, place);
        }
    }

    fn skip_change(&mut self, reason: String, place: &Place) {
        self.constraints.push(Constraint::unchecked("alter_table", reason, place.clone()));
    }
}

pub(super) fn rename_among(columns: &mut [String], old: &str, new: &str) {
    for column in columns.iter_mut().filter(|column| column.eq_ignore_ascii_case(old)) {
        *column = new.into();
    }
}

impl Constraint {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    /// Whether `CREATE UNIQUE INDEX` made it under this name.
    pub fn is_index(&self, name: &str) -> bool {
        self.form == ConstraintForm::Index && self.is_named(name)
    }

    /// Whether PostgreSQL or MySQL gives this name to it, if it has none.
    fn is_named_by_database(&self, name: &str) -> bool {
        let of_mysql = self.columns.first().filter(|_| matches!(self.kind, ConstraintKind::Unique { .. }));
        self.name.is_none() && self.made_up_name.iter().chain(of_mysql).any(|own| own.eq_ignore_ascii_case(name))
    }

    fn name_in(&self, table: &Table) -> Option<String> {
        let mut parts = vec![table.name.name.as_str()];
        match &self.kind {
            ConstraintKind::PrimaryKey => {}
            // Wherever a check is written, it is named after its column if it reads only one.
            ConstraintKind::Check { condition, .. } => {
                let read: BTreeSet<_> = condition.names().filter_map(|name| table.position(name)).collect();
                parts.extend(read.first().filter(|_| read.len() == 1).map(|at| table.columns[*at].name.as_str()));
            }
            _ => parts.extend(self.columns.iter().map(String::as_str)),
        }
        parts.push(self.suffix()?);
        Some(parts.join("_"))
    }

    /// The end of the name that PostgreSQL makes up for it.
    fn suffix(&self) -> Option<&'static str> {
        match self.kind {
            ConstraintKind::PrimaryKey => Some("pkey"),
            ConstraintKind::Unique { .. } => Some("key"),
            ConstraintKind::Check { .. } => Some("check"),
            ConstraintKind::ForeignKey { .. } => Some("fkey"),
            ConstraintKind::NotNull | ConstraintKind::Watermark | ConstraintKind::Unchecked { .. } => None,
        }
    }
}
