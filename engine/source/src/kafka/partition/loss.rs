//! Where reading goes on when the log is no longer the one that was read, and what is said of that.

use stipule_decode::Micros;

use super::{Origin, Partition, ReaderState};
use crate::LogEntry;
use crate::kafka::fetch::Divergence;

/// How often the leader is asked where a log that ends too early was cut. The fetch may be refused before it answers.
const TRIES_PAST_END: u8 = 3;

impl Partition {
    /// Starts again at the beginning of a topic that has taken the place of the one that was read.
    pub fn recreate(&mut self, topic: &str, reader: &mut ReaderState) {
        let unread = self.next_offset.map_or(0, |next_offset| (self.confirmed_end - next_offset).max(0));
        let unread = unread.max(self.held.len() as i64);
        reader.held_bytes -= self.held_bytes;
        self.halt();
        let before = std::mem::replace(self, Self::new(self.number, Origin::Beginning, reader));
        self.fetch = before.fetch;
        self.skipped_messages = before.skipped_messages;
        self.frontier.raise(before.frontier());
        self.is_placed = before.is_placed;
        self.gap = before.gap;
        self.gap.open(reader.now);
        self.move_to(0);
        let number = self.number;
        let mut loss = format!("topic {topic} was deleted and created again, so partition {number} is read anew");
        if unread > 0 {
            loss += &format!("; at least {unread} of its messages had not been read");
        }
        self.lose(unread, loss, reader);
    }

    /// Stops reading, because the leader says that its log differs from what was read.
    pub(super) fn doubt(&mut self, divergence: Option<Divergence>, reader: &ReaderState) {
        self.divergence = divergence;
        if divergence.is_none() {
            // The leader knows nothing of that epoch, so asking again is of no use.
            self.follow(None);
        }
        self.unplace(reader);
    }

    /// Moves the offset to fetch next into the log, which now reaches from `first` to `end`.
    pub(super) fn fit_into_log(
        &mut self,
        topic: &str,
        first: i64,
        end: i64,
        asked_at: Micros,
        reader: &mut ReaderState,
    ) {
        if let Some(divergence) = self.divergence.take() {
            self.go_back_to(topic, divergence, reader);
        }
        if self.last_fetched.is_some_and(|last| last.offset + 1 < first) {
            self.follow(None);
        }
        let number = self.number;
        let wanted = self.fetch_offset;
        if wanted > end && self.last_fetched.is_some() && self.tries_past_end < TRIES_PAST_END && !reader.has_stops {
            self.tries_past_end += 1;
            return;
        }
        self.tries_past_end = 0;
        if wanted < first {
            let gone = first - wanted;
            let last = first - 1;
            let loss = format!(
                "retention removed {gone} messages from partition {number} of {topic} before they were read \
                 (offsets {wanted} to {last})"
            );
            self.lose(gone, loss, reader);
            self.gap.open(asked_at);
            self.fetch_offset = first;
        } else if wanted > end {
            let loss = format!(
                "partition {number} of {topic} now ends at offset {end}, though it had been read up to {wanted}: \
                 the broker lost messages, and reading goes on from there"
            );
            self.lose(0, loss, reader);
            self.frontier.forget_marks();
            self.follow(None);
            self.fetch_offset = end;
        }
    }

    /// Has it read what the new leader has from the divergence on, in place of what the old one had there.
    fn go_back_to(&mut self, topic: &str, Divergence { offset, leader_epoch }: Divergence, reader: &mut ReaderState) {
        let read_to = self.fetch_offset;
        if offset >= read_to {
            return;
        }
        self.fetch_offset = offset;
        self.next_offset = self.next_offset.map(|next_offset| next_offset.min(offset));
        self.frontier.forget_marks();
        if self.last_fetched.is_some_and(|last| last.offset < offset) {
            // Only markers and aborted messages are gone.
            return;
        }
        let kept = self.held.partition_point(|message| message.offset < offset);
        for message in self.held.drain(kept..) {
            self.held_bytes -= message.weight();
            reader.held_bytes -= message.weight();
        }
        self.last_fetched = (offset > 0).then_some(LogEntry { offset: offset - 1, leader_epoch });
        if !self.is_holding() {
            self.last_handed_out = self.last_fetched;
        }
        let number = self.number;
        let last = read_to - 1;
        let loss = format!(
            "the broker lost offsets {offset} to {last} of partition {number} of {topic} after they were read, \
             as in an unclean leader election; reading goes on at offset {offset}"
        );
        self.lose(0, loss, reader);
    }

    fn lose(&mut self, messages: i64, loss: String, reader: &ReaderState) {
        if !reader.has_stops {
            tracing::warn!("{loss}");
        }
        self.skipped_messages += messages.unsigned_abs();
        self.loss = Some(loss);
    }
}
