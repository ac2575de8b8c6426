//! `lag()` in the order of reading, which needs only the last values of each key. It is how `unique` is said.
//!
//! The state is a log of entries and a table of their numbers, so a key costs little, old keys leave from the front,
//! and a checkpoint shares the log instead of copying it.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::datatypes::DataType;
use foldhash::quality::RandomState;

use super::accumulator::integers;
use super::bound::Expiry;
use super::numbers::Numbers;
use super::{Clock, Operator, Output, layout_of};
use crate::Micros;
use crate::change::Change;
use crate::row::{ColumnEncoder, Encoder, NULL_CELL, Rows, decode_rows};
use crate::saved::{Fields, Part, Saved, put_bytes, put_integer};

const CHUNK_ENTRIES: u32 = 1_024;
/// Keys are spread over this many tables, so that growing one is a short pause.
const TABLES: usize = 16;

/// One `lag(value, offset, default)`, by the input's columns.
#[derive(Clone)]
pub(crate) struct Call {
    pub value: usize,
    /// At least 1.
    pub offset: usize,
    pub default: Option<usize>,
    pub value_type: DataType,
}

/// The output is the first `width` columns of the input, and then one for each call.
#[derive(Clone)]
pub(crate) struct Lagging {
    pub width: usize,
    pub keys: Vec<usize>,
    pub key_types: Vec<DataType>,
    pub calls: Vec<Call>,
    /// When the query can no longer tell a key that was seen from one that was not.
    pub expiry: Option<Expiry>,
    pub text: String,
}

struct Chunk {
    /// Each is the key with its length, then the cells of the key's rows, newest first, each but the last with its length.
    entries: Arc<Rows>,
    newest: Micros,
}

#[derive(Default)]
struct Log {
    chunks: VecDeque<Chunk>,
    open: Rows,
    open_newest: Option<Micros>,
    /// The number of the first entry. Numbers wrap around.
    first: u32,
    bytes: usize,
}

impl Log {
    fn len(&self) -> u32 {
        self.chunks.len() as u32 * CHUNK_ENTRIES + self.open.len() as u32
    }

    #[inline]
    fn get(&self, number: u32) -> (&[u8], &[u8]) {
        let at = number.wrapping_sub(self.first);
        let rows = self.chunks.get((at / CHUNK_ENTRIES) as usize).map_or(&self.open, |chunk| &chunk.entries);
        split(rows.get((at % CHUNK_ENTRIES) as usize))
    }

    #[inline]
    fn push(&mut self, time: Micros, write: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let number = self.first.wrapping_add(self.len());
        self.open.push_with(1, write);
        self.open_newest = self.open_newest.max(Some(time));
        if self.open.len() as u32 == CHUNK_ENTRIES {
            // The copy has no spare room, and the open chunk keeps its own.
            let entries = Arc::new(self.open.clone());
            self.open.clear();
            self.bytes += entries.bytes();
            self.chunks.push_back(Chunk { entries, newest: self.open_newest.take().unwrap_or(time) });
        }
        number
    }
}

#[inline]
fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    let mut fields = Fields(entry);
    (fields.bytes().unwrap_or_default(), fields.0)
}

pub(crate) struct Lag {
    lagging: Lagging,
    hasher: RandomState,
    tables: [Numbers; TABLES],
    log: Log,
}

fn table_of(hash: u64) -> usize {
    hash as usize % TABLES
}

impl Lag {
    pub fn new(lagging: Lagging) -> Self {
        Self { lagging, hasher: RandomState::default(), tables: Default::default(), log: Log::default() }
    }

    /// Points the key at the entry that comes next in the log, and gives the entry that it pointed at.
    #[inline]
    fn point(&mut self, key: &[u8], hash: u64, number: u32) -> Option<u32> {
        self.tables[table_of(hash)].point(hash, number, |number| self.log.get(number).0 == key)
    }

    fn append(&mut self, entry: &[u8], time: Micros) {
        let key = split(entry).0;
        self.point(key, self.hasher.hash_one(key), self.log.first.wrapping_add(self.log.len()));
        self.log.push(time, |out| out.extend_from_slice(entry));
    }

    fn keys(&self) -> usize {
        self.tables.iter().map(Numbers::len).sum()
    }

    /// Takes the oldest chunk off the log. Its keys that have no later entry go too, or move to the end.
    fn pop_chunk(&mut self, keep: bool) {
        let Some(Chunk { entries, newest }) = self.log.chunks.front() else { return };
        let (entries, newest, first) = (entries.clone(), *newest, self.log.first);
        for (index, (entry, _)) in (0..).zip(entries.iter()) {
            let hash = self.hasher.hash_one(split(entry).0);
            let moved = || keep.then(|| self.log.push(newest, |out| out.extend_from_slice(entry)));
            self.tables[table_of(hash)].release(hash, first.wrapping_add(index), moved);
        }
        self.log.chunks.pop_front();
        self.log.first = first.wrapping_add(CHUNK_ENTRIES);
        self.log.bytes -= entries.bytes();
    }
}

/// The cells of an entry, where every cell but the last of a full entry has its length before it.
fn cells(mut entry: &[u8], full: usize) -> impl Iterator<Item = &[u8]> {
    (1..=full).map_while(move |place| {
        let mut fields = Fields(entry);
        let cell = if place == full { std::mem::take(&mut fields.0) } else { fields.bytes()? };
        entry = fields.0;
        Some(cell).filter(|cell| !cell.is_empty())
    })
}

/// The values and defaults of the calls, for one change.
struct Arguments<'a> {
    calls: &'a [Call],
    values: Vec<ColumnEncoder>,
    defaults: Vec<Option<ColumnEncoder>>,
    /// How many cells an entry has once its key has been seen often enough.
    full: usize,
}

impl<'a> Arguments<'a> {
    fn new(calls: &'a [Call], change: &Change) -> Self {
        let column = |index: usize| ColumnEncoder::new(&change.columns[index]);
        Self {
            calls,
            values: calls.iter().map(|call| column(call.value)).collect(),
            defaults: calls.iter().map(|call| call.default.map(column)).collect(),
            full: calls.len() * calls.iter().map(|call| call.offset).max().unwrap_or(1),
        }
    }

    /// Writes what each call gives for a row whose key had the cells `earlier`.
    fn write_lagged(&self, row: usize, earlier: &[u8], out: &mut Vec<u8>) {
        for (index, (call, default)) in self.calls.iter().zip(&self.defaults).enumerate() {
            match (cells(earlier, self.full).nth((call.offset - 1) * self.calls.len() + index), default) {
                (None, Some(default)) => default.write(row, out),
                (cell, _) => out.extend_from_slice(cell.unwrap_or(NULL_CELL)),
            }
        }
    }

    /// Writes the cells that the key has after this row. `cell` is room to work in.
    #[inline]
    fn write_cells(&self, row: usize, earlier: &[u8], cell: &mut Vec<u8>, out: &mut Vec<u8>) {
        if self.full == 1 {
            return self.values[0].write(row, out);
        }
        let mut older = cells(earlier, self.full);
        for place in 0..self.full {
            cell.clear();
            match self.values.get(place) {
                Some(value) => value.write(row, cell),
                None => cell.extend_from_slice(older.next().unwrap_or_default()),
            }
            if place + 1 == self.full { out.extend_from_slice(cell) } else { put_bytes(cell, out) }
        }
    }

    /// A column of `len` rows for each call, with what was `found` at `rows` and NULL elsewhere.
    fn spread(&self, found: &Rows, rows: Vec<usize>, len: usize) -> impl Iterator<Item = ArrayRef> {
        let types: Vec<_> = self.calls.iter().map(|call| call.value_type.clone()).collect();
        let mut places = vec![None; if found.is_empty() { 0 } else { len }];
        (0_u32..).zip(rows).for_each(|(place, row)| places[row] = Some(place));
        let places = UInt32Array::from(places);
        decode_rows(&types, found.iter().map(|(row, _)| row)).into_iter().map(move |lagged| {
            let spread = (!places.is_empty()).then(|| arrow::compute::take(&lagged, &places, None).ok()).flatten();
            spread.unwrap_or_else(|| new_null_array(lagged.data_type(), len))
        })
    }
}

impl Operator for Lag {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let Lagging { width, keys, calls, expiry, .. } = self.lagging.clone();
        let arguments = Arguments::new(&calls, change);
        let times = expiry.and_then(|expiry| integers(&change.columns[expiry.column]));
        let (encoder, mut encoded) =
            (Encoder::new(&keys.iter().map(|key| change.columns[*key].clone()).collect::<Vec<_>>()), Rows::default());
        (0..change.len).for_each(|row| encoded.push_with(1, |out| encoder.write(row, out)));
        // A loop that does nothing else lets the processor wait for several misses of its cache at once.
        let hashes: Vec<_> = encoded.iter().map(|(key, _)| self.hasher.hash_one(key)).collect();
        std::hint::black_box(hashes.iter().fold(0, |all, hash| all ^ self.tables[table_of(*hash)].touch(*hash)));

        let (mut found, mut found_rows, mut earlier, mut cell) = (Rows::default(), Vec::new(), Vec::new(), Vec::new());
        let has_default = calls.iter().any(|call| call.default.is_some());
        for (row, ((key, _), hash)) in encoded.iter().zip(hashes).enumerate() {
            earlier.clear();
            if let Some(previous) = self.point(key, hash, self.log.first.wrapping_add(self.log.len())) {
                earlier.extend_from_slice(self.log.get(previous).1);
            }
            if has_default || !earlier.is_empty() {
                found_rows.push(row);
                found.push_with(1, |out| arguments.write_lagged(row, &earlier, out));
            }
            self.log.push(times.as_ref().map_or(0, |times| times[row]), |out| {
                put_bytes(key, out);
                arguments.write_cells(row, &earlier, &mut cell, out);
            });
        }
        while self.log.len() as usize > 2 * self.keys() + 2 * CHUNK_ENTRIES as usize {
            self.pop_chunk(true);
        }
        let lagged = arguments.spread(&found, found_rows, change.len);
        out.push(change.with_columns(change.columns[..width].iter().cloned().chain(lagged).collect()));
    }

    fn is_due(&self, clock: Clock) -> bool {
        let oldest = self.log.chunks.front().zip(self.lagging.expiry);
        oldest.is_some_and(|(chunk, expiry)| chunk.newest.saturating_add(expiry.after) < clock.now)
    }

    fn settle(&mut self, clock: Clock, _out: &mut Output) {
        while self.is_due(clock) {
            self.pop_chunk(false);
        }
        self.tables.iter_mut().for_each(Numbers::shrink_if_sparse);
    }

    fn state_bytes(&self) -> usize {
        self.log.bytes + self.log.open.bytes() + self.tables.iter().map(Numbers::bytes).sum::<usize>()
    }

    fn layout(&self) -> String {
        let call = |call: &Call| format!("{}/{}", layout_of([&call.value_type]), call.offset);
        let calls: Vec<_> = self.lagging.calls.iter().map(call).collect();
        format!("lag ({}) [{}]", layout_of(&self.lagging.key_types), calls.join(" "))
    }

    /// Each chunk follows a record of weight 0 that holds its newest time.
    fn save(&self) -> Saved {
        let mut saved = Saved::default();
        let open = Chunk { entries: Arc::new(self.log.open.clone()), newest: self.log.open_newest.unwrap_or(0) };
        for chunk in self.log.chunks.iter().chain([&open]) {
            saved.record(0, |out| put_integer(chunk.newest, out));
            saved.share(Part::Encoded(chunk.entries.clone()));
        }
        saved
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Option<()> {
        self.tables.iter_mut().for_each(|table| table.resize(saved.len() / TABLES));
        let mut newest = 0;
        saved.each(|mut fields, weight| {
            match weight {
                0 => newest = fields.integer()?,
                _ => self.append(fields.0, newest),
            }
            Some(())
        })
    }

    fn clear(&mut self) {
        *self = Self::new(self.lagging.clone());
    }

    fn describe(&self) -> String {
        self.lagging.text.clone()
    }
}
