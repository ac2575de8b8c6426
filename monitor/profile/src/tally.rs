//! The exact count of each of a few values.

use hashbrown::HashTable;
use stipule_decode::record::{Fields, put_integer};

use crate::value::{Value, ValueKind, put_list, put_word, read_list, read_word};

const MAX_VALUES: usize = 100;
/// Of all its texts together.
const MAX_BYTES: usize = 2_048;

#[derive(Clone)]
pub struct Tallied {
    /// Of the whole value, by which values are told apart.
    pub hash: u64,
    pub count: u64,
    pub value: Value,
}

#[derive(Clone, Default)]
pub struct Tally {
    values: HashTable<Tallied>,
    bytes: usize,
}

impl Tally {
    /// Gives whether it is still within its limits.
    #[inline]
    pub fn add(&mut self, hash: u64, count: u64, keep: impl FnOnce() -> Value) -> bool {
        match self.values.find_mut(hash, |tallied| tallied.hash == hash) {
            Some(tallied) => {
                tallied.count += count;
                true
            }
            None => self.insert(Tallied { hash, count, value: keep() }),
        }
    }

    fn insert(&mut self, tallied: Tallied) -> bool {
        self.bytes += tallied.value.bytes().len();
        self.values.insert_unique(tallied.hash, tallied, |tallied| tallied.hash);
        self.is_within_limits()
    }

    pub fn is_within_limits(&self) -> bool {
        self.values.len() <= MAX_VALUES && self.bytes <= MAX_BYTES
    }

    pub fn merge(&mut self, other: Self) {
        for Tallied { hash, count, value } in other.values {
            self.add(hash, count, || value);
        }
    }

    /// In the order of the values.
    pub fn sorted(&self) -> Vec<&Tallied> {
        let mut all: Vec<_> = self.values.iter().collect();
        all.sort_unstable_by_key(|tallied| (&tallied.value, tallied.hash));
        all
    }

    /// For each share, the least number that so many do not exceed. None if there are no numbers.
    pub fn quantiles(sorted: &[&Tallied], kind: ValueKind, shares: &[f64]) -> Vec<f64> {
        let numbers = || sorted.iter().filter_map(|tallied| Some((kind.units(&tallied.value)?, tallied.count)));
        let total: u64 = numbers().map(|(_, count)| count).sum();
        let quantile = |share: &f64| {
            let mut reached = 0;
            let found = numbers().find(|(_, count)| {
                reached += count;
                reached as f64 / total as f64 >= *share
            });
            found.map(|(number, _)| number)
        };
        shares.iter().filter_map(quantile).collect()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_list(&self.values, out, |tallied, out| {
            put_word(tallied.hash, out);
            put_integer(tallied.count, out);
            tallied.value.write(out);
        });
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        let tallied = |from: &mut Fields<'_>| {
            Some(Tallied { hash: read_word(from)?, count: from.integer()?, value: Value::read(from)? })
        };
        let all = read_list(from, tallied)?;
        let mut tally = Self { values: HashTable::with_capacity(all.len()), bytes: 0 };
        for tallied in all {
            tally.insert(tallied);
        }
        Some(tally)
    }
}
