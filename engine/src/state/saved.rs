//! The state of an operator or table, as records that a checkpoint can write while reading goes on.

use std::sync::Arc;

use stipule_decode::record::Fields;

use super::keys::SavedKeys;
use crate::data::change::Change;
use crate::data::row::{EncodedRows, Encoder};

/// Records of bytes, each with a weight. Large states hand over chunks that they share rather than copies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    pub parts: Vec<SavedRows>,
    pub keys: Option<SavedKeys>,
}

#[derive(Debug, thiserror::Error)]
#[error("the saved records do not have the layout that is stated for them")]
pub(crate) struct DamagedState;

/// What is left to read of one saved record.
pub(crate) struct SavedRecord<'a>(Fields<'a>);

impl<'a> SavedRecord<'a> {
    pub fn new(record: &'a [u8]) -> Self {
        Self(Fields(record))
    }
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T, DamagedState> {
        self.0.integer().ok_or(DamagedState)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], DamagedState> {
        self.0.bytes().ok_or(DamagedState)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0.0
    }
}

/// Some rows, in whichever form they were cheapest to keep.
#[derive(Clone, Debug)]
pub(crate) enum SavedRows {
    Encoded(Arc<EncodedRows>),
    Columns(Arc<Change>),
}

impl SavedRows {
    pub fn len(&self) -> usize {
        match self {
            Self::Encoded(rows) => rows.len(),
            Self::Columns(change) => change.len,
        }
    }

    pub fn encoded(&self) -> Arc<EncodedRows> {
        match self {
            Self::Encoded(rows) => rows.clone(),
            Self::Columns(change) => {
                let encoder = Encoder::new(&change.columns);
                let mut rows = EncodedRows::default();
                for row in 0..change.len {
                    rows.push_with(change.weight(row), |out| encoder.write(row, out));
                }
                Arc::new(rows)
            }
        }
    }
}

impl Saved {
    pub fn share(&mut self, part: SavedRows) {
        self.parts.push(part);
    }

    pub fn record(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        let open = |rows: &Arc<EncodedRows>| Arc::strong_count(rows) == 1 && rows.bytes() < 1 << 20;
        if !matches!(self.parts.last(), Some(SavedRows::Encoded(rows)) if open(rows)) {
            self.parts.push(SavedRows::Encoded(Arc::default()));
        }
        if let Some(SavedRows::Encoded(rows)) = self.parts.last_mut() {
            Arc::make_mut(rows).push_with(weight, write);
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = Arc<EncodedRows>> {
        self.parts.iter().map(SavedRows::encoded)
    }

    /// Hands each record to `read`, and stops at the first that it cannot read.
    pub fn each(
        &self,
        mut read: impl FnMut(SavedRecord<'_>, i64) -> Result<(), DamagedState>,
    ) -> Result<(), DamagedState> {
        for rows in self.chunks() {
            for (record, weight) in rows.iter() {
                read(SavedRecord::new(record), weight)?;
            }
        }
        Ok(())
    }
}
