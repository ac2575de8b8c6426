//! Comparing two versions of a contract: what changed, whom it hurts, and whether it may be merged.
//!
//! What cannot be shown to be safe is breaking.

mod change;
mod constraint;
mod field;
mod format;
mod levels;
mod notice;
mod number;
mod promise;
mod schedule;
mod version;

use std::path::Path;

use chrono::NaiveDate;

pub use change::{Change, ChangeClass};
use change::{ChangeKind, Changes, Effect};
pub use version::Bump;
pub(crate) use version::numbers as version_numbers;

use crate::{Compatibility, Consumer, Contract, Place, paths_overlap};

/// How one contract differs between two sets of files.
#[derive(Clone, Debug)]
pub struct Comparison<'a> {
    /// None if the contract is new.
    pub old: Option<&'a Contract>,
    /// None if the contract is gone.
    pub new: Option<&'a Contract>,
    /// All that either version promises, so that a change cannot excuse itself.
    pub compatibility: Compatibility,
    /// The gravest first.
    pub changes: Vec<Change>,
}

/// Pairs the contracts by name and compares each pair. A lone contract on each side is a pair whatever its name.
/// `compatibility` takes the place of the contracts' own, and notice is counted up to `today`.
pub fn compare<'a>(
    old: &'a [Contract],
    new: &'a [Contract],
    compatibility: Option<Compatibility>,
    today: NaiveDate,
) -> Vec<Comparison<'a>> {
    pairs(old, new).into_iter().map(|(old, new)| compare_pair(old, new, compatibility, today)).collect()
}

/// Where several versions are loaded at once, one that has no twin on the other side meets the newest there.
fn pairs<'a>(old: &'a [Contract], new: &'a [Contract]) -> Vec<(Option<&'a Contract>, Option<&'a Contract>)> {
    if let ([old], [new]) = (old, new) {
        return vec![(Some(old), Some(new))];
    }
    let counterpart = |contract: &Contract, side: &'a [Contract]| {
        let namesakes = side.iter().filter(|other| other.name == contract.name);
        namesakes.max_by_key(|other| (other.version == contract.version, version::numbers(other.version.as_deref())))
    };
    let mut pairs: Vec<_> = old.iter().map(|contract| (Some(contract), counterpart(contract, new))).collect();
    for contract in new {
        if !pairs.iter().any(|(_, paired)| paired.is_some_and(|paired| std::ptr::eq(paired, contract))) {
            pairs.push((counterpart(contract, old), Some(contract)));
        }
    }
    pairs
}

fn compare_pair<'a>(
    old: Option<&'a Contract>,
    new: Option<&'a Contract>,
    compatibility: Option<Compatibility>,
    today: NaiveDate,
) -> Comparison<'a> {
    let promised = old.iter().chain(&new).map(|contract| contract.compatibility).reduce(both_promises);
    let compatibility = compatibility.or(promised).unwrap_or_default();
    let mut changes = Changes { compatibility, found: Vec::new() };
    match (old, new) {
        (Some(old), Some(new)) => {
            compare_identity(old, new, &mut changes);
            field::compare(old, new, &mut changes);
            promise::compare(old, new, &mut changes);
            format::compare(old, new, &mut changes);
        }
        (Some(old), None) => {
            changes.about(&old.name, &old.place).add(
                ChangeKind::Removal,
                Effect::Withdraws,
                "the contract was removed",
            );
        }
        (None, Some(new)) => {
            changes.about(&new.name, &new.place).add(ChangeKind::Other, Effect::Adds, "the contract is new")
        }
        (None, None) => {}
    }
    let mut changes = changes.found;
    if let Some(old) = old {
        let policy = notice::Policy::new(old, new, today);
        let fields = old.all_fields();
        for change in changes.iter_mut().filter(|change| change.class == ChangeClass::Breaking) {
            change.lacks_notice = policy.objection(change, &fields);
            let of_field = old.field(&change.subject).is_some();
            let hurt = |consumer: &&Consumer| change.hurts_readers && (!of_field || reads(consumer, &change.subject));
            change.consumers = old.consumers.iter().filter(hurt).map(|consumer| consumer.name.clone()).collect();
        }
    }
    changes.sort_by_key(|change| std::cmp::Reverse(change.class));
    Comparison { old, new, compatibility, changes }
}

fn both_promises(old: Compatibility, new: Compatibility) -> Compatibility {
    match (old, new) {
        (Compatibility::None, other) | (other, Compatibility::None) => other,
        _ if old == new => old,
        _ => Compatibility::Full,
    }
}

/// A consumer's SQL is taken to read each field whose outermost name it holds as a word.
fn reads(consumer: &Consumer, path: &str) -> bool {
    let column = path.split(['.', '[']).next().unwrap_or(path);
    let names_it =
        |sql: &str| sql.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(column));
    consumer.fields.iter().any(|field| paths_overlap(path, field))
        || consumer.sql.as_deref().map_or(consumer.fields.is_empty(), names_it)
}

fn compare_identity(old: &Contract, new: &Contract, changes: &mut Changes) {
    // A schema with no name of its own is named after its file, and `diff v1.json v2.json` renames nothing.
    let after_file = |contract: &Contract| {
        let file = Path::new(&*contract.place.file).file_name().unwrap_or_default().to_string_lossy();
        contract.origin != crate::Origin::Fields && file.starts_with(&contract.name)
    };
    let mut moved = |key: &str, before: &str, after: &str| {
        let effect = Effect::of_unordered(Some(before), Some(after));
        changes.about(key, &new.place).moved(ChangeKind::Other, effect, key, Some(before), Some(after));
    };
    if !(after_file(old) && after_file(new)) {
        moved("name", &old.name, &new.name);
    }
    if old.source.topic.is_some() || new.source.topic.is_some() {
        moved("topic", old.topic(), new.topic());
    }
}

impl<'a> Comparison<'a> {
    /// The new version, or the old one if the contract is gone.
    pub fn contract(&self) -> &'a Contract {
        self.new.or(self.old).expect("a comparison has at least one side")
    }

    /// Records that a consumer's SQL cannot be planned against the new version.
    pub fn add_failing_consumer(&mut self, name: &str, error: &str, place: &Place) {
        let mut changes = Changes { compatibility: self.compatibility, found: Vec::new() };
        let message = format!("its SQL would fail: {error}");
        changes.about(&format!("consumer {name}"), place).add(ChangeKind::Other, Effect::Withdraws, message);
        let end = self.changes.partition_point(|change| change.class == ChangeClass::Breaking);
        self.changes.splice(end..end, changes.found);
    }

    /// The part of the version that must rise; none if nothing changed, or if there are not two versions.
    pub fn bump(&self) -> Option<Bump> {
        self.old.and(self.new)?;
        self.changes.first().map(|change| match change.class {
            ChangeClass::Breaking => Bump::Major,
            ChangeClass::Additive => Bump::Minor,
            ChangeClass::Cosmetic => Bump::Patch,
        })
    }

    /// The least version that makes the bump, if the new version falls short of it and the old one is a number.
    pub fn version_due(&self) -> Option<String> {
        let old = self.old?.version.as_deref()?;
        let new = self.new?.version.as_deref();
        let bump = self.bump()?;
        if version::risen(Some(old), new) >= Some(bump) { None } else { version::raised(old, bump) }
    }

    /// Why the change must not be merged; none if it may.
    pub fn refusal(&self) -> Option<&'static str> {
        if self.compatibility == Compatibility::None || self.changes.first()?.class != ChangeClass::Breaking {
            return None;
        }
        let versions = self.old.zip(self.new).map(|(old, new)| (old.version.as_deref(), new.version.as_deref()));
        let major_rose = versions.is_none_or(|(old, new)| version::risen(old, new) == Some(Bump::Major));
        match (major_rose, self.changes.iter().all(|change| change.lacks_notice.is_none())) {
            (true, true) => None,
            (true, false) => Some("the deprecation policy is not met"),
            (false, true) => Some("a breaking change needs a new major version"),
            (false, false) => {
                Some("a breaking change needs a new major version, and the deprecation policy is not met")
            }
        }
    }
}
