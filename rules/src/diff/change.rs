//! One difference between two versions of a contract, and whom it hurts.

use std::fmt::Display;

use serde::Serialize;

use crate::{Compatibility, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeClass {
    /// No message is judged differently, and no promise moves.
    Cosmetic,
    /// It keeps what the contract's `compatibility` promises.
    Additive,
    Breaking,
}

impl ChangeClass {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One difference between two versions.
#[derive(Clone, Debug)]
pub struct Change {
    pub class: ChangeClass,
    /// The path of a field, the id of an objective or a key of the contract.
    pub subject: String,
    pub message: String,
    /// Those who rely on the old version may get what they do not expect.
    pub hurts_readers: bool,
    /// Messages that keep the old version may break the new one.
    pub hurts_writers: bool,
    /// The declared consumers that read what a breaking change is about.
    pub consumers: Vec<String>,
    /// Why the deprecation policy does not allow it yet.
    pub lacks_notice: Option<String>,
    /// In the new version, unless the whole contract is gone.
    pub place: Place,
    pub(super) kind: ChangeKind,
}

/// What a change does, from which its class follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Fewer messages are valid.
    Narrows,
    /// More messages are valid.
    Widens,
    /// Something that readers were promised is gone.
    Withdraws,
    /// Neither version holds the other, or it cannot be told which does.
    Replaces,
    Adds,
    Describes,
}

impl Effect {
    /// The effect of a change that rejects some messages that were valid, admits some that were not, or both.
    pub fn of(narrows: bool, widens: bool) -> Option<Self> {
        match (narrows, widens) {
            (true, true) => Some(Self::Replaces),
            (true, false) => Some(Self::Narrows),
            (false, true) => Some(Self::Widens),
            (false, false) => None,
        }
    }

    /// The effect on a constraint whose values have no order, such as a pattern.
    pub fn of_unordered<T: PartialEq>(old: Option<T>, new: Option<T>) -> Option<Self> {
        Self::of(new.is_some() && old != new, old.is_some() && old != new)
    }

    fn class(self, compatibility: Compatibility) -> ChangeClass {
        match (self, compatibility) {
            (Self::Describes, _) => ChangeClass::Cosmetic,
            (Self::Adds, _)
            | (Self::Narrows, Compatibility::Forward)
            | (Self::Widens, Compatibility::Backward | Compatibility::None) => ChangeClass::Additive,
            _ => ChangeClass::Breaking,
        }
    }
}

/// The kinds of change that `deprecation.breaking_changes` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChangeKind {
    Removal,
    Type,
    Nullability,
    Enum,
    Constraint,
    Unit,
    Key,
    ServiceLevel,
    Other,
}

/// The changes found so far.
pub(super) struct Changes {
    pub compatibility: Compatibility,
    pub found: Vec<Change>,
}

/// The changes to one subject.
pub(super) struct SubjectChanges<'a> {
    changes: &'a mut Changes,
    subject: &'a str,
    place: &'a Place,
}

impl Changes {
    pub fn about<'a>(&'a mut self, subject: &'a str, place: &'a Place) -> SubjectChanges<'a> {
        SubjectChanges { changes: self, subject, place }
    }
}

impl SubjectChanges<'_> {
    pub fn add(&mut self, kind: ChangeKind, effect: Effect, message: impl Into<String>) {
        self.changes.found.push(Change {
            class: effect.class(self.changes.compatibility),
            subject: self.subject.to_owned(),
            message: message.into(),
            hurts_readers: matches!(effect, Effect::Widens | Effect::Withdraws | Effect::Replaces),
            hurts_writers: matches!(effect, Effect::Narrows | Effect::Replaces),
            consumers: Vec::new(),
            lacks_notice: None,
            place: self.place.clone(),
            kind,
        });
    }

    /// Records that `key` went from one value to another, if that has an effect.
    pub fn moved<T: Display>(
        &mut self,
        kind: ChangeKind,
        effect: Option<Effect>,
        key: &str,
        old: Option<T>,
        new: Option<T>,
    ) {
        let Some(effect) = effect else { return };
        let message = match (old, new) {
            (Some(old), Some(new)) => format!("{key} changed from {old} to {new}"),
            (None, Some(new)) => format!("{key} {new} was added"),
            (Some(old), None) => format!("{key} {old} was removed"),
            (None, None) => return,
        };
        self.add(kind, effect, message);
    }

    /// Records a change to something that is only shown, without quoting what may be pages of text.
    pub fn described<T: PartialEq>(&mut self, key: &str, old: &T, new: &T) {
        if old != new {
            self.add(ChangeKind::Other, Effect::Describes, format!("{key} changed"));
        }
    }
}
