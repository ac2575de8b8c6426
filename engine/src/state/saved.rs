//! The state of an operator or table, as records that a checkpoint can write while reading goes on.

use std::sync::Arc;

use stipule_decode::record::Fields;

use crate::data::change::Change;
use crate::data::row::{EncodedRows, Encoder};

/// Records of bytes, each with a weight. Large states hand over chunks that they share rather than copies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    parts: Vec<Part>,
}

/// Some rows, in whichever form they were cheapest to keep.
#[derive(Clone, Debug)]
pub(crate) enum Part {
    Encoded(Arc<EncodedRows>),
    Columns(Arc<Change>),
}

impl Part {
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
                (0..change.len).for_each(|row| rows.push_with(change.weight(row), |out| encoder.write(row, out)));
                Arc::new(rows)
            }
        }
    }
}

impl Saved {
    pub fn share(&mut self, part: Part) {
        self.parts.push(part);
    }

    pub fn record(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        let open = |rows: &Arc<EncodedRows>| Arc::strong_count(rows) == 1 && rows.bytes() < 1 << 20;
        if !matches!(self.parts.last(), Some(Part::Encoded(rows)) if open(rows)) {
            self.parts.push(Part::Encoded(Arc::default()));
        }
        if let Some(Part::Encoded(rows)) = self.parts.last_mut() {
            Arc::make_mut(rows).push_with(weight, write);
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = Arc<EncodedRows>> {
        self.parts.iter().map(Part::encoded)
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    /// Hands each record to `read`, and stops at the first that it cannot read.
    pub fn each(&self, mut read: impl FnMut(Fields<'_>, i64) -> Option<()>) -> Option<()> {
        self.chunks().try_for_each(|rows| rows.iter().try_for_each(|(record, weight)| read(Fields(record), weight)))
    }
}
