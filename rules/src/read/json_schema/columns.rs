//! Moves each keyword that has an exact column form out of a flattened schema and into a field.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::flatten::{FlatSchema, PLACE, STRICT_INTEGER, with_definitions};
use super::keywords::{OF_ANY_TYPE, OF_TYPE, asserts, keywords_of, referred, visit_all};
use super::scalars::{self, AllOf};
use crate::read::budget::Budget;
use crate::read::without_repeats;
use crate::{Contract, Field, FieldType, NullMeans, Place, UnknownFields};

/// How many bytes of definitions are copied to where they are referred to. Past that, they stay in the rule.
const MAX_INLINED_BYTES: usize = 16 << 20;
const MAX_INLINED_DEPTH: usize = 64;
const DRAFT_4_INTEGER: &str = "urn:stipule:draft-04-integer";

/// The schema allows no object, and so no message, but only values of these types.
pub(super) struct NoObject(pub Vec<&'static str>);

struct FieldExtractor<'a> {
    flat: &'a FlatSchema,
    /// The definitions being copied on the way here, which a recursive schema would copy for ever.
    open: Vec<String>,
    inlined_bytes: usize,
    budget: Budget,
}

/// Gives the contract its fields, and returns the schema of what they do not check.
pub(super) fn split(flat: &FlatSchema, contract: &mut Contract) -> Result<Option<Value>, NoObject> {
    let mut split = FieldExtractor { flat, open: Vec::new(), inlined_bytes: 0, budget: Budget::default() };
    let mut parts = split.parts(flat.root.clone());
    let types = split.possible_types(flat.root.clone(), 0);
    if !types.contains(&"object") {
        return Err(NoObject(types));
    }
    parts.take_types();
    let whole = split.annotated(&parts);
    contract.description = whole.description;
    contract.facts = whole.facts;
    let (fields, unknown_fields) = split.object(&mut parts, 0);
    contract.fields = fields;
    contract.unknown_fields = unknown_fields;
    if unknown_fields == UnknownFields::Warn {
        inherit_warn(&mut contract.fields);
    }
    let rest = rest_of(parts, "object");
    Ok((rest != true).then(|| whole_document(rest, &flat.definitions)))
}

/// Leaves an open object to the contract's setting where that says the same, so that the setting can be changed.
fn inherit_warn(fields: &mut [Field]) {
    for field in fields {
        if let FieldType::Object { unknown_fields, .. } = &mut field.kind {
            unknown_fields.take_if(|own| *own == UnknownFields::Warn);
        }
        inherit_warn(field.children_mut());
    }
}

impl FieldExtractor<'_> {
    /// The schemas that all apply to one value, through `$ref` and `allOf`. The first holds the others.
    fn parts(&mut self, schema: Value) -> AllOf {
        let mut parts: Vec<Map<_, _>> = Vec::new();
        let mut pending = vec![schema];
        while let Some(schema) = pending.pop() {
            let mut part = keywords_of(schema);
            let mut members = match part.shift_remove("allOf") {
                Some(Value::Array(members)) => members,
                _ => Vec::new(),
            };
            if let Some(definition) = self.inline(&part) {
                part.shift_remove("$ref");
                members.insert(0, definition);
            }
            // `unevaluated*` sees what the schemas under it have evaluated, so only the first part may have it.
            let looks_down = part.keys().any(|key| key.starts_with("unevaluated"));
            let is_alone = pending.is_empty() && !parts.iter().flat_map(Map::keys).any(|key| asserts(key));
            if looks_down && !is_alone {
                if !members.is_empty() {
                    part.insert("allOf".into(), members.into());
                }
                parts.push(Map::from_iter([("allOf".to_owned(), json!([part]))]));
            } else {
                parts.insert(if looks_down { 0 } else { parts.len() }, part);
                pending.extend(members.into_iter().rev());
            }
        }
        AllOf(parts)
    }

    /// The types that a schema leaves open, judged by its `type`, its lists of values and its branches.
    fn possible_types(&self, schema: Value, depth: usize) -> Vec<&'static str> {
        const MAX_DEPTH: usize = 2;
        const MAX_BRANCHES: usize = 32;
        let mut alone = Self { flat: self.flat, open: Vec::new(), inlined_bytes: 0, budget: Budget::default() };
        let mut parts = alone.parts(schema);
        let mut types = parts.take_types();
        let choices = parts.all("anyOf").chain(parts.all("oneOf")).filter_map(Value::as_array).take(1);
        for branches in choices.filter(|branches| depth < MAX_DEPTH && branches.len() <= MAX_BRANCHES) {
            let allowed: Vec<_> = branches.iter().flat_map(|one| self.possible_types(one.clone(), depth + 1)).collect();
            types.retain(|name| allowed.contains(name) || *name == "number" && allowed.contains(&"integer"));
        }
        types
    }

    fn inline(&mut self, part: &Map<String, Value>) -> Option<Value> {
        let name = referred(part).filter(|name| !self.open.iter().any(|open| open == name))?;
        let definition = self.flat.definitions.get(name)?;
        if self.inlined_bytes > MAX_INLINED_BYTES || self.open.len() >= MAX_INLINED_DEPTH {
            return None;
        }
        self.inlined_bytes += definition.to_string().len();
        self.open.push(name.to_owned());
        Some(definition.clone())
    }

    /// A field that takes any value, with what the schemas say about it.
    fn annotated(&self, parts: &AllOf) -> Field {
        let text = |key| parts.all(key).find_map(Value::as_str).map(str::to_owned);
        let place = parts.all(PLACE).find_map(|index| self.flat.places.get(usize::try_from(index.as_u64()?).ok()?));
        let facts = parts.0.iter().rev().flatten().filter(|(key, _)| key.starts_with("x-"));
        Field {
            null_means: NullMeans::Value,
            description: text("description"),
            facts: facts.map(|(key, value)| (key.clone(), value.clone())).collect(),
            place: place.cloned().unwrap_or_default(),
            ..Field::default()
        }
    }

    /// The field for a schema, and the schema of what that does not check.
    fn field(&mut self, schema: Value, depth: usize) -> (Field, Value) {
        let open = self.open.len();
        let parts = self.parts(schema.clone());
        let mut field = self.annotated(&parts);
        let rest = if self.budget.spend(depth) { self.typed(parts, &mut field, depth) } else { None };
        self.open.truncate(open);
        (field, rest.unwrap_or_else(|| pruned(schema)))
    }

    /// Gives the field a type if the schemas allow just one, with or without null.
    fn typed(&mut self, mut parts: AllOf, field: &mut Field, depth: usize) -> Option<Value> {
        if let Some((keyword, branch)) = parts.nullable_branch() {
            let (inner, rest) = self.field(branch, depth + 1);
            // Under `oneOf`, a null that both branches take is invalid.
            if inner.kind == FieldType::Json || keyword == "oneOf" && inner.null_means == NullMeans::Value {
                return None;
            }
            let outer = std::mem::replace(field, Field { null_means: NullMeans::Value, ..inner });
            field.description = outer.description.or(field.description.take());
            field.facts.extend(outer.facts);
            field.place = outer.place;
            return Some(if rest == true { rest } else { json!({"if": {"type": "null"}, "else": rest}) });
        }
        let types = parts.take_types();
        let (&[name] | &[name, "null"]) = types.as_slice() else { return None };
        match name {
            "null" => return None,
            "object" => self.object_or_map(&mut parts, field, depth),
            "array" => self.array(&mut parts, field, depth),
            _ => scalars::lift(name, &mut parts, field),
        }
        let nullable = types.len() == 2;
        field.null_means = if nullable { NullMeans::Value } else { NullMeans::WrongType };
        // A value of another type is the column's to report.
        let needs_guard = name == "integer" || OF_ANY_TYPE.iter().any(|keyword| parts.has(keyword));
        Some(match rest_of(parts, name) {
            rest if rest == true || !needs_guard => rest,
            rest => json!({"if": {"type": types}, "then": rest}),
        })
    }

    /// Splits the schemas that several parts give one child, and leaves the rest in the first of their slots.
    fn child(&mut self, mut slots: Vec<&mut Value>, parent: &Place, depth: usize) -> Field {
        let mut schemas: Vec<_> = slots.iter_mut().map(|slot| std::mem::replace(*slot, true.into())).collect();
        let schema = match schemas.len() {
            0 | 1 => schemas.pop().unwrap_or(true.into()),
            _ => json!({"allOf": schemas}),
        };
        let (mut field, rest) = self.field(schema, depth + 1);
        if field.place.line == 0 {
            field.place = parent.clone();
        }
        if let Some(first) = slots.first_mut() {
            **first = rest;
        }
        field
    }

    fn array(&mut self, parts: &mut AllOf, field: &mut Field, depth: usize) {
        let slots = parts.0.iter_mut().filter(|part| !part.contains_key("prefixItems"));
        let item = self.child(slots.filter_map(|part| part.get_mut("items")).collect(), &field.place, depth);
        parts.take_lengths("Items", field);
        let compares_exactly = !matches!(
            item.kind,
            FieldType::Double | FieldType::Json | FieldType::Object { .. } | FieldType::Array(_) | FieldType::Map(_)
        );
        if compares_exactly && item.null_means == NullMeans::WrongType {
            field.unique_items = parts.take_all("uniqueItems").contains(&true.into());
        }
        field.kind = FieldType::Array(Box::new(item));
    }

    fn object_or_map(&mut self, parts: &mut AllOf, field: &mut Field, depth: usize) {
        if !names_of(parts).is_empty() {
            let (fields, unknown) = self.object(parts, depth);
            field.kind = FieldType::Object { fields, unknown_fields: Some(unknown) };
            return;
        }
        let covers_all =
            |part: &&mut Map<_, _>| !part.contains_key("patternProperties") && !part.contains_key("properties");
        let slots = parts.0.iter_mut().filter(covers_all).filter_map(|part| part.get_mut("additionalProperties"));
        field.kind = FieldType::Map(Box::new(self.child(slots.collect(), &field.place, depth)));
        parts.take_lengths("Properties", field);
    }

    fn object(&mut self, parts: &mut AllOf, depth: usize) -> (Vec<Field>, UnknownFields) {
        let names = names_of(parts);
        let mut required = HashSet::new();
        for list in parts.0.iter_mut().filter_map(|part| part.get_mut("required")?.as_array_mut()) {
            let lifted = list.extract_if(.., |name| name.as_str().is_some_and(can_be_column));
            required.extend(lifted.filter_map(|name| name.as_str().map(str::to_owned)));
        }
        let place = self.annotated(parts).place;
        let mut fields = Vec::new();
        for name in &names {
            let slots = parts.0.iter_mut().filter_map(|part| part.get_mut("properties")?.get_mut(name));
            let field = self.child(slots.collect(), &place, depth);
            fields.push(Field { name: name.clone(), required: required.contains(name), ..field });
        }
        (fields, take_unknown(parts, &names))
    }
}

/// The other names would have no path, or that of another field.
pub(super) fn can_be_column(name: &str) -> bool {
    !name.is_empty() && !name.contains(char::is_control) && !name.contains("[]")
}

/// The declared and the required properties, in order.
fn names_of(parts: &AllOf) -> Vec<String> {
    let declared = parts.all("properties").filter_map(Value::as_object).flat_map(|map| map.keys().map(String::as_str));
    let required = parts.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    without_repeats(declared.chain(required).filter(|name| can_be_column(name)).map(str::to_owned))
}

/// Takes out each keyword that forbids exactly the keys that are no fields.
fn take_unknown(parts: &mut AllOf, names: &[String]) -> UnknownFields {
    let declares_all = |parts: &[Map<String, Value>]| {
        let declared = parts.iter().filter_map(|part| part.get("properties")?.as_object()).flat_map(Map::keys);
        let declared: HashSet<_> = declared.collect();
        declared.len() == names.len() && names.iter().all(|name| declared.contains(name))
    };
    let evaluates_more = ["$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "patternProperties"];
    let mut forbids = parts.0[0].get("unevaluatedProperties") == Some(&false.into())
        && declares_all(&parts.0)
        && !evaluates_more.iter().chain(&["additionalProperties"]).any(|keyword| parts.has(keyword));
    if forbids {
        parts.0[0].shift_remove("unevaluatedProperties");
    }
    for part in &mut parts.0 {
        let is_closed = part.get("additionalProperties") == Some(&false.into());
        if is_closed && !part.contains_key("patternProperties") && declares_all(std::slice::from_ref(part)) {
            part.shift_remove("additionalProperties");
            forbids = true;
        }
    }
    let expects_more = ["additionalProperties", "patternProperties", "unevaluatedProperties", "anyOf", "oneOf"];
    match forbids {
        true => UnknownFields::Forbid,
        false if expects_more.iter().any(|keyword| parts.has(keyword)) => UnknownFields::Allow,
        false => UnknownFields::Warn,
    }
}

/// What the parts still ask of a value of the given type; `true` if nothing.
fn rest_of(AllOf(mut parts): AllOf, name: &str) -> Value {
    let family = if name == "integer" { "number" } else { name };
    for (_, keywords) in OF_TYPE.iter().filter(|(of, _)| *of != family) {
        for part in &mut parts {
            part.retain(|key, _| !keywords.contains(&key.as_str()));
        }
    }
    let mut first = parts.remove(0);
    if let Some(members) = first.shift_remove("allOf") {
        parts.push(Map::from_iter([("allOf".to_owned(), members)]));
    }
    let looks_down = first.keys().any(|key| key.starts_with("unevaluated"));
    first.insert("allOf".into(), parts.into());
    let mut schema = pruned(first.into());
    if !looks_down {
        drop_inert(&mut schema);
    }
    schema
}

/// The schema without annotations; `true` if nothing else is left.
fn pruned(mut schema: Value) -> Value {
    visit_all(&mut schema, &mut |keywords| {
        keywords
            .retain(|key, value| asserts(key) && !(key == "required" && *value == json!([])) || key == STRICT_INTEGER);
        if let Some(Value::Array(members)) = keywords.get_mut("allOf") {
            members.retain(|member| *member != true && *member != json!({}));
            if members.is_empty() {
                keywords.shift_remove("allOf");
            }
        }
    });
    if schema == json!({}) { true.into() } else { schema }
}

/// Removes the subschemas that have become `true`, where no other keyword depends on their being there.
fn drop_inert(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if keywords.keys().any(|key| key.starts_with("unevaluated")) {
        return;
    }
    keywords.retain(|key, value| match key.as_str() {
        "items" | "additionalProperties" => *value != true && *value != json!({}),
        key => key != "uniqueItems" || *value == true,
    });
    let names_matter = keywords.contains_key("additionalProperties");
    keywords.retain(|key, value| match (key.as_str(), value) {
        ("properties", Value::Object(properties)) => {
            properties.retain(|_, rest| names_matter || *rest != true);
            !properties.is_empty()
        }
        ("allOf", Value::Array(members)) => {
            for member in members.iter_mut() {
                drop_inert(member);
            }
            members.retain(|member| *member != true);
            !members.is_empty()
        }
        _ => true,
    });
    match (keywords.len(), keywords.get_mut("allOf")) {
        (0, _) => *schema = true.into(),
        (1, Some(Value::Array(members))) if members.len() == 1 => *schema = members.remove(0),
        _ => {}
    }
}

/// The rest of a schema with the definitions that it still reaches.
fn whole_document(mut rest: Value, definitions: &Map<String, Value>) -> Value {
    let mut reached = Map::new();
    let mut pending = Vec::new();
    let mut is_strict = false;
    let mut finish = |schema: &mut Value, pending: &mut Vec<String>| {
        visit_all(schema, &mut |keywords| {
            if let Some(name) = referred(keywords) {
                pending.push(name.to_owned());
            }
            if keywords.shift_remove(STRICT_INTEGER).is_some() {
                is_strict = true;
                if let Value::Array(members) = keywords.entry("allOf").or_insert(json!([])) {
                    members.push(json!({"$ref": DRAFT_4_INTEGER}));
                }
            }
        });
    };
    finish(&mut rest, &mut pending);
    while let Some(name) = pending.pop() {
        if let Some(definition) = definitions.get(&name).filter(|_| !reached.contains_key(&name)) {
            let mut definition = pruned(definition.clone());
            finish(&mut definition, &mut pending);
            reached.insert(name, definition);
        }
    }
    if is_strict {
        // No later draft can say that `7.0` is no integer, so this one definition stays in draft 4.
        let definition = json!({
            "$schema": "http://json-schema.org/draft-04/schema#", "$id": DRAFT_4_INTEGER, "id": DRAFT_4_INTEGER,
            "anyOf": [{"type": "integer"}, {"not": {"type": "number", "multipleOf": 1}}],
        });
        reached.insert("draft-04-integer".into(), definition);
    }
    with_definitions(rest, reached)
}
