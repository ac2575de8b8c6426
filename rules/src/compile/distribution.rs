//! Rules on how far the values of a field shift from those of the time before.

use std::time::Duration;

use serde_json::json;

use super::{Compiler, NEEDS_CLOCK, identity, slice_of, within};
use crate::sql::{Sql, sql};
use crate::{CheckKind, Measure, Rule, describe_duration};

/// With fewer messages on either side, chance alone looks like a shift.
const DISTRIBUTION_ROWS: u64 = 100;

impl Compiler<'_> {
    /// The population stability index of the last `window` against the `baseline` before it.
    pub(super) fn distribution(
        &mut self,
        rule: &Rule,
        path: &str,
        max_psi: f64,
        window: Duration,
        baseline: Duration,
        min_rows: Option<u64>,
    ) {
        let promise = format!(
            "the values of {path} shift by a PSI of at most {max_psi} from the previous {}",
            describe_duration(baseline)
        );
        let mut compiled = self.named_rule(rule, CheckKind::Distribution, vec![path.into()], promise);
        let (Some(value), Some(field)) = (self.column(path), self.contract.field(path)) else {
            return self.skip(compiled, "its field lies inside an array or map");
        };
        if !self.horizon.has_clock {
            return self.skip(compiled, NEEDS_CLOCK);
        }
        // Numbers are told apart by their power of two.
        let is_binned = field.kind.is_number() && field.allowed.is_none();
        let holds = json!([is_binned, baseline.as_millis().to_string()]);
        compiled.identity = identity::identity("distribution", identity::typed(path, field), holds);
        let category = match is_binned {
            true => sql!(
                "CAST(signum(CAST({0} AS DOUBLE)) * power(2, floor(log2(nullif(abs(CAST({0} AS DOUBLE)), 0)))) AS TEXT)",
                value
            ),
            false => sql!("CAST({} AS TEXT)", value),
        };
        let arrived_at = self.metadata("_arrived_at");
        let slice = slice_of(baseline, 168);
        let earlier = sql!(
            "{} AND date_bin({}, {}) <= now() - {}",
            within(&arrived_at, baseline + window, slice),
            Sql::interval(slice),
            arrived_at,
            Sql::interval(window + slice)
        );
        let sides = [
            (sql!("count(*) AS recent, 0 AS earlier"), within(&arrived_at, window, slice_of(window, 60))),
            (sql!("0 AS recent, count(*) AS earlier"), earlier),
        ];
        let messages = self.all_messages();
        let sides = sides.map(|(counts, during)| {
            sql!("SELECT {} AS category, {}\nFROM {}\nWHERE {}\nGROUP BY 1", category, counts, messages, during)
        });
        let counts = sql!(
            "SELECT sum(recent) AS recent, sum(earlier) AS earlier\nFROM {}\nGROUP BY category",
            Sql::union_all(sides.into()).subquery()
        );
        let counts = self.step(&compiled, "/categories", counts, &rule.place).reference();
        let shares = sql!(
            "SELECT greatest(CAST(recent AS DOUBLE) / all_recent, 1e-4) AS p, greatest(CAST(earlier AS DOUBLE) / all_earlier, 1e-4) AS q\n\
             FROM {0} CROSS JOIN (SELECT sum(recent) AS all_recent, sum(earlier) AS all_earlier FROM {0}) AS totals\n\
             WHERE all_recent >= {1} AND all_earlier >= {1}",
            counts,
            Sql::number(min_rows.unwrap_or(DISTRIBUTION_ROWS).max(1)),
        );
        let shift = sql!("SELECT sum((p - q) * ln(p / q)) AS psi\nFROM {}", shares.subquery());
        let shift = self.step(&compiled, "/shift", shift, &rule.place).reference();
        let limit = sql!("CAST({} AS DOUBLE)", Sql::text(&max_psi.to_string()));
        let needs = Sql::number(baseline.as_secs());
        let objective =
            sql!("psi AS value, coalesce(psi <= {}, TRUE) AS met, {} AS needs_seconds\nFROM {}", limit, needs, shift);
        let violations = [sql!("shown('psi', round(psi, 3))"), sql!("{}\nWHERE psi > {}", shift, limit), objective];
        self.add_current_rule(compiled, violations, Measure::Shift, max_psi, &rule.place).whole_window = Some(window);
    }
}
