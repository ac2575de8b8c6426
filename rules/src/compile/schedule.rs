//! Objectives with a schedule: they count only the messages that arrive within it.

use std::sync::Arc;
use std::time::Duration;

use chrono::Timelike;

use super::mistakes::place_of;
use super::{Compiler, Counter, NEEDS_CLOCK, Role};
use crate::model::schedule::DAY_MINUTES;
use crate::sql::{Sql, sql};
use crate::{Alerting, Freshness, Measure, Mistake, Objective, Observed, Schedule, describe_duration};

/// Whether a time lies within a schedule.
pub(super) fn is_within(schedule: &Schedule, time: &Sql) -> Sql {
    let local = sql!("({}) AT TIME ZONE {}", time, Sql::text(schedule.zone.name()));
    let date = |date: chrono::NaiveDate| sql!("DATE {}", Sql::text(&date.to_string()));
    let (days, ranges): (Vec<_>, Vec<_>) = schedule.except.iter().copied().partition(|dates| dates.first == dates.last);
    let mut cases = Vec::new();
    if !days.is_empty() {
        let days = Sql::join(", ", days.iter().map(|dates| date(dates.first)));
        cases.push(sql!("WHEN CAST({} AS DATE) IN ({}) THEN FALSE", local, days));
    }
    for dates in ranges {
        cases.push(sql!(
            "WHEN CAST({} AS DATE) BETWEEN {} AND {} THEN FALSE",
            local,
            date(dates.first),
            date(dates.last)
        ));
    }
    for hours in schedule.during.iter().flat_map(|hours| hours.within_days()) {
        // SQL counts the days from Sunday.
        let days = (0..7).filter(|day| hours.days[*day]).map(|day| Sql::number((day + 1) % 7));
        cases.push(sql!(
            "WHEN date_part('dow', {0}) IN ({1})\n  AND date_part('hour', {0}) * 60 + date_part('minute', {0}) BETWEEN {2} AND {3} THEN TRUE",
            local,
            Sql::join(", ", days),
            Sql::number(hours.from),
            Sql::number(hours.to - 1),
        ));
    }
    let otherwise = if schedule.during.is_empty() { sql!("TRUE") } else { sql!("FALSE") };
    sql!("CASE {} ELSE {} END", Sql::join("\n  ", cases), otherwise)
}

impl Compiler<'_> {
    pub(super) fn schedule(&self, alerting: &Alerting) -> Option<Arc<Schedule>> {
        alerting.schedule(self.contract.timezone()).map(Arc::new)
    }

    /// Gives each share that has a schedule two counters of its own, which follow from those that it had.
    pub(super) fn count_on_schedule(&mut self) {
        let counts = self.named(":counts");
        let select = |counter: Sql, conditions: Vec<Sql>| {
            sql!(
                "SELECT {} AS counter, second, messages, first_at, last_at, newest_event\nFROM {}{}",
                counter,
                counts,
                Sql::filter(conditions)
            )
        };
        let mut selects = vec![select(sql!("counter"), Vec::new())];
        for share in &mut self.shares {
            let objective = self.out.objectives.iter().find(|objective| objective.slo == share.slo);
            let Some(schedule) = objective.and_then(|objective| objective.schedule.as_ref()) else { continue };
            // A missing reference is counted when its grace period ends.
            let field = share.slo.strip_suffix(".references").and_then(|path| self.contract.field(path));
            let reference = field.and_then(|field| field.references.as_ref()).filter(|_| !self.horizon.whole_input);
            let failed_at = reference.map_or(sql!("second"), |it| sql!("second - {}", Sql::interval(it.grace)));
            let checked = Counter::CheckedOnSchedule(share.slo.clone());
            let failed = Counter::FailedOnSchedule(share.slo.clone());
            let of_checked = sql!("counter IN ({})", Sql::join(", ", share.checked.iter().map(Counter::sql)));
            let of_failed = sql!("counter = {}", share.failed.sql());
            selects.push(select(checked.sql(), vec![of_checked, is_within(schedule, &sql!("second"))]));
            selects.push(select(failed.sql(), vec![of_failed, is_within(schedule, &failed_at)]));
            share.checked = vec![checked];
            share.failed = failed;
        }
        if selects.len() > 1 {
            self.shared("scheduled", Role::Step, Sql::union_all(selects));
            self.has_scheduled_counts = true;
        }
    }

    /// The view of all counters.
    pub(super) fn all_counts(&self) -> Sql {
        self.named(if self.has_scheduled_counts { ":scheduled" } else { ":counts" })
    }

    /// Refuses a schedule within which its objective could never be breached, and fits the others to the horizon.
    pub(super) fn settle_schedules(&mut self) {
        let timeless = self.timeless().map(|why| match why.as_str() {
            NEEDS_CLOCK => "its schedule needs a clock; pass --now".to_owned(),
            _ => "its schedule needs `source.event_time` in a file".to_owned(),
        });
        let mistakes: Vec<_> = self.out.objectives.iter().filter_map(|it| self.schedule_mistake(it)).collect();
        self.out.mistakes.extend(mistakes);
        for objective in self.out.objectives.iter_mut().filter(|objective| objective.schedule.is_some()) {
            if objective.skipped.is_none() {
                objective.skipped.clone_from(&timeless);
            }
            // A share of the whole input has no time of its own. Its view has left out what is not on schedule.
            let is_share = matches!(objective.measure, Measure::PassingShare | Measure::NullShare);
            if objective.skipped.is_some() || (is_share && objective.window.is_none()) {
                objective.schedule = None;
            }
        }
    }

    fn schedule_mistake(&self, objective: &Objective) -> Option<Mistake> {
        let schedule = objective.schedule.as_ref()?;
        let longest = schedule.longest_opening()?;
        let slo = &objective.slo;
        let refuse = |why: String, hint: &str| {
            let message = format!("`{slo}` could never open an incident: {why}");
            Mistake::error(place_of(self.contract, slo), message).with_hint(hint)
        };
        let freshness = self.contract.sla.freshness.as_ref().filter(|_| objective.measure == Measure::Age);
        let wait = match (freshness.map(|stated| &stated.level), objective.learning.as_ref().map(|it| &it.observed)) {
            (Some(Freshness::By { time, timezone }), _) if *timezone == schedule.zone => {
                let minute = Some(time.num_seconds_from_midnight() / 60).filter(|minute| *minute > 0);
                if !schedule.outlasts(minute.unwrap_or(DAY_MINUTES)) {
                    let why = "its schedule closes before the day's deadline".into();
                    return Some(refuse(why, "move `by` earlier, or let `during` end later"));
                }
                Duration::ZERO
            }
            (Some(Freshness::Max(age)), _) => *age,
            (_, Some(Observed::Aggregate { period, .. })) => *period,
            _ => objective.whole_window.unwrap_or_default(),
        };
        let needed = wait.saturating_add(objective.open_after);
        (needed >= longest).then(|| {
            let [needed, longest] = [needed, longest].map(describe_duration);
            let why = format!("it needs {needed} within its schedule, which is open for {longest} at most");
            refuse(why, "shorten its window, its limit or its `for`, or widen `during`")
        })
    }
}
