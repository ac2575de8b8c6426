//! All rows of a relation that retracts, as sorted runs that are merged when they come close in size.

use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::data::change::Change;
use crate::data::row::{EncodedRows, Encoder, changes_of};
use crate::state::saved::{Saved, SavedRows};

/// Distinct rows in order.
type SortedRun = Vec<Arc<EncodedRows>>;

#[derive(Clone, Default)]
pub(crate) struct Bag {
    /// Oldest and largest first.
    runs: Vec<SortedRun>,
    /// What has come since it was last sealed.
    open: Vec<EncodedRows>,
    /// What the last sealing added, and how many there have been.
    last: SortedRun,
    version: u64,
    len: i64,
}

fn run_of<'a>(parts: impl IntoIterator<Item = &'a EncodedRows>) -> SortedRun {
    let mut chunks = Vec::new();
    for (row, weight) in EncodedRows::consolidate(parts) {
        EncodedRows::open(&mut chunks).push(row, weight);
    }
    for chunk in chunks.iter_mut() {
        chunk.shrink();
    }
    chunks.into_iter().map(Arc::new).collect()
}

fn entries(run: &SortedRun) -> usize {
    run.iter().map(|chunk| chunk.len()).sum()
}

impl Bag {
    pub fn push(&mut self, change: &Change) {
        let encoder = Encoder::new(&change.columns);
        for row in 0..change.len {
            EncodedRows::open(&mut self.open).push_with(change.weight(row), |out| encoder.write(row, out));
            self.len += change.weight(row);
        }
    }

    /// Makes what has come visible.
    pub fn seal(&mut self) {
        let run = run_of(&std::mem::take(&mut self.open));
        if run.is_empty() {
            return;
        }
        self.last = run.clone();
        self.version += 1;
        self.runs.push(run);
        // Rows that were retracted wait for a merge, so one is also due when they outnumber the rest.
        let mostly_gone = self.runs.iter().map(entries).sum::<usize>() as i64 > 3 * self.len + 64;
        while let [.., older, newer] = &self.runs[..]
            && (mostly_gone || entries(newer) * 2 >= entries(older))
        {
            let merged = run_of(older.iter().chain(newer).map(AsRef::as_ref));
            self.runs.truncate(self.runs.len() - 2);
            self.runs.push(merged);
        }
    }

    fn chunks(&self) -> impl Iterator<Item = &EncodedRows> {
        self.runs.iter().flatten().map(AsRef::as_ref)
    }

    pub fn rows(&self, types: &Arc<[DataType]>) -> Vec<Change> {
        changes_of(EncodedRows::consolidate(self.chunks()), types)
    }

    /// The changes that would leave it holding exactly these rows.
    pub fn changes_to(&self, rows: &[Change], types: &Arc<[DataType]>) -> Vec<Change> {
        let held: EncodedRows =
            self.chunks().chain(&self.open).flat_map(EncodedRows::iter).map(|(row, weight)| (row, -weight)).collect();
        let wanted: Vec<_> = rows.iter().map(|rows| SavedRows::Columns(Arc::new(rows.clone())).encoded()).collect();
        changes_of(EncodedRows::consolidate(wanted.iter().map(AsRef::as_ref).chain([&held])), types)
    }

    pub fn changes_since(&self, earlier: &Self, types: &Arc<[DataType]>) -> Option<Vec<Change>> {
        let mut rows: Vec<_> = match self.version.checked_sub(earlier.version)? {
            0 => Vec::new(),
            1 => self.last.iter().flat_map(|chunk| chunk.iter()).collect(),
            _ => return None,
        };
        rows.sort_by_key(|(_, weight)| *weight > 0);
        Some(changes_of(rows, types))
    }

    pub fn len(&self) -> usize {
        self.len.max(0) as usize
    }

    pub fn bytes(&self) -> usize {
        self.chunks().chain(&self.open).map(EncodedRows::bytes).sum()
    }

    pub fn save(&self) -> Saved {
        let mut saved = Saved::default();
        for chunk in self.runs.iter().flatten() {
            saved.share(SavedRows::Encoded(chunk.clone()));
        }
        saved
    }

    pub fn restore(&mut self, saved: &Saved) {
        let chunks: Vec<_> = saved.chunks().collect();
        self.runs = vec![run_of(chunks.iter().map(AsRef::as_ref))];
        self.len = self.chunks().flat_map(EncodedRows::iter).map(|(_, weight)| weight).sum();
    }
}
