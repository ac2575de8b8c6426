//! Hands a backlog on as it would have come live: in the order of arrival, with the frontier stopping every few seconds.
//!
//! The stops lie on a fixed grid, and each reading ends at one. So whoever looks at the views after each reading sees
//! the same, however the broker happened to cut the messages into fetches.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::lane::{Lane, Pace};
use crate::decode::time::SECOND;
use crate::{Micros, Reading, Source, SourceError};

/// The messages that wait for their stop. Past this, the subscription with the most is handed on as it comes.
const HELD_BYTES: usize = 16 << 20;
/// While there are stops to hand on, the source is still read this often, for the sake of the other subscriptions.
const READ_EVERY: Micros = SECOND / 5;

pub struct Paced<S> {
    source: S,
    lanes: BTreeMap<Arc<str>, Lane>,
    clock: Box<dyn Fn() -> Micros + Send>,
    read_at: Micros,
    /// The subscriptions that are not to be read: by the wish of the caller, and of the pipeline.
    held_back: Arc<Mutex<Vec<Arc<str>>>>,
    waiting: Vec<Arc<str>>,
    has_paused: bool,
}

impl<S: Source> Paced<S> {
    /// `paces` are by subscription. Whichever are in `held_back` at the time are not read.
    pub fn new(
        source: S,
        paces: impl IntoIterator<Item = (Arc<str>, Pace)>,
        held_back: Arc<Mutex<Vec<Arc<str>>>>,
        clock: impl Fn() -> Micros + Send + 'static,
    ) -> Self {
        let lanes = paces.into_iter().map(|(name, pace)| (name, Lane::new(pace))).collect();
        let clock = Box::new(clock);
        Self { source, lanes, clock, read_at: Micros::MIN, held_back, waiting: Vec::new(), has_paused: false }
    }

    /// Reads the source, without the subscriptions that have enough to go on with. Gives what need not wait.
    fn fetch(&mut self, mut paused: Vec<Arc<str>>) -> Result<Option<Reading>, SourceError> {
        paused.extend(self.held_back.lock().iter().chain(&self.waiting).cloned());
        if std::mem::replace(&mut self.has_paused, !paused.is_empty()) || self.has_paused {
            self.source.pause(&paused);
        }
        let Some(Reading { batches, progress }) = self.source.read()? else { return Ok(None) };
        self.read_at = (self.clock)();
        let is_recovering = self.source.is_recovering();
        let mut reading = Reading::default();
        for progress in progress {
            match self.lanes.get_mut(&progress.subscription) {
                Some(lane) => lane.hear(progress, is_recovering, self.read_at),
                None => reading.progress.push(progress),
            }
        }
        for batch in batches {
            match self.lanes.get_mut(&batch.subscription).filter(|_| !batch.earlier) {
                Some(lane) => lane.take(batch, self.read_at),
                None => reading.batches.push(batch),
            }
        }
        if self.lanes.values().map(Lane::bytes).sum::<usize>() > HELD_BYTES
            && let Some(largest) = self.lanes.values_mut().max_by_key(|lane| lane.bytes())
        {
            largest.overflow();
        }
        Ok(Some(reading))
    }
}

impl<S: Source> Source for Paced<S> {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        let now = (self.clock)();
        let ready = self.lanes.iter().filter(|(_, lane)| lane.is_ready(now));
        let ready: Vec<_> = ready.map(|(name, _)| name.clone()).collect();
        let mut reading = Reading::default();
        if ready.is_empty() || now.saturating_sub(self.read_at) >= READ_EVERY {
            let has_more = !ready.is_empty();
            match self.fetch(ready)? {
                Some(fetched) => reading = fetched,
                None if has_more => {}
                None => return Ok(None),
            }
        }
        for lane in self.lanes.values_mut() {
            lane.release(now.max(self.read_at), &mut reading);
        }
        Ok(Some(reading))
    }

    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        self.waiting = subscriptions.to_vec();
        true
    }
}
