//! Distinct rows in order, which never change, and how several such runs are read as one.

use std::sync::Arc;

use stipule_decode::Micros;

use crate::data::row::{EncodedRows, TimeCell};
use crate::state::chunk::{Chunk, piece_of};
use crate::state::error::SegmentError;
use crate::state::pack::Pack;
use crate::state::storage::Storage;

/// A scan skips whole chunks, so they are small. A checkpoint lists each, so a large run has larger ones.
const LEAST_CHUNK_BYTES: usize = 64 << 10;
const MOST_CHUNK_BYTES: usize = 4 << 20;
/// A smaller run is not worth a file of its own.
const LEAST_FILE_BYTES: usize = 16 << 10;

pub(crate) struct Run {
    pub chunks: Vec<Arc<Chunk>>,
    pub len: usize,
    pub bytes: usize,
    /// The sum of its weights, and how many of them are negative.
    pub weight: i64,
    pub retractions: usize,
}

impl Run {
    pub fn new(chunks: Vec<Arc<Chunk>>, weight: i64, retractions: usize) -> Arc<Self> {
        let len = chunks.iter().map(|chunk| chunk.len).sum();
        let bytes = chunks.iter().map(|chunk| chunk.bytes).sum();
        Arc::new(Self { chunks, len, bytes, weight, retractions })
    }
}

/// Where new runs go.
#[derive(Clone)]
pub(crate) struct RunTarget {
    pub storage: Arc<Storage>,
    /// The column that scans go by, if there is one.
    pub time: Option<TimeCell>,
}

/// Takes rows in order. A run stays in memory, for a checkpoint to write, if the budget has room for it.
pub(super) struct RunWriter<'a> {
    target: &'a RunTarget,
    chunk_bytes: usize,
    pack: Option<Arc<Pack>>,
    chunks: Vec<Arc<Chunk>>,
    open: EncodedRows,
    weight: i64,
    retractions: usize,
}

impl<'a> RunWriter<'a> {
    pub fn new(target: &'a RunTarget, most_bytes: usize) -> Self {
        let storage = &target.storage;
        let needs_file = most_bytes >= storage.scaled(LEAST_FILE_BYTES) && !storage.has_room_for_rows(most_bytes);
        let create = || Pack::create(storage).inspect_err(|error| storage.report_unwritable(error)).ok();
        Self {
            target,
            chunk_bytes: (most_bytes / 64).clamp(LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES),
            pack: if needs_file { create() } else { None },
            chunks: Vec::new(),
            open: EncodedRows::default(),
            weight: 0,
            retractions: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], weight: i64) {
        self.open.push(row, weight);
        self.weight += weight;
        self.retractions += usize::from(weight < 0);
        if self.open.bytes() >= self.chunk_bytes {
            self.end_chunk();
        }
    }

    /// What cannot be written stays in memory.
    fn end_chunk(&mut self) {
        let RunTarget { storage, time } = self.target;
        let rows = std::mem::take(&mut self.open);
        let newest = time.as_ref().and_then(|time| rows.iter().map(|(row, _)| time.of(row)).max());
        let newest = newest.unwrap_or(Micros::MAX);
        match self.pack.as_ref().map(|pack| pack.append(&piece_of(&rows))) {
            Some(Ok(packed)) => return self.chunks.push(Chunk::in_file(packed, rows.len(), rows.bytes(), newest)),
            Some(Err(error)) => storage.report_unwritable(&error),
            None => {}
        }
        let charge = storage.charge_rows(rows.bytes());
        self.chunks.push(Chunk::in_memory(rows, newest, charge));
    }

    pub fn finish(mut self) -> Arc<Run> {
        if !self.open.is_empty() {
            self.end_chunk();
        }
        self.chunks.shrink_to_fit();
        Run::new(self.chunks, self.weight, self.retractions)
    }
}

/// At one row of a run.
struct RunCursor {
    later: std::vec::IntoIter<Arc<Chunk>>,
    rows: Arc<EncodedRows>,
    at: usize,
}

impl RunCursor {
    #[inline]
    fn row(&self) -> &[u8] {
        self.rows.get(self.at)
    }

    /// Moves on to the next chunk if this one is at its end. False at the end of the run.
    #[inline]
    fn has_row(&mut self) -> Result<bool, SegmentError> {
        while self.at == self.rows.len() {
            let Some(chunk) = self.later.next() else { return Ok(false) };
            self.rows = chunk.encoded()?;
            self.at = 0;
        }
        Ok(true)
    }
}

/// The rows of some runs in order, with their weights summed and without those that cancel. It holds one chunk of each.
pub(crate) struct MergedRows {
    /// The one with the least row is last.
    cursors: Vec<RunCursor>,
    row: Vec<u8>,
}

impl MergedRows {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Arc<Run>>) -> Result<Self, SegmentError> {
        Self::since(runs, Micros::MIN)
    }

    /// Only the rows from this time on are sure to be there, and to have their right weights.
    pub fn since<'a>(runs: impl IntoIterator<Item = &'a Arc<Run>>, time: Micros) -> Result<Self, SegmentError> {
        let mut cursors = Vec::new();
        for run in runs {
            let chunks: Vec<_> = run.chunks.iter().filter(|chunk| chunk.newest >= time).cloned().collect();
            let mut cursor = RunCursor { later: chunks.into_iter(), rows: Arc::default(), at: 0 };
            if cursor.has_row()? {
                cursors.push(cursor);
            }
        }
        cursors.sort_by(|a, b| b.row().cmp(a.row()));
        Ok(Self { cursors, row: Vec::new() })
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(&[u8], i64)>, SegmentError> {
        while let Some(least) = self.cursors.last() {
            self.row.clear();
            self.row.extend_from_slice(least.row());
            let mut weight = self.take_least()?;
            while self.cursors.last().is_some_and(|least| least.row() == self.row) {
                weight += self.take_least()?;
            }
            if weight != 0 {
                return Ok(Some((&self.row, weight)));
            }
        }
        Ok(None)
    }

    /// Gives the weight of the least row, and moves its cursor on.
    #[inline]
    fn take_least(&mut self) -> Result<i64, SegmentError> {
        let mut place = self.cursors.len() - 1;
        let cursor = &mut self.cursors[place];
        let weight = cursor.rows.weight(cursor.at);
        cursor.at += 1;
        if !cursor.has_row()? {
            self.cursors.pop();
            return Ok(weight);
        }
        while place > 0 && self.cursors[place].row() > self.cursors[place - 1].row() {
            self.cursors.swap(place, place - 1);
            place -= 1;
        }
        Ok(weight)
    }
}
