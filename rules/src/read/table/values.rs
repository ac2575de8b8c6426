//! Checks of each value in a column, as constraints where the column has a type and as SQL where it has none.

use super::reading::{Reading, compared_with, is_word, listed_in};
use super::{Check, Skip, TableDefinition, skip};
use crate::model::number::{json_number, parse_count};
use crate::read::constraint::{self, End, TypeClass};
use crate::read::expect::{parse_date, parse_flag};
use crate::read::node::Value;
use crate::read::{YamlNode, quoted};
use crate::sql::{Sql, SqlDialect, quote_text};
use crate::{CheckKind, Field, FieldType, Severity};

const ASKS_NOTHING: &str = "it asks nothing of the values";

/// One thing that a check asks of a value. NULL passes all but `Present`.
pub(crate) enum ValueTest {
    Present,
    OneOf(Vec<YamlNode>),
    NoneOf(Vec<YamlNode>),
    Bound(End, YamlNode),
    Length(End, YamlNode),
    /// In ECMA-262.
    Pattern(YamlNode),
    /// One of stipule's formats.
    Format(&'static str),
    /// Another tool's format, as a pattern in ECMA-262.
    FormatLike(String),
    /// A condition that is ready to run, and to be joined to others by `AND`.
    Sql(String),
}

impl ValueTest {
    fn kind(&self) -> CheckKind {
        match self {
            Self::Present => CheckKind::Required,
            Self::OneOf(_) => CheckKind::Enum,
            Self::NoneOf(_) => CheckKind::Forbidden,
            Self::Bound(..) => CheckKind::Range,
            Self::Length(..) => CheckKind::Length,
            Self::Pattern(_) => CheckKind::Pattern,
            Self::Format(_) | Self::FormatLike(_) => CheckKind::Format,
            Self::Sql(_) => CheckKind::Row,
        }
    }
}

pub(crate) fn operator_of(end: End) -> &'static str {
    match end {
        End::AtLeast => ">=",
        End::Above => ">",
        End::AtMost => "<=",
        End::Below => "<",
    }
}

/// The value that dbt gives by pasting this into SQL, unless it is an expression.
pub(crate) fn pasted_value(node: &YamlNode) -> Option<YamlNode> {
    let text = node.text()?.trim();
    match text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
        Some(inner) if !inner.replace("''", "").contains('\'') => {
            Some(YamlNode { value: Value::Quoted(inner.replace("''", "'").into()), place: node.place.clone() })
        }
        _ if node.is_null()
            || json_number(text).is_some()
            || parse_flag(text).is_some()
            || parse_date(text).is_some() =>
        {
            Some(YamlNode { value: Value::Plain(text.into()), place: node.place.clone() })
        }
        _ => None,
    }
}

/// The same for each item of a list.
pub(crate) fn pasted_values(nodes: &[YamlNode]) -> Result<Vec<YamlNode>, Skip> {
    let refusal = |node: &YamlNode| Skip(format!("{} is an expression, and no value", node.described()));
    nodes.iter().map(|node| pasted_value(node).ok_or_else(|| refusal(node))).collect()
}

/// The texts of the values that are not null. `NULL` may well be a code among others in capitals.
fn spelled(nodes: &[YamlNode]) -> Result<Vec<&str>, Skip> {
    let stated = nodes.iter().filter(|node| !node.is_null() || matches!(node.text(), Some("NULL" | "Null")));
    stated.map(|node| node.text().ok_or_else(|| Skip(format!("{} is not a single value", node.described())))).collect()
}

impl TableDefinition {
    /// Counts the rows in which a column fails one of the tests.
    pub fn values(&mut self, check: &Check, column: &str, tests: &[ValueTest]) -> Result<(), Skip> {
        let path = self.path(column)?;
        let kind = tests.first().map(ValueTest::kind).filter(|kind| tests.iter().all(|test| test.kind() == *kind));
        let Some(kind) = kind.filter(|kind| *kind != CheckKind::Row && check.is_absolute() && !check.is_named) else {
            let passes = self.condition(column, tests)?;
            return self.rows(check, &passes);
        };
        // Where every value must be one of some words, no valid value is lost by reading the column as text.
        if let [ValueTest::OneOf(listed)] = tests
            && check.severity.is_none_or(|severity| severity == Severity::Critical)
            && spelled(listed)?.into_iter().all(is_word)
        {
            self.field(&path, Some(FieldType::String))?;
        }
        let id = format!("{path}.{kind}");
        let is_taken = self.ids.contains_key(&id) || self.declared(&path)?.constraints().any(|taken| taken == kind);
        if is_taken && kind == CheckKind::Required && self.alerts_as(&id, check) {
            return Ok(());
        }
        let (probe, further) = self.split(&path, tests)?;
        if probe.constraints().next().is_none() && further.is_empty() {
            return skip(ASKS_NOTHING);
        }
        if !is_taken && further.is_empty() {
            adopt(self.field(&path, None)?, probe, kind);
            self.set_alerting(&id, check);
            return Ok(());
        }
        let passes = self.condition(column, tests)?;
        self.rows(&Check { id: if is_taken { check.id.clone() } else { id }, ..check.clone() }, &passes)
    }

    /// SQL that is false where a column fails one of the tests.
    pub fn condition(&mut self, column: &str, tests: &[ValueTest]) -> Result<String, Skip> {
        let (probe, further) = self.split(column, tests)?;
        let value = Sql::from_template(self.column(column)?);
        let own = probe.constraints().filter_map(|kind| SqlDialect::RuleText.condition(kind, &probe, &value));
        let all = own.map(Sql::into_text).chain(further).reduce(|all, one| format!("{all} AND {one}"));
        // A list of bad values may hold none of the column's type.
        Ok(all.unwrap_or_else(|| "true".into()))
    }

    /// A bound that dbt pastes into SQL, which may be an expression.
    pub fn pasted_bound(&mut self, column: &str, end: End, bound: &YamlNode) -> Result<ValueTest, Skip> {
        if let Some(value) = pasted_value(bound) {
            return Ok(ValueTest::Bound(end, value));
        }
        let sql = format!("{} {} {}", self.column(column)?, operator_of(end), bound.text().unwrap_or_default());
        Ok(ValueTest::Sql(format!("({})", self.expression(&sql, None)?)))
    }

    /// The tests that the column's type can hold, as the constraints of a field, and the others as SQL.
    fn split(&mut self, column: &str, tests: &[ValueTest]) -> Result<(Field, Vec<String>), Skip> {
        let declared = self.declared(column)?;
        let mut probe = Field { kind: declared.kind.clone(), timezone: declared.timezone, ..Field::default() };
        let is_typed = probe.kind != FieldType::Json;
        let is_text = probe.kind == FieldType::String;
        let mut further = Vec::new();
        for test in tests {
            match test {
                ValueTest::Present => probe.required = true,
                ValueTest::OneOf(listed) if is_typed => {
                    constraint::set_allowed(&mut probe, listed, &self.contract.place)?;
                }
                ValueTest::NoneOf(listed) if is_typed => probe.forbidden = constraint::values_of_type(&probe, listed),
                ValueTest::Bound(end, bound) if is_typed => constraint::set_bound(&mut probe, *end, bound)?,
                ValueTest::Length(End::AtLeast, least) if TypeClass::Sized.holds(&probe.kind) => {
                    probe.min_length = probe.min_length.max(Some(length(least)?));
                }
                ValueTest::Length(End::AtMost, most) if TypeClass::Sized.holds(&probe.kind) => {
                    probe.max_length = probe.max_length.into_iter().chain([length(most)?]).min();
                }
                ValueTest::Pattern(pattern) if is_text && probe.pattern.is_none() => {
                    constraint::set_pattern(&mut probe, pattern)?;
                }
                ValueTest::Format(format) if is_text => probe.format = Some((*format).into()),
                _ => further.extend(self.in_sql(column, test)?),
            }
        }
        if tests.is_empty() {
            return skip(ASKS_NOTHING);
        }
        Ok((probe, further))
    }

    /// `None` if every value passes.
    fn in_sql(&mut self, column: &str, test: &ValueTest) -> Result<Option<String>, Skip> {
        Ok(Some(match test {
            ValueTest::Present => format!("{} IS NOT NULL", self.column(column)?),
            ValueTest::OneOf(listed) => match spelled(listed)?[..] {
                [] => format!("{} IS NULL", self.column(column)?),
                ref values => listed_in(&self.read_as(column, Reading::Json)?, values),
            },
            ValueTest::NoneOf(listed) => match spelled(listed)?[..] {
                [] => return Ok(None),
                ref values => format!("NOT {}", listed_in(&self.read_as(column, Reading::Json)?, values)),
            },
            ValueTest::Bound(end, bound) => self.comparison(column, operator_of(*end), bound)?,
            ValueTest::Length(end, count) => {
                let text = self.read_as(column, Reading::Text)?;
                format!("character_length({text}) {} {}", operator_of(*end), length(count)?)
            }
            ValueTest::Pattern(pattern) => self.matches(column, constraint::pattern(pattern)?)?,
            ValueTest::FormatLike(pattern) => self.matches(column, pattern)?,
            ValueTest::Format(format) => {
                format!("has_format({}, {})", self.read_as(column, Reading::Text)?, quote_text(format))
            }
            ValueTest::Sql(condition) => condition.clone(),
        }))
    }

    fn matches(&mut self, column: &str, pattern: &str) -> Result<String, Skip> {
        Ok(format!("matches({}, {})", self.read_as(column, Reading::Text)?, quote_text(pattern)))
    }

    /// SQL that compares a column with a value.
    pub fn comparison(&mut self, column: &str, operator: &str, value: &YamlNode) -> Result<String, Skip> {
        let value = value.to_json();
        let kind = self.declared(column)?.kind.clone();
        let constant = match &value {
            serde_json::Value::String(text) => quote_text(text),
            serde_json::Value::Number(_) | serde_json::Value::Bool(_) => value.to_string(),
            _ => return skip(format!("{} is compared with no single value", quoted(column))),
        };
        Ok(match kind {
            FieldType::Json => compared_with(&self.read_as(column, Reading::Json)?, operator, &value),
            _ => format!("{} {operator} {constant}", self.column(column)?),
        })
    }
}

fn length(node: &YamlNode) -> Result<u64, Skip> {
    node.text().and_then(parse_count).ok_or_else(|| Skip(format!("{} is not a length", node.described())))
}

/// Gives the field the probe's constraint.
fn adopt(field: &mut Field, probe: Field, constraint: CheckKind) {
    match constraint {
        CheckKind::Enum => field.allowed = probe.allowed,
        CheckKind::Forbidden => field.forbidden = probe.forbidden,
        CheckKind::Range => {
            field.minimum = probe.minimum;
            field.maximum = probe.maximum;
        }
        CheckKind::Length => {
            field.min_length = probe.min_length;
            field.max_length = probe.max_length;
        }
        CheckKind::Pattern => field.pattern = probe.pattern,
        CheckKind::Format => field.format = probe.format,
        _ => field.required |= probe.required,
    }
}
