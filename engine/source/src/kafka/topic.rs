//! The partitions of one topic, as they come and go.

use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode as Code;
use stipule_decode::{Micros, RawBatch};

use super::fetch::{Event, Fetcher};
use super::message::BatchBuilder;
use super::partition::{Order, Origin, Outlet, Partition, ReaderState};
use super::position::Position;
use super::queue::ForwardQueue;
use super::survey::TopicSurvey;
use crate::subscription::Start;
use crate::{PartitionProgress, TopicState};

/// How long a source with stops waits for a topic that is missing, in case a broker is only slow to learn of it.
const MISSING_FOR: Micros = 30_000_000;

pub(super) struct Topic {
    pub name: Arc<str>,
    /// The places of the subscriptions that it feeds.
    pub feeds: Vec<usize>,
    pub partitions: Vec<Partition>,
    pub outlet: Outlet,
    /// The time that reading starts from, which the broker has to look up.
    pub start_time: Option<Micros>,
    /// Its entries of [`super::KafkaSettings::stop_at`].
    stops: Vec<PartitionProgress>,
    /// Of the forwarders that take its messages.
    queues: Vec<ForwardQueue>,
    /// Why one of them cannot.
    blockage: Option<TopicState>,
    id: Option<Arc<str>>,
    /// The id under which the consumer fetches it.
    fetched_id: Option<String>,
    /// The two ids differ, so what is fetched is of another topic than the offsets are.
    is_fetching_another: bool,
    /// Where partitions start that it is not yet known to have.
    origin: Origin,
    /// What the cluster says of the topic as a whole.
    state: TopicState,
    pub missing_since: Option<Micros>,
    /// Set when another topic has taken its name, for the source to take.
    pub was_recreated: bool,
    /// How many partitions a topic of this name once had, of which some may still be fetched.
    most_partitions: usize,
}

impl Topic {
    pub fn new(
        name: Arc<str>,
        feeds: Vec<usize>,
        queues: Vec<ForwardQueue>,
        origin: Origin,
        stops: Vec<PartitionProgress>,
        message_bytes: usize,
    ) -> Self {
        let batch = BatchBuilder::new(message_bytes);
        let earlier = BatchBuilder::new(message_bytes);
        Self {
            name,
            feeds,
            partitions: Vec::new(),
            outlet: Outlet { batch, earlier, horizon: Some(Micros::MAX), is_shut: false },
            start_time: if let Origin::From(Start::At(time)) = origin { Some(time) } else { None },
            stops,
            queues,
            blockage: None,
            id: None,
            fetched_id: None,
            is_fetching_another: false,
            origin,
            state: TopicState::Connecting,
            missing_since: None,
            was_recreated: false,
            most_partitions: 0,
        }
    }

    pub fn resume(&mut self, saved: &PartitionProgress, reader: &ReaderState) {
        let Ok(number) = usize::try_from(saved.partition) else { return };
        self.origin = Origin::Beginning;
        self.id = saved.topic_id.as_deref().map(Into::into);
        self.grow(number + 1, reader);
        self.partitions[number] = Partition::resume(saved, reader);
    }

    fn grow(&mut self, count: usize, reader: &ReaderState) {
        let numbers = self.partitions.len() as i32..count as i32;
        self.partitions.extend(numbers.map(|number| Partition::new(number, self.origin, reader)));
        self.most_partitions = self.most_partitions.max(count);
    }

    /// Takes in what the cluster said when it was asked at `asked_at`.
    pub fn observe(&mut self, survey: Result<TopicSurvey, Code>, asked_at: Micros, reader: &mut ReaderState) {
        self.state = match &survey {
            Ok(_) => TopicState::Readable,
            Err(Code::UnknownTopicOrPartition) => TopicState::Missing,
            Err(Code::TopicAuthorizationFailed) => TopicState::Denied,
            Err(code) => TopicState::Stalled(format!("the broker cannot describe topic {}: {code}", self.name)),
        };
        if self.state == TopicState::Missing {
            self.origin = Origin::Beginning;
            let missing_since = *self.missing_since.get_or_insert(asked_at);
            for partition in &mut self.partitions {
                partition.unplace(reader);
            }
            if reader.has_stops && asked_at - missing_since >= MISSING_FOR {
                self.abandon(asked_at, reader);
            }
        }
        let Ok(survey) = survey else { return };
        let was_missing = self.missing_since.take().is_some();
        let is_recreated = match (&self.id, &survey.id) {
            (Some(before), Some(now)) => **before != **now,
            _ => was_missing,
        };
        if is_recreated {
            self.was_recreated = true;
            for partition in &mut self.partitions {
                partition.recreate(&self.name, reader);
            }
            self.partitions.truncate(survey.partitions.len());
        } else if survey.is_id_fresh {
            for partition in &mut self.partitions {
                partition.confirm_end();
            }
        }
        self.id = survey.id.map(Into::into);
        self.compare_ids();
        self.grow(survey.partitions.len(), reader);
        self.origin = Origin::Beginning;
        if reader.has_stops {
            self.set_stops(asked_at);
        }
        // Without new end offsets the frontier stalls, which is how a forwarder's trouble comes to page someone.
        self.blockage = self.queues.iter().find_map(ForwardQueue::trouble).map(TopicState::Stalled);
        if self.blockage.is_some() || !self.queues.iter().all(ForwardQueue::is_ready) {
            return;
        }
        for ((number, partition), offsets) in (0..).zip(&mut self.partitions).zip(survey.partitions) {
            if partition.is_unplaced() {
                let name = (self.name.clone(), number);
                for forwarded in self.queues.iter().filter_map(|queue| queue.forwarded(&name, self.id.as_ref())) {
                    partition.catch_up_with(forwarded.offset, forwarded.leader_epoch);
                }
            }
            partition.observe(&self.name, offsets, asked_at, reader);
        }
    }

    pub fn set_fetched_id(&mut self, id: Option<String>) {
        self.fetched_id = id;
        self.compare_ids();
    }

    /// The fetcher has been replaced by one that fetches nothing yet.
    pub fn forget_fetches(&mut self) {
        self.set_fetched_id(None);
        for partition in &mut self.partitions {
            partition.forget_fetch();
        }
    }

    fn compare_ids(&mut self) {
        self.is_fetching_another =
            matches!((&self.id, &self.fetched_id), (Some(id), Some(fetched)) if **id != **fetched);
    }

    /// Tells each partition that is about to be placed where it stops, or that it is not to be read.
    fn set_stops(&mut self, asked_at: Micros) {
        let is_gone = |stop: &PartitionProgress| {
            self.missing_since.is_some() || (stop.topic_id.is_some() && stop.topic_id.as_deref() != self.id.as_deref())
        };
        for (number, partition) in (0..).zip(&mut self.partitions).filter(|(_, it)| it.is_unplaced()) {
            match self.stops.iter().find(|stop| stop.partition == number) {
                Some(stop) if is_gone(stop) => partition.abandon(stop.next_offset, asked_at),
                Some(stop) => partition.stop_at(stop.next_offset),
                None => partition.leave_out(asked_at),
            }
        }
    }

    /// Ends the reading of a topic with stops that no longer exists.
    fn abandon(&mut self, asked_at: Micros, reader: &ReaderState) {
        let count = self.stops.iter().map(|stop| stop.partition.max(0) as usize + 1).max().unwrap_or(0);
        self.grow(count, reader);
        self.set_stops(asked_at);
    }

    pub fn id(&self) -> Option<&Arc<str>> {
        self.id.as_ref()
    }

    /// Shuts the outlet while a subscription is paused or a forwarder is behind, and opens it otherwise.
    pub fn set_outlet(&mut self, is_paused: bool) {
        self.outlet.is_shut = is_paused || self.queues.iter().any(ForwardQueue::is_shut);
    }

    /// The messages that have been handed out since the last call.
    pub fn batches(&mut self) -> Vec<RawBatch> {
        let earlier = self.outlet.earlier.finish(&self.name, self.id.as_ref(), true);
        let batch = self.outlet.batch.finish(&self.name, self.id.as_ref(), false);
        earlier.into_iter().chain(batch).collect()
    }

    pub fn accept(&mut self, partition: i32, event: Event, reader: &mut ReaderState) {
        let Some(partition) = self.partitions.get_mut(partition as usize) else { return };
        if self.is_fetching_another {
            // The next survey tells which of the two ids is out of date.
            partition.unplace(reader);
        } else {
            partition.accept(&self.name, event, &mut self.outlet, reader);
        }
    }

    /// Starts and stops fetches as the partitions want. `place` is the topic's among all.
    pub fn direct(&mut self, place: usize, fetcher: &mut Fetcher, reader: &mut ReaderState) {
        for number in self.partitions.len()..self.most_partitions {
            fetcher.stop(place, number as i32);
        }
        for (number, partition) in (0..).zip(&mut self.partitions) {
            if let Some((offset, leader_epoch)) = partition.take_start() {
                let start = Position { topic_id: self.id.clone(), offset, leader_epoch };
                for queue in &self.queues {
                    queue.start_at(&(self.name.clone(), number), start.clone());
                }
            }
            match partition.order(reader) {
                Some(Order::Start { offset, leader_epoch }) => {
                    if let Err(cause) = fetcher.start(place, &self.name, number, offset, leader_epoch) {
                        partition.accept(&self.name, Event::Failed(cause.0), &mut self.outlet, reader);
                    }
                }
                Some(Order::Stop) => fetcher.stop(place, number),
                None => {}
            }
        }
    }

    pub fn is_described(&self) -> bool {
        self.state == TopicState::Readable
    }

    pub fn needs_bounds(&self, reader: &ReaderState) -> bool {
        self.is_described() && self.partitions.iter().any(|it| it.needs_bounds(reader))
    }

    pub fn is_placed(&self) -> bool {
        self.missing_since.is_some()
            || (!self.partitions.is_empty() && self.partitions.iter().all(Partition::is_placed))
    }

    pub fn is_finished(&self) -> bool {
        !self.partitions.is_empty() && self.partitions.iter().all(Partition::is_finished)
    }

    /// The least frontier of the partitions that others should wait for, if there are any.
    pub fn pace(&self, reader: &ReaderState) -> Option<Option<Micros>> {
        let counts = |it: &&Partition| it.is_holding() || (self.is_described() && it.sets_pace(reader));
        self.partitions.iter().filter(|it| !it.is_at_cut()).filter(counts).map(Partition::frontier).min()
    }

    pub fn frontier(&self) -> Option<Micros> {
        self.partitions.iter().map(Partition::frontier).min().flatten()
    }

    pub fn state(&self) -> &TopicState {
        let trouble = self.blockage.as_ref().or_else(|| self.partitions.iter().find_map(Partition::trouble));
        match trouble.or_else(|| self.partitions.iter().find_map(Partition::open_transaction)) {
            _ if !self.is_described() => &self.state,
            Some(trouble) => trouble,
            None if self.partitions.iter().any(Partition::is_starting) => &TopicState::Connecting,
            None => &TopicState::Readable,
        }
    }

    pub fn progress(&self) -> impl Iterator<Item = PartitionProgress> {
        self.partitions.iter().filter_map(|partition| partition.progress(&self.name, self.id.as_deref()))
    }
}
