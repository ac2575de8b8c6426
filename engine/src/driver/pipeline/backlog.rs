//! What has been read and waits for the schema registry, while other subscriptions go on.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stipule_decode::RawBatch;
use stipule_source::{SourceError, TopicProgress};

use crate::graph::intake::{Intake, OpenedBatch};

/// How often a batch that waits is tried again.
pub(super) const RETRY: Duration = Duration::from_millis(100);

/// A batch, and what came of opening it.
pub(super) type OpenAttempt = (Arc<RawBatch>, Result<Vec<OpenedBatch>, SourceError>);

/// It stays small, because the source reads no more of the subscriptions that wait.
#[derive(Default)]
pub(super) struct Backlog {
    /// Why the first batch cannot be opened, and when it was last tried.
    failure: Option<(String, Instant)>,
    subscriptions: BTreeSet<Arc<str>>,
    batches: VecDeque<Arc<RawBatch>>,
    /// The latest of each subscription. It is kept back, since it counts the batches as taken in.
    progress: Vec<TopicProgress>,
}

impl Backlog {
    pub fn cause(&self) -> Option<String> {
        self.failure.as_ref().map(|(cause, _)| cause.clone())
    }

    pub fn subscriptions(&self) -> Vec<Arc<str>> {
        self.subscriptions.iter().cloned().collect()
    }

    /// Takes the next reading, and gives what can go on now, of it and of earlier ones.
    pub fn pass(
        &mut self,
        intake: &Intake,
        batches: Vec<OpenAttempt>,
        progress: Vec<TopicProgress>,
    ) -> (Vec<OpenedBatch>, Vec<TopicProgress>) {
        let (mut ready, mut reached) = self.release(intake);
        for (raw, cause) in batches.iter().filter_map(|(raw, outcome)| Some((raw, outcome.as_ref().err()?))) {
            self.failure.get_or_insert_with(|| (cause.to_string(), Instant::now()));
            self.subscriptions.insert(raw.subscription.clone());
        }
        if self.failure.is_some() {
            self.include_those_that_share_a_topic(&progress);
        }
        for (raw, outcome) in batches {
            match outcome {
                Ok(opened) if !self.subscriptions.contains(&raw.subscription) => ready.extend(opened),
                _ => self.batches.push_back(raw),
            }
        }
        for latest in progress {
            if self.subscriptions.contains(&latest.subscription) {
                self.progress.retain(|earlier| earlier.subscription != latest.subscription);
                self.progress.push(latest);
            } else {
                reached.push(latest);
            }
        }
        (ready, reached)
    }

    /// Gives all or nothing, since a batch that was taken in without its progress would be read again after a crash.
    fn release(&mut self, intake: &Intake) -> (Vec<OpenedBatch>, Vec<TopicProgress>) {
        if self.failure.as_ref().is_none_or(|(_, tried_at)| tried_at.elapsed() < RETRY) {
            return Default::default();
        }
        match self.batches.iter().map(|raw| intake.open(raw)).collect::<Result<Vec<_>, _>>() {
            Ok(opened) => (opened.into_iter().flatten().collect(), std::mem::take(self).progress),
            Err(cause) => {
                self.failure = Some((cause.to_string(), Instant::now()));
                Default::default()
            }
        }
    }

    /// A partition is resumed from one offset, so all who read it must have come equally far.
    fn include_those_that_share_a_topic(&mut self, progress: &[TopicProgress]) {
        loop {
            let (waiting, others): (Vec<_>, Vec<_>) =
                progress.iter().partition(|it| self.subscriptions.contains(&it.subscription));
            let topics: BTreeSet<_> = waiting.iter().flat_map(|it| &it.partitions).map(|it| &it.topic).collect();
            let shares = |other: &&TopicProgress| other.partitions.iter().any(|it| topics.contains(&it.topic));
            let Some(other) = others.into_iter().find(shares) else { return };
            self.subscriptions.insert(other.subscription.clone());
        }
    }
}
