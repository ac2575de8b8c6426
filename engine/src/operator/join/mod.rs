//! Inner, outer, semi and anti joins. Each side holds its rows by key, with how many partners each has.

mod side;

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use stipule_decode::Micros;

use super::bound::Expiry;
use super::{Clock, Operator, Output, input_layout};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Emitter, EncodedRows, Encoder, NULL_CELL, decode_rows};
use crate::expr::scalar::Scalar;
use crate::state::error::{DamagedState, SegmentError};
use crate::state::journal::Journal;
use crate::state::keys::KeyStore;
use crate::state::saved::Saved;
use side::{KeyHash, KeyedRow, RowCounts, Side};

/// How many pairs are judged by the condition at a time.
const PAIRS: usize = 4_096;
/// How many pairs one change may make. Past it the view fails, before it fills the memory or holds up all others.
const TRIED_PAIRS: usize = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JoinKind {
    /// Pairs, and for each side whether its rows without a partner are kept.
    Pairs([bool; 2]),
    /// Left rows that have a partner.
    Semi,
    /// Left rows that have none.
    Anti,
    /// Left rows, with whether they have one.
    Mark,
}

impl JoinKind {
    /// Also its name in a layout, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pairs([false, false]) => "inner",
            Self::Pairs([true, false]) => "left",
            Self::Pairs([false, true]) => "right",
            Self::Pairs([true, true]) => "full",
            Self::Semi => "semi",
            Self::Anti => "anti",
            Self::Mark => "mark",
        }
    }
}

/// Each input's columns are the keys and then its own.
pub(crate) struct JoinSpec {
    pub kind: JoinKind,
    pub keys: usize,
    pub nulls_match: bool,
    /// Over the left row's columns followed by the right row's.
    pub condition: Option<Scalar>,
    pub sides: [SideSpec; 2],
    /// The right side only appends, and is only asked whether it has a key or whether its least row for the key passes.
    /// So no other row is kept.
    pub least_right_suffices: bool,
    pub output: Arc<[DataType]>,
    pub text: String,
}

pub(crate) struct SideSpec {
    pub key_types: Vec<DataType>,
    pub types: Vec<DataType>,
    pub retracts: bool,
    /// When no later change of the other side can match a row.
    pub expiry: Option<Expiry>,
}

pub(crate) struct Join {
    hasher: RandomState,
    joining: Arc<JoinSpec>,
    sides: [Side; 2],
    journal: Journal,
    /// By key, in place of the right side, if its least row suffices. This is how the keys of `references` are held.
    least_right: Option<KeyStore>,
}

/// A row of the change that is being taken.
struct IncomingRow {
    keyed: KeyedRow,
    matchable: bool,
    entry: RowCounts,
}

fn keys_of(rows: &[IncomingRow]) -> EncodedRows {
    rows.iter().map(|row| (row.keyed.key(), 1)).collect()
}

#[derive(Debug, thiserror::Error)]
enum JoinError {
    #[error(
        "its join tried over {TRIED_PAIRS} pairs of rows for one batch of messages; join on a key that fewer rows share"
    )]
    TooManyPairs,
    #[error(transparent)]
    Segment(#[from] SegmentError),
}

/// Gathers the output of one change.
struct JoinOutput<'a> {
    joining: &'a JoinSpec,
    emitter: Emitter,
    left_nulls: Vec<u8>,
}

impl JoinOutput<'_> {
    /// A row on its own, as it appears while it has, or has not, a partner.
    fn alone(&mut self, side: usize, row: &[u8], matched: bool, weight: i64) {
        match (self.joining.kind, side) {
            (JoinKind::Pairs(outer), 0) if outer[0] && !matched => self.emitter.push(&[row], weight),
            (JoinKind::Pairs(outer), 1) if outer[1] && !matched => self.emitter.push(&[&self.left_nulls, row], weight),
            (JoinKind::Semi, 0) if matched => self.emitter.push(&[row], weight),
            (JoinKind::Anti, 0) if !matched => self.emitter.push(&[row], weight),
            (JoinKind::Mark, 0) => self.emitter.push(&[row, &[1, matched.into()]], weight),
            _ => {}
        }
    }
}

impl Join {
    pub fn new(joining: Arc<JoinSpec>) -> Self {
        let least_right = joining.least_right_suffices.then(|| KeyStore::new(None));
        Self {
            hasher: RandomState::default(),
            joining,
            sides: [0, 1].map(Side::new),
            journal: Journal::Off,
            least_right,
        }
    }

    fn keyed(&self, key: &[u8], bytes: &[u8]) -> KeyedRow {
        KeyedRow {
            bytes: bytes.into(),
            key: KeyHash { hash: (self.hasher.hash_one(key) >> 32) as u32, len: key.len() as u32 },
        }
    }

    fn incoming(&self, port: usize, change: &Change) -> Vec<IncomingRow> {
        let (keys, columns) = change.columns.split_at(self.joining.keys);
        let keys = Encoder::new(keys);
        let columns = Encoder::new(columns);
        let mut bytes = Vec::new();
        let deadline = self.joining.sides[port].expiry.map(|expiry| expiry.deadlines(change));
        let row = |row: usize| {
            bytes.clear();
            keys.write(row, &mut bytes);
            let key_len = bytes.len();
            columns.write(row, &mut bytes);
            // A NULL time matches nothing, so such a row need not wait.
            let expires_at = deadline.as_ref().map_or(Micros::MAX, |deadline| deadline(row).unwrap_or(Micros::MIN));
            let entry = RowCounts { weight: change.weight(row), partners: 0, expires_at };
            let matchable = self.joining.nulls_match || !keys.has_null(row);
            IncomingRow { keyed: self.keyed(&bytes[..key_len], &bytes), matchable, entry }
        };
        (0..change.len).map(row).collect()
    }

    /// Takes right rows where only their presence counts, and keeps of them the changes that left rows can notice.
    fn thin_right(&mut self, mut rows: Vec<IncomingRow>) -> Result<Vec<IncomingRow>, SegmentError> {
        rows.retain(|row| row.matchable);
        if let Some(least_right) = &mut self.least_right {
            least_right.update(&keys_of(&rows), |index, least, value| {
                let row = &mut rows[index];
                let can_pass = self.joining.condition.is_none() || row.keyed.row() != NULL_CELL;
                let is_least = can_pass && least.is_none_or(|least| row.keyed.row() < least);
                row.entry.weight = is_least.into();
                value.extend_from_slice(row.keyed.row());
                is_least.then_some(0)
            })?;
        } else {
            for row in &mut rows {
                row.entry.weight = self.sides[1].add(&row.keyed, row.entry, &mut self.journal);
            }
        }
        rows.retain(|row| row.entry.weight != 0);
        Ok(rows)
    }

    /// Pairs each incoming row with the held rows of the other side that have its key.
    fn pair_all(
        &mut self,
        port: usize,
        rows: &mut [IncomingRow],
        joined: &mut JoinOutput<'_>,
        out: &mut Output,
    ) -> Result<(), JoinError> {
        let mut pairs = Vec::new();
        if let Some(least_right) = self.least_right.as_mut().filter(|_| port == 0) {
            least_right.update(&keys_of(rows), |index, least, _| {
                let IncomingRow { keyed, matchable, .. } = &rows[index];
                if let Some(least) = least.filter(|_| *matchable) {
                    pairs.push((index, KeyedRow { bytes: [keyed.key(), least].concat().into(), key: keyed.key }));
                }
                None
            })?;
        }
        let mut tried = 0;
        for index in 0..rows.len() {
            let row = &rows[index];
            let held = self.sides[1 - port].with_key_of(&row.keyed).take_while(|_| row.matchable);
            pairs.extend(held.map(|held| (index, held)));
            if pairs.len() >= PAIRS || index + 1 == rows.len() {
                tried += pairs.len();
                for pairs in std::mem::take(&mut pairs).chunks(PAIRS) {
                    self.pair(port, rows, pairs, joined, out);
                }
            }
            if tried > TRIED_PAIRS {
                return Err(JoinError::TooManyPairs);
            }
        }
        Ok(())
    }

    fn take(&mut self, port: usize, change: &Change, out: &mut Output) -> Result<(), JoinError> {
        let joining = self.joining.clone();
        let thinned = port == 1 && !matches!(joining.kind, JoinKind::Pairs(_));
        let mut rows = self.incoming(port, change);
        if thinned {
            rows = self.thin_right(rows)?;
        }
        let left_nulls = NULL_CELL.repeat(joining.sides[0].types.len());
        let mut joined = JoinOutput { joining: &joining, emitter: Emitter::new(&joining.output), left_nulls };
        self.pair_all(port, &mut rows, &mut joined, out)?;
        for row in rows.iter().filter(|_| !thinned) {
            let matched = row.entry.partners > 0;
            joined.alone(port, row.keyed.row(), matched, row.entry.weight);
            if row.matchable && !(matched && joining.is_final_once_matched()) {
                self.sides[port].add(&row.keyed, row.entry, &mut self.journal);
            }
        }
        out.changes.extend(joined.emitter.finish());
        Ok(())
    }

    /// Applies candidate pairs, each an incoming row and a held row of the other side.
    fn pair(
        &mut self,
        port: usize,
        rows: &mut [IncomingRow],
        pairs: &[(usize, KeyedRow)],
        joined: &mut JoinOutput<'_>,
        out: &mut Output,
    ) {
        let passing = self.joining.condition.as_ref().map(|condition| {
            let mine = pairs.iter().map(|(index, _)| rows[*index].keyed.row());
            let theirs = pairs.iter().map(|(_, held)| held.row());
            let mut columns = [
                decode_rows(&self.joining.sides[port].types, mine),
                decode_rows(&self.joining.sides[1 - port].types, theirs),
            ];
            columns.rotate_left(port);
            let weights = pairs.iter().map(|(index, _)| rows[*index].entry.weight).collect();
            let both = Change::weighted(columns.concat(), weights);
            let (passing, failures) = condition.evaluate(&both);
            super::map::count(&both, failures, out);
            passing
        });
        let passes =
            |at: usize| passing.as_ref().is_none_or(|passing| passing.is_valid(at) && passing.as_boolean().value(at));
        let by_presence = !matches!(self.joining.kind, JoinKind::Pairs(_));
        for (_, (index, keyed)) in pairs.iter().enumerate().filter(|(at, _)| passes(*at)) {
            let row = &mut rows[*index];
            if by_presence && port == 0 {
                row.entry.partners += 1;
                continue;
            }
            let Some(held) = self.sides[1 - port].add_partners(keyed, row.entry.weight, &mut self.journal) else {
                continue;
            };
            let mine = row.keyed.row();
            let theirs = keyed.row();
            if !by_presence {
                row.entry.partners += held.weight;
                joined
                    .emitter
                    .push(&if port == 0 { [mine, theirs] } else { [theirs, mine] }, row.entry.weight * held.weight);
            }
            let matched = held.partners > 0;
            if matched != (held.partners + row.entry.weight > 0) {
                joined.alone(1 - port, theirs, matched, -held.weight);
                joined.alone(1 - port, theirs, !matched, held.weight);
            }
            if port == 1 && self.joining.is_final_once_matched() {
                self.sides[0].remove(keyed, &mut self.journal);
            }
        }
    }
}

impl JoinSpec {
    /// A left row that has found a partner keeps it, and so need not be held.
    fn is_final_once_matched(&self) -> bool {
        !matches!(self.kind, JoinKind::Pairs(_)) && !self.sides[0].retracts && !self.sides[1].retracts
    }
}

impl Operator for Join {
    fn push(&mut self, port: usize, change: &Change, _clock: Clock, out: &mut Output) {
        if let Err(error) = self.take(port, change, out) {
            out.fail(error.to_string());
        }
    }

    fn is_due(&self, clock: Clock) -> bool {
        self.sides.iter().any(|side| side.is_due(clock.now))
            || self.least_right.as_ref().is_some_and(|least_right| least_right.is_due(clock.now))
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        for side in &mut self.sides {
            side.expire(clock.now, &mut self.journal);
        }
        if let Some(Err(error)) = self.least_right.as_mut().map(|least_right| least_right.settle(clock.now)) {
            out.fail(error.to_string());
        }
    }

    fn state_bytes(&self) -> usize {
        self.journaled_bytes() + self.least_right.as_ref().map_or(0, KeyStore::pinned_bytes)
    }

    fn key_store(&mut self) -> Option<&mut KeyStore> {
        self.least_right.as_mut()
    }

    fn layout(&self) -> String {
        let [left, right] = self.joining.sides.each_ref().map(|side| {
            format!("({};{}) {}", layout_of(&side.key_types), layout_of(&side.types), input_layout(side.retracts))
        });
        format!("join {} {left} {right}", self.joining.kind.name())
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.journal)
    }

    fn journaled_bytes(&self) -> usize {
        self.sides[0].bytes + self.sides[1].bytes
    }

    fn note_all(&mut self) {
        for side in &self.sides {
            side.note_all(&mut self.journal);
        }
    }

    fn take_over(&mut self, earlier: &mut dyn Any) -> bool {
        let Some(earlier) = earlier
            .downcast_mut::<Self>()
            .filter(|earlier| earlier.least_right.is_some() == self.least_right.is_some())
        else {
            return false;
        };
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.joining, &mut earlier.joining);
        true
    }

    fn restore(&mut self, saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        match (&saved.keys, &mut self.least_right) {
            (Some(keys), Some(least_right)) => least_right.restore(keys),
            (Some(_), None) => return Err(DamagedState::Layout),
            (None, _) => {}
        }
        saved.each(|mut record, weight| {
            let port: usize = record.integer()?;
            let entry = RowCounts { weight, partners: record.integer()?, expires_at: record.integer()? };
            let key_len: usize = record.integer()?;
            let row = self.keyed(record.rest().get(..key_len).ok_or(DamagedState::Layout)?, record.rest());
            match &mut self.least_right {
                // Format 1 has them as records.
                Some(least_right) if port == 1 => least_right.put(row.key(), row.row(), 0),
                _ => _ = self.sides.get_mut(port).ok_or(DamagedState::Layout)?.add(&row, entry, &mut self.journal),
            }
            Ok(())
        })
    }

    fn clear(&mut self) {
        self.sides = [0, 1].map(Side::new);
        self.journal = Journal::Off;
        if let Some(least_right) = &mut self.least_right {
            least_right.clear();
        }
    }

    fn describe(&self) -> String {
        self.joining.text.clone()
    }
}
