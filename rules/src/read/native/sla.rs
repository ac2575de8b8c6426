//! Service levels.

use std::time::Duration;

use chrono_tz::Tz;

use super::rule::{ALERTING_KEYS, alerting};
use super::{learned, set_some, sql};
use crate::read::expect::one_or_many;
use crate::read::value::parse_time;
use crate::read::{Loader, YamlNode};
use crate::{Alerting, Contract, Freshness, Latency, Rule, RuleKind, Share, Stated, Volume, VolumeBounds};

const KEYS: &[&str] =
    &["freshness", "completeness", "latency", "volume", "uniqueness", "validity", "accuracy", "window", "timezone"];

/// Each of these starts with the key that takes the place of the others.
const FRESHNESS_KEYS: &[&str] = &["learned", "max", "by", "timezone"];
const VOLUME_KEYS: &[&str] = &["learned", "min", "max", "per", "within", "baseline"];

const DAY: Duration = Duration::from_hours(24);

pub(super) fn read(contract: &mut Contract, node: Option<&YamlNode>, loader: &mut Loader) {
    let Some(node) = loader.map(node, "`sla`", KEYS) else { return };
    let sla = &mut contract.sla;
    set_some(&mut sla.window, loader.period(node.get("window")));
    set_some(&mut sla.timezone, loader.timezone(node.get("timezone")));
    let zone = sla.timezone.unwrap_or(chrono_tz::UTC);
    let fresh = stated(node, "freshness", FRESHNESS_KEYS, loader, |node, _, loader| freshness(node, zone, loader));
    set_some(&mut sla.freshness, fresh);
    set_some(&mut sla.latency, stated(node, "latency", &["max", "target"], loader, latency));
    set_some(&mut sla.volume, stated(node, "volume", VOLUME_KEYS, loader, volume));
    let shares =
        [("completeness", &mut sla.completeness), ("uniqueness", &mut sla.uniqueness), ("validity", &mut sla.validity)];
    for (key, value) in shares {
        set_some(value, stated(node, key, &["target"], loader, share));
    }
    for (index, item) in one_or_many(node.get("accuracy")).iter().enumerate() {
        if let Some(check) = sql(Some(item), loader) {
            let kind = RuleKind::Check { check, filter: None, by: Vec::new(), window: None, min_rows: None };
            contract.rules.push(Rule::new(format!("accuracy_{}", index + 1), kind, &item.place));
        }
    }
}

/// A level alone, or a map of its own keys and those of any objective.
fn stated<T>(
    sla: &YamlNode,
    key: &str,
    keys: &[&str],
    loader: &mut Loader,
    level: impl Fn(&YamlNode, &mut Alerting, &mut Loader) -> Option<T>,
) -> Option<Stated<T>> {
    let node = sla.get(key)?;
    if node.is_map() {
        loader.map(node, &format!("`{key}`"), &[keys, ALERTING_KEYS].concat());
    }
    if node.has("target") && node.has("threshold") {
        loader.error(node.place_of("threshold"), "`threshold` and `target` say the same", "keep one");
    }
    let mut alerting = alerting(node, loader);
    let level = level(node, &mut alerting, loader)?;
    Some(Stated { level, alerting, place: sla.place_of(key).clone() })
}

/// The value of the one key that may be written in place of its map.
fn main_value<'n>(node: &'n YamlNode, key: &str, loader: &mut Loader) -> Option<&'n YamlNode> {
    if node.is_map() { loader.needed(node, "this service level", key) } else { Some(node) }
}

fn freshness(node: &YamlNode, zone: Tz, loader: &mut Loader) -> Option<Freshness> {
    if learned::is_learned(node) {
        return Some(Freshness::Learned(learned::sensitivity(node, &FRESHNESS_KEYS[1..], loader)));
    }
    let Some(by) = node.get("by") else {
        if node.has("timezone") {
            loader.error(node.place_of("timezone"), "`timezone` goes with `by`", "add `by: \"08:00\"`, or remove it");
        }
        let max = main_value(node, "max", loader);
        return loader.period(max).map(Freshness::Max);
    };
    if node.has("max") {
        loader.error(node.place_of("max"), "freshness is either `max` or `by`", "keep one");
    }
    let timezone = loader.timezone(node.get("timezone")).unwrap_or(zone);
    let time =
        loader.scalar(by, "a time of day", "write it as in \"08:00\", and its zone under `timezone`", parse_time)?;
    Some(Freshness::By { time, timezone })
}

fn latency(node: &YamlNode, alerting: &mut Alerting, loader: &mut Loader) -> Option<Latency> {
    set_some(&mut alerting.threshold, loader.share(node.get("target")));
    let max = main_value(node, "max", loader);
    loader.period(max).map(|max| Latency { max })
}

fn share(node: &YamlNode, alerting: &mut Alerting, loader: &mut Loader) -> Option<Share> {
    if node.has("threshold") {
        return alerting.threshold.take();
    }
    let target = main_value(node, "target", loader);
    loader.share(target)
}

fn volume(node: &YamlNode, _: &mut Alerting, loader: &mut Loader) -> Option<Volume> {
    if learned::is_learned(node) {
        return Some(Volume::Learned(learned::sensitivity(node, &VOLUME_KEYS[1..], loader)));
    }
    if !["min", "max", "within"].iter().any(|key| node.get(key).is_some()) {
        let hint = "write `learned`, `{min: 1000, per: 1 hour}`, or `{within: 10%, baseline: 7 days}`";
        loader.error(&node.place, "this volume has no `min`, `max` or `within`", hint);
        return None;
    }
    let min = loader.count(node.get("min"));
    let max = loader.count(node.get("max"));
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        loader.error(node.place_of("min"), "`min` is above `max`", "swap them");
    }
    let days = loader.period(node.get("baseline")).unwrap_or(7 * DAY);
    if !days.as_nanos().is_multiple_of(DAY.as_nanos()) {
        loader.error(node.place_of("baseline"), "a baseline is a number of whole days", "write it as in `7 days`");
    } else if node.has("baseline") && !node.has("within") {
        loader.error(node.place_of("baseline"), "`baseline` goes with `within`", "add `within: 10%`");
    }
    let baseline = loader.share(node.get("within")).map(|within| (within, days));
    Some(Volume::Bounds(VolumeBounds { min, max, per: loader.period(node.get("per")), baseline }))
}
