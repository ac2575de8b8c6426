//! Rows held in the order of a window or an ORDER BY, for the operators that look at a row's place.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound::{Excluded, Included, Unbounded};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use stipule_decode::record::put_integer;

use super::ENTRY_BYTES;
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Encoder, SortOrder};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::Saved;

/// The input's columns that partition and order its rows.
#[derive(Clone)]
pub(crate) struct Ordering {
    pub partition: Vec<usize>,
    pub order: Vec<(usize, SortOrder)>,
    /// Those of the partition, then of the order.
    pub types: Vec<DataType>,
}

impl Ordering {
    pub fn layout(&self) -> String {
        let (partition, order) = self.types.split_at(self.partition.len());
        format!("({};{})", layout_of(partition), layout_of(order))
    }
}

/// Where the parts of a held row end: its partition, then its place in the order. The rest is the row.
#[derive(Clone, Copy)]
pub(super) struct KeyEnds {
    pub partition: usize,
    pub order: usize,
}

pub(super) struct SortKeyEncoder {
    partition: Encoder,
    order: Encoder,
    orders: Vec<SortOrder>,
}

impl SortKeyEncoder {
    pub fn new(ordering: &Ordering, change: &Change) -> Self {
        let column = |index: &usize| -> ArrayRef { change.columns[*index].clone() };
        let (order, orders): (Vec<_>, _) = ordering.order.iter().map(|(index, order)| (column(index), *order)).unzip();
        let partition: Vec<_> = ordering.partition.iter().map(column).collect();
        Self { partition: Encoder::new(&partition), order: Encoder::new(&order), orders }
    }

    /// Replaces `out` with what comes before the row itself.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> KeyEnds {
        out.clear();
        self.partition.write(row, out);
        let partition = out.len();
        self.order.write_sorted(row, &self.orders, out);
        KeyEnds { partition, order: out.len() }
    }
}

/// Rows that tie in the order are in the order of their bytes.
#[derive(Default)]
pub(super) struct OrderedRows {
    rows: BTreeMap<Box<[u8]>, (KeyEnds, i64)>,
    bytes: usize,
    pub journal: Journal,
}

/// A held row with its weight.
pub(super) type OrderedRow<'a> = (&'a [u8], KeyEnds, i64);

fn write_record(row: &[u8], cuts: KeyEnds, out: &mut Vec<u8>) {
    put_integer(cuts.partition as i128, out);
    put_integer(cuts.order as i128, out);
    out.extend_from_slice(row);
}

impl OrderedRows {
    pub fn add(&mut self, row: &[u8], cuts: KeyEnds, weight: i64) {
        self.journal.note(weight, |out| write_record(row, cuts, out));
        match self.rows.entry(row.into()) {
            Entry::Occupied(held) if held.get().1 == -weight => {
                held.remove();
                self.bytes -= row.len() + ENTRY_BYTES;
            }
            Entry::Occupied(mut held) => held.get_mut().1 += weight,
            Entry::Vacant(place) => {
                place.insert((cuts, weight));
                self.bytes += row.len() + ENTRY_BYTES;
            }
        }
    }

    /// The rows of a partition from `start` on.
    pub fn from<'a>(&'a self, partition: &'a [u8], start: &'a [u8]) -> impl Iterator<Item = OrderedRow<'a>> {
        let rows = self.rows.range::<[u8], _>((Included(start), Unbounded));
        rows.map(|(row, (cuts, weight))| (&**row, *cuts, *weight)).take_while(|(row, ..)| row.starts_with(partition))
    }

    /// The rows of a partition before `end`, nearest first.
    pub fn before<'a>(&'a self, partition: &'a [u8], end: &'a [u8]) -> impl Iterator<Item = OrderedRow<'a>> {
        let rows = self.rows.range::<[u8], _>((Included(partition), Excluded(end))).rev();
        rows.map(|(row, (cuts, weight))| (&**row, *cuts, *weight))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn note_all(&mut self) {
        for (row, (cuts, weight)) in &self.rows {
            self.journal.note(*weight, |out| write_record(row, *cuts, out));
        }
    }

    pub fn restore(&mut self, saved: &Saved, mut seen: impl FnMut(&[u8])) -> Result<(), DamagedState> {
        saved.each(|mut record, weight| {
            let cuts = KeyEnds { partition: record.integer()?, order: record.integer()? };
            seen(record.rest().get(..cuts.partition).ok_or(DamagedState::Layout)?);
            self.add(record.rest(), cuts, weight);
            Ok(())
        })
    }
}
