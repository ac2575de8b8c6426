//! What the operands in another tool's SQL give, and how one that gives `json` is read or compared.

use serde_json::Value as Json;
use sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Ident, ObjectName, UnaryOperator, Value,
};

use super::reading::{Reading, compared, compared_with, is_time};
use crate::model::number::json_number;

/// What an expression gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gives {
    Value(Reading),
    Interval,
    /// The least or greatest of `json` values, which are read as whatever the result is used as.
    Extreme,
    Unknown,
}

pub(super) const JSON: Gives = Gives::Value(Reading::Json);
pub(super) const BOOLEAN: Gives = Gives::Value(Reading::Boolean);

impl Gives {
    /// How to read a `json` value that stands beside this.
    pub fn reading(self) -> Option<Reading> {
        match self {
            Self::Value(reading) if reading != Reading::Json => Some(reading),
            _ => None,
        }
    }
}

pub(crate) fn arguments(call: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut call.args else { return Vec::new() };
    let plain = list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    });
    plain.collect()
}

pub(crate) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// A node that prints as this SQL, which is made of nodes that were parsed.
pub(crate) fn written(sql: String) -> Expr {
    Expr::value(Value::Placeholder(sql))
}

/// Reads an expression in some way, if it gives `json`.
pub(super) fn convert(expression: &mut Expr, gives: Gives, reading: Reading) {
    match (gives, &mut *expression) {
        (JSON, _) if reading != Reading::Json => *expression = written(reading.of_json(&expression.to_string())),
        (Gives::Extreme, Expr::Nested(inner)) => convert(inner, gives, reading),
        (Gives::Extreme, Expr::Function(call)) => {
            for argument in arguments(call) {
                convert(argument, JSON, reading);
            }
        }
        _ => {}
    }
}

pub(super) fn compare(
    (mut left, gives_left): (Expr, Gives),
    operator: &str,
    (mut right, gives_right): (Expr, Gives),
) -> String {
    match (gives_left, gives_right, constant(&right)) {
        (JSON, _, Some(Json::Null)) => return format!("{left} {operator} NULL"),
        (JSON, _, Some(value)) => return compared_with(&left.to_string(), operator, &value),
        (JSON, JSON, _) => return compared(&left.to_string(), operator, &right.to_string()),
        (JSON, Gives::Unknown, _) => return compared(&left.to_string(), operator, &format!("CAST({right} AS TEXT)")),
        (Gives::Unknown, JSON, _) => return compared(&format!("CAST({left} AS TEXT)"), operator, &right.to_string()),
        _ => {}
    }
    let reading = gives_left.reading().or(gives_right.reading()).unwrap_or(Reading::Exact);
    convert(&mut left, gives_left, reading);
    convert(&mut right, gives_right, reading);
    format!("{left} {operator} {right}")
}

pub(super) fn comparison(operator: &BinaryOperator) -> Option<&'static str> {
    Some(match operator {
        BinaryOperator::Eq => "=",
        BinaryOperator::NotEq => "<>",
        BinaryOperator::Lt => "<",
        BinaryOperator::LtEq => "<=",
        BinaryOperator::Gt => ">",
        BinaryOperator::GtEq => ">=",
        _ => return None,
    })
}

pub(super) fn column_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.as_str()),
        _ => None,
    }
}

pub(super) fn constant(expression: &Expr) -> Option<Json> {
    match expression {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
            json_number(&expression.to_string()).map(Json::Number)
        }
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) => json_number(digits).map(Json::Number),
            // The parser was told to leave quotes escaped.
            Value::SingleQuotedString(text) => Some(text.replace("''", "'").into()),
            Value::Boolean(flag) => Some((*flag).into()),
            Value::Null => Some(Json::Null),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn spelled_constant(expression: &Expr) -> Option<String> {
    match constant(expression)? {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

pub(super) fn gives_of_constant(expression: &Expr) -> Gives {
    match constant(expression) {
        Some(Json::Number(_)) => Gives::Value(Reading::Exact),
        Some(Json::Bool(_)) => BOOLEAN,
        Some(Json::String(text)) => Gives::Value(if is_time(&text) { Reading::Timestamp } else { Reading::Text }),
        _ => Gives::Unknown,
    }
}

pub(super) fn gives_of_type(kind: &DataType) -> Gives {
    match kind {
        DataType::Date | DataType::Timestamp(..) | DataType::Datetime(_) => Gives::Value(Reading::Timestamp),
        DataType::Text | DataType::Varchar(_) | DataType::String(_) => Gives::Value(Reading::Text),
        DataType::Interval { .. } => Gives::Interval,
        _ => Gives::Unknown,
    }
}
