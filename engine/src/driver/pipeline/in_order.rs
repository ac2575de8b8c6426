//! A stage that takes one item at a time, in the order of their tickets, whichever thread brought them.

use std::collections::BTreeMap;

pub(super) struct InOrder<T> {
    /// Stays while its item is being worked on, so that no other is given out.
    turn: u64,
    waiting: BTreeMap<u64, T>,
}

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self { turn: 0, waiting: BTreeMap::new() }
    }
}

impl<T> InOrder<T> {
    pub fn put(&mut self, ticket: u64, item: T) {
        self.waiting.insert(ticket, item);
    }

    /// Whoever gets an item calls [`Self::finish`] when done with it.
    pub fn take(&mut self) -> Option<T> {
        self.waiting.remove(&self.turn)
    }

    /// Gives the ticket of the item that was taken.
    pub fn finish(&mut self) -> u64 {
        self.turn += 1;
        self.turn - 1
    }

    pub fn finished(&self) -> u64 {
        self.turn
    }
}
