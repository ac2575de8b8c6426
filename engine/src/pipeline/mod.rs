//! Reads a source on several threads, and hands its batches on in the order in which they were read.

mod backlog;

use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use self::backlog::{Backlog, RETRY, Tried};
use crate::intake::{Batch, Intake, Opened};
use crate::limits::STACK_BYTES;
use crate::{Micros, RawBatch, Reading, Source, SourceError, TopicProgress};

/// What one call of a source brought, ready for the engine: first its batches, then its progress.
#[derive(Default)]
#[non_exhaustive]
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

#[derive(Clone, Debug, Default)]
pub struct Frontiers(pub(crate) Vec<(usize, Micros)>);

/// Lets threads through in the order of their tickets. No thread runs more than one batch ahead, so this is also what
/// bounds the batches in memory.
#[derive(Default)]
struct Turnstile {
    /// The ticket whose turn it is, and whether reading has stopped.
    state: Mutex<(u64, bool)>,
    moved: Condvar,
}

impl Turnstile {
    fn pass<T>(&self, ticket: u64, work: impl FnOnce() -> T) -> Option<T> {
        let mut state = self.state.lock();
        self.moved.wait_while(&mut state, |(turn, stopped)| *turn != ticket && !*stopped);
        let result = (!state.1).then(work);
        state.0 += 1;
        self.moved.notify_all();
        result
    }

    fn stop(&self) {
        self.state.lock().1 = true;
        self.moved.notify_all();
    }
}

/// Releases the other threads if this one panics.
struct StopOnPanic<'a>([&'a Turnstile; 2]);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.iter().filter(|_| std::thread::panicking()).for_each(|turnstile| turnstile.stop());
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
        let (source, stamping, sinking) = (Mutex::new((Some(source), 0)), Turnstile::default(), Turnstile::default());
        let backlog = Mutex::new(Backlog::default());
        let next = || {
            let (open, tickets) = &mut *source.lock();
            let waiting = backlog.lock().subscriptions();
            let reading = next_reading(open, &waiting)?;
            Ok(reading.map(|reading| (std::mem::replace(tickets, *tickets + 1), reading)))
        };
        let stop = || [&stamping, &sinking].into_iter().for_each(Turnstile::stop);
        let work = || {
            let _guard = StopOnPanic([&stamping, &sinking]);
            while let Some((ticket, reading)) = next()? {
                let tried = self.open_all(reading.batches).inspect_err(|_| stop())?;
                let stamped = stamping.pass(ticket, || self.stamp(&mut backlog.lock(), tried, reading.progress));
                let Some((opened, mut step)) = stamped else { break };
                step.batches.extend(opened.into_iter().map(|(it, seq)| self.prepare(&it, 0..it.raw.len(), seq)));
                if sinking.pass(ticket, || sink(step)).is_none_or(|flow| flow.is_break()) {
                    stop();
                    break;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let spawn =
                |_| std::thread::Builder::new().name("reader".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
            let readers: Vec<_> = (0..threads.max(1)).map(spawn).collect();
            readers.into_iter().try_for_each(|reader| {
                let reader = reader.map_err(|error| SourceError(format!("cannot start a reader thread: {error}")))?;
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// While the schema registry gives no answer, a topic waits and a file fails.
    fn open_all(&self, batches: Vec<RawBatch>) -> Result<Vec<Tried>, SourceError> {
        let open = |raw: Arc<RawBatch>| match self.open(&raw) {
            Err(cause) if raw.kafka.is_none() => Err(SourceError(cause)),
            outcome => Ok((raw, outcome)),
        };
        batches.into_iter().map(Arc::new).map(open).collect()
    }

    /// What goes on now, each with the number of its first message, and the rest of its step. Called in the order of
    /// reading.
    fn stamp(
        &self,
        backlog: &mut Backlog,
        batches: Vec<Tried>,
        progress: Vec<TopicProgress>,
    ) -> (Vec<(Opened, i64)>, Step) {
        let (opened, progress) = backlog.pass(self, batches, progress);
        let mut frontiers = self.frontiers_of(&progress);
        let number = |mut opened: Opened| {
            frontiers.0.extend(self.arrive(&mut opened).map(|frontier| (opened.stream, frontier)));
            let seq = self.number(opened.raw.len());
            (opened, seq)
        };
        let opened = opened.into_iter().map(number).collect();
        let (waiting, waiting_subscriptions) = (backlog.cause(), backlog.subscriptions());
        (opened, Step { batches: Vec::new(), progress, frontiers, waiting, waiting_subscriptions })
    }

    fn frontiers_of(&self, progress: &[TopicProgress]) -> Frontiers {
        let moved =
            progress.iter().filter_map(|progress| Some((self.streams_of(&progress.subscription), progress.frontier?)));
        Frontiers(moved.flat_map(|(streams, frontier)| streams.iter().map(move |stream| (*stream, frontier))).collect())
    }
}

/// Closes the source at its end. While subscriptions wait that it cannot pause, its readings are empty.
fn next_reading(open: &mut Option<&mut dyn Source>, waiting: &[Arc<str>]) -> Result<Option<Reading>, SourceError> {
    let has_paused = open.as_mut().is_some_and(|source| source.pause(waiting));
    if !waiting.is_empty() && !has_paused {
        std::thread::sleep(RETRY);
        return Ok(Some(Reading::default()));
    }
    let reading = open.as_mut().map_or(Ok(None), |source| source.read());
    open.take_if(|_| !matches!(reading, Ok(Some(_))));
    reading
}
