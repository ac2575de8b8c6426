//! VALUES, and a SELECT without FROM.

use super::{Clock, Operator, Output};
use crate::data::change::Change;
use crate::state::error::DamagedState;
use crate::state::saved::Saved;

/// Gives its rows once, when it first settles.
pub(crate) struct Constants {
    rows: Change,
    given: bool,
}

impl Constants {
    pub fn new(rows: Change) -> Self {
        Self { rows, given: false }
    }
}

impl Operator for Constants {
    fn push(&mut self, _port: usize, _change: &Change, _clock: Clock, _out: &mut Output) {}

    fn is_due(&self, _clock: Clock) -> bool {
        !self.given
    }

    fn settle(&mut self, _clock: Clock, out: &mut Output) {
        self.given = true;
        out.push(self.rows.clone());
    }

    fn state_bytes(&self) -> usize {
        0
    }

    fn layout(&self) -> String {
        "constants".into()
    }

    fn restore(&mut self, _saved: &Saved, _clock: Clock) -> Result<(), DamagedState> {
        self.given = true;
        Ok(())
    }

    fn clear(&mut self) {
        self.given = false;
    }

    fn describe(&self) -> String {
        "Values".into()
    }
}
