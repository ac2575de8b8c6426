//! The groups in the middle of a long window, such as the minutes of a month's history, held as chunks of their records.
//!
//! A checkpoint moves those to disk. They are read again when a late row comes for one of them, and when they are about
//! to leave the window. Chunks are joined as they age and halved as they near the end, so they are few.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_decode::record::put_integer;

use super::records::{COLD, leave_of, note_whole};
use super::{ALWAYS, Aggregate};
use crate::data::row::EncodedRows;
use crate::state::chunk::Chunk;
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::{Saved, SavedRecord};

/// How many slices of time are frozen together. Twice as many stay as they are at the old end of the window.
pub const SLICES: usize = 8;
/// As many stay at the new end, and with each late row twice as many, up to this.
const MOST_WARM_SLICES: usize = 256;
/// Larger chunks are not joined, and one with more records is halved before any of it is thawed.
const JOINED_BYTES: usize = 128 << 10;
const THAWED_RECORDS: usize = SLICES;

pub struct ColdGroups {
    /// When the first and the last of them leave the window.
    pub leaves: RangeInclusive<Micros>,
    /// Those of their slices. Each group has one, from which its total and its result follow.
    pub records: Arc<Chunk>,
}

impl ColdGroups {
    fn new(records: EncodedRows) -> Option<Self> {
        let leaves = || records.iter().map(|(record, _)| leave_of(record));
        Some(Self { leaves: leaves().min()?..=leaves().max()?, records: Chunk::new(records) })
    }

    pub fn save(&self, saved: &mut Saved) {
        saved.record(1, |out| {
            for number in [COLD, *self.leaves.start(), *self.leaves.end()] {
                put_integer(number, out);
            }
        });
        saved.share(&self.records);
    }
}

impl Aggregate {
    pub(super) fn can_freeze(&self) -> bool {
        self.grouping.leaves_by_key && self.late_span.is_none()
    }

    pub(super) fn add_cold(&mut self, cold: ColdGroups) -> usize {
        let place = self.cold.partition_point(|other| other.leaves.start() < cold.leaves.start());
        self.cold.insert(place, cold);
        place
    }

    /// Call it only while every group has given its result, and is closed.
    pub(super) fn freeze(&mut self) -> Result<(), DamagedState> {
        while self.slices.len() >= 3 * SLICES + self.warm_slices && self.can_freeze() {
            let mut noted = Journal::Once(Box::default());
            for span in self.slices.keys().copied().skip(2 * SLICES).take(SLICES).collect::<Vec<_>>() {
                for (id, part) in self.slices.remove(&span).unwrap_or_default() {
                    note_whole(&mut noted, &self.groups[id as usize], span, &part, 1);
                    self.drop_part(id, span, &part);
                    self.remove(id);
                }
            }
            let mut records = EncodedRows::default();
            noted.save().each(|record, weight| {
                records.push(record.rest(), weight);
                Ok(())
            })?;
            if let Some(cold) = ColdGroups::new(records) {
                let place = self.add_cold(cold);
                self.join_with_older(place)?;
            }
        }
        Ok(())
    }

    fn join_with_older(&mut self, mut place: usize) -> Result<(), DamagedState> {
        while let [.., older, newer] = &self.cold[..=place]
            && older.records.len <= newer.records.len
            && older.records.bytes + newer.records.bytes <= 2 * JOINED_BYTES
        {
            let both = [older.records.encoded()?, newer.records.encoded()?];
            let records = Chunk::new(both.iter().flat_map(|records| records.iter()).collect());
            let leaves = *older.leaves.start()..=*older.leaves.end().max(newer.leaves.end());
            self.cold.remove(place);
            place -= 1;
            self.cold[place] = ColdGroups { leaves, records };
        }
        Ok(())
    }

    /// Makes ordinary groups of those that leave at these times, and perhaps of a few around them. Says whether there
    /// were any. An error is kept for [`Self::damage`].
    pub(super) fn thaw(&mut self, times: RangeInclusive<Micros>) -> bool {
        let is_wanted = |cold: &ColdGroups| cold.leaves.start() <= times.end() && times.start() <= cold.leaves.end();
        let mut has_thawed = false;
        while let Some(place) = self.cold.iter().position(is_wanted) {
            let cold = self.cold.remove(place);
            let is_all_wanted = times.contains(cold.leaves.start()) && times.contains(cold.leaves.end());
            let is_whole = is_all_wanted || cold.records.len <= THAWED_RECORDS;
            if let Err(damage) = if is_whole { self.read_cold(&cold) } else { self.halve(&cold) } {
                self.damage = Some(damage);
            }
            has_thawed = true;
        }
        has_thawed
    }

    pub(super) fn thaw_all(&mut self) {
        self.thaw(Micros::MIN..=Micros::MAX);
    }

    pub(super) fn thaw_for_late_row(&mut self, leave: Micros) {
        if self.thaw(leave..=leave) {
            self.warm_slices = MOST_WARM_SLICES.min(2 * self.warm_slices);
        }
    }

    fn halve(&mut self, cold: &ColdGroups) -> Result<(), DamagedState> {
        let middle = cold.leaves.start().saturating_add_unsigned(cold.leaves.end().abs_diff(*cold.leaves.start()) / 2);
        let records = cold.records.encoded()?;
        for is_later in [false, true] {
            let half = records.iter().filter(|(record, _)| (leave_of(record) > middle) == is_later);
            if let Some(half) = ColdGroups::new(half.collect()) {
                self.add_cold(half);
            }
        }
        Ok(())
    }

    fn read_cold(&mut self, cold: &ColdGroups) -> Result<(), DamagedState> {
        let dirty_before = self.dirty.len();
        let mut leaves = BTreeSet::new();
        for (record, weight) in cold.records.encoded()?.iter() {
            leaves.insert(leave_of(record));
            self.read_record(SavedRecord::new(record), weight)?;
        }
        for leave in leaves {
            self.merge_slice((leave, ALWAYS.1), 1);
        }
        for id in &self.dirty[dirty_before..] {
            let group = &mut self.groups[*id as usize];
            self.bytes -= group.bytes();
            group.emitted = group.total.results(&self.grouping.calls).ok().filter(|_| group.total.rows > 0);
            self.bytes += group.bytes();
        }
        self.mark_clean(dirty_before);
        Ok(())
    }
}
