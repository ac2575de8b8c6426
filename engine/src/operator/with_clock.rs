//! `now()` as a column, for the uses of it that are no simple bound. Every row changes at every tick.

use std::sync::Arc;

use arrow::datatypes::DataType;
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use stipule_decode::Micros;

use super::bound::now_column;
use super::{Clock, ENTRY_BYTES, Operator, Output};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Encoder, changes_of};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::Saved;

pub(crate) struct WithClock {
    types: Arc<[DataType]>,
    rows: HashMap<Box<[u8]>, i64>,
    bytes: usize,
    journal: Journal,
    /// What the rows were last given. Until the clock is set there are no rows.
    shown: Micros,
}

impl WithClock {
    pub fn new(types: Arc<[DataType]>) -> Self {
        Self { types, rows: HashMap::new(), bytes: 0, journal: Journal::Off, shown: Clock::UNSET }
    }

    fn add(&mut self, row: &[u8], weight: i64) {
        self.journal.note(weight, |out| out.extend_from_slice(row));
        match self.rows.entry_ref(row) {
            EntryRef::Occupied(entry) if *entry.get() == -weight => {
                entry.remove();
                self.bytes -= row.len() + ENTRY_BYTES;
            }
            EntryRef::Occupied(mut entry) => *entry.get_mut() += weight,
            EntryRef::Vacant(entry) => {
                entry.insert_with_key(row.into(), weight);
                self.bytes += row.len() + ENTRY_BYTES;
            }
        }
    }

    fn emit(&self, mut change: Change, out: &mut Output) {
        if self.shown != Clock::UNSET {
            change.columns.push(now_column(self.shown, change.len));
            out.push(change);
        }
    }

    fn emit_all(&self, sign: i64, out: &mut Output) {
        for change in changes_of(self.rows.iter().map(|(row, weight)| (&**row, weight * sign)), &self.types) {
            self.emit(change, out);
        }
    }
}

impl Operator for WithClock {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let encoder = Encoder::new(&change.columns);
        let mut row = Vec::new();
        for index in 0..change.len {
            row.clear();
            encoder.write(index, &mut row);
            self.add(&row, change.weight(index));
        }
        self.emit(change.clone(), out);
    }

    fn is_due(&self, clock: Clock) -> bool {
        clock.now != self.shown
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        self.emit_all(-1, out);
        self.shown = clock.now;
        self.emit_all(1, out);
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }

    fn layout(&self) -> String {
        format!("clock ({})", layout_of(self.types.iter()))
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.journal)
    }

    fn note_all(&mut self) {
        for (row, weight) in &self.rows {
            self.journal.note(*weight, |out| out.extend_from_slice(row));
        }
    }

    fn restore(&mut self, saved: &Saved, clock: Clock) -> Result<(), DamagedState> {
        self.shown = clock.now;
        saved.each(|row, weight| {
            self.add(row.rest(), weight);
            Ok(())
        })
    }

    fn clear(&mut self) {
        *self = Self::new(self.types.clone());
    }

    fn describe(&self) -> String {
        "Evaluate again at each tick of now()".into()
    }
}
