//! The newest rows of a relation that only appends, in all or for each value of one column.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use stipule_decode::record::{put_bytes, put_integer};

use crate::data::change::Change;
use crate::data::row::{EncodedRows, Encoder, changes_of};
use crate::data::runs::{rows_by_key, runs};
use crate::state::chunk::{Chunk, ChunkRows, Footprint};
use crate::state::error::{DamagedState, SegmentError};
use crate::state::saved::{Saved, SavedItem};

/// A change of this many rows is kept as columns.
const WHOLE_ROWS: usize = 128;
/// Smaller ones are gathered in chunks of this many encoded rows.
const CHUNK_ROWS: usize = 256;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct NewestRows {
    max_rows: usize,
    max_bytes: usize,
    /// The column for each of whose values the limits hold.
    by: Option<usize>,
    queues: BTreeMap<Box<[u8]>, RowQueue>,
}

#[derive(Clone, Default)]
struct RowQueue {
    chunks: VecDeque<Arc<Chunk>>,
    len: usize,
    bytes: usize,
    /// How many rows it has ever been given.
    appended: u64,
}

impl RowQueue {
    fn push_chunk(&mut self, chunk: Arc<Chunk>) {
        self.len += chunk.len;
        self.bytes += chunk.bytes;
        self.appended += chunk.len as u64;
        self.chunks.push_back(chunk);
    }

    /// Takes the last chunk off to be filled further, if it has room and can be read.
    fn reopen(&mut self) -> Option<EncodedRows> {
        let last = self.chunks.back().filter(|last| last.len < CHUNK_ROWS && last.bytes < CHUNK_BYTES)?;
        let Ok(ChunkRows::Encoded(rows)) = last.rows() else { return None };
        self.len -= last.len;
        self.bytes -= last.bytes;
        self.appended -= last.len as u64;
        self.chunks.pop_back();
        Some(Arc::unwrap_or_clone(rows))
    }

    fn push_rows(&mut self, rows: &EncodedRows) {
        let mut open = self.reopen().unwrap_or_default();
        for (row, _) in rows.iter() {
            open.push(row, 1);
            if open.len() >= CHUNK_ROWS || open.bytes() >= CHUNK_BYTES {
                self.push_chunk(Chunk::new(std::mem::take(&mut open)));
            }
        }
        if !open.is_empty() {
            self.push_chunk(Chunk::new(open));
        }
    }

    fn push_whole(&mut self, mut change: Change) {
        let mut bytes = 0;
        for column in &mut change.columns {
            // A view of bytes would keep the whole batch of messages alive.
            if let Some(views) = column.as_binary_view_opt() {
                *column = Arc::new(views.gc());
                bytes += column.get_buffer_memory_size();
            } else {
                bytes += column.to_data().get_slice_memory_size().unwrap_or(0);
            }
        }
        self.push_chunk(Chunk::of_columns(change, bytes));
    }

    fn trim(&mut self, max_rows: usize, max_bytes: usize) {
        while let Some(oldest) = self.chunks.front().filter(|_| self.chunks.len() > 1)
            && (self.len - oldest.len >= max_rows || self.bytes > max_bytes)
        {
            self.len -= oldest.len;
            self.bytes -= oldest.bytes;
            self.chunks.pop_front();
        }
    }

    /// The chunks that hold its newest rows, each with the first of those.
    fn newest(&self, count: usize) -> impl Iterator<Item = (Arc<Chunk>, usize)> {
        let mut skip = self.len.saturating_sub(count);
        self.chunks.iter().filter_map(move |chunk| {
            let start = skip.min(chunk.len);
            skip -= start;
            (start < chunk.len).then(|| (chunk.clone(), start))
        })
    }
}

/// Reads each chunk, from the row that comes with it, only when it is needed.
fn read(
    chunks: Vec<(Arc<Chunk>, usize)>,
    types: &Arc<[DataType]>,
) -> impl Iterator<Item = Result<Change, SegmentError>> + use<> {
    let types = types.clone();
    chunks.into_iter().flat_map(move |(chunk, start)| match chunk.rows() {
        Ok(ChunkRows::Encoded(rows)) => changes_of(rows.iter().skip(start), &types).into_iter().map(Ok).collect(),
        Ok(ChunkRows::Columns(change)) => vec![Ok(change.slice(start, change.len - start))],
        Err(error) => vec![Err(error)],
    })
}

fn cell_at(columns: &[ArrayRef], row: usize) -> Vec<u8> {
    let mut cell = Vec::new();
    Encoder::new(columns).write(row, &mut cell);
    cell
}

impl NewestRows {
    pub fn new(max_rows: usize, max_bytes: usize, by: Option<usize>) -> Self {
        Self { max_rows, max_bytes, by, queues: BTreeMap::new() }
    }

    pub fn keep_all(&mut self) {
        self.max_rows = usize::MAX;
        self.max_bytes = usize::MAX;
    }

    fn queue(&mut self, key: &[u8]) -> &mut RowQueue {
        if !self.queues.contains_key(key) {
            self.queues.insert(key.into(), RowQueue::default());
        }
        self.queues.get_mut(key).expect("it was just made")
    }

    pub fn push(&mut self, change: &Change) {
        let Ok(change) = change.repeated() else { return };
        let by = self.by.map_or(&[][..], |by| &change.columns[by..=by]);
        let runs = runs(by, change.len);
        if let [_] = runs[..] {
            self.push_queue(&cell_at(by, 0), change.clone());
        } else if let Some(queues) = (change.len >= CHUNK_ROWS).then(|| rows_by_key(by, change.len)).flatten() {
            for (key, rows) in queues {
                if let Ok(rows) = change.take(&rows.into()) {
                    self.push_queue(&key, rows);
                }
            }
        } else {
            let keys = Encoder::new(by);
            let encoder = Encoder::new(&change.columns);
            let mut by_key = BTreeMap::<_, EncodedRows>::new();
            for run in runs {
                let mut key = Vec::new();
                keys.write(run.start, &mut key);
                let rows = by_key.entry(key).or_default();
                for row in run {
                    rows.push_with(1, |out| encoder.write(row, out));
                }
            }
            for (key, rows) in by_key {
                self.queue(&key).push_rows(&rows);
            }
        }
        for queue in self.queues.values_mut() {
            queue.trim(self.max_rows, self.max_bytes);
        }
    }

    fn push_queue(&mut self, key: &[u8], change: Change) {
        let queue = self.queue(key);
        if change.len >= WHOLE_ROWS { queue.push_whole(change) } else { queue.push_rows(&EncodedRows::of(&change)) }
    }

    /// Drops the rows that have this cell in the column that the limits go by.
    pub fn forget(&mut self, cell: &[u8]) {
        self.queues.remove(cell);
    }

    pub fn scan(&self, types: &Arc<[DataType]>) -> impl Iterator<Item = Result<Change, SegmentError>> + use<> {
        read(self.queues.values().flat_map(|queue| queue.newest(self.max_rows)).collect(), types)
    }

    /// The newest few of the rows that have this cell in the column that the limits go by.
    pub fn newest(&self, cell: &[u8], count: usize, types: &Arc<[DataType]>) -> Result<Vec<Change>, SegmentError> {
        read(self.queues.get(cell).into_iter().flat_map(|queue| queue.newest(count)).collect(), types).collect()
    }

    pub fn changes_since(&self, earlier: &Self, types: &Arc<[DataType]>) -> Option<Vec<Change>> {
        let mut chunks = Vec::new();
        for (key, queue) in &self.queues {
            let new = queue.appended.checked_sub(earlier.queues.get(key).map_or(0, |queue| queue.appended))?;
            chunks.extend(queue.newest(usize::try_from(new).ok().filter(|new| *new <= queue.len)?));
        }
        read(chunks, types).map(Result::ok).collect()
    }

    pub fn len(&self) -> usize {
        self.queues.values().map(|queue| queue.len.min(self.max_rows)).sum()
    }

    /// How many rows it has been given.
    pub fn appended(&self) -> u64 {
        self.queues.values().map(|queue| queue.appended).sum()
    }

    pub fn footprint(&self) -> Footprint {
        self.queues.values().flat_map(|queue| &queue.chunks).map(|chunk| chunk.footprint()).sum()
    }

    /// The rows of each queue follow a record of weight 0 that holds its key and how many rows it has dropped.
    pub fn save(&self) -> Saved {
        let mut saved = Saved::default();
        for (key, queue) in &self.queues {
            saved.record(0, |out| {
                put_bytes(key, out);
                put_integer(queue.appended - queue.len as u64, out);
            });
            for chunk in &queue.chunks {
                saved.share(chunk);
            }
        }
        saved
    }

    pub fn restore(&mut self, saved: &Saved) -> Result<(), DamagedState> {
        let mut key = Vec::new();
        // Format 1 has the rows as records.
        let mut loose = BTreeMap::<_, EncodedRows>::new();
        saved.each_item(|item| {
            match item {
                SavedItem::Record(mut record, 0) => {
                    key = record.bytes()?.to_vec();
                    self.queue(&key).appended = record.integer()?;
                }
                SavedItem::Record(record, _) => loose.entry(key.clone()).or_default().push(record.rest(), 1),
                SavedItem::Chunk(chunk) => self.queue(&key).push_chunk(chunk.clone()),
            }
            Ok(())
        })?;
        for (key, rows) in loose {
            self.queue(&key).push_rows(&rows);
        }
        Ok(())
    }
}
