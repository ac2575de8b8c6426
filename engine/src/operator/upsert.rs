//! Turns the keyed images and deletes of an enveloped stream into the changes of a table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;

use stipule_decode::record::{Fields, put_bytes};

use super::{Clock, Operator, Output};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{ColumnEncoder, Emitter, EncodedRows, NULL_CELL};
use crate::state::error::{DamagedState, SegmentError};
use crate::state::keys::KeyStore;
use crate::state::saved::Saved;

/// Its input has, in the order of reading, the table's columns and then three more: the row's key (binary, or NULL to
/// delete every row), whether it is a delete (boolean), and which columns the message leaves as they were (binary, one
/// byte for each column, or NULL if none).
pub(crate) struct Upsert {
    types: Arc<[DataType]>,
    /// Each row as its cells, each with its length.
    rows: KeyStore,
}

fn cells(row: &[u8]) -> Vec<&[u8]> {
    let mut fields = Fields(row);
    std::iter::from_fn(|| fields.bytes()).collect()
}

/// Gives `take` the key and the row of each that was saved. Format 1 has them as records.
fn each_row(saved: &Saved, mut take: impl FnMut(&[u8], &[u8])) -> Result<(), DamagedState> {
    if let Some(keys) = &saved.keys {
        keys.each_newest(|key, row| {
            if !row.is_empty() {
                take(key, row);
            }
        })?;
    }
    saved.each(|mut record, _| {
        take(record.bytes()?, record.rest());
        Ok(())
    })
}

/// Gives `take` the saved rows of a table a part at a time, each as a saved table of its own. With `places`, they are
/// for a table whose columns were at these places in it, or are new.
pub(crate) fn each_part(
    saved: &Saved,
    places: Option<&[Option<usize>]>,
    mut take: impl FnMut(Saved),
) -> Result<(), DamagedState> {
    const PART_BYTES: usize = 1 << 20;
    let mut part = Saved::default();
    let mut bytes = 0;
    each_row(saved, |key, row| {
        part.record(1, |out| {
            put_bytes(key, out);
            let Some(places) = places else { return out.extend_from_slice(row) };
            let old = cells(row);
            for place in places {
                put_bytes(place.and_then(|place| old.get(place).copied()).unwrap_or(NULL_CELL), out);
            }
        });
        bytes += key.len() + row.len();
        if bytes >= PART_BYTES {
            take(std::mem::take(&mut part));
            bytes = 0;
        }
    })?;
    take(part);
    Ok(())
}

/// The rows of a saved table, each with this weight.
pub(crate) fn rows_of(saved: &Saved, types: &Arc<[DataType]>, weight: i64) -> Output {
    let mut emitter = Emitter::new(types);
    each_row(saved, |_, row| emitter.push(&cells(row), weight)).map(|()| emitter.finish()).into()
}

impl Upsert {
    pub fn new(types: Arc<[DataType]>) -> Self {
        Self { types, rows: KeyStore::of_table() }
    }

    /// Takes rows of the input that all have a key.
    fn update(&mut self, change: &Change, rows: Range<usize>, emitter: &mut Emitter) -> Result<(), SegmentError> {
        let (columns, [keys, deletes, unchanged]) = change.columns.split_at(self.types.len()) else { return Ok(()) };
        let keys: EncodedRows = rows.clone().map(|row| (keys.as_binary::<i32>().value(row), 1)).collect();
        let deletes = deletes.as_boolean();
        let unchanged = unchanged.as_binary::<i32>();
        let encoders: Vec<_> = columns.iter().map(ColumnEncoder::new).collect();
        let mut cell = Vec::new();
        self.rows.update(&keys, |number, old, row| {
            let index = rows.start + number;
            let old = old.filter(|old| !old.is_empty()).map(cells);
            if let Some(old) = &old {
                emitter.push(old, -1);
            }
            if deletes.value(index) {
                return old.is_some().then_some(0);
            }
            for (column, encoder) in encoders.iter().enumerate() {
                let kept = unchanged.is_valid(index) && unchanged.value(index).get(column) == Some(&1);
                cell.clear();
                encoder.write(index, &mut cell);
                put_bytes(old.as_ref().filter(|_| kept).map_or(&cell, |old| old[column]), row);
            }
            emitter.push(&cells(row), 1);
            Some(0)
        })
    }

    fn take(&mut self, change: &Change, out: &mut Output) -> Result<(), SegmentError> {
        let keys = &change.columns[self.types.len()];
        let mut emitter = Emitter::new(&self.types);
        let mut start = 0;
        for truncation in (0..change.len).filter(|row| keys.is_null(*row)) {
            self.update(change, start..truncation, &mut emitter)?;
            out.truncated.push(self.save());
            self.clear();
            start = truncation + 1;
        }
        self.update(change, start..change.len, &mut emitter)?;
        out.changes.extend(emitter.finish());
        Ok(())
    }
}

impl Operator for Upsert {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        if let Err(error) = self.take(change, out) {
            out.fail(error.to_string());
        }
    }

    fn is_due(&self, clock: Clock) -> bool {
        self.rows.is_due(clock.now)
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        if let Err(error) = self.rows.settle(clock.now) {
            out.fail(error.to_string());
        }
    }

    fn state_bytes(&self) -> usize {
        self.rows.pinned_bytes()
    }

    fn key_store(&mut self) -> Option<&mut KeyStore> {
        Some(&mut self.rows)
    }

    fn layout(&self) -> String {
        format!("upsert ({})", layout_of(self.types.iter()))
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        match &saved.keys {
            Some(keys) => self.rows.restore(keys),
            None => each_row(saved, |key, row| self.rows.put(key, row, 0))?,
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.rows.clear();
    }

    fn describe(&self) -> String {
        "Upsert by key".into()
    }
}
