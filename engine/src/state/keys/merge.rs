//! Reads several segments as one, and writes that as a new segment.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use super::segment::Segment;
use super::writer::SegmentWriter;
use super::{Entry, KeyHasher, TimeRange};
use crate::data::row::EncodedRows;
use crate::state::error::{SegmentError, damaged};
use crate::state::storage::{Storage, yield_to_readers};

/// At one entry of a segment.
struct SegmentCursor<'a> {
    segment: &'a Segment,
    next_block: usize,
    entries: Vec<u8>,
    /// Where the entry starts and ends in `entries`, where its key ends, and the lengths of its key and value.
    start: usize,
    end: usize,
    key_end: usize,
    key_len: usize,
    value_len: usize,
}

impl SegmentCursor<'_> {
    #[inline(always)]
    fn entry(&self) -> Entry<'_> {
        Entry {
            key: &self.entries[self.key_end - self.key_len..self.key_end],
            value: &self.entries[self.end - self.value_len..self.end],
            whole: &self.entries[self.start..self.end],
        }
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
        self.key_end = entry.key.as_ptr_range().end.addr() - self.entries.as_ptr().addr();
        self.key_len = entry.key.len();
        self.value_len = entry.value.len();
        Ok(Some(hasher.hash(entry.key)))
    }
}

/// Gives `take` the newest entry of each key, in the order of a segment. The segments come oldest first.
pub fn each_newest(
    segments: &[Arc<Segment>],
    hasher: KeyHasher,
    mut take: impl FnMut(u64, Entry<'_>) -> Result<ControlFlow<()>, SegmentError>,
) -> Result<(), SegmentError> {
    let cursor = |segment| SegmentCursor {
        segment,
        next_block: 0,
        entries: Vec::new(),
        start: 0,
        end: 0,
        key_end: 0,
        key_len: 0,
        value_len: 0,
    };
    let mut cursors: Vec<_> = segments.iter().rev().map(|segment| cursor(&**segment)).collect();
    let mut order = Tournament::new(cursors.len());
    for (place, cursor) in cursors.iter_mut().enumerate() {
        order.set(place, cursor.advance(hasher)?);
    }
    // The keys that have been given with the last hash, as far as another cursor may have them too.
    let mut given = EncodedRows::default();
    let mut last_hash = 0;
    while let Some((hash, place)) = order.least() {
        let entry = cursors[place].entry();
        if std::mem::replace(&mut last_hash, hash) != hash {
            given.clear();
        }
        if given.is_empty() || given.iter().all(|(key, _)| key != entry.key) {
            if order.is_tied(place, hash) {
                given.push(entry.key, 1);
            }
            if take(hash, entry)?.is_break() {
                break;
            }
        }
        order.set(place, cursors[place].advance(hasher)?);
    }
    Ok(())
}

/// Knows which cursor has the least hash, and of those the first. Unlike a heap, it takes no branch that depends on them.
struct Tournament(Vec<u128>);

impl Tournament {
    const ENDED: u128 = u128::MAX;

    /// Node `n` is the lesser of nodes `2n` and `2n + 1`, and the second half are the cursors.
    fn new(cursors: usize) -> Self {
        Self(vec![Self::ENDED; 2 * cursors.next_power_of_two()])
    }

    #[inline(always)]
    fn set(&mut self, place: usize, hash: Option<u64>) {
        let mut node = self.0.len() / 2 + place;
        let mut least = hash.map_or(Self::ENDED, |hash| u128::from(hash) << 64 | place as u128);
        self.0[node] = least;
        while node > 1 {
            let other = self.0[node ^ 1];
            least = std::hint::select_unpredictable(other < least, other, least);
            node /= 2;
            self.0[node] = least;
        }
    }

    /// Whether another cursor has the hash of this one, which is the least.
    #[inline(always)]
    fn is_tied(&self, place: usize, hash: u64) -> bool {
        let mut node = self.0.len() / 2 + place;
        let mut is_tied = false;
        while node > 1 {
            is_tied |= (self.0[node ^ 1] >> 64) as u64 == hash;
            node /= 2;
        }
        is_tied
    }

    #[inline(always)]
    fn least(&self) -> Option<(u64, usize)> {
        let least = self.0[1];
        (least != Self::ENDED).then_some(((least >> 64) as u64, least as u64 as usize))
    }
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
            move || {
                yield_to_readers();
                merge(&inputs, drops_deleted, hasher, &storage, &is_cancelled)
            }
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
