//! `unique`: values that must not repeat from one message to another.

use std::time::Duration;

use super::Compiler;
use super::judge::{Violations, shown};
use super::sql::{Sql, sql};
use crate::{Alerting, Envelope, Place, describe_duration};

impl Compiler<'_> {
    pub(super) fn unique(&mut self, id: &str, paths: &[String], within: Duration, alerting: &Alerting, place: &Place) {
        let names = paths.join(", ");
        let mut rule = self.new_rule(id, "unique", paths.to_vec(), format!("{names} does not repeat"), alerting);
        let Some(keys) = paths.iter().map(|path| self.column(path)).collect::<Option<Vec<_>>>() else {
            return self.skip(
                rule,
                "a value inside an array or map cannot be unique across messages; `unique_items` holds within one",
            );
        };
        let observed =
            if let [key] = &keys[..] { sql!("shown({})", key) } else { shown(paths.iter().cloned().zip(keys.clone())) };
        if self.contract.source.envelope != Envelope::None {
            return self.unique_rows(rule, &keys, observed, place);
        }
        let arrived_at = self.metadata("_arrived_at");
        let (repeats, message) = match self.horizon.whole_input {
            true => (sql!("_seen_at IS NOT NULL"), format!("{names} was seen before")),
            false => (
                sql!("_seen_at > {} - {}", arrived_at, Sql::interval(within)),
                format!("{names} was seen within the {} before", describe_duration(within)),
            ),
        };
        let present = keys.iter().map(|key| sql!("{} IS NOT NULL", key));
        let lagged = sql!(
            "SELECT *, lag({}) OVER (PARTITION BY {} ORDER BY {}) AS _seen_at\nFROM {}",
            arrived_at,
            Sql::join(", ", keys.clone()),
            self.metadata("_seq"),
            self.messages()
        );
        let source = sql!("{}{}", lagged.subquery(), Sql::filter([repeats].into_iter().chain(present)));
        rule.promise +=
            &if self.horizon.whole_input { String::new() } else { format!(" within {}", describe_duration(within)) };
        self.judge(rule, Violations::new(observed, Sql::text(&message), source), place);
    }
}
