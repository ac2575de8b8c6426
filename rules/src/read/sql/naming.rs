//! Which tables of a file become contracts, and under which names and topics.

use std::collections::{HashMap, HashSet};

use super::catalog::Catalog;
use super::definition::{Table, TableKind};
use super::layout::any_topic_of;
use super::qualified_name::QualifiedName;
use super::{Dialect, Request, TableName, Wanted};
use crate::read::expect::choices;
use crate::read::{is_topic, quoted};
use crate::{Contract, Mistake, Place};

pub(super) struct Naming<'a> {
    pub catalog: &'a Catalog,
    pub is_change_stream: bool,
    pub is_dump: bool,
    request: &'a Request,
    /// The names that contracts of other files have too.
    shared_names: &'a HashSet<String>,
    /// The positions of the tables that can be contracts, in order.
    standing: Vec<usize>,
    /// The names that the request gives to contracts.
    given_names: HashMap<usize, String>,
}

impl<'a> Naming<'a> {
    pub fn new(catalog: &'a Catalog, request: &'a Request, shared_names: &'a HashSet<String>, is_dump: bool) -> Self {
        let with_rows = || (0..catalog.tables.len()).filter(|at| catalog.tables[*at].has_rows());
        let mut standing: Vec<_> = with_rows().filter(|at| !catalog.tables[*at].is_dropped).collect();
        if standing.is_empty() {
            // A script that ends by dropping all its tables, as a migration's way back does, describes them still.
            standing =
                with_rows().filter(|at| catalog.find_qualified(&catalog.tables[*at].name) == Some(*at)).collect();
        }
        let is_change_stream = request.is_change_stream;
        Self { catalog, is_change_stream, is_dump, request, shared_names, standing, given_names: HashMap::new() }
    }

    pub fn has_tables(&self) -> bool {
        !self.standing.is_empty()
    }

    /// The tables that the request asks for.
    pub fn select(&mut self, mistakes: &mut Vec<Mistake>) -> Vec<usize> {
        let mut found = Vec::new();
        match &self.request.wanted {
            // The contract of a partitioned table reads the topics of its partitions.
            Wanted::Every if self.request.topic_prefix.is_some() => {
                let partitions: HashSet<_> = self.standing.iter().flat_map(|at| self.partitions(*at)).collect();
                found.extend(self.standing.iter().filter(|at| !partitions.contains(at)));
            }
            Wanted::Every => found.clone_from(&self.standing),
            Wanted::Listed(tables) => {
                for table in tables {
                    match self.pick(table) {
                        Ok(at) => found.push(at),
                        Err(mistake) => mistakes.push(mistake),
                    }
                }
            }
            Wanted::One { table, contract_name, takes_only_table } => {
                let picked = match self.standing[..] {
                    [only] if *takes_only_table => Ok(only),
                    _ => self.pick(table),
                };
                match picked {
                    Ok(at) => found.push(at),
                    Err(mistake) => mistakes.push(mistake),
                }
                self.given_names.extend(found.iter().copied().zip(contract_name.clone()));
            }
        }
        found
    }

    fn pick(&self, wanted: &TableName) -> Result<usize, Mistake> {
        let TableName { text, place } = wanted;
        let parts = text.split('.').map(|part| part.trim_matches(['"', '`', '[', ']']).to_owned()).collect();
        let name = QualifiedName::of(parts).unwrap_or_default();
        let table = |at: &usize| &self.catalog.tables[*at].name;
        let is_meant = |at: &usize| table(at).name == *text || table(at).may_be(&name);
        let mut found: Vec<_> = self.standing.iter().copied().filter(is_meant).collect();
        // One schema may have both `Orders` and `orders`.
        let share_schema = found.windows(2).all(|pair| table(&pair[0]).schema == table(&pair[1]).schema);
        if share_schema && found.iter().any(|at| table(at).name == name.name) {
            found.retain(|at| table(at).name == name.name);
        }
        match found[..] {
            [only] => Ok(only),
            [] => Err(self.no_such_table(&name, wanted)),
            _ => {
                let names: Vec<_> = found.iter().map(|at| quoted(&table(at).to_string())).collect();
                let mistake = Mistake::error(place, format!("{} tables are named {}", found.len(), quoted(text)));
                Err(mistake.with_hint(format!("write one of these under `table`: {}", names.join(", "))))
            }
        }
    }

    fn no_such_table(&self, name: &QualifiedName, wanted: &TableName) -> Mistake {
        let other = self.catalog.find_qualified(name).map(|at| &self.catalog.tables[at]);
        let cause = match other.map(|table| table.kind) {
            Some(TableKind::View) => ", only a view",
            Some(TableKind::Derived) => " that lists its columns",
            Some(TableKind::Table | TableKind::Stream) => ", since it drops it",
            None => "",
        };
        let spelled = |at: &usize| {
            let own = &self.catalog.tables[*at].name;
            own.schema
                .as_ref()
                .filter(|_| name.schema.is_some())
                .map_or(own.name.clone(), |it| format!("{it}.{}", own.name))
        };
        let names: Vec<_> = self.standing.iter().map(spelled).collect();
        let choices = choices(&wanted.text, names.iter().map(String::as_str));
        let every = match self.request.topic_prefix {
            Some(_) => "",
            None => ", or set `source.topic_prefix` to get a contract for each table",
        };
        Mistake::error(&wanted.place, format!("the file has no table {}{cause}", quoted(&wanted.text)))
            .with_hint(format!("pick one with `schema: {{file: ..., table: NAME}}`{every}; {choices}"))
    }

    /// The table's name, with its schema and its database where that is needed to tell it from another.
    pub fn contract_name(&self, at: usize) -> String {
        if let Some(name) = self.given_names.get(&at) {
            return name.clone();
        }
        let own = &self.catalog.tables[at].name;
        let others = self
            .catalog
            .namesakes(&own.name)
            .filter(|other| *other != at && self.standing.binary_search(other).is_ok());
        let others: Vec<_> = others
            .map(|other| &self.catalog.tables[other].name)
            .filter(|it| it.name == own.name || it.schema != own.schema)
            .collect();
        let mut name = match others.iter().any(|other| other.schema == own.schema) {
            true => own.to_string(),
            false if others.is_empty() => own.name.clone(),
            false => self.in_schema(own),
        };
        if self.shared_names.contains(&name) {
            name = match &self.request.topic_prefix {
                Some((prefix, _)) => format!("{prefix}.{name}"),
                None => self.in_schema(own),
            };
        }
        name.replace(Contract::is_barred_from_name, "_")
    }

    /// A table of the default schema keeps its bare name.
    fn in_schema(&self, table: &QualifiedName) -> String {
        match table.schema.as_deref() {
            None | Some("public" | "PUBLIC" | "dbo") => table.name.clone(),
            Some(schema) => format!("{schema}.{}", table.name),
        }
    }

    /// The name of the contract that a foreign key refers to, and its table if this file has it.
    pub fn referred(&self, name: &QualifiedName) -> (String, Option<&'a Table>) {
        if let Some(at) = self.catalog.find_qualified(name) {
            return (self.contract_name(at), Some(&self.catalog.tables[at]));
        }
        // `auth.users` is not the `users` of this file.
        let is_taken = self.catalog.namesakes(&name.name).next().is_some() || self.shared_names.contains(&name.name);
        (if is_taken { self.in_schema(name) } else { name.name.clone() }, None)
    }

    fn partitions(&self, at: usize) -> Vec<usize> {
        self.catalog.descendants(at, |child| child.is_partition && !child.is_dropped)
    }

    /// Debezium's topic for the table. It writes a partition's rows to the partition's topic, or to its parent's if the
    /// publication says so, and the pattern for a partitioned table has them all.
    pub fn topic(&self, at: usize, prefix: &str, place: &Place) -> Result<String, Mistake> {
        let tables = [at].into_iter().chain(self.partitions(at));
        let topics = tables.map(|at| self.own_topic(&self.catalog.tables[at].name, prefix, place));
        let mut topics = topics.collect::<Result<Vec<_>, _>>()?;
        Ok(if topics.len() == 1 { topics.remove(0) } else { any_topic_of(&topics) })
    }

    fn own_topic(&self, table: &QualifiedName, prefix: &str, place: &Place) -> Result<String, Mistake> {
        let QualifiedName { database, schema, name } = table;
        let (stated, level) = match self.catalog.dialect {
            Dialect::SqlServer => (database, "database"),
            Dialect::MySql => (schema, "database"),
            _ => (schema, "schema"),
        };
        if stated.is_none() && !prefix.contains('.') {
            let message = format!("Debezium's topics have the name of the {level}, which the file does not state");
            let hint =
                format!("write `topic_prefix: {prefix}.{}`, or add `USE name;` to the file", level.to_uppercase());
            return Err(Mistake::error(place, message).with_hint(hint));
        }
        let database = database.as_deref().filter(|_| self.catalog.dialect == Dialect::SqlServer);
        let parts: Vec<_> = [Some(prefix), database, schema.as_deref(), Some(name)].into_iter().flatten().collect();
        let topic = parts.join(".").replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        if !is_topic(&topic) {
            let message = format!("{} is too long for the name of a topic", quoted(&topic));
            return Err(
                Mistake::error(place, message).with_hint("give that table's `source.topic` in a contract of its own")
            );
        }
        Ok(topic)
    }
}
