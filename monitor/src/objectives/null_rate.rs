//! Whether a null rate is above its limit by more than chance.
//!
//! A window may hold too few messages to tell, even if the field is always NULL. So the messages are also counted
//! from when the rate was last within the limit, as in a CUSUM chart.

use std::sync::Arc;

use stipule_decode::Micros;
use stipule_rules::{Counter, Objective};

use crate::chance::surprise;
use crate::contracts::counts::{ContractCounts, NullRun};
use crate::text::count;

/// A field that is NULL at just the rate of its limit gives such an excess less often than this.
const CHANCE: f64 = 1e-5;
/// Messages that come at random pause for this many of their mean gaps once in a million times.
const GAPS: f64 = 14.0;

/// What the view of a null rate says of its window.
pub struct NullWindow {
    pub messages: u64,
    pub nulls: u64,
    pub is_met: bool,
    pub first_null: Option<Micros>,
}

pub enum Excess {
    /// There is none, or too few messages show it.
    Unproven,
    InWindow {
        since: Option<Micros>,
    },
    /// Only the messages from before the window prove it.
    InRun {
        since: Option<Micros>,
        share: f64,
        counts: String,
    },
}

fn is_beyond_chance(nulls: u64, messages: u64, limit: f64) -> bool {
    let share = nulls as f64 / messages.max(1) as f64;
    share > limit && messages as f64 * surprise(share, limit) >= -CHANCE.ln()
}

pub fn excess(
    objective: &Objective,
    window: &NullWindow,
    counts: &mut Arc<ContractCounts>,
    frontier: Option<Micros>,
) -> Excess {
    // A whole input is no sample of anything.
    if objective.min_rows.is_some() || objective.window.is_none() {
        let is_proven = !window.is_met && Some(window.messages) >= objective.min_rows;
        return if is_proven { Excess::InWindow { since: window.first_null } } else { Excess::Unproven };
    }
    let slo = &objective.slo;
    let limit = objective.target.unwrap_or(0.0);
    let [checked, failed] = match objective.schedule {
        Some(_) => [Counter::CheckedOnSchedule(slo.clone()), Counter::FailedOnSchedule(slo.clone())],
        None => [Counter::Decoded, Counter::Failed(slo.clone())],
    };
    let is_scheduled = objective.schedule.is_some();
    let fresh = NullRun {
        messages_before: counts.count(&checked),
        nulls_before: counts.count(&failed),
        after: counts.last_at(&checked),
        since: None,
        is_scheduled,
    };
    let saved = counts.memory.counted.get(slo).and_then(|counted| counted.null_run);
    let fits = |run: &NullRun| {
        run.is_scheduled == is_scheduled
            && run.messages_before <= fresh.messages_before
            && run.nulls_before <= fresh.nulls_before
    };
    let mut run = saved.filter(fits).unwrap_or(NullRun {
        messages_before: fresh.messages_before.saturating_sub(window.messages),
        nulls_before: fresh.nulls_before.saturating_sub(window.nulls),
        after: None,
        ..fresh
    });
    let messages = fresh.messages_before - run.messages_before;
    let nulls = fresh.nulls_before - run.nulls_before;
    if nulls > 0 {
        run.since = run.since.or(window.first_null.max(run.after));
    }
    let is_proven = is_beyond_chance(nulls, messages, limit);
    // A window that is empty between the messages of a slow topic shows no recovery.
    let is_pause = |((since, last), frontier): ((Micros, Micros), Micros)| {
        ((frontier - last) as f64) < GAPS * (last - since) as f64 / messages as f64
    };
    let goes_on =
        !window.is_met || (window.messages == 0 && run.since.zip(fresh.after).zip(frontier).is_some_and(is_pause));
    let excess = if !window.is_met && is_beyond_chance(window.nulls, window.messages, limit) {
        Excess::InWindow { since: run.since.or(window.first_null) }
    } else if is_proven && goes_on {
        let counts = format!("{} of the last {} are NULL", count(nulls), count(messages));
        Excess::InRun { since: run.since, share: nulls as f64 / messages as f64, counts }
    } else {
        Excess::Unproven
    };
    if nulls as f64 <= limit * messages as f64 || (is_proven && !goes_on) {
        run = fresh;
    }
    if saved != Some(run)
        && let Some(counted) = Arc::make_mut(counts).memory.counted.get_mut(slo)
    {
        counted.null_run = Some(run);
    }
    excess
}
