//! The entries of `lag()` in the order in which they came, each known by a number.

use std::collections::VecDeque;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_decode::record::Fields;

use crate::data::row::EncodedRows;

pub(super) const CHUNK_ENTRIES: u32 = 1_024;

#[derive(Clone)]
pub(super) struct Chunk {
    /// Each is the key with its length, then the cells of the key's rows, newest first, each but the last with its length.
    pub entries: Arc<EncodedRows>,
    pub newest: Micros,
}

#[derive(Default)]
pub(super) struct EntryLog {
    chunks: VecDeque<Chunk>,
    open: EncodedRows,
    open_newest: Option<Micros>,
    /// The number of the first entry. Numbers wrap around.
    first: u32,
    bytes: usize,
}

impl EntryLog {
    pub fn len(&self) -> u32 {
        self.chunks.len() as u32 * CHUNK_ENTRIES + self.open.len() as u32
    }

    #[inline]
    pub fn get(&self, number: u32) -> (&[u8], &[u8]) {
        let at = number.wrapping_sub(self.first);
        let rows = self.chunks.get((at / CHUNK_ENTRIES) as usize).map_or(&self.open, |chunk| &chunk.entries);
        split(rows.get((at % CHUNK_ENTRIES) as usize))
    }

    /// The number that the next entry gets.
    pub fn next_number(&self) -> u32 {
        self.first.wrapping_add(self.len())
    }

    pub fn oldest(&self) -> Option<(u32, &Chunk)> {
        self.chunks.front().map(|chunk| (self.first, chunk))
    }

    pub fn drop_oldest(&mut self) {
        self.bytes -= self.chunks.pop_front().map_or(0, |chunk| chunk.entries.bytes());
        self.first = self.first.wrapping_add(CHUNK_ENTRIES);
    }

    /// Oldest first. All but the last are shared.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk> {
        let open = Chunk { entries: Arc::new(self.open.clone()), newest: self.open_newest.unwrap_or(0) };
        self.chunks.iter().cloned().chain([open])
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.open.bytes()
    }

    #[inline(always)]
    pub fn push(&mut self, time: Micros, write: impl FnOnce(&mut Vec<u8>)) {
        self.open.push_with(1, write);
        self.open_newest = self.open_newest.max(Some(time));
        if self.open.len() as u32 == CHUNK_ENTRIES {
            self.close_chunk();
        }
    }

    #[cold]
    fn close_chunk(&mut self) {
        // The copy has no spare room, and the open chunk keeps its own.
        let entries = Arc::new(self.open.clone());
        self.open.clear();
        self.bytes += entries.bytes();
        self.chunks.push_back(Chunk { entries, newest: self.open_newest.take().unwrap_or(0) });
    }
}

#[inline]
pub(super) fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    let mut fields = Fields(entry);
    (fields.bytes().unwrap_or_default(), fields.0)
}
