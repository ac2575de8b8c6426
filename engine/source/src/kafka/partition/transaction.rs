//! Tells when an open transaction is all that keeps a partition from being read to its end.

use stipule_decode::Micros;

use crate::TopicState;

/// How long a partition stands before its end until the broker is asked why. Most transactions are over sooner.
const ASK_AFTER: Micros = 1_000_000;
/// How often the broker is asked again. The end of a transaction shows in the fetch as well.
const ASK_EVERY: Micros = 5_000_000;

#[derive(Debug, Default)]
pub(super) struct TransactionWatch {
    /// The offset at which the partition stands though it has more, and when to ask the broker about that.
    standstill: Option<(i64, Micros)>,
    /// The report of the transaction that is open there.
    open: Option<TopicState>,
}

impl TransactionWatch {
    pub fn open(&self) -> Option<&TopicState> {
        self.open.as_ref()
    }

    pub fn needs_bounds(&self, now: Micros) -> bool {
        self.standstill.is_some_and(|(_, ask_at)| now >= ask_at)
    }

    /// The partition has fetched up to `offset`. What was known of another offset no longer holds.
    pub fn reach(&mut self, offset: i64) {
        if self.standstill.is_some_and(|(at, _)| at != offset) {
            *self = Self::default();
        }
    }

    /// The partition has handed out all that it has fetched, up to `offset`, and the broker has more.
    pub fn stand(&mut self, offset: i64, now: Micros) {
        self.reach(offset);
        self.standstill.get_or_insert((offset, now + ASK_AFTER));
    }

    /// The broker says that the oldest open transaction starts at `stable`, or that this is the end.
    pub fn learn(&mut self, topic: &str, partition: i32, stable: i64, now: Micros) {
        let Some((offset, ask_at)) =
            self.standstill.as_mut().filter(|(_, ask_at)| now >= *ask_at || self.open.is_some())
        else {
            return;
        };
        *ask_at = now + ASK_EVERY;
        self.open = (stable <= *offset).then(|| {
            TopicState::OpenTransaction(format!(
                "a transaction is still open at offset {stable} in partition {partition} of {topic}, \
                 and nothing after it can be read until its producer commits or aborts it"
            ))
        });
    }
}
