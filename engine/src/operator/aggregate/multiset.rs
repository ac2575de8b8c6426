//! The values of a group, for aggregates that must find another answer when one is retracted.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound::{Excluded, Unbounded};

use stipule_decode::record::{put_bytes, put_integer};

use crate::operator::ENTRY_BYTES;
use crate::state::error::DamagedState;
use crate::state::saved::SavedRecord;

/// One value that is not NULL. Values of one column are of one variant, and sort as SQL sorts them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Integer(i128),
    /// The bits of a double, changed so that they sort.
    Real(i64),
    /// An encoded cell.
    Cell(Box<[u8]>),
}

fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

impl Value {
    pub fn real(value: f64) -> Self {
        Self::Real(sortable(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits().cast_signed()))
    }

    pub fn as_real(&self) -> f64 {
        match self {
            Self::Real(bits) => f64::from_bits(sortable(*bits).cast_unsigned()),
            Self::Integer(value) => *value as f64,
            Self::Cell(_) => f64::NAN,
        }
    }

    fn bytes(&self) -> usize {
        ENTRY_BYTES + size_of::<Self>() / 2 + if let Self::Cell(cell) = self { cell.len() } else { 0 }
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        let (tag, number) = match self {
            Self::Integer(value) => (0, *value),
            Self::Real(bits) => (1, i128::from(*bits)),
            Self::Cell(cell) => {
                put_integer(2, out);
                return put_bytes(cell, out);
            }
        };
        put_integer(tag, out);
        put_integer(number, out);
    }

    pub fn restore(record: &mut SavedRecord<'_>) -> Result<Self, DamagedState> {
        match record.integer::<u8>()? {
            0 => record.integer().map(Self::Integer),
            1 => record.integer().map(Self::Real),
            _ => record.bytes().map(|cell| Self::Cell(cell.into())),
        }
    }
}

/// Values in order, each with its count. It remembers where it last found a rank, so that following a percentile
/// costs as much as the changes since then.
#[derive(Clone, Debug, Default)]
pub(super) struct Multiset {
    counts: BTreeMap<Value, i64>,
    total: i64,
    bytes: usize,
    /// A value, and how many are less than it.
    cursor: Option<(Value, i64)>,
    /// What has been added since it began to be followed, if it is.
    pub changes: Option<Vec<(Value, i64)>>,
}

impl Multiset {
    /// Gives 1 if the value has appeared, -1 if it has gone, else 0.
    pub fn add(&mut self, value: &Value, weight: i64) -> i64 {
        self.total += weight;
        if let Some(changes) = &mut self.changes {
            changes.push((value.clone(), weight));
        }
        if let Some((_, below)) = self.cursor.as_mut().filter(|(at, _)| value < at) {
            *below += weight;
        }
        match self.counts.entry(value.clone()) {
            Entry::Vacant(entry) => {
                entry.insert(weight);
                self.bytes += value.bytes();
                1
            }
            Entry::Occupied(entry) if *entry.get() == -weight => {
                entry.remove();
                self.bytes -= value.bytes();
                -1
            }
            Entry::Occupied(mut entry) => {
                *entry.get_mut() += weight;
                0
            }
        }
    }

    pub fn total(&self) -> i64 {
        self.total
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Value, i64)> + ExactSizeIterator {
        self.counts.iter().map(|(value, count)| (value, *count))
    }

    /// The value that has `rank` values before it.
    pub fn at_rank(&mut self, rank: i64) -> Option<Value> {
        let (at, mut below) = self.cursor.take().or_else(|| Some((self.counts.first_key_value()?.0.clone(), 0)))?;
        let found = if rank < below {
            self.counts.range((Unbounded, Excluded(&at))).rev().find(|(_, count)| {
                below -= **count;
                rank >= below
            })
        } else {
            self.counts.range(&at..).find(|(_, count)| {
                let within = rank < below + **count;
                below += if within { 0 } else { **count };
                within
            })
        };
        let value = found?.0.clone();
        self.cursor = Some((value.clone(), below));
        Some(value)
    }
}
