//! Comparison, logic and arithmetic.

use std::cmp::Ordering;

use super::{Body, Call, Function, Parameters};
use crate::error::{Error, Result};
use crate::types::Type;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    comparison("=", |call| Ok(order(call)?.is_eq().into())),
    comparison("<> !=", |call| Ok(order(call)?.is_ne().into())),
    comparison("<", |call| Ok(order(call)?.is_lt().into())),
    comparison("<=", |call| Ok(order(call)?.is_le().into())),
    comparison(">", |call| Ok(order(call)?.is_gt().into())),
    comparison(">=", |call| Ok(order(call)?.is_ge().into())),
    comparison("is_not_distinct_from", |call| Ok(order(call)?.is_eq().into())).with_nulls(),
    Function::new("not", &[Type::BOOL], Type::BOOL, |call| Ok((!call.boolean(0)?).into())),
    Function::alike("nullif", |call| Ok(if order(call)?.is_eq() { Value::Null } else { call.value(0)?.clone() }))
        .with_nulls(),
    Function::alike("greatest", |call| Ok(known(call).max().cloned().into())).with_nulls(),
    Function::alike("least", |call| Ok(known(call).min().cloned().into())).with_nulls(),
    Function::alike("+", |call| arithmetic(call, i64::checked_add, |left, right| left + right)),
    Function::alike("-", |call| arithmetic(call, i64::checked_sub, |left, right| left - right)),
    Function::alike("*", |call| arithmetic(call, i64::checked_mul, |left, right| left * right)),
    Function::alike("/", |call| division(call, i64::checked_div, |left, right| left / right)),
    Function::alike("% mod", |call| division(call, i64::checked_rem, |left, right| left % right)),
    Function::alike("&", |call| Ok((call.integer(0)? & call.integer(1)?).into())),
    Function::alike("|", |call| Ok((call.integer(0)? | call.integer(1)?).into())),
    Function::alike("#", |call| Ok((call.integer(0)? ^ call.integer(1)?).into())),
    Function::alike("<<", |call| Ok((call.integer(0)? << (call.integer(1)? & 63)).into())),
    Function::alike(">>", |call| Ok((call.integer(0)? >> (call.integer(1)? & 63)).into())),
    Function::alike("abs", |call| match call.value(0)? {
        Value::Integer(number) => Ok(number.saturating_abs().into()),
        _ => Ok(call.real(0)?.abs().into()),
    }),
    Function::new("^ power", &[Type::FLOAT8; 2], Type::FLOAT8, |call| Ok(call.real(0)?.powf(call.real(1)?).into())),
    Function::new("extract_epoch", &[Type::TIMESTAMPTZ], Type::NUMERIC, |call| {
        let time = |value: &Value| chrono::DateTime::parse_from_str(value.as_text()?, "%F %T%.f%#z").ok();
        Ok((call.get(0, "a time with a zone", time)?.timestamp_micros() as f64 / 1e6).into())
    }),
    Function::new("floor", &[Type::FLOAT8], Type::FLOAT8, |call| Ok(call.real(0)?.floor().into())),
    Function::new("ceil ceiling", &[Type::FLOAT8], Type::FLOAT8, |call| Ok(call.real(0)?.ceil().into())),
    Function::new("round", &[Type::FLOAT8, Type::INT4], Type::NUMERIC, |call| {
        let scale = if call.has(1) { 10_f64.powf(call.real(1)?) } else { 1.0 };
        Ok(((call.real(0)? * scale).round() / scale).into())
    }),
];

const fn comparison(names: &'static str, body: Body) -> Function {
    Function::new(names, &[], Type::BOOL, body).taking(Parameters::Alike)
}

fn order(call: &Call<'_>) -> Result<Ordering> {
    Ok(call.value(0)?.cmp(call.value(1)?))
}

fn known<'a>(call: &Call<'a>) -> impl Iterator<Item = &'a Value> {
    call.values.iter().filter(|value| !value.is_null())
}

fn arithmetic(call: &Call<'_>, integers: fn(i64, i64) -> Option<i64>, reals: fn(f64, f64) -> f64) -> Result<Value> {
    match call.values {
        [Value::Integer(left), Value::Integer(right)] => {
            integers(*left, *right).map(Value::from).ok_or_else(|| Error::invalid("an integer is out of range"))
        }
        _ => Ok(reals(call.real(0)?, call.real(1)?).into()),
    }
}

fn division(call: &Call<'_>, integers: fn(i64, i64) -> Option<i64>, reals: fn(f64, f64) -> f64) -> Result<Value> {
    if call.real(1)? == 0.0 { Err(Error::DivisionByZero) } else { arithmetic(call, integers, reals) }
}
