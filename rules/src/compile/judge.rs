//! The view that each rule on messages has: a row for each message that breaks it, with that message's metadata.

use std::time::Duration;

use super::{CompiledRule, Compiler};
use crate::Place;
use crate::sql::{Sql, sql};

/// The metadata that every rule's view passes on.
pub(super) const CARRIED: [&str; 10] = [
    "_payload",
    "_topic",
    "_partition",
    "_offset",
    "_key",
    "_event_time",
    "_schema_id",
    "_seq",
    "_batch",
    "_arrived_at",
];
/// How many values a violation of a row rule shows.
const SHOWN_VALUES: usize = 8;

/// The parts of a query for the messages that break a rule.
pub(super) struct Violations {
    pub observed: Sql,
    pub message: Sql,
    /// From `FROM` on.
    pub source: Sql,
    /// How long after its arrival a message is judged.
    pub delay: Option<Duration>,
    /// The version of each message, if they are of several.
    pub version: Option<Sql>,
}

impl Violations {
    pub fn new(observed: Sql, message: Sql, source: Sql) -> Self {
        Self { observed, message, source, delay: None, version: None }
    }
}

/// The values that some expressions have, by name, masked as their sources are.
pub(super) fn shown(values: impl IntoIterator<Item = (String, Sql)>) -> Sql {
    let pairs = Sql::join(
        ", ",
        values.into_iter().take(SHOWN_VALUES).map(|(name, value)| sql!("{}, {}", Sql::text(&name), value)),
    );
    if pairs.piece().is_empty() { Sql::optional_text(None) } else { sql!("shown({})", pairs) }
}

impl Compiler<'_> {
    pub(super) fn carried(&self) -> Sql {
        Sql::join(", ", CARRIED.map(|name| self.metadata(name)))
    }

    /// Adds a rule that judges messages, with its view.
    pub(super) fn judge(&mut self, mut rule: CompiledRule, violations: Violations, place: &Place) {
        let arrived_at = self.metadata("_arrived_at");
        let detected_at =
            violations.delay.map_or(arrived_at.clone(), |delay| sql!("{} + {}", arrived_at, Sql::interval(delay)));
        let carried = CARRIED.map(|name| match self.metadata(name) {
            own if own == Sql::name(name) => own,
            renamed => sql!("{} AS {}", renamed, Sql::name(name)),
        });
        let query = sql!(
            "SELECT {} AS rule, {} AS kind, {} AS field, {} AS severity,\n  {} AS observed,\n  {} AS message,\n  {} AS detected_at, {} AS version, {}\nFROM {}",
            Sql::text(&rule.id),
            Sql::text(rule.kind.into()),
            Sql::optional_text(rule.field()),
            Sql::text(rule.severity.name()),
            violations.observed,
            violations.message,
            detected_at,
            violations.version.unwrap_or_else(|| Sql::optional_text(self.contract.version.as_deref())),
            Sql::join(", ", carried),
            violations.source,
        );
        if rule.first_release.is_empty() {
            rule.first_release = violations.source.into_text();
        }
        let view = self.view_of_rule(&rule.id, place, "", query);
        view.identity = Some(rule.identity.clone());
        view.lasting = rule.at_once;
        view.span = violations.delay;
        rule.view = Some(view.name.clone());
        let reference = view.reference();
        if rule.at_once {
            self.at_once.push(reference);
        } else {
            self.late.push(reference);
        }
        self.out.rules.push(rule);
    }
}
