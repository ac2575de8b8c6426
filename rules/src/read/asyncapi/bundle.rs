//! Makes a schema of a document stand alone, as the JSON Schema and Avro readers expect. Nodes keep their places.

use std::collections::{HashMap, HashSet};

use super::document::{Document, child, reference_of, split, steps};
use super::format::{Dialect, dialect};
use crate::Mistake;
use crate::read::json_schema::keywords::{DRAFT_4, Holds, holds};
use crate::read::node::Value;
use crate::read::yaml::MAX_DEPTH;
use crate::read::{YamlNode, avro};

/// What AsyncAPI and OpenAPI add to JSON Schema, and what only locates schemas. None of them judges a message.
const DROPPED: [&str; 8] = ["discriminator", "externalDocs", "xml", "$schema", "$id", "id", "definitions", "$defs"];
/// The formats of AsyncAPI and OpenAPI that are hints for code generators.
const HINT_FORMATS: [&str; 4] = ["float", "double", "binary", "password"];
const BASE64: &str = "^[A-Za-z0-9+/]*={0,2}$";
/// The attributes of an Avro field from which AsyncAPI's parser makes constraints.
const AVRO_CONSTRAINTS: [&str; 11] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];

/// One JSON Schema that any of these schemas satisfies, with all that they refer to under its `definitions`.
pub(super) fn json_schema(schemas: &[(YamlNode, Dialect)], document: &Document) -> Result<YamlNode, Mistake> {
    let (first, dialect) = &schemas[0];
    let place = &first.place;
    let mut bundler =
        Bundler { document, draft: dialect.draft, names: HashMap::new(), taken: HashSet::new(), pending: Vec::new() };
    let mut branches = Vec::new();
    for (schema, dialect) in schemas {
        branches.push(bundler.schema(schema, &Scope { dialect: *dialect, outermost: schema.clone() })?);
    }
    let mut definitions = Vec::new();
    while let Some((name, schema, scope)) = bundler.pending.pop() {
        definitions.push((name, bundler.schema(&schema, &scope)?));
    }
    let definitions = definitions.iter().map(|(name, schema)| (name.as_str(), schema.clone()));
    let keyword = if branches.len() == 1 { "allOf" } else { "anyOf" };
    let root = match &branches[..] {
        [only] if only.is_map() => only.clone(),
        _ => YamlNode::of_entries([(keyword, YamlNode::of_items(branches, place))], place),
    };
    let root = root.with("$schema", YamlNode::of_text(dialect.draft, place));
    Ok(root.with("definitions", YamlNode::of_entries(definitions, place)))
}

#[derive(Clone)]
struct Scope {
    dialect: Dialect,
    /// A schema that was pasted into a document still refers to its own `#/definitions`.
    outermost: YamlNode,
}

struct Bundler<'a> {
    document: &'a Document,
    draft: &'static str,
    /// The name of each definition, by the place of its schema and whether that has `nullable`.
    names: HashMap<(String, bool), String>,
    taken: HashSet<String>,
    pending: Vec<(String, YamlNode, Scope)>,
}

impl Bundler<'_> {
    /// Takes a schema, or a list of them.
    fn schema(&mut self, node: &YamlNode, scope: &Scope) -> Result<YamlNode, Mistake> {
        self.document.spend(&node.place)?;
        if node.is_list() {
            let items: Result<Vec<_>, _> = node.items().iter().map(|item| self.schema(item, scope)).collect();
            return Ok(YamlNode::of_items(items?, &node.place));
        }
        if !node.is_map() {
            return Ok(node.clone());
        }
        let has_own = node.has("definitions") || node.has("$defs");
        let scope = &Scope { outermost: if has_own { node } else { &scope.outermost }.clone(), ..*scope };
        let mut entries = Vec::new();
        for (name, key, value) in node.entries().filter(|(name, ..)| !DROPPED.contains(name)) {
            let value = match holds(name) {
                _ if name == "$ref" && value.text().is_some() => self.refer(value, scope)?,
                // A key with no value, as in `properties:`, says nothing.
                _ if value.is_null() && !matches!(name, "const" | "default" | "type") => continue,
                Holds::Schemas => self.schema(value, scope)?,
                Holds::NamedSchemas => self.named_schemas(&self.document.follow(value)?.node, scope)?,
                Holds::Data if name == "enum" => self.document.follow(value)?.node,
                Holds::Data => value.clone(),
            };
            entries.push((key.clone(), value));
        }
        let mut schema = YamlNode { value: Value::Map(entries.into()), place: node.place.clone() };
        if self.draft != DRAFT_4 {
            schema = with_numbers_as_exclusive_bounds(schema);
        }
        schema = with_format_spelled_out(schema);
        Ok(if scope.dialect.has_nullable { without_nullable(&schema) } else { schema })
    }

    fn named_schemas(&mut self, map: &YamlNode, scope: &Scope) -> Result<YamlNode, Mistake> {
        if !map.is_map() {
            return Ok(map.clone());
        }
        let mut entries = Vec::new();
        for (_, key, schema) in map.entries() {
            entries.push((key.clone(), self.schema(schema, scope)?));
        }
        Ok(YamlNode { value: Value::Map(entries.into()), place: map.place.clone() })
    }

    /// The reference as the bundle spells it.
    fn refer(&mut self, reference: &YamlNode, scope: &Scope) -> Result<YamlNode, Mistake> {
        let part = self.document.part_named(reference)?;
        let (file, fragment) = split(reference);
        if !part.path.is_empty() && part.tree.has("$schema") && !part.tree.has("asyncapi") {
            // A file that names its draft is left to the JSON Schema reader, which knows its ids and anchors.
            return Ok(YamlNode::of_text(&format!("{}#{fragment}", part.path), &reference.place));
        }
        let steps = steps(reference);
        let nearby = steps.iter().try_fold(&scope.outermost, |node, step| child(node, step));
        let mut scope = scope.clone();
        let mut target = match (self.document.look_up(reference), nearby) {
            (Ok(target), _) if !target.node.has("asyncapi") => target.node,
            (_, Some(nearby)) if file.is_empty() => nearby.clone(),
            (outcome, _) => outcome?.node,
        };
        if let (Some(format), Some(schema)) = (target.get("schemaFormat"), target.get("schema")) {
            scope.dialect = dialect(format)?;
            target = schema.clone();
        }
        let count = self.names.len();
        let name = self.names.entry((target.place.to_string(), scope.dialect.has_nullable)).or_insert_with(|| {
            let last = steps.last().cloned().unwrap_or_else(|| part.file.stem());
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            while !self.taken.insert(name.clone()) {
                name = format!("{name}_{count}");
            }
            self.pending.push((name.clone(), target, scope));
            name
        });
        Ok(YamlNode::of_text(&format!("#/definitions/{name}"), &reference.place))
    }
}

fn is_true(node: Option<&YamlNode>) -> bool {
    node.is_some_and(|node| node.text().is_some() && node.to_json() == true)
}

/// OpenAPI 3.0 writes `minimum: 0` and `exclusiveMinimum: true`, as draft 4 does.
fn with_numbers_as_exclusive_bounds(mut schema: YamlNode) -> YamlNode {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        let Some(flag) = schema.get(exclusive).filter(|flag| flag.to_json().is_boolean()) else { continue };
        schema = match schema.get(inclusive).filter(|_| is_true(Some(flag))) {
            Some(bound) => schema.with(exclusive, bound.clone()).keeping(|key| key != inclusive),
            None => schema.keeping(|key| key != exclusive),
        };
    }
    schema
}

/// Puts keywords of JSON Schema in the place of a `format` that only AsyncAPI and OpenAPI have.
fn with_format_spelled_out(schema: YamlNode) -> YamlNode {
    let Some(format) = schema.get("format") else { return schema };
    let number = |value: i64| YamlNode { value: Value::Plain(value.to_string().into()), place: format.place.clone() };
    let range = |least, most| vec![("minimum", number(least)), ("maximum", number(most))];
    let keywords = match format.text().unwrap_or_default() {
        "int32" => range(i32::MIN.into(), i32::MAX.into()),
        "int64" => range(i64::MIN, i64::MAX),
        "byte" => vec![("pattern", YamlNode::of_text(BASE64, &format.place))],
        name if HINT_FORMATS.contains(&name) => Vec::new(),
        _ => return schema,
    };
    let mut rest = schema.keeping(|key| key != "format");
    // A bound that is stated is the narrower one. A `number` stays a double, for which the widest has too many digits.
    let is_double = schema.text_of("type") == Some("number");
    for (keyword, value) in keywords.into_iter().filter(|(keyword, _)| !schema.has(keyword) && !is_double) {
        rest = rest.with(keyword, value);
    }
    rest
}

fn without_nullable(schema: &YamlNode) -> YamlNode {
    let rest = schema.keeping(|key| key != "nullable");
    if !is_true(schema.get("nullable")) {
        return rest;
    }
    let place = &schema.place;
    let null = YamlNode::of_entries([("type", YamlNode::of_text("null", place))], place);
    let is_note = |key: &str| key == "description" || key.starts_with("x-");
    rest.keeping(is_note).with("anyOf", YamlNode::of_items([rest.keeping(|key| !is_note(key)), null], place))
}

/// An Avro schema with its references written out.
pub(super) struct AvroSchema {
    pub root: YamlNode,
    /// The first key that is a constraint to AsyncAPI's parser, and none to Avro.
    pub constraint: Option<YamlNode>,
}

pub(super) fn avro_schema(schema: &YamlNode, document: &Document) -> Result<AvroSchema, Mistake> {
    let mut inliner = Inliner { document, defined: HashSet::new(), constraint: None };
    let root = inliner.inline(schema, "", 0)?;
    Ok(AvroSchema { root, constraint: inliner.constraint })
}

struct Inliner<'a> {
    document: &'a Document,
    /// Avro defines a type once, and names it afterwards.
    defined: HashSet<String>,
    constraint: Option<YamlNode>,
}

impl Inliner<'_> {
    fn inline(&mut self, given: &YamlNode, namespace: &str, depth: usize) -> Result<YamlNode, Mistake> {
        self.document.spend(&given.place)?;
        if depth > MAX_DEPTH {
            return Err(Mistake::error(&given.place, format!("this schema nests more than {MAX_DEPTH} levels deep")));
        }
        let mut node = self.document.follow(given)?.node;
        if let Some(schema) = node.get("schema").filter(|_| node.has("schemaFormat")) {
            return self.inline(schema, namespace, depth + 1);
        }
        if node.is_list() {
            let items: Result<Vec<_>, _> =
                node.items().iter().map(|item| self.inline(item, namespace, depth + 1)).collect();
            return Ok(YamlNode::of_items(items?, &node.place));
        }
        let own = avro::full_name(&node, namespace);
        if let Some(name) = &own
            && !self.defined.insert(name.clone())
            && reference_of(given).is_some()
        {
            return Ok(YamlNode::of_text(name, &given.place));
        }
        if self.constraint.is_none() {
            let found = node.entries().find(|(name, ..)| AVRO_CONSTRAINTS.contains(name));
            self.constraint = found.map(|(_, key, _)| key.clone());
        }
        let namespace = own.as_ref().map_or(namespace, |own| own.rsplit_once('.').map_or("", |(outer, _)| outer));
        for key in ["type", "items", "values", "fields"] {
            if let Some(inner) = node.get(key).filter(|inner| inner.text().is_none()) {
                node = node.with(key, self.inline(inner, namespace, depth + 1)?);
            }
        }
        Ok(node)
    }
}
