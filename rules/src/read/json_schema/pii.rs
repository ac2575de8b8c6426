//! Marks the fields that have Confluent's tag `PII`.
//!
//! A tag counts wherever it stands, also under `oneOf` or `then`. A tagged value that has no field of its own masks the
//! field that holds it.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::columns::can_be_column;
use super::flatten::FlatSchema;
use super::keywords::referred;
use crate::read::pii_tags::{PiiPaths, is_pii_tag};
use crate::{Contract, Field, FieldType, NullMeans, UnknownFields};

const TAGS: &str = "confluent:tags";
const OF_ITEMS: [&str; 4] = ["items", "prefixItems", "contains", "unevaluatedItems"];
const OF_OTHER_KEYS: [&str; 3] = ["additionalProperties", "unevaluatedProperties", "patternProperties"];
/// How many schemas are looked at. Past that, a value that could hold a tag is taken to.
const MAX_STEPS: usize = 2_000_000;

type Schema = Map<String, Value>;

/// Says whether every tag could be given to a field.
pub(super) fn mark(flat: &FlatSchema, paths: &PiiPaths, contract: &mut Contract) -> bool {
    let has_tags = |schema: &Value| schema.to_string().contains(TAGS);
    if paths.is_empty() && !has_tags(&flat.root) && !flat.definitions.values().any(has_tags) {
        return true;
    }
    let mut marker = PiiMarker { flat, paths, steps: 0 };
    let schemas = marker.applying(vec![&flat.root], &mut HashSet::new());
    let is_closed = contract.unknown_fields == UnknownFields::Forbid;
    let is_complete = marker.members(&schemas, "$", is_closed, &mut contract.fields);
    if schemas.iter().any(|schema| is_tagged(schema)) {
        for field in &mut contract.fields {
            field.pii = true;
        }
    }
    // The values of undeclared fields are masked as soon as any field is.
    is_complete || contract.all_fields().iter().any(|(_, field)| field.pii)
}

fn is_tagged(schema: &Schema) -> bool {
    let tags = schema.get(TAGS).and_then(Value::as_array);
    tags.into_iter().flatten().filter_map(Value::as_str).any(is_pii_tag)
}

/// The schemas directly under these keywords.
fn under<'a>(schemas: &[&'a Schema], keywords: &[&str]) -> Vec<&'a Value> {
    let mut found = Vec::new();
    for (keyword, value) in schemas.iter().copied().flatten().filter(|(key, _)| keywords.contains(&key.as_str())) {
        match (keyword.as_str(), value) {
            (_, Value::Array(list)) => found.extend(list),
            ("patternProperties" | "dependentSchemas", Value::Object(map)) => found.extend(map.values()),
            _ => found.push(value),
        }
    }
    found
}

fn properties<'a>(schemas: &[&'a Schema]) -> Vec<(&'a String, &'a Value)> {
    schemas.iter().filter_map(|schema| schema.get("properties")?.as_object()).flatten().collect()
}

struct PiiMarker<'a> {
    flat: &'a FlatSchema,
    paths: &'a PiiPaths,
    steps: usize,
}

impl<'a> PiiMarker<'a> {
    /// These schemas and all that may apply to the same value, but for the definitions that have been `seen`.
    fn applying(&mut self, mut pending: Vec<&'a Value>, seen: &mut HashSet<&'a str>) -> Vec<&'a Schema> {
        let mut schemas = Vec::new();
        while let Some(schema) = pending.pop() {
            let Value::Object(schema) = schema else { continue };
            self.steps += 1;
            schemas.push(schema);
            pending.extend(under(&[schema], &["allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"]));
            if let Some(name) = referred(schema).filter(|name| seen.insert(name)) {
                pending.extend(self.flat.definitions.get(name));
            }
        }
        schemas
    }

    fn field(&mut self, schemas: Vec<&'a Value>, path: &str, field: &mut Field) {
        if self.steps > MAX_STEPS {
            field.pii = true;
            return;
        }
        let is_listed = !field.name.is_empty() && self.paths.contains(path);
        let applying = self.applying(schemas.clone(), &mut HashSet::new());
        field.pii |= is_listed || applying.iter().any(|schema| is_tagged(schema));
        let is_closed = field.kind.is_closed();
        field.pii |= match &mut field.kind {
            FieldType::Object { fields, .. } => !self.members(&applying, path, is_closed, fields),
            FieldType::Array(item) => {
                self.field(under(&applying, &OF_ITEMS), path, item);
                false
            }
            FieldType::Map(value) => {
                self.field(under(&applying, &OF_OTHER_KEYS), &format!("{path}.*"), value);
                properties(&applying).into_iter().any(|(name, schema)| self.member_holds_tag(name, schema, path))
            }
            FieldType::Json => self.holds_tag(schemas, path),
            _ => false,
        };
    }

    /// Marks the fields of an object, and declares the tagged properties that only a branch of its schema has. Says
    /// whether that covers all of its tags.
    fn members(&mut self, schemas: &[&'a Schema], path: &str, is_closed: bool, fields: &mut Vec<Field>) -> bool {
        let mut by_name = BTreeMap::<&str, Vec<&Value>>::new();
        for (name, schema) in properties(schemas) {
            by_name.entry(name).or_default().push(schema);
        }
        for field in fields.iter_mut() {
            let own = by_name.remove(field.name.as_str()).unwrap_or_default();
            self.field(own, &format!("{path}.{}", field.name), field);
        }
        let mut is_complete = !self.holds_tag(under(schemas, &OF_OTHER_KEYS), &format!("{path}.*"));
        for (name, own) in by_name {
            if !own.into_iter().any(|schema| self.member_holds_tag(name, schema, path)) {
                continue;
            }
            if is_closed || !can_be_column(name) {
                is_complete = false;
            } else {
                fields.push(Field {
                    name: name.to_owned(),
                    pii: true,
                    null_means: NullMeans::Value,
                    ..Field::default()
                });
            }
        }
        is_complete
    }

    fn member_holds_tag(&mut self, name: &str, schema: &'a Value, parent: &str) -> bool {
        let path = format!("{parent}.{name}");
        self.paths.contains(&path) || self.holds_tag(vec![schema], &path)
    }

    /// Whether a value of these schemas, or any value within it, is tagged.
    fn holds_tag(&mut self, schemas: Vec<&'a Value>, path: &str) -> bool {
        let mut seen = HashSet::new();
        let mut pending = vec![(schemas, path.to_owned())];
        while let Some((schemas, path)) = pending.pop() {
            if schemas.is_empty() {
                continue;
            }
            let schemas = self.applying(schemas, &mut seen);
            if self.steps > MAX_STEPS || schemas.iter().any(|schema| is_tagged(schema)) {
                return true;
            }
            for (name, schema) in properties(&schemas) {
                let path = format!("{path}.{name}");
                if self.paths.contains(&path) {
                    return true;
                }
                pending.push((vec![schema], path));
            }
            pending.push((under(&schemas, &OF_OTHER_KEYS), format!("{path}.*")));
            pending.push((under(&schemas, &OF_ITEMS), path));
        }
        false
    }
}
