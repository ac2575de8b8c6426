//! Division and casts as most databases do them. DataFusion drops the fraction in both.

use sqlparser::ast::{BinaryOperator, DataType, Expr, Value, VisitMut};

use super::TableDefinition;
use super::functions::{FunctionKind, kind_of_function};
use super::operand::{arguments, call, column_name};
use super::reading::Reading;
use crate::FieldType;
use crate::sql::visit::{SqlPart, visit};

impl TableDefinition {
    /// Makes `1 / 2` a half.
    pub fn divide_exactly(&self, tree: &mut impl VisitMut) {
        visit(tree, &mut |part| {
            let SqlPart::Enter(Expr::BinaryOp { left, op: BinaryOperator::Divide, right }) = part else { return };
            // In `a / b / c`, the first division gives the fraction.
            let is_left_as_is = matches!(**left, Expr::BinaryOp { op: BinaryOperator::Divide, .. } | Expr::Interval(_));
            if !is_left_as_is && !self.has_fraction(right) && !self.has_fraction(left) {
                let one = Box::new(Expr::value(Value::Number("1.0".into(), false)));
                **left = Expr::BinaryOp { left: Box::new(take(left)), op: BinaryOperator::Multiply, right: one };
            }
        });
    }

    /// Makes `CAST(0.6 AS integer)` 1.
    pub fn round_casts(&self, tree: &mut impl VisitMut) {
        visit(tree, &mut |part| {
            if let SqlPart::Enter(Expr::Cast { expr, data_type, .. }) = part
                && is_integer(data_type)
                && self.has_fraction(expr)
            {
                **expr = call("round", vec![take(expr)]);
            }
        });
    }

    /// Whether an expression is known to be of a type that has fractions. A `json` value is read as one.
    fn has_fraction(&self, expression: &mut Expr) -> bool {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        let mut parts = vec![expression];
        while let Some(part) = parts.pop() {
            let column = column_name(part).and_then(|name| self.position(name));
            if let Some(FieldType::Json | FieldType::Double | FieldType::Decimal { scale: 1.., .. }) =
                column.map(|at| &self.contract.fields[at].kind)
            {
                return true;
            }
            match part {
                Expr::Value(value) if matches!(&value.value, Value::Number(digits, _) if digits.contains('.')) => {
                    return true;
                }
                Expr::Cast { data_type, .. } if is_fractional(data_type) => return true,
                Expr::Nested(expr) | Expr::UnaryOp { expr, .. } => parts.push(expr),
                Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide | Modulo, right } => {
                    parts.extend([&mut **left, &mut **right]);
                }
                Expr::Case { conditions, else_result, .. } => {
                    parts.extend(conditions.iter_mut().map(|when| &mut when.result).chain(else_result.as_deref_mut()));
                }
                Expr::Function(function) => match kind_of_function(&function.name.to_string().to_lowercase()) {
                    Some(FunctionKind::Typed { gives: Reading::Double, .. }) => return true,
                    Some(
                        FunctionKind::Typed { takes: Reading::Exact, .. }
                        | FunctionKind::Choice
                        | FunctionKind::Extreme,
                    ) => parts.extend(arguments(function)),
                    _ => {}
                },
                _ => {}
            }
        }
        false
    }
}

fn take(expression: &mut Expr) -> Expr {
    std::mem::replace(expression, Expr::value(Value::Null))
}

fn is_integer(kind: &DataType) -> bool {
    is_among(kind, &["INT", "INTEGER", "BIGINT", "SMALLINT", "TINYINT", "INT2", "INT4", "INT8", "INT64", "SIGNED"])
}

fn is_fractional(kind: &DataType) -> bool {
    is_among(kind, &["NUMERIC", "DECIMAL", "DOUBLE", "REAL", "FLOAT", "FLOAT4", "FLOAT8", "FLOAT64"])
}

fn is_among(kind: &DataType, names: &[&str]) -> bool {
    kind.to_string().split([' ', '(']).next().is_some_and(|name| names.contains(&name))
}
