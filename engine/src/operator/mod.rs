//! Incremental operators: changes of the inputs and ticks of the clock in, changes of the result out.

pub(crate) mod aggregate;
pub(crate) mod bound;
pub(crate) mod constants;
pub(crate) mod distinct;
pub(crate) mod gate;
pub(crate) mod join;
pub(crate) mod lag;
pub(crate) mod map;
pub(crate) mod neighbors;
pub(crate) mod ordered;
pub(crate) mod top;
pub(crate) mod unnest;
pub(crate) mod upsert;
pub(crate) mod with_clock;

use std::any::Any;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use stipule_decode::Micros;

use crate::data::change::Change;
use crate::state::chunk::Chunk;
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::keys::KeyStore;
use crate::state::saved::Saved;

/// What a hash table or tree takes for an entry, beyond the entry's own bytes.
const ENTRY_BYTES: usize = 56;

/// The time of a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    /// The least frontier of its sources, or [`Clock::UNSET`] until each has one.
    pub now: Micros,
    /// Every input has ended.
    pub ended: bool,
}

impl Clock {
    pub const UNSET: Micros = Micros::MIN;
    pub const START: Self = Self { now: Self::UNSET, ended: false };
}

/// What one call of an operator gives.
#[derive(Default)]
pub(crate) struct Output {
    pub changes: Vec<Change>,
    /// Of the table of a stream: all rows of these are retracted too. They may be more than memory holds.
    pub truncated: Vec<Saved>,
    /// The rows that were left out because they could not be evaluated.
    pub errors: u64,
    pub last_error: Option<String>,
    /// Why its view cannot go on.
    pub failure: Option<String>,
}

impl Output {
    pub fn of(changes: Vec<Change>) -> Self {
        Self { changes, ..Self::default() }
    }

    pub fn push(&mut self, change: Change) {
        if change.len > 0 {
            self.changes.push(change);
        }
    }

    pub fn error(&mut self, rows: u64, message: impl Into<String>) {
        self.errors += rows;
        self.last_error = Some(message.into());
    }

    pub fn fail(&mut self, reason: String) {
        self.failure = Some(reason);
    }
}

impl<E: std::error::Error> From<Result<Vec<Change>, E>> for Output {
    fn from(read: Result<Vec<Change>, E>) -> Self {
        read.map_or_else(|error| Self { failure: Some(error.to_string()), ..Self::default() }, Self::of)
    }
}

/// An operator without state, which any reader thread may run.
pub(crate) trait Transform: Send + Sync {
    /// Takes all that one batch of messages has changed in the input.
    fn apply(&self, changes: &[Change], out: &mut Output);

    fn describe(&self) -> String;
}

/// An operator with state, which runs in the core.
pub(crate) trait Operator: Any + Send + Sync {
    /// Takes a change of the input numbered `port`. `clock` is the one that the operator last settled at.
    fn push(&mut self, port: usize, change: &Change, clock: Clock, out: &mut Output);

    /// Whether settling at this clock has anything to do.
    fn is_due(&self, _clock: Clock) -> bool {
        false
    }

    /// Gives what it has held back, and moves to `clock`. Its inputs have already done so.
    fn settle(&mut self, _clock: Clock, _out: &mut Output) {}

    /// What counts against the limits on state.
    fn state_bytes(&self) -> usize;

    /// The part of its state that can go to disk, if it has one.
    fn key_store(&mut self) -> Option<&mut KeyStore> {
        None
    }

    /// The journal of the part of its state that stays in memory, if it has one.
    fn journal(&mut self) -> Option<&mut Journal> {
        None
    }

    /// The size of that part.
    fn journaled_bytes(&self) -> usize {
        self.state_bytes()
    }

    /// Puts in the journal the records that it has held back.
    fn close_records(&mut self) {}

    /// Notes every record of that part in the journal.
    fn note_all(&mut self) {}

    /// Its state that is in neither a key store nor a journal, and may be on disk.
    fn chunks(&self) -> Vec<&Chunk> {
        Vec::new()
    }

    /// Names the kind of state and its types. Saved state fits any operator with the same layout.
    fn layout(&self) -> String;

    /// Whether it can go on from state that was saved with this layout.
    fn can_restore(&self, layout: &str) -> bool {
        layout == self.layout()
    }

    /// Called only when settled.
    fn save(&mut self) -> Saved {
        save_keys_and_journal(self)
    }

    /// Takes the state of an operator with the same layout, in place of restoring it. False if it cannot, and where
    /// restoring copies nothing anyway.
    fn take_over(&mut self, _earlier: &mut dyn Any) -> bool {
        false
    }

    /// Fills an operator that has taken nothing yet.
    fn restore(&mut self, saved: &Saved, clock: Clock) -> Result<(), DamagedState>;

    /// Drops all that it holds.
    fn clear(&mut self);

    /// Retracts the groups whose key starts with these bytes, if it has groups.
    fn forget(&mut self, _key_prefix: &[u8]) {}

    /// Adds all that one group holds in its window to another group, if it has groups.
    fn add_group(&mut self, _from_key: &[u8], _to_key: &[u8]) {}

    /// How far back from `now` the rows go that are in its sliding window, if it has one.
    fn reach(&self, _now: Micros) -> Option<Micros> {
        None
    }

    /// Has a row that comes when over half of its time in the window has passed stay for the window's whole `span`.
    fn admit_late_rows(&mut self, _span: Micros) {}

    /// Has all that is in its window leave this much later, if it keeps slices of time.
    fn postpone(&mut self, _by: Micros) {}

    /// All that it has given out and not retracted, if it knows that.
    fn present_rows(&mut self) -> Option<Vec<Change>> {
        None
    }

    /// Its saved state of format 1 with other columns as its keys, if it is a `lag()`.
    fn respell_keys(&self, _saved: &Saved, _respell: &dyn Fn(Vec<ArrayRef>) -> Vec<ArrayRef>) -> Option<Saved> {
        None
    }

    fn describe(&self) -> String;
}

fn save_keys_and_journal(operator: &mut (impl Operator + ?Sized)) -> Saved {
    operator.close_records();
    if let Some(journal) = operator.journal().filter(|journal| !journal.is_on()) {
        *journal = Journal::Once(Box::default());
        operator.note_all();
    }
    let saved = operator.journal().map(Journal::save).unwrap_or_default();
    Saved { keys: operator.key_store().map(KeyStore::save), ..saved }
}

/// Whether an input retracts, as [`Operator::layout`] says it. What an operator holds depends on that.
fn input_layout(retracts: bool) -> &'static str {
    if retracts { "retracting" } else { "appending" }
}

/// The values of a column whose type is a 64-bit signed integer underneath.
fn integers(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    use DataType::{Date64, Duration, Int64, Time64, Timestamp};
    matches!(array.data_type(), Int64 | Timestamp(..) | Duration(_) | Time64(_) | Date64).then(|| {
        let data = array.to_data();
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    })
}

/// By node of the graph. One without state has none.
pub(crate) type Operators = Vec<Option<Box<dyn Operator>>>;
