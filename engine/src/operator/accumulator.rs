//! Aggregate functions that can retract. Each ignores NULLs, and its result does not depend on the order of rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};

use super::exact::ExactSum;
use super::multiset::{Multiset, Value};
use crate::change::Change;
use crate::row::{ColumnEncoder, NULL_CELL, encode_integer, encode_real};
use crate::saved::{Fields, put_bytes, put_integer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance {
        sample: bool,
        root: bool,
    },
    Covariance {
        sample: bool,
    },
    Correlation,
    /// Interpolates between the two nearest values.
    Percentile(f64),
    /// The same over values rounded to 1 part in 256, so that its state stays small.
    ApproxPercentile(f64),
}

impl Function {
    /// Its name in a layout, which never changes.
    pub fn layout(self) -> String {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Variance { sample: true, root: false } => "var_samp",
            Self::Variance { sample: false, root: false } => "var_pop",
            Self::Variance { sample: true, root: true } => "stddev_samp",
            Self::Variance { sample: false, root: true } => "stddev_pop",
            Self::Covariance { sample: true } => "covar_samp",
            Self::Covariance { sample: false } => "covar_pop",
            Self::Correlation => "corr",
            Self::Percentile(share) => return format!("percentile<{share:.6}>"),
            Self::ApproxPercentile(share) => return format!("approx_percentile<{share:.6}>"),
        }
        .into()
    }
}

/// One aggregate of a query.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub function: Function,
    pub distinct: bool,
    /// Columns of the operator's input; none for `count(*)`.
    pub arguments: Vec<usize>,
    pub argument_type: DataType,
    pub result_type: DataType,
}

/// The first argument of a call for one change.
pub(super) struct Argument {
    nulls: Option<NullBuffer>,
    values: Values,
    /// The second argument, of the functions that take two doubles.
    other: Option<ScalarBuffer<f64>>,
}

enum Values {
    Unread,
    Integers(ScalarBuffer<i64>),
    Decimals(ScalarBuffer<i128>),
    Reals(ScalarBuffer<f64>),
    Cells(ColumnEncoder),
}

/// The values of a column whose type is a 64-bit signed integer underneath.
pub(super) fn integers(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    use DataType::{Date64, Duration, Int64, Time64, Timestamp};
    matches!(array.data_type(), Int64 | Timestamp(..) | Duration(_) | Time64(_) | Date64).then(|| {
        let data = array.to_data();
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    })
}

impl Argument {
    pub fn new(call: &Call, change: &Change) -> Self {
        let reals = |array: &ArrayRef| array.as_primitive::<Float64Type>().values().clone();
        let arrays: Vec<_> = call.arguments.iter().map(|index| &change.columns[*index]).collect();
        let nulls =
            arrays.iter().fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref()));
        let values = match arrays.first().filter(|_| call.function != Function::Count || call.distinct) {
            None => Values::Unread,
            Some(array) => match array.data_type() {
                DataType::Float64 => Values::Reals(reals(array)),
                DataType::Decimal128(..) => Values::Decimals(array.as_primitive::<Decimal128Type>().values().clone()),
                _ => integers(array).map_or_else(|| Values::Cells(ColumnEncoder::new(array)), Values::Integers),
            },
        };
        let other = arrays.get(1).filter(|_| call.function != Function::Count).map(|array| reals(array));
        Self { nulls: nulls.filter(|nulls| nulls.null_count() > 0), values, other }
    }

    fn value(&self, row: usize) -> Value {
        match &self.values {
            Values::Unread => Value::Integer(0),
            Values::Integers(values) => Value::Integer(values[row].into()),
            Values::Decimals(values) => Value::Integer(values[row]),
            Values::Reals(values) => Value::real(values[row]),
            Values::Cells(encoder) => {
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
            (Self::Integers(count, sum), Values::Integers(values)) if plain && argument.nulls.is_none() => {
                *count += rows.len() as i64;
                *sum = sum.wrapping_add(i256::from_i128(values[rows].iter().map(|value| i128::from(*value)).sum()));
            }
            (Self::Extreme(_), Values::Integers(values)) => {
                let values = rows.filter(valid).map(|row| values[row]);
                if let Some(best) = if call.function == Function::Min { values.min() } else { values.max() } {
                    self.add(call, &Value::Integer(best.into()), 0.0, 1);
                }
            }
            _ => rows.filter(valid).for_each(|row| {
                let other = argument.other.as_ref().map_or(0.0, |other| other[row]);
                self.add(call, &argument.value(row), other, change.weight(row));
            }),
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
                let (x, y) = (value.as_real(), other);
                sums[0].add(x, weight);
                let products = [(x, x), (y, 1.0), (y, y), (x, y)];
                sums[1..].iter_mut().zip(products).for_each(|(sum, (a, b))| sum.add_product(a, b, weight));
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
                sums.iter_mut().zip(others).for_each(|(sum, other)| sum.merge(other, sign));
            }
            (total, Self::Extreme(Some(value))) => total.add(call, value, 0.0, sign),
            (total, slice) => slice.values().for_each(|(value, count)| total.add(call, value, 0.0, count * sign)),
        }
    }

    fn multiset(&self) -> Option<&Multiset> {
        match self {
            Self::Values(values) => Some(values),
            Self::Distinct(distinct) => Some(&distinct.0),
            _ => None,
        }
    }

    fn values(&self) -> impl Iterator<Item = (&Value, i64)> {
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

    /// Appends the result as a cell, unless it does not fit its type.
    pub fn write_result(&mut self, call: &Call, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let result = match self {
            Self::Distinct(distinct) => return distinct.1.write_result(call, out),
            Self::Count(count) => Some(Value::Integer((*count).into())),
            Self::Integers(0, _) => None,
            Self::Integers(count, sum) => Some(Value::Integer(integer_result(call, *count, *sum).ok_or(OVERFLOW)?)),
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
                sums.iter().for_each(|sum| sum.save(out));
            }
            Self::Extreme(best) => {
                put_integer(best.is_some(), out);
                best.iter().for_each(|best| {
                    best.save(out);
                    put_integer(1, out);
                });
            }
            Self::Values(_) | Self::Distinct(_) => {
                put_integer(self.multiset().map_or(0, |values| values.iter().len()) as i128, out);
                for (value, count) in self.values() {
                    value.save(out);
                    put_integer(count, out);
                }
            }
        }
    }

    /// Fills a new accumulator.
    pub fn restore(&mut self, call: &Call, fields: &mut Fields<'_>) -> Option<()> {
        let first: i64 = fields.integer()?;
        match self {
            Self::Count(count) => *count = first,
            Self::Integers(count, sum) => {
                let bytes = fields.bytes()?;
                let small = bytes.try_into().ok().map(|bytes| i256::from_i128(i128::from_le_bytes(bytes)));
                (*count, *sum) = (first, small.or_else(|| bytes.try_into().ok().map(i256::from_le_bytes))?);
            }
            Self::Reals(count, sums) => {
                *count = first;
                *sums = sums.iter().map(|_| ExactSum::restore(fields)).collect::<Option<_>>()?;
            }
            _ => {
                for _ in 0..first {
                    let value = Value::restore(fields)?;
                    self.add(call, &value, 0.0, fields.integer()?);
                }
            }
        }
        Some(())
    }
}

const OVERFLOW: &str = "a sum or average overflows its type";

/// Rounds to eight bits of mantissa. Rounding again changes nothing.
fn coarse(value: f64) -> f64 {
    const DROPPED: u32 = 44;
    let rounded = f64::from_bits((value.to_bits().saturating_add(1 << (DROPPED - 1)) >> DROPPED) << DROPPED);
    if rounded.is_finite() && value.is_finite() { rounded } else { value }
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
    let (low, fraction) = (values.at_rank(position as i64)?, position.fract());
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
