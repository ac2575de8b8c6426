//! Service levels.

use std::time::Duration;

use super::rule::{ALERTING_KEYS, alerting, sql};
use super::set_some;
use crate::read::expect::one_or_many;
use crate::read::value::parse_time;
use crate::read::{Node, Reading};
use crate::{Alerting, Contract, Freshness, Latency, Rule, RuleKind, Share, Stated, Volume};

const KEYS: &[&str] =
    &["freshness", "completeness", "latency", "volume", "uniqueness", "validity", "accuracy", "window"];
const FRESHNESS_KEYS: &[&str] = &["max", "by", "timezone"];
const LATENCY_KEYS: &[&str] = &["max", "target"];
const VOLUME_KEYS: &[&str] = &["min", "max", "per", "within", "baseline"];
const SHARE_KEYS: &[&str] = &["target"];

const DAY: Duration = Duration::from_hours(24);

pub(super) fn read(contract: &mut Contract, node: Option<&Node>, reading: &mut Reading<'_>) {
    let Some(node) = reading.map(node, "`sla`", KEYS) else { return };
    let sla = &mut contract.sla;
    set_some(&mut sla.window, reading.period(node.get("window")));
    set_some(&mut sla.freshness, stated(node, "freshness", FRESHNESS_KEYS, reading, freshness));
    set_some(&mut sla.latency, stated(node, "latency", LATENCY_KEYS, reading, latency));
    set_some(&mut sla.volume, stated(node, "volume", VOLUME_KEYS, reading, volume));
    let shares =
        [("completeness", &mut sla.completeness), ("uniqueness", &mut sla.uniqueness), ("validity", &mut sla.validity)];
    for (key, value) in shares {
        set_some(value, stated(node, key, SHARE_KEYS, reading, share));
    }
    for (index, item) in one_or_many(node.get("accuracy")).iter().enumerate() {
        if let Some(check) = sql(item, reading) {
            let kind = RuleKind::Check { check, filter: None, by: Vec::new(), window: None, min_rows: None };
            contract.rules.push(Rule::new(format!("accuracy_{}", index + 1), kind, &item.place));
        }
    }
}

/// A level alone, or a map of its own keys and those of any objective.
fn stated<T>(
    sla: &Node,
    key: &str,
    keys: &[&str],
    reading: &mut Reading<'_>,
    level: fn(&Node, &mut Alerting, &mut Reading<'_>) -> Option<T>,
) -> Option<Stated<T>> {
    let node = sla.get(key)?;
    if node.is_map() {
        reading.map(node, &format!("`{key}`"), &[keys, ALERTING_KEYS].concat());
    }
    if node.has("target") && node.has("threshold") {
        reading.error(node.place_of("threshold"), "`threshold` and `target` say the same", "keep one");
    }
    let mut alerting = alerting(node, reading);
    let level = level(node, &mut alerting, reading)?;
    Some(Stated { level, alerting, place: sla.place_of(key).clone() })
}

/// The value of the one key that may be written in place of its map.
fn main_value<'n>(node: &'n Node, key: &str, reading: &mut Reading<'_>) -> Option<&'n Node> {
    if node.is_map() { reading.needed(node, "this service level", key) } else { Some(node) }
}

fn freshness(node: &Node, _: &mut Alerting, reading: &mut Reading<'_>) -> Option<Freshness> {
    let Some(by) = node.get("by") else {
        if node.has("timezone") {
            reading.error(node.place_of("timezone"), "`timezone` goes with `by`", "add `by: \"08:00\"`, or remove it");
        }
        let max = main_value(node, "max", reading);
        return reading.period(max).map(Freshness::Max);
    };
    if node.has("max") {
        reading.error(node.place_of("max"), "freshness is either `max` or `by`", "keep one");
    }
    let timezone = reading.timezone(node.get("timezone")).unwrap_or(chrono_tz::UTC);
    let time =
        reading.scalar(by, "a time of day", "write it as in \"08:00\", and its zone under `timezone`", parse_time)?;
    Some(Freshness::By { time, timezone })
}

fn latency(node: &Node, alerting: &mut Alerting, reading: &mut Reading<'_>) -> Option<Latency> {
    set_some(&mut alerting.threshold, reading.share(node.get("target")));
    let max = main_value(node, "max", reading);
    reading.period(max).map(|max| Latency { max })
}

fn share(node: &Node, alerting: &mut Alerting, reading: &mut Reading<'_>) -> Option<Share> {
    if node.has("threshold") {
        return alerting.threshold.take();
    }
    let target = main_value(node, "target", reading);
    reading.share(target)
}

fn volume(node: &Node, _: &mut Alerting, reading: &mut Reading<'_>) -> Option<Volume> {
    if !["min", "max", "within"].iter().any(|key| node.get(key).is_some()) {
        let hint = "write `{min: 1000, per: 1 hour}`, or `{within: 10%, baseline: 7 days}`";
        reading.error(&node.place, "this volume has no `min`, `max` or `within`", hint);
        return None;
    }
    let min = reading.count(node.get("min"));
    let max = reading.count(node.get("max"));
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        reading.error(node.place_of("min"), "`min` is above `max`", "swap them");
    }
    let days = reading.period(node.get("baseline")).unwrap_or(7 * DAY);
    if !days.as_nanos().is_multiple_of(DAY.as_nanos()) {
        reading.error(node.place_of("baseline"), "a baseline is a number of whole days", "write it as in `7 days`");
    } else if node.has("baseline") && !node.has("within") {
        reading.error(node.place_of("baseline"), "`baseline` goes with `within`", "add `within: 10%`");
    }
    let baseline = reading.share(node.get("within")).map(|within| (within, days));
    Some(Volume { min, max, per: reading.period(node.get("per")), baseline })
}
