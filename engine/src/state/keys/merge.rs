//! Reads several segments as one, and writes that as a new segment.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use super::segment::Segment;
use super::writer::SegmentWriter;
use super::{Entry, KeyHasher, TimeRange};
use crate::state::error::{SegmentError, damaged};
use crate::state::storage::Storage;

/// At one entry of a segment.
struct SegmentCursor<'a> {
    segment: &'a Segment,
    next_block: usize,
    entries: Vec<u8>,
    /// Where the entry starts and ends in `entries`.
    start: usize,
    end: usize,
}

impl SegmentCursor<'_> {
    #[inline(always)]
    fn entry(&self) -> Entry<'_> {
        Entry::first_of(&self.entries[self.start..]).unwrap_or_default()
    }

    /// Moves on, and gives the hash of the entry that it is then at.
    #[inline(always)]
    fn advance(&mut self, hasher: KeyHasher) -> Result<Option<u64>, SegmentError> {
        self.start = self.end;
        if self.start == self.entries.len() {
            if self.next_block == self.segment.summary.blocks {
                return Ok(None);
            }
            let next = self.segment.read_blocks(self.next_block, &mut self.entries);
            self.next_block = next.map_err(|error| self.segment.unreadable(error))?;
            self.start = 0;
        }
        let entry = Entry::first_of(&self.entries[self.start..]);
        let entry = entry.ok_or_else(|| self.segment.unreadable(damaged("an entry is cut short")))?;
        self.end = self.start + entry.whole.len();
        Ok(Some(hasher.hash(entry.key)))
    }
}

/// Gives `take` the newest entry of each key, in the order of a segment. The segments come oldest first.
pub fn each_newest(
    segments: &[Arc<Segment>],
    hasher: KeyHasher,
    mut take: impl FnMut(u64, Entry<'_>) -> Result<ControlFlow<()>, SegmentError>,
) -> Result<(), SegmentError> {
    let mut cursors = Vec::new();
    let mut hashes = Vec::new();
    for segment in segments {
        let mut cursor = SegmentCursor { segment, next_block: 0, entries: Vec::new(), start: 0, end: 0 };
        if let Some(hash) = cursor.advance(hasher)? {
            cursors.push(cursor);
            hashes.push(hash);
        }
    }
    while let Some(least) = hashes.iter().copied().min() {
        // With so few inputs, passes that take no branch are quicker than a heap.
        let mut place = hashes.iter().enumerate().fold(0, |found, (at, hash)| if *hash == least { at } else { found });
        let mut is_newest = true;
        if hashes.iter().filter(|hash| **hash == least).count() > 1 {
            let tied = || (0..hashes.len()).filter(|at| hashes[*at] == least);
            place = tied().min_by_key(|at| cursors[*at].entry().key).unwrap_or(place);
            is_newest = tied().all(|at| at <= place || cursors[at].entry().key != cursors[place].entry().key);
        }
        if is_newest && take(least, cursors[place].entry())?.is_break() {
            break;
        }
        match cursors[place].advance(hasher)? {
            Some(hash) => hashes[place] = hash,
            None => {
                cursors.remove(place);
                hashes.remove(place);
            }
        }
    }
    Ok(())
}

/// The result is incomplete if it `is_cancelled`. With `drops_deleted`, it lacks the keys whose values are empty.
pub fn merge(
    inputs: &[Arc<Segment>],
    drops_deleted: bool,
    hasher: KeyHasher,
    storage: &Arc<Storage>,
    is_cancelled: &AtomicBool,
) -> Result<Segment, SegmentError> {
    let mut writer = SegmentWriter::new(storage, inputs.iter().map(|input| input.summary.keys).sum());
    each_newest(inputs, hasher, |hash, entry| {
        if !(drops_deleted && entry.value.is_empty()) {
            writer.push(hash, entry).map_err(SegmentError::Unwritable)?;
        }
        Ok(if is_cancelled.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let times = inputs.iter().map(|input| input.summary.times).fold(TimeRange::EMPTY, TimeRange::with);
    writer.finish(times, inputs.iter().map(|input| input.summary.filter_bytes).sum()).map_err(SegmentError::Unwritable)
}

/// A merge on a thread of its own, which stops when this is dropped.
pub struct RunningMerge {
    pub inputs: Vec<Arc<Segment>>,
    thread: Option<JoinHandle<Result<Segment, SegmentError>>>,
    is_cancelled: Arc<AtomicBool>,
}

impl RunningMerge {
    pub fn start(
        inputs: Vec<Arc<Segment>>,
        drops_deleted: bool,
        hasher: KeyHasher,
        storage: Arc<Storage>,
    ) -> std::io::Result<Self> {
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let work = {
            let inputs = inputs.clone();
            let is_cancelled = is_cancelled.clone();
            move || merge(&inputs, drops_deleted, hasher, &storage, &is_cancelled)
        };
        let thread = std::thread::Builder::new().name("merge".into()).spawn(work)?;
        Ok(Self { inputs, thread: Some(thread), is_cancelled })
    }

    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// Gives the result once.
    pub fn take_result(&mut self) -> Option<Result<Segment, SegmentError>> {
        let thread = self.thread.take_if(|thread| thread.is_finished())?;
        Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Drop for RunningMerge {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}
