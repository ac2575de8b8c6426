//! Top-N: ORDER BY with LIMIT, and a filter on `row_number()`, `rank()` or `dense_rank()`.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;
use hashbrown::{HashMap, HashSet};

use super::ordered::{OrderedRows, Ordering, SortKeyEncoder};
use super::{Clock, ENTRY_BYTES, Operator, Output, input_layout};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Emitter, EncodedRows, Encoder};
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::Saved;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Numbering {
    RowNumber,
    Rank,
    DenseRank,
}

/// The output is the first `width` columns of the input, and then the number, if there is a numbering.
#[derive(Clone)]
pub(crate) struct Ranking {
    pub width: usize,
    pub ordering: Ordering,
    pub numbering: Option<Numbering>,
    /// The rows numbered past `skip` and up to `last` are kept.
    pub skip: i64,
    pub last: i64,
    pub input_retracts: bool,
    pub types: Arc<[DataType]>,
    pub text: String,
}

impl Ranking {
    fn shows_like(&self, other: &Self) -> bool {
        self.numbering == other.numbering && self.skip == other.skip && self.last == other.last
    }
}

#[derive(Default)]
struct TopRows {
    rows: EncodedRows,
    /// The place of the last of a full top, where rows past it can never move up.
    cutoff: Option<Box<[u8]>>,
}

pub(crate) struct Top {
    ranking: Ranking,
    held: OrderedRows,
    shown: HashMap<Box<[u8]>, TopRows>,
    shown_bytes: usize,
    dirty: HashSet<Box<[u8]>>,
}

impl Top {
    pub fn new(ranking: Ranking) -> Self {
        Self { ranking, held: OrderedRows::default(), shown: HashMap::new(), shown_bytes: 0, dirty: HashSet::new() }
    }

    /// The top of a partition, and how many held rows it takes.
    fn rank(&self, partition: &[u8]) -> (TopRows, usize) {
        let Ranking { numbering, skip, last, .. } = self.ranking;
        let mut shown = TopRows::default();
        let mut taken = 0;
        let mut before = 0;
        let mut rank = 0;
        let mut dense = 0;
        let mut place = None;
        for (row, cuts, weight) in self.held.from(partition, partition) {
            let previous = place.replace(&row[..cuts.order]);
            if previous != place {
                rank = before + 1;
                dense += 1;
            }
            let first = match numbering {
                Some(Numbering::Rank) => rank,
                Some(Numbering::DenseRank) => dense,
                _ => before + 1,
            };
            if first > last {
                shown.cutoff = previous.filter(|_| !self.ranking.input_retracts).map(Box::from);
                break;
            }
            let mut show = |number: i64, weight: i64| {
                shown.rows.push_with(weight, |out| {
                    out.extend_from_slice(&row[cuts.order..]);
                    if numbering.is_some() {
                        out.push(1);
                        out.extend(number.to_be_bytes());
                    }
                });
            };
            let numbers = first.max(skip + 1)..(before + weight).min(last) + 1;
            match numbering {
                None if numbers.is_empty() => {}
                None => show(0, numbers.end - numbers.start),
                Some(Numbering::RowNumber) => {
                    for number in numbers {
                        show(number, 1);
                    }
                }
                Some(_) => show(first, weight),
            }
            before += weight;
            taken += 1;
        }
        (shown, taken)
    }

    fn refresh(&mut self, partition: Box<[u8]>, emitter: Option<&mut Emitter>) {
        let (mut shown, taken) = self.rank(&partition);
        if !self.ranking.input_retracts {
            let beyond = self.held.from(&partition, &partition).skip(taken);
            let beyond: Vec<_> = beyond.map(|(row, cuts, weight)| (row.to_vec(), cuts, weight)).collect();
            for (row, cuts, weight) in beyond {
                self.held.add(&row, cuts, -weight);
            }
        }
        let size = |shown: &TopRows| partition.len() + 2 * ENTRY_BYTES + shown.rows.bytes();
        let old = self.shown.remove(&partition);
        self.shown_bytes -= old.as_ref().map_or(0, size);
        let old = old.unwrap_or_default();
        if let Some(emitter) = emitter {
            let retracted: EncodedRows = old.rows.iter().map(|(row, weight)| (row, -weight)).collect();
            let mut changes = EncodedRows::consolidate([&retracted, &shown.rows]);
            changes.sort_by_key(|(_, weight)| *weight > 0);
            emitter.push_all(changes, 1);
        }
        if !shown.rows.is_empty() {
            shown.cutoff = shown.cutoff.or(old.cutoff);
            self.shown_bytes += size(&shown);
            self.shown.insert(partition, shown);
        }
    }
}

impl Operator for Top {
    fn push(&mut self, _port: usize, change: &Change, _clock: Clock, _out: &mut Output) {
        let placer = SortKeyEncoder::new(&self.ranking.ordering, change);
        let encoder = Encoder::new(&change.columns[..self.ranking.width]);
        let mut bytes = Vec::new();
        for row in 0..change.len {
            let cuts = placer.write(row, &mut bytes);
            let cutoff = self.shown.get(&bytes[..cuts.partition]).and_then(|shown| shown.cutoff.as_deref());
            if cutoff.is_none_or(|cutoff| *bytes <= *cutoff) {
                encoder.write(row, &mut bytes);
                self.held.add(&bytes, cuts, change.weight(row));
                self.dirty.get_or_insert_with(&bytes[..cuts.partition], |partition| partition.into());
            }
        }
    }

    fn is_due(&self, _clock: Clock) -> bool {
        !self.dirty.is_empty()
    }

    fn settle(&mut self, _clock: Clock, out: &mut Output) {
        let mut emitter = Emitter::new(&self.ranking.types);
        for partition in std::mem::take(&mut self.dirty) {
            self.refresh(partition, Some(&mut emitter));
        }
        out.changes.extend(emitter.finish());
    }

    fn state_bytes(&self) -> usize {
        self.held.bytes() + self.shown_bytes
    }

    fn layout(&self) -> String {
        let Ranking { types, ordering, input_retracts, .. } = &self.ranking;
        format!("top ({}) {} {}", layout_of(types.iter()), ordering.layout(), input_layout(*input_retracts))
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.held.journal)
    }

    fn note_all(&mut self) {
        self.held.note_all();
    }

    fn take_over(&mut self, earlier: &mut dyn Any) -> bool {
        let Some(earlier) = earlier.downcast_mut::<Self>().filter(|earlier| earlier.ranking.shows_like(&self.ranking))
        else {
            return false;
        };
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.ranking, &mut earlier.ranking);
        true
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        let mut partitions = HashSet::<Box<[u8]>>::new();
        self.held.restore(saved, |partition| {
            partitions.get_or_insert_with(partition, |partition| partition.into());
        })?;
        for partition in partitions {
            self.refresh(partition, None);
        }
        Ok(())
    }

    fn clear(&mut self) {
        *self = Self::new(self.ranking.clone());
    }

    fn describe(&self) -> String {
        self.ranking.text.clone()
    }
}
