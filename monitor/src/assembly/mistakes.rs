//! What planning finds wrong with a contract, as mistakes in the user's files.

use std::sync::Arc;

use stipule_decode::Limits;
use stipule_decode::text::Pattern;
use stipule_engine::{Name, Snapshot, SqlError, SqlErrorKind};
use stipule_rules::{Level, Mistake, Place};

use crate::contracts::{Definitions, LoadedContract, checks};

pub fn mistake(place: &Place, subject: &str, error: &SqlError) -> Mistake {
    explained(error, |fault| Mistake::error(place, format!("in {subject}: {fault}")))
}

pub fn explained(error: &SqlError, of_fault: impl FnOnce(&str) -> Mistake) -> Mistake {
    let is_no_condition = error.kind == SqlErrorKind::NotBoolean;
    let fault = if is_no_condition {
        "the check is not true or false"
    } else {
        error.message.lines().next().unwrap_or_default()
    };
    let mistake = of_fault(fault);
    match error.hint.as_deref().or(is_no_condition.then_some("compare it with something, as in `amount > 0`")) {
        Some(hint) => mistake.with_hint(hint),
        None => mistake,
    }
}

/// Warns of users' views and rules whose state has no bound.
pub fn unbounded(definitions: &Definitions, contracts: &[Arc<LoadedContract>], catalog: &Snapshot) -> Vec<Mistake> {
    let views = definitions
        .all_views()
        .map(|view| (Name::new("public", &view.name), format!("the view `{}`", view.name), &view.place));
    let rules =
        contracts.iter().flat_map(|loaded| loaded.contract.rules.iter().map(|rule| (&loaded.contract.name, rule)));
    let rules = rules.map(|(contract, rule)| {
        let part = if matches!(rule.kind, stipule_rules::RuleKind::Query { .. }) { "/rows" } else { "" };
        (checks(&format!("{contract}/{}{part}", rule.name)), format!("the rule `{}`", rule.name), &rule.place)
    });
    let warning = |(name, subject, place): (Name, String, &Place)| {
        let warning = Mistake::warning(
            place,
            format!("the state of {subject} grows without limit: it keeps {}", catalog.find(&name)?.unbounded()?),
        );
        Some(warning.with_hint("expire rows with a condition such as `_arrived_at > now() - INTERVAL '1 day'`; a check with lag() takes `window:`"))
    };
    views.chain(rules).filter_map(warning).collect()
}

/// A consumer's SQL runs elsewhere, perhaps in another dialect, so what is wrong with it stops nothing.
pub fn consumer_mistakes(definitions: &Definitions, catalog: &Arc<Snapshot>) -> Vec<Mistake> {
    let consumers = definitions.contracts.iter().flat_map(|contract| &contract.consumers);
    let refused = consumers.filter_map(|consumer| Some((consumer, catalog.plan(consumer.sql.as_deref()?).err()?)));
    let warning = |(consumer, error): (&stipule_rules::Consumer, SqlError)| {
        let mut warning = mistake(&consumer.place, &format!("the SQL of the consumer `{}`", consumer.name), &error);
        warning.level = Level::Warning;
        warning
    };
    refused.map(warning).collect()
}

pub fn slow_patterns(definitions: &Definitions, limits: &Limits) -> Vec<Mistake> {
    let mut warnings = Vec::new();
    for (path, field) in definitions.contracts.iter().flat_map(|contract| contract.all_fields()) {
        if field.pattern.as_ref().is_some_and(|pattern| Pattern::can_be_slow(pattern, limits)) {
            let message = format!("the pattern of `{path}` can be very slow on values that almost match");
            let hint = "remove its look-around and back-references, or its repetition inside a repetition";
            warnings.push(Mistake::warning(&field.place, message).with_hint(hint));
        }
    }
    warnings
}
