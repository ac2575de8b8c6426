//! Hands a backlog on as it would have come live: in the order of arrival, with the frontier stopping every few seconds.
//!
//! The stops lie on a fixed grid, and each reading ends at one. So whoever looks at the views after each reading sees
//! the same, however the broker happened to cut the messages into fetches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stipule_decode::Micros;
use stipule_decode::value::time::SECOND;
use stipule_source::{Reading, Source, SourceError};

use super::subscription::{PacedSubscription, Pacing};

/// The messages that wait for their stop. Past this, the subscription with the most is handed on as it comes.
const HELD_BYTES: usize = 16 << 20;
/// While there are stops to hand on, the source is still read this often, for the sake of the other subscriptions.
const READ_EVERY: Micros = SECOND / 5;

pub struct Paced<S> {
    source: S,
    subscriptions: BTreeMap<Arc<str>, PacedSubscription>,
    clock: Box<dyn Fn() -> Micros + Send>,
    read_at: Micros,
    /// The subscriptions that are not to be read: by the wish of the caller, and of the pipeline.
    held_back: Arc<Mutex<Vec<Arc<str>>>>,
    waiting: BTreeSet<Arc<str>>,
    has_paused: bool,
    /// Those that could go on, and wait for one that they follow.
    ahead: BTreeSet<Arc<str>>,
}

impl<S: Source> Paced<S> {
    /// `paces` are by subscription. Whichever are in `held_back` at the time are not read.
    pub fn new(
        source: S,
        paces: impl IntoIterator<Item = (Arc<str>, Pacing)>,
        held_back: Arc<Mutex<Vec<Arc<str>>>>,
        clock: impl Fn() -> Micros + Send + 'static,
    ) -> Self {
        let subscriptions = paces.into_iter().map(|(name, pace)| (name, PacedSubscription::new(pace))).collect();
        let clock = Box::new(clock);
        Self {
            source,
            subscriptions,
            clock,
            read_at: Micros::MIN,
            held_back,
            waiting: BTreeSet::new(),
            has_paused: false,
            ahead: BTreeSet::new(),
        }
    }

    fn find_those_ahead(&mut self, now: Micros) {
        let slowest = |(name, paced): (&Arc<str>, &PacedSubscription)| {
            let followed = paced.follows().iter().filter_map(|other| self.subscriptions.get(other));
            Some((name.clone(), followed.map(|other| other.next_frontier(now)).min()?))
        };
        self.ahead.clear();
        for (name, slowest) in self.subscriptions.iter().filter_map(slowest).collect::<Vec<_>>() {
            if self.subscriptions.get_mut(&name).is_some_and(|paced| paced.waits_for(slowest, now)) {
                self.ahead.insert(name);
            }
        }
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
            match self.subscriptions.get_mut(&progress.subscription) {
                Some(paced) => paced.hear(progress, is_recovering, self.read_at),
                None => reading.progress.push(progress),
            }
        }
        for batch in batches {
            match self.subscriptions.get_mut(&batch.subscription).filter(|_| !batch.earlier) {
                Some(paced) => paced.take(batch, self.read_at),
                None => reading.batches.push(batch),
            }
        }
        if self.subscriptions.values().map(PacedSubscription::bytes).sum::<usize>() > HELD_BYTES
            && let Some(largest) = self.subscriptions.values_mut().max_by_key(|paced| paced.bytes())
        {
            largest.overflow();
        }
        Ok(Some(reading))
    }
}

impl<S: Source> Source for Paced<S> {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        let now = (self.clock)();
        let ready =
            self.subscriptions.iter().filter(|(name, paced)| !self.waiting.contains(*name) && paced.is_ready(now));
        let ready: Vec<_> = ready.map(|(name, _)| name.clone()).collect();
        let mut reading = Reading::default();
        let has_more = !ready.is_empty();
        if ready.iter().all(|name| self.ahead.contains(name)) || now.saturating_sub(self.read_at) >= READ_EVERY {
            match self.fetch(ready)? {
                Some(fetched) => reading = fetched,
                None if has_more => {}
                None => return Ok(None),
            }
        }
        let now = now.max(self.read_at);
        self.find_those_ahead(now);
        for (name, paced) in &mut self.subscriptions {
            if self.waiting.contains(name) {
                paced.excuse(now);
            } else {
                paced.release(now, self.ahead.contains(name), &mut reading);
            }
        }
        Ok(Some(reading))
    }

    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        self.waiting = subscriptions.iter().cloned().collect();
        true
    }
}
