//! The ways to say that a limit is learned.

use std::time::Duration;

use super::sql;
use crate::read::{Loader, YamlNode};
use crate::{LearnedRule, Learning, Sensitivity};

/// Whether it is `learned`, or a map with that key.
pub(super) fn is_learned(node: &YamlNode) -> bool {
    node.text() == Some("learned") || node.entry("learned").is_some()
}

/// Of `learned`, `{learned: true}` or `{learned: {sensitivity: high}}`. None of the `stated` keys may stand beside it.
pub(super) fn sensitivity(node: &YamlNode, stated: &[&str], loader: &mut Loader) -> Sensitivity {
    for key in stated.iter().filter(|key| node.has(key)) {
        loader.error(node.place_of(key), format!("`{key}` does not go with `learned`"), "keep one");
    }
    let options = node.get("learned").filter(|options| options.text() != Some("true"));
    let options = loader.map(options, "`learned`", &["sensitivity"]);
    loader.variant(options.and_then(|options| options.get("sensitivity")), "a sensitivity").unwrap_or_default()
}

pub(super) fn rule(node: &YamlNode, loader: &mut Loader) -> Option<LearnedRule> {
    let window = loader.period(node.get("window"));
    let divides = |part: Duration, whole: Duration| whole.as_nanos().is_multiple_of(part.as_nanos());
    if window.is_some_and(|window| !divides(Learning::SLOT, window) || !divides(window, Duration::from_hours(24))) {
        let message = "the window of a learned rule is a multiple of 5 minutes that divides a day";
        loader.error(node.place_of("window"), message, "use `15 minutes`, `1 hour`, `6 hours` or `1 day`");
        return None;
    }
    Some(LearnedRule {
        filter: sql(node.get("where"), loader),
        by: loader.texts(node.get("by")),
        window,
        min_rows: loader.count(node.get("min_rows")),
        sensitivity: loader.variant(node.get("sensitivity"), "a sensitivity").unwrap_or_default(),
        aggregate: sql(node.get("learned"), loader)?,
    })
}
