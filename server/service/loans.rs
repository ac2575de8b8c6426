//! Which lanes are at work apart from the monitor. A checkpoint, and reading the past, need a moment when none is.
//!
//! To make such a moment, lanes wait before their next step. While a slow step is still running that would hold them all
//! up for nothing, so then only the slow lanes wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use stipule_engine::LaneId;

const SLOW_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Loans {
    state: Mutex<LoanState>,
    changed: Condvar,
}

#[derive(Default)]
pub struct LoanState {
    /// When the step of each lane that is at work began.
    started: BTreeMap<LaneId, Instant>,
    /// The lanes whose last step was slow.
    slow: BTreeSet<LaneId>,
    /// How many threads wait for all lanes to rest.
    waiting: usize,
}

/// A lane is at work for as long as this lives.
pub struct LaneAtWork<'a>(&'a Loans, LaneId);

impl Loans {
    pub fn begin(&self, lane: LaneId) -> LaneAtWork<'_> {
        let mut state = self.state.lock();
        let has_slow_step = |state: &LoanState| state.started.values().any(|started| started.elapsed() >= SLOW_STEP);
        while state.waiting > 0 && (state.slow.contains(&lane) || !has_slow_step(&state)) {
            self.changed.wait_for(&mut state, SLOW_STEP / 2);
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
        if state.started.remove(&lane).is_some_and(|started| started.elapsed() >= SLOW_STEP) {
            state.slow.insert(lane);
        } else {
            state.slow.remove(&lane);
        }
        if state.waiting > 0 {
            loans.changed.notify_all();
        }
    }
}
