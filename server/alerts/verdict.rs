//! What one standing means for alerting: by its status, or by burn rates where it has a budget.

use std::time::Duration;

use stipule_rules::{BurnAlert, Measure, Severity};

use super::time;
use crate::status::standing::{ObjectiveStatus, Status};

/// Fewer failures in the long window are no rate, however few messages there are.
const MIN_BURN_FAILURES: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertCondition {
    Firing(Severity),
    Met,
    Unknown,
}

impl AlertCondition {
    pub fn of(standing: &ObjectiveStatus, status: Status) -> Self {
        let objective = &standing.objective;
        match if standing.is_met_so_far { Status::Ok } else { status } {
            Status::Unknown | Status::Skipped => Self::Unknown,
            _ if has_budget(standing) => burning(standing).map_or(Self::Met, |(alert, _)| Self::Firing(alert.severity)),
            Status::Ok => Self::Met,
            Status::Breached if standing.failed < objective.min_violations => {
                Self::Firing(objective.severity.min(Severity::Warning))
            }
            Status::Breached => Self::Firing(objective.severity),
        }
    }
}

/// A period too short for any burn alert leaves the objective to its status.
pub fn has_budget(standing: &ObjectiveStatus) -> bool {
    standing.objective.budget.is_some() && !standing.burn.is_empty()
}

/// The gravest alert whose two windows both burn too fast, with the rate of its long one.
fn burning(standing: &ObjectiveStatus) -> Option<(BurnAlert, f64)> {
    let target = standing.objective.target?;
    let allowed = if standing.objective.measure == Measure::NullShare { target } else { 1.0 - target };
    let rate = |length: Duration, min_failures: u64| {
        let window = standing.burn.iter().find(|window| window.length == length && window.failed >= min_failures)?;
        Some(window.failed as f64 / window.checked.max(1) as f64 / allowed)
    };
    standing.objective.burn_alerts().into_iter().find_map(|alert| {
        let long = rate(alert.long, MIN_BURN_FAILURES)?;
        let short = rate(alert.short, 1)?;
        // 1 - 0.999 is not exact, and a stream that sits on its target must not fire by rounding.
        (long.min(short) > alert.rate * (1.0 + 1e-6)).then_some((alert, long))
    })
}

/// Why it fires, in a line.
pub fn summary(standing: &ObjectiveStatus) -> String {
    let Some((alert, rate)) = burning(standing) else {
        let reason = standing.reason_at_frontier.as_ref().or(standing.reason.as_ref());
        return reason.cloned().unwrap_or_else(|| format!("not met: {}", standing.objective.promise));
    };
    let pace = if rate.is_finite() { format!("at {rate:.1} times the pace it allows") } else { "with no room".into() };
    let left = standing.budget_remaining.filter(|left| left.is_finite()).map(|left| left.max(0.0) * 100.0);
    let left = left.map(|left| format!("; {left:.0}% of it is left")).unwrap_or_default();
    format!("the error budget has burnt {pace} over the last {}{left}", time::span(time::micros(alert.long)))
}
