//! The groups in the middle of a long window, such as the minutes of a month's history, held as their saved records.
//!
//! Those take a tenth of the memory, and a checkpoint writes them once. They are read again when a late row comes for
//! one of them, and when they are about to leave the window.

use std::ops::RangeInclusive;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_decode::record::put_integer;

use super::Aggregate;
use super::records::{COLD, read_span, write_group, write_slice, write_span};
use crate::data::row::EncodedRows;
use crate::state::saved::SavedRecord;

/// How many slices of time are frozen together. As many stay as they are at each end of the window.
const SLICES: usize = 128;

pub struct ColdGroups {
    /// When the first and the last of them leave the window.
    pub leaves: RangeInclusive<Micros>,
    pub records: Arc<EncodedRows>,
}

impl ColdGroups {
    /// If these are the records of cold groups.
    pub fn of(records: &Arc<EncodedRows>) -> Option<Self> {
        let mut first = SavedRecord::new(records.iter().next()?.0);
        let (_, (start, COLD)) = read_span(&mut first).ok()? else { return None };
        Some(Self { leaves: start..=first.integer().ok()?, records: records.clone() })
    }
}

impl Aggregate {
    pub(super) fn can_freeze(&self) -> bool {
        self.grouping.leaves_by_key && self.late_span.is_none()
    }

    pub(super) fn add_cold(&mut self, cold: ColdGroups) {
        self.bytes += cold.records.bytes();
        let place = self.cold.partition_point(|other| other.leaves.start() < cold.leaves.start());
        self.cold.insert(place, cold);
    }

    /// Call it only while every group has given its result.
    pub(super) fn freeze(&mut self) {
        while self.slices.len() >= 3 * SLICES && self.can_freeze() {
            let spans: Vec<_> = self.slices.keys().copied().skip(SLICES).take(SLICES).collect();
            let leaves = spans[0].0..=spans[SLICES - 1].0;
            let mut records = EncodedRows::default();
            records.push_with(0, |out| {
                write_span(&[], (*leaves.start(), COLD), out);
                put_integer(*leaves.end(), out);
            });
            for span in spans {
                for (id, part) in self.slices.remove(&span).unwrap_or_default() {
                    let group = &self.groups[id as usize];
                    records.push_with(group.total.rows, |out| write_group(group, out));
                    records.push_with(part.rows, |out| write_slice(group, span, &part, out));
                    self.bytes -= part.bytes();
                    self.remove(id);
                }
            }
            records.shrink();
            self.add_cold(ColdGroups { leaves, records: Arc::new(records) });
        }
    }

    /// Makes ordinary groups of those in each chunk whose times of leaving are `wanted`.
    pub(super) fn thaw(&mut self, wanted: impl Fn(&RangeInclusive<Micros>) -> bool) {
        for cold in self.cold.extract_if(.., |cold| wanted(&cold.leaves)).collect::<Vec<_>>() {
            self.bytes -= cold.records.bytes();
            self.read_records(&cold.records, Micros::MAX).expect("an aggregate of this layout wrote them");
        }
    }
}
