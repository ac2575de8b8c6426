//! A map from keys to values that can be far larger than memory.
//!
//! New entries go to a *memtable*. When that is full, or a checkpoint is taken, it is frozen and written once as a
//! *segment*, and segments of like size are merged. Each has a filter in memory, so a new key is looked up without reading
//! a file. **Answers are exact:** a key that passes a filter is compared with the stored one, and a block that is damaged
//! is an error. Old keys leave as whole segments.

mod filter;
mod index;
mod memtable;
mod merge;
mod run;
mod segment;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_decode::record::Fields;

use super::chunk::Footprint;
use super::error::SegmentError;
use super::storage::Storage;
use crate::data::row::EncodedRows;
use filter::FilterLine;
use memtable::Memtable;
use merge::RunningMerge;
pub(crate) use run::KeyRun;
pub(crate) use segment::{Segment, SegmentBytes, SegmentSummary};

/// How many keys are looked up together, so that their waits for memory overlap.
const KEYS_AT_A_TIME: usize = 128;
/// A memtable takes about 1% of what its store has on disk, within these. A larger one saves merging and filters to ask.
const LEAST_MEMTABLE_BYTES: usize = 24 << 20;
const MOST_MEMTABLE_BYTES: usize = 128 << 20;

/// Has a value brought into the cache while other work goes on.
#[inline(always)]
fn prefetch<T>(value: &T) {
    // SAFETY: it is only a hint, and part of every x86-64 processor.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(value);
}

/// Segments are in the order of this hash, so it is a stored format. Its seed is random, so producers cannot aim at it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct KeyHasher(u64);

impl KeyHasher {
    #[inline(always)]
    fn hash(self, key: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(key, self.0)
    }
}

/// The least and the greatest time of some entries.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TimeRange {
    oldest: Micros,
    newest: Micros,
}

impl TimeRange {
    const EMPTY: Self = Self { oldest: Micros::MAX, newest: Micros::MIN };

    #[inline(always)]
    fn with(self, other: Self) -> Self {
        Self { oldest: self.oldest.min(other.oldest), newest: self.newest.max(other.newest) }
    }
}

/// A key and its value, each after its length.
#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    key: &'a [u8],
    value: &'a [u8],
    whole: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn first_of(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let key = fields.bytes()?;
        let value = fields.bytes()?;
        Some(Self { key, value, whole: &bytes[..bytes.len() - fields.0.len()] })
    }
}

/// All that a store holds, shared with it.
#[derive(Clone)]
pub(crate) struct SavedKeys {
    pub hasher: KeyHasher,
    pub outdated: u64,
    /// Oldest first.
    pub runs: Vec<KeyRun>,
}

pub(crate) struct KeyStore {
    storage: Arc<Storage>,
    hasher: KeyHasher,
    /// For how long after its time an entry is needed, unless that is for ever.
    lifetime: Option<Micros>,
    /// A key whose value is empty has been deleted.
    can_delete: bool,
    /// About how many entries a merge of all runs would drop.
    outdated: u64,
    /// How large the memtable gets, and what the budget and the limit on state allow that to be.
    memtable_bytes: usize,
    allowed_bytes: usize,
    memtable: Memtable,
    /// Oldest first.
    runs: Vec<KeyRun>,
    merges: Vec<RunningMerge>,
    /// The runs have changed since merges were last looked for.
    may_merge: bool,
}

/// The values that the runs have for a few keys.
#[derive(Default)]
struct OlderValues {
    /// By key: its place in `bytes`.
    places: Vec<Option<Range<usize>>>,
    bytes: Vec<u8>,
    /// The keys that have not been found yet, and their bits in a filter.
    missing: Vec<usize>,
    bits: Vec<FilterLine>,
    block: Vec<u8>,
}

impl KeyStore {
    /// It holds all in memory until it is given a storage.
    pub fn new(lifetime: Option<Micros>) -> Self {
        let storage = Storage::in_memory();
        Self {
            hasher: KeyHasher(std::hash::RandomState::new().hash_one(())),
            lifetime,
            can_delete: false,
            outdated: 0,
            memtable_bytes: LEAST_MEMTABLE_BYTES,
            allowed_bytes: LEAST_MEMTABLE_BYTES,
            memtable: Memtable::new(&storage),
            runs: Vec::new(),
            merges: Vec::new(),
            may_merge: false,
            storage,
        }
    }

    /// For a store whose keys are deleted by giving them an empty value.
    pub fn with_deletes() -> Self {
        Self { can_delete: true, ..Self::new(None) }
    }

    /// Call it while the store is empty. Its [`Self::pinned_bytes`] then stay below `limit_bytes`, if that is 8 MiB or more.
    pub fn use_storage(&mut self, storage: &Arc<Storage>, limit_bytes: usize) {
        self.allowed_bytes = MOST_MEMTABLE_BYTES.min(storage.budget_bytes() / 8).min((limit_bytes / 8).max(1 << 20));
        self.storage = storage.clone();
        self.clear();
    }

    pub fn clear(&mut self) {
        self.memtable = Memtable::new(&self.storage);
        self.runs.clear();
        self.merges.clear();
        self.outdated = 0;
        self.size_memtable();
    }

    fn size_memtable(&mut self) {
        let share = (self.footprint().disk_bytes / 128) as usize;
        self.memtable_bytes = share.max(LEAST_MEMTABLE_BYTES).min(self.allowed_bytes);
    }

    /// Calls `update` for each key in turn, with its number and its value. To give the key another value, that writes the
    /// value to its last argument and returns the time of the entry.
    #[inline(always)]
    pub fn update(
        &mut self,
        keys: &EncodedRows,
        mut update: impl FnMut(usize, Option<&[u8]>, &mut Vec<u8>) -> Option<Micros>,
    ) -> Result<(), SegmentError> {
        let mut older = OlderValues::default();
        let mut hashes = Vec::with_capacity(KEYS_AT_A_TIME);
        let mut value = Vec::new();
        for first in (0..keys.len()).step_by(KEYS_AT_A_TIME) {
            hashes.clear();
            for number in first..keys.len().min(first + KEYS_AT_A_TIME) {
                let hash = self.hasher.hash(keys.get(number));
                self.memtable.prefetch(hash);
                hashes.push(hash);
            }
            self.find_older(|place| keys.get(first + place), &hashes, &mut older)?;
            for (place, hash) in hashes.iter().copied().enumerate() {
                let key = keys.get(first + place);
                let in_run = older.places.get(place).cloned().flatten().map(|range| &older.bytes[range]);
                value.clear();
                if let Some(time) = update(first + place, self.memtable.get(hash, key).or(in_run), &mut value) {
                    self.memtable.put(hash, key, &value, time);
                    self.outdated += u64::from(in_run.is_some()) + u64::from(self.can_delete && value.is_empty());
                }
            }
            if self.memtable.needed_bytes() >= self.memtable_bytes {
                self.write_memtable();
            }
        }
        self.keep_up()
    }

    /// Gives a key a value. Where there are many, [`Self::update`] is quicker.
    pub fn put(&mut self, key: &[u8], value: &[u8], time: Micros) {
        self.memtable.put(self.hasher.hash(key), key, value, time);
        if self.memtable.needed_bytes() >= self.memtable_bytes {
            self.write_memtable();
        }
    }

    /// Looks in the runs, newest first, for the keys that the memtable lacks.
    fn find_older<'k>(
        &self,
        key: impl Fn(usize) -> &'k [u8],
        hashes: &[u64],
        older: &mut OlderValues,
    ) -> Result<(), SegmentError> {
        let OlderValues { places, bytes, missing, bits, block } = older;
        places.clear();
        if self.runs.is_empty() {
            return Ok(());
        }
        places.resize(hashes.len(), None);
        bytes.clear();
        missing.clear();
        missing.extend((0..hashes.len()).filter(|place| self.memtable.get(hashes[*place], key(*place)).is_none()));
        bits.clear();
        bits.extend(hashes.iter().map(|hash| FilterLine::of(*hash)));
        for run in self.runs.iter().rev() {
            let mut has_found = false;
            let mut note = |place: usize, value: Option<&[u8]>| {
                if let Some(value) = value {
                    places[place] = Some(bytes.len()..bytes.len() + value.len());
                    bytes.extend_from_slice(value);
                    has_found = true;
                }
            };
            match run {
                KeyRun::Frozen(frozen) => {
                    for place in missing.iter() {
                        frozen.table.prefetch(hashes[*place]);
                    }
                    for place in missing.iter().copied() {
                        note(place, frozen.table.get(hashes[place], key(place)));
                    }
                }
                KeyRun::Sorted(segment) => {
                    let (filter, _) = &*segment.filter.read();
                    for place in missing.iter() {
                        filter.prefetch(hashes[*place]);
                    }
                    for place in missing.iter().copied() {
                        if filter.may_hold(hashes[place], &bits[place]) {
                            note(place, segment.get(hashes[place], key(place), block)?);
                        }
                    }
                }
            }
            if has_found {
                missing.retain(|place| places[*place].is_none());
            }
        }
        Ok(())
    }

    /// The memory of the entries that are in no file of their own.
    pub fn pinned_bytes(&self) -> usize {
        let bytes = |run: &KeyRun| match run {
            KeyRun::Frozen(frozen) => frozen.table.needed_bytes(),
            KeyRun::Sorted(segment) if segment.disk_bytes() == 0 => segment.memory_bytes(),
            KeyRun::Sorted(_) => 0,
        };
        self.memtable.needed_bytes() + self.runs.iter().map(bytes).sum::<usize>()
    }

    /// Its files, and the memory of their filters and cached blocks, which only the budget bounds.
    pub fn footprint(&self) -> Footprint {
        let files = self.runs.iter().filter_map(KeyRun::sorted).filter(|segment| segment.disk_bytes() > 0);
        files.map(|segment| Footprint { memory_bytes: segment.memory_bytes(), disk_bytes: segment.disk_bytes() }).sum()
    }

    /// It copies nothing, and leaves the writing to whoever stores the result.
    pub fn save(&mut self) -> SavedKeys {
        // Those of earlier checkpoints are still frozen only if the checkpoints failed.
        for run in &self.runs {
            self.start_writing(run);
        }
        self.freeze();
        SavedKeys { hasher: self.hasher, outdated: self.outdated, runs: self.runs.clone() }
    }

    /// Call it while the store is empty.
    pub fn restore(&mut self, saved: &SavedKeys) {
        self.hasher = saved.hasher;
        self.outdated = saved.outdated;
        self.runs.clone_from(&saved.runs);
        self.may_merge = true;
    }
}
