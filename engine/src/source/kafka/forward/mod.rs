//! Writes what follows from a source's messages to other topics, exactly once.
//!
//! Each transaction also commits the offsets that it covers. After any failure, here or of the whole process, those are
//! read back and nothing below them is written again. So a source may go back to a checkpoint, as long as no checkpoint
//! is ahead of what is committed.

mod cut;
mod parcel;
mod session;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

pub(super) use self::cut::stop_at_cuts;
pub use self::parcel::Parcel;
use self::session::{Plan, Session};
use super::KafkaSettings;
use super::admin::PartitionName;
use super::settings::check_topic_name;
use crate::source::SourceError;

/// With this much waiting to be committed, the source holds the subscription's messages back.
const QUEUE_BYTES: usize = 24 << 20;
const TRANSACTION_BYTES: usize = 12 << 20;
/// A transaction costs the broker several writes, so a trickle of messages gets no more than one in this time.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) type Positions = HashMap<PartitionName, Position>;

/// The next offset to forward, which means nothing in a topic with another id.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    pub topic_id: Option<Arc<str>>,
    pub offset: i64,
}

/// Commits parcels on a thread of its own, and keeps trying for as long as it lives.
pub struct Forwarder {
    valve: Valve,
    thread: Option<JoinHandle<()>>,
}

/// What a forwarder shares with its thread, and with the source that feeds it.
#[derive(Clone, Default)]
pub(super) struct Valve(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    /// Not yet committed, oldest first.
    queue: VecDeque<Arc<Parcel>>,
    queued_bytes: usize,
    /// How many parcels have been committed.
    done: u64,
    /// `None` until the broker has said.
    committed: Option<Positions>,
    /// Where the source began in partitions that have no committed offset. They get one although nothing may come.
    starts: Positions,
    targets: Vec<Option<String>>,
    trouble: Option<String>,
    is_closed: bool,
}

impl Forwarder {
    /// Fails if none could be started with these settings.
    pub fn check(settings: &KafkaSettings) -> Result<(), SourceError> {
        Plan::new(settings, "check").map(drop)
    }

    /// Checks the settings and starts to connect, without waiting for a broker. Its transactional id and its group
    /// are `name`, after the property of that kind or else `stipule`, and a dot. See [`Self::aim`] for `targets`.
    pub fn start(settings: &KafkaSettings, name: &str, targets: Vec<Option<String>>) -> Result<Self, SourceError> {
        let (plan, valve) = (Plan::new(settings, name)?, Valve::default());
        valve.aim(targets)?;
        let shared = valve.clone();
        let thread = thread::Builder::new().name("kafka-forward".into()).spawn(move || shared.run(&plan));
        let thread =
            thread.map_err(|error| SourceError(format!("cannot start a thread to write to Kafka: {error}")))?;
        Ok(Self { valve, thread: Some(thread) })
    }

    /// Names the topics that it writes to, also for what is still queued. It never creates them, and drops what is
    /// meant for a target that is `None`.
    pub fn aim(&self, targets: Vec<Option<String>>) -> Result<(), SourceError> {
        self.valve.aim(targets)
    }

    /// Ties a subscription of the source that `settings` will make to this forwarder. It then leaves no gap after what
    /// has been forwarded, waits while the forwarder is behind, and is stalled while the forwarder is.
    pub fn attach(&self, settings: &mut KafkaSettings, subscription: &str) {
        settings.valves.push((subscription.to_owned(), self.valve.clone()));
    }

    /// Queues a parcel without waiting. Every batch of the subscription must come here, in order.
    pub fn forward(&self, parcel: Parcel) {
        self.valve.change(|state| {
            state.queued_bytes += parcel.weight();
            state.queue.push_back(Arc::new(parcel));
        });
    }

    /// Waits until everything queued so far is committed. Fails with the cause at the timeout, or as soon as
    /// committing has failed.
    pub fn flush(&self, timeout: Duration) -> Result<(), SourceError> {
        let (state, changed) = &*self.valve.0;
        let mut state = state.lock();
        let goal = state.done + state.queue.len() as u64;
        changed.wait_while_for(&mut state, |state| state.done < goal && state.trouble.is_none(), timeout);
        if state.done >= goal {
            return Ok(());
        }
        Err(SourceError(state.trouble.clone().unwrap_or_else(|| "forwarded messages are not yet committed".into())))
    }
}

/// What is not committed by now is left for the next start.
impl Drop for Forwarder {
    fn drop(&mut self) {
        self.valve.change(|state| state.is_closed = true);
        // A panic there has been printed already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Valve {
    pub fn is_shut(&self) -> bool {
        self.0.0.lock().queued_bytes >= QUEUE_BYTES
    }

    pub fn is_ready(&self) -> bool {
        self.0.0.lock().committed.is_some()
    }

    pub fn trouble(&self) -> Option<String> {
        self.0.0.lock().trouble.clone()
    }

    pub fn forwarded(&self, partition: &PartitionName, topic_id: Option<&Arc<str>>) -> Option<i64> {
        let state = self.0.0.lock();
        let position = state.committed.as_ref()?.get(partition)?;
        (position.topic_id.as_ref() == topic_id).then_some(position.offset)
    }

    pub fn start_at(&self, partition: &PartitionName, position: Position) {
        self.change(|state| {
            let has_one = |all: &Positions| all.get(partition).is_some_and(|it| it.topic_id == position.topic_id);
            if !has_one(&state.starts) && !state.committed.as_ref().is_some_and(has_one) {
                state.starts.insert(partition.clone(), position);
            }
        });
    }

    /// The names and ids of the topics that something is waiting to be committed for.
    fn queued_topics(&self) -> Vec<(Arc<str>, Option<Arc<str>>)> {
        let state = self.0.0.lock();
        let batches = state.queue.iter().map(|parcel| &parcel.batch);
        let of_parcels = batches.filter_map(|it| Some((it.topic.clone(), it.kafka.as_ref()?.topic_id.clone())));
        let of_starts = state.starts.iter().map(|((topic, _), start)| (topic.clone(), start.topic_id.clone()));
        of_parcels.chain(of_starts).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn aim(&self, targets: Vec<Option<String>>) -> Result<(), SourceError> {
        targets.iter().flatten().try_for_each(|target| check_topic_name(target))?;
        self.change(|state| state.targets = targets);
        Ok(())
    }

    fn targets(&self) -> Vec<Option<String>> {
        self.0.0.lock().targets.clone()
    }

    fn is_closed(&self) -> bool {
        self.0.0.lock().is_closed
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.0.0.lock());
        self.0.1.notify_all();
        result
    }

    fn pause(&self, time: Duration) {
        self.0.1.wait_while_for(&mut self.0.0.lock(), |state| !state.is_closed, time);
    }

    /// Every failure has the one remedy: a new session, which ends whatever the last one left open.
    fn run(&self, plan: &Plan) {
        while !self.is_closed() {
            let targets = self.targets();
            let session = Session::open(plan, &targets, self);
            let Err(cause) = session.and_then(|session| self.commit_all(session, &targets)) else { continue };
            let trouble = format!("{} cannot forward messages: {cause}", plan.transactional_id);
            if !self.is_closed() && self.change(|state| state.trouble.replace(trouble.clone())).is_none() {
                tracing::warn!("{trouble}");
            }
            self.pause(RETRY_AFTER);
        }
    }

    /// Commits what is queued, until the forwarder is closed or has other targets.
    fn commit_all(&self, mut session: Session, targets: &[Option<String>]) -> Result<(), String> {
        self.change(|state| {
            state.committed = Some(session.committed().clone());
            // With something still to commit, only committing it shows that the trouble is over.
            state.trouble.take_if(|_| state.queue.is_empty() && state.starts.is_empty());
        });
        while let Some((parcels, starts)) = self.next_transaction().filter(|_| self.targets() == targets) {
            let began = Instant::now();
            session.commit(&parcels, &starts)?;
            let has_backlog = self.change(|state| {
                state.queued_bytes -= state.queue.drain(..parcels.len()).map(|parcel| parcel.weight()).sum::<usize>();
                state.done += parcels.len() as u64;
                state.starts.retain(|partition, position| starts.get(partition) != Some(position));
                state.committed = Some(session.committed().clone());
                state.trouble = None;
                state.queued_bytes >= TRANSACTION_BYTES / 4
            });
            if !has_backlog {
                self.pause(TRANSACTION_INTERVAL.saturating_sub(began.elapsed()));
            }
        }
        Ok(())
    }

    fn next_transaction(&self) -> Option<(Vec<Arc<Parcel>>, Positions)> {
        let mut state = self.0.0.lock();
        self.0.1.wait_while(&mut state, |state| state.queue.is_empty() && state.starts.is_empty() && !state.is_closed);
        let mut bytes = 0;
        let fits = |parcel: &&Arc<Parcel>| {
            let had_room = bytes < TRANSACTION_BYTES;
            bytes += parcel.weight();
            had_room
        };
        (!state.is_closed).then(|| (state.queue.iter().take_while(fits).cloned().collect(), state.starts.clone()))
    }
}
