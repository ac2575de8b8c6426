//! Keeps a store small: writes full memtables, merges segments, and drops those that have expired.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use stipule_decode::Micros;

use super::memtable::Memtable;
use super::merge::{RunningMerge, each_newest, merge};
use super::segment::Segment;
use super::{KeyRun, KeyStore, SavedKeys, TimeRange};
use crate::state::error::SegmentError;
use crate::state::storage::due_for_merging;

/// Less is written at once, since it needs no file and takes under a millisecond. More gets a thread.
const IN_PLACE_BYTES: usize = 192 << 10;

/// Asking one more filter costs a key far less than one more merge does.
const GROWTH: u64 = 15;

/// With more, runs are merged whatever time they span. Only times far in the future lead to that.
const MANY_RUNS: usize = 64;

impl KeyStore {
    pub(super) fn freeze(&mut self) {
        if self.memtable.len() > 0 {
            let table = std::mem::replace(&mut self.memtable, Memtable::new(&self.storage));
            self.runs.push(KeyRun::frozen(table, self.hasher, self.storage.clone()));
        }
    }

    /// Whether work of this size is done on the calling thread.
    fn works_in_place(&self, bytes: usize) -> bool {
        !self.storage.has_disk() || bytes < self.storage.scaled(IN_PLACE_BYTES)
    }

    /// Freezes the memtable and has it written. What cannot be written stays in memory, and is tried again next time.
    pub(super) fn write_memtable(&mut self) {
        // Waiting for the ones before bounds the memory, where keys come faster than they can be written.
        if let Some(SegmentError::Unwritable(error)) = self.runs.iter().find_map(|run| run.segment().err()) {
            self.storage.report_unwritable(&error);
        }
        self.take_written();
        let bytes = self.memtable.needed_bytes();
        self.freeze();
        let Some(run @ KeyRun::Frozen(frozen)) = self.runs.last() else { return };
        if bytes >= self.memtable_bytes {
            self.memtable.reserve_like(&frozen.table);
        }
        self.start_writing(run);
        self.size_memtable();
    }

    /// Whoever next needs the segment meets any error again, or writes it if there was no thread.
    pub(super) fn start_writing(&self, run: &KeyRun) {
        let KeyRun::Frozen(frozen) = run else { return };
        let run = run.clone();
        if !self.works_in_place(frozen.table.needed_bytes()) {
            _ = std::thread::Builder::new().name("segment".into()).spawn(move || _ = run.segment());
        } else if !frozen.is_being_written() {
            _ = run.segment();
        }
    }

    fn take_written(&mut self) {
        for run in &mut self.runs {
            if let Some(segment) = run.written() {
                *run = KeyRun::Sorted(segment);
                self.may_merge = true;
            }
        }
    }

    /// Takes on what other threads have finished, and starts the merges that are due.
    pub(super) fn keep_up(&mut self) -> Result<(), SegmentError> {
        self.memtable.update_charge();
        if self.storage.spare_bytes() == 0 && self.memtable.needed_bytes() >= self.memtable_bytes / 16 {
            self.write_memtable();
        }
        self.take_written();
        for segment in self.over_share() {
            segment.shrink_to_share();
        }
        for mut finished in self.merges.extract_if(.., |merge| merge.is_finished()).collect::<Vec<_>>() {
            if let Some(result) = finished.take_result() {
                self.replace(&finished.inputs, result)?;
            }
        }
        while std::mem::take(&mut self.may_merge)
            && let Some(range) = self.next_merge()
        {
            // Only then is there no older value that a deleted key must hide.
            let drops_deleted = self.is_table && range.start == 0;
            let inputs: Vec<_> = self.runs[range].iter().filter_map(KeyRun::sorted).cloned().collect();
            if self.works_in_place(inputs.iter().map(|input| input.summary.data_bytes as usize).sum()) {
                let merged = merge(&inputs, drops_deleted, self.hasher, &self.storage, &AtomicBool::new(false));
                self.replace(&inputs, merged)?;
            } else {
                match RunningMerge::start(inputs, drops_deleted, self.hasher, self.storage.clone()) {
                    Ok(merge) => {
                        self.merges.push(merge);
                        self.may_merge = true;
                    }
                    Err(error) => tracing::warn!("segments are not merged, since no thread can be started: {error}"),
                }
            }
        }
        Ok(())
    }

    /// The segments whose filters must shrink, because the budget is used up.
    fn over_share(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let runs = if self.storage.spare_bytes() == 0 { &self.runs[..] } else { &[] };
        runs.iter().filter_map(KeyRun::sorted).filter(|segment| segment.is_over_share())
    }

    fn is_merging(&self, run: &KeyRun) -> bool {
        let is_input = |segment| self.merges.iter().flat_map(|merge| &merge.inputs).any(|it| Arc::ptr_eq(it, segment));
        run.sorted().is_some_and(is_input)
    }

    fn next_merge(&self) -> Option<Range<usize>> {
        let size = |run: &KeyRun| Some(run.sorted().filter(|_| !self.is_merging(run))?.summary.data_bytes);
        // A segment stays until its newest entry has expired, so it must not span much of the lifetime.
        let is_brief = |range: Range<usize>| {
            let times = self.runs[range].iter().map(KeyRun::times).fold(TimeRange::EMPTY, TimeRange::with);
            self.lifetime.is_none_or(|lifetime| times.newest.saturating_sub(times.oldest) <= lifetime / 2)
        };
        let sizes: Vec<_> = self.runs.iter().map(size).collect();
        // Where nothing expires, only a merge that takes the oldest run gets rid of outdated entries.
        let ready = sizes.iter().take_while(|size| size.is_some()).count();
        let keys: u64 = self.runs.iter().filter_map(KeyRun::sorted).map(|segment| segment.summary.keys).sum();
        if self.lifetime.is_none() && self.merges.is_empty() && ready > 1 && self.outdated * 2 > keys {
            return Some(0..ready);
        }
        due_for_merging(&sizes, GROWTH, |range| self.runs.len() > MANY_RUNS || is_brief(range))
    }

    /// A merge that could not be written leaves its inputs, and is tried again when there is another run.
    fn replace(&mut self, inputs: &[Arc<Segment>], merged: Result<Segment, SegmentError>) -> Result<(), SegmentError> {
        let merged = match merged {
            Ok(merged) => Arc::new(merged),
            Err(error @ SegmentError::Unwritable(_)) => {
                tracing::warn!("segments are not merged: {error}");
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let is_first = |run: &KeyRun| run.sorted().is_some_and(|segment| Arc::ptr_eq(segment, &inputs[0]));
        if let Some(first) = self.runs.iter().position(is_first) {
            let dropped = inputs.iter().map(|input| input.summary.keys).sum::<u64>() - merged.summary.keys;
            self.outdated = if first == 0 { 0 } else { self.outdated.saturating_sub(dropped) };
            self.runs.splice(first..first + inputs.len(), [KeyRun::Sorted(merged)]);
        }
        self.may_merge = true;
        Ok(())
    }

    fn has_expired(&self, time: Micros, now: Micros) -> bool {
        self.lifetime.is_some_and(|lifetime| time.saturating_add(lifetime) < now)
    }

    /// Only the oldest can go, since an older run may hold an outdated value of any key.
    fn can_drop_oldest(&self, now: Micros) -> bool {
        self.runs.first().is_some_and(|run| self.has_expired(run.times().newest, now) && !self.is_merging(run))
    }

    /// Whether [`Self::settle`] has anything to do.
    pub fn is_due(&self, now: Micros) -> bool {
        self.may_merge
            || self.over_share().next().is_some()
            || self.can_drop_oldest(now)
            || self.has_expired(self.memtable.times.oldest, now)
            || self.runs.iter().any(|run| run.written().is_some())
            || self.merges.iter().any(RunningMerge::is_finished)
    }

    pub fn settle(&mut self, now: Micros) -> Result<(), SegmentError> {
        if self.has_expired(self.memtable.times.oldest, now) {
            self.write_memtable();
        }
        while self.can_drop_oldest(now) {
            self.runs.remove(0);
        }
        self.keep_up()
    }
}

impl SavedKeys {
    /// Gives `take` each key once, with its newest value.
    pub fn each_newest(&self, mut take: impl FnMut(&[u8], &[u8])) -> Result<(), SegmentError> {
        let segments = self.runs.iter().map(KeyRun::segment).collect::<Result<Vec<_>, _>>()?;
        each_newest(&segments, self.hasher, |_, entry| {
            take(entry.key, entry.value);
            Ok(ControlFlow::Continue(()))
        })
    }
}
