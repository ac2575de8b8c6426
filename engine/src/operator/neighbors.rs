//! `lag()` and `lead()` in any order and under retractions: a row that comes or goes changes the few after it.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::lag::Call;
use super::ordered::{Held, OrderedRows, Ordering, Placer};
use super::{Clock, Operator, Output, layout_of};
use crate::change::Change;
use crate::row::{ColumnEncoder, Emitter, Encoder, NULL_CELL, Rows};
use crate::saved::{Fields, Saved, put_bytes};

/// The output is the first `width` columns of the input, and then one for the call.
#[derive(Clone)]
pub(crate) struct Neighboring {
    pub width: usize,
    pub ordering: Ordering,
    pub call: Call,
    pub types: Arc<[DataType]>,
    pub text: String,
}

pub(crate) struct Neighbors {
    spec: Neighboring,
    /// After its place, a row holds its value and its default, each with its length, and then its columns.
    held: OrderedRows,
}

fn parts<'a>((row, cuts, _): &Held<'a>) -> [&'a [u8]; 3] {
    let mut fields = Fields(&row[cuts.order..]);
    [fields.bytes().unwrap_or_default(), fields.bytes().unwrap_or_default(), fields.0]
}

impl Neighbors {
    pub fn new(spec: Neighboring) -> Self {
        Self { spec, held: OrderedRows::default() }
    }

    /// Writes the output of `row` and of the held rows after it that can see it, with weights of this sign.
    fn around(&self, partition: &[u8], row: &[u8], sign: i64, out: &mut Rows) {
        let offset = self.spec.call.offset;
        let copies = |held: &Held<'_>| (held.2.max(0) as usize).min(offset);
        let earlier =
            self.held.before(partition, row).flat_map(|held| std::iter::repeat_n(parts(&held)[0], copies(&held)));
        let mut values: Vec<_> = earlier.take(offset).collect();
        values.reverse();
        let mut others = 0;
        for held in self.held.from(partition, row) {
            others += usize::from(held.0 != row);
            if others > offset {
                break;
            }
            let [value, default, columns] = parts(&held);
            let mut show = |lagged: &[u8], weight: i64| out.push(&[columns, lagged].concat(), weight * sign);
            for _ in 0..copies(&held) {
                show(values.len().checked_sub(offset).map_or(default, |at| values[at]), 1);
                values.push(value);
            }
            if held.2 > offset as i64 {
                show(value, held.2 - offset as i64);
            }
        }
    }
}

impl Operator for Neighbors {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        let (placer, columns) =
            (Placer::new(&self.spec.ordering, change), Encoder::new(&change.columns[..self.spec.width]));
        let cells = [Some(self.spec.call.value), self.spec.call.default];
        let cells = cells.map(|column| column.map(|column| ColumnEncoder::new(&change.columns[column])));
        let (mut bytes, mut cell, mut changes) = (Vec::new(), Vec::new(), Rows::default());
        for row in 0..change.len {
            let cuts = placer.write(row, &mut bytes);
            for encoder in &cells {
                cell.clear();
                encoder.iter().for_each(|encoder| encoder.write(row, &mut cell));
                put_bytes(if cell.is_empty() { NULL_CELL } else { &cell }, &mut bytes);
            }
            columns.write(row, &mut bytes);
            self.around(&bytes[..cuts.partition], &bytes, -1, &mut changes);
            self.held.add(&bytes, cuts, change.weight(row));
            self.around(&bytes[..cuts.partition], &bytes, 1, &mut changes);
        }
        let mut emitter = Emitter::new(&self.spec.types);
        Rows::consolidate([&changes]).into_iter().for_each(|(row, weight)| emitter.push(&[row], weight));
        out.changes.extend(emitter.finish());
    }

    fn is_due(&self, _clock: Clock) -> bool {
        false
    }

    fn settle(&mut self, _clock: Clock, _out: &mut Output) {}

    fn state_bytes(&self) -> usize {
        self.held.bytes()
    }

    fn layout(&self) -> String {
        format!("neighbors ({}) {}", layout_of(self.spec.types.iter()), self.spec.ordering.layout())
    }

    fn save(&self) -> Saved {
        self.held.save()
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Option<()> {
        self.held.restore(saved, |_| ())
    }

    fn clear(&mut self) {
        self.held = OrderedRows::default();
    }

    fn describe(&self) -> String {
        self.spec.text.clone()
    }
}
