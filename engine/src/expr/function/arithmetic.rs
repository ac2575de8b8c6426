//! Arithmetic that fails where DataFusion's would wrap around or give an infinity.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Float64Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use stipule_decode::stream::timestamp_type;

use super::Function;
use crate::expr::interval::fixed_length;

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn on_doubles(left: &dyn Datum, right: &dyn Datum, divide: fn(f64, f64) -> f64) -> Result<ArrayRef, ArrowError> {
    let [left, right] = [left, right].map(|operand| operand.get().0.as_primitive::<Float64Type>());
    let checked = |a, b| if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(divide(a, b)) };
    Ok(Arc::new(arrow::compute::try_binary::<_, _, _, Float64Type>(left, right, checked)?))
}

/// The operation as a function that fails on overflow or on division by zero, if DataFusion's would not.
pub(crate) fn checked(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(binary) => checked_binary(binary, schema),
        Expr::Negative(value) => {
            let integer = value.get_type(schema).ok().filter(DataType::is_signed_integer)?;
            let zero = lit(ScalarValue::new_zero(&integer).ok()?);
            checked_binary(&BinaryExpr::new(Box::new(zero), Operator::Minus, value.clone()), schema)
        }
        _ => None,
    }
}

/// A timestamp of a stream plus or minus a fixed length, as a sum of integers. Arrow's goes through the calendar.
pub(crate) fn shifted(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) = expr else {
        return None;
    };
    let length = fixed_length(right.as_literal()?).filter(|_| left.get_type(schema).ok() == Some(timestamp_type()))?;
    let by = if *op == Operator::Plus { length } else { length.checked_neg()? };
    let function = Function::new("shifted", &[timestamp_type()], timestamp_type(), move |times, _| {
        let times = times[0].as_primitive::<TimestampMicrosecondType>();
        let shift = |time: i64| {
            time.checked_add(by).ok_or_else(|| ArrowError::ArithmeticOverflow("the time is out of range".into()))
        };
        Ok(Arc::new(times.try_unary::<_, TimestampMicrosecondType, _>(shift)?.with_timezone("UTC")))
    });
    Some(function.call(by.to_string(), &[*left.clone()]))
}

fn checked_binary(binary: &BinaryExpr, schema: &DFSchema) -> Option<Expr> {
    let (name, kernel): (_, Kernel) = match binary.op {
        Operator::Plus => ("+", numeric::add),
        Operator::Minus => ("-", numeric::sub),
        Operator::Multiply => ("*", numeric::mul),
        Operator::Divide => ("/", |a, b| on_doubles(a, b, |a, b| a / b)),
        Operator::Modulo => ("%", |a, b| on_doubles(a, b, |a, b| a % b)),
        _ => return None,
    };
    let divides = matches!(binary.op, Operator::Divide | Operator::Modulo);
    let applies = |operand: &DataType| if divides { *operand == DataType::Float64 } else { operand.is_integer() };
    let operand = binary.right.get_type(schema).ok().filter(applies)?;
    binary.left.get_type(schema).ok().filter(|left| *left == operand)?;
    let constants = operand.to_string();
    let operands = [operand.clone(), operand.clone()];
    let function = Function::new(name, &operands, operand, move |operands, _| Ok(kernel(&operands[0], &operands[1])?));
    Some(function.call(constants, &[*binary.left.clone(), *binary.right.clone()]))
}
