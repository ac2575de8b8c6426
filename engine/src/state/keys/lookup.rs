//! Finds the values that the runs of a store have for a batch of keys.

use std::ops::Range;

use super::filter::FilterLine;
use super::{KeyRun, KeyStore, MEMTABLE_AHEAD};
use crate::data::row::EncodedRows;
use crate::state::error::SegmentError;

/// This many keys are looked for in one run after another. Their bits stay in the cache meanwhile.
const KEYS_AT_A_TIME: usize = 2_048;

#[derive(Default)]
pub struct OlderValues {
    /// By key: its place in `bytes`.
    places: Vec<Option<Range<usize>>>,
    bytes: Vec<u8>,
}

impl OlderValues {
    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.places.get(number)?.clone()?])
    }
}

impl KeyStore {
    /// The newest value in any run, for each key that the memtable lacks.
    pub(super) fn find_older(&self, keys: &EncodedRows, hashes: &[u64]) -> Result<OlderValues, SegmentError> {
        let mut older = OlderValues::default();
        let candidates = self.candidates(keys, hashes);
        if candidates.is_empty() {
            return Ok(older);
        }
        // Blocks that are seldom wanted are seldom in the system's cache. This has the disk read them all at once.
        if candidates.len() < keys.len() / 8 {
            for (number, run) in &candidates {
                if let KeyRun::Sorted(segment) = run {
                    segment.announce_read(hashes[*number]);
                }
            }
        }
        older.places.resize(keys.len(), None);
        let mut block = Vec::new();
        for (number, run) in candidates {
            let value = match run {
                _ if older.places[number].is_some() => continue,
                KeyRun::Frozen(frozen) => frozen.table.get(hashes[number], keys.get(number)),
                KeyRun::Sorted(segment) => segment.get(hashes[number], keys.get(number), &mut block)?,
            };
            if let Some(value) = value {
                older.places[number] = Some(older.bytes.len()..older.bytes.len() + value.len());
                older.bytes.extend_from_slice(value);
            }
        }
        Ok(older)
    }

    /// The number of a key, with each run that may have it. The newer runs of a key come first.
    fn candidates(&self, keys: &EncodedRows, hashes: &[u64]) -> Vec<(usize, &KeyRun)> {
        let mut candidates = Vec::new();
        let mut bits = Vec::with_capacity(KEYS_AT_A_TIME);
        for (group, hashes) in hashes.chunks(KEYS_AT_A_TIME).enumerate().filter(|_| !self.runs.is_empty()) {
            let first = group * KEYS_AT_A_TIME;
            bits.clear();
            bits.extend(hashes.iter().map(|hash| FilterLine::of(*hash)));
            for run in self.runs.iter().rev() {
                match run {
                    KeyRun::Frozen(frozen) => {
                        for (number, hash) in (first..).zip(hashes) {
                            if let Some(later) = hashes.get(number - first + MEMTABLE_AHEAD) {
                                frozen.table.prefetch(*later);
                            }
                            if frozen.table.get(*hash, keys.get(number)).is_some() {
                                candidates.push((number, run));
                            }
                        }
                    }
                    KeyRun::Sorted(segment) => {
                        let (filter, _) = &*segment.filter.read();
                        filter.each_passing(hashes, &bits, |place| candidates.push((first + place, run)));
                    }
                }
            }
        }
        candidates.retain(|(number, _)| self.memtable.get(hashes[*number], keys.get(*number)).is_none());
        candidates
    }
}
