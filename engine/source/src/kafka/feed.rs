//! One subscription, and what is reported of it.

use std::sync::Arc;

use stipule_decode::Micros;

use super::partition::ReaderState;
use super::queue::ForwardQueue;
use super::topic::Topic;
use crate::subscription::{Selector, Start};
use crate::{TopicProgress, TopicState};

/// How long the offsets of a deleted topic are kept for a pattern, in case a broker was only slow to learn of it.
const FORGET_AFTER: Micros = 600_000_000;

pub(super) struct Feed {
    pub subscription: Arc<str>,
    pub selector: Selector,
    pub from_beginning: bool,
    pub from: Start,
    pub is_paused: bool,
    pub queues: Vec<ForwardQueue>,
    /// The places of its topics.
    pub topics: Vec<usize>,
    /// The frontier as last reported.
    pub frontier: Option<Micros>,
    /// A checkpoint or a survey has told which topics it had, so any other is new and is read from its beginning.
    pub is_known: bool,
    /// The cluster has told which topics it has now.
    pub is_surveyed: bool,
    /// As last reported.
    pub is_finished: bool,
    has_connected: bool,
}

impl Feed {
    pub fn new(subscription: &str, selector: Selector, from_beginning: bool, from: Start) -> Self {
        Self {
            subscription: subscription.into(),
            selector,
            from_beginning,
            from,
            is_paused: false,
            queues: Vec::new(),
            topics: Vec::new(),
            is_surveyed: false,
            is_finished: false,
            frontier: None,
            is_known: false,
            has_connected: false,
        }
    }

    /// Its progress, with a frontier no later than `ceiling`. `outage` is why no broker is reachable, if none does.
    pub fn report(
        &mut self,
        all: &[Topic],
        outage: Option<&str>,
        ceiling: Micros,
        reader: &ReaderState,
    ) -> TopicProgress {
        let is_named = matches!(self.selector, Selector::Name(_));
        let topics = || self.topics.iter().map(|&place| &all[place]);
        // One deleted topic does not hold up the others of a pattern.
        let present = || topics().filter(|topic| is_named || topic.missing_since.is_none());
        let least = present().map(Topic::frontier).min().flatten();
        self.frontier = self.frontier.max(least.map(|time| time.min(ceiling)));

        let worst = present().map(Topic::state).max_by_key(|state| match state {
            TopicState::Readable => 0,
            TopicState::Connecting => 1,
            TopicState::OpenTransaction(_) => 2,
            _ => 3,
        });
        let has_end = reader.has_stops || (reader.until.is_some() && !self.topics.is_empty());
        self.is_finished = has_end && topics().all(Topic::is_finished);
        let state = match (outage, worst) {
            _ if self.is_finished && reader.has_stops => TopicState::Readable,
            (Some(cause), _) => TopicState::NoBroker(cause.to_owned()),
            (None, Some(TopicState::Connecting)) if self.has_connected => TopicState::Readable,
            (None, Some(state)) => state.clone(),
            (None, None) if self.is_known => TopicState::Missing,
            (None, None) => TopicState::Connecting,
        };
        self.has_connected |= matches!(state, TopicState::Readable | TopicState::OpenTransaction(_));

        let kept = topics()
            .filter(|topic| is_named || topic.missing_since.is_none_or(|time| reader.now - time < FORGET_AFTER));
        let mut partitions: Vec<_> = kept.flat_map(Topic::progress).collect();
        // A new partition starts where the subscription stands, so that a checkpoint never takes the frontier back.
        for partition in &mut partitions {
            partition.frontier = partition.frontier.max(self.frontier);
        }
        TopicProgress {
            subscription: self.subscription.clone(),
            frontier: self.frontier,
            state,
            partitions,
            is_placed: self.is_finished || (self.is_surveyed && topics().all(Topic::is_placed)),
            is_finished: self.is_finished,
        }
    }
}
