//! `lag()` and `lead()` in any order and under retractions: a row that comes or goes changes the few around it.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;
use stipule_decode::record::{Fields, put_bytes};

use super::lag::LagCall;
use super::ordered::{OrderedRow, OrderedRows, Ordering, SortKeyEncoder};
use super::{Clock, Operator, Output};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{ColumnEncoder, EncodedRows, Encoder, NULL_CELL, changes_of};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::Saved;

/// The output is the first `width` columns of the input, and then one for each call. All calls of a window are in one
/// operator, so that they break ties alike.
#[derive(Clone)]
pub(crate) struct NeighborsSpec {
    pub width: usize,
    pub ordering: Ordering,
    /// Each with whether it looks ahead.
    pub calls: Vec<(LagCall, bool)>,
    pub types: Arc<[DataType]>,
    pub text: String,
}

pub(crate) struct Neighbors {
    spec: NeighborsSpec,
    /// After its place, a row holds the value and the default of each call, each with its length, and then its columns.
    held: OrderedRows,
}

/// One copy of a held row.
struct RowCopy<'a> {
    /// The value and the default of each call.
    cells: Vec<[&'a [u8]; 2]>,
    columns: &'a [u8],
    /// How many copies it stands for in the output, which is none if it is there only to be seen.
    weight: i64,
}

impl Neighbors {
    pub fn new(spec: NeighborsSpec) -> Self {
        Self { spec, held: OrderedRows::default() }
    }

    /// The held rows that can see `row` or are it, and around those the rows that they can see.
    fn places<'a>(&'a self, partition: &'a [u8], row: &'a [u8]) -> Vec<RowCopy<'a>> {
        let reach = |ahead: bool| self.spec.calls.iter().filter(|call| call.1 == ahead).map(|call| call.0.offset).max();
        let back = reach(false).unwrap_or(0);
        let ahead = reach(true).unwrap_or(0);
        let nearest = |(distance, held): (usize, OrderedRow<'a>), reach: usize| (held, distance < reach);
        let earlier = self.held.before(partition, row).take(ahead + back).enumerate();
        let mut rows: Vec<_> = earlier.map(|held| nearest(held, ahead)).collect();
        rows.reverse();
        let mut later = self.held.from(partition, row).peekable();
        if let Some(own) = later.next_if(|held| held.0 == row) {
            rows.push((own, true));
        }
        rows.extend(later.take(back + ahead).enumerate().map(|held| nearest(held, back)));

        let mut places = Vec::new();
        for ((bytes, cuts, weight), sees) in rows {
            // Of many copies, those in the middle see only each other, so one stands for them all.
            let copies = weight.min((back + ahead + 1) as i64);
            for copy in 0..copies {
                let mut fields = Fields(&bytes[cuts.order..]);
                let cells =
                    self.spec.calls.iter().map(|_| [(); 2].map(|()| fields.bytes().unwrap_or_default())).collect();
                let weight = if copy == back as i64 { 1 + weight - copies } else { 1 };
                places.push(RowCopy { cells, columns: fields.0, weight: if sees { weight } else { 0 } });
            }
        }
        places
    }

    /// Writes the output of `row` and of the held rows that can see it, with weights of this sign.
    fn around(&self, partition: &[u8], row: &[u8], sign: i64, out: &mut EncodedRows) {
        let places = self.places(partition, row);
        for (at, place) in places.iter().enumerate().filter(|(_, place)| place.weight != 0) {
            out.push_with(place.weight * sign, |out| {
                out.extend_from_slice(place.columns);
                for (index, (call, ahead)) in self.spec.calls.iter().enumerate() {
                    let seen = if *ahead { Some(at + call.offset) } else { at.checked_sub(call.offset) };
                    let seen = seen.and_then(|seen| places.get(seen));
                    out.extend_from_slice(seen.map_or(place.cells[index][1], |seen| seen.cells[index][0]));
                }
            });
        }
    }
}

impl Operator for Neighbors {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let placer = SortKeyEncoder::new(&self.spec.ordering, change);
        let columns = Encoder::new(&change.columns[..self.spec.width]);
        let cells = self.spec.calls.iter().flat_map(|(call, _)| [Some(call.value), call.default]);
        let cells: Vec<_> =
            cells.map(|column| column.map(|column| ColumnEncoder::new(&change.columns[column]))).collect();
        let mut bytes = Vec::new();
        let mut cell = Vec::new();
        let mut changes = EncodedRows::default();
        for row in 0..change.len {
            let cuts = placer.write(row, &mut bytes);
            for encoder in &cells {
                cell.clear();
                match encoder {
                    Some(encoder) => encoder.write(row, &mut cell),
                    None => cell.extend_from_slice(NULL_CELL),
                }
                put_bytes(&cell, &mut bytes);
            }
            columns.write(row, &mut bytes);
            self.around(&bytes[..cuts.partition], &bytes, -1, &mut changes);
            self.held.add(&bytes, cuts, change.weight(row));
            self.around(&bytes[..cuts.partition], &bytes, 1, &mut changes);
        }
        out.changes.extend(changes_of(EncodedRows::consolidate([&changes]), &self.spec.types));
    }

    fn state_bytes(&self) -> usize {
        self.held.bytes()
    }

    fn layout(&self) -> String {
        let (columns, calls) = self.spec.types.split_at(self.spec.width);
        format!("neighbors ({};{}) {}", layout_of(columns), layout_of(calls), self.spec.ordering.layout())
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.held.journal)
    }

    fn note_all(&mut self) {
        self.held.note_all();
    }

    fn take_over(&mut self, earlier: &mut dyn Any) -> bool {
        let Some(earlier) = earlier.downcast_mut::<Self>() else { return false };
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.spec, &mut earlier.spec);
        true
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        self.held.restore(saved, |_| ())
    }

    fn clear(&mut self) {
        self.held = OrderedRows::default();
    }

    fn describe(&self) -> String {
        self.spec.text.clone()
    }
}
