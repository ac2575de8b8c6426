//! The readings between the source and the sink, in a queue for each lane, and which of them a thread takes next.
//!
//! The lane that has had the least processor time goes first. Work that takes long stops counting against the number of
//! threads, so the other lanes go on beside it. A lane that cannot keep up is paused at the source.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stipule_source::{Reading, Source, TopicProgress};

use super::backlog::{Backlog, OpenAttempt};
use super::in_order::InOrder;
use super::step::Step;
use crate::graph::lane::{Lane, LaneId};

/// Beside a reading for each thread, these many of a lane may be under way, so that one thread's pause does not idle the
/// others. That bounds the batches in memory.
const SPARE_READINGS: usize = 2;
/// A task that has run for this long no longer keeps other lanes from a thread.
pub const LONG_TASK: Duration = Duration::from_millis(100);
/// The source does not wait for a lane whose oldest reading has been under way for this long.
const SLOW_LANE: Duration = Duration::from_millis(250);

/// The queue of the source itself, and of every subscription that is in no lane.
const SHARED: usize = 0;

#[derive(Default)]
struct LaneQueue {
    to_open: VecDeque<(u64, Reading)>,
    to_stamp: InOrder<(Vec<OpenAttempt>, Vec<TopicProgress>)>,
    to_sink: InOrder<Step>,
    /// When each reading that is under way came, oldest first.
    under_way: VecDeque<Instant>,
    /// A thread takes it along while it stamps.
    backlog: Backlog,
    running: usize,
    cpu_time: Duration,
}

/// What a thread is to do.
pub enum Task<'a> {
    /// With the subscriptions that are to be paused.
    Read(&'a mut dyn Source, Vec<Arc<str>>),
    Open(u64, Reading),
    Stamp(Backlog, Vec<OpenAttempt>, Vec<TopicProgress>),
    Sink(Step),
}

pub struct Turn {
    queue: usize,
    started: Instant,
}

pub struct Queues<'a> {
    /// Gone while a thread reads it, and from its end on.
    source: Option<&'a mut dyn Source>,
    threads: usize,
    lanes: &'a [Lane],
    /// The shared queue, and then one for each lane.
    queues: Vec<LaneQueue>,
    by_subscription: HashMap<Arc<str>, usize>,
    /// The queues that have readings under way, each after its processor time.
    busy: BTreeSet<(Duration, usize)>,
    /// The subscriptions that wait for the schema registry, by their queues.
    waiting: HashMap<usize, Vec<Arc<str>>>,
    /// When each task that is running began.
    running: Vec<Instant>,
}

impl Turn {
    pub fn lane(&self) -> Option<LaneId> {
        self.queue.checked_sub(1).map(LaneId)
    }
}

impl<'a> Queues<'a> {
    /// Without lanes, all readings stay whole and in order.
    pub fn new(source: &'a mut dyn Source, threads: usize, lanes: &'a [Lane]) -> Self {
        let subscriptions =
            |(queue, lane): (usize, &'a Lane)| lane.subscriptions.iter().map(move |name| (name.clone(), queue));
        Self {
            source: Some(source),
            queues: (0..=lanes.len()).map(|_| LaneQueue::default()).collect(),
            by_subscription: (1..).zip(lanes).flat_map(subscriptions).collect(),
            busy: BTreeSet::new(),
            waiting: HashMap::new(),
            running: Vec::new(),
            threads,
            lanes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn has_free_thread(&self) -> bool {
        self.running.len() < self.threads
    }

    fn is_full(&self, queue: usize) -> bool {
        self.queues[queue].under_way.len() >= self.threads + SPARE_READINGS
    }

    /// Within a lane, the work that is nearest to the sink comes first. The source comes after all lanes.
    pub fn next_task(&mut self) -> Option<(Turn, Task<'a>)> {
        let is_extra = !self.has_free_thread();
        if is_extra && self.running.iter().filter(|started| started.elapsed() < LONG_TASK).count() >= self.threads {
            return None;
        }
        let of_lane = self.busy.iter().find_map(|(_, queue)| {
            let own = &mut self.queues[*queue];
            if is_extra && own.running > 0 && *queue != SHARED { None } else { Some((*queue, own.next_task()?)) }
        });
        let (queue, task) = of_lane.or_else(|| Some((SHARED, self.next_read()?)))?;
        let started = Instant::now();
        self.queues[queue].running += 1;
        self.running.push(started);
        Some((Turn { queue, started }, task))
    }

    fn next_read(&mut self) -> Option<Task<'a>> {
        self.source.as_ref()?;
        let mut paused: Vec<_> = self.waiting.values().flatten().cloned().collect();
        for (_, queue) in self.busy.iter().filter(|(_, queue)| self.is_full(*queue)) {
            let is_slow = self.queues[*queue].under_way[0].elapsed() >= SLOW_LANE;
            // Pausing throws away what has been fetched, and helps nobody unless there is another lane to read.
            let lane = queue.checked_sub(1).map(|lane| &self.lanes[lane]);
            let lane = lane.filter(|lane| is_slow && lane.subscriptions.len() < self.by_subscription.len())?;
            paused.extend(lane.subscriptions.iter().cloned());
        }
        Some(Task::Read(self.source.take()?, paused))
    }

    /// Call it after each task, with the processor time that this took.
    pub fn end(&mut self, turn: &Turn, cpu_time: Duration) {
        if let Some(place) = self.running.iter().position(|started| *started == turn.started) {
            self.running.swap_remove(place);
        }
        let own = &mut self.queues[turn.queue];
        own.running -= 1;
        self.busy.remove(&(own.cpu_time, turn.queue));
        if turn.queue != SHARED {
            own.cpu_time += cpu_time;
        }
        if !own.under_way.is_empty() {
            self.busy.insert((own.cpu_time, turn.queue));
        }
    }

    /// The shared queue, and each that waits for the registry, get a reading even if it is empty.
    pub fn put_read(&mut self, source: &'a mut dyn Source, reading: Reading) {
        self.source = Some(source);
        let retrying = self.waiting.keys().copied().filter(|queue| !self.is_full(*queue));
        let mut parts: HashMap<_, _> = retrying.chain([SHARED]).map(|queue| (queue, Reading::default())).collect();
        let queue_of = |subscription: &str| self.by_subscription.get(subscription).copied().unwrap_or(SHARED);
        for batch in reading.batches {
            parts.entry(queue_of(&batch.subscription)).or_default().batches.push(batch);
        }
        for progress in reading.progress {
            parts.entry(queue_of(&progress.subscription)).or_default().progress.push(progress);
        }
        // A lane saves up no time while it has nothing to do.
        let least = self.busy.iter().find(|(_, queue)| *queue != SHARED).map_or(Duration::ZERO, |(time, _)| *time);
        for (queue, part) in parts {
            let own = &mut self.queues[queue];
            if own.under_way.is_empty() && queue != SHARED {
                own.cpu_time = own.cpu_time.max(least);
            }
            own.to_open.push_back((own.to_sink.finished() + own.under_way.len() as u64, part));
            own.under_way.push_back(Instant::now());
            self.busy.insert((own.cpu_time, queue));
        }
    }

    pub fn put_opened(&mut self, turn: &Turn, ticket: u64, tried: Vec<OpenAttempt>, progress: Vec<TopicProgress>) {
        self.queues[turn.queue].to_stamp.put(ticket, (tried, progress));
    }

    /// Lets the next reading of the lane be stamped. Gives the ticket of this one.
    pub fn put_stamped(&mut self, turn: &Turn, backlog: Backlog) -> u64 {
        match backlog.subscriptions() {
            none if none.is_empty() => self.waiting.remove(&turn.queue),
            some => self.waiting.insert(turn.queue, some),
        };
        self.queues[turn.queue].backlog = backlog;
        self.queues[turn.queue].to_stamp.finish()
    }

    pub fn put_prepared(&mut self, turn: &Turn, ticket: u64, step: Step) {
        self.queues[turn.queue].to_sink.put(ticket, step);
    }

    pub fn put_sunk(&mut self, turn: &Turn) {
        self.queues[turn.queue].to_sink.finish();
        self.queues[turn.queue].under_way.pop_front();
    }
}

impl LaneQueue {
    fn next_task<'a>(&mut self) -> Option<Task<'a>> {
        if let Some(step) = self.to_sink.take() {
            Some(Task::Sink(step))
        } else if let Some((tried, progress)) = self.to_stamp.take() {
            Some(Task::Stamp(std::mem::take(&mut self.backlog), tried, progress))
        } else {
            self.to_open.pop_front().map(|(ticket, reading)| Task::Open(ticket, reading))
        }
    }
}
