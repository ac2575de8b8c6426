//! The deprecation policy: which breaking changes must have been announced, and for how long.

use std::time::Duration;

use chrono::{Days, NaiveDate};

use super::change::{Change, ChangeKind};
use crate::model::pii::is_within;
use crate::{Contract, Field, describe_duration};

/// The word by which an entry of `breaking_changes`, such as "type narrowing", names a kind. The first match counts.
const WORDS: [(&str, ChangeKind); 17] = [
    ("enum", ChangeKind::Enum),
    ("null", ChangeKind::Nullability),
    ("required", ChangeKind::Nullability),
    ("type", ChangeKind::Type),
    ("constraint", ChangeKind::Constraint),
    ("range", ChangeKind::Constraint),
    ("rule", ChangeKind::Constraint),
    ("unit", ChangeKind::Unit),
    ("key", ChangeKind::Key),
    ("sla", ChangeKind::ServiceLevel),
    ("slo", ChangeKind::ServiceLevel),
    ("service", ChangeKind::ServiceLevel),
    ("drop", ChangeKind::Removal),
    ("remov", ChangeKind::Removal),
    ("delet", ChangeKind::Removal),
    ("renam", ChangeKind::Removal),
    ("column", ChangeKind::Removal),
];

pub(super) struct Policy<'a> {
    old: &'a Contract,
    /// None if neither version has a policy.
    notice_days: Option<u32>,
    /// Each entry of `breaking_changes` with the kind that it names.
    listed: Vec<(&'a str, Option<ChangeKind>)>,
    today: NaiveDate,
}

impl<'a> Policy<'a> {
    /// The stricter of the two versions' policies, so that a change cannot shorten its own notice.
    pub fn new(old: &'a Contract, new: Option<&'a Contract>, today: NaiveDate) -> Self {
        let policies = || old.deprecation.iter().chain(new.and_then(|new| new.deprecation.as_ref()));
        let listed = policies().flat_map(|policy| &policy.breaking_changes).map(|entry| {
            let lower = entry.to_lowercase();
            let names = |word: &str| lower.split(|c: char| !c.is_alphabetic()).any(|part| part.starts_with(word));
            (entry.as_str(), WORDS.iter().find(|(word, _)| names(word)).map(|(_, kind)| *kind))
        });
        // A contract that is gone has no version to raise, so it must at least have been deprecated.
        let notice_days = policies().map(|policy| policy.notice_period_days).max().or(new.is_none().then_some(0));
        Self { old, notice_days, listed: listed.collect(), today }
    }

    /// Why a breaking change may not be made today. Only a date in the old version has been notice to anyone.
    pub fn objection(&self, change: &Change, old_fields: &[(String, &Field)]) -> Option<String> {
        let days = self.notice_days?;
        let period = describe_duration(Duration::from_hours(24 * u64::from(days)));
        let mut why = String::new();
        if change.kind != ChangeKind::Removal && !self.listed.iter().any(|(_, kind)| *kind == Some(change.kind)) {
            let (entry, _) = self.listed.iter().find(|(_, kind)| kind.is_none())?;
            why = format!(" (`{entry}` under `breaking_changes` is not understood, so it covers every change)");
        }
        let holders = old_fields.iter().filter(|(path, _)| is_within(&change.subject, path));
        let dates = holders.filter_map(|(_, field)| field.deprecation_started_at);
        let Some(started) = dates.chain(self.old.deprecation_started_at).min() else {
            let wait = if days == 0 { "first".to_owned() } else { format!("{period} before") };
            return Some(format!("it needs notice: release a version with `deprecation_started_at` {wait}{why}"));
        };
        let ends = started.checked_add_days(Days::new(days.into())).unwrap_or(NaiveDate::MAX);
        (self.today < ends).then(|| format!("its notice of {period} began on {started} and ends on {ends}{why}"))
    }
}
