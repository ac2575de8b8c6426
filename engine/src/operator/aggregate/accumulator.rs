//! The state of one aggregate for one group. It can retract, ignores NULLs, and does not depend on the order of rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use stipule_decode::record::{put_bytes, put_integer};

use super::call::{Call, Function};
use super::exact::ExactSum;
use super::multiset::{Multiset, Value};
use crate::data::change::Change;
use crate::data::row::ColumnEncoder;
use crate::operator::integers;
use crate::state::error::DamagedState;
use crate::state::saved::SavedRecord;

/// The first argument of a call for one change.
pub(super) struct Argument {
    nulls: Option<NullBuffer>,
    values: ArgumentValues,
    /// The second argument, of the functions that take two doubles.
    other: Option<ScalarBuffer<f64>>,
}

enum ArgumentValues {
    Unread,
    Integers(ScalarBuffer<i64>),
    Decimals(ScalarBuffer<i128>),
    Reals(ScalarBuffer<f64>),
    Cells(ColumnEncoder),
}

impl Argument {
    pub fn new(call: &Call, change: &Change) -> Self {
        let reals = |array: &ArrayRef| array.as_primitive::<Float64Type>().values().clone();
        let arrays: Vec<_> = call.arguments.iter().map(|index| &change.columns[*index]).collect();
        let nulls =
            arrays.iter().fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref()));
        let values = match arrays.first().filter(|_| call.function != Function::Count || call.distinct) {
            None => ArgumentValues::Unread,
            Some(array) => match array.data_type() {
                DataType::Float64 => ArgumentValues::Reals(reals(array)),
                DataType::Decimal128(..) => {
                    ArgumentValues::Decimals(array.as_primitive::<Decimal128Type>().values().clone())
                }
                _ => integers(array)
                    .map_or_else(|| ArgumentValues::Cells(ColumnEncoder::new(array)), ArgumentValues::Integers),
            },
        };
        let other = arrays.get(1).filter(|_| call.function != Function::Count).map(|array| reals(array));
        Self { nulls: nulls.filter(|nulls| nulls.null_count() > 0), values, other }
    }

    fn value(&self, row: usize) -> Value {
        match &self.values {
            ArgumentValues::Unread => Value::Integer(0),
            ArgumentValues::Integers(values) => Value::Integer(values[row].into()),
            ArgumentValues::Decimals(values) => Value::Integer(values[row]),
            ArgumentValues::Reals(values) => Value::real(values[row]),
            ArgumentValues::Cells(encoder) => {
                let mut cell = Vec::new();
                encoder.write(row, &mut cell);
                Value::Cell(cell.into())
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Accumulator {
    Count(i64),
    Integers(i64, i256),
    /// The count, and the sums of x, x², y, y² and xy, as far as the function needs them.
    Reals(i64, Box<[ExactSum]>),
    /// The least or greatest value of rows that are never retracted one by one.
    Extreme(Option<Value>),
    Values(Box<Multiset>),
    Distinct(Box<(Multiset, Accumulator)>),
}

impl Accumulator {
    pub fn new(call: &Call, retracts: bool) -> Self {
        let sums = |count: usize| Self::Reals(0, vec![ExactSum::default(); count].into());
        let plain = match call.function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Avg if call.argument_type == DataType::Float64 => sums(1),
            Function::Sum | Function::Avg => Self::Integers(0, i256::ZERO),
            Function::Variance { .. } => sums(2),
            Function::Covariance { .. } | Function::Correlation => sums(5),
            Function::Min | Function::Max if !retracts => Self::Extreme(None),
            _ => Self::Values(Box::default()),
        };
        if call.distinct { Self::Distinct(Box::new((Multiset::default(), plain))) } else { plain }
    }

    /// Takes some rows of one group.
    #[inline]
    pub fn add_rows(&mut self, call: &Call, argument: &Argument, rows: Range<usize>, change: &Change) {
        let plain = change.weights.is_none();
        let valid = |row: &usize| argument.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        match (&mut *self, &argument.values) {
            (Self::Count(count), _) if plain && argument.nulls.is_none() => *count += rows.len() as i64,
            (Self::Integers(count, sum), ArgumentValues::Integers(values)) if plain && argument.nulls.is_none() => {
                *count += rows.len() as i64;
                *sum = sum.wrapping_add(i256::from_i128(values[rows].iter().map(|value| i128::from(*value)).sum()));
            }
            (Self::Extreme(_), ArgumentValues::Integers(values)) => {
                let values = rows.filter(valid).map(|row| values[row]);
                if let Some(best) = if call.function == Function::Min { values.min() } else { values.max() } {
                    self.add(call, &Value::Integer(best.into()), 0.0, 1);
                }
            }
            _ => {
                for row in rows.filter(valid) {
                    let other = argument.other.as_ref().map_or(0.0, |other| other[row]);
                    self.add(call, &argument.value(row), other, change.weight(row));
                }
            }
        }
    }

    pub fn add(&mut self, call: &Call, value: &Value, other: f64, weight: i64) {
        match self {
            Self::Count(count) => *count += weight,
            Self::Integers(count, sum) => {
                let Value::Integer(value) = value else { return };
                *count += weight;
                let value = i256::from_i128(*value);
                *sum = sum.wrapping_add(if weight == 1 { value } else { value.wrapping_mul(weight.into()) });
            }
            Self::Reals(count, sums) => {
                *count += weight;
                let x = value.as_real();
                let y = other;
                sums[0].add(x, weight);
                let products = [(x, x), (y, 1.0), (y, y), (x, y)];
                for (sum, (a, b)) in sums[1..].iter_mut().zip(products) {
                    sum.add_product(a, b, weight);
                }
            }
            Self::Extreme(best) => {
                if best.as_ref().is_none_or(|best| (value < best) == (call.function == Function::Min)) {
                    *best = Some(value.clone());
                }
            }
            Self::Values(values) => {
                match call.function {
                    Function::ApproxPercentile(_) => values.add(&Value::real(coarse(value.as_real())), weight),
                    _ => values.add(value, weight),
                };
            }
            Self::Distinct(distinct) => match distinct.0.add(value, weight) {
                0 => {}
                appeared => distinct.1.add(call, value, other, appeared),
            },
        }
    }

    /// Adds or, with a `sign` of -1, takes away all that a slice holds.
    pub fn merge(&mut self, call: &Call, slice: &Self, sign: i64) {
        match (self, slice) {
            (Self::Count(count), Self::Count(other)) => *count += other * sign,
            (Self::Integers(count, sum), Self::Integers(other_count, other)) => {
                *count += other_count * sign;
                *sum = sum.wrapping_add(other.wrapping_mul(sign.into()));
            }
            (Self::Reals(count, sums), Self::Reals(other_count, others)) => {
                *count += other_count * sign;
                for (sum, other) in sums.iter_mut().zip(others) {
                    sum.merge(other, sign);
                }
            }
            (total, Self::Extreme(Some(value))) => total.add(call, value, 0.0, sign),
            (total, slice) => {
                for (value, count) in slice.values() {
                    total.add(call, value, 0.0, count * sign);
                }
            }
        }
    }

    fn multiset(&self) -> Option<&Multiset> {
        match self {
            Self::Values(values) => Some(values),
            Self::Distinct(distinct) => Some(&distinct.0),
            _ => None,
        }
    }

    pub fn multiset_mut(&mut self) -> Option<&mut Multiset> {
        match self {
            Self::Values(values) => Some(values),
            Self::Distinct(distinct) => Some(&mut distinct.0),
            _ => None,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = (&Value, i64)> {
        self.multiset().into_iter().flat_map(Multiset::iter)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Reals(_, sums) => sums.len() * (size_of::<ExactSum>() + 32),
                Self::Values(values) => size_of::<Multiset>() + values.bytes(),
                Self::Distinct(distinct) => size_of::<Multiset>() + distinct.0.bytes() + distinct.1.bytes(),
                _ => 0,
            }
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => put_integer(*count, out),
            Self::Integers(count, sum) => {
                put_integer(*count, out);
                match sum.to_i128() {
                    Some(small) => put_bytes(&small.to_le_bytes(), out),
                    None => put_bytes(&sum.to_le_bytes(), out),
                }
            }
            Self::Reals(count, sums) => {
                put_integer(*count, out);
                for sum in sums.iter() {
                    sum.save(out);
                }
            }
            Self::Extreme(best) => {
                put_integer(best.is_some(), out);
                if let Some(best) = best {
                    best.save(out);
                    put_integer(1, out);
                }
            }
            // Each value is a record of its own.
            Self::Values(_) | Self::Distinct(_) => put_integer(0, out),
        }
    }

    /// Fills a new accumulator.
    pub fn restore(&mut self, call: &Call, record: &mut SavedRecord<'_>) -> Result<(), DamagedState> {
        let first: i64 = record.integer()?;
        match self {
            Self::Count(count) => *count = first,
            Self::Integers(count, sum) => {
                let bytes = record.bytes()?;
                *count = first;
                *sum = match bytes.try_into() {
                    Ok(small) => i256::from_i128(i128::from_le_bytes(small)),
                    Err(_) => i256::from_le_bytes(bytes.try_into().map_err(|_| DamagedState::Layout)?),
                };
            }
            Self::Reals(count, sums) => {
                *count = first;
                *sums = sums.iter().map(|_| ExactSum::restore(record)).collect::<Result<_, _>>()?;
            }
            _ => {
                for _ in 0..first {
                    let value = Value::restore(record)?;
                    self.add(call, &value, 0.0, record.integer()?);
                }
            }
        }
        Ok(())
    }
}

/// Rounds to eight bits of mantissa. Rounding again changes nothing.
fn coarse(value: f64) -> f64 {
    const DROPPED: u32 = 44;
    let rounded = f64::from_bits((value.to_bits().saturating_add(1 << (DROPPED - 1)) >> DROPPED) << DROPPED);
    if rounded.is_finite() && value.is_finite() { rounded } else { value }
}
