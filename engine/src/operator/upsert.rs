//! Turns the keyed images and deletes of an enveloped stream into the changes of a table.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use hashbrown::HashMap;
use stipule_decode::record::{Fields, put_bytes};

use super::{Clock, ENTRY_BYTES, Operator, Output};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{ColumnEncoder, Emitter, NULL_CELL};
use crate::state::saved::{DamagedState, Saved};

/// Its input has, in the order of reading, the table's columns and then three more: the row's key (binary, or NULL to
/// delete every row), whether it is a delete (boolean), and which columns the message leaves as they were (binary, one
/// byte for each column, or NULL if none).
pub(crate) struct Upsert {
    types: Arc<[DataType]>,
    /// Each row as its cells, each with its length.
    rows: HashMap<Box<[u8]>, Box<[u8]>>,
    bytes: usize,
}

fn cells(row: &[u8]) -> Vec<&[u8]> {
    let mut fields = Fields(row);
    std::iter::from_fn(|| fields.bytes()).collect()
}

/// The saved rows of a table, for one whose columns were at these places in it, or are new.
pub(crate) fn refitted(saved: &Saved, places: &[Option<usize>]) -> Result<Saved, DamagedState> {
    let mut refitted = Saved::default();
    saved.each(|mut record, weight| {
        let key = record.bytes()?;
        let old = cells(record.rest());
        refitted.record(weight, |out| {
            put_bytes(key, out);
            for place in places {
                put_bytes(place.and_then(|place| old.get(place).copied()).unwrap_or(NULL_CELL), out);
            }
        });
        Ok(())
    })?;
    Ok(refitted)
}

impl Upsert {
    pub fn new(types: Arc<[DataType]>) -> Self {
        Self { types, rows: HashMap::new(), bytes: 0 }
    }

    fn insert(&mut self, key: &[u8], row: &[u8]) {
        self.bytes += key.len() + row.len() + ENTRY_BYTES;
        self.rows.insert(key.into(), row.into());
    }
}

impl Operator for Upsert {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let (columns, [keys, deletes, unchanged]) = change.columns.split_at(self.types.len()) else { return };
        let keys = keys.as_binary::<i32>();
        let deletes = deletes.as_boolean();
        let unchanged = unchanged.as_binary::<i32>();
        let encoders: Vec<_> = columns.iter().map(ColumnEncoder::new).collect();
        let mut emitter = Emitter::new(&self.types);
        let mut row = Vec::new();
        let mut cell = Vec::new();
        for index in 0..change.len {
            if keys.is_null(index) {
                for old in self.rows.values() {
                    emitter.push(&cells(old), -1);
                }
                self.clear();
                continue;
            }
            let key = keys.value(index);
            let old = self.rows.remove(key);
            self.bytes -= old.as_ref().map_or(0, |old| key.len() + old.len() + ENTRY_BYTES);
            let old = old.as_deref().map(cells);
            if let Some(old) = &old {
                emitter.push(old, -1);
            }
            if deletes.value(index) {
                continue;
            }
            row.clear();
            for (column, encoder) in encoders.iter().enumerate() {
                let kept = unchanged.is_valid(index) && unchanged.value(index).get(column) == Some(&1);
                cell.clear();
                encoder.write(index, &mut cell);
                put_bytes(old.as_ref().filter(|_| kept).map_or(&cell, |old| old[column]), &mut row);
            }
            emitter.push(&cells(&row), 1);
            self.insert(key, &row);
        }
        out.changes.extend(emitter.finish());
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }

    fn layout(&self) -> String {
        format!("upsert ({})", layout_of(self.types.iter()))
    }

    fn save(&mut self) -> Saved {
        let mut saved = Saved::default();
        for (key, row) in &self.rows {
            saved.record(1, |out| {
                put_bytes(key, out);
                out.extend_from_slice(row);
            });
        }
        saved
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        saved.each(|mut record, _| {
            let key = record.bytes()?;
            self.insert(key, record.rest());
            Ok(())
        })
    }

    fn clear(&mut self) {
        *self = Self::new(self.types.clone());
    }

    fn present_rows(&mut self) -> Option<Vec<Change>> {
        let mut emitter = Emitter::new(&self.types);
        for row in self.rows.values() {
            emitter.push(&cells(row), 1);
        }
        Some(emitter.finish())
    }

    fn describe(&self) -> String {
        "Upsert by key".into()
    }
}
