//! What becomes of a fetched message: it is handed out, or held while its partition is ahead of the others.

use std::collections::VecDeque;

use stipule_decode::Micros;

use super::{ALL_HELD_BYTES, Fetch, LEAST_HELD_BYTES, MOST_HELD_BYTES, Outlet, Partition, Phase, ReaderState};
use crate::TopicState;
use crate::kafka::BATCH_BYTES;
use crate::kafka::fetch::Event;
use crate::kafka::message::Message;
use crate::subscription::Until;

const RETRY_AFTER: Micros = 1_000_000;

impl Partition {
    /// Takes in what the fetcher brought.
    pub fn accept(&mut self, topic: &str, event: Event, outlet: &mut Outlet, reader: &mut ReaderState) {
        if self.fetch != Fetch::On {
            return;
        }
        let (offset, message) = match event {
            Event::Message(message) => (message.offset, Some(message)),
            Event::End(offset) => (offset, None),
            Event::OutOfRange => return self.unplace(reader),
            Event::Truncated(divergence) => return self.doubt(divergence, reader),
            Event::Denied => return self.fail(TopicState::Denied, reader),
            Event::Failed(cause) => {
                let number = self.number;
                let offset = self.fetch_offset;
                let reason = format!("partition {number} of {topic} cannot be read at offset {offset}: {cause}");
                return self.fail(TopicState::Stalled(reason), reader);
            }
        };
        self.is_heard = true;
        self.is_at_end = message.is_none();
        self.quiet_since = reader.waited;
        self.fetch_trouble = None;
        self.survey_trouble = None;
        self.tries_past_end = 0;
        if let Phase::LookingBack { last, .. } = &mut self.phase {
            if message.is_some() && Some(offset) < self.next_offset {
                *last = message.map(Message::into_owned);
                if Some(offset + 1) == self.next_offset {
                    self.end_look_back(outlet, reader);
                }
                return self.settle(reader);
            }
            self.end_look_back(outlet, reader);
        }
        // After an unclean election, a message may stand where a marker was.
        let replaces_marker = message.is_some() && self.last_fetched.is_some_and(|last| offset > last.offset);
        if self.fetch == Fetch::On && (offset >= self.fetch_offset || replaces_marker) {
            self.gap.close(message.as_ref().and_then(|message| message.timestamp));
            self.fetch_offset = offset.min(self.stop_offset);
            if let Some(message) = message.filter(|_| offset < self.stop_offset) {
                self.fetch_offset = offset + 1;
                self.last_fetched = message.entry();
                self.hand_out_or_hold(message, outlet, reader);
            }
            self.transaction.reach(self.fetch_offset);
        }
        self.settle(reader);
    }

    /// librdkafka skips what it cannot unpack and reports a refusal once, so the fetch is tried anew from here.
    fn fail(&mut self, trouble: TopicState, reader: &ReaderState) {
        self.halt();
        self.is_heard = false;
        self.fetch_trouble = Some(trouble);
        self.retry_at = reader.now + RETRY_AFTER;
    }

    fn hand_out_or_hold(&mut self, message: Message, outlet: &mut Outlet, reader: &mut ReaderState) {
        let weight = message.weight();
        reader.weight += weight;
        if !self.is_holding() && message.offset < self.cut && outlet.admits(self.frontier()) {
            return self.hand_out(&message, outlet, reader);
        }
        self.held.push_back(message.into_owned());
        self.held_bytes += weight;
        reader.held_bytes += weight;
        if self.held_bytes > MOST_HELD_BYTES
            || (self.held_bytes > LEAST_HELD_BYTES && reader.held_bytes > ALL_HELD_BYTES)
        {
            self.halt();
        }
    }

    /// Hands out held messages up to the horizon, while the reading has room. Says whether there were any.
    pub fn release(&mut self, outlet: &mut Outlet, reader: &mut ReaderState) -> bool {
        let before = self.held.len();
        while reader.weight < BATCH_BYTES
            && !self.is_at_cut()
            && outlet.admits(self.frontier())
            && let Some(message) = self.held.pop_front()
        {
            let weight = message.weight();
            self.held_bytes -= weight;
            reader.held_bytes -= weight;
            reader.weight += weight;
            self.quiet_since = reader.waited;
            self.hand_out(&message, outlet, reader);
        }
        let has_released = self.held.len() < before;
        if has_released && !self.is_holding() {
            self.held = VecDeque::new();
            self.settle(reader);
        }
        has_released
    }

    fn hand_out(&mut self, message: &Message, outlet: &mut Outlet, reader: &ReaderState) {
        self.frontier.reach(message.offset);
        if let Some(timestamp) = message.timestamp {
            self.frontier.follow(timestamp);
        }
        if !matches!(reader.until, Some(Until::At(time)) if message.timestamp >= Some(time)) {
            outlet.batch.push(self.number, message);
        }
        self.next_offset = Some(message.offset + 1);
        self.last_handed_out = message.entry();
    }
}
