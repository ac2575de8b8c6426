//! One subscription on its way through [`super::Paced`]: the messages that wait, and where its frontier stops next.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use stipule_decode::value::time::{DAY, SECOND};
use stipule_decode::{Micros, RawBatch};
use stipule_source::outlier::{LOOKAHEAD, is_outlier};
use stipule_source::{LogEntry, PartitionProgress, Reading, TopicProgress, TopicState};

use super::waiting::WaitingBatch;

/// Reading that is this near the clock is live.
const LIVE: Micros = 5 * SECOND;
/// No incident is kept for longer, so older messages need no stops.
const OLDEST: Micros = 35 * DAY;
/// Messages do not wait for a frontier that has stood still this long: without a known cause, and with one.
const PATIENCE: Micros = 10 * SECOND;
const PATIENCE_WITH_CAUSE: Micros = SECOND;
/// Nor does it wait for longer than this for one that it follows.
const FOLLOWS_FOR: Micros = 20 * SECOND;
/// Traffic that was too dense to wait is handed on as it comes for this long, by its own time.
const DENSE_FOR: Micros = 120 * SECOND;

/// How closely a subscription's backlog is to be looked at.
#[derive(Clone, Debug, Default)]
pub struct Pacing {
    /// The shortest window of the views over it.
    pub window: Micros,
    /// Its stops lie at least this far apart, whatever the window.
    pub least_step: Micros,
    /// The frontier also stops just before the end of a silence that is longer than this.
    pub silence: Option<Micros>,
    /// Its messages are forwarded, so those that are read again after a crash must stay before all others.
    pub is_forwarded: bool,
    /// The subscriptions that its views also read, which it is not to get ahead of.
    pub follows: Vec<Arc<str>>,
    /// The frontier that it resumes from.
    pub frontier: Option<Micros>,
    /// Where it had come further than another subscription to the same topic, and so than the source resumes from.
    pub ahead: Vec<PartitionProgress>,
}

#[derive(Default)]
pub(super) struct PacedSubscription {
    pace: Pacing,
    /// The source's last word, and whether that is yet to be passed on.
    latest: Option<TopicProgress>,
    has_news: bool,
    /// As it was last passed on.
    frontier: Option<Micros>,
    /// Those that need not wait, and those that do. All of the first were read before the second.
    passing: Vec<RawBatch>,
    held: VecDeque<WaitingBatch>,
    /// The newest arrival in each partition of each topic.
    newest: HashMap<String, HashMap<i32, Micros>>,
    /// The last message of each partition of each topic that is known to have been handed on.
    handed_on: HashMap<String, HashMap<i32, Option<LogEntry>>>,
    last_arrival: Option<Micros>,
    /// When the source's frontier last moved, or messages began to wait for it.
    moved_at: Micros,
    is_stalled: bool,
    is_recovering: bool,
    dense_until: Option<Micros>,
    /// Since when it has been ahead of one that it follows.
    ahead_since: Option<Micros>,
}

impl PacedSubscription {
    pub fn new(pace: Pacing) -> Self {
        Self { frontier: pace.frontier, pace, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.held.iter().map(|held| held.batch.bytes.len() + 64 * held.batch.len()).sum()
    }

    fn source_frontier(&self) -> Option<Micros> {
        self.latest.as_ref()?.frontier
    }

    /// Call before the batches of the same reading are taken.
    pub fn hear(&mut self, progress: TopicProgress, is_recovering: bool, now: Micros) {
        if progress.frontier > self.source_frontier() {
            self.moved_at = now;
            self.is_stalled = false;
        }
        let losses = |progress: &TopicProgress| -> Vec<_> {
            progress.partitions.iter().filter_map(|partition| partition.loss.clone()).collect()
        };
        // After a loss, offsets may come again or mean something else.
        if self.latest.as_ref().is_some_and(|latest| losses(latest) != losses(&progress)) {
            self.pace.ahead.clear();
            self.flush();
        }
        self.is_recovering = is_recovering && self.pace.is_forwarded;
        self.latest = Some(progress);
        self.has_news = true;
    }

    /// Whether its messages have to wait for their stops.
    fn is_paced(&self, now: Micros) -> bool {
        let step = self.step(now);
        let next_on_grid = |frontier: Micros| (frontier.div_euclid(step) * step).saturating_add(step);
        let is_behind = self.frontier.is_none_or(|frontier| next_on_grid(frontier) < now - LIVE);
        let is_dense = self.dense_until.is_some() && self.dense_until >= self.frontier;
        is_behind && !is_dense && !self.is_stalled && !self.is_recovering
    }

    pub fn take(&mut self, batch: RawBatch, now: Micros) {
        let mut batch = self.without_taken(batch);
        if batch.is_empty() {
            return;
        }
        if self.held.is_empty() && !self.is_paced(now) {
            return self.passing.push(batch);
        }
        if self.held.is_empty() {
            self.moved_at = now;
        }
        self.straighten(&mut batch);
        self.held.push_back(WaitingBatch::new(batch));
    }

    fn without_taken(&self, batch: RawBatch) -> RawBatch {
        let Some(kafka) = batch.kafka.as_ref().filter(|_| !self.pace.ahead.is_empty()) else { return batch };
        let is_taken = |message: usize| {
            self.pace.ahead.iter().any(|taken| {
                (&*taken.topic, taken.topic_id.as_deref()) == (&*batch.topic, kafka.topic_id.as_deref())
                    && taken.partition == kafka.partitions[message]
                    && taken.next_offset > batch.offsets[message]
            })
        };
        let payloads = batch.payload_ranges();
        let new = (0..batch.len()).filter(|message| !is_taken(*message));
        RawBatch::gather(&new.map(|message| (&batch, message, payloads[message].clone())).collect::<Vec<_>>())
    }

    /// Has no message arrive before the one before it in its partition, as when it is read live.
    fn straighten(&mut self, batch: &mut RawBatch) {
        let Some(kafka) = &mut batch.kafka else { return };
        let newest = self.newest.entry_ref(&*batch.topic).or_default();
        for message in 0..kafka.arrivals.len() {
            let partition = kafka.partitions[message];
            let arrival = kafka.arrivals[message];
            let newest = newest.entry(partition).or_insert(Micros::MIN);
            let before = Some(*newest).filter(|newest| *newest != Micros::MIN).max(self.frontier);
            let following = || -> Vec<_> {
                let later = kafka.partitions.iter().zip(&kafka.arrivals).skip(message + 1);
                later.filter(|(other, _)| **other == partition).map(|(_, time)| *time).take(LOOKAHEAD).collect()
            };
            let is_far_ahead = is_outlier(arrival, before, &[Micros::MIN]);
            *newest = match is_far_ahead.then(following).filter(|following| is_outlier(arrival, before, following)) {
                Some(following) => before.or(following.into_iter().min()).unwrap_or(arrival),
                None => arrival.max(before.unwrap_or(Micros::MIN)),
            };
            kafka.arrivals[message] = *newest;
        }
    }

    /// Too much waits, so all of it goes on now.
    pub fn overflow(&mut self) {
        self.dense_until =
            self.newest.values().flat_map(HashMap::values).max().map(|newest| newest.saturating_add(DENSE_FOR));
    }

    /// A sixtieth of the window, which is what a window is rounded to; for what is over a day old, a quarter.
    fn step(&self, now: Micros) -> Micros {
        let fine = ((self.pace.window / 60 / SECOND).clamp(1, 60) * SECOND).max(self.pace.least_step);
        let is_old = self.frontier.or_else(|| self.first_arrival()).is_some_and(|time| time < now - DAY);
        if is_old { fine * (self.pace.window / 4 / fine).clamp(1, 15) } else { fine }
    }

    fn first_arrival(&self) -> Option<Micros> {
        self.held.iter().filter_map(WaitingBatch::first_arrival).min()
    }

    /// Without one there is nothing to look at, since no message has come yet.
    fn next_stop(&self, now: Micros) -> Option<Micros> {
        let step = self.step(now);
        let on_grid = |time: Micros| time.saturating_add(step - 1).div_euclid(step) * step;
        // The longer nothing has arrived, the longer the windows that can still hold anything.
        let while_idle = self.frontier.zip(self.last_arrival.or(self.pace.frontier));
        let while_idle = while_idle.map(|(frontier, last)| on_grid(frontier + ((frontier - last) / 120).max(1)));
        let first = self.first_arrival();
        let ends_silence = |first: &Micros| {
            self.last_arrival.is_none_or(|last| self.pace.silence.is_some_and(|silence| first - last > silence))
        };
        let just_before = first.filter(ends_silence).map(|first| (first - 1).div_euclid(SECOND) * SECOND);
        let stops = [while_idle, first.map(on_grid), just_before.filter(|time| Some(*time) > self.frontier)];
        let stop = stops.into_iter().flatten().min()?;
        let too_old = self.source_frontier().map(|frontier| (frontier - 1).min(now - OLDEST));
        Some(stop.max(too_old.unwrap_or(Micros::MIN)))
    }

    /// The next stop, unless reading is live by then.
    fn stop_in_backlog(&self, now: Micros) -> Option<Micros> {
        self.next_stop(now).filter(|stop| self.is_paced(now) && *stop < now - LIVE)
    }

    /// Whether it can go on without another word from the source.
    pub fn is_ready(&self, now: Micros) -> bool {
        match self.is_paced(now) {
            true => self.next_stop(now).is_some_and(|stop| Some(stop) < self.source_frontier()),
            false => !self.held.is_empty() || self.frontier < self.source_frontier(),
        }
    }

    pub fn follows(&self) -> &[Arc<str>] {
        &self.pace.follows
    }

    /// Where its frontier will be once it has gone on.
    pub fn next_frontier(&self, now: Micros) -> Option<Micros> {
        match self.stop_in_backlog(now) {
            Some(stop) if Some(stop) < self.source_frontier() => Some(stop),
            Some(_) => self.frontier,
            None => self.frontier.max(self.source_frontier()),
        }
    }

    /// Whether it is to wait, given the least [`Self::next_frontier`] of those that it follows.
    pub fn waits_for(&mut self, slowest: Option<Micros>, now: Micros) -> bool {
        if !self.is_paced(now) || self.next_frontier(now) <= slowest {
            self.ahead_since = None;
            return false;
        }
        now - *self.ahead_since.get_or_insert(now) < FOLLOWS_FOR
    }

    /// It is paused, which is why its frontier stands still.
    pub fn excuse(&mut self, now: Micros) {
        self.moved_at = now;
    }

    /// Adds to the reading what can go on now.
    pub fn release(&mut self, now: Micros, waits: bool, reading: &mut Reading) {
        let is_troubled =
            |latest: &TopicProgress| !matches!(latest.state, TopicState::Readable | TopicState::Connecting);
        let patience = if self.latest.as_ref().is_some_and(is_troubled) { PATIENCE_WITH_CAUSE } else { PATIENCE };
        if !self.held.is_empty() && !self.is_ready(now) && now - self.moved_at >= patience {
            self.is_stalled = true;
        }
        let stop = self.stop_in_backlog(now);
        let reached = match stop {
            _ if waits => None,
            Some(stop) if Some(stop) < self.source_frontier() => {
                self.hand_on(stop);
                Some(stop)
            }
            Some(_) => None,
            None => {
                self.flush();
                self.source_frontier()
            }
        };
        self.has_news |= reached > self.frontier || !self.passing.is_empty();
        self.frontier = self.frontier.max(reached);
        for batch in &self.passing {
            let newest = batch.kafka.as_ref().and_then(|kafka| kafka.arrivals.last().copied());
            self.last_arrival = self.last_arrival.max(newest.map(|newest| newest.min(self.frontier.unwrap_or(newest))));
        }
        reading.batches.append(&mut self.passing);
        if std::mem::take(&mut self.has_news)
            && let Some(progress) = self.progress()
        {
            reading.progress.push(progress);
        }
    }

    fn flush(&mut self) {
        self.passing.extend(self.held.drain(..).map(WaitingBatch::into_rest));
        self.newest.clear();
    }

    /// Lets all that has arrived by `stop` go on, in the order of arrival.
    fn hand_on(&mut self, stop: Micros) {
        let mut due = Vec::new();
        for (place, held) in self.held.iter_mut().enumerate() {
            if held.first_arrival().is_some_and(|first| first <= stop) {
                self.handed_on.entry_ref(&*held.batch.topic).or_default().extend(held.last_entries_by(stop));
                due.extend(held.take_until(stop).iter().map(|message| (place, *message)));
            }
        }
        due.sort_by_key(|(place, message)| {
            let held = &self.held[*place];
            (held.arrival(*message), &held.batch.topic, held.partition(*message))
        });
        let part = |(place, message): &(usize, u32)| self.held[*place].part(*message);
        for run in due.chunk_by(|(a, _), (b, _)| self.held[*a].batch.topic == self.held[*b].batch.topic) {
            self.passing.push(RawBatch::gather(&run.iter().map(part).collect::<Vec<_>>()));
        }
        self.held.retain(|held| held.first_arrival().is_some());
    }

    /// The source's, taken back to what has been handed on.
    fn progress(&mut self) -> Option<TopicProgress> {
        let mut progress = self.latest.clone()?;
        let is_held_back = self.frontier < progress.frontier || !self.held.is_empty();
        progress.frontier = self.frontier;
        let mut first_held = HashMap::<_, i64>::default();
        for held in &self.held {
            for (partition, offset) in held.first_offsets() {
                first_held.entry((&*held.batch.topic, partition)).or_insert(offset);
            }
        }
        for partition in &mut progress.partitions {
            let is_same =
                |taken: &PartitionProgress| (&taken.topic, taken.partition) == (&partition.topic, partition.partition);
            self.pace.ahead.retain(|taken| !is_same(taken) || taken.next_offset > partition.next_offset);
            let handed_on = self.handed_on.entry_ref(partition.topic.as_str()).or_default();
            if let Some(held) = first_held.get(&(partition.topic.as_str(), partition.partition)) {
                partition.next_offset = *held;
                partition.last_message = handed_on.get(&partition.partition).copied().flatten();
            } else if let Some(taken) = self.pace.ahead.iter().find(|taken| is_same(taken)) {
                partition.next_offset = taken.next_offset;
                partition.last_message = taken.last_message;
            }
            handed_on.insert(partition.partition, partition.last_message);
            if is_held_back {
                partition.frontier = self.frontier;
            }
        }
        Some(progress)
    }
}
