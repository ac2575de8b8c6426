//! The forwarder's thread. Every failure has the one remedy: a new session, which ends whatever the last one left open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::ForwardError;
use super::journal::Journal;
use super::session::{Session, SessionSettings};
use super::spool::Spool;
use super::tuning::BatchTuning;
use crate::kafka::position::Positions;
use crate::kafka::queue::ForwardQueue;

/// A transaction costs the broker several writes, so a trickle of messages gets no more than one in this time.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    pub plan: SessionSettings,
    pub queue: ForwardQueue,
    pub journal: Journal,
    pub spool: Option<Arc<Spool>>,
    pub tuning: BatchTuning,
}

impl Worker {
    pub fn run(mut self) {
        while !self.queue.is_closed() {
            let Err(cause) = self.run_session() else { continue };
            if self.queue.is_closed() {
                break;
            }
            if let ForwardError::Refused { record, .. } = &cause
                && self.tuning.adapt_to(record.clone())
            {
                continue;
            }
            self.queue.report(&self.plan.transactional_id, &cause);
            self.queue.pause(RETRY_AFTER);
        }
    }

    /// Commits what is queued, until the forwarder is closed or needs a session with other targets or other batch sizes.
    fn run_session(&mut self) -> Result<(), ForwardError> {
        let targets = self.queue.targets();
        let mut session = Session::open(&self.plan, &targets, &self.tuning, &self.queue, &mut self.journal)?;
        self.settle(&Positions::default());
        if let Some(suspect) = self.tuning.suspect() {
            session.try_alone(suspect)?;
            self.tuning.clear_suspect();
            return Ok(());
        }
        while let Some((batches, starts)) = self.queue.next_transaction()
            && self.queue.targets() == targets
        {
            let began = Instant::now();
            session.commit(&batches, &starts, &mut self.journal)?;
            self.settle(&starts);
            if self.tuning.relax() {
                break;
            }
            if !self.queue.has_backlog() {
                self.queue.pause(TRANSACTION_INTERVAL.saturating_sub(began.elapsed()));
            }
        }
        Ok(())
    }

    /// Lets go of all that the journal knows to be committed.
    fn settle(&self, starts: &Positions) {
        self.queue.settle(self.journal.done(), starts, self.journal.positions());
        if let Some(spool) = &self.spool {
            spool.remove_below(self.queue.done());
        }
    }
}
