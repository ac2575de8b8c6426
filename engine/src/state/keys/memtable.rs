//! The newest entries of a store, in the order in which they came, with a hash table over them.

use std::sync::Arc;

use stipule_decode::Micros;
use stipule_decode::record::put_bytes;

use super::index::EntryIndex;
use super::{Entry, TimeRange};
use crate::state::storage::{MemoryCharge, Storage};

pub struct Memtable {
    entries: Vec<u8>,
    /// Where the newest entry of each key starts.
    index: EntryIndex,
    pub times: TimeRange,
    charge: MemoryCharge,
}

impl Memtable {
    pub fn new(storage: &Arc<Storage>) -> Self {
        Self { entries: Vec::new(), index: EntryIndex::default(), times: TimeRange::EMPTY, charge: storage.charge(0) }
    }

    /// Spares it the growing, where it is likely to become as large as another.
    pub fn reserve_like(&mut self, other: &Self) {
        self.entries.reserve(other.entries.len() + other.entries.len() / 16);
        self.index.reserve(other.len());
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// As it will be when all the room that it has reserved is used.
    pub fn bytes(&self) -> usize {
        self.entries.len() + self.index.bytes()
    }

    /// What its keys need, whatever room it has.
    pub fn needed_bytes(&self) -> usize {
        self.entries.len() + self.len() * 2 * size_of::<u64>()
    }

    pub fn update_charge(&mut self) {
        self.charge.set(self.bytes());
    }

    #[inline(always)]
    fn entry(&self, start: u32) -> Entry<'_> {
        Entry::first_of(&self.entries[start as usize..]).unwrap_or_default()
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.index.prefetch(hash);
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, key: &[u8]) -> Option<&[u8]> {
        let start = self.index.get(hash, |start| self.entry(start).key == key)?;
        Some(self.entry(start).value)
    }

    #[inline(always)]
    pub fn put(&mut self, hash: u64, key: &[u8], value: &[u8], time: Micros) {
        self.times = self.times.with(TimeRange { oldest: time, newest: time });
        let entries = &mut self.entries;
        let entry = |start: u32| Entry::first_of(&entries[start as usize..]).unwrap_or_default();
        let end = entries.len() as u32;
        let start = self.index.get_or_insert(hash, end, |start| entry(start).key == key);
        if *start != end && entry(*start).value.len() == value.len() {
            let old_end = *start as usize + entry(*start).whole.len();
            entries[old_end - value.len()..old_end].copy_from_slice(value);
            return;
        }
        *start = end;
        put_bytes(key, entries);
        put_bytes(value, entries);
    }

    /// The newest entry of each key with its hash, in the order of a segment.
    pub fn sorted(&self, hash: impl Fn(&[u8]) -> u64) -> impl Iterator<Item = (u64, Entry<'_>)> {
        const AHEAD: usize = 16;
        let places = self.index.in_order();
        let mut ties = Vec::new();
        let mut next = 0;
        // The index knows only half of each hash, so the few entries that agree in that are put in order here.
        std::iter::from_fn(move || {
            if ties.is_empty() {
                let half = places.get(next)?.0;
                while let Some((_, start)) = places.get(next).filter(|(other, _)| *other == half) {
                    if let Some((_, later)) = places.get(next + AHEAD) {
                        super::prefetch(&self.entries[*later as usize]);
                    }
                    let entry = self.entry(*start);
                    ties.push((hash(entry.key), entry));
                    next += 1;
                }
                ties.sort_unstable_by(|a, b| (b.0, b.1.key).cmp(&(a.0, a.1.key)));
            }
            ties.pop()
        })
    }
}
