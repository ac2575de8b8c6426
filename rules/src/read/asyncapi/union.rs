//! The fields of a topic that carries several kinds of message. Whatever is valid as one kind is valid under them.

use std::collections::HashMap;

use crate::read::without_repeats;
use crate::{Contract, Field, FieldType, NullMeans, Origin, UnknownFields};

/// Has the fields and the skipped objectives of all these contracts. Their rules hold for one kind only, and are
/// left out.
pub(super) fn of(kinds: Vec<Contract>) -> Contract {
    // An object of JSON Schema may hold any value under a key that it does not declare. A record has no such keys.
    let has_open_objects = kinds.iter().any(|kind| matches!(kind.origin, Origin::JsonSchema(_)));
    let sides: Vec<_> = kinds.iter().map(|kind| (&kind.fields[..], Some(kind.unknown_fields))).collect();
    let (fields, unknown_fields) = members(&sides, has_open_objects);
    Contract {
        fields,
        unknown_fields: unknown_fields.unwrap_or_default(),
        skipped: kinds.iter().flat_map(|kind| kind.skipped.clone()).collect(),
        facts: kinds.iter().flat_map(|kind| kind.facts.clone()).collect(),
        ..Contract::default()
    }
}

fn members(sides: &[(&[Field], Option<UnknownFields>)], is_open: bool) -> (Vec<Field>, Option<UnknownFields>) {
    let is_closed = |unknown: &Option<UnknownFields>| !is_open || *unknown == Some(UnknownFields::Forbid);
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for (fields, unknown) in sides {
        for field in *fields {
            by_name.entry(&field.name).or_default().push((field, is_closed(unknown)));
        }
    }
    let open_sides = sides.iter().filter(|(_, unknown)| !is_closed(unknown)).count();
    let names = without_repeats(sides.iter().flat_map(|(fields, _)| fields.iter().map(|field| field.name.as_str())));
    let fields = names.into_iter().map(|name| {
        let declared: Vec<_> = by_name[name].iter().map(|(field, _)| *field).collect();
        let may_be_anything = by_name[name].iter().filter(|(_, is_closed)| !is_closed).count() < open_sides;
        let mut field = if may_be_anything { any_value(&declared) } else { widest(&declared, is_open) };
        field.required &= declared.len() == sides.len();
        field
    });
    let all_are = |policy| sides.iter().all(|(_, unknown)| *unknown == Some(policy));
    let any_allows = sides.iter().any(|(_, unknown)| *unknown == Some(UnknownFields::Allow));
    let unknown = if all_are(UnknownFields::Forbid) {
        Some(UnknownFields::Forbid)
    } else {
        any_allows.then_some(UnknownFields::Allow)
    };
    (fields.collect(), unknown)
}

/// A field of the type `json`, with what is said about any of these.
fn any_value(fields: &[&Field]) -> Field {
    fn holds_pii(field: &Field) -> bool {
        field.pii || field.children().iter().any(holds_pii)
    }
    let first = fields[0];
    let takes_null = fields.iter().any(|field| field.null_means == NullMeans::Value);
    Field {
        name: first.name.clone(),
        required: fields.iter().all(|field| field.required),
        null_means: if takes_null { NullMeans::Value } else { NullMeans::Missing },
        pii: fields.iter().any(|field| holds_pii(field)),
        description: fields.iter().find_map(|field| field.description.clone()),
        facts: fields.iter().flat_map(|field| field.facts.clone()).collect(),
        place: first.place.clone(),
        ..Field::default()
    }
}

/// The type that all have, with the constraints that all have.
fn widest(fields: &[&Field], is_open: bool) -> Field {
    fn shared<T: Clone + Default + PartialEq>(fields: &[&Field], part: impl Fn(&Field) -> &T) -> T {
        let first = part(fields[0]);
        if fields.iter().all(|field| part(field) == first) { first.clone() } else { T::default() }
    }
    let first = fields[0];
    let loose = any_value(fields);
    let is_alike =
        |field: &&Field| field.kind.to_string() == first.kind.to_string() && field.encoding == first.encoding;
    if !fields.iter().all(is_alike) {
        return loose;
    }
    let item = || Box::new(widest(&fields.iter().flat_map(|field| field.children()).collect::<Vec<_>>(), is_open));
    let kind = match &first.kind {
        FieldType::Object { .. } => {
            let policy = |field: &Field| match field.kind {
                FieldType::Object { unknown_fields, .. } => unknown_fields,
                _ => None,
            };
            let sides: Vec<_> = fields.iter().map(|field| (field.children(), policy(field))).collect();
            let (fields, unknown_fields) = members(&sides, is_open);
            FieldType::Object { fields, unknown_fields }
        }
        FieldType::Array(_) => FieldType::Array(item()),
        FieldType::Map(_) => FieldType::Map(item()),
        scalar => scalar.clone(),
    };
    let lists: Option<Vec<_>> = fields.iter().map(|field| field.allowed.clone()).collect();
    let refuses_null = fields.iter().all(|field| field.null_means == NullMeans::WrongType);
    Field {
        kind,
        null_means: if refuses_null { NullMeans::WrongType } else { loose.null_means },
        encoding: first.encoding.clone(),
        pii: fields.iter().any(|field| field.pii),
        allowed: lists.map(|lists| without_repeats(lists.concat())),
        minimum: shared(fields, |field| &field.minimum),
        maximum: shared(fields, |field| &field.maximum),
        multiple_of: shared(fields, |field| &field.multiple_of),
        min_length: shared(fields, |field| &field.min_length),
        max_length: shared(fields, |field| &field.max_length),
        pattern: shared(fields, |field| &field.pattern),
        format: shared(fields, |field| &field.format),
        unique_items: shared(fields, |field| &field.unique_items),
        ..loose
    }
}
