//! The types that are stated by tools which run on many databases, each read as widely as any of those means it.

use super::{Check, Reading, Skip, TableDefinition, ValueTest, database_type, skip};
use crate::read::constraint::End;
use crate::read::node::Value;
use crate::read::{YamlNode, quoted};
use crate::sql::quote_text;
use crate::{Field, FieldType, Place, Severity};

const NUMBER_PATTERN: &str = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$";

/// Whether a type is a number of no stated precision. A double would round it, and any decimal refuse some value.
pub(crate) fn is_bare_number(kind: &str) -> bool {
    ["numeric", "decimal", "dec", "number", "bignumeric"].iter().any(|name| name.eq_ignore_ascii_case(kind.trim()))
}

/// The type that holds each of the only values that a field may have.
pub(crate) fn type_of_enum(values: &[YamlNode]) -> Option<FieldType> {
    let kinds = values.iter().filter(|value| !value.is_null()).map(|value| match value.to_json() {
        serde_json::Value::Number(number) if number.is_i64() => Some(FieldType::Bigint),
        serde_json::Value::Number(_) => Some(FieldType::Double),
        serde_json::Value::Bool(_) => Some(FieldType::Boolean),
        _ => Some(FieldType::String),
    });
    kinds.reduce(|one, other| match (one?, other?) {
        (one, other) if one == other => Some(one),
        (one, other) => (one.is_number() && other.is_number()).then_some(FieldType::Double),
    })?
}

/// An `integer` has 64 bits in BigQuery and SQLite, and more in Snowflake.
fn widest(kind: &str) -> &str {
    if matches!(kind.trim().to_lowercase().as_str(), "int" | "integer") { "bigint" } else { kind }
}

impl TableDefinition {
    /// Declares a column, or gives the one that is already there its type.
    pub fn declare_column(&mut self, name: &str, kind: Option<&str>, place: &Place) -> Result<&mut Field, Skip> {
        let is_new = self.columns.get(name).is_none_or(|at| self.contract.fields[*at].name != name);
        if is_new {
            self.add_column(name, kind.filter(|kind| !is_bare_number(kind)).map(widest), place);
        }
        if let Some(kind) = kind.filter(|kind| !is_new || is_bare_number(kind)) {
            let check = Check::new(Some(name), "declared_type", None, place);
            let outcome = self.attempt(|table| table.state_type(&check, name, &[kind]));
            self.settle_check(&check, outcome);
        }
        self.field(name, None)
    }

    /// Gives a column the one type that holds each of these, unless it has another.
    pub fn state_type(&mut self, check: &Check, column: &str, names: &[&str]) -> Result<(), Skip> {
        if !check.is_absolute() {
            return skip("a field has one type, in all messages");
        }
        let mut kinds = Vec::new();
        for name in names {
            match database_type(widest(name), &check.place) {
                Ok(field) => kinds.push(field.kind),
                Err(_) if names.len() == 1 => {}
                Err(_) => return skip(format!("it allows the type {}, which stipule does not know", quoted(name))),
            }
        }
        let kind = match &kinds[..] {
            [] => return skip("it names no type that stipule knows"),
            _ if kinds.iter().all(|kind| matches!(kind, FieldType::Int | FieldType::Bigint)) => FieldType::Bigint,
            [first, ..] if kinds.iter().all(|kind| kind == first) && !names.iter().any(|name| is_bare_number(name)) => {
                first.clone()
            }
            _ if kinds.iter().all(FieldType::is_number) => return self.any_number(check, column),
            _ => return skip("a field has one type, and it lists several"),
        };
        match &self.field(column, Some(kind.clone()))?.kind {
            declared if *declared == kind || *declared == FieldType::Int && kind == FieldType::Bigint => {}
            declared => return skip(format!("{} is declared as `{declared}`", quoted(column))),
        }
        self.alert_on_type(check, column)
    }

    /// Gives a column's rule of type the severity of the check that states the type.
    pub fn alert_on_type(&mut self, check: &Check, column: &str) -> Result<(), Skip> {
        if self.declared(column)?.kind != FieldType::Json && check.severity != Some(Severity::Critical) {
            let id = format!("{}.type", self.path(column)?);
            self.set_alerting(&id, check);
        }
        Ok(())
    }

    /// Holds a `json` column to numbers.
    fn any_number(&mut self, check: &Check, column: &str) -> Result<(), Skip> {
        let id = format!("{}.type", self.path(column)?);
        let is_held = self.ids.contains_key(&id);
        match &self.declared(column)?.kind {
            FieldType::Json if !is_held => {}
            kind if *kind == FieldType::Json || kind.is_number() => return Ok(()),
            declared => return skip(format!("{} is declared as `{declared}`", quoted(column))),
        }
        let passes = format!("matches({}, {})", self.read_as(column, Reading::Text)?, quote_text(NUMBER_PATTERN));
        let description = Some(format!("{column} is a number"));
        let severity = check.severity.or(Some(Severity::Critical));
        self.rows(&Check { id, description, severity, ..check.clone() }, &passes)
    }

    /// Makes a key `json` that was read as a double for want of a precision, so that wide keys stay distinct.
    pub fn keep_digits(&mut self, path: &str) -> Result<(), Skip> {
        let field = self.field(path, None)?;
        if field.kind != FieldType::Double || field.multiple_of.is_some() {
            return Ok(());
        }
        field.kind = FieldType::Json;
        let place = field.place.clone();
        let node = |text: String| YamlNode { value: Value::Plain(text.into()), place: place.clone() };
        let ends = [(field.minimum.take(), End::AtLeast, End::Above), (field.maximum.take(), End::AtMost, End::Below)];
        let bounds = ends.into_iter().filter_map(|(bound, inclusive, exclusive)| {
            let bound = bound?;
            Some(ValueTest::Bound(if bound.exclusive { exclusive } else { inclusive }, node(bound.value)))
        });
        let allowed = field.allowed.take().map(|values| ValueTest::OneOf(values.into_iter().map(node).collect()));
        let check = Check::new(Some(path), "number", None, &place);
        self.any_number(&check, path)?;
        for tests in [Vec::from_iter(bounds), Vec::from_iter(allowed)].iter().filter(|tests| !tests.is_empty()) {
            self.values(&check, path, tests)?;
        }
        Ok(())
    }
}
