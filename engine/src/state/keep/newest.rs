//! The newest rows of a relation that only appends, in all or for each value of one column.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use stipule_decode::record::{put_bytes, put_integer};

use crate::data::change::Change;
use crate::data::row::{Emitter, EncodedRows, Encoder};
use crate::data::runs::{rows_by_key, runs};
use crate::state::saved::{DamagedState, Saved, SavedRows};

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
    parts: VecDeque<(SavedRows, usize)>,
    len: usize,
    bytes: usize,
    /// How many rows it has ever been given.
    appended: u64,
}

impl RowQueue {
    #[inline]
    fn push_row(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let has_room = |rows: &EncodedRows| rows.len() < CHUNK_ROWS && rows.bytes() < CHUNK_BYTES;
        if !matches!(self.parts.back(), Some((SavedRows::Encoded(rows), _)) if has_room(rows)) {
            self.parts.push_back((SavedRows::Encoded(Arc::default()), 0));
        }
        if let Some((SavedRows::Encoded(rows), bytes)) = self.parts.back_mut() {
            let open = Arc::make_mut(rows);
            open.push_with(1, write);
            if !has_room(open) {
                open.shrink();
            }
            self.bytes += rows.bytes() - std::mem::replace(bytes, rows.bytes());
        }
        self.len += 1;
        self.appended += 1;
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
        self.len += change.len;
        self.bytes += bytes;
        self.appended += change.len as u64;
        self.parts.push_back((SavedRows::Columns(Arc::new(change)), bytes));
    }

    fn trim(&mut self, max_rows: usize, max_bytes: usize) {
        while let Some((oldest, bytes)) = self.parts.front().filter(|_| self.parts.len() > 1)
            && (self.len - oldest.len() >= max_rows || self.bytes > max_bytes)
        {
            self.len -= oldest.len();
            self.bytes -= bytes;
            self.parts.pop_front();
        }
    }

    fn newest(&self, count: usize, types: &Arc<[DataType]>, changes: &mut Vec<Change>) {
        let mut skip = self.len.saturating_sub(count);
        let mut emitter = Emitter::new(types);
        for (part, _) in &self.parts {
            let start = skip.min(part.len());
            skip -= start;
            match part {
                SavedRows::Encoded(rows) => emitter.push_all(rows.iter().skip(start), 1),
                SavedRows::Columns(change) => {
                    changes.extend(std::mem::replace(&mut emitter, Emitter::new(types)).finish());
                    if start < change.len {
                        changes.push(change.slice(start, change.len - start));
                    }
                }
            }
        }
        changes.extend(emitter.finish());
    }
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
            let mut key = Vec::new();
            for run in runs {
                key.clear();
                keys.write(run.start, &mut key);
                let queue = self.queue(&key);
                for row in run {
                    queue.push_row(|out| encoder.write(row, out));
                }
            }
        }
        for queue in self.queues.values_mut() {
            queue.trim(self.max_rows, self.max_bytes);
        }
    }

    fn push_queue(&mut self, key: &[u8], change: Change) {
        let queue = self.queue(key);
        if change.len >= WHOLE_ROWS {
            return queue.push_whole(change);
        }
        let encoder = Encoder::new(&change.columns);
        for row in 0..change.len {
            queue.push_row(|out| encoder.write(row, out));
        }
    }

    /// Drops the rows that have this cell in the column that the limits go by.
    pub fn forget(&mut self, cell: &[u8]) {
        self.queues.remove(cell);
    }

    pub fn rows(&self, types: &Arc<[DataType]>) -> Vec<Change> {
        let mut changes = Vec::new();
        for queue in self.queues.values() {
            queue.newest(self.max_rows, types, &mut changes);
        }
        changes
    }

    /// The newest few of the rows that have this cell in the column that the limits go by.
    pub fn newest(&self, cell: &[u8], count: usize, types: &Arc<[DataType]>) -> Vec<Change> {
        let mut changes = Vec::new();
        if let Some(queue) = self.queues.get(cell) {
            queue.newest(count, types, &mut changes);
        }
        changes
    }

    pub fn changes_since(&self, earlier: &Self, types: &Arc<[DataType]>) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        for (key, queue) in &self.queues {
            let new = queue.appended.checked_sub(earlier.queues.get(key).map_or(0, |queue| queue.appended))?;
            queue.newest(usize::try_from(new).ok().filter(|new| *new <= queue.len)?, types, &mut changes);
        }
        Some(changes)
    }

    pub fn len(&self) -> usize {
        self.queues.values().map(|queue| queue.len.min(self.max_rows)).sum()
    }

    /// How many rows it has been given.
    pub fn appended(&self) -> u64 {
        self.queues.values().map(|queue| queue.appended).sum()
    }

    pub fn bytes(&self) -> usize {
        self.queues.values().map(|queue| queue.bytes).sum()
    }

    /// The rows of each queue follow a record of weight 0 that holds its key and how many rows it has dropped.
    pub fn save(&self) -> Saved {
        let mut saved = Saved::default();
        for (key, queue) in &self.queues {
            saved.record(0, |out| {
                put_bytes(key, out);
                put_integer(queue.appended - queue.len as u64, out);
            });
            for (part, _) in &queue.parts {
                saved.share(part.clone());
            }
        }
        saved
    }

    pub fn restore(&mut self, saved: &Saved) -> Result<(), DamagedState> {
        let mut key = Vec::new();
        saved.each(|mut record, weight| {
            if weight == 0 {
                key = record.bytes()?.to_vec();
                self.queue(&key).appended = record.integer()?;
            } else {
                self.queue(&key).push_row(|out| out.extend_from_slice(record.rest()));
            }
            Ok(())
        })
    }
}
