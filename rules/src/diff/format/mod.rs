//! The rules of compatibility that a schema's own format has, by which a registry accepts or refuses it.

mod avro;
mod cover;
pub(super) mod json_schema;
mod protobuf;

use super::change::{ChangeKind, Changes, Effect};
use crate::{Contract, Origin};

/// What a format's rules object to.
struct Objection {
    subject: String,
    kind: ChangeKind,
    /// `Narrows` if the new schema cannot read what the old one writes, `Widens` for the other way round.
    effect: Effect,
    reason: String,
}

#[derive(Default)]
struct Objections(Vec<Objection>);

impl Objections {
    fn add(&mut self, subject: &str, kind: ChangeKind, effect: Effect, reason: impl Into<String>) {
        self.0.push(Objection { subject: subject.to_owned(), kind, effect, reason: reason.into() });
    }
}

pub(super) fn compare(old: &Contract, new: &Contract, changes: &mut Changes) {
    let (format, objections) = match (&old.origin, &new.origin) {
        (before, after) if before == after => return,
        (Origin::Avro(before), Origin::Avro(after)) => ("Avro", avro::objections(before, after)),
        (Origin::JsonSchema(before), Origin::JsonSchema(after)) => {
            ("JSON Schema", json_schema::objections(before, after))
        }
        (Origin::Protobuf { descriptors: before, .. }, Origin::Protobuf { descriptors: after, .. }) => {
            ("Protobuf", protobuf::objections(before, after))
        }
        (Origin::Fields, _) | (_, Origin::Fields) => return,
        _ => {
            let message = "the schema is of another format, so messages are written another way";
            return changes.about("schema", &new.place).add(ChangeKind::Type, Effect::Replaces, message);
        }
    };
    let Some(Objections(objections)) = objections else {
        let message = format!("not compatible in {format}: the two schemas could not be compared");
        return changes.about("schema", &new.place).add(ChangeKind::Other, Effect::Replaces, message);
    };
    for Objection { subject, kind, effect, reason } in objections {
        let place = new.field(&subject).map_or(&new.place, |field| &field.place);
        let message = match effect {
            Effect::Narrows => format!("not backward compatible in {format}: {reason}"),
            Effect::Widens => format!("not forward compatible in {format}: {reason}"),
            Effect::Replaces | Effect::Withdraws => format!("not compatible in {format}: {reason}"),
            Effect::Adds | Effect::Describes => reason,
        };
        changes.about(if subject.is_empty() { "schema" } else { &subject }, place).add(kind, effect, message);
    }
    if changes.found.is_empty() {
        changes.about("schema", &new.place).add(
            ChangeKind::Other,
            Effect::Describes,
            "it changed in no way that matters",
        );
    }
}

/// The path of a field of the object at `path`.
fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}
