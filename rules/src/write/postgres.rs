//! Types and conditions in PostgreSQL's dialect, which RisingWave shares.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Ident, UnaryOperator, Value, visit_expressions_mut};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::{Contract, Field, FieldType, Rule, RuleKind};

/// The functions that mean the same here and there.
const FUNCTIONS: [&str; 10] =
    ["abs", "char_length", "coalesce", "greatest", "least", "length", "lower", "nullif", "starts_with", "upper"];

pub(super) fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// PostgreSQL's text cannot hold NUL.
pub(super) fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''").replace('\0', "\u{fffd}"))
}

/// None for a type that holds others.
pub(super) fn scalar_type(kind: &FieldType) -> Option<String> {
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
pub(super) fn column_type(field: &Field) -> String {
    match &field.kind {
        FieldType::Array(item) if item.kind != FieldType::Json => scalar_type(&item.kind).map(|item| item + "[]"),
        kind => scalar_type(kind),
    }
    .unwrap_or_else(|| "jsonb".into())
}

pub(super) fn note_jsonb(field: &Field, left_out: &mut super::LeftOut) {
    if field.kind != FieldType::Json && column_type(field) == "jsonb" {
        left_out.note(&field.name, "it is jsonb, so the types inside it are not checked");
    }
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

/// The condition of each constraint that can be said of `value`, by its name. Each passes on NULL.
pub(super) fn conditions(field: &Field, value: &str) -> Vec<(&'static str, String)> {
    let literal = |constant: &String| match super::json_value(field, constant) {
        serde_json::Value::String(constant) => text(&constant),
        bare => bare.to_string(),
    };
    let list = |values: &[String]| values.iter().map(literal).collect::<Vec<_>>().join(", ");
    let both =
        |ends: [Option<String>; 2]| ends.into_iter().flatten().reduce(|least, most| format!("{least} AND {most}"));
    let range = [(&field.minimum, '>'), (&field.maximum, '<')].map(|(bound, sign)| {
        bound
            .as_ref()
            .map(|bound| format!("{value} {sign}{} {}", if bound.exclusive { "" } else { "=" }, literal(&bound.value)))
    });
    let measure = match &field.kind {
        FieldType::String => Some("char_length"),
        FieldType::Bytes => Some("octet_length"),
        FieldType::Array(_) if column_type(field) != "jsonb" => Some("cardinality"),
        _ => None,
    };
    let length = [(field.min_length, ">="), (field.max_length, "<=")]
        .map(|(end, sign)| Some(format!("{}({value}) {sign} {}", measure?, end?)));
    let step = field.multiple_of.as_ref().filter(|_| field.kind != FieldType::Double);
    let uuid = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";
    let all = [
        ("enum", field.allowed.as_ref().map(|values| format!("{value} IN ({})", list(values)))),
        ("forbidden", (!field.forbidden.is_empty()).then(|| format!("{value} NOT IN ({})", list(&field.forbidden)))),
        ("range", both(range)),
        ("multiple_of", step.map(|step| format!("{value} % {step} = 0"))),
        ("length", both(length)),
        (
            "pattern",
            field.pattern.as_ref().filter(|one| is_portable_pattern(one)).map(|one| format!("{value} ~ {}", text(one))),
        ),
        ("format", (field.format.as_deref() == Some("uuid")).then(|| format!("{value} ~ {}", text(uuid)))),
    ];
    all.into_iter().filter_map(|(constraint, condition)| Some((constraint, condition?))).collect()
}

/// The condition of a row rule, if it uses only columns that are not `jsonb`, and SQL that means the same there.
pub(super) fn rule_condition(contract: &Contract, rule: &Rule) -> Option<String> {
    let RuleKind::Check { check, filter, .. } = &rule.kind else { return None };
    let check = translated(contract, check)?;
    Some(match filter {
        Some(filter) => format!("({}) IS NOT TRUE OR ({check})", translated(contract, filter)?),
        None => check,
    })
}

fn translated(contract: &Contract, sql: &str) -> Option<String> {
    let mut parser = Parser::new(&GenericDialect).try_with_sql(sql).ok()?;
    let mut expression = parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF)?;
    let walk = visit_expressions_mut(&mut expression, |node| {
        let is_portable = match node {
            Expr::Identifier(ident) => column(contract, ident).map(|column| *ident = column).is_some(),
            node => is_portable_node(node),
        };
        if is_portable { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    walk.is_continue().then(|| expression.to_string())
}

fn column(contract: &Contract, ident: &Ident) -> Option<Ident> {
    let loosely = |field: &&Field| ident.quote_style.is_none() && field.name.eq_ignore_ascii_case(&ident.value);
    let field = contract
        .fields
        .iter()
        .find(|field| field.name == ident.value)
        .or_else(|| contract.fields.iter().find(loosely))?;
    // sqlparser takes a doubled quote for one that is escaped already.
    (column_type(field) != "jsonb" && !field.name.contains('"')).then(|| Ident::with_quote('"', &field.name))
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
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => !text.contains("''") && !text.contains("\\'"),
            value => matches!(value, Value::Number(..) | Value::Boolean(_) | Value::Null),
        },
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
