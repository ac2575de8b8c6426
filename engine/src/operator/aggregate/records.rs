//! An aggregate in a checkpoint: a record for the total of each group, and then one for each of its slices.

use stipule_decode::Micros;
use stipule_decode::record::{put_bytes, put_integer};

use super::group::{Group, Partial};
use super::{ALWAYS, Aggregate, Span};
use crate::data::row::EncodedRows;
use crate::state::saved::{DamagedState, SavedRecord};

/// In place of the time at which a slice enters, it marks the record that starts a chunk of cold groups.
pub const COLD: Micros = Micros::MAX;

pub fn write_span(key: &[u8], (leave, enter): Span, out: &mut Vec<u8>) {
    put_bytes(key, out);
    put_integer(leave, out);
    put_integer(enter, out);
}

pub fn read_span<'a>(record: &mut SavedRecord<'a>) -> Result<(&'a [u8], Span), DamagedState> {
    Ok((record.bytes()?, (record.integer()?, record.integer()?)))
}

pub fn write_group(group: &Group, out: &mut Vec<u8>) {
    write_span(&group.key, ALWAYS, out);
    put_integer(group.closes_at.unwrap_or(Micros::MAX), out);
    put_integer(group.emitted.is_some(), out);
    put_bytes(group.emitted.as_deref().unwrap_or_default(), out);
    group.total.save(out);
}

pub fn write_slice(group: &Group, span: Span, part: &Partial, out: &mut Vec<u8>) {
    write_span(&group.key, span, out);
    part.save(out);
}

impl Aggregate {
    /// Adds groups that it does not have, and their slices.
    pub(super) fn read_records(&mut self, records: &EncodedRows, now: Micros) -> Result<(), DamagedState> {
        let grouping = self.grouping.clone();
        let dirty_before = self.dirty.len();
        for (record, rows) in records.iter() {
            let mut record = SavedRecord::new(record);
            match read_span(&mut record)? {
                (_, (_, COLD)) => {}
                (key, ALWAYS) => {
                    let closes_at = Some(record.integer()?).filter(|at| *at != Micros::MAX);
                    let id = self.touch(key, || closes_at);
                    let group = &mut self.groups[id as usize];
                    self.bytes -= group.bytes();
                    let present = record.integer::<u8>()? == 1;
                    let row = record.bytes()?;
                    group.emitted = present.then(|| row.into());
                    group.total.restore(&grouping.calls, rows, &mut record)?;
                    self.bytes += group.bytes();
                }
                (key, span) => {
                    let id = self.touch(key, || None);
                    let mut part = Partial::new(&grouping.calls, grouping.input_retracts);
                    part.restore(&grouping.calls, rows, &mut record)?;
                    self.bytes += part.bytes();
                    self.groups[id as usize].slices += 1;
                    self.slices.entry(span).or_default().insert(id, part);
                    if span.1 > now {
                        self.entering.insert((span.1, span.0));
                    }
                }
            }
        }
        self.mark_clean(dirty_before);
        Ok(())
    }

    /// The groups that were marked from this place on have not changed after all.
    pub(super) fn mark_clean(&mut self, from: usize) {
        for id in self.dirty.drain(from..) {
            self.groups[id as usize].dirty = false;
        }
    }
}
