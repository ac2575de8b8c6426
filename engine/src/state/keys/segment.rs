//! Entries in the order of their hashes, which never change. `docs/state-format.md` has the layout.
//!
//! Its filter and the index of its blocks are in memory. Its blocks are too, if it is small or is read often.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::filter::{KeyFilter, LINE_BYTES};
use super::{Entry, TimeRange};
use crate::state::error::{SegmentError, damaged};
use crate::state::pack::Packed;
use crate::state::storage::{MemoryCharge, SegmentFile, Storage};

pub const CHECKSUM_BYTES: usize = 4;
const BLOCK_START_BYTES: usize = 16;
/// How much is read at a time where all is read.
pub const PIECE_BYTES: usize = 256 << 10;
/// The blocks of a larger segment are left to the system's cache, however often they are read.
const MAX_CACHED_BYTES: u64 = 64 << 20;

/// What a checkpoint says of a segment. The names of the fields are a stored format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentSummary {
    pub keys: u64,
    pub blocks: usize,
    /// Of all blocks.
    pub data_bytes: u64,
    pub filter_bytes: usize,
    /// Of the index and the filter.
    pub checksum: u32,
    #[serde(flatten)]
    pub times: TimeRange,
}

impl SegmentSummary {
    pub fn bytes(&self) -> u64 {
        self.data_bytes + (self.blocks * BLOCK_START_BYTES + self.filter_bytes) as u64
    }
}

pub(crate) enum SegmentBytes {
    Memory(Vec<u8>),
    File(SegmentFile),
}

impl SegmentBytes {
    fn read<'a>(&'a self, range: Range<u64>, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match self {
            Self::Memory(bytes) => {
                bytes.get(range.start as usize..range.end as usize).ok_or_else(|| damaged("it is cut short"))
            }
            Self::File(file) => {
                buffer.resize((range.end - range.start) as usize, 0);
                file.file.read_exact_at(buffer, range.start)?;
                Ok(buffer)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct BlockStart {
    pub hash: u64,
    pub offset: u64,
}

pub(crate) struct Segment {
    pub summary: SegmentSummary,
    pub bytes: SegmentBytes,
    /// Where a checkpoint has put it, if it has no file of its own.
    pub packed: Mutex<Option<Packed>>,
    pub(super) filter: RwLock<(KeyFilter, MemoryCharge)>,
    blocks: Vec<BlockStart>,
    storage: Arc<Storage>,
    charge: MemoryCharge,
    /// How many blocks have been read from its file, and all of them once that is more than it has.
    reads: AtomicUsize,
    cached: OnceLock<(SegmentBytes, MemoryCharge)>,
}

impl Segment {
    /// `all_filter_bytes` is what the filters of all segments would take, with this one and without any that it replaces.
    pub(super) fn new(
        summary: SegmentSummary,
        bytes: SegmentBytes,
        mut filter: KeyFilter,
        blocks: Vec<BlockStart>,
        storage: &Arc<Storage>,
        all_filter_bytes: usize,
    ) -> Self {
        filter.shrink_to(storage.filter_allowance(summary.filter_bytes, all_filter_bytes));
        storage.full_filter_bytes.fetch_add(summary.filter_bytes, Ordering::Relaxed);
        let filter_charge = storage.charge(filter.bytes());
        let held = if let SegmentBytes::Memory(bytes) = &bytes { bytes.len() } else { 0 };
        Self {
            charge: storage.charge(held + blocks.len() * BLOCK_START_BYTES),
            filter: RwLock::new((filter, filter_charge)),
            storage: storage.clone(),
            reads: AtomicUsize::new(0),
            cached: OnceLock::new(),
            packed: Mutex::default(),
            summary,
            bytes,
            blocks,
        }
    }

    fn filter_allowance(&self) -> usize {
        let all_bytes = self.storage.full_filter_bytes.load(Ordering::Relaxed);
        self.storage.filter_allowance(self.summary.filter_bytes, all_bytes)
    }

    /// Whether its filter has more than its share, now that there are more keys than when it was made.
    pub(super) fn is_over_share(&self) -> bool {
        self.filter.read().0.can_shrink_to(self.filter_allowance())
    }

    pub(super) fn shrink_to_share(&self) {
        let (filter, charge) = &mut *self.filter.write();
        filter.shrink_to(self.filter_allowance());
        charge.set(filter.bytes());
    }

    /// Reads and checks the index and the filter. Each block is checked when it is read.
    pub fn open(
        summary: SegmentSummary,
        bytes: SegmentBytes,
        storage: &Arc<Storage>,
        all_filter_bytes: usize,
    ) -> io::Result<Self> {
        if let SegmentBytes::File(file) = &bytes
            && file.file.metadata()?.len() != summary.bytes()
        {
            return Err(damaged("it is not as long as it was written"));
        }
        let mut checksum = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        let mut read = |range: Range<u64>, take: &mut dyn FnMut(&[u8])| {
            for start in range.clone().step_by(PIECE_BYTES) {
                let piece = bytes.read(start..range.end.min(start + PIECE_BYTES as u64), &mut buffer)?;
                checksum.update(piece);
                take(piece);
            }
            io::Result::Ok(())
        };
        let filter_start = summary.bytes() - summary.filter_bytes as u64;
        let mut blocks = Vec::with_capacity(summary.blocks);
        read(summary.data_bytes..filter_start, &mut |piece| {
            for [hash, offset] in piece.as_chunks::<8>().0.as_chunks::<2>().0 {
                blocks.push(BlockStart { hash: u64::from_le_bytes(*hash), offset: u64::from_le_bytes(*offset) });
            }
        })?;
        let mut filter = KeyFilter::with_room(summary.filter_bytes / LINE_BYTES);
        read(filter_start..summary.bytes(), &mut |piece| filter.read(piece))?;
        if checksum.finalize() != summary.checksum {
            return Err(damaged("a checksum is wrong"));
        }
        Ok(Self::new(summary, bytes, filter, blocks, storage, all_filter_bytes))
    }

    pub fn memory_bytes(&self) -> usize {
        let cached = self.cached.get().map_or(0, |(_, charge)| charge.bytes());
        self.charge.bytes() + self.filter.read().1.bytes() + cached
    }

    pub fn file(&self) -> Option<&SegmentFile> {
        if let SegmentBytes::File(file) = &self.bytes { Some(file) } else { None }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.file().map_or(0, |_| self.summary.bytes())
    }

    pub(super) fn unreadable(&self, source: io::Error) -> SegmentError {
        let path = self.file().map_or("memory".into(), SegmentFile::path);
        SegmentError::Unreadable { path, source }
    }

    fn offset(&self, block: usize) -> u64 {
        self.blocks.get(block).map_or(self.summary.data_bytes, |start| start.offset)
    }

    /// The last block that starts at or before a hash. Hashes are spread evenly, so the search starts where it should be.
    fn block_of(&self, hash: u64) -> Option<usize> {
        let guess = ((u128::from(hash) * self.blocks.len() as u128) >> 64) as usize;
        let mut reach = 4;
        loop {
            let near = guess.saturating_sub(reach)..self.blocks.len().min(guess + reach);
            let after = near.start + self.blocks[near.clone()].partition_point(|start| start.hash <= hash);
            if (after > near.start || near.start == 0) && (after < near.end || near.end == self.blocks.len()) {
                return after.checked_sub(1);
            }
            reach *= 8;
        }
    }

    /// Tells the system that the block of this hash is about to be read.
    pub(super) fn announce_read(&self, hash: u64) {
        #[cfg(target_os = "linux")]
        if let Some((file, block)) = self.file().zip(self.block_of(hash)) {
            let length = std::num::NonZero::new(self.offset(block + 1) - self.offset(block));
            // It is only advice.
            _ = rustix::fs::fadvise(&file.file, self.offset(block), length, rustix::fs::Advice::WillNeed);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = hash;
    }

    /// `buffer` is room to read into.
    pub(super) fn get<'a>(
        &'a self,
        hash: u64,
        key: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, SegmentError> {
        let Some(block) = self.block_of(hash) else { return Ok(None) };
        let bytes = self.cached.get().map_or(&self.bytes, |(cached, _)| cached);
        let read = bytes.read(self.offset(block)..self.offset(block + 1), buffer);
        let entries = match bytes {
            SegmentBytes::Memory(_) => read.map(|block| &block[..block.len() - CHECKSUM_BYTES]),
            SegmentBytes::File(_) => self.count_read().and(read).and_then(checked),
        };
        let mut rest = entries.map_err(|error| self.unreadable(error))?;
        while let Some(entry) = Entry::first_of(rest) {
            // Keys that share a block mostly differ at their ends.
            if entry.key.last_chunk::<4>() == key.last_chunk() && entry.key == key {
                return Ok(Some(entry.value));
            }
            rest = &rest[entry.whole.len()..];
        }
        Ok(None)
    }

    /// Takes all blocks into memory once reading them one by one has cost as much, if the budget has room.
    fn count_read(&self) -> io::Result<()> {
        let size = self.summary.data_bytes;
        let reads = self.reads.fetch_add(1, Ordering::Relaxed) + 1;
        if reads < self.blocks.len()
            || size > MAX_CACHED_BYTES
            || self.storage.spare_bytes() < self.storage.budget_bytes() / 2 + size as usize
        {
            return Ok(());
        }
        let mut all = Vec::new();
        self.bytes.read(0..size, &mut all)?;
        for block in 0..self.blocks.len() {
            checked(&all[self.offset(block) as usize..self.offset(block + 1) as usize])?;
        }
        self.cached.get_or_init(|| (SegmentBytes::Memory(all), self.storage.charge(size as usize)));
        Ok(())
    }

    /// Replaces `entries` with those of some blocks from `first` on, and gives the block after them.
    pub(super) fn read_blocks(&self, first: usize, entries: &mut Vec<u8>) -> io::Result<usize> {
        let start = self.offset(first);
        let end = first + self.blocks[first..].partition_point(|block| block.offset < start + PIECE_BYTES as u64);
        let mut buffer = Vec::new();
        let bytes = self.bytes.read(start..self.offset(end), &mut buffer)?;
        entries.clear();
        for block in first..end {
            let range = (self.offset(block) - start) as usize..(self.offset(block + 1) - start) as usize;
            entries.extend_from_slice(checked(&bytes[range])?);
        }
        Ok(end)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.storage.full_filter_bytes.fetch_sub(self.summary.filter_bytes, Ordering::Relaxed);
    }
}

/// The entries of a block.
fn checked(block: &[u8]) -> io::Result<&[u8]> {
    match block.split_last_chunk() {
        Some((entries, checksum)) if crc32fast::hash(entries).to_le_bytes() == *checksum => Ok(entries),
        _ => Err(damaged("a checksum is wrong")),
    }
}
