//! `lag()` in the order of reading, which needs only the last values of each key. It is how `unique` is said.
//!
//! The state is a log of entries and a table of their numbers, so a key costs little, old keys leave from the front,
//! and a checkpoint shares the log instead of copying it.

mod index;
mod log;

use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, UInt32Array, new_null_array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use foldhash::quality::RandomState;
use stipule_decode::Micros;
use stipule_decode::record::{Fields, put_bytes, put_integer, put_written};

use super::bound::Expiry;
use super::{Clock, Operator, Output, integers};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{ColumnEncoder, EncodedRows, Encoder, NULL_CELL, decode_rows};
use crate::state::saved::{DamagedState, Saved, SavedRows};
use index::KeyIndex;
use log::{CHUNK_ENTRIES, Chunk, EntryLog, split};

/// Their buckets stay in the first level of the cache.
const KEYS_AT_A_TIME: usize = 128;
/// Keys are spread over this many tables, so that growing one is a short pause.
const TABLES: usize = 16;

/// One `lag(value, offset, default)`, by the input's columns.
#[derive(Clone)]
pub(crate) struct LagCall {
    pub value: usize,
    /// At least 1.
    pub offset: usize,
    pub default: Option<usize>,
    pub value_type: DataType,
}

/// The output is the first `width` columns of the input, and then one for each call.
#[derive(Clone)]
pub(crate) struct LagSpec {
    pub width: usize,
    pub keys: Vec<usize>,
    pub key_types: Vec<DataType>,
    pub calls: Vec<LagCall>,
    /// When the query can no longer tell a key that was seen from one that was not.
    pub expiry: Option<Expiry>,
    /// Rows with a NULL in their key are filtered out afterwards, so they need no answer.
    pub skips_null_keys: bool,
    pub text: String,
}

pub(crate) struct Lag {
    lagging: LagSpec,
    hasher: RandomState,
    tables: [KeyIndex; TABLES],
    log: EntryLog,
}

#[inline(always)]
fn hash_of(hasher: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key);
    hasher.finish()
}

fn table_of(hash: u64) -> usize {
    hash as usize % TABLES
}

impl Lag {
    pub fn new(lagging: LagSpec) -> Self {
        let tables = std::array::from_fn(|table| KeyIndex::new(table as f64 / TABLES as f64));
        Self { lagging, hasher: RandomState::default(), tables, log: EntryLog::default() }
    }

    /// Points the key at the entry that comes next in the log, and gives the entry that it pointed at.
    fn point(&mut self, key: &[u8]) -> Option<u32> {
        let hash = hash_of(&self.hasher, key);
        self.tables[table_of(hash)].point(hash, self.log.next_number(), |number| self.log.get(number).0 == key)
    }

    fn append(&mut self, entry: &[u8], time: Micros) {
        self.point(split(entry).0);
        self.log.push(time, |out| out.extend_from_slice(entry));
    }

    fn keys(&self) -> usize {
        self.tables.iter().map(KeyIndex::len).sum()
    }

    /// Takes the oldest chunk off the log. Its keys that have no later entry go too, or move to the end.
    fn pop_chunk(&mut self, keep: bool) {
        let Some((first, Chunk { entries, newest })) = self.log.oldest() else { return };
        let entries = entries.clone();
        let newest = *newest;
        let hashes: Vec<_> = entries.iter().map(|(entry, _)| hash_of(&self.hasher, split(entry).0)).collect();
        for hash in hashes.iter() {
            self.tables[table_of(*hash)].prefetch(*hash);
        }
        for ((index, (entry, _)), hash) in (0..).zip(entries.iter()).zip(hashes) {
            let moved = || {
                let number = keep.then(|| self.log.next_number())?;
                self.log.push(newest, |out| out.extend_from_slice(entry));
                Some(number)
            };
            self.tables[table_of(hash)].release(hash, first.wrapping_add(index), moved);
        }
        self.log.drop_oldest();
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
struct LagArguments<'a> {
    calls: &'a [LagCall],
    values: Vec<ColumnEncoder>,
    defaults: Vec<Option<ColumnEncoder>>,
    /// How many cells an entry has once its key has been seen often enough.
    full: usize,
}

impl<'a> LagArguments<'a> {
    fn new(calls: &'a [LagCall], change: &Change) -> Self {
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
    fn write_cells(&self, row: usize, earlier: &[u8], cell: &mut Vec<u8>, out: &mut Vec<u8>) {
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
    fn spread(&self, found: &EncodedRows, rows: &[usize], len: usize) -> impl Iterator<Item = ArrayRef> {
        let types: Vec<_> = self.calls.iter().map(|call| call.value_type.clone()).collect();
        let mut places = vec![0; len];
        let mut is_found = BooleanBufferBuilder::new(len);
        is_found.append_n(len, false);
        for (place, row) in (0..).zip(rows) {
            places[*row] = place;
            is_found.set_bit(*row, true);
        }
        let places = UInt32Array::new(places.into(), Some(is_found.finish().into()));
        decode_rows(&types, found.iter().map(|(row, _)| row)).into_iter().map(move |lagged| {
            let spread = (!lagged.is_empty()).then(|| arrow::compute::take(&lagged, &places, None).ok()).flatten();
            spread.unwrap_or_else(|| new_null_array(lagged.data_type(), len))
        })
    }
}

/// One change on its way through the operator.
struct LagPass<'a> {
    keys: Encoder,
    arguments: LagArguments<'a>,
    times: Option<ScalarBuffer<i64>>,
    has_default: bool,
    /// What the calls give, for those rows for which that is not all NULL.
    found: EncodedRows,
    found_rows: Vec<usize>,
}

impl LagPass<'_> {
    #[inline(always)]
    fn time(&self, row: usize) -> Micros {
        self.times.as_ref().map_or(0, |times| times[row])
    }

    #[inline(always)]
    fn note(&mut self, row: usize, earlier: &[u8]) {
        if self.has_default || !earlier.is_empty() {
            self.found_rows.push(row);
            self.found.push_with(1, |out| self.arguments.write_lagged(row, earlier, out));
        }
    }
}

impl Lag {
    /// For one call that looks one row back, as `unique` does. An entry then holds nothing of the one before, so the
    /// entries are written first, and the table is searched for several at a time.
    fn take_last(&mut self, pass: &mut LagPass<'_>, rows: &[usize]) {
        let first = self.log.next_number();
        let mut hashes = [0; KEYS_AT_A_TIME];
        for (row, hash) in rows.iter().zip(&mut hashes) {
            self.log.push(pass.time(*row), |out| {
                let key = put_written(out, |out| pass.keys.write(*row, out));
                *hash = hash_of(&self.hasher, &out[key..]);
                pass.arguments.values[0].write(*row, out);
            });
            self.tables[table_of(*hash)].prefetch(*hash);
        }
        for ((place, row), hash) in (0..).zip(rows).zip(&hashes) {
            let number = first.wrapping_add(place);
            let is_key = |other| self.log.get(other).0 == self.log.get(number).0;
            let previous = self.tables[table_of(*hash)].point(*hash, number, is_key);
            pass.note(*row, previous.map_or(&[], |previous| self.log.get(previous).1));
        }
    }

    fn take_any(&mut self, pass: &mut LagPass<'_>, rows: &[usize]) {
        let mut key = Vec::new();
        let mut earlier = Vec::new();
        let mut cell = Vec::new();
        for row in rows.iter().copied() {
            key.clear();
            pass.keys.write(row, &mut key);
            earlier.clear();
            if let Some(previous) = self.point(&key) {
                earlier.extend_from_slice(self.log.get(previous).1);
            }
            pass.note(row, &earlier);
            self.log.push(pass.time(row), |out| {
                put_bytes(&key, out);
                pass.arguments.write_cells(row, &earlier, &mut cell, out);
            });
        }
    }
}

impl Operator for Lag {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let LagSpec { width, keys, calls, expiry, skips_null_keys, .. } = self.lagging.clone();
        let keys: Vec<_> = keys.iter().map(|key| change.columns[*key].clone()).collect();
        let present = keys.iter().filter(|_| skips_null_keys).map(Array::logical_nulls);
        let rows: Vec<_> = match present.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref())) {
            Some(present) => present.valid_indices().collect(),
            None => (0..change.len).collect(),
        };
        let mut pass = LagPass {
            keys: Encoder::new(&keys),
            arguments: LagArguments::new(&calls, change),
            times: expiry.and_then(|expiry| integers(&change.columns[expiry.column])),
            has_default: calls.iter().any(|call| call.default.is_some()),
            found: EncodedRows::default(),
            found_rows: Vec::new(),
        };
        match pass.arguments.full {
            1 => {
                for rows in rows.chunks(KEYS_AT_A_TIME) {
                    self.take_last(&mut pass, rows);
                }
            }
            _ => self.take_any(&mut pass, &rows),
        }
        while self.log.len() as usize > 2 * self.keys() + 2 * CHUNK_ENTRIES as usize {
            self.pop_chunk(true);
        }
        let lagged = pass.arguments.spread(&pass.found, &pass.found_rows, change.len);
        out.push(change.with_columns(change.columns[..width].iter().cloned().chain(lagged).collect()));
    }

    fn is_due(&self, clock: Clock) -> bool {
        let oldest = self.log.oldest().zip(self.lagging.expiry);
        oldest.is_some_and(|((_, chunk), expiry)| chunk.newest.saturating_add(expiry.after) < clock.now)
    }

    fn settle(&mut self, clock: Clock, _out: &mut Output) {
        while self.is_due(clock) {
            self.pop_chunk(false);
        }
        for table in &mut self.tables {
            table.shrink_if_sparse();
        }
    }

    fn state_bytes(&self) -> usize {
        self.log.bytes() + self.tables.iter().map(KeyIndex::bytes).sum::<usize>()
    }

    fn layout(&self) -> String {
        let call = |call: &LagCall| format!("{}/{}", layout_of([&call.value_type]), call.offset);
        let calls: Vec<_> = self.lagging.calls.iter().map(call).collect();
        format!("lag ({}) [{}]", layout_of(&self.lagging.key_types), calls.join(" "))
    }

    /// Each chunk follows a record of weight 0 that holds its newest time.
    fn save(&self) -> Saved {
        let mut saved = Saved::default();
        for chunk in self.log.chunks() {
            saved.record(0, |out| put_integer(chunk.newest, out));
            saved.share(SavedRows::Encoded(chunk.entries));
        }
        saved
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        for table in &mut self.tables {
            table.resize(saved.len() / TABLES);
        }
        let mut newest = 0;
        saved.each(|mut record, weight| {
            match weight {
                0 => newest = record.integer()?,
                _ => self.append(record.rest(), newest),
            }
            Ok(())
        })
    }

    fn clear(&mut self) {
        *self = Self::new(self.lagging.clone());
    }

    fn respell_keys(&mut self, respell: &dyn Fn(Vec<ArrayRef>) -> Vec<ArrayRef>) {
        let chunks: Vec<_> = self.log.chunks().collect();
        self.clear();
        let mut key = Vec::new();
        let mut entry = Vec::new();
        for Chunk { entries, newest } in chunks {
            let old_keys = entries.iter().map(|(entry, _)| split(entry).0);
            let keys = Encoder::new(&respell(decode_rows(&self.lagging.key_types, old_keys)));
            for (row, (old, _)) in entries.iter().enumerate() {
                key.clear();
                keys.write(row, &mut key);
                entry.clear();
                put_bytes(&key, &mut entry);
                entry.extend_from_slice(split(old).1);
                self.append(&entry, newest);
            }
        }
    }

    fn describe(&self) -> String {
        self.lagging.text.clone()
    }
}
