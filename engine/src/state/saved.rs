//! The state of an operator or table, as records that a checkpoint can write while reading goes on.

use std::sync::Arc;

use stipule_decode::record::Fields;

use super::chunk::Chunk;
use super::error::DamagedState;
use super::keys::SavedKeys;
use super::runs::{MergedRows, Run, SortedRuns};
use crate::data::row::EncodedRows;

/// Records of bytes, each with a weight. Large states hand over what they share rather than copies.
#[derive(Clone, Default)]
pub(crate) struct Saved {
    /// The weights of equal records in these are to be summed.
    pub runs: Vec<Arc<Run>>,
    /// These follow, in order.
    pub parts: Vec<SavedPart>,
    pub keys: Option<SavedKeys>,
}

#[derive(Clone)]
pub(crate) enum SavedPart {
    /// They were made for this checkpoint, and the next one will not have them.
    Records(EncodedRows),
    Shared(Arc<Chunk>),
}

/// What is left to read of one saved record.
pub(crate) struct SavedRecord<'a>(Fields<'a>);

impl<'a> SavedRecord<'a> {
    pub fn new(record: &'a [u8]) -> Self {
        Self(Fields(record))
    }
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T, DamagedState> {
        self.0.integer().ok_or(DamagedState::Layout)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], DamagedState> {
        self.0.bytes().ok_or(DamagedState::Layout)
    }

    /// Passes over the next integer if it is this one, and says whether it was.
    pub fn take_tag(&mut self, tag: i64) -> bool {
        let mut rest = self.0;
        let is_there = rest.integer() == Some(tag);
        if is_there {
            self.0 = rest;
        }
        is_there
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0.0
    }
}

impl Saved {
    pub fn of_runs(runs: &SortedRuns) -> Self {
        Self { runs: runs.runs().cloned().collect(), ..Self::default() }
    }

    pub fn share(&mut self, chunk: &Arc<Chunk>) {
        self.parts.push(SavedPart::Shared(chunk.clone()));
    }

    pub fn record(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        if !matches!(self.parts.last(), Some(SavedPart::Records(rows)) if rows.bytes() < 1 << 20) {
            self.parts.push(SavedPart::Records(EncodedRows::default()));
        }
        if let Some(SavedPart::Records(rows)) = self.parts.last_mut() {
            rows.push_with(weight, write);
        }
    }

    /// All that it shares.
    pub fn chunks(&self) -> impl Iterator<Item = &Arc<Chunk>> {
        let shared = self.parts.iter().filter_map(|part| match part {
            SavedPart::Shared(chunk) => Some(chunk),
            SavedPart::Records(_) => None,
        });
        self.runs.iter().flat_map(|run| &run.chunks).chain(shared)
    }

    /// Hands each record to `read`, and stops at the first that it cannot read.
    pub fn each(
        &self,
        mut read: impl FnMut(SavedRecord<'_>, i64) -> Result<(), DamagedState>,
    ) -> Result<(), DamagedState> {
        self.each_item(|item| match item {
            SavedItem::Record(record, weight) => read(record, weight),
            SavedItem::Chunk(chunk) => {
                chunk.encoded()?.iter().try_for_each(|(record, weight)| read(SavedRecord::new(record), weight))
            }
        })
    }

    /// The same, but a shared chunk is handed over unread.
    pub fn each_item(
        &self,
        mut read: impl FnMut(SavedItem<'_>) -> Result<(), DamagedState>,
    ) -> Result<(), DamagedState> {
        let mut merged = MergedRows::of(&self.runs)?;
        while let Some((record, weight)) = merged.next_row()? {
            read(SavedItem::Record(SavedRecord::new(record), weight))?;
        }
        for part in &self.parts {
            match part {
                SavedPart::Shared(chunk) => read(SavedItem::Chunk(chunk))?,
                SavedPart::Records(rows) => {
                    for (record, weight) in rows.iter() {
                        read(SavedItem::Record(SavedRecord::new(record), weight))?;
                    }
                }
            }
        }
        Ok(())
    }
}

pub(crate) enum SavedItem<'a> {
    Record(SavedRecord<'a>, i64),
    Chunk(&'a Arc<Chunk>),
}
