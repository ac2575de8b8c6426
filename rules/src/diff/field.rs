//! Changes to the fields at any depth: which there are, their types, and whether they may be null.

use std::collections::{HashMap, HashSet};

use super::change::{ChangeKind, Changes, Effect, SubjectChanges};
use super::constraint;
use crate::{Contract, Field, FieldType, NullMeans, Origin, Place, UnknownFields};

/// Renames are looked for among no more pairs of a dropped and an added field than this.
const MAX_RENAME_PAIRS: usize = 10_000;

struct FieldComparer<'a> {
    old: &'a Contract,
    new: &'a Contract,
    changes: &'a mut Changes,
}

/// The fields of an object, and what becomes of its other keys.
#[derive(Clone, Copy)]
struct Members<'a> {
    fields: &'a [Field],
    unknown: UnknownFields,
}

pub(super) fn compare(old: &Contract, new: &Contract, changes: &mut Changes) {
    let before = Members { fields: &old.fields, unknown: old.unknown_fields };
    let after = Members { fields: &new.fields, unknown: new.unknown_fields };
    compare_unknown(before.unknown, after.unknown, &mut changes.about("unknown_fields", &new.place));
    FieldComparer { old, new, changes }.members("", before, after, &new.place);
}

fn compare_unknown(old: UnknownFields, new: UnknownFields, about: &mut SubjectChanges) {
    match (old, new) {
        _ if old == new => {}
        (_, UnknownFields::Forbid) => {
            about.add(ChangeKind::Constraint, Effect::Narrows, "undeclared fields are now forbidden")
        }
        (UnknownFields::Forbid, _) => {
            about.add(ChangeKind::Constraint, Effect::Widens, "undeclared fields are now allowed")
        }
        _ => about.described("whether undeclared fields are drift", &old, &new),
    }
}

impl FieldComparer<'_> {
    fn members(&mut self, prefix: &str, old: Members, new: Members, parent: &Place) {
        let by_name: HashMap<_, _> = new.fields.iter().map(|field| (&field.name, field)).collect();
        let old_names: HashSet<_> = old.fields.iter().map(|field| &field.name).collect();
        let dropped: Vec<_> = old.fields.iter().enumerate().filter(|(_, f)| !by_name.contains_key(&f.name)).collect();
        let added: Vec<_> = new.fields.iter().enumerate().filter(|(_, f)| !old_names.contains(&f.name)).collect();
        let renames = renames(&dropped, &added);
        for field in old.fields {
            let path = format!("{prefix}{}", field.name);
            if let Some(kept) = by_name.get(&field.name) {
                self.field(&path, field, kept);
            } else if let Some((_, renamed)) = renames.iter().find(|(from, _)| from.name == field.name) {
                let message = format!("the field was dropped, and probably renamed to {}", renamed.name);
                self.changes.about(&path, &renamed.place).add(ChangeKind::Removal, Effect::Replaces, message);
                self.field(&path, field, renamed);
            } else {
                let effect = if new.unknown == UnknownFields::Forbid { Effect::Replaces } else { Effect::Withdraws };
                self.changes.about(&path, parent).add(ChangeKind::Removal, effect, "the field was dropped");
            }
        }
        for (_, field) in added.iter().filter(|(_, field)| !renames.iter().any(|(_, to)| to.name == field.name)) {
            let effect = Effect::of(field.required, old.unknown == UnknownFields::Forbid).unwrap_or(Effect::Adds);
            let message =
                format!("a new {} field, {}", if field.required { "required" } else { "optional" }, field.kind);
            self.changes.about(&format!("{prefix}{}", field.name), &field.place).add(
                ChangeKind::Nullability,
                effect,
                message,
            );
        }
        let kept_before = old.fields.iter().map(|field| &field.name).filter(|name| by_name.contains_key(name));
        if !kept_before.eq(new.fields.iter().map(|field| &field.name).filter(|name| old_names.contains(name))) {
            let subject = prefix.strip_suffix('.').unwrap_or("schema");
            self.changes.about(subject, parent).add(
                ChangeKind::Other,
                Effect::Describes,
                "the order of the fields changed",
            );
        }
    }

    fn field(&mut self, path: &str, old: &Field, new: &Field) {
        // An Avro reader never finds a field missing: that is what its default is for.
        let defaults_fill = matches!((&self.old.origin, &self.new.origin), (Origin::Avro(_), Origin::Avro(_)));
        let about = &mut self.changes.about(path, &new.place);
        compare_type(&old.kind, &new.kind, about);
        compare_presence(old, new, defaults_fill || path.ends_with("[]"), about);
        constraint::compare(old, new, about);
        match (&old.kind, &new.kind) {
            (
                FieldType::Object { fields: old_fields, unknown_fields: old_unknown },
                FieldType::Object { fields: new_fields, unknown_fields: new_unknown },
            ) => {
                let before = Members { fields: old_fields, unknown: old_unknown.unwrap_or(self.old.unknown_fields) };
                let after = Members { fields: new_fields, unknown: new_unknown.unwrap_or(self.new.unknown_fields) };
                if old_unknown.or(*new_unknown).is_some() {
                    compare_unknown(before.unknown, after.unknown, about);
                }
                self.members(&format!("{path}."), before, after, &new.place);
            }
            (FieldType::Array(old), FieldType::Array(new)) | (FieldType::Map(old), FieldType::Map(new)) => {
                self.field(&format!("{path}[]"), old, new);
            }
            _ => {}
        }
    }
}

/// Pairs dropped with added fields, each given with its position, the likeliest pair first.
fn renames<'a>(dropped: &[(usize, &'a Field)], added: &[(usize, &'a Field)]) -> Vec<(&'a Field, &'a Field)> {
    if dropped.len() * added.len() > MAX_RENAME_PAIRS {
        return Vec::new();
    }
    let letters = |field: &Field| field.name.to_lowercase().replace(['_', '-', ' '], "");
    let mut candidates = Vec::new();
    for &(from_index, from) in dropped {
        for &(to_index, to) in added {
            let before = letters(from);
            let after = letters(to);
            let signs = [
                before.contains(&after) || after.contains(&before),
                from.description.is_some() && from.description == to.description,
            ];
            let likeness = strsim::normalized_levenshtein(&before, &after)
                + 0.6 * signs.iter().filter(|sign| **sign).count() as f64
                + if from_index == to_index && from.required == to.required { 0.5 } else { 0.0 };
            if likeness >= 0.6 && (holds(&from.kind, &to.kind) || holds(&to.kind, &from.kind)) {
                candidates.push((likeness, from, to));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut pairs: Vec<(&Field, &Field)> = Vec::new();
    for (_, from, to) in candidates {
        if !pairs.iter().any(|pair| pair.0.name == from.name || pair.1.name == to.name) {
            pairs.push((from, to));
        }
    }
    pairs
}

/// Whether every value of `inner` is one of `outer`, leaving aside what objects, arrays and maps hold.
fn holds(outer: &FieldType, inner: &FieldType) -> bool {
    use FieldType::{Bigint, Decimal, Double, Int};
    match (outer, inner) {
        (Decimal { precision, scale }, Decimal { precision: inner_precision, scale: inner_scale }) => {
            scale >= inner_scale && precision.saturating_sub(*scale) >= inner_precision.saturating_sub(*inner_scale)
        }
        (Decimal { precision, scale }, Int) => precision.saturating_sub(*scale) >= 10,
        (Decimal { precision, scale }, Bigint) => precision.saturating_sub(*scale) >= 19,
        (Int, Decimal { precision, scale: 0 }) => *precision <= 9,
        (Bigint, Decimal { precision, scale: 0 }) => *precision <= 18,
        (Bigint, Int) | (Double, Int | Bigint | Decimal { .. }) => true,
        _ => std::mem::discriminant(outer) == std::mem::discriminant(inner),
    }
}

fn compare_type(old: &FieldType, new: &FieldType, about: &mut SubjectChanges) {
    let (effect, verb) = match (old, new) {
        (FieldType::Decimal { scale: 1.., .. }, FieldType::Double) => (Effect::Withdraws, "lost its exactness, going"),
        (FieldType::Json, FieldType::Json) => return,
        (_, FieldType::Json) => (Effect::Withdraws, "was given up, going"),
        (FieldType::Json, _) => (Effect::Narrows, "narrowed"),
        _ => match Effect::of(!holds(new, old), !holds(old, new)) {
            Some(Effect::Narrows) => (Effect::Narrows, "narrowed"),
            Some(Effect::Widens) => (Effect::Widens, "widened"),
            Some(effect) => (effect, "changed"),
            None => return,
        },
    };
    let mut message = format!("the type {verb} from {old} to {new}");
    if let (FieldType::Decimal { precision: p, scale: s }, FieldType::Decimal { precision, scale }) = (old, new) {
        let before = p.saturating_sub(*s);
        let after = precision.saturating_sub(*scale);
        if after < before {
            message += &format!(", which leaves {after} whole digits of {before}");
        }
    }
    about.add(ChangeKind::Type, effect, message);
}

fn compare_presence(old: &Field, new: &Field, never_missing: bool, about: &mut SubjectChanges) {
    let states = |field: &Field| {
        let may_be_null = match field.null_means {
            NullMeans::Missing => !field.required,
            NullMeans::Value => true,
            NullMeans::WrongType => false,
        };
        [!field.required && !never_missing, may_be_null]
    };
    let before = states(old);
    let after = states(new);
    let words = |from: [bool; 2], to: [bool; 2]| match (from[0] && !to[0], from[1] && !to[1]) {
        (true, true) => Some("missing or null"),
        (true, false) => Some("missing"),
        (false, true) => Some("null"),
        (false, false) => None,
    };
    if let Some(state) = words(before, after) {
        about.add(
            ChangeKind::Nullability,
            Effect::Narrows,
            format!("nullability tightened: it may no longer be {state}"),
        );
    }
    if let Some(state) = words(after, before) {
        // To a reader that counted on a value, a field that may be left out is as good as dropped.
        let effect = if before == [false, false] { Effect::Withdraws } else { Effect::Widens };
        about.add(ChangeKind::Nullability, effect, format!("nullability loosened: it may now be {state}"));
    }
}
