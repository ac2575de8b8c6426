//! Changes to the constraints and the meaning of one field.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use chrono::DateTime;
use serde_json::Value;

use super::change::{ChangeKind, Effect, SubjectChanges};
use super::levels::compare_alerting;
use super::number::Number;

use crate::{Bound, Field, FieldType, NullRate, Share, describe_duration};

/// A list in a message shows no more values than this.
const MAX_LISTED: usize = 10;

pub(super) fn compare(old: &Field, new: &Field, about: &mut SubjectChanges) {
    compare_values(old, new, about);
    compare_bounds(old, new, about);
    compare_keys(old, new, about);
    compare_meaning(old, new, about);
    for (key, before, after) in [("pattern", &old.pattern, &new.pattern), ("format", &old.format, &new.format)] {
        let effect = Effect::of_unordered(before.as_ref(), after.as_ref());
        about.moved(ChangeKind::Constraint, effect, key, before.as_ref(), after.as_ref());
    }
    match (old.unique_items, new.unique_items) {
        (false, true) => about.add(ChangeKind::Constraint, Effect::Narrows, "its items must now differ"),
        (true, false) => about.add(ChangeKind::Constraint, Effect::Widens, "its items may now repeat"),
        _ => {}
    }
    about.described("the description", &old.description, &new.description);
    compare_facts(&old.facts, &new.facts, about);
    let before = old.deprecation_started_at;
    let after = new.deprecation_started_at;
    about.moved(ChangeKind::Other, (before != after).then_some(Effect::Adds), "deprecation_started_at", before, after);
}

pub(super) fn compare_facts(old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>, about: &mut SubjectChanges) {
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        about.described(key, &old.get(key), &new.get(key));
    }
}

/// A value in a form that compares as the field's type does, so that `1.0` is `1`.
#[derive(PartialEq, Eq, Hash)]
enum TypedValue<'a> {
    Number(Number),
    Instant(DateTime<chrono::FixedOffset>),
    Text(&'a str),
}

impl<'a> TypedValue<'a> {
    fn new(field: &Field, text: &'a str) -> Self {
        match field.kind {
            _ if field.kind.is_number() => Number::parse(text).map(Self::Number),
            FieldType::Timestamp => DateTime::parse_from_rfc3339(text).ok().map(Self::Instant),
            _ => None,
        }
        .unwrap_or(Self::Text(text))
    }

    fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.compare(b)),
            (Self::Instant(a), Self::Instant(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

/// The values that `others` lacks, as words.
fn lacking(field: &Field, values: &[String], others: &[String]) -> Option<String> {
    let others: HashSet<_> = others.iter().map(|value| TypedValue::new(field, value)).collect();
    let lacked: Vec<_> = values.iter().filter(|value| !others.contains(&TypedValue::new(field, value))).collect();
    let listed = lacked.iter().take(MAX_LISTED).map(|value| value.as_str()).collect::<Vec<_>>().join(", ");
    match lacked.len() {
        0 => None,
        1..=MAX_LISTED => Some(listed),
        count => Some(format!("{listed} and {} more", count - MAX_LISTED)),
    }
}

fn compare_values(old: &Field, new: &Field, about: &mut SubjectChanges) {
    let mut list = |effect, words: &str, values: &[String], others: &[String]| {
        if let Some(lacked) = lacking(new, values, others) {
            about.add(ChangeKind::Enum, effect, format!("{words} {lacked}"));
        }
    };
    list(Effect::Narrows, "it now forbids", &new.forbidden, &old.forbidden);
    list(Effect::Widens, "it no longer forbids", &old.forbidden, &new.forbidden);
    match (&old.allowed, &new.allowed) {
        (Some(before), Some(after)) => {
            list(Effect::Narrows, "the enum lost", before, after);
            list(Effect::Widens, "the enum gained", after, before);
        }
        (None, Some(after)) => list(Effect::Narrows, "it is now an enum of", after, &[]),
        (Some(before), None) => list(Effect::Widens, "it is no longer an enum of", before, &[]),
        (None, None) => {}
    }
}

/// The effect of moving a limit, where `tightness` tells how the new one compares with the old.
fn moved_limit<T>(old: Option<T>, new: Option<T>, tightness: impl Fn(T, T) -> Option<Ordering>) -> Option<Effect> {
    match (old, new) {
        (Some(old), Some(new)) => {
            let order = tightness(old, new);
            Effect::of(order.is_none_or(Ordering::is_gt), order.is_none_or(Ordering::is_lt))
        }
        (old, new) => Effect::of(new.is_some(), old.is_some()),
    }
}

fn compare_bounds(old: &Field, new: &Field, about: &mut SubjectChanges) {
    let shown = |bound: &Option<Bound>| {
        bound.as_ref().map(|bound| format!("{}{}", bound.value, if bound.exclusive { " (exclusive)" } else { "" }))
    };
    for (key, before, after) in [("minimum", &old.minimum, &new.minimum), ("maximum", &old.maximum, &new.maximum)] {
        let effect = moved_limit(before.as_ref(), after.as_ref(), |before, after| {
            let order = TypedValue::new(new, &after.value).order(&TypedValue::new(old, &before.value))?;
            Some(if key == "minimum" { order } else { order.reverse() }.then(after.exclusive.cmp(&before.exclusive)))
        });
        about.moved(ChangeKind::Constraint, effect, key, shown(before), shown(after));
    }
    let before = old.min_length.unwrap_or(0);
    let after = new.min_length.unwrap_or(0);
    let effect = Effect::of(after > before, after < before);
    about.moved(ChangeKind::Constraint, effect, "minimum length", old.min_length, new.min_length);
    let effect = moved_limit(old.max_length, new.max_length, |before, after| Some(before.cmp(&after)));
    about.moved(ChangeKind::Constraint, effect, "maximum length", old.max_length, new.max_length);

    let effect = moved_limit(old.multiple_of.as_deref(), new.multiple_of.as_deref(), |before, after| {
        let before = Number::parse(before)?;
        let after = Number::parse(after)?;
        (after.is_multiple_of(&before) || before.is_multiple_of(&after)).then(|| after.compare(&before))
    });
    about.moved(ChangeKind::Constraint, effect, "multiple_of", old.multiple_of.clone(), new.multiple_of.clone());

    let effect = moved_limit(old.max_null_rate, new.max_null_rate, |before, after| match (before, after) {
        (NullRate::AtMost(before), NullRate::AtMost(after)) => Some(before.cmp(&after)),
        (NullRate::Learned(before), NullRate::Learned(after)) => Some(after.cmp(&before)),
        _ => None,
    });
    let effect = effect.map(|effect| if effect == Effect::Narrows { Effect::Adds } else { Effect::Withdraws });
    about.moved(ChangeKind::ServiceLevel, effect, "max_null_rate", old.max_null_rate, new.max_null_rate);
    if old.max_null_rate.is_some() && new.max_null_rate.is_some() {
        let [before, after] = [old, new].map(|field| field.null_rate_keys.as_deref().cloned().unwrap_or_default());
        compare_alerting(&before, &after, Share::ALL, about);
    }
}

fn compare_keys(old: &Field, new: &Field, about: &mut SubjectChanges) {
    let effect = moved_limit(old.unique, new.unique, |before, after| Some(after.cmp(&before)));
    let effect = effect.map(|effect| if effect == Effect::Widens { Effect::Withdraws } else { effect });
    let within = |field: &Field| field.unique.map(|within| format!("within {}", describe_duration(within)));
    about.moved(ChangeKind::Key, effect, "uniqueness", within(old), within(new));

    let before = old.references.as_ref();
    let after = new.references.as_ref();
    let effect = moved_limit(before, after, |a, b| (a.target == b.target).then(|| a.grace.cmp(&b.grace)));
    let effect = effect.map(|effect| if after.is_none() { Effect::Withdraws } else { effect });
    let shown = |to: &crate::Reference| format!("{} (grace {})", to.target, describe_duration(to.grace));
    about.moved(ChangeKind::Key, effect, "the reference", before.map(shown), after.map(shown));
}

/// What a value stands for, which can change while every message stays valid.
fn compare_meaning(old: &Field, new: &Field, about: &mut SubjectChanges) {
    let effect = match (&old.unit, &new.unit) {
        (before, after) if before == after => None,
        (Some(_), Some(_)) => Some(Effect::Replaces),
        (Some(_), None) => Some(Effect::Withdraws),
        (None, _) => Some(Effect::Describes),
    };
    about.moved(ChangeKind::Unit, effect, "the unit", old.unit.clone(), new.unit.clone());

    let mut replaced = |kind, key: &str, before: &str, after: &str| {
        about.moved(kind, (before != after).then_some(Effect::Replaces), key, Some(before), Some(after));
    };
    replaced(ChangeKind::Type, "the encoding", old.encoding.name(), new.encoding.name());
    let zone = |field: &Field| field.timezone.unwrap_or(chrono_tz::UTC).name().trim_start_matches("Etc/");
    replaced(ChangeKind::Unit, "the time zone", zone(old), zone(new));

    match (old.pii, new.pii) {
        (true, false) => {
            about.add(ChangeKind::Other, Effect::Withdraws, "it is no longer PII, so its values will be shown")
        }
        (false, true) => about.add(ChangeKind::Other, Effect::Adds, "it is now PII, so its values will be masked"),
        _ => {}
    }
}
