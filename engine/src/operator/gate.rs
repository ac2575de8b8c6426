//! A filter against `now()`: rows wait in it for the clock to let them in or take them out.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::datatypes::DataType;
use stipule_decode::Micros;
use stipule_decode::record::put_integer;

use super::bound::Bound;
use super::{Clock, ENTRY_BYTES, Operator, Output, integers};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Emitter, EncodedRows, Encoder};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::Saved;

/// Its input has the row's time as a last column, which its output lacks.
pub(crate) struct Gate {
    bound: Bound,
    types: Arc<[DataType]>,
    /// The rows that have not crossed, by their key.
    waiting: BTreeMap<Micros, WaitingRows>,
    bytes: usize,
    journal: Journal,
}

#[derive(Default)]
struct WaitingRows {
    chunks: Vec<EncodedRows>,
    len: usize,
    retractions: usize,
}

impl WaitingRows {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.chunks.iter().map(|chunk| size_of::<EncodedRows>() + chunk.bytes()).sum::<usize>()
    }

    fn push(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        EncodedRows::open(&mut self.chunks).push_with(weight, write);
        self.len += 1;
        self.retractions += usize::from(weight < 0);
    }

    fn note(&self, key: Micros, sign: i64, journal: &mut Journal) {
        for (row, weight) in self.chunks.iter().flat_map(EncodedRows::iter) {
            journal.note(weight * sign, |out| {
                put_integer(key, out);
                out.extend_from_slice(row);
            });
        }
    }

    /// Lets retractions cancel their rows, which keeps a row that is updated often from piling up.
    fn consolidate(&mut self) {
        let old = std::mem::take(self);
        for (row, weight) in EncodedRows::consolidate(&old.chunks) {
            self.push(weight, |out| out.extend_from_slice(row));
        }
        self.retractions = 0;
    }
}

impl Gate {
    pub fn new(bound: Bound, types: Arc<[DataType]>) -> Self {
        Self { bound, types, waiting: BTreeMap::new(), bytes: 0, journal: Journal::Off }
    }

    fn hold(&mut self, key: Micros, weight: i64, write: impl Fn(&mut Vec<u8>)) {
        self.journal.note(weight, |out| {
            put_integer(key, out);
            write(out);
        });
        let waiting = self.waiting.entry(key).or_default();
        self.bytes -= if waiting.chunks.is_empty() { 0 } else { waiting.bytes() };
        waiting.push(weight, write);
        if waiting.retractions * 3 >= waiting.len {
            waiting.consolidate();
        }
        if waiting.chunks.is_empty() {
            self.waiting.remove(&key);
        } else {
            self.bytes += waiting.bytes();
        }
    }
}

impl Operator for Gate {
    fn push(&mut self, _port: usize, change: &Change, clock: Clock, out: &mut Output) {
        let columns = &change.columns[..self.types.len()];
        let time = &change.columns[self.types.len()];
        let Some(times) = integers(time) else { return };
        let encoder = Encoder::new(columns);
        let level = self.bound.level(clock);
        let mut passing = vec![false; change.len];
        for row in (0..change.len).filter(|row| time.is_valid(*row)) {
            let key = self.bound.key(times[row]);
            passing[row] = (key > level) == self.bound.until;
            if key > level {
                self.hold(key, change.weight(row), |out| encoder.write(row, out));
            }
        }
        out.push(change.with_columns(columns.to_vec()).filter(&BooleanArray::from(passing)));
    }

    fn is_due(&self, clock: Clock) -> bool {
        self.waiting.first_key_value().is_some_and(|(key, _)| *key <= self.bound.level(clock))
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        let level = self.bound.level(clock);
        let sign = if self.bound.until { -1 } else { 1 };
        let mut emitter = Emitter::new(&self.types);
        while let Some(entry) = self.waiting.first_entry().filter(|entry| *entry.key() <= level) {
            let (key, mut waiting) = entry.remove_entry();
            self.bytes -= waiting.bytes();
            if waiting.retractions > 0 {
                waiting.consolidate();
            }
            waiting.note(key, -1, &mut self.journal);
            emitter.push_all(waiting.chunks.iter().flat_map(EncodedRows::iter), sign);
        }
        out.changes.extend(emitter.finish());
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }

    fn layout(&self) -> String {
        format!("gate {} ({})", self.bound.layout(), layout_of(self.types.iter()))
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.journal)
    }

    fn note_all(&mut self) {
        for (key, waiting) in &self.waiting {
            waiting.note(*key, 1, &mut self.journal);
        }
    }

    fn take_over(&mut self, earlier: &mut dyn Any) -> bool {
        let Some(earlier) = earlier.downcast_mut::<Self>() else { return false };
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.bound, &mut earlier.bound);
        std::mem::swap(&mut self.types, &mut earlier.types);
        true
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        saved.each(|mut record, weight| {
            let key = record.integer()?;
            self.hold(key, weight, |out| out.extend_from_slice(record.rest()));
            Ok(())
        })
    }

    fn clear(&mut self) {
        *self = Self::new(self.bound.clone(), self.types.clone());
    }

    fn reach(&self, now: Micros) -> Option<Micros> {
        self.bound.reach(now)
    }

    fn describe(&self) -> String {
        format!("Sliding filter {}", self.bound.text)
    }
}
