//! Protobuf's rules, for the binary and the JSON encoding: fields are known by number, and messages by name.

use std::ops::RangeInclusive;

use prost_reflect::{Cardinality, DescriptorPool, EnumDescriptor, FieldDescriptor, Kind as Type, MessageDescriptor};

use super::super::change::{ChangeKind, Effect};
use super::Objections;

/// All types of the two files count, since one subject may carry any of them.
pub(super) fn objections(old: &[u8], new: &[u8]) -> Option<Objections> {
    let old = DescriptorPool::decode(old).ok()?;
    let new = DescriptorPool::decode(new).ok()?;
    let mut found = Objections::default();
    // A file that is no longer imported has not lost its types. The last file is the contract's own.
    let own = old.files().last()?;
    let remains = |file: prost_reflect::FileDescriptor| file == own || new.get_file_by_name(file.name()).is_some();
    for before in old.all_messages().filter(|message| !message.is_map_entry()) {
        match new.get_message_by_name(before.full_name()) {
            Some(after) => found.message(&before, &after),
            None if remains(before.parent_file()) => {
                found.add(before.full_name(), ChangeKind::Other, Effect::Replaces, "the message was removed");
            }
            None => {}
        }
    }
    for before in old.all_enums() {
        match new.get_enum_by_name(before.full_name()) {
            Some(after) => found.values(&before, &after),
            None if remains(before.parent_file()) => {
                found.add(before.full_name(), ChangeKind::Enum, Effect::Replaces, "the enum was removed");
            }
            None => {}
        }
    }
    Some(found)
}

/// What is compared of a field or an extension.
struct ProtoField {
    number: u32,
    full_name: String,
    name: String,
    json_name: String,
    kind: Type,
    is_group: bool,
    label: Label,
    oneof: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Label {
    #[strum(serialize = "singular")]
    Implicit,
    Optional,
    Required,
    Repeated,
    #[strum(serialize = "a map")]
    Map,
}

impl Label {
    fn of(cardinality: Cardinality, is_map: bool, has_presence: bool) -> Self {
        match cardinality {
            Cardinality::Repeated if is_map => Self::Map,
            Cardinality::Repeated => Self::Repeated,
            Cardinality::Required => Self::Required,
            Cardinality::Optional if has_presence => Self::Optional,
            Cardinality::Optional => Self::Implicit,
        }
    }
}

fn members(message: &MessageDescriptor) -> std::collections::BTreeMap<u32, ProtoField> {
    let fields = message.fields().map(|field: FieldDescriptor| ProtoField {
        number: field.number(),
        full_name: field.full_name().into(),
        name: field.name().into(),
        json_name: field.json_name().into(),
        kind: field.kind(),
        is_group: field.is_group(),
        label: Label::of(field.cardinality(), field.is_map(), stipule_protobuf::has_presence(&field)),
        oneof: field.containing_oneof().filter(|oneof| !oneof.is_synthetic()).map(|oneof| oneof.name().into()),
    });
    let extensions = message.extensions().map(|field| ProtoField {
        number: field.number(),
        full_name: field.full_name().into(),
        name: field.full_name().into(),
        json_name: field.json_name().into(),
        kind: field.kind(),
        is_group: field.is_group(),
        label: Label::of(field.cardinality(), false, true),
        oneof: None,
    });
    fields.chain(extensions).map(|member| (member.number, member)).collect()
}

fn type_name(kind: &Type) -> String {
    match kind {
        Type::Message(entry) if entry.is_map_entry() => {
            let [key, value] =
                [entry.map_entry_key_field(), entry.map_entry_value_field()].map(|one| type_name(&one.kind()));
            format!("map<{key}, {value}>")
        }
        Type::Message(message) => message.full_name().into(),
        Type::Enum(values) => values.full_name().into(),
        scalar => format!("{scalar:?}").to_lowercase(),
    }
}

/// Whether each value of one type is read back as it was written by the other.
fn fits(inner: &Type, outer: &Type) -> bool {
    matches!(
        (inner, outer),
        (Type::Int32, Type::Int64) | (Type::Uint32, Type::Int64 | Type::Uint64) | (Type::Sint32, Type::Sint64)
    )
}

/// The first number of `old` that `new` does not cover.
fn uncovered(old: Vec<RangeInclusive<i64>>, mut new: Vec<RangeInclusive<i64>>) -> Option<i64> {
    new.sort_by_key(|range| *range.start());
    old.into_iter().find_map(|range| {
        let first =
            new.iter().fold(*range.start(), |next, cover| if cover.contains(&next) { cover.end() + 1 } else { next });
        range.contains(&first).then_some(first)
    })
}

impl Objections {
    fn reserved<'a>(&mut self, subject: &str, number: Option<i64>, mut names: impl Iterator<Item = &'a str>) {
        if let Some(freed) = number.map(|number| number.to_string()).or_else(|| names.next().map(str::to_owned)) {
            self.add(
                subject,
                ChangeKind::Other,
                Effect::Replaces,
                format!("{freed} is no longer reserved, and old messages may hold it"),
            );
        }
    }

    fn message(&mut self, old: &MessageDescriptor, new: &MessageDescriptor) {
        let before = members(old);
        let after = members(new);
        for member in before.values() {
            match after.get(&member.number) {
                Some(kept) => self.member(member, kept),
                None if member.label == Label::Required => {
                    let reason = format!("the required field {} was removed", member.name);
                    self.add(new.full_name(), ChangeKind::Other, Effect::Withdraws, reason);
                }
                None if new.reserved_ranges().any(|range| range.contains(&member.number)) => {}
                None => {
                    let reason = format!(
                        "field {} ({}) was removed, and its number is not reserved",
                        member.number, member.name
                    );
                    self.add(new.full_name(), ChangeKind::Other, Effect::Withdraws, reason);
                }
            }
        }
        for member in after.values().filter(|member| !before.contains_key(&member.number)) {
            if let Some(moved) = before.values().find(|old| old.name == member.name) {
                let reason = format!("its number changed from {} to {}", moved.number, member.number);
                self.add(&member.full_name, ChangeKind::Type, Effect::Replaces, reason);
            } else if member.label == Label::Required {
                self.add(
                    &member.full_name,
                    ChangeKind::Nullability,
                    Effect::Narrows,
                    "old messages lack this required field",
                );
            }
        }
        let ranges = |message: &MessageDescriptor| {
            message.reserved_ranges().map(|range| i64::from(range.start)..=i64::from(range.end) - 1).collect()
        };
        let names = old.reserved_names().filter(|name| !new.reserved_names().any(|kept| kept == *name));
        self.reserved(new.full_name(), uncovered(ranges(old), ranges(new)), names);
    }

    fn member(&mut self, old: &ProtoField, new: &ProtoField) {
        let mut changed = |kind, effect, what: &str, before: &str, after: &str| {
            if before != after {
                let reason = format!("the {what} of field {} changed from {before} to {after}", new.number);
                self.add(&new.full_name, kind, effect, reason);
            }
        };
        changed(ChangeKind::Other, Effect::Replaces, "name", &old.name, &new.name);
        if old.name == new.name {
            changed(ChangeKind::Other, Effect::Replaces, "JSON name", &old.json_name, &new.json_name);
        }
        let effect = Effect::of(!fits(&old.kind, &new.kind), !fits(&new.kind, &old.kind)).unwrap_or(Effect::Replaces);
        let [before, after] =
            [old, new].map(|one| format!("{}{}", if one.is_group { "group " } else { "" }, type_name(&one.kind)));
        changed(ChangeKind::Type, effect, "type", &before, &after);
        let (kind, effect) = match (old.label, new.label) {
            (Label::Optional, Label::Required) => (ChangeKind::Nullability, Effect::Narrows),
            (Label::Required, Label::Optional) => (ChangeKind::Nullability, Effect::Withdraws),
            // A zero that was not sent reads as NULL under one, and a NULL as zero under the other.
            (Label::Implicit, Label::Optional) | (Label::Optional, Label::Implicit) => {
                (ChangeKind::Nullability, Effect::Replaces)
            }
            _ => (ChangeKind::Type, Effect::Replaces),
        };
        changed(kind, effect, "label", old.label.into(), new.label.into());
        let [before, after] = [old, new].map(|one| one.oneof.as_deref().unwrap_or("none"));
        changed(ChangeKind::Type, Effect::Replaces, "oneof", before, after);
    }

    fn values(&mut self, old: &EnumDescriptor, new: &EnumDescriptor) {
        for value in old.values() {
            let name = value.name();
            let number = value.number();
            match (new.get_value_by_name(name), new.get_value(number)) {
                (Some(kept), _) if kept.number() == number => {}
                (Some(moved), _) => {
                    let reason = format!("the number of {name} changed from {number} to {}", moved.number());
                    self.add(new.full_name(), ChangeKind::Enum, Effect::Replaces, reason);
                }
                (None, Some(other)) => {
                    self.add(
                        new.full_name(),
                        ChangeKind::Enum,
                        Effect::Replaces,
                        format!("{number} was {name} and is now {}", other.name()),
                    );
                }
                (None, None) => self.add(
                    new.full_name(),
                    ChangeKind::Enum,
                    Effect::Narrows,
                    format!("the value {name} was removed"),
                ),
            }
        }
        let ranges = |values: &EnumDescriptor| {
            values.reserved_ranges().map(|range| i64::from(*range.start())..=i64::from(*range.end())).collect()
        };
        let names = old.reserved_names().filter(|name| !new.reserved_names().any(|kept| kept == *name));
        self.reserved(new.full_name(), uncovered(ranges(old), ranges(new)), names);
    }
}
