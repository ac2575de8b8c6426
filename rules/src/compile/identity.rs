//! What a piece of state is known by from one run to the next. It is kept for as long as its identity stays the same.
//!
//! An identity is the kind of state, a number for that kind, the paths and types that it reads, and the parameters that
//! change what it holds. Thresholds, severities, owners, `pii`, other rules, our SQL and our sentences are no part of it.

use serde_json::{Value, json};

use crate::{Bound, CheckKind, Contract, Encoding, Field, Source};

/// Give a kind a higher number here when its state comes to mean something else. All state of that kind then starts
/// anew, so that needs a line in the changelog.
const NUMBERS: [(&str, u32); 0] = [];

pub(super) fn identity(kind: &str, reads: Value, parameters: Value) -> String {
    let number = NUMBERS.iter().find(|(other, _)| *other == kind).map_or(1, |(_, number)| *number);
    json!([kind, number, reads, parameters]).to_string()
}

/// That of state which depends on nothing in the contract, such as its totals.
pub(super) fn of_kind(kind: &str) -> String {
    identity(kind, json!([]), json!([]))
}

/// The type of a field, with how its values are written.
fn type_of(field: &Field) -> String {
    let encoding = (field.encoding != Encoding::Plain).then(|| field.encoding.name());
    let kind = field.kind.to_string();
    let parts = [Some(kind.as_str()), encoding, field.timezone.map(|zone| zone.name())];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(super) fn typed(path: &str, field: &Field) -> Value {
    json!([[path, type_of(field)]])
}

/// Each of these paths with its type.
pub(super) fn reads(contract: &Contract, paths: &[String]) -> Value {
    paths.iter().map(|path| json!([path, contract.field(path).map(type_of)])).collect()
}

/// The same for the fields of an expression, which the order of the schema must not change.
pub(super) fn reads_in_any_order(contract: &Contract, paths: &[String]) -> Value {
    let mut paths = paths.to_vec();
    paths.sort();
    reads(contract, &paths)
}

pub(super) fn of_decoding(source: &Source) -> String {
    let format: Option<&str> = source.format.map(Into::into);
    let envelope: &str = source.envelope.into();
    identity("decode", json!([]), json!([format, envelope]))
}

/// That of one constraint of a field.
pub(super) fn of_constraint(kind: CheckKind, path: &str, field: &Field) -> String {
    let set = |values: &[String]| json!(values.iter().collect::<std::collections::BTreeSet<_>>());
    let end = |end: &Option<Bound>| end.as_ref().map(|end| json!([end.value, end.exclusive]));
    let null_means: &str = field.null_means.into();
    let parameters = match kind {
        CheckKind::Required => return identity(kind.into(), json!([[path]]), json!([null_means])),
        CheckKind::Type => json!([null_means]),
        CheckKind::Enum => set(field.allowed.as_deref().unwrap_or_default()),
        CheckKind::Forbidden => set(&field.forbidden),
        CheckKind::Range => json!([end(&field.minimum), end(&field.maximum)]),
        CheckKind::MultipleOf => json!([field.multiple_of]),
        CheckKind::Length => json!([field.min_length, field.max_length]),
        CheckKind::Pattern => json!([field.pattern]),
        CheckKind::Format => json!([field.format]),
        _ => json!([]),
    };
    identity(kind.into(), typed(path, field), parameters)
}

/// A JSON Schema without the keywords that judge nothing, and with its keys in order.
pub(super) fn assertions_of(schema: &Value) -> Value {
    const NOTES: [&str; 7] =
        ["title", "description", "$comment", "examples", "default", "deprecated", "confluent:tags"];
    const MAPS: [&str; 6] =
        ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
    const DATA: [&str; 3] = ["const", "enum", "dependentRequired"];
    let part = |(key, value): (&String, &Value)| match value {
        Value::Object(named) if MAPS.contains(&key.as_str()) => {
            (key.clone(), named.iter().map(|(name, schema)| (name.clone(), assertions_of(schema))).collect())
        }
        _ if DATA.contains(&key.as_str()) => (key.clone(), value.clone()),
        _ => (key.clone(), assertions_of(value)),
    };
    let mut kept: Value = match schema {
        Value::Object(keywords) => {
            let asserts = |key: &str| !NOTES.contains(&key) && !key.starts_with("x-") && key != "pii";
            keywords.iter().filter(|(key, _)| asserts(key)).map(part).collect()
        }
        Value::Array(schemas) => schemas.iter().map(assertions_of).collect(),
        other => other.clone(),
    };
    kept.sort_all_objects();
    kept
}
