//! An aggregate in a checkpoint: a record for the total of each group, and then one for each of its slices.

use stipule_decode::Micros;
use stipule_decode::record::{put_bytes, put_integer};

use super::group::Partial;
use super::{ALWAYS, Aggregate, Span};
use crate::operator::Clock;
use crate::state::saved::{DamagedState, Saved};

impl Aggregate {
    pub(super) fn records(&self) -> Saved {
        let mut saved = Saved::default();
        for group in self.index.iter().map(|id| &self.groups[*id as usize]) {
            saved.record(group.total.rows, |out| {
                put_bytes(&group.key, out);
                put_integer(ALWAYS.0, out);
                put_integer(ALWAYS.1, out);
                put_integer(group.closes_at.unwrap_or(Micros::MAX), out);
                put_integer(group.emitted.is_some(), out);
                put_bytes(group.emitted.as_deref().unwrap_or_default(), out);
                group.total.save(out);
            });
        }
        for (span, slice) in &self.slices {
            for (id, part) in slice {
                saved.record(part.rows, |out| {
                    put_bytes(&self.groups[*id as usize].key, out);
                    put_integer(span.0, out);
                    put_integer(span.1, out);
                    part.save(out);
                });
            }
        }
        saved
    }

    pub(super) fn read_records(&mut self, saved: &Saved, clock: Clock) -> Result<(), DamagedState> {
        let grouping = self.grouping.clone();
        saved.each(|mut record, rows| {
            let key = record.bytes()?;
            let span: Span = (record.integer()?, record.integer()?);
            if span == ALWAYS {
                let closes_at = Some(record.integer()?).filter(|at| *at != Micros::MAX);
                let id = self.touch(key, || closes_at);
                let group = &mut self.groups[id as usize];
                self.bytes -= group.bytes();
                let present = record.integer::<u8>()? == 1;
                let row = record.bytes()?;
                group.emitted = present.then(|| row.into());
                group.total.restore(&grouping.calls, rows, &mut record)?;
                self.bytes += group.bytes();
            } else {
                let id = self.touch(key, || None);
                let mut part = Partial::new(&grouping.calls, grouping.input_retracts);
                part.restore(&grouping.calls, rows, &mut record)?;
                self.bytes += part.bytes();
                self.groups[id as usize].slices += 1;
                self.slices.entry(span).or_default().insert(id, part);
                if span.1 > clock.now {
                    self.entering.insert((span.1, span.0));
                }
            }
            Ok(())
        })?;
        for id in self.dirty.drain(..) {
            self.groups[id as usize].dirty = false;
        }
        Ok(())
    }
}
