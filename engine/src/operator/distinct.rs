//! DISTINCT over rows that can only repeat within one batch of messages, which needs no state.

use std::hash::BuildHasher;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Output, Transform};
use crate::data::change::Change;
use crate::data::row::Encoder;

/// Passes on the first of equal rows. Its input only appends.
pub(crate) struct BatchDistinct {
    pub text: String,
}

impl Transform for BatchDistinct {
    fn apply(&self, changes: &[Change], out: &mut Output) {
        let hasher = RandomState::default();
        let mut bytes = Vec::new();
        // The hash of each row that has been passed on, and where it lies in `bytes`.
        let mut seen = HashTable::<(u64, usize, usize)>::with_capacity(changes.iter().map(|change| change.len).sum());
        for change in changes {
            let encoder = Encoder::new(&change.columns);
            let is_first = BooleanBuffer::collect_bool(change.len, |row| {
                let start = bytes.len();
                encoder.write(row, &mut bytes);
                let hash = hasher.hash_one(&bytes[start..]);
                match seen.entry(hash, |(_, from, to)| bytes[*from..*to] == bytes[start..], |(hash, ..)| *hash) {
                    Entry::Vacant(place) => {
                        place.insert((hash, start, bytes.len()));
                    }
                    Entry::Occupied(_) => bytes.truncate(start),
                }
                bytes.len() > start
            });
            out.push(Change::inserts(change.columns.clone(), change.len).filter(&BooleanArray::new(is_first, None)));
        }
    }

    fn describe(&self) -> String {
        format!("Aggregate {} within each batch", self.text)
    }
}
