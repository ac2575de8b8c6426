//! Finds the commonest of many values, as a Misra-Gries summary does.
//!
//! When a value finds no counter free, all counters pay alike until one is. So no count is short by more than one in
//! `COUNTERS + 1` of all values.

use std::cmp::Reverse;

use stipule_decode::record::{Fields, put_integer};

use crate::value::{Value, make_room, put_list, put_word, read_list, read_word};

const COUNTERS: usize = 32;

#[derive(Clone)]
struct Counter {
    hash: u64,
    /// How often its value has come since it has had the counter.
    count: u64,
    /// The count, less what it has paid.
    credit: u64,
    /// A value is copied when it comes a second time, which most never do.
    value: Option<Value>,
}

#[derive(Clone, Default)]
pub struct Frequent {
    counters: Vec<Counter>,
    /// What each counter has paid at most. No count is short by more, and no value without a counter came more often.
    error: u64,
}

impl Frequent {
    /// Of exact counts, each with the hash of its value.
    pub fn of(counts: impl Iterator<Item = (u64, Value, u64)>) -> Self {
        let counters = counts.map(|(hash, value, count)| Counter { hash, count, credit: count, value: Some(value) });
        Self { counters: counters.collect(), error: 0 }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, count: u64, keep: impl FnOnce() -> Value) {
        if let Some(counter) = self.counters.iter_mut().find(|counter| counter.hash == hash) {
            counter.count += count;
            counter.credit += count;
            counter.value.get_or_insert_with(keep);
            return;
        }
        let mut credit = count;
        if self.counters.len() >= COUNTERS {
            let price = self.counters.iter().map(|counter| counter.credit).fold(count, u64::min);
            self.charge(price);
            credit -= price;
        }
        if credit > 0 {
            make_room(&mut self.counters, COUNTERS);
            self.counters.push(Counter { hash, count, credit, value: None });
        }
    }

    fn charge(&mut self, price: u64) {
        self.error += price;
        self.counters.retain_mut(|counter| {
            counter.credit = counter.credit.saturating_sub(price);
            counter.credit > 0
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.error += other.error;
        let own = self.counters.len();
        for other in other.counters {
            match self.counters[..own].iter_mut().find(|counter| counter.hash == other.hash) {
                Some(counter) => {
                    counter.count += other.count;
                    counter.credit += other.credit;
                    counter.value = counter.value.take().or(other.value);
                }
                None => self.counters.push(other),
            }
        }
        self.counters.sort_unstable_by_key(|counter| (Reverse(counter.credit), counter.hash));
        if let Some(first_without_room) = self.counters.get(COUNTERS) {
            self.charge(first_without_room.credit);
        }
        self.counters.shrink_to(COUNTERS);
    }

    /// The values that came more often than any without a counter can have, each with its count.
    pub fn common(&self) -> impl Iterator<Item = (&Value, u64)> {
        let sure = self.counters.iter().filter(|counter| counter.count > self.error);
        sure.filter_map(|counter| Some((counter.value.as_ref()?, counter.count)))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_integer(self.error, out);
        put_list(&self.counters, out, |counter, out| {
            put_word(counter.hash, out);
            put_integer(counter.count, out);
            put_integer(counter.credit, out);
            put_list(&counter.value, out, Value::write);
        });
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        let counter = |from: &mut Fields<'_>| {
            Some(Counter {
                hash: read_word(from)?,
                count: from.integer()?,
                credit: from.integer()?,
                value: read_list(from, Value::read)?.pop(),
            })
        };
        Some(Self { error: from.integer()?, counters: read_list(from, counter)? })
    }
}
