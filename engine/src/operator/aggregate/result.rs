//! The result of an aggregate, from its state.

use arrow::datatypes::{DataType, i256};

use super::accumulator::Accumulator;
use super::call::{Call, Function};
use super::exact::ExactSum;
use super::multiset::{Multiset, Value};
use crate::data::row::{NULL_CELL, encode_integer, encode_real};

#[derive(Debug, thiserror::Error)]
#[error("a sum or average overflows its type")]
pub(super) struct Overflow;

impl Accumulator {
    /// Appends the result as a cell, unless it does not fit its type.
    pub fn write_result(&mut self, call: &Call, out: &mut Vec<u8>) -> Result<(), Overflow> {
        let result = match self {
            Self::Distinct(distinct) => return distinct.1.write_result(call, out),
            Self::Count(count) => Some(Value::Integer((*count).into())),
            Self::Integers(0, _) => None,
            Self::Integers(count, sum) => Some(Value::Integer(integer_result(call, *count, *sum).ok_or(Overflow)?)),
            Self::Reals(count, sums) => real_result(call.function, *count, sums).map(Value::real),
            Self::Extreme(best) => best.clone(),
            Self::Values(values) => match call.function {
                Function::Percentile(share) | Function::ApproxPercentile(share) => percentile(values, share),
                Function::Min => values.iter().next().map(|(value, _)| value.clone()),
                _ => values.iter().next_back().map(|(value, _)| value.clone()),
            },
        };
        match result {
            None => out.extend_from_slice(NULL_CELL),
            Some(Value::Cell(cell)) => out.extend_from_slice(&cell),
            Some(Value::Integer(value)) => encode_integer(value, call.result_type.primitive_width().unwrap_or(8), out),
            Some(real) => encode_real(real.as_real(), out),
        }
        Ok(())
    }
}

fn integer_result(call: &Call, count: i64, sum: i256) -> Option<i128> {
    let scale = |data_type: &DataType| if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 };
    let more_digits = u32::try_from(scale(&call.result_type) - scale(&call.argument_type)).ok()?;
    let scaled = sum.checked_mul(i256::from_i128(10_i128.checked_pow(more_digits)?))?;
    let result = if call.function == Function::Avg { scaled.checked_div(count.into())? } else { scaled }.to_i128()?;
    let fits = match call.result_type {
        DataType::Decimal128(precision, _) => result.unsigned_abs() < 10_u128.pow(precision.into()),
        _ => i64::try_from(result).is_ok(),
    };
    fits.then_some(result)
}

fn real_result(function: Function, count: i64, sums: &[ExactSum]) -> Option<f64> {
    let centered = |products: usize, a: usize, b: usize| ExactSum::centered(count, &sums[products], &sums[a], &sums[b]);
    let pairs = |sample: bool| Some(count as f64 * (count - i64::from(sample)) as f64).filter(|pairs| *pairs > 0.0);
    match function {
        _ if count == 0 => None,
        Function::Avg => Some(sums[0].value() / count as f64),
        Function::Variance { sample, root } => {
            let variance = centered(1, 0, 0) / pairs(sample)?;
            Some(if root { variance.sqrt() } else { variance })
        }
        Function::Covariance { sample } => Some(centered(4, 0, 2) / pairs(sample)?),
        Function::Correlation => {
            let spread = centered(1, 0, 0).sqrt() * centered(3, 2, 2).sqrt();
            (spread != 0.0).then(|| centered(4, 0, 2) / spread)
        }
        _ => Some(sums[0].value()),
    }
}

fn percentile(values: &mut Multiset, share: f64) -> Option<Value> {
    let position = share * (values.total() - 1) as f64;
    let low = values.at_rank(position as i64)?;
    let fraction = position.fract();
    if fraction == 0.0 {
        return Some(low);
    }
    Some(match (&low, values.at_rank(position as i64 + 1)?) {
        (Value::Integer(low), Value::Integer(high)) => {
            const PARTS: i64 = 1_000_000_000_000;
            let gap = i256::from_i128(high).wrapping_sub(i256::from_i128(*low));
            let step = gap.wrapping_mul(((fraction * PARTS as f64).round() as i64).into()).wrapping_div(PARTS.into());
            Value::Integer(i256::from_i128(*low).wrapping_add(step).as_i128())
        }
        (_, high) if high == low => low,
        (_, high) => Value::real(low.as_real() * (1.0 - fraction) + high.as_real() * fraction),
    })
}
