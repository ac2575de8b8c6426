//! The entries of a store from one stretch of time, which no longer change.

use std::sync::Arc;

use parking_lot::Mutex;

use super::memtable::Memtable;
use super::segment::Segment;
use super::writer::SegmentWriter;
use super::{KeyHasher, TimeRange};
use crate::state::error::SegmentError;
use crate::state::storage::Storage;

#[derive(Clone)]
pub(crate) enum KeyRun {
    Frozen(Arc<FrozenMemtable>),
    Sorted(Arc<Segment>),
}

/// A memtable that becomes a segment on the first thread that needs it to.
pub(crate) struct FrozenMemtable {
    pub(super) table: Memtable,
    hasher: KeyHasher,
    storage: Arc<Storage>,
    segment: Mutex<Option<Arc<Segment>>>,
}

impl FrozenMemtable {
    pub(super) fn is_being_written(&self) -> bool {
        self.segment.is_locked()
    }
}

impl KeyRun {
    pub(super) fn frozen(table: Memtable, hasher: KeyHasher, storage: Arc<Storage>) -> Self {
        Self::Frozen(Arc::new(FrozenMemtable { table, hasher, storage, segment: Mutex::default() }))
    }

    pub(super) fn times(&self) -> TimeRange {
        match self {
            Self::Frozen(frozen) => frozen.table.times,
            Self::Sorted(segment) => segment.summary.times,
        }
    }

    pub(super) fn sorted(&self) -> Option<&Arc<Segment>> {
        if let Self::Sorted(segment) = self { Some(segment) } else { None }
    }

    /// The segment of a frozen memtable, if that has been written.
    pub(super) fn written(&self) -> Option<Arc<Segment>> {
        if let Self::Frozen(frozen) = self { frozen.segment.try_lock()?.clone() } else { None }
    }

    /// Writes the segment, or waits for the thread that does. After an error, the next call tries again.
    pub fn segment(&self) -> Result<Arc<Segment>, SegmentError> {
        let frozen = match self {
            Self::Sorted(segment) => return Ok(segment.clone()),
            Self::Frozen(frozen) => frozen,
        };
        let mut segment = frozen.segment.lock();
        if let Some(segment) = &*segment {
            return Ok(segment.clone());
        }
        let table = &frozen.table;
        let mut writer = SegmentWriter::new(&frozen.storage, table.len() as u64);
        for (hash, entry) in table.sorted(|key| frozen.hasher.hash(key)) {
            writer.push(hash, entry).map_err(SegmentError::Unwritable)?;
        }
        let written = writer.finish(table.times, 0).map_err(SegmentError::Unwritable)?;
        Ok(segment.insert(Arc::new(written)).clone())
    }
}
