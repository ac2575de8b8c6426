//! Reads a source on several threads, and hands its batches on in the order in which they were read.

mod backlog;
mod in_order;
mod paced;
mod queue;
mod step;
mod subscription;
mod waiting;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;

use parking_lot::{Condvar, Mutex, MutexGuard};
use stipule_decode::RawBatch;
use stipule_decode::limits::STACK_BYTES;
use stipule_decode::text::unless_abandoned;
use stipule_source::{Reading, Source, SourceError, TopicProgress};

use self::backlog::{Backlog, OpenAttempt, RETRY};
pub use self::paced::Paced;
use self::queue::{LONG_TASK, Queues, Task, Turn};
pub use self::step::Step;
pub use self::subscription::Pacing;
use crate::graph::intake::{Intake, OpenedBatch};
use crate::graph::lane::Lane;
use crate::graph::program::{Frontiers, thread_time};

/// Threads are added for lanes that would otherwise wait for slow ones, up to this many.
const EXTRA_THREADS: usize = 256;

type Sink<'a> = dyn Fn(Step) -> ControlFlow<()> + Sync + 'a;

struct ReadState<'a> {
    queues: Queues<'a>,
    has_ended: bool,
    failure: Option<SourceError>,
    /// How many threads have no task, and how many more may be started.
    idle: usize,
    unstarted: usize,
}

/// What the reader threads share.
struct Readers<'a> {
    intake: &'a Intake,
    sink: &'a Sink<'a>,
    state: Mutex<ReadState<'a>>,
    moved: Condvar,
    is_stopped: Arc<AtomicBool>,
}

/// Once one thread ends, by a panic too, the others have nothing to wait for.
struct StopWhenDone<'s, 'a>(&'s Readers<'a>);

impl Drop for StopWhenDone<'_, '_> {
    fn drop(&mut self) {
        let _state = self.0.state.lock();
        self.0.is_stopped.store(true, Ordering::Relaxed);
        self.0.moved.notify_all();
    }
}

impl<'a> Readers<'a> {
    fn start_thread<'s>(&'s self, scope: &'s Scope<'s, '_>, state: &mut ReadState<'a>) -> std::io::Result<()> {
        let thread = std::thread::Builder::new().name("reader".into()).stack_size(STACK_BYTES);
        state.unstarted -= 1;
        thread.spawn_scoped(scope, || self.work(scope))?;
        state.idle += 1;
        Ok(())
    }

    /// What each thread does.
    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let _stop = StopWhenDone(self);
        let state = &mut self.state.lock();
        while !self.is_stopped.load(Ordering::Relaxed) {
            let Some((turn, task)) = state.queues.next_task() else {
                if state.has_ended && state.queues.is_empty() {
                    return;
                }
                // A task may become long, or a lane slow, with nobody to say so.
                self.moved.wait_for(state, LONG_TASK / 2);
                continue;
            };
            state.idle -= 1;
            if state.idle == 0
                && state.unstarted > 0
                && let Err(error) = self.start_thread(scope, state)
            {
                tracing::warn!("cannot start another reader thread: {error}");
            }
            let before = thread_time();
            self.carry_out(&turn, task, state);
            state.queues.end(&turn, thread_time() - before);
            state.idle += 1;
        }
    }

    /// Wakes another thread to see what is left, and leaves the queues to it while it works.
    fn apart<T>(&self, state: &mut MutexGuard<'_, ReadState<'a>>, work: impl FnOnce() -> T) -> T {
        if state.queues.has_free_thread() {
            self.moved.notify_one();
        }
        MutexGuard::unlocked(state, work)
    }

    /// If the source fails, what it gave before still reaches the sink.
    fn carry_out(&self, turn: &Turn, task: Task<'a>, state: &mut MutexGuard<'_, ReadState<'a>>) {
        let intake = self.intake;
        match task {
            Task::Read(source, paused) => match self.apart(state, || next_reading(source, &paused)) {
                Ok(Some(reading)) => state.queues.put_read(source, reading),
                end => {
                    state.has_ended = true;
                    state.failure = state.failure.take().or(end.err());
                }
            },
            Task::Open(ticket, Reading { batches, progress }) => match self.apart(state, || intake.open_all(batches)) {
                Ok(tried) => state.queues.put_opened(turn, ticket, tried, progress),
                Err(error) => {
                    self.is_stopped.store(true, Ordering::Relaxed);
                    state.failure = Some(error);
                }
            },
            Task::Stamp(mut backlog, tried, progress) => {
                let (opened, mut step) = self.apart(state, || intake.stamp(&mut backlog, tried, progress));
                let ticket = state.queues.put_stamped(turn, backlog);
                let prepared = opened.into_iter().map(|(it, seq)| intake.prepare(&it, 0..it.raw.len(), seq));
                // Once reading is stopped no step reaches the sink, so one that is slow to prepare need not be right.
                self.apart(state, || unless_abandoned(&self.is_stopped, || step.batches.extend(prepared)));
                state.queues.put_prepared(turn, ticket, Step { lane: turn.lane(), ..step });
            }
            Task::Sink(step) => {
                if self.apart(state, || (self.sink)(step)).is_break() {
                    self.is_stopped.store(true, Ordering::Relaxed);
                }
                state.queues.put_sunk(turn);
            }
        }
    }
}

impl Intake {
    /// Reads until the source ends or `sink` breaks. `sink` is never called by two threads at once.
    pub fn read(&self, source: &mut dyn Source, threads: usize, sink: &Sink<'_>) -> Result<(), SourceError> {
        self.read_lanes(&[], source, threads, sink)
    }

    /// The same, but each lane goes at its own pace: only the steps of one lane come one at a time and in order.
    pub fn read_apart(&self, source: &mut dyn Source, threads: usize, sink: &Sink<'_>) -> Result<(), SourceError> {
        self.read_lanes(&self.program.lanes, source, threads, sink)
    }

    fn read_lanes(
        &self,
        lanes: &[Lane],
        source: &mut dyn Source,
        threads: usize,
        sink: &Sink<'_>,
    ) -> Result<(), SourceError> {
        let threads = threads.max(1);
        let extra_threads = lanes.iter().filter(|lane| !lane.streams.is_empty()).count().min(EXTRA_THREADS);
        let queues = Queues::new(source, threads, lanes);
        let state = ReadState { queues, has_ended: false, failure: None, idle: 0, unstarted: threads + extra_threads };
        let readers =
            Readers { intake: self, sink, state: state.into(), moved: Condvar::new(), is_stopped: Arc::default() };
        let started = std::thread::scope(|scope| readers.start_thread(scope, &mut readers.state.lock()));
        started.map_err(|error| SourceError(format!("cannot start a reader thread: {error}")))?;
        readers.state.into_inner().failure.map_or(Ok(()), Err)
    }

    /// While the schema registry gives no answer, a topic waits and a file fails.
    fn open_all(&self, batches: Vec<RawBatch>) -> Result<Vec<OpenAttempt>, SourceError> {
        let open = |raw: Arc<RawBatch>| match self.open(&raw) {
            Err(cause) if raw.kafka.is_none() => Err(cause),
            outcome => Ok((raw, outcome)),
        };
        batches.into_iter().map(Arc::new).map(open).collect()
    }

    /// What goes on now, each with the number of its first message, and the rest of its step. Called in the order of
    /// reading.
    fn stamp(
        &self,
        backlog: &mut Backlog,
        batches: Vec<OpenAttempt>,
        progress: Vec<TopicProgress>,
    ) -> (Vec<(OpenedBatch, i64)>, Step) {
        let (opened, progress) = backlog.pass(self, batches, progress);
        let mut frontiers = self.frontiers_of(&progress);
        let number = |mut opened: OpenedBatch| {
            if let Some(frontier) = self.arrive(&mut opened) {
                frontiers.0.extend(opened.streams().map(|stream| (stream, frontier)));
            }
            let seq = self.number(opened.raw.len());
            (opened, seq)
        };
        let opened = opened.into_iter().map(number).collect();
        let waiting = backlog.cause();
        let waiting_subscriptions = backlog.subscriptions();
        (opened, Step { lane: None, batches: Vec::new(), progress, frontiers, waiting, waiting_subscriptions })
    }

    fn frontiers_of(&self, progress: &[TopicProgress]) -> Frontiers {
        let moved =
            progress.iter().filter_map(|progress| Some((self.streams_of(&progress.subscription), progress.frontier?)));
        Frontiers(moved.flat_map(|(streams, frontier)| streams.iter().map(move |stream| (*stream, frontier))).collect())
    }
}

/// While subscriptions wait that the source cannot pause, its readings are empty.
fn next_reading(source: &mut dyn Source, paused: &[Arc<str>]) -> Result<Option<Reading>, SourceError> {
    if !source.pause(paused) && !paused.is_empty() {
        std::thread::sleep(RETRY);
        return Ok(Some(Reading::default()));
    }
    source.read()
}
