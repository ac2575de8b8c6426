//! Failures that come minutes apart leave a window clean by chance. Their incident waits out a longer pause, or one
//! fault on a quiet topic would page again and again.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_rules::Measure;

use super::condition;
use crate::status::ObjectiveStatus;
use crate::time::micros;

/// Failures that come at random pause for this many of their mean gaps once in a million times.
const GAPS: f64 = 14.0;
/// Fewer have no pace. It lies between two whole numbers, since the count is not exact.
const MIN_FAILURES: f64 = 2.5;

/// The pace of the failures of an open incident.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FailureRate {
    /// When the objective was first and last seen breached.
    breached: Option<(Micros, Micros)>,
    /// Whether it was also breached in the round before, so that the time since then counts.
    is_running: bool,
    /// A failure stays in the window for the window's length, so summing the window's count over time counts each once.
    failures: f64,
}

impl FailureRate {
    /// Call at each round in which the objective is breached.
    pub fn observe(&mut self, slo_status: &ObjectiveStatus, at: Micros) {
        let Some(window) = window_of(slo_status) else { return };
        let (first, last) = self.breached.unwrap_or((at, at));
        if std::mem::replace(&mut self.is_running, true) {
            self.failures += slo_status.failed as f64 * at.saturating_sub(last).max(0) as f64 / window;
        }
        self.breached = Some((first, at.max(last)));
    }

    /// Call at each round in which it is met.
    pub fn pause(&mut self) {
        self.is_running = false;
    }

    /// How long the objective must stay met.
    pub fn resolve_after(&self, slo_status: &ObjectiveStatus) -> Duration {
        let least = slo_status.objective.resolve_after;
        let most = slo_status.objective.resolve_after_at_most;
        let measured = self.breached.zip(window_of(slo_status)).filter(|_| self.failures >= MIN_FAILURES);
        let Some(((first, last), window)) = measured else { return least };
        let gap = (last.saturating_sub(first) as f64 - window) / (self.failures - 1.0);
        // A window is met again once the last failure has left it, so that much of the pause has already passed.
        Duration::from_micros((GAPS * gap - window) as u64).min(most).max(least)
    }
}

/// In microseconds, where the objective is judged by the failing messages in it.
fn window_of(slo_status: &ObjectiveStatus) -> Option<f64> {
    let is_share = matches!(slo_status.objective.measure, Measure::PassingShare | Measure::NullShare);
    let window = slo_status.objective.window.filter(|window| !window.is_zero());
    window.filter(|_| is_share && !condition::has_budget(slo_status)).map(|window| micros(window) as f64)
}
