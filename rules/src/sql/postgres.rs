//! Types and conditions in PostgreSQL's dialect, which RisingWave shares.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Ident, UnaryOperator, Value, visit_expressions_mut};

use super::parse::{self, named_field};
use super::piece::{Sql, sql};
use crate::{Contract, Field, FieldType, Rule, RuleKind};

/// The functions that mean the same here and there.
const FUNCTIONS: [&str; 10] =
    ["abs", "char_length", "coalesce", "greatest", "least", "length", "lower", "nullif", "starts_with", "upper"];

/// PostgreSQL's text cannot hold NUL.
pub(crate) fn text(text: &str) -> Sql {
    Sql::text(&text.replace('\0', "\u{fffd}"))
}

/// None for a type that holds others.
pub(crate) fn scalar_type(kind: &FieldType) -> Option<String> {
    let name = match kind {
        FieldType::Decimal { precision, scale } => return Some(format!("numeric({precision},{scale})")),
        FieldType::String => "text",
        FieldType::Boolean => "boolean",
        FieldType::Int => "integer",
        FieldType::Bigint => "bigint",
        FieldType::Double => "double precision",
        FieldType::Timestamp => "timestamptz",
        FieldType::Date => "date",
        FieldType::Time => "time",
        FieldType::Bytes => "bytea",
        FieldType::Json => "jsonb",
        FieldType::Object { .. } | FieldType::Array(_) | FieldType::Map(_) => return None,
    };
    Some(name.into())
}

/// The type of a table's column. Objects and maps, and arrays of those, are `jsonb`.
pub(crate) fn column_type(field: &Field) -> String {
    match &field.kind {
        FieldType::Array(item) if item.kind != FieldType::Json => scalar_type(&item.kind).map(|item| item + "[]"),
        kind => scalar_type(kind),
    }
    .unwrap_or_else(|| "jsonb".into())
}

/// Whether a pattern uses only what ECMA-262 and PostgreSQL share.
fn is_portable_pattern(pattern: &str) -> bool {
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if c == '\\' && chars.next().is_some_and(|c| c.is_alphanumeric() && !"dDsSwWfnrtv".contains(c)) {
            return false;
        }
    }
    let counts =
        pattern.split('{').skip(1).flat_map(|rest| rest.split('}').take(1).flat_map(|inside| inside.split(',')));
    let groups = pattern.split("(?").skip(1);
    counts.filter_map(|count| count.parse::<u64>().ok()).all(|count| count <= 255)
        && groups.into_iter().all(|rest| [":", "=", "!", "<=", "<!"].iter().any(|start| rest.starts_with(start)))
        && !["[]", "[^]", "[[:", "[[.", "[[=", "\\w-", "\\d-", "\\s-"]
            .iter()
            .any(|odd| pattern.replace("-]", "]").contains(odd))
}

pub(super) fn matches(value: &Sql, pattern: &str) -> Option<Sql> {
    is_portable_pattern(pattern).then(|| sql!("{} ~ {}", value, text(pattern)))
}

pub(super) fn has_format(value: &Sql, format: &str) -> Option<Sql> {
    (format == "uuid").then(|| sql!("{} ~ {}", value, text("^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")))
}

/// The condition of a row rule, if it uses only columns that are not `jsonb`, and SQL that means the same there.
pub(crate) fn rule_condition(contract: &Contract, rule: &Rule) -> Option<String> {
    let RuleKind::Check { check, filter, .. } = &rule.kind else { return None };
    let check = translated(contract, check)?;
    Some(match filter {
        Some(filter) => format!("({}) IS NOT TRUE OR ({check})", translated(contract, filter)?),
        None => check,
    })
}

fn translated(contract: &Contract, sql: &str) -> Option<String> {
    let mut expression = parse::expression(sql).ok()?;
    let walk = visit_expressions_mut(&mut expression, |node| {
        let is_portable = match node {
            Expr::Identifier(name) if let Some(field) = named_field(&contract.fields, name) => {
                *name = Ident::with_quote('"', &field.name);
                column_type(field) != "jsonb"
            }
            node => is_portable_node(node),
        };
        if is_portable { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    walk.is_continue().then(|| Sql::of(&expression).into_text())
}

fn is_portable_node(node: &Expr) -> bool {
    use BinaryOperator::{And, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, NotEq, Or, Plus, StringConcat};
    match node {
        Expr::BinaryOp { op, .. } => {
            matches!(
                op,
                And | Or | Eq | NotEq | Gt | GtEq | Lt | LtEq | Plus | Minus | Multiply | Divide | StringConcat
            )
        }
        Expr::UnaryOp { op, .. } => matches!(op, UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus),
        Expr::Function(function) => {
            function.over.is_none() && FUNCTIONS.iter().any(|name| function.name.to_string().eq_ignore_ascii_case(name))
        }
        Expr::Value(value) => {
            matches!(value.value, Value::SingleQuotedString(_) | Value::Number(..) | Value::Boolean(_) | Value::Null)
        }
        Expr::Nested(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InList { .. }
        | Expr::Between { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::Case { .. }
        | Expr::Interval(_) => true,
        _ => false,
    }
}
