//! Reads a source on several threads, and hands its batches on in the order in which they were read.

mod backlog;
mod in_order;
mod paced;
mod subscription;
mod waiting;

use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use stipule_decode::RawBatch;
use stipule_decode::limits::STACK_BYTES;
use stipule_source::{Reading, Source, SourceError, TopicProgress};

use self::backlog::{Backlog, OpenAttempt, RETRY};
use self::in_order::InOrder;
pub use self::paced::Paced;
pub use self::subscription::Pacing;
use crate::graph::intake::{Batch, Intake, OpenedBatch};
use crate::graph::program::Frontiers;

/// What one call of a source brought, ready for the engine: first its batches, then its progress.
#[derive(Default)]
pub struct Step {
    pub batches: Vec<Batch>,
    pub progress: Vec<TopicProgress>,
    /// The frontiers that have moved, by stream.
    pub frontiers: Frontiers,
    /// Some subscriptions wait for the schema registry, for this cause. Steps keep coming while they do.
    pub waiting: Option<String>,
    /// Those that wait. None of their batches or progress is in this step.
    pub waiting_subscriptions: Vec<Arc<str>>,
}

/// Beside a batch for each thread, these many may be under way, so that one thread's pause does not idle the others.
/// That bounds the batches in memory.
const SPARE_BATCHES: usize = 2;

/// The batches between the source and the sink. A thread leaves one here if its turn has not come, and finds other work.
#[derive(Default)]
struct BatchQueue<'a> {
    /// Gone while a thread reads it, and from its end on.
    source: Option<&'a mut dyn Source>,
    has_ended: bool,
    tickets: u64,
    to_stamp: InOrder<(Vec<OpenAttempt>, Vec<TopicProgress>)>,
    to_sink: InOrder<Step>,
    is_stopped: bool,
    failure: Option<SourceError>,
}

#[derive(Default)]
struct SharedQueue<'a> {
    queue: Mutex<BatchQueue<'a>>,
    moved: Condvar,
    backlog: Mutex<Backlog>,
}

impl<'a> SharedQueue<'a> {
    /// Tells the other threads what has changed, and leaves the queue to them while it works.
    fn apart<T>(&self, queue: &mut MutexGuard<'_, BatchQueue<'a>>, work: impl FnOnce() -> T) -> T {
        self.moved.notify_all();
        MutexGuard::unlocked(queue, work)
    }
}

/// Once one thread ends, by a panic too, the others have nothing to wait for.
struct StopWhenDone<'s, 'a>(&'s SharedQueue<'a>);

impl Drop for StopWhenDone<'_, '_> {
    fn drop(&mut self) {
        self.0.queue.lock().is_stopped = true;
        self.0.moved.notify_all();
    }
}

impl Intake {
    /// Reads until the source ends or `sink` breaks. `sink` is never called by two threads at once.
    pub fn read(
        &self,
        source: &mut dyn Source,
        threads: usize,
        sink: &(dyn Fn(Step) -> ControlFlow<()> + Sync),
    ) -> Result<(), SourceError> {
        let threads = threads.max(1);
        let shared = SharedQueue::default();
        shared.queue.lock().source = Some(source);
        let work = || self.work(&shared, threads + SPARE_BATCHES, sink);
        std::thread::scope(|scope| {
            let spawn =
                |_| std::thread::Builder::new().name("reader".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
            let readers: Vec<_> = (0..threads).map(spawn).collect();
            for reader in readers {
                let reader = reader.map_err(|error| SourceError(format!("cannot start a reader thread: {error}")))?;
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
            Ok(())
        })?;
        shared.queue.into_inner().failure.map_or(Ok(()), Err)
    }

    /// What each thread does: the work that is nearest to the sink comes first.
    fn work(&self, shared: &SharedQueue<'_>, most_batches: usize, sink: &dyn Fn(Step) -> ControlFlow<()>) {
        let _stop = StopWhenDone(shared);
        let queue = &mut shared.queue.lock();
        while !queue.is_stopped {
            let under_way = (queue.tickets - queue.to_sink.finished()) as usize;
            if let Some(step) = queue.to_sink.take() {
                let flow = shared.apart(queue, || sink(step));
                queue.is_stopped |= flow.is_break();
                queue.to_sink.finish();
            } else if let Some((tried, progress)) = queue.to_stamp.take() {
                let (opened, mut step) =
                    shared.apart(queue, || self.stamp(&mut shared.backlog.lock(), tried, progress));
                let ticket = queue.to_stamp.finish();
                let prepared = opened.into_iter().map(|(it, seq)| self.prepare(&it, 0..it.raw.len(), seq));
                shared.apart(queue, || step.batches.extend(prepared));
                queue.to_sink.put(ticket, step);
            } else if let Some(source) = queue.source.take_if(|_| under_way < most_batches) {
                self.read_next(shared, queue, source);
            } else if queue.has_ended && under_way == 0 {
                return;
            } else {
                shared.moved.wait(queue);
            }
        }
    }

    /// If the source fails, what it gave before still reaches the sink.
    fn read_next<'a>(
        &self,
        shared: &SharedQueue<'a>,
        queue: &mut MutexGuard<'_, BatchQueue<'a>>,
        source: &'a mut dyn Source,
    ) {
        let reading = match shared.apart(queue, || next_reading(source, &shared.backlog)) {
            Ok(Some(reading)) => reading,
            end => {
                queue.has_ended = true;
                queue.failure = queue.failure.take().or(end.err());
                return;
            }
        };
        let ticket = queue.tickets;
        queue.source = Some(source);
        queue.tickets = ticket + 1;
        match shared.apart(queue, || self.open_all(reading.batches)) {
            Ok(tried) => queue.to_stamp.put(ticket, (tried, reading.progress)),
            Err(error) => {
                queue.is_stopped = true;
                queue.failure = Some(error);
            }
        }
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
        (opened, Step { batches: Vec::new(), progress, frontiers, waiting, waiting_subscriptions })
    }

    fn frontiers_of(&self, progress: &[TopicProgress]) -> Frontiers {
        let moved =
            progress.iter().filter_map(|progress| Some((self.streams_of(&progress.subscription), progress.frontier?)));
        Frontiers(moved.flat_map(|(streams, frontier)| streams.iter().map(move |stream| (*stream, frontier))).collect())
    }
}

/// While subscriptions wait that the source cannot pause, its readings are empty.
fn next_reading(source: &mut dyn Source, backlog: &Mutex<Backlog>) -> Result<Option<Reading>, SourceError> {
    let waiting = backlog.lock().subscriptions();
    if !source.pause(&waiting) && !waiting.is_empty() {
        std::thread::sleep(RETRY);
        return Ok(Some(Reading::default()));
    }
    source.read()
}
