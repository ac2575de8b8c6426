//! Names, values and constraints as the text of SQL.

use sqlparser::keywords::ALL_KEYWORDS;

use super::{Skip, TableDefinition, skip};
use crate::read::constraint::{self, Fit};
use crate::read::{Node, quoted};
use crate::{Field, FieldType};

// sqlparser's own quoting takes a doubled quote, or one after a backslash, as escaped already.

pub(super) fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).is_err();
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub(crate) fn text_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A normalised value of the type.
fn literal(kind: &FieldType, value: &str) -> String {
    match kind {
        FieldType::String | FieldType::Timestamp | FieldType::Date | FieldType::Time => text_literal(value),
        _ => value.into(),
    }
}

impl TableDefinition {
    /// The field that a check names, in SQL.
    pub fn column(&mut self, name: &str, implied: Option<FieldType>) -> Result<String, Skip> {
        self.field(name, implied)?;
        let path = self.path(name)?;
        if self.columns.contains_key(&path) {
            Ok(identifier(&path))
        } else if path.contains("[]") {
            skip(format!("only constraints apply inside an array or a map, as {} is", quoted(&path)))
        } else {
            Ok(path.split('.').map(identifier).collect::<Vec<_>>().join("."))
        }
    }

    /// The same, for a check that computes on numbers.
    pub fn number(&mut self, name: &str) -> Result<String, Skip> {
        self.fitting(name, FieldType::Double, Fit::Number, "a number")
    }

    /// The same, for a check that looks into text.
    pub fn text(&mut self, name: &str) -> Result<String, Skip> {
        self.fitting(name, FieldType::String, Fit::Text, "a string")
    }

    fn fitting(&mut self, name: &str, implied: FieldType, fit: Fit, what: &str) -> Result<String, Skip> {
        match fit.holds(&self.field(name, Some(implied))?.kind) {
            true => self.column(name, None),
            false => skip(format!("{} is not {what}", quoted(name))),
        }
    }

    pub fn matches(&mut self, name: &str, pattern: &Node) -> Result<String, Skip> {
        Ok(format!("matches({}, {})", self.text(name)?, text_literal(constraint::pattern(pattern)?)))
    }

    /// SQL that is true where the field has one of these normalised values, if there are any.
    pub fn among(&mut self, name: &str, values: &[String]) -> Result<Option<String>, Skip> {
        let probe = Field { allowed: Some(values.to_vec()), ..self.probe(name, None)? };
        (!values.is_empty()).then(|| self.condition(name, &probe, Vec::new())).transpose()
    }

    /// SQL that is false where the field breaks a constraint of `probe`, or one of the `further` conditions.
    pub fn condition(&mut self, name: &str, probe: &Field, further: Vec<String>) -> Result<String, Skip> {
        let own = conditions(probe, &self.column(name, None)?).into_iter().map(|(_, sql)| sql);
        let all = own.chain(further).reduce(|all, one| format!("{all} AND {one}"));
        all.ok_or_else(|| Skip("it asks nothing of the values".into()))
    }

    pub(super) fn relation(&self) -> String {
        identifier(&self.contract.name)
    }
}

/// The name of each constraint of the field, with the SQL that is false for a value that breaks it.
pub(super) fn conditions(field: &Field, column: &str) -> Vec<(&'static str, String)> {
    let list =
        |values: &[String]| values.iter().map(|value| literal(&field.kind, value)).collect::<Vec<_>>().join(", ");
    let both = |ends: [Option<String>; 2]| ends.into_iter().flatten().reduce(|a, b| format!("{a} AND {b}"));
    let range = [(&field.minimum, ">"), (&field.maximum, "<")].map(|(bound, operator)| {
        let bound = bound.as_ref()?;
        Some(format!(
            "{column} {operator}{} {}",
            if bound.exclusive { "" } else { "=" },
            literal(&field.kind, &bound.value)
        ))
    });
    let size = if field.kind == FieldType::String { "character_length" } else { "cardinality" };
    let length = [(field.min_length, ">="), (field.max_length, "<=")]
        .map(|(end, operator)| Some(format!("{size}({column}) {operator} {}", end?)));
    let conditions = [
        ("required", field.required.then(|| format!("{column} IS NOT NULL"))),
        ("enum", field.allowed.as_ref().map(|values| format!("{column} IN ({})", list(values)))),
        ("forbidden", (!field.forbidden.is_empty()).then(|| format!("{column} NOT IN ({})", list(&field.forbidden)))),
        ("range", both(range)),
        ("length", both(length)),
        ("pattern", field.pattern.as_ref().map(|pattern| format!("matches({column}, {})", text_literal(pattern)))),
        ("format", field.format.as_ref().map(|format| format!("has_format({column}, {})", text_literal(format)))),
    ];
    conditions.into_iter().filter_map(|(name, sql)| Some((name, sql?))).collect()
}
