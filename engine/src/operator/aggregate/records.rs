//! An aggregate as records: one for the total of each group, one for each of its slices, and one for each value that
//! those hold. They can be read in any order.
//!
//! A part is *opened* before it changes, which takes its record out of the journal. Closing it puts the new one in.

use stipule_decode::Micros;
use stipule_decode::record::{put_bytes, put_integer};

use super::accumulator::Accumulator;
use super::group::{Group, Partial};
use super::multiset::Value;
use super::{ALWAYS, Aggregate, Span};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::SavedRecord;

/// In place of the length of a key, these start the record of a value, and the one before a chunk of cold groups.
const VALUE: i64 = -1;
pub const COLD: i64 = -2;

fn write_span(key: &[u8], (leave, enter): Span, out: &mut Vec<u8>) {
    put_bytes(key, out);
    put_integer(leave, out);
    put_integer(enter, out);
}

fn read_span<'a>(record: &mut SavedRecord<'a>) -> Result<(&'a [u8], Span), DamagedState> {
    Ok((record.bytes()?, (record.integer()?, record.integer()?)))
}

/// When the rows of a slice leave the window, given any record of it.
pub fn leave_of(record: &[u8]) -> Micros {
    let mut record = SavedRecord::new(record);
    record.take_tag(VALUE);
    read_span(&mut record).map_or(ALWAYS.0, |(_, (leave, _))| leave)
}

/// The span of a total is [`ALWAYS`].
fn note_part(journal: &mut Journal, group: &Group, span: Span, part: &Partial, sign: i64) {
    journal.note(sign, |out| {
        write_span(&group.key, span, out);
        if span == ALWAYS {
            put_integer(group.closes_at.unwrap_or(Micros::MAX), out);
            put_integer(group.emitted.is_some(), out);
            put_bytes(group.emitted.as_deref().unwrap_or_default(), out);
        }
        part.save(out);
    });
}

fn note_value(journal: &mut Journal, key: &[u8], span: Span, call: usize, value: &Value, weight: i64) {
    journal.note(weight, |out| {
        put_integer(VALUE, out);
        write_span(key, span, out);
        put_integer(call as u64, out);
        value.save(out);
    });
}

/// Notes a part that is closed, with its values.
pub fn note_whole(journal: &mut Journal, group: &Group, span: Span, part: &Partial, sign: i64) {
    note_part(journal, group, span, part, sign);
    for (call, accumulator) in part.accumulators.iter().enumerate() {
        for (value, count) in accumulator.values() {
            note_value(journal, &group.key, span, call, value, count * sign);
        }
    }
}

impl Partial {
    fn open(&mut self) {
        self.is_open = true;
        for multiset in self.accumulators.iter_mut().filter_map(Accumulator::multiset_mut) {
            multiset.changes = Some(Vec::new());
        }
    }

    /// Notes how its values have changed. Says whether it was open.
    fn close(&mut self, journal: &mut Journal, key: &[u8], span: Span) -> bool {
        for (call, accumulator) in self.accumulators.iter_mut().enumerate() {
            for (value, weight) in
                accumulator.multiset_mut().and_then(|values| values.changes.take()).unwrap_or_default()
            {
                note_value(journal, key, span, call, &value, weight);
            }
        }
        std::mem::take(&mut self.is_open)
    }
}

impl Aggregate {
    /// Call it before the total or the result of a group changes. One that `is_new` has no record yet.
    #[inline]
    pub(super) fn open_total(&mut self, id: u32, is_new: bool) {
        let group = &mut self.groups[id as usize];
        if self.journal.is_on() && !group.total.is_open {
            if !is_new {
                note_part(&mut self.journal, group, ALWAYS, &group.total, -1);
            }
            group.total.open();
            self.opened.push((id, ALWAYS));
        }
    }

    /// Finds or makes the part of a group in a slice, which is about to change.
    #[inline]
    pub(super) fn open_slice(&mut self, id: u32, span: Span) {
        let group = &mut self.groups[id as usize];
        let mut is_new = false;
        let part = self.slices.entry(span).or_default().entry(id).or_insert_with(|| {
            is_new = true;
            Partial::new(&self.grouping.calls, self.grouping.input_retracts)
        });
        if is_new {
            group.slices += 1;
            self.bytes += part.bytes();
        }
        if self.journal.is_on() && !part.is_open {
            if !is_new {
                note_part(&mut self.journal, group, span, part, -1);
            }
            part.open();
            self.opened.push((id, span));
        }
    }

    pub(super) fn close_all(&mut self) {
        self.rows_since_closing = 0;
        for (id, span) in std::mem::take(&mut self.opened) {
            let group = &mut self.groups[id as usize];
            if span == ALWAYS {
                if group.total.close(&mut self.journal, &group.key, span) {
                    note_part(&mut self.journal, group, span, &group.total, 1);
                }
            } else if let Some(part) = self.slices.get_mut(&span).and_then(|slice| slice.get_mut(&id))
                && part.close(&mut self.journal, &group.key, span)
            {
                note_part(&mut self.journal, group, span, part, 1);
            }
        }
    }

    /// Before a change that is too rare to be followed. The engine starts the journal again.
    pub(super) fn stop_journal(&mut self) {
        self.close_all();
        self.journal = Journal::Off;
    }

    /// Takes one record. Every group that it makes or changes is marked.
    pub(super) fn read_record(&mut self, mut record: SavedRecord<'_>, weight: i64) -> Result<(), DamagedState> {
        let grouping = self.grouping.clone();
        let is_value = record.take_tag(VALUE);
        let (key, span) = read_span(&mut record)?;
        let id = self.touch(key, || None);
        self.open_total(id, false);
        if span != ALWAYS {
            self.open_slice(id, span);
        }
        let group = &mut self.groups[id as usize];
        let mut slice = self.slices.get_mut(&span).and_then(|slice| slice.get_mut(&id));
        self.bytes -= group.bytes() + slice.as_deref().map_or(0, Partial::bytes);
        if span == ALWAYS && !is_value {
            group.closes_at = Some(record.integer()?).filter(|at| *at != Micros::MAX);
            self.closing.extend(group.closes_at.map(|at| (at, id)));
            let present = record.integer::<u8>()? == 1;
            let row = record.bytes()?;
            group.emitted = present.then(|| row.into());
        }
        let part = slice.as_deref_mut().unwrap_or(&mut group.total);
        if is_value {
            let call: usize = record.integer()?;
            let accumulator = part.accumulators.get_mut(call).ok_or(DamagedState::Layout)?;
            accumulator.add(&grouping.calls[call], &Value::restore(&mut record)?, 0.0, weight);
        } else {
            part.restore(&grouping.calls, weight, &mut record)?;
        }
        self.bytes += group.bytes() + slice.as_deref().map_or(0, Partial::bytes);
        Ok(())
    }

    /// The groups that were marked from this place on have not changed after all.
    pub(super) fn mark_clean(&mut self, from: usize) {
        for id in self.dirty.drain(from..) {
            self.groups[id as usize].dirty = false;
        }
    }
}
