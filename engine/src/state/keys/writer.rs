//! Writes a segment from entries that come in its order.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::filter::KeyFilter;
use super::segment::{BlockStart, PIECE_BYTES, Segment, SegmentBytes, SegmentSummary};
use super::{Entry, TimeRange};
use crate::state::storage::{SegmentFile, Storage};

/// A block ends with the first entry that makes it this long. Finding a key reads one.
const BLOCK_BYTES: usize = 1_024;

pub struct SegmentWriter {
    storage: Arc<Storage>,
    /// A segment that stays below this has no file of its own.
    small_bytes: usize,
    file: Option<SegmentFile>,
    /// How much has gone to the file, and what follows that.
    written: u64,
    buffer: Vec<u8>,
    /// Where the open block starts in the buffer.
    block_start: Option<usize>,
    blocks: Vec<BlockStart>,
    filter: KeyFilter,
    last_hash: u64,
    keys: u64,
}

impl SegmentWriter {
    pub fn new(storage: &Arc<Storage>, most_keys: u64) -> Self {
        let small_bytes = match storage.spare_bytes() {
            _ if !storage.has_disk() => usize::MAX,
            // A file takes a page of 4 KiB at least.
            spare_bytes => (spare_bytes / 1_024).clamp(4_096.min(storage.budget_bytes() / 1_024), PIECE_BYTES),
        };
        Self {
            storage: storage.clone(),
            small_bytes,
            file: None,
            written: 0,
            buffer: Vec::new(),
            block_start: None,
            blocks: Vec::new(),
            filter: KeyFilter::for_keys(most_keys),
            last_hash: 0,
            keys: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, hash: u64, entry: Entry<'_>) -> io::Result<()> {
        // The entries of one hash stay in one block.
        if self.block_start.is_none_or(|start| self.buffer.len() - start >= BLOCK_BYTES && hash != self.last_hash) {
            self.end_block()?;
            self.block_start = Some(self.buffer.len());
            self.blocks.push(BlockStart { hash, offset: self.written + self.buffer.len() as u64 });
        }
        self.buffer.extend_from_slice(entry.whole);
        self.filter.insert(hash);
        self.last_hash = hash;
        self.keys += 1;
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        if let Some(start) = self.block_start.take() {
            let checksum = crc32fast::hash(&self.buffer[start..]);
            self.buffer.extend_from_slice(&checksum.to_le_bytes());
        }
        self.write_past(self.small_bytes.max(PIECE_BYTES))
    }

    /// Moves the buffer to the file if it is longer than this.
    fn write_past(&mut self, bytes: usize) -> io::Result<()> {
        if self.buffer.len() > bytes {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(self.storage.create_file()?),
            };
            (&file.file).write_all(&self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    /// `replaces` is the `filter_bytes` of the segments that it is merged from.
    pub fn finish(mut self, times: TimeRange, replaces: usize) -> io::Result<Segment> {
        self.end_block()?;
        let data_bytes = self.written + self.buffer.len() as u64;
        let mut filter = std::mem::replace(&mut self.filter, KeyFilter::with_room(0));
        filter.fit(self.keys);
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.shrink_to_fit();
        let index = blocks.chunks(4_096).map(|blocks| {
            blocks.iter().flat_map(|block| [block.hash, block.offset]).flat_map(u64::to_le_bytes).collect::<Vec<_>>()
        });
        let mut checksum = crc32fast::Hasher::new();
        for piece in index.chain(filter.pieces()) {
            checksum.update(&piece);
            self.buffer.extend_from_slice(&piece);
            self.write_past(self.small_bytes.max(PIECE_BYTES))?;
        }
        self.write_past(if self.file.is_some() { 0 } else { self.small_bytes })?;
        let bytes = match self.file {
            Some(file) => {
                file.finish()?;
                SegmentBytes::File(file)
            }
            None => SegmentBytes::Memory(self.buffer.as_slice().into()),
        };
        let summary = SegmentSummary {
            keys: self.keys,
            blocks: blocks.len(),
            data_bytes,
            filter_bytes: filter.bytes(),
            checksum: checksum.finalize(),
            times,
        };
        let others = self.storage.full_filter_bytes.load(Ordering::Relaxed).saturating_sub(replaces);
        Ok(Segment::new(summary, bytes, filter, blocks, &self.storage, others + summary.filter_bytes))
    }
}
