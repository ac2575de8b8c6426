//! Which lanes are at work apart from the monitor. A checkpoint, and reading the past, need a moment when none is.
//!
//! To make such a moment, lanes wait before their next step. While a long step is still running, that would hold them up
//! for nothing, so those whose steps are much shorter go on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use stipule_engine::LaneId;

const LONG_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Loans {
    state: Mutex<LoanState>,
    changed: Condvar,
}

#[derive(Default)]
pub struct LoanState {
    /// When the step of each lane that is at work began.
    started: BTreeMap<LaneId, Instant>,
    last_steps: BTreeMap<LaneId, Duration>,
    /// How many threads wait for all lanes to rest.
    waiting: usize,
}

/// A lane is at work for as long as this lives.
pub struct LaneAtWork<'a>(&'a Loans, LaneId);

impl Loans {
    pub fn begin(&self, lane: LaneId) -> LaneAtWork<'_> {
        let mut state = self.state.lock();
        let much_longer = LONG_STEP.max(4 * state.last_steps.get(&lane).copied().unwrap_or_default());
        while state.waiting > 0 && state.started.values().all(|started| started.elapsed() < much_longer) {
            self.changed.wait_for(&mut state, LONG_STEP / 2);
        }
        state.started.insert(lane, Instant::now());
        LaneAtWork(self, lane)
    }

    /// No lane is at work for as long as the result lives. Call it before the monitor is locked.
    pub fn rest(&self) -> MutexGuard<'_, LoanState> {
        let mut state = self.state.lock();
        state.waiting += 1;
        self.changed.wait_while(&mut state, |state| !state.started.is_empty());
        state.waiting -= 1;
        self.changed.notify_all();
        state
    }
}

impl Drop for LaneAtWork<'_> {
    fn drop(&mut self) {
        let Self(loans, lane) = *self;
        let mut state = loans.state.lock();
        if let Some(started) = state.started.remove(&lane) {
            state.last_steps.insert(lane, started.elapsed());
        }
        if state.waiting > 0 {
            loans.changed.notify_all();
        }
    }
}
