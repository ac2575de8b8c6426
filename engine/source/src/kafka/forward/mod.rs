//! Writes what follows from a source's messages to other topics, exactly once.
//!
//! Each transaction also commits the offsets that it covers. After any failure, here or of the whole process, those are
//! read back and nothing below them is written again. So a source may go back to a checkpoint, as long as all that the
//! checkpoint has passed is committed or is in the [`spool`]. The [`journal`] outlasts the broker's memory of offsets.

mod cut;
mod files;
mod journal;
mod packing;
mod parcel;
mod position;
mod session;
mod spool;
mod steps;
#[cfg(test)]
mod tests;
mod valve;
mod witness;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) use self::cut::stop_at_cuts;
use self::journal::Journal;
pub use self::parcel::Parcel;
pub(super) use self::position::{Position, Positions};
use self::session::Plan;
use self::spool::Spool;
pub(super) use self::valve::Valve;
use self::worker::Worker;
use super::KafkaSettings;
use crate::SourceError;

/// Commits parcels on a thread of its own, and keeps trying for as long as it lives.
pub struct Forwarder {
    valve: Valve,
    spool: Option<Arc<Spool>>,
    thread: Option<JoinHandle<()>>,
}

impl Forwarder {
    /// Fails if none could be started with these settings.
    pub fn check(settings: &KafkaSettings) -> Result<(), SourceError> {
        Plan::new(settings, "check").map(drop)
    }

    /// Whether a forwarder has left messages in this folder that it had not committed.
    pub fn has_spool(folder: &Path) -> bool {
        !Spool::new(folder).is_empty()
    }

    /// Checks the settings and starts to connect, without waiting for a broker. Its transactional id and its group
    /// are `name`, after the property of that kind or else `stipule`, and a dot. See [`Self::aim`] for `targets`.
    ///
    /// `folder` is its own, and is created when it is first needed. What was spooled there is queued again.
    pub fn start(
        settings: &KafkaSettings,
        name: &str,
        targets: Vec<Option<String>>,
        folder: Option<&Path>,
    ) -> Result<Self, SourceError> {
        let plan = Plan::new(settings, name)?;
        let valve = Valve::default();
        valve.aim(targets)?;
        let journal = Journal::open(folder);
        let spool = folder.map(|folder| Arc::new(Spool::new(folder)));
        let spooled_until = spool.as_ref().map_or(0, |spool| spool.next_number());
        valve.number_from(journal.next_number().max(spooled_until));
        match spool.as_ref().map_or(Ok(Vec::new()), |spool| spool.read(journal.done())) {
            Ok(parcels) => valve.restore(parcels),
            // To go on would leave a gap in the targets, which is for an operator to decide.
            Err(cause) => {
                valve.report(&plan.transactional_id, &cause);
                return Ok(Self { valve, spool, thread: None });
            }
        }
        let worker = Worker::new(plan, valve.clone(), journal, spool.clone());
        let thread = thread::Builder::new().name("kafka-forward".into()).spawn(move || worker.run());
        let thread =
            thread.map_err(|error| SourceError(format!("cannot start a thread to write to Kafka: {error}")))?;
        Ok(Self { valve, spool, thread: Some(thread) })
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
        self.valve.push(parcel);
    }

    /// Waits until everything queued so far is committed. Fails with the cause at the timeout, or as soon as
    /// committing has failed.
    pub fn flush(&self, timeout: Duration) -> Result<(), SourceError> {
        self.valve.wait_for_commit(self.valve.next_number(), timeout).map_err(SourceError)
    }

    /// Makes everything queued so far outlast the process: what is not committed within `patience` is spooled. It does
    /// not wait if committing has failed, or if something that was spooled before is still not committed.
    pub fn commit_or_spool(&self, patience: Duration) -> Result<(), SourceError> {
        let Some(spool) = &self.spool else { return self.flush(patience) };
        let goal = self.valve.next_number();
        let patience = if self.valve.has_spooled() { Duration::ZERO } else { patience };
        if self.valve.wait_for_commit(goal, patience).is_ok() {
            return Ok(());
        }
        spool.add(&self.valve.unspooled(goal)).map_err(SourceError)?;
        self.valve.mark_spooled(goal);
        // They may have been committed meanwhile. Without a thread nothing is, and the spool has not even been read.
        if self.thread.is_some() {
            spool.remove_below(self.valve.done());
        }
        Ok(())
    }
}

/// What is not committed by now is left for the next start.
impl Drop for Forwarder {
    fn drop(&mut self) {
        self.valve.close();
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}
