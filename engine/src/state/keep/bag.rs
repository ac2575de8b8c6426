//! All rows of a relation that retracts.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::DataType;
use stipule_decode::Micros;

use crate::data::change::Change;
use crate::data::row::{Emitter, EncodedRows, Encoder, changes_of};
use crate::state::error::{DamagedState, SegmentError};
use crate::state::runs::{MergedRows, Run, SortedRuns};
use crate::state::saved::Saved;

/// Whoever follows the relation is cut off if more runs than this come between two snapshots.
const RECENT_RUNS: usize = 256;
/// A scan gives about this much at a time.
const SCAN_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub(crate) struct Bag {
    pub rows: SortedRuns,
    /// The last runs as they came, and how many have ever come.
    recent: VecDeque<Arc<Run>>,
    version: u64,
    len: i64,
}

impl Bag {
    pub fn push(&mut self, change: &Change) {
        let encoder = Encoder::new(&change.columns);
        for row in 0..change.len {
            self.len += change.weight(row);
            if let Some(run) = self.rows.push(change.weight(row), |out| encoder.write(row, out)) {
                self.note(run);
            }
        }
    }

    /// Makes what has come visible.
    pub fn seal(&mut self) {
        if let Some(run) = self.rows.seal() {
            self.note(run);
        }
    }

    fn note(&mut self, run: Arc<Run>) {
        if self.recent.len() == RECENT_RUNS {
            self.recent.pop_front();
        }
        self.recent.push_back(run);
        self.version += 1;
    }

    /// A snapshot has them, so the next one needs only those that follow.
    pub fn forget_recent(&mut self) {
        self.recent = VecDeque::new();
    }

    /// Its rows, a part at a time. It may leave out those that are before a time in a column.
    pub fn scan(
        &self,
        types: Arc<[DataType]>,
        bounds: &[(usize, Micros)],
    ) -> Result<impl Iterator<Item = Result<Change, SegmentError>> + use<>, SegmentError> {
        let time = self.rows.target.time.clone();
        let own = bounds.iter().filter(|(column, _)| time.as_ref().is_some_and(|time| time.column() == *column));
        let since = own.map(|(_, since)| *since).max();
        let mut rows = MergedRows::since(self.rows.runs(), since.unwrap_or(Micros::MIN))?;
        let bound = time.zip(since);
        let mut next_part = move || {
            let mut emitter = Emitter::new(&types);
            let mut bytes = 0;
            while bytes < SCAN_BYTES
                && let Some((row, weight)) = rows.next_row()?
            {
                if bound.as_ref().is_none_or(|(time, since)| time.of(row) >= *since) {
                    emitter.push(&[row], weight);
                    bytes += row.len() + 1;
                }
            }
            Ok(emitter.finish())
        };
        let mut part = Vec::new().into_iter();
        Ok(std::iter::from_fn(move || {
            if part.len() == 0 {
                match next_part() {
                    Ok(next) => part = next.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            part.next().map(Ok)
        }))
    }

    /// The changes that would leave it holding exactly these rows.
    pub fn changes_to(&mut self, rows: &[Change], types: &Arc<[DataType]>) -> Result<Vec<Change>, SegmentError> {
        self.seal();
        let mut parts: Vec<_> = rows.iter().map(EncodedRows::of).collect();
        let mut held = MergedRows::of(self.rows.runs())?;
        while let Some((row, weight)) = held.next_row()? {
            EncodedRows::open(&mut parts).push(row, -weight);
        }
        Ok(changes_of(EncodedRows::consolidate(&parts), types))
    }

    pub fn changes_since(&self, earlier: &Self, types: &Arc<[DataType]>) -> Option<Vec<Change>> {
        let new = usize::try_from(self.version.checked_sub(earlier.version)?).ok()?;
        let mut rows = MergedRows::of(self.recent.range(self.recent.len().checked_sub(new)?..)).ok()?;
        let mut retracted = Emitter::new(types);
        let mut inserted = Emitter::new(types);
        while let Some((row, weight)) = rows.next_row().ok()? {
            let emitter = if weight < 0 { &mut retracted } else { &mut inserted };
            emitter.push(&[row], weight);
        }
        Some([retracted.finish(), inserted.finish()].concat())
    }

    pub fn len(&self) -> usize {
        self.len.max(0) as usize
    }

    /// It shares the runs, and reads only records that are in none.
    pub fn restore(&mut self, saved: &Saved) -> Result<(), DamagedState> {
        for run in &saved.runs {
            self.rows.add(run.clone());
            self.len += run.weight;
        }
        let others = Saved { parts: saved.parts.clone(), ..Saved::default() };
        others.each(|row, weight| {
            self.rows.push(weight, |out| out.extend_from_slice(row.rest()));
            self.len += weight;
            Ok(())
        })?;
        self.rows.seal();
        Ok(())
    }
}
