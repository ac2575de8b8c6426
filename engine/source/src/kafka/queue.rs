//! What a forwarder shares with its thread, and with the source that feeds it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::forward_batch::ForwardBatch;
use super::position::{PartitionName, Position, Positions};
use crate::SourceError;
use crate::subscription::check_topic_name;

/// With this much waiting to be committed, the source holds the subscription's messages back.
const QUEUE_BYTES: usize = 24 << 20;
const TRANSACTION_BYTES: usize = 12 << 20;

/// The batches that wait to be committed, and how far forwarding has come. Clones share them.
#[derive(Clone, Default)]
pub(super) struct ForwardQueue(Arc<Inner>);

#[derive(Default)]
struct Inner {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Not yet committed, in the order of their numbers.
    batches: VecDeque<Arc<ForwardBatch>>,
    queued_bytes: usize,
    next_number: u64,
    /// Queued batches with a lower number are in the spool.
    spooled_until: u64,
    /// `None` until the broker has said.
    committed: Option<Positions>,
    /// How far the batches reach that an earlier process spooled, until they are committed.
    restored: Positions,
    /// Where the source began in partitions that have no committed offset. They get one although nothing may come.
    starts: Positions,
    targets: Vec<Option<String>>,
    trouble: Option<String>,
    is_closed: bool,
}

impl State {
    /// The number of the oldest batch that is not committed.
    fn done(&self) -> u64 {
        self.batches.front().map_or(self.next_number, |batch| batch.number)
    }

    fn forwarded(&self, partition: &PartitionName, topic_id: Option<&Arc<str>>) -> Option<&Position> {
        let is_of_topic = |position: &&Position| position.topic_id.as_ref() == topic_id;
        let committed = self.committed.as_ref()?.get(partition).filter(is_of_topic);
        let restored = self.restored.get(partition).filter(is_of_topic);
        restored.filter(|restored| committed.is_none_or(|committed| !committed.covers(restored))).or(committed)
    }
}

/// For the source.
impl ForwardQueue {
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
impl ForwardQueue {
    pub fn aim(&self, targets: Vec<Option<String>>) -> Result<(), SourceError> {
        targets.iter().flatten().try_for_each(|target| check_topic_name(target))?;
        self.change(|state| state.targets = targets);
        Ok(())
    }

    pub fn number_from(&self, number: u64) {
        let mut state = self.state();
        state.next_number = number;
        state.spooled_until = number;
    }

    /// Queues what an earlier process spooled.
    pub fn restore(&self, batches: Vec<ForwardBatch>) {
        let mut state = self.state();
        for batch in batches {
            for (partition, messages) in batch.runs() {
                let end = batch.position_after(messages.end - 1);
                if state.restored.get(&partition).is_none_or(|known| !known.covers(&end)) {
                    state.restored.insert(partition, end);
                }
            }
            state.queued_bytes += batch.weight();
            state.batches.push_back(Arc::new(batch));
        }
    }

    pub fn push(&self, mut batch: ForwardBatch) {
        self.change(|state| {
            batch.number = state.next_number;
            state.next_number += 1;
            state.queued_bytes += batch.weight();
            state.batches.push_back(Arc::new(batch));
        });
    }

    pub fn next_number(&self) -> u64 {
        self.state().next_number
    }

    /// Every batch with a lower number is committed.
    pub fn done(&self) -> u64 {
        self.state().done()
    }

    /// Waits until every batch below `goal` is committed, or gives the reason why not.
    pub fn wait_for_commit(&self, goal: u64, timeout: Duration) -> Result<(), SourceError> {
        let mut state = self.state();
        self.0.changed.wait_while_for(&mut state, |state| state.done() < goal && state.trouble.is_none(), timeout);
        if state.done() >= goal {
            return Ok(());
        }
        Err(SourceError(state.trouble.clone().unwrap_or_else(|| "forwarded messages are not yet committed".into())))
    }

    pub fn has_spooled(&self) -> bool {
        let state = self.state();
        state.done() < state.spooled_until
    }

    /// The batches below `goal` that are neither committed nor spooled.
    pub fn unspooled(&self, goal: u64) -> Vec<Arc<ForwardBatch>> {
        let state = self.state();
        state.batches.iter().filter(|batch| (state.spooled_until..goal).contains(&batch.number)).cloned().collect()
    }

    pub fn mark_spooled(&self, goal: u64) {
        let mut state = self.state();
        state.spooled_until = state.spooled_until.max(goal);
    }

    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }
}

/// For the forwarder's thread.
impl ForwardQueue {
    pub fn targets(&self) -> Vec<Option<String>> {
        self.state().targets.clone()
    }

    pub fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    /// The names and ids of the topics that something is waiting to be committed for.
    pub fn queued_topics(&self) -> Vec<(Arc<str>, Option<Arc<str>>)> {
        let state = self.state();
        let raws = state.batches.iter().map(|batch| &batch.raw);
        let of_batches = raws.filter_map(|it| Some((it.topic.clone(), it.kafka.as_ref()?.topic_id.clone())));
        let of_starts = state.starts.iter().map(|((topic, _), start)| (topic.clone(), start.topic_id.clone()));
        of_batches.chain(of_starts).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Waits for something to commit. Gives `None` once the forwarder is closed.
    pub fn next_transaction(&self) -> Option<(Vec<Arc<ForwardBatch>>, Positions)> {
        let mut state = self.state();
        let is_idle = |state: &mut State| state.batches.is_empty() && state.starts.is_empty() && !state.is_closed;
        self.0.changed.wait_while(&mut state, is_idle);
        if state.is_closed {
            return None;
        }
        let mut batches = Vec::new();
        let mut bytes = 0;
        for batch in &state.batches {
            if bytes >= TRANSACTION_BYTES {
                break;
            }
            bytes += batch.weight();
            batches.push(batch.clone());
        }
        Some((batches, state.starts.clone()))
    }

    pub fn has_backlog(&self) -> bool {
        self.state().queued_bytes >= TRANSACTION_BYTES / 4
    }

    /// Takes in that the batches below `done`, and these `starts`, are committed, and that offsets are now `committed`.
    pub fn settle(&self, done: u64, starts: &Positions, committed: &Positions) {
        self.change(|state| {
            let count = state.batches.partition_point(|batch| batch.number < done);
            state.queued_bytes -= state.batches.drain(..count).map(|batch| batch.weight()).sum::<usize>();
            state.starts.retain(|partition, position| starts.get(partition) != Some(position));
            state.committed = Some(committed.clone());
            if state.batches.front().is_none_or(|batch| !batch.is_restored) {
                state.restored.clear();
            }
            // With something still to commit, only a commit shows that the trouble is over.
            if count > 0 || !starts.is_empty() || (state.batches.is_empty() && state.starts.is_empty()) {
                state.trouble = None;
            }
        });
    }

    /// Says why nothing can be committed, and logs it if all was well until now.
    pub fn report(&self, forwarder: &str, cause: &impl std::fmt::Display) {
        let trouble = format!("{forwarder} cannot forward messages: {cause}");
        let before = self.change(|state| state.trouble.replace(trouble.clone()));
        if before.is_none() {
            tracing::warn!("{trouble}");
        }
    }

    /// Sleeps, unless the forwarder is closed meanwhile.
    pub fn pause(&self, time: Duration) {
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
