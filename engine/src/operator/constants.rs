//! VALUES, and a SELECT without FROM.

use super::{Clock, Operator, Output};
use crate::change::Change;
use crate::saved::Saved;

/// Gives its rows once, when it first settles.
pub(crate) struct Constants(pub Option<Change>);

impl Operator for Constants {
    fn push(&mut self, _port: usize, _change: &Change, _clock: Clock, _out: &mut Output) {}

    fn is_due(&self, _clock: Clock) -> bool {
        self.0.is_some()
    }

    fn settle(&mut self, _clock: Clock, out: &mut Output) {
        self.0.take().into_iter().for_each(|rows| out.push(rows));
    }

    fn state_bytes(&self) -> usize {
        0
    }

    fn layout(&self) -> String {
        "constants".into()
    }

    fn save(&self) -> Saved {
        Saved::default()
    }

    fn restore(&mut self, _saved: &Saved, _clock: Clock) -> Option<()> {
        self.0 = None;
        Some(())
    }

    fn clear(&mut self) {}

    fn describe(&self) -> String {
        "Values".into()
    }
}
