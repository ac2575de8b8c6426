//! A map from keys to values that can be far larger than memory.
//!
//! New entries go to a *memtable*. When that is full, or a checkpoint is taken, it is frozen and written once as a
//! *segment*, and segments of like size are merged. Each has a filter in memory, so a new key is looked up without reading
//! a file. **Answers are exact:** a key that passes a filter is compared with the stored one, and a block that is damaged
//! is an error. Old keys leave as whole segments. A long key is stored as a hash of 128 bits, unless keys are read back.

mod filter;
mod index;
mod lookup;
mod memtable;
mod merge;
mod run;
mod segment;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

use std::hash::BuildHasher;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_decode::record::Fields;

use super::chunk::Footprint;
use super::error::SegmentError;
use super::storage::Storage;
use crate::data::row::EncodedRows;

use memtable::Memtable;
use merge::RunningMerge;
pub(crate) use run::KeyRun;
pub(crate) use segment::{Segment, SegmentBytes, SegmentSummary};

/// A memtable is asked for the place of a key this many keys ahead, so that the waits for memory overlap.
const MEMTABLE_AHEAD: usize = 32;
/// A longer key is stored as its digest, which is this long.
const DIGEST_BYTES: usize = 16;
/// A memtable takes about 2% of what its store has on disk, within these. A larger one saves merging and filters to ask.
const LEAST_MEMTABLE_BYTES: usize = 24 << 20;
const MOST_MEMTABLE_BYTES: usize = 144 << 20;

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

    #[inline(always)]
    fn push_digest(self, key: &[u8], out: &mut Vec<u8>) {
        match key.len() <= DIGEST_BYTES {
            true => out.extend_from_slice(key),
            false => out.extend(xxhash_rust::xxh3::xxh3_128_with_seed(key, self.0).to_le_bytes()),
        }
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
    /// Its keys are stored whole, and one whose value is empty has been deleted.
    is_table: bool,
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

impl KeyStore {
    /// It holds all in memory until it is given a storage.
    pub fn new(lifetime: Option<Micros>) -> Self {
        let storage = Storage::in_memory();
        Self {
            hasher: KeyHasher(std::hash::RandomState::new().hash_one(())),
            lifetime,
            is_table: false,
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

    /// For a store whose keys are read back, and are deleted by giving them an empty value.
    pub fn of_table() -> Self {
        Self { is_table: true, ..Self::new(None) }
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
        let share = (self.footprint().disk_bytes / 64) as usize;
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
        let digests = self.digests(keys);
        let keys = digests.as_ref().unwrap_or(keys);
        let hashes: Vec<_> = keys.iter().map(|(key, _)| self.hasher.hash(key)).collect();
        let older = self.find_older(keys, &hashes)?;
        let mut value = Vec::new();
        for (number, hash) in hashes.iter().copied().enumerate() {
            if let Some(later) = hashes.get(number + MEMTABLE_AHEAD) {
                self.memtable.prefetch(*later);
            }
            let key = keys.get(number);
            let in_run = older.get(number);
            value.clear();
            if let Some(time) = update(number, self.memtable.get(hash, key).or(in_run), &mut value) {
                self.memtable.put(hash, key, &value, time);
                self.outdated += u64::from(in_run.is_some()) + u64::from(self.is_table && value.is_empty());
            }
        }
        if self.memtable.needed_bytes() >= self.memtable_bytes {
            self.write_memtable();
        }
        self.keep_up()
    }

    /// The keys as they are stored, if that differs.
    fn digests(&self, keys: &EncodedRows) -> Option<EncodedRows> {
        if self.is_table || keys.iter().all(|(key, _)| key.len() <= DIGEST_BYTES) {
            return None;
        }
        let mut digests = EncodedRows::with_room(keys.len() * DIGEST_BYTES);
        for (key, _) in keys.iter() {
            digests.push_with(1, |out| self.hasher.push_digest(key, out));
        }
        Some(digests)
    }

    /// Gives a key a value. Where there are many, [`Self::update`] is quicker.
    pub fn put(&mut self, key: &[u8], value: &[u8], time: Micros) {
        let mut digest = Vec::new();
        self.hasher.push_digest(key, &mut digest);
        let key = if self.is_table { key } else { &digest };
        self.memtable.put(self.hasher.hash(key), key, value, time);
        if self.memtable.needed_bytes() >= self.memtable_bytes {
            self.write_memtable();
        }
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
