//! `lag()` in the order of reading, which needs only the last values of each key. It is how `unique` is said.

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use hashbrown::HashMap;
use stipule_decode::Micros;
use stipule_decode::record::{Fields, put_bytes, put_integer};

use super::bound::Expiry;
use super::{Clock, Operator, Output, integers};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{ColumnEncoder, EncodedRows, Encoder, NULL_CELL, decode_rows};
use crate::state::error::DamagedState;
use crate::state::keys::KeyStore;
use crate::state::saved::Saved;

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
    spec: LagSpec,
    /// By key: the cells of its last rows, newest first.
    last_rows: KeyStore,
}

impl Lag {
    pub fn new(spec: LagSpec) -> Self {
        Self { last_rows: KeyStore::new(spec.expiry.map(|expiry| expiry.after)), spec }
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

/// Gives `take` each key of format 1, with its cells and its time. The times are in records of weight 0 before them.
fn each_entry(saved: &Saved, mut take: impl FnMut(&[u8], &[u8], Micros)) -> Result<(), DamagedState> {
    let mut newest = 0;
    saved.each(|mut record, weight| {
        match weight {
            0 => newest = record.integer()?,
            _ => take(record.bytes()?, record.rest(), newest),
        }
        Ok(())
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
    #[inline(always)]
    fn write_cells(&self, row: usize, earlier: &[u8], cell: &mut Vec<u8>, out: &mut Vec<u8>) {
        if let ([value], 1) = (&self.values[..], self.full) {
            return value.write(row, out);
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

impl Operator for Lag {
    fn push(&mut self, _port: usize, change: &Change, clock: Clock, out: &mut Output) {
        let LagSpec { width, keys, calls, expiry, skips_null_keys, .. } = &self.spec;
        let keys: Vec<_> = keys.iter().map(|key| change.columns[*key].clone()).collect();
        let present = keys.iter().filter(|_| *skips_null_keys).map(Array::logical_nulls);
        let rows: Vec<_> = match present.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref())) {
            Some(present) => present.valid_indices().collect(),
            None => (0..change.len).collect(),
        };
        let encoder = Encoder::new(&keys);
        let mut keys = EncodedRows::default();
        for row in &rows {
            keys.push_with(1, |out| encoder.write(*row, out));
        }
        let arguments = LagArguments::new(calls, change);
        let times = expiry.and_then(|expiry| integers(&change.columns[expiry.column]));
        let has_default = calls.iter().any(|call| call.default.is_some());
        // What the calls give, for those rows for which that is not all NULL.
        let mut found = EncodedRows::default();
        let mut found_rows = Vec::new();
        let mut cell = Vec::new();
        let updated = self.last_rows.update(&keys, |number, earlier, value| {
            let row = rows[number];
            let earlier = earlier.unwrap_or_default();
            if has_default || !earlier.is_empty() {
                found_rows.push(row);
                found.push_with(1, |out| arguments.write_lagged(row, earlier, out));
            }
            arguments.write_cells(row, earlier, &mut cell, value);
            // An entry that had expired already would have the memtable written at every tick.
            Some(times.as_ref().map_or(0, |times| times[row].max(clock.now)))
        });
        if let Err(error) = updated {
            return out.fail(error.to_string());
        }
        let lagged = arguments.spread(&found, &found_rows, change.len);
        out.push(change.with_columns(change.columns[..*width].iter().cloned().chain(lagged).collect()));
    }

    fn is_due(&self, clock: Clock) -> bool {
        self.last_rows.is_due(clock.now)
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        if let Err(error) = self.last_rows.settle(clock.now) {
            out.fail(error.to_string());
        }
    }

    fn state_bytes(&self) -> usize {
        self.last_rows.pinned_bytes()
    }

    fn key_store(&mut self) -> Option<&mut KeyStore> {
        Some(&mut self.last_rows)
    }

    fn layout(&self) -> String {
        let call = |call: &LagCall| format!("{}/{}", layout_of([&call.value_type]), call.offset);
        let calls: Vec<_> = self.spec.calls.iter().map(call).collect();
        format!("lag ({}) [{}]", layout_of(&self.spec.key_types), calls.join(" "))
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        if let Some(keys) = &saved.keys {
            self.last_rows.restore(keys);
        }
        each_entry(saved, |key, cells, time| self.last_rows.put(key, cells, time))
    }

    fn clear(&mut self) {
        self.last_rows.clear();
    }

    fn respell_keys(&self, saved: &Saved, respell: &dyn Fn(Vec<ArrayRef>) -> Vec<ArrayRef>) -> Option<Saved> {
        let mut entries = HashMap::<Vec<u8>, (Vec<u8>, Micros)>::new();
        let read = each_entry(saved, |old_key, cells, time| {
            let mut key = Vec::new();
            Encoder::new(&respell(decode_rows(&self.spec.key_types, [old_key]))).write(0, &mut key);
            // Two spellings may become one key. Its cell is the time at which it was last seen, so the greater is kept.
            let entry = entries.entry(key).or_insert((Vec::new(), Micros::MIN));
            if *entry.0 < *cells {
                *entry = (cells.to_vec(), time);
            }
        });
        let mut respelled = Saved::default();
        for (key, (cells, time)) in entries {
            respelled.record(0, |out| put_integer(time, out));
            respelled.record(1, |out| {
                put_bytes(&key, out);
                out.extend(cells);
            });
        }
        read.ok().map(|()| respelled)
    }

    fn describe(&self) -> String {
        self.spec.text.clone()
    }
}
