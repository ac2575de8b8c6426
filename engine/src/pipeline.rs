//! Reads a source on several threads, and hands its batches on in the order in which they were read.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::intake::{Batch, Intake, Opened};
use crate::sql::STACK_BYTES;
use crate::{Micros, RawBatch, Source, SourceError, TopicProgress};

/// How often a batch that waits for the schema registry is tried again.
const RETRY: Duration = Duration::from_millis(100);

/// What one call of a source brought, ready for the engine: first its batches, then its progress.
#[derive(Default)]
#[non_exhaustive]
pub struct Step {
    pub batches: Vec<Batch>,
    pub progress: Vec<TopicProgress>,
    /// The frontiers that have moved, by stream.
    pub frontiers: Frontiers,
    /// Reading waits for the schema registry, for this cause. Such a step holds nothing else, and comes again and again.
    pub waiting: Option<String>,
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

    /// Like `pass`, but the turn stays with the ticket.
    fn visit<T>(&self, ticket: u64, work: impl FnOnce() -> T) -> Option<T> {
        let mut state = self.state.lock();
        self.moved.wait_while(&mut state, |(turn, stopped)| *turn != ticket && !*stopped);
        (!state.1).then(work)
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
        let (source, stamping, sinking) = (Mutex::new(Some((source, 0))), Turnstile::default(), Turnstile::default());
        let next = || {
            let mut open = source.lock();
            let Some((source, tickets)) = open.as_mut() else { return Ok(None) };
            *tickets += 1;
            let reading = source.read().map(|reading| Some((*tickets - 1, reading?)));
            open.take_if(|_| !matches!(reading, Ok(Some(_))));
            reading
        };
        let work = || {
            let _guard = StopOnPanic([&stamping, &sinking]);
            while let Some((ticket, reading)) = next()? {
                let goes_on = |cause| {
                    let waiting = Step { waiting: Some(cause), ..Step::default() };
                    sinking.visit(ticket, || sink(waiting)).is_some_and(|flow| flow.is_continue())
                };
                let mut opened = match self.open_all(reading.batches, goes_on) {
                    Ok(Some(opened)) => opened,
                    stopped => {
                        stamping.stop();
                        sinking.stop();
                        return stopped.map(drop);
                    }
                };
                let mut frontiers = self.frontiers_of(&reading.progress);
                let stamp = |opened: &mut Opened| {
                    frontiers.0.extend(self.arrive(opened).map(|frontier| (opened.stream, frontier)));
                    self.number(opened.raw.len())
                };
                let Some(seqs) = stamping.pass(ticket, || opened.iter_mut().map(stamp).collect::<Vec<_>>()) else {
                    break;
                };
                let batches =
                    opened.into_iter().zip(seqs).map(|(opened, seq)| self.prepare(&opened, 0..opened.raw.len(), seq));
                let step = Step { batches: batches.collect(), progress: reading.progress, frontiers, waiting: None };
                if sinking.pass(ticket, || sink(step)).is_none_or(|flow| flow.is_break()) {
                    stamping.stop();
                    sinking.stop();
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

    /// While the schema registry gives no answer, a topic waits for as long as `goes_on` agrees, and a file fails.
    fn open_all(
        &self,
        batches: Vec<RawBatch>,
        goes_on: impl Fn(String) -> bool,
    ) -> Result<Option<Vec<Opened>>, SourceError> {
        let mut all = Vec::new();
        for raw in batches.into_iter().map(Arc::new) {
            loop {
                match self.open(&raw) {
                    Ok(opened) => break all.extend(opened),
                    Err(cause) if raw.kafka.is_none() => return Err(SourceError(cause)),
                    Err(cause) if goes_on(cause.clone()) => std::thread::sleep(RETRY),
                    Err(_) => return Ok(None),
                }
            }
        }
        Ok(Some(all))
    }

    pub(crate) fn frontiers_of(&self, progress: &[TopicProgress]) -> Frontiers {
        let moved =
            progress.iter().filter_map(|progress| Some((self.streams_of(&progress.subscription), progress.frontier?)));
        Frontiers(moved.flat_map(|(streams, frontier)| streams.iter().map(move |stream| (*stream, frontier))).collect())
    }
}
