//! The views of the objectives that are shares of counts, and of their error budgets.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Compiler, Counter, Role, Tally, identity, slice_of, within};
use crate::sql::{Sql, sql};
use crate::{Measure, Share, describe_duration};

/// An objective that is met while one counter stays within a share of some others.
pub(super) struct ShareOf {
    pub slo: String,
    pub failed: Counter,
    pub checked: Vec<Counter>,
    /// The share that must pass.
    pub threshold: Share,
}

/// A share as a decimal, with which counts compare exactly.
pub(super) fn exactly(share: Share) -> Sql {
    Sql::number(format!("{}.{:09}", share.billionths / 1_000_000_000, share.billionths % 1_000_000_000))
}

/// For each share, what each of its counters adds to the messages that it has judged: 1, or -1 for those that came
/// before it was there, or 0 for its failures.
fn terms<'a>(shares: impl Iterator<Item = &'a ShareOf>) -> Sql {
    let mut rows = Vec::new();
    for share in shares {
        let before = Counter::Before(share.slo.clone());
        let checked = share.checked.iter().map(|counter| (counter, 1));
        // The counters of a schedule begin together.
        let earlier = (!matches!(share.failed, Counter::FailedOnSchedule(_))).then_some((&before, -1));
        for (counter, sign) in checked.chain(earlier).chain([(&share.failed, 0)]) {
            let slo = Sql::text(&share.slo);
            let threshold = exactly(share.threshold);
            rows.push(sql!("({}, {}, {}, {})", slo, threshold, counter.sql(), Sql::number(sign)));
        }
    }
    sql!("(VALUES\n  {}\n) AS term (slo, threshold, counter, sign)", Sql::join(",\n  ", rows))
}

impl Compiler<'_> {
    /// Adds a share that is no rule's own, and gives its tally.
    pub(super) fn add_share(
        &mut self,
        slo: &str,
        checked: Vec<Counter>,
        threshold: Share,
        identity: String,
    ) -> &mut Tally {
        let shared_counters =
            checked.iter().filter(|counter| !matches!(counter, Counter::Checked(_))).cloned().collect();
        self.shares.push(ShareOf { slo: slo.into(), failed: Counter::Failed(slo.into()), checked, threshold });
        self.out.tallies.push_mut(Tally {
            id: slo.into(),
            is_share: true,
            identity,
            first_release: None,
            shared_counters,
        })
    }

    /// Adds a view of the sum of each counter over a trailing window.
    fn window(&mut self, suffix: &str, kind: &str, columns: &Sql, length: Duration) {
        let slice = slice_of(length, 60);
        let recent = within(&sql!("second"), length, slice);
        let query = sql!("SELECT counter, {}\nFROM {}\nWHERE {}\nGROUP BY counter", columns, self.all_counts(), recent);
        self.lasting(suffix, Role::Counts, query, identity::of_kind(kind)).span = Some(length + slice);
    }

    pub(super) fn share_views(&mut self) {
        let whole = self.horizon.whole_input;
        let shares = std::mem::take(&mut self.shares);
        if !whole {
            let columns = sql!("sum(messages) AS messages, min(first_at) AS first_at");
            self.window(":window", "shares", &columns, self.contract.window());
        }
        // A reference is judged after its grace period, when the message may have left the window.
        let sums = sql!(
            "greatest(coalesce(sum(messages * sign), 0), sum(messages) FILTER (WHERE sign = 0)) AS checked,\n  \
             coalesce(sum(messages) FILTER (WHERE sign = 0), 0) AS failed"
        );
        let summed = sql!(
            "SELECT slo, threshold, {},\n  min(first_at) FILTER (WHERE sign = 0) AS since\nFROM {}\nLEFT JOIN {} AS counted ON counted.counter = term.counter\nGROUP BY slo, threshold",
            sums,
            terms(shares.iter()),
            self.named(if whole { ":totals" } else { ":window" }),
        );
        let objective = |share: &ShareOf| self.out.objectives.iter().find(|objective| objective.slo == share.slo);
        let of_nulls = shares
            .iter()
            .filter(|share| objective(share).is_some_and(|objective| objective.measure == Measure::NullShare));
        let measured = match Sql::texts(of_nulls.map(|share| &share.slo)) {
            none if none.piece().is_empty() => sql!("checked - failed"),
            some => sql!("CASE WHEN slo IN ({}) THEN failed ELSE checked - failed END", some),
        };
        let objectives = sql!(
            "SELECT slo, checked, failed, CAST({} AS DOUBLE) / nullif(checked, 0) AS value,\n  checked - failed >= threshold * checked AS met, since\nFROM {}",
            measured,
            summed.subquery(),
        );
        let budgeted: Vec<_> = shares
            .iter()
            .filter_map(|share| Some((share, objective(share).filter(|objective| objective.budget.is_some())?)))
            .collect();
        let lengths = budgeted.iter().flat_map(|(_, objective)| {
            objective.burn_alerts().into_iter().flat_map(|alert| [alert.long, alert.short]).chain(objective.budget)
        });
        let lengths: BTreeSet<_> = lengths.collect();
        let budget_terms = terms(budgeted.iter().map(|(share, _)| *share));
        self.view(
            ":objectives",
            Role::Objectives(shares.iter().map(|share| share.slo.clone()).collect()),
            objectives,
        )
        .own_clock = true;
        if whole || lengths.is_empty() {
            return;
        }
        let mut windows = Vec::new();
        for length in lengths {
            let suffix = format!(":window {}", describe_duration(length));
            let columns = sql!("{} AS seconds, sum(messages) AS messages", Sql::number(length.as_secs()));
            self.window(&suffix, "budget", &columns, length);
            windows.push(sql!("SELECT * FROM {}", self.named(&suffix)));
        }
        let budget = sql!(
            "SELECT slo, seconds, {}\nFROM {}\nJOIN {} AS counted ON counted.counter = term.counter\nGROUP BY slo, seconds",
            sums,
            budget_terms,
            Sql::union_all(windows).subquery(),
        );
        self.view(":budget", Role::Budget, budget).own_clock = true;
    }
}
