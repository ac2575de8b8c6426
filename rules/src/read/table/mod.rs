//! A contract in the making, for the formats that were written with tables in mind.
//!
//! Their readers say what each check asks, and this says it in the model: as a constraint where there is one, else as
//! a rule in SQL, else as a skipped objective with the reason.

mod arithmetic;
mod attempt;
mod check;
mod date_format;
mod duplicates;
mod foreign_sql;
mod freshness;
mod functions;
mod keys;
mod operand;
mod quantile;
mod reading;
mod referenced;
mod regex;
mod shared_names;
mod sql_text;
mod stated_type;
mod threshold;
mod types;
mod unfit;
mod untyped;
mod values;
mod words;

use std::collections::{HashMap, HashSet};

pub(crate) use check::Check;
pub(crate) use date_format::{strftime, tells_time};
pub(crate) use duplicates::{Counted, Duplicates, NullKeys};
pub(crate) use functions::check_functions;
pub(crate) use keys::Keys;
pub(crate) use operand::{arguments, call, written};
pub(crate) use quantile::Rank;
pub(crate) use reading::Reading;
pub(crate) use referenced::declare_referenced;
pub(crate) use regex::{RegexDialect, ecma_pattern};
pub(crate) use shared_names::contract_name;
pub(crate) use stated_type::{is_bare_number, type_of_enum};
pub(crate) use threshold::Threshold;
pub(crate) use types::database_type;
pub(crate) use values::{ValueTest, operator_of, pasted_values};
pub(crate) use words::{is_sensitive, severity};

use self::attempt::Earlier;
use super::constraint::{REFERENCE_GRACE, TypeClass};
use super::paths::set_primary_key;
use super::validate::distinct_fields;
use super::{Loader, quoted, without_repeats};
use crate::model::path::field_mut;
use crate::{Contract, Field, FieldType, Mistake, Place, Reference, Skipped, UnknownFields};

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
    /// Its reader knows the database, and has made the arithmetic of its SQL that database's.
    pub is_translated: bool,
    /// Its checks run in a database, which matches the names of columns in any letter case.
    pub folds_names: bool,
    /// The format need not list its columns, so a check declares the one that it names.
    is_open: bool,
    /// The position of each column by its name, by its other names, and by those in lower case.
    columns: HashMap<String, usize>,
    /// The columns of no stated type that may still get one, since no SQL reads them as `json` yet.
    untyped: HashSet<String>,
    /// How often each id of a rule or a skipped objective has been asked for.
    ids: HashMap<String, usize>,
    /// While a check is being added, what undoes it.
    journal: Option<Vec<Earlier>>,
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

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.get(name).or_else(|| self.columns.get(&name.to_lowercase())).copied()
    }

    /// The path of the field that a check names.
    pub fn path(&mut self, name: &str) -> Result<String, Skip> {
        if let Some(at) = self.position(name) {
            return Ok(self.contract.fields[at].name.clone());
        }
        if !name.contains(['.', '[']) || self.contract.field(name).is_none() {
            if !self.is_open || name.is_empty() {
                return skip(format!("there is no field {}", quoted(name)));
            }
            self.add_column(name, None, &self.contract.place.clone());
        }
        Ok(name.into())
    }

    /// The field that a check names.
    pub fn declared(&mut self, name: &str) -> Result<&Field, Skip> {
        let path = self.path(name)?;
        match self.columns.get(&path) {
            Some(at) => Ok(&self.contract.fields[*at]),
            None => self.contract.field(&path).ok_or_else(|| Skip(format!("there is no field {path}"))),
        }
    }

    /// The same, to be changed. It takes the `stated` type if it has none.
    pub fn field(&mut self, name: &str, stated: Option<FieldType>) -> Result<&mut Field, Skip> {
        let path = self.path(name)?;
        let stated = stated.filter(|_| self.untyped.contains(&path));
        if stated.is_some() {
            self.settle_type(&path)?;
        }
        if self.journal.is_some() {
            let earlier = self.declared(&path)?.clone();
            self.note(Earlier::Field(path.clone(), Box::new(earlier)));
        }
        let field = match self.columns.get(&path) {
            Some(at) => &mut self.contract.fields[*at],
            None => {
                field_mut(&mut self.contract.fields, &path).ok_or_else(|| Skip(format!("there is no field {path}")))?
            }
        };
        if let Some(kind) = stated.filter(|_| field.kind == FieldType::Json) {
            field.kind = kind;
        }
        Ok(field)
    }

    /// From now on the column keeps the type that it has.
    fn settle_type(&mut self, name: &str) -> Result<(), Skip> {
        let path = self.path(name)?;
        if self.untyped.remove(&path) {
            self.note(Earlier::Untyped(path));
        }
        Ok(())
    }

    /// Declares the columns that a check wants a table to have, and lists that much of the check as skipped.
    pub fn expect_columns(&mut self, check: &Check, names: &[String]) -> Result<(), Skip> {
        for name in names {
            self.path(name)?;
        }
        let reason = "a message may leave out what is NULL, so it shows neither which columns exist nor their order";
        self.skip(&check.id, reason, &check.place);
        Ok(())
    }

    pub fn require(&mut self, name: &str) -> Result<(), Skip> {
        self.field(name, None)?.required = true;
        Ok(())
    }

    /// The id as it is the first time, and with a number after that.
    fn unused(&mut self, id: &str) -> String {
        let mut unused = id.to_owned();
        while self.ids.contains_key(&unused) {
            let count = self.ids.get(id).map_or(1, |count| count + 1);
            self.count_id(id, count);
            unused = format!("{id}_{count}");
        }
        self.count_id(&unused, 1);
        unused
    }

    fn count_id(&mut self, id: &str, count: usize) {
        let earlier = self.ids.insert(id.into(), count);
        self.note(Earlier::Id(id.into(), earlier));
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
        let field = self.declared(&path)?;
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
        self.set_alerting(&format!("{path}.references"), check);
        Ok(())
    }

    pub fn finish(mut self, loader: &mut Loader) -> Contract {
        let contract = &mut self.contract;
        distinct_fields(&contract.fields, loader);
        if contract.fields.is_empty() {
            contract.unknown_fields = UnknownFields::Allow;
        }
        if self.folds_names {
            let names = || contract.fields.iter().map(|field| &field.name);
            let has_capitals = names().any(|name| name.contains(|c: char| c.is_ascii_uppercase()));
            let folded: HashSet<_> = names().map(|name| name.to_ascii_lowercase()).collect();
            contract.source.ignore_case |= has_capitals && folded.len() == contract.fields.len();
        }
        if self.is_open {
            loader.open_tables.push(contract.name.clone());
        }
        self.contract
    }
}
