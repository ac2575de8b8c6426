//! A contract in the making, for the formats that were written with tables in mind.
//!
//! Their readers say what each check asks, and this says it in the model: as a constraint where there is one, else as
//! a rule in SQL, else as a skipped objective with the reason.

mod check;
mod foreign_sql;
mod functions;
mod referenced;
mod sql_text;
mod threshold;
mod types;
mod unfit;
mod words;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub(crate) use check::Check;
pub(crate) use functions::check_functions;
pub(crate) use referenced::declare_referenced;
pub(crate) use threshold::Threshold;
pub(crate) use types::{database_type, implied_by_bound, implied_type};
pub(crate) use words::{is_sensitive, severity};

use super::constraint::{REFERENCE_GRACE, TypeClass};
use super::paths::set_primary_key;
use super::validate::distinct_fields;
use super::{Loader, YamlNode, native, quoted, without_repeats};
use crate::model::path::field_mut;
use crate::{
    Alerting, Contract, Field, FieldType, Freshness, Mistake, Place, Reference, Skipped, Stated, UnknownFields,
};

/// Why a check cannot be enforced.
pub(crate) struct Skip(pub String);

impl From<Mistake> for Skip {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.message)
    }
}

impl<E: std::error::Error> From<E> for Skip {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub(crate) fn skip<T>(reason: impl Into<String>) -> Result<T, Skip> {
    Err(Skip(reason.into()))
}

#[derive(Default)]
pub(crate) struct TableDefinition {
    pub contract: Contract,
    /// Other names by which its SQL may call it.
    pub other_names: Vec<String>,
    /// The format need not list its columns, so a check declares the one that it names.
    is_open: bool,
    /// The position of each column by its name, by its other names, and by those in lower case.
    columns: HashMap<String, usize>,
    /// The columns of no stated type. Each takes the type that the first check of its values implies.
    untyped: HashSet<String>,
    /// How often each id of a rule or a skipped objective has been asked for.
    ids: HashMap<String, usize>,
}

impl TableDefinition {
    /// A table that lists all its columns.
    pub fn closed(name: &str, place: &Place) -> Self {
        let name = name.replace(Contract::is_barred_from_name, "_");
        let contract = Contract { name, place: place.clone(), ..Contract::default() };
        let ids = ["decode", "unknown_fields", "source.readable"].map(|id| (id.to_owned(), 1)).into();
        Self { contract, ids, ..Self::default() }
    }

    pub fn open(name: &str, place: &Place) -> Self {
        let mut table = Self { is_open: true, ..Self::closed(name, place) };
        table.contract.unknown_fields = UnknownFields::Allow;
        table
    }

    pub fn add(&mut self, field: Field) {
        let at = self.contract.fields.len();
        self.columns.insert(field.name.clone(), at);
        self.columns.entry(field.name.to_lowercase()).or_insert(at);
        self.contract.fields.push(field);
    }

    /// Adds a column of a type in some database's spelling, if one is stated.
    pub fn add_column(&mut self, name: &str, kind: Option<&str>, place: &Place) -> &mut Field {
        let field = match kind.map(|kind| database_type(kind, place)) {
            Some(Ok(field)) => field,
            unknown => {
                if let Some(Err(Skip(reason))) = unknown {
                    self.skip(&format!("{name}.declared_type"), reason, place);
                }
                self.untyped.insert(name.into());
                Field::default()
            }
        };
        let at = self.contract.fields.len();
        self.add(Field { name: name.into(), place: place.clone(), ..field });
        &mut self.contract.fields[at]
    }

    /// Lets checks call the column that was added last by another name.
    pub fn alias(&mut self, name: &str) {
        self.columns.entry(name.into()).or_insert(self.contract.fields.len() - 1);
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.other_names.iter().chain([&self.contract.name]).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Gives a column the type that a check states, unless it has another.
    pub fn set_type(&mut self, name: &str, kind: FieldType) -> Result<(), Skip> {
        match &self.field(name, Some(kind.clone()))?.kind {
            declared if *declared == kind => Ok(()),
            declared => skip(format!("{} is declared as `{declared}`", quoted(name))),
        }
    }

    /// The path of the field that a check names.
    pub fn path(&mut self, name: &str) -> Result<String, Skip> {
        if let Some(at) = self.columns.get(name).or_else(|| self.columns.get(&name.to_lowercase())) {
            return Ok(self.contract.fields[*at].name.clone());
        }
        if !name.contains(['.', '[']) || self.contract.field(name).is_none() {
            if !self.is_open || name.is_empty() {
                return skip(format!("there is no field {}", quoted(name)));
            }
            self.add_column(name, None, &self.contract.place.clone());
        }
        Ok(name.into())
    }

    /// The field that a check names, which takes the `implied` type if it has none.
    pub fn field(&mut self, name: &str, implied: Option<FieldType>) -> Result<&mut Field, Skip> {
        let path = self.path(name)?;
        let implied = implied.filter(|_| self.untyped.remove(&path));
        let field = match self.columns.get(&path) {
            Some(at) => &mut self.contract.fields[*at],
            None => {
                field_mut(&mut self.contract.fields, &path).ok_or_else(|| Skip(format!("there is no field {path}")))?
            }
        };
        if let Some(kind) = implied {
            field.kind = kind;
        }
        Ok(field)
    }

    /// Declares each of these columns, if the format need not list them, and else looks for it.
    pub fn expect_columns(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Skip> {
        for name in names {
            self.path(name.as_ref())?;
        }
        Ok(())
    }

    pub fn require(&mut self, name: &str) -> Result<(), Skip> {
        self.field(name, None)?.required = true;
        Ok(())
    }

    /// A field of the column's type with no constraints, on which a reader sets those of one check.
    pub fn probe(&mut self, name: &str, implied: Option<FieldType>) -> Result<Field, Skip> {
        let field = self.field(name, implied)?;
        Ok(Field { kind: field.kind.clone(), timezone: field.timezone, ..Field::default() })
    }

    /// The id as it is the first time, and with a number after that.
    fn unused(&mut self, id: &str) -> String {
        let mut unused = id.to_owned();
        while self.ids.contains_key(&unused) {
            let count = self.ids.entry(id.into()).or_default();
            *count += 1;
            unused = format!("{id}_{count}");
        }
        self.ids.insert(unused.clone(), 1);
        unused
    }

    pub fn skip(&mut self, id: &str, reason: impl Into<String>, place: &Place) {
        let slo = self.unused(&id.replace(char::is_control, " "));
        self.contract.skipped.push(Skipped { slo, reason: reason.into(), place: place.clone() });
    }

    /// Lists the objective as skipped if it could not be added.
    pub fn settle(&mut self, id: &str, place: &Place, outcome: Result<(), impl Into<Skip>>) {
        if let Err(refusal) = outcome {
            self.skip(id, refusal.into().0, place);
        }
    }

    /// The same, under the check's id and at its place.
    pub fn settle_check(&mut self, check: &Check, outcome: Result<(), Skip>) {
        self.settle(&check.id, &check.place, outcome);
    }

    /// The path of a field that has one plain value in each message.
    fn key_path(&mut self, name: &str) -> Result<String, Skip> {
        let path = self.path(name)?;
        let field = self.field(&path, None)?;
        if path.contains("[]") || field.kind != FieldType::Json && !TypeClass::Scalar.holds(&field.kind) {
            return skip(format!("{} has more than one value in a message", quoted(&path)));
        }
        Ok(path)
    }

    pub fn primary_key(&mut self, names: &[String]) -> Result<(), Skip> {
        let key = names.iter().map(|name| self.key_path(name)).collect::<Result<Vec<_>, _>>()?;
        set_primary_key(&mut self.contract, without_repeats(key));
        Ok(())
    }

    /// Each value of these columns must be in those of another table.
    pub fn references(&mut self, check: &Check, from: &[String], table: &str, to: &[String]) -> Result<(), Skip> {
        let ([from], [to]) = (from, to) else { return skip("only a reference from one field to one field is checked") };
        if check.filter.is_some() || !check.threshold.allows_no_row() {
            return skip("a reference cannot have a filter or a tolerance");
        }
        let path = self.key_path(from)?;
        let field = self.field(&path, None)?;
        if field.references.is_some() {
            return skip("a field can have only one reference");
        }
        field.references = Some(Reference { target: format!("{table}.{to}"), grace: REFERENCE_GRACE });
        self.set_severity(&format!("{path}.references"), check);
        Ok(())
    }

    /// The newest value of the column, or the newest Kafka timestamp, is never older than `max`.
    pub fn freshness(&mut self, check: &Check, column: Option<&str>, max: Duration) -> Result<(), Skip> {
        if self.contract.sla.freshness.is_some() || check.filter.is_some() {
            return skip("a contract has one freshness, over all its messages");
        } else if max.is_zero() {
            return skip("nothing is ever newer than now");
        }
        if let Some(column) = column {
            self.event_time(column)?;
        }
        self.ids.insert("sla.freshness".into(), 1);
        let alerting = Alerting { severity: check.severity, ..Alerting::default() };
        self.contract.sla.freshness = Some(Stated { level: Freshness::Max(max), alerting, place: check.place.clone() });
        Ok(())
    }

    pub fn event_time(&mut self, column: &str) -> Result<(), Skip> {
        let path = self.key_path(column)?;
        if !matches!(self.field(&path, Some(FieldType::Timestamp))?.kind, FieldType::Timestamp | FieldType::Date) {
            return skip(format!("{} is not a timestamp or a date", quoted(&path)));
        }
        match self.contract.source.event_time.get_or_insert(path.clone()) {
            chosen if *chosen == path => Ok(()),
            chosen => skip(format!("the event time is {}, and a contract has only one", quoted(chosen))),
        }
    }

    /// The contract, with the native keys that its file carries for it.
    pub fn finish<'n>(mut self, native: impl IntoIterator<Item = &'n YamlNode>, loader: &mut Loader) -> Contract {
        let contract = &mut self.contract;
        distinct_fields(&contract.fields, loader);
        if contract.fields.is_empty() {
            contract.unknown_fields = UnknownFields::Allow;
        }
        for keys in native {
            native::extend(contract, keys, loader);
        }
        if self.is_open {
            loader.open_tables.push(contract.name.clone());
        }
        self.contract
    }
}
