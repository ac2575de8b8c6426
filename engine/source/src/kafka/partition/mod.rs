//! The reading of one partition: what it hands out, what it holds back and what it waits for. It does no I/O.

mod deliver;
mod gap;
mod loss;
mod start;
mod transaction;

use std::collections::VecDeque;

use rdkafka::error::RDKafkaErrorCode as Code;
use stipule_decode::Micros;

use self::gap::Gap;
use self::transaction::TransactionWatch;
use super::fetch::Divergence;
use super::frontier::Frontier;
use super::message::{BatchBuilder, Message};
use super::survey::{Bounds, Offsets};
use crate::subscription::{Start, Until};
use crate::{LogEntry, PartitionProgress, TopicState};

/// How far a partition may run ahead of the slowest before it waits.
pub(super) const LEAD: Micros = 60_000_000;
/// How long a partition may send nothing, though it has more, before it counts as stalled and is not waited for.
const PATIENCE: Micros = 5_000_000;
/// A waiting partition stops fetching once it holds the first, or the second while all together hold the third.
const MOST_HELD_BYTES: usize = 4 << 20;
const LEAST_HELD_BYTES: usize = 64 << 10;
const ALL_HELD_BYTES: usize = 24 << 20;

/// What all partitions share.
#[derive(Default)]
pub(super) struct ReaderState {
    pub now: Micros,
    /// Runs only while the reader waits for messages, so that a busy reader never blames a partition for silence.
    pub waited: Micros,
    pub until: Option<Until>,
    /// The source was given [`super::KafkaSettings::stop_at`].
    pub has_stops: bool,
    pub held_bytes: usize,
    /// The weight of the messages that this reading has handled.
    pub weight: usize,
}

impl ReaderState {
    pub fn has_end(&self) -> bool {
        self.until.is_some() || self.has_stops
    }
}

/// Where a partition's messages go.
pub(super) struct Outlet {
    pub batch: BatchBuilder,
    pub earlier: BatchBuilder,
    /// A partition whose frontier is past this waits. `None` is before every time.
    pub horizon: Option<Micros>,
    /// All wait, because a forwarder can take no more.
    pub is_shut: bool,
}

impl Outlet {
    fn admits(&self, frontier: Option<Micros>) -> bool {
        !self.is_shut && frontier <= self.horizon
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    From(Start),
    /// Offset 0, so that whatever is gone counts as lost.
    Beginning,
    Checkpoint,
    /// Where a forwarder left off, if that is before the start.
    Forwarded {
        offset: i64,
        leader_epoch: Option<i32>,
        start: Start,
    },
}

#[derive(Debug)]
enum Phase {
    /// Waits for bounds that were asked for no earlier than `since`.
    Unplaced {
        origin: Origin,
        since: Micros,
    },
    /// Reads `span` offsets up to the start, for the last message before it.
    LookingBack {
        start: Start,
        first: i64,
        span: i64,
        last: Option<Message<'static>>,
    },
    Reading,
    Finished,
}

#[derive(Debug, PartialEq)]
pub(super) enum Order {
    /// With the epoch of the message before `offset`, if the leader is to be asked whether it still has that.
    Start {
        offset: i64,
        leader_epoch: Option<i32>,
    },
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fetch {
    Off,
    On,
    /// It is to be stopped, and what still comes is ignored.
    Halted,
}

#[derive(Debug)]
pub(super) struct Partition {
    number: i32,
    phase: Phase,
    fetch: Fetch,
    retry_at: Micros,
    /// After what has been handed out; `None` until the partition is first placed.
    next_offset: Option<i64>,
    /// After what has been handed out or is held.
    fetch_offset: i64,
    /// The last message that has been handed out, and the last that has been handed out or is held. Between the second
    /// and `fetch_offset` lay only transaction markers and aborted messages.
    last_handed_out: Option<LogEntry>,
    last_fetched: Option<LogEntry>,
    /// What the leader has said of its log. It is acted on once a survey has shown that the topic is still the same.
    divergence: Option<Divergence>,
    /// How often in a row it has been placed past the end of the log, to learn from the leader where that was cut.
    tries_past_end: u8,
    /// What it was last placed by, which holds again after such a try.
    origin: Origin,
    /// Where it has been placed, with the epoch before that, until the forwarders have been told.
    start: Option<(i64, Option<i32>)>,
    end_offset: i64,
    /// An end offset that is known to be of this topic, and not of one that has taken its place.
    confirmed_end: i64,
    /// Where a source with an end stops.
    stop_offset: i64,
    /// Messages from this offset on wait, while other partitions have forwarded messages to read again.
    pub cut: i64,
    frontier: Frontier,
    held: VecDeque<Message<'static>>,
    held_bytes: usize,
    /// The broker has answered a fetch. Until then an unchanged end offset proves nothing.
    is_heard: bool,
    is_at_end: bool,
    /// [`ReaderState::waited`] when it last had nothing to answer for.
    quiet_since: Micros,
    fetch_trouble: Option<TopicState>,
    survey_trouble: Option<TopicState>,
    skipped_messages: u64,
    loss: Option<String>,
    gap: Gap,
    transaction: TransactionWatch,
    /// Where it starts is final, and so is any gap before that.
    is_placed: bool,
}

impl Partition {
    pub fn new(number: i32, origin: Origin, reader: &ReaderState) -> Self {
        Self {
            number,
            phase: Phase::Unplaced { origin, since: Micros::MIN },
            fetch: Fetch::Off,
            retry_at: Micros::MIN,
            next_offset: None,
            fetch_offset: 0,
            last_handed_out: None,
            last_fetched: None,
            divergence: None,
            tries_past_end: 0,
            origin,
            start: None,
            end_offset: 0,
            confirmed_end: 0,
            stop_offset: i64::MAX,
            cut: i64::MAX,
            frontier: Frontier::default(),
            held: VecDeque::new(),
            held_bytes: 0,
            is_heard: false,
            is_at_end: false,
            quiet_since: reader.waited,
            fetch_trouble: None,
            survey_trouble: None,
            skipped_messages: 0,
            loss: None,
            gap: Gap::default(),
            transaction: TransactionWatch::default(),
            is_placed: false,
        }
    }

    pub fn resume(saved: &PartitionProgress, reader: &ReaderState) -> Self {
        let mut partition = Self::new(saved.partition, Origin::Checkpoint, reader);
        partition.move_to(saved.next_offset);
        partition.follow(saved.last_message.filter(|last| last.offset < saved.next_offset));
        partition.end_offset = saved.end_offset;
        partition.confirmed_end = saved.end_offset;
        partition.frontier.raise(saved.frontier);
        partition.skipped_messages = saved.skipped_messages;
        partition.loss = saved.loss.clone();
        partition.gap = Gap::new(saved.gap_until);
        partition.is_placed = true;
        partition
    }

    pub fn frontier(&self) -> Option<Micros> {
        self.frontier.time()
    }

    pub fn take_start(&mut self) -> Option<(i64, Option<i32>)> {
        self.start.take()
    }

    /// The topic still has the same id, so the end offset that was given before is its own.
    pub fn confirm_end(&mut self) {
        self.confirmed_end = self.end_offset;
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished) && !self.is_holding()
    }

    pub fn is_starting(&self) -> bool {
        !self.is_heard && !self.is_finished()
    }

    pub fn is_unplaced(&self) -> bool {
        matches!(self.phase, Phase::Unplaced { .. })
    }

    pub fn is_placed(&self) -> bool {
        self.is_placed
    }

    pub fn needs_bounds(&self, reader: &ReaderState) -> bool {
        self.is_unplaced() || self.is_quiet(reader) || self.transaction.needs_bounds(reader.now)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The offset of the next message that it will hand out, as far as that is known.
    fn position(&self) -> i64 {
        self.held.front().map(|message| message.offset).or(self.next_offset).unwrap_or(0)
    }

    /// At most how many messages before this offset it has yet to hand out.
    pub fn unread_before(&self, offset: i64) -> i64 {
        match self.phase {
            Phase::Finished => 0,
            Phase::Unplaced { .. } => (offset - self.position()).max(0),
            _ => (offset.min(self.end_offset) - self.position()).max(0),
        }
    }

    /// About how many messages it has asked for and not yet been given.
    pub fn unfetched(&self) -> i64 {
        if self.fetch == Fetch::On { (self.end_offset.min(self.stop_offset) - self.fetch_offset).max(0) } else { 0 }
    }

    pub fn is_at_cut(&self) -> bool {
        self.position() >= self.cut
    }

    /// Whether others should wait for it: it has messages to come, and they are coming.
    pub fn sets_pace(&self, reader: &ReaderState) -> bool {
        let is_coming = self.owes_messages() && !self.is_at_end && self.trouble().is_none() && !self.is_quiet(reader);
        self.is_holding() || (is_coming && self.open_transaction().is_none())
    }

    /// Whether it has sent nothing for long, though it should have. Its bounds tell why.
    fn is_quiet(&self, reader: &ReaderState) -> bool {
        self.owes_messages() && !self.is_holding() && reader.waited - self.quiet_since > PATIENCE
    }

    fn owes_messages(&self) -> bool {
        self.is_starting() || self.frontier.has_backlog()
    }

    pub fn trouble(&self) -> Option<&TopicState> {
        self.fetch_trouble.as_ref().or(self.survey_trouble.as_ref()).filter(|_| !self.is_finished())
    }

    pub fn open_transaction(&self) -> Option<&TopicState> {
        self.transaction.open()
    }

    pub fn progress(&self, topic: &str, topic_id: Option<&str>) -> Option<PartitionProgress> {
        let next_offset = self.next_offset?;
        Some(PartitionProgress {
            topic: topic.to_owned(),
            partition: self.number,
            topic_id: topic_id.map(str::to_owned),
            next_offset,
            end_offset: self.end_offset.max(next_offset),
            frontier: self.frontier(),
            skipped_messages: self.skipped_messages,
            loss: self.loss.clone(),
            gap_until: self.gap.until(),
            last_message: self.last_handed_out,
        })
    }

    /// What the fetcher has to do for it next, which is taken as done.
    pub fn order(&mut self, reader: &ReaderState) -> Option<Order> {
        let is_due = matches!(self.phase, Phase::Reading | Phase::LookingBack { .. })
            && reader.now >= self.retry_at
            && self.held_bytes < LEAST_HELD_BYTES / 2
            && !self.is_at_stop();
        // Markers have epochs that the fetcher does not tell, so the check is made just after the last message.
        let offset = self.last_fetched.map_or(self.fetch_offset, |last| last.offset + 1);
        let leader_epoch = self.last_fetched.map(|last| last.leader_epoch);
        let (fetch, order) = match self.fetch {
            Fetch::Off | Fetch::Halted if is_due => (Fetch::On, Order::Start { offset, leader_epoch }),
            Fetch::Halted => (Fetch::Off, Order::Stop),
            Fetch::Off | Fetch::On => return None,
        };
        self.fetch = fetch;
        Some(order)
    }

    pub fn forget_fetch(&mut self) {
        self.fetch = Fetch::Off;
    }

    fn is_at_stop(&self) -> bool {
        self.fetch_offset >= self.stop_offset && self.tries_past_end == 0
    }

    fn halt(&mut self) {
        if self.fetch == Fetch::On {
            self.fetch = Fetch::Halted;
        }
    }

    fn move_to(&mut self, offset: i64) {
        self.next_offset = Some(offset);
        self.fetch_offset = offset;
    }

    /// Has reading go on after this message, which is not handed out.
    fn follow(&mut self, last: Option<LogEntry>) {
        self.last_handed_out = last;
        self.last_fetched = last;
    }

    /// Takes in what the broker said when it was asked at `asked_at`.
    pub fn observe(&mut self, topic: &str, offsets: Result<Offsets, Code>, asked_at: Micros, reader: &mut ReaderState) {
        let number = self.number;
        let Offsets { end, bounds } = match offsets {
            Ok(offsets) => offsets,
            Err(Code::TopicAuthorizationFailed) => return self.survey_trouble = Some(TopicState::Denied),
            Err(code) => {
                let reason = format!("partition {number} of {topic} has no leader that answers: {code}");
                return self.survey_trouble = Some(TopicState::Stalled(reason));
            }
        };
        if !self.owes_messages() {
            self.quiet_since = reader.waited;
        }
        if let (Phase::Unplaced { origin, since }, Some(bounds)) = (&self.phase, bounds)
            && asked_at >= *since
        {
            self.place(topic, *origin, bounds, end, asked_at, reader);
        }
        if !self.is_unplaced() {
            self.end_offset = end;
            if !reader.has_end() {
                self.frontier.mark(end, asked_at);
            }
            self.settle(reader);
        }
        self.watch_for_transaction(topic, bounds, reader);
        if !self.is_quiet(reader) {
            self.survey_trouble = None;
        } else if bounds.is_some() {
            let offset = self.fetch_offset;
            let reason = format!("the broker sends nothing from offset {offset} in partition {number} of {topic}");
            self.survey_trouble = Some(TopicState::Stalled(reason));
        }
    }

    fn watch_for_transaction(&mut self, topic: &str, bounds: Option<Bounds>, reader: &ReaderState) {
        if !matches!(self.phase, Phase::Reading) || self.is_holding() || self.fetch_offset >= self.end_offset {
            self.transaction = TransactionWatch::default();
            return;
        }
        self.transaction.stand(self.fetch_offset, reader.now);
        if let Some(bounds) = bounds {
            self.transaction.learn(topic, self.number, bounds.stable, reader.now);
        }
        // Its silence is accounted for.
        if self.open_transaction().is_some() {
            self.quiet_since = reader.waited;
        }
    }

    /// Draws the consequences of how far it has come.
    fn settle(&mut self, reader: &ReaderState) {
        if !matches!(self.phase, Phase::Reading) {
            return;
        }
        self.is_placed |= !self.gap.is_open() && self.tries_past_end == 0;
        if self.is_holding() {
            return;
        }
        self.next_offset = Some(self.fetch_offset);
        // Messages are not quite in order, so reading goes on a little past the end.
        let is_past =
            matches!(reader.until, Some(Until::At(time)) if self.frontier() > Some(time.saturating_add(LEAD)));
        if is_past || self.is_at_stop() {
            self.frontier.reach(i64::MAX);
            self.finish();
        } else if self.is_heard {
            self.frontier.reach(self.fetch_offset);
        }
    }

    fn finish(&mut self) {
        self.halt();
        self.gap.close(None);
        self.transaction = TransactionWatch::default();
        self.is_placed = true;
        self.phase = Phase::Finished;
    }
}
