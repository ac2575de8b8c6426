//! Columns and their values as the text of SQL.

use super::reading::{Reading, compared};
use super::{Skip, TableDefinition, skip};
use crate::FieldType;
use crate::read::constraint::TypeClass;
use crate::read::quoted;
use crate::sql::SqlDialect;

pub(super) fn identifier(name: &str) -> String {
    SqlDialect::RuleText.name(name).into_text()
}

impl TableDefinition {
    /// The field that a check names, in SQL.
    pub fn column(&mut self, name: &str) -> Result<String, Skip> {
        let path = self.path(name)?;
        if self.columns.contains_key(&path) {
            Ok(identifier(&path))
        } else if path.contains("[]") {
            skip(format!("only constraints apply inside an array or a map, as {} is", quoted(&path)))
        } else {
            Ok(path.split('.').map(identifier).collect::<Vec<_>>().join("."))
        }
    }

    /// The value of a field, for a check that computes on it in some way.
    pub fn read_as(&mut self, name: &str, reading: Reading) -> Result<String, Skip> {
        self.settle_type(name)?;
        let column = self.column(name)?;
        let kind = &self.declared(name)?.kind;
        match (reading, Reading::of_type(kind)) {
            (_, Some(Reading::Json)) => Ok(reading.of_json(&column)),
            (Reading::Json | Reading::Key, _) => Ok(column),
            (_, Some(own)) if own == reading => Ok(column),
            (Reading::Exact | Reading::Double, _) if kind.is_number() => Ok(column),
            (Reading::Text, _) if TypeClass::Listable.holds(kind) => Ok(format!("CAST({column} AS TEXT)")),
            _ => skip(format!("{} is of the type `{kind}`, to which this check does not apply", quoted(name))),
        }
    }

    /// SQL that compares two columns.
    pub fn columns_compared(&mut self, left: &str, operator: &str, right: &str) -> Result<String, Skip> {
        let left_kind = self.declared(left)?.kind.clone();
        let right_kind = self.declared(right)?.kind.clone();
        let reading = match (&left_kind, &right_kind) {
            (FieldType::Json, other) | (other, FieldType::Json) => Reading::of_type(other).unwrap_or(Reading::Text),
            _ => Reading::Json,
        };
        let left = self.read_as(left, reading)?;
        let right = self.read_as(right, reading)?;
        Ok(match (left_kind, right_kind) {
            (FieldType::Json, FieldType::Json) => compared(&left, operator, &right),
            _ => format!("{left} {operator} {right}"),
        })
    }

    pub(super) fn relation(&self) -> String {
        identifier(&self.contract.name)
    }
}
