//! Many encoded rows in one allocation.

use super::encode::Encoder;
use crate::data::change::Change;

/// A sequence of byte strings, each with a weight.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EncodedRows {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    /// Empty while every weight is 1.
    weights: Vec<i64>,
}

impl EncodedRows {
    /// A size at which to begin another, well below what the offsets can address.
    const FULL_BYTES: usize = 256 << 20;

    /// The last of some chunks, or a new one if that is full.
    pub fn open(chunks: &mut Vec<Self>) -> &mut Self {
        if chunks.last().is_none_or(|chunk| chunk.bytes() >= Self::FULL_BYTES) {
            chunks.push(Self::default());
        }
        let last = chunks.len() - 1;
        &mut chunks[last]
    }

    pub fn with_room(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn of(change: &Change) -> Self {
        let encoder = Encoder::new(&change.columns);
        let mut rows = Self::default();
        for row in 0..change.len {
            rows.push_with(change.weight(row), |out| encoder.write(row, out));
        }
        rows
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start as usize..self.ends[index] as usize]
    }

    pub fn weight(&self, index: usize) -> i64 {
        self.weights.get(index).copied().unwrap_or(1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], i64)> {
        (0..self.len()).map(|index| (self.get(index), self.weight(index)))
    }

    pub fn push(&mut self, row: &[u8], weight: i64) {
        self.push_with(weight, |bytes| bytes.extend_from_slice(row));
    }

    /// Adds the row that `write` appends to the buffer.
    #[inline(always)]
    pub fn push_with(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        if weight != 1 || !self.weights.is_empty() {
            self.weights.resize(self.ends.len(), 1);
            self.weights.push(weight);
        }
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.ends.len() * 4 + self.weights.len() * 8
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.weights.clear();
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.ends.shrink_to_fit();
        self.weights.shrink_to_fit();
    }

    /// The distinct rows of `parts` in order, with their weights summed and without those that cancel.
    pub fn consolidate<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Vec<(&'a [u8], i64)> {
        let mut all: Vec<_> = parts.into_iter().flat_map(Self::iter).collect();
        // The stable sort finds the runs that are already in order, and only merges them.
        all.sort_by(|a, b| a.0.cmp(b.0));
        all.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            kept.1 += if same { later.1 } else { 0 };
            same
        });
        all.retain(|(_, weight)| *weight != 0);
        all
    }
}

impl<'a> FromIterator<(&'a [u8], i64)> for EncodedRows {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], i64)>>(rows: I) -> Self {
        let mut all = Self::default();
        for (row, weight) in rows {
            all.push(row, weight);
        }
        all.shrink();
        all
    }
}
