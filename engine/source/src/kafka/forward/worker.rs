//! The forwarder's thread. Every failure has the one remedy: a new session, which ends whatever the last one left open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::journal::Journal;
use super::packing::Packing;
use super::session::{Failure, Plan, Session};
use super::spool::Spool;
use super::{Positions, Valve};

/// A transaction costs the broker several writes, so a trickle of messages gets no more than one in this time.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    plan: Plan,
    valve: Valve,
    journal: Journal,
    spool: Option<Arc<Spool>>,
    packing: Packing,
}

impl Worker {
    pub fn new(plan: Plan, valve: Valve, journal: Journal, spool: Option<Arc<Spool>>) -> Self {
        Self { plan, valve, journal, spool, packing: Packing::default() }
    }

    pub fn run(mut self) {
        while !self.valve.is_closed() {
            let Err(Failure { cause, refused }) = self.run_session() else { continue };
            if self.valve.is_closed() || refused.is_some_and(|record| self.packing.adapt_to(record)) {
                continue;
            }
            self.valve.report(&self.plan.transactional_id, &cause);
            self.valve.pause(RETRY_AFTER);
        }
    }

    /// Commits what is queued, until the forwarder is closed or needs a session with other targets or another packing.
    fn run_session(&mut self) -> Result<(), Failure> {
        let targets = self.valve.targets();
        let mut session = Session::open(&self.plan, &targets, &self.packing, &self.valve, &mut self.journal)?;
        self.settle(&Positions::default());
        if let Some(suspect) = self.packing.suspect() {
            session.try_alone(suspect)?;
            self.packing.clear_suspect();
            return Ok(());
        }
        while let Some((parcels, starts)) = self.valve.next_transaction()
            && self.valve.targets() == targets
        {
            let began = Instant::now();
            session.commit(&parcels, &starts, &mut self.journal)?;
            self.settle(&starts);
            if self.packing.relax() {
                break;
            }
            if !self.valve.has_backlog() {
                self.valve.pause(TRANSACTION_INTERVAL.saturating_sub(began.elapsed()));
            }
        }
        Ok(())
    }

    /// Lets go of all that the journal knows to be committed.
    fn settle(&self, starts: &Positions) {
        self.valve.settle(self.journal.done(), starts, self.journal.positions());
        if let Some(spool) = &self.spool {
            spool.remove_below(self.valve.done());
        }
    }
}
