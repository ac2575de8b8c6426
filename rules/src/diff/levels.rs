//! Changes to service levels, and to the thresholds of objectives.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use super::change::{ChangeKind, Changes, Effect, SubjectChanges};
use super::number::Number;
use crate::{Alerting, Contract, Freshness, Latency, Place, Share, Stated, Volume, describe_duration};

pub(super) fn compare_alerting(old: &Alerting, new: &Alerting, usual: Share, about: &mut SubjectChanges) {
    let before = old.threshold.unwrap_or(usual);
    let after = new.threshold.unwrap_or(usual);
    level(about, "the threshold", Some(before), Some(after), after < before);
    let rest = |alerting: &Alerting| Alerting {
        threshold: None,
        during: Vec::new(),
        except: Vec::new(),
        min_rows: None,
        ..alerting.clone()
    };
    about.described("how it alerts", &rest(old), &rest(new));
}

/// A promise that is gone is weaker, and a new one is not.
pub(super) fn level<T: Display + PartialEq>(
    about: &mut SubjectChanges,
    name: &str,
    old: Option<T>,
    new: Option<T>,
    weaker: bool,
) {
    match (old, new) {
        (Some(old), Some(new)) if weaker => {
            about.add(ChangeKind::ServiceLevel, Effect::Withdraws, format!("{name} weakened from {old} to {new}"));
        }
        (old, new) => {
            let effect = (old != new).then_some(if new.is_none() { Effect::Withdraws } else { Effect::Adds });
            about.moved(ChangeKind::ServiceLevel, effect, name, old, new);
        }
    }
}

struct LevelComparer<'a> {
    changes: &'a mut Changes,
    place: &'a Place,
}

impl LevelComparer<'_> {
    fn compare<T>(
        &mut self,
        slo: &str,
        (old, new): (&Option<Stated<T>>, &Option<Stated<T>>),
        shown: impl Fn(&T) -> String,
        weaker: impl Fn(&T, &T) -> bool,
    ) {
        let old = old.as_ref();
        let new = new.as_ref();
        let about = &mut self.changes.about(slo, new.map_or(self.place, |new| &new.place));
        let is_weaker = old.zip(new).is_some_and(|(old, new)| weaker(&old.level, &new.level));
        level(about, "the promise", old.map(|old| shown(&old.level)), new.map(|new| shown(&new.level)), is_weaker);
        if let Some((old, new)) = old.zip(new) {
            compare_alerting(&old.alerting, &new.alerting, usual_threshold(slo), about);
        }
    }
}

fn usual_threshold(slo: &str) -> Share {
    if slo == "sla.latency" { Latency::USUAL_THRESHOLD } else { Share::ALL }
}

pub(super) fn compare(old: &Contract, new: &Contract, changes: &mut Changes) {
    compare_overrides(old, new, changes);
    let before = &old.sla;
    let after = &new.sla;
    let mut levels = LevelComparer { changes, place: &new.place };
    levels.compare("sla.freshness", (&before.freshness, &after.freshness), Freshness::to_string, |old, new| {
        match (old, new) {
            (Freshness::Max(old), Freshness::Max(new)) => new > old,
            (Freshness::By { time, timezone }, Freshness::By { time: new, timezone: zone }) => {
                new > time || zone != timezone
            }
            (Freshness::Learned(old), Freshness::Learned(new)) => new < old,
            _ => true,
        }
    });
    let latencies = (&before.latency, &after.latency);
    levels.compare("sla.latency", latencies, |one| describe_duration(one.max), |old, new| new.max > old.max);
    let windowed = |contract: &Contract| {
        let mut volume = contract.sla.volume.clone();
        if let Some(Stated { level: Volume::Bounds(bounds), .. }) = &mut volume {
            bounds.per.get_or_insert(contract.window());
        }
        volume
    };
    levels.compare("sla.volume", (&windowed(old), &windowed(new)), Volume::to_string, is_weaker_volume);
    for (slo, shares) in [
        ("sla.completeness", (&before.completeness, &after.completeness)),
        ("sla.uniqueness", (&before.uniqueness, &after.uniqueness)),
        ("sla.validity", (&before.validity, &after.validity)),
    ] {
        levels.compare(slo, shares, Share::to_string, |old, new| new < old);
    }
    let effect = (old.window() != new.window()).then_some(Effect::Adds);
    let before = describe_duration(old.window());
    let after = describe_duration(new.window());
    changes.about("sla.window", &new.place).moved(ChangeKind::ServiceLevel, effect, "it", Some(before), Some(after));
}

/// The new promise must hold in each of the old one's windows, however messages fall within its own.
fn is_weaker_volume(old: &Volume, new: &Volume) -> bool {
    let (old, new) = match (old, new) {
        (Volume::Bounds(old), Volume::Bounds(new)) => (old, new),
        (Volume::Learned(old), Volume::Learned(new)) => return new < old,
        _ => return true,
    };
    let nanos = |per: Option<Duration>| per.unwrap_or_default().as_nanos().max(1);
    let inside = nanos(old.per) / nanos(new.per);
    let around = nanos(old.per).div_ceil(nanos(new.per));
    old.min.is_some_and(|min| u128::from(new.min.unwrap_or(0)) * inside < min.into())
        || old.max.is_some_and(|max| new.max.is_none_or(|new| u128::from(new) * around > max.into()))
        || old.baseline.is_some_and(|(within, _)| new.baseline.is_none_or(|(new, _)| new > within))
}

fn compare_overrides(old: &Contract, new: &Contract, changes: &mut Changes) {
    let of = |contract: &Contract, slo: &str| {
        let found = contract.overrides.iter().find(|(id, ..)| id == slo);
        found.map(|(_, alerting, _)| alerting.clone()).unwrap_or_default()
    };
    let mut seen = HashSet::new();
    let in_new = new.overrides.iter().map(|(slo, _, place)| (slo, place));
    for (slo, place) in in_new.chain(old.overrides.iter().map(|(slo, ..)| (slo, &new.place))) {
        if seen.insert(slo) {
            compare_alerting(&of(old, slo), &of(new, slo), usual_threshold(slo), &mut changes.about(slo, place));
        }
    }
}

/// Whether a figure that is not enforced is known to promise at least as much as before.
pub(super) fn is_stronger(slo: &str, old: &str, new: &str) -> bool {
    let split = |figure: &str| {
        let (number, unit) =
            figure.split_at(figure.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(figure.len()));
        Some((Number::parse(number)?, unit.trim().to_owned()))
    };
    let Some(((before, unit), (after, same_unit))) = split(old).zip(split(new)) else { return old == new };
    let order = after.compare(&before);
    let more_is_better = matches!(slo.to_lowercase().as_str(), "sla.availability" | "sla.av" | "sla.retention");
    let less_is_better = slo.to_lowercase().starts_with("sla.timeto");
    unit == same_unit && (order.is_eq() || order.is_gt() && more_is_better || order.is_lt() && less_is_better)
}
