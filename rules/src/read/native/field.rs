//! Fields, their types and their parts.

use std::collections::HashMap;

use super::field_values::{across_messages, length, null_rate, presence, range, representation, values};
use super::{facts, set, set_some};
use crate::model::path::field_mut;
use crate::read::constraint;
use crate::read::expect::choices;
use crate::read::types::parse_type;
use crate::read::validate::{distinct, distinct_fields};
use crate::read::yaml::MAX_DEPTH;
use crate::read::{Loader, YamlNode, quoted};
use crate::{DatabaseType, Field, FieldType, UnknownFields};

/// The name comes first, since the items of an array take all but it.
const KEYS: &[&str] = &[
    "name",
    "type",
    "nullable",
    "description",
    "required",
    "null_means",
    "aliases",
    "encoding",
    "database_type",
    "timezone",
    "pii",
    "enum",
    "forbidden",
    "range",
    "multiple_of",
    "length",
    "pattern",
    "format",
    "unique_items",
    "unique",
    "references",
    "max_null_rate",
    "min_rows",
    "fields",
    "items",
    "values",
    "unknown_fields",
    "unit",
    "deprecation_started_at",
    "tags",
    "compliance",
];

pub(super) fn read_all(list: Option<&YamlNode>, loader: &mut Loader) -> Vec<Field> {
    let fields = loader.each(list, read);
    distinct_fields(&fields, loader);
    fields
}

fn read(node: &YamlNode, loader: &mut Loader) -> Option<Field> {
    loader.map(node, "a field", KEYS)?;
    let name = name_of(node, loader);
    let field = typed(node, loader);
    Some(Field { name: name?, ..field })
}

/// A message may have any key, `null` too.
fn name_of(node: &YamlNode, loader: &mut Loader) -> Option<String> {
    let typed = node.entry("name").filter(|name| name.text() != Some(""));
    let name = typed.or_else(|| loader.needed(node, "this field", "name"));
    loader.text(name)
}

fn typed(node: &YamlNode, loader: &mut Loader) -> Field {
    let mut field = Field { place: node.place.clone(), ..Field::default() };
    if loader.needed(node, "this field", "type").is_some() {
        refine(&mut field, node, loader);
    }
    field
}

/// Adds constraints to fields that a schema has declared, each named by its path, or declares more.
pub(super) fn refine_all(fields: &mut Vec<Field>, list: Option<&YamlNode>, loader: &mut Loader) {
    let mut named = Vec::new();
    let mut index: HashMap<_, _> = fields.iter().enumerate().map(|(at, field)| (field.name.clone(), at)).collect();
    for node in loader.list(list) {
        let Some(path) = loader.map(node, "a field", KEYS).and_then(|node| name_of(node, loader)) else { continue };
        let found = match index.get(&path) {
            Some(at) => Some(&mut fields[*at]),
            None if path.contains(['.', '[']) => field_mut(fields, &path),
            None => None,
        };
        if let Some(field) = found {
            refine(field, node, loader);
        } else if node.has("type")
            && let Some(field) = declare_within(fields, &path)
        {
            *field = Field { name: std::mem::take(&mut field.name), ..typed(node, loader) };
        } else if node.has("type") {
            index.insert(path.clone(), fields.len());
            fields.push(Field { name: path.clone(), ..typed(node, loader) });
        } else {
            let known = choices(&path, fields.iter().map(|field| field.name.as_str()));
            loader.error(node.place_of("name"), format!("the schema has no field {}", quoted(&path)), known);
        }
        named.push((path, &node.place));
    }
    distinct(named.iter().map(|(path, place)| (path.as_str(), *place)), "field", &mut loader.mistakes);
}

/// Makes an object of a field that holds any JSON, so that fields within it can be declared. It may still have others.
fn open_up(field: &mut Field) {
    if field.kind == FieldType::Json {
        field.kind = FieldType::Object { fields: Vec::new(), unknown_fields: Some(UnknownFields::Allow) };
    }
}

/// Declares a field whose path leads into an object or into JSON, with the objects and arrays on the way. It holds any
/// JSON until it is given a type.
fn declare_within<'f>(fields: &'f mut [Field], path: &str) -> Option<&'f mut Field> {
    let is_holder = |field: &mut Field| matches!(field.kind, FieldType::Json | FieldType::Object { .. });
    let mut starts = path.rmatch_indices(['.', '[']).map(|(at, _)| at).take(MAX_DEPTH);
    let start = starts.find(|at| field_mut(fields, &path[..*at]).is_some_and(is_holder))?;
    let mut field = field_mut(fields, &path[..start])?;
    let mut rest = &path[start..];
    while !rest.is_empty() {
        let any = Field { place: field.place.clone(), ..Field::default() };
        if let Some(after) = rest.strip_prefix("[]").filter(|_| field.kind == FieldType::Json) {
            field.kind = FieldType::Array(Box::new(any));
            field = field.children_mut().first_mut()?;
            rest = after;
            continue;
        }
        let names = rest.strip_prefix('.')?;
        let (name, after) = names.split_at(names.find(['.', '[']).unwrap_or(names.len()));
        open_up(field);
        let FieldType::Object { fields, .. } = &mut field.kind else { return None };
        field = fields.push_mut(Field { name: name.into(), ..any });
        rest = after;
    }
    Some(field)
}

/// Adds the native keys that a field in another format carries.
pub(in crate::read) fn extend_field(field: &mut Field, keys: &YamlNode, loader: &mut Loader) {
    if loader.map(keys, "the keys for stipule", &KEYS[1..]).is_some() {
        refine(field, keys, loader);
    }
}

/// Applies each key that is given.
fn refine(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    if let Some(kind) = node.get("type")
        && !retype(field, kind, loader)
    {
        // Each constraint would be blamed for the same mistake.
        return;
    }
    if node.has("fields") && !node.has("type") {
        open_up(field);
    }
    parts(field, node, loader);
    field.aliases.extend(loader.texts(node.get("aliases")));
    presence(field, node, loader);
    null_rate(field, node, loader);
    representation(field, node, loader);
    values(field, node, loader);
    range(field, node, loader);
    length(field, node, loader);
    across_messages(field, node, loader);
    loader.report(constraint::check_ends(field, node.place_of(if node.has("range") { "range" } else { "length" })));
    set(&mut field.pii, loader.flag(node.get("pii")));
    set_some(&mut field.description, loader.text(node.get("description")));
    set_some(&mut field.unit, loader.text(node.get("unit")));
    set_some(&mut field.deprecation_started_at, loader.date(node.get("deprecation_started_at")));
    field.facts.extend(facts(node));
}

/// Gives whether the node names a type.
fn retype(field: &mut Field, node: &YamlNode, loader: &mut Loader) -> bool {
    let Some(text) = loader.text(node) else { return false };
    let Some(typed) = loader.report(parse_type(&text, &node.place)) else { return false };
    let says_no_more = matches!(text.to_lowercase().as_str(), "object" | "array" | "map");
    if field.kind == typed.kind || says_no_more && field.kind.to_string() == typed.kind.to_string() {
        set_some(&mut field.max_length, typed.max_length);
        set_some(&mut field.format, typed.format);
    } else {
        if let FieldType::Decimal { scale, .. } = field.kind {
            // Debezium still writes its values with that scale.
            let written = DatabaseType::Numeric { scale: Some(scale.into()) };
            field.database_type = field.database_type.or(Some(written).filter(|written| written.fits(&typed.kind)));
        }
        // What the schema said of the values of another type does not carry over.
        let Field {
            name,
            aliases,
            required,
            null_means,
            database_type,
            pii,
            unique,
            references,
            description,
            facts,
            place,
            ..
        } = std::mem::take(field);
        *field = Field {
            name,
            aliases,
            required,
            null_means,
            database_type,
            pii,
            unique,
            references,
            description,
            facts,
            place,
            ..typed
        };
    }
    true
}

/// The fields of an object, the items of an array or the values of a map.
fn parts(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let own: &[&str] = match &mut field.kind {
        FieldType::Object { fields, unknown_fields } => {
            if fields.is_empty() {
                *fields = read_all(node.get("fields"), loader);
            } else {
                refine_all(fields, node.get("fields"), loader);
            }
            set_some(unknown_fields, loader.variant(node.get("unknown_fields"), "a policy"));
            &["fields", "unknown_fields"]
        }
        FieldType::Array(item) => {
            part(item, node, "items", loader);
            &["items"]
        }
        FieldType::Map(value) => {
            part(value, node, "values", loader);
            &["values"]
        }
        _ => &[],
    };
    let hints = [
        ("fields", "it belongs to `type: object`; for an array of objects, put it under `items`"),
        ("unknown_fields", "it belongs to `type: object`"),
        ("items", "it belongs to `type: array`"),
        ("values", "it belongs to `type: map`; to list the allowed values, use `enum`"),
    ];
    for (key, hint) in hints.into_iter().filter(|(key, _)| node.has(key) && !own.contains(key)) {
        loader.error(node.place_of(key), format!("`{key}` does not apply to the type `{}`", field.kind), hint);
    }
}

fn part(field: &mut Field, holder: &YamlNode, key: &str, loader: &mut Loader) {
    match holder.get(key) {
        Some(node) if node.text().is_some() => {
            retype(field, node, loader);
        }
        Some(node) if loader.map(node, &format!("`{key}`"), &KEYS[1..]).is_some() => {
            field.place = node.place.clone();
            refine(field, node, loader);
        }
        _ => {}
    }
}
