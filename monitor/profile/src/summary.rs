//! The figures of one field in one period, which is all that stays of a sketch once its period is over.

use stipule_decode::record::{Fields, put_integer};

use crate::value::{Value, ValueKind, put_list, put_word, read_flag, read_list, read_word};

pub const QUANTILES: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];

#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    Value(Value),
    /// It looks like PII.
    Masked,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub messages: u64,
    /// One for each message, or for each item of an array or a map that the field is or lies in.
    pub occurrences: u64,
    pub nulls: u64,
    /// The values that the quantiles and the commonest values are of.
    pub sampled: u64,
    /// Nothing in it is an estimate.
    pub is_exact: bool,
    pub distinct: Option<u64>,
    /// The least and the greatest value.
    pub range: Option<(Shown, Shown)>,
    /// One for each of [`QUANTILES`], or none.
    pub quantiles: Vec<f64>,
    /// Each with its count, the commonest first.
    pub commonest: Vec<(Shown, u64)>,
}

impl Shown {
    pub(crate) fn of(value: &Value, kind: ValueKind) -> Self {
        if kind.looks_like_pii(value) { Self::Masked } else { Self::Value(value.clone()) }
    }

    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            Self::Masked => None,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_list(self.value(), out, Value::write);
    }

    fn read(from: &mut Fields<'_>) -> Option<Self> {
        Some(read_list(from, Value::read)?.pop().map_or(Self::Masked, Self::Value))
    }
}

impl Summary {
    pub fn write(&self, out: &mut Vec<u8>) {
        for number in [self.messages, self.occurrences, self.nulls, self.sampled, self.is_exact.into()] {
            put_integer(number, out);
        }
        put_list(self.distinct, out, put_integer);
        put_list(&self.range, out, |(least, greatest), out| {
            least.write(out);
            greatest.write(out);
        });
        put_list(self.quantiles.iter().map(|number| number.to_bits()), out, put_word);
        put_list(&self.commonest, out, |(value, count), out| {
            value.write(out);
            put_integer(*count, out);
        });
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            messages: from.integer()?,
            occurrences: from.integer()?,
            nulls: from.integer()?,
            sampled: from.integer()?,
            is_exact: read_flag(from)?,
            distinct: read_list(from, Fields::integer)?.pop(),
            range: read_list(from, |from| Some((Shown::read(from)?, Shown::read(from)?)))?.pop(),
            quantiles: read_list(from, |from| read_word(from).map(f64::from_bits))?,
            commonest: read_list(from, |from| Some((Shown::read(from)?, from.integer()?)))?,
        })
    }
}
