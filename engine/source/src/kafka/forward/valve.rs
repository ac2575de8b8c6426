//! What a forwarder shares with its thread, and with the source that feeds it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Parcel, Position, Positions};
use crate::SourceError;
use crate::kafka::admin::PartitionName;
use crate::subscription::check_topic_name;

/// With this much waiting to be committed, the source holds the subscription's messages back.
const QUEUE_BYTES: usize = 24 << 20;
const TRANSACTION_BYTES: usize = 12 << 20;
#[derive(Clone, Default)]
pub(in crate::kafka) struct Valve(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Not yet committed, in the order of their numbers.
    queue: VecDeque<Arc<Parcel>>,
    queued_bytes: usize,
    next_number: u64,
    /// Queued parcels with a lower number are in the spool.
    spooled_until: u64,
    /// `None` until the broker has said.
    committed: Option<Positions>,
    /// How far the parcels reach that an earlier process spooled, until they are committed.
    restored: Positions,
    /// Where the source began in partitions that have no committed offset. They get one although nothing may come.
    starts: Positions,
    targets: Vec<Option<String>>,
    trouble: Option<String>,
    is_closed: bool,
}

impl State {
    /// The number of the oldest parcel that is not committed.
    fn done(&self) -> u64 {
        self.queue.front().map_or(self.next_number, |parcel| parcel.number)
    }

    fn forwarded(&self, partition: &PartitionName, topic_id: Option<&Arc<str>>) -> Option<&Position> {
        let is_of_topic = |position: &&Position| position.topic_id.as_ref() == topic_id;
        let committed = self.committed.as_ref()?.get(partition).filter(is_of_topic);
        let restored = self.restored.get(partition).filter(is_of_topic);
        restored.filter(|restored| committed.is_none_or(|committed| !committed.covers(restored))).or(committed)
    }
}

/// For the source.
impl Valve {
    pub fn is_shut(&self) -> bool {
        self.state().queued_bytes >= QUEUE_BYTES
    }

    pub fn is_ready(&self) -> bool {
        self.state().committed.is_some()
    }

    pub fn trouble(&self) -> Option<String> {
        self.state().trouble.clone()
    }

    /// How far a partition's messages have had their final verdict: they are committed, or an earlier process spooled them.
    pub fn forwarded(&self, partition: &PartitionName, topic_id: Option<&Arc<str>>) -> Option<Position> {
        self.state().forwarded(partition, topic_id).cloned()
    }

    pub fn start_at(&self, partition: &PartitionName, position: Position) {
        self.change(|state| {
            let has_start = state.starts.get(partition).is_some_and(|start| start.topic_id == position.topic_id);
            if !has_start && state.forwarded(partition, position.topic_id.as_ref()).is_none() {
                state.starts.insert(partition.clone(), position);
            }
        });
    }
}

/// For the forwarder.
impl Valve {
    pub(super) fn aim(&self, targets: Vec<Option<String>>) -> Result<(), SourceError> {
        targets.iter().flatten().try_for_each(|target| check_topic_name(target))?;
        self.change(|state| state.targets = targets);
        Ok(())
    }

    pub(super) fn number_from(&self, number: u64) {
        let mut state = self.state();
        state.next_number = number;
        state.spooled_until = number;
    }

    /// Queues what an earlier process spooled.
    pub(super) fn restore(&self, parcels: Vec<Parcel>) {
        let mut state = self.state();
        for parcel in parcels {
            for (partition, messages) in parcel.runs() {
                let end = parcel.position_after(messages.end - 1);
                if state.restored.get(&partition).is_none_or(|known| !known.covers(&end)) {
                    state.restored.insert(partition, end);
                }
            }
            state.queued_bytes += parcel.weight();
            state.queue.push_back(Arc::new(parcel));
        }
    }

    pub(super) fn push(&self, mut parcel: Parcel) {
        self.change(|state| {
            parcel.number = state.next_number;
            state.next_number += 1;
            state.queued_bytes += parcel.weight();
            state.queue.push_back(Arc::new(parcel));
        });
    }

    pub(super) fn next_number(&self) -> u64 {
        self.state().next_number
    }

    /// Every parcel with a lower number is committed.
    pub(super) fn done(&self) -> u64 {
        self.state().done()
    }

    /// Waits until every parcel below `goal` is committed, or gives the reason why not.
    pub(super) fn wait_for_commit(&self, goal: u64, timeout: Duration) -> Result<(), String> {
        let mut state = self.state();
        self.0.changed.wait_while_for(&mut state, |state| state.done() < goal && state.trouble.is_none(), timeout);
        if state.done() >= goal {
            return Ok(());
        }
        Err(state.trouble.clone().unwrap_or_else(|| "forwarded messages are not yet committed".into()))
    }

    pub(super) fn has_spooled(&self) -> bool {
        let state = self.state();
        state.done() < state.spooled_until
    }

    /// The parcels below `goal` that are neither committed nor spooled.
    pub(super) fn unspooled(&self, goal: u64) -> Vec<Arc<Parcel>> {
        let state = self.state();
        state.queue.iter().filter(|parcel| (state.spooled_until..goal).contains(&parcel.number)).cloned().collect()
    }

    pub(super) fn mark_spooled(&self, goal: u64) {
        let mut state = self.state();
        state.spooled_until = state.spooled_until.max(goal);
    }

    pub(super) fn close(&self) {
        self.change(|state| state.is_closed = true);
    }
}

/// For the forwarder's thread.
impl Valve {
    pub(super) fn targets(&self) -> Vec<Option<String>> {
        self.state().targets.clone()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    /// The names and ids of the topics that something is waiting to be committed for.
    pub(super) fn queued_topics(&self) -> Vec<(Arc<str>, Option<Arc<str>>)> {
        let state = self.state();
        let batches = state.queue.iter().map(|parcel| &parcel.batch);
        let of_parcels = batches.filter_map(|it| Some((it.topic.clone(), it.kafka.as_ref()?.topic_id.clone())));
        let of_starts = state.starts.iter().map(|((topic, _), start)| (topic.clone(), start.topic_id.clone()));
        of_parcels.chain(of_starts).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Waits for something to commit. Gives `None` once the forwarder is closed.
    pub(super) fn next_transaction(&self) -> Option<(Vec<Arc<Parcel>>, Positions)> {
        let mut state = self.state();
        let is_idle = |state: &mut State| state.queue.is_empty() && state.starts.is_empty() && !state.is_closed;
        self.0.changed.wait_while(&mut state, is_idle);
        if state.is_closed {
            return None;
        }
        let mut parcels = Vec::new();
        let mut bytes = 0;
        for parcel in &state.queue {
            if bytes >= TRANSACTION_BYTES {
                break;
            }
            bytes += parcel.weight();
            parcels.push(parcel.clone());
        }
        Some((parcels, state.starts.clone()))
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.state().queued_bytes >= TRANSACTION_BYTES / 4
    }

    /// Takes in that the parcels below `done`, and these `starts`, are committed, and that offsets are now `committed`.
    pub(super) fn settle(&self, done: u64, starts: &Positions, committed: &Positions) {
        self.change(|state| {
            let count = state.queue.partition_point(|parcel| parcel.number < done);
            state.queued_bytes -= state.queue.drain(..count).map(|parcel| parcel.weight()).sum::<usize>();
            state.starts.retain(|partition, position| starts.get(partition) != Some(position));
            state.committed = Some(committed.clone());
            if state.queue.front().is_none_or(|parcel| !parcel.is_restored) {
                state.restored.clear();
            }
            // With something still to commit, only a commit shows that the trouble is over.
            if count > 0 || !starts.is_empty() || (state.queue.is_empty() && state.starts.is_empty()) {
                state.trouble = None;
            }
        });
    }

    /// Says why nothing can be committed, and logs it if all was well until now.
    pub(super) fn report(&self, forwarder: &str, cause: &str) {
        let trouble = format!("{forwarder} cannot forward messages: {cause}");
        let before = self.change(|state| state.trouble.replace(trouble.clone()));
        if before.is_none() {
            tracing::warn!("{trouble}");
        }
    }

    /// Sleeps, unless the forwarder is closed meanwhile.
    pub(super) fn pause(&self, time: Duration) {
        self.0.changed.wait_while_for(&mut self.state(), |state| !state.is_closed, time);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.0.changed.notify_all();
        result
    }
}
