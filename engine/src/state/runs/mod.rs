//! Weighted rows that can be far more than memory holds, as sorted runs that are merged when they come close in size.
//!
//! A row is retracted by adding it with a negative weight, and the two cancel when their runs are merged. So nothing is
//! ever changed in place, a copy shares all its runs, and a checkpoint writes each once.

mod run;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock, Weak};

use super::chunk::Footprint;
use super::error::SegmentError;
use super::storage::{Storage, due_for_merging};
use crate::data::row::EncodedRows;
use run::RunWriter;
pub(crate) use run::{MergedRows, Run, RunTarget};

/// This much is sorted or merged at once, in about a millisecond. A larger merge gets a thread.
const IN_PLACE_BYTES: usize = 256 << 10;
/// With more, rows come faster than threads merge them, and the caller does it.
const MANY_RUNS: usize = 48;
const GROWTH: u64 = 7;

#[derive(Clone)]
pub(crate) struct SortedRuns {
    pub target: RunTarget,
    /// Largest first.
    runs: Vec<Arc<Run>>,
    merges: Vec<Arc<RunMerge>>,
    /// What has come since the last run was made.
    open: EncodedRows,
    /// Why a merge has failed.
    pub damage: Option<Arc<SegmentError>>,
}

/// Runs that a thread is merging. It stops when this is dropped.
struct RunMerge {
    inputs: Vec<Arc<Run>>,
    result: OnceLock<MergeResult>,
}

type MergeResult = Result<Arc<Run>, Arc<SegmentError>>;

/// The result is incomplete if it `is_cancelled`.
fn merge(inputs: &[Arc<Run>], target: &RunTarget, is_cancelled: impl Fn() -> bool) -> MergeResult {
    let mut rows = MergedRows::of(inputs)?;
    let mut writer = RunWriter::new(target, inputs.iter().map(|run| run.bytes).sum());
    while let Some((row, weight)) = rows.next_row()?
        && !is_cancelled()
    {
        writer.push(row, weight);
    }
    Ok(writer.finish())
}

impl Default for SortedRuns {
    /// It holds all in memory.
    fn default() -> Self {
        Self::new(RunTarget { storage: Storage::in_memory(), time: None })
    }
}

impl SortedRuns {
    pub fn new(target: RunTarget) -> Self {
        Self { target, runs: Vec::new(), merges: Vec::new(), open: EncodedRows::default(), damage: None }
    }

    /// Adds a row. Gives the new run, if that filled one.
    #[inline]
    pub fn push(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) -> Option<Arc<Run>> {
        self.open.push_with(weight, write);
        if self.open.bytes() >= IN_PLACE_BYTES { self.seal() } else { None }
    }

    /// Makes a run of the rows that have come, and gives it unless they all cancel.
    pub fn seal(&mut self) -> Option<Arc<Run>> {
        let open = std::mem::take(&mut self.open);
        let mut writer = RunWriter::new(&self.target, open.bytes());
        for (row, weight) in EncodedRows::consolidate([&open]) {
            writer.push(row, weight);
        }
        let run = writer.finish();
        self.add(run.clone());
        self.keep_up();
        Some(run).filter(|run| run.len > 0)
    }

    pub fn add(&mut self, run: Arc<Run>) {
        if run.len > 0 {
            let place = self.runs.partition_point(|other| other.bytes > run.bytes);
            self.runs.insert(place, run);
        }
    }

    /// All that has been sealed.
    pub fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.iter().chain(self.merges.iter().flat_map(|merge| &merge.inputs))
    }

    /// In memory or on disk.
    pub fn bytes(&self) -> usize {
        self.open.bytes() + self.runs().map(|run| run.bytes).sum::<usize>()
    }

    pub fn footprint(&self) -> Footprint {
        self.runs().flat_map(|run| &run.chunks).map(|chunk| chunk.footprint()).sum()
    }

    pub fn has_finished_merge(&self) -> bool {
        self.merges.iter().any(|merge| merge.result.get().is_some())
    }

    /// Takes on what threads have finished, and starts the merges that are due.
    fn keep_up(&mut self) {
        for merge in self.merges.extract_if(.., |merge| merge.result.get().is_some()).collect::<Vec<_>>() {
            if let Some(result) = merge.result.get() {
                self.replace(&merge.inputs, result.clone());
            }
        }
        let storage = self.target.storage.clone();
        while let Some(range) = self.next_merge().filter(|_| self.damage.is_none()) {
            let is_small = self.runs[range.clone()].iter().map(|run| run.bytes).sum::<usize>() < self.in_place_bytes();
            let is_behind = self.runs.len() > MANY_RUNS;
            if is_small || is_behind || !storage.has_disk() {
                let inputs: Vec<_> = self.runs.drain(range).collect();
                self.replace(&inputs, merge(&inputs, &self.target, || false));
                continue;
            }
            let running = Arc::new(RunMerge { inputs: self.runs[range.clone()].to_vec(), result: OnceLock::new() });
            if !storage.spawn_merge(self.work_of(&running)) {
                return;
            }
            self.runs.drain(range);
            self.merges.push(running);
        }
    }

    fn work_of(&self, running: &Arc<RunMerge>) -> impl FnOnce() + Send + use<> {
        let inputs = running.inputs.clone();
        let running: Weak<_> = Arc::downgrade(running);
        let target = self.target.clone();
        move || {
            let result = merge(&inputs, &target, || running.strong_count() == 0);
            if let Some(running) = running.upgrade() {
                running.result.get_or_init(|| result);
            }
        }
    }

    fn in_place_bytes(&self) -> usize {
        self.target.storage.scaled(IN_PLACE_BYTES)
    }

    fn next_merge(&self) -> Option<std::ops::Range<usize>> {
        let count = self.runs.len();
        let [.., larger, smaller] = &self.runs[..] else { return None };
        // Small runs are merged eagerly, since views with few rows are read often.
        if smaller.bytes * 2 >= larger.bytes && larger.bytes + smaller.bytes < self.in_place_bytes() {
            return Some(count - 2..count);
        }
        let rows: usize = self.runs.iter().map(|run| run.len).sum();
        let retractions: usize = self.runs.iter().map(|run| run.retractions).sum();
        let is_half_gone = self.merges.is_empty() && retractions * 4 > rows;
        if is_half_gone {
            return Some(0..count);
        }
        let sizes: Vec<_> = self.runs.iter().map(|run| Some(run.bytes as u64)).collect();
        due_for_merging(&sizes, GROWTH, |_| true)
    }

    fn replace(&mut self, inputs: &[Arc<Run>], result: MergeResult) {
        match result {
            Ok(merged) => self.add(merged),
            Err(error) => {
                self.damage = Some(error);
                for input in inputs {
                    self.add(input.clone());
                }
            }
        }
    }
}
