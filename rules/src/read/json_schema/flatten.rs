//! Rewrites a schema of any draft, with all that it refers to, as one document of draft 2020-12 that has no ids or
//! anchors. Each reference then leads to an entry of `$defs`, so keywords can be taken out of any other schema
//! without changing what a reference means.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use referencing::{Draft, Resolved, Resolver, uri};
use serde_json::{Map, Value, json};

use super::documents::SchemaDocuments;
use super::keywords::{
    ANNOTATIONS, COLUMN_FORMATS, DEFINITIONS, DRAFT_2020_12, HOLD_LIST, HOLD_MAP, HOLD_ONE, OTHER_FORMATS, allows,
    asserting, asserts, keywords_of, visit_all,
};
use crate::read::{YamlNode, quoted};
use crate::{Mistake, Place, suggest};

/// The key under which a flattened schema holds the index of its place.
pub(super) const PLACE: &str = "$place";
/// The key that marks a `type` under which `7.0` is no integer, as in draft 4.
pub(super) const STRICT_INTEGER: &str = "$strictInteger";
const MAX_DEFINITIONS: usize = 10_000;
/// Keys that judge nothing and are worth no warning.
pub(super) const INERT: [&str; 13] = [
    "$schema",
    "$id",
    "id",
    "$anchor",
    "$dynamicAnchor",
    "$recursiveAnchor",
    "$vocabulary",
    "$defs",
    "definitions",
    "contentSchema",
    "example",
    "version",
    "self",
];

pub(super) struct FlatSchema {
    pub root: Value,
    pub definitions: Map<String, Value>,
    pub places: Vec<Place>,
}

impl FlatSchema {
    pub fn into_schema(self) -> Value {
        let mut schema = with_definitions(self.root, self.definitions);
        visit_all(&mut schema, &mut |keywords| keywords.retain(|key, _| key != PLACE && key != STRICT_INTEGER));
        schema
    }
}

/// A whole document.
pub(super) fn with_definitions(root: Value, definitions: Map<String, Value>) -> Value {
    let mut document = Map::from_iter([("$schema".to_owned(), json!(DRAFT_2020_12))]);
    document.extend(keywords_of(root));
    if !definitions.is_empty() {
        document.insert("$defs".into(), definitions.into());
    }
    document.into()
}

/// For each dynamic anchor, the URI of the outermost resource on the way here that declares it. The anchor of
/// `$recursiveRef` has the empty name.
type Bindings = BTreeMap<String, String>;

#[derive(Clone)]
struct ReferenceScope<'r> {
    resolver: Resolver<'r>,
    draft: Draft,
    bindings: Bindings,
}

#[derive(Default)]
struct SchemaFlattener<'r> {
    /// The node of each object of the documents, by its address.
    nodes: HashMap<*const Value, &'r YamlNode>,
    absent: BTreeSet<String>,
    dynamic_anchors: BTreeSet<String>,
    /// A schema is defined once for each way in which its dynamic references can resolve.
    names: HashMap<(*const Value, Bindings), String>,
    taken: HashSet<String>,
    pending: Vec<(String, &'r Value, ReferenceScope<'r>)>,
    places: Vec<Place>,
    mistakes: Vec<Mistake>,
}

pub(super) fn flatten(documents: &SchemaDocuments, mistakes: &mut Vec<Mistake>) -> Option<FlatSchema> {
    let first = &documents.0[0];
    let whole = first.node.as_ref().map(|node| node.place.clone()).unwrap_or_default();
    let mut fail = |error: &referencing::Error| mistakes.push(Mistake::error(&whole, error.to_string()));
    let (registry, absent) = documents.registry();
    let registry = registry.inspect_err(&mut fail).ok()?;
    let root = uri::from_str(&first.uri).and_then(|uri| registry.resolver(uri).lookup("#")).inspect_err(fail).ok()?;
    let mut flattening = SchemaFlattener {
        absent,
        // The meta-schemas of the drafts use these two.
        dynamic_anchors: BTreeSet::from(["meta".to_owned(), String::new()]),
        ..SchemaFlattener::default()
    };
    for document in &documents.0 {
        flattening.survey(&document.schema, document.node.as_ref());
    }
    let (schema, scope) = flattening.enter(root, &Bindings::new());
    let root = flattening.schema(schema, &scope);
    let mut definitions = Map::new();
    while let Some((name, schema, scope)) = flattening.pending.pop() {
        if definitions.len() == MAX_DEFINITIONS {
            mistakes.push(Mistake::error(&whole, format!("this schema refers to more than {MAX_DEFINITIONS} others")));
            return None;
        }
        definitions.insert(name, flattening.schema(schema, &scope));
    }
    let sound = flattening.mistakes.iter().all(|mistake| mistake.level != crate::Level::Error);
    mistakes.append(&mut flattening.mistakes);
    sound.then_some(FlatSchema { root, definitions, places: flattening.places })
}

impl<'r> SchemaFlattener<'r> {
    fn survey(&mut self, value: &'r Value, node: Option<&'r YamlNode>) {
        match value {
            Value::Object(members) => {
                if let Some(node) = node {
                    self.nodes.insert(std::ptr::from_ref(value), node);
                }
                if let Some(anchor) = value["$dynamicAnchor"].as_str() {
                    self.dynamic_anchors.insert(anchor.to_owned());
                }
                let children: HashMap<_, _> = node.iter().flat_map(|n| n.entries()).map(|(k, _, v)| (k, v)).collect();
                for (key, child) in members {
                    self.survey(child, children.get(key.as_str()).copied());
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.survey(item, node.and_then(|node| node.items().get(index)));
                }
            }
            _ => {}
        }
    }

    fn place(&self, schema: &Value, key: &str) -> Place {
        self.nodes.get(&std::ptr::from_ref(schema)).map(|node| node.place_of(key).clone()).unwrap_or_default()
    }

    fn warn(&mut self, schema: &Value, key: &str, message: String, hint: impl Into<String>) {
        if self.nodes.contains_key(&std::ptr::from_ref(schema)) {
            self.mistakes.push(Mistake::warning(&self.place(schema, key), message).with_hint(hint));
        }
    }

    fn enter(&self, target: Resolved<'r>, outer: &Bindings) -> (&'r Value, ReferenceScope<'r>) {
        let (schema, resolver, draft) = target.into_inner();
        (schema, self.scope(resolver, draft.detect(schema), outer))
    }

    fn scope(&self, resolver: Resolver<'r>, draft: Draft, outer: &Bindings) -> ReferenceScope<'r> {
        let mut bindings = outer.clone();
        for name in self.dynamic_anchors.iter().filter(|name| !outer.contains_key(*name)) {
            if resolver.lookup(&format!("#{name}")).is_ok_and(|found| declares(found.contents(), name)) {
                bindings.insert(name.clone(), resolver.base_uri().as_str().to_owned());
            }
        }
        ReferenceScope { resolver, draft, bindings }
    }

    fn child(&mut self, schema: &'r Value, scope: &ReferenceScope<'r>) -> Value {
        let resource = scope.draft.detect(schema).create_resource_ref(schema);
        match resource.id().and_then(|_| scope.resolver.in_subresource(resource).ok()) {
            Some(resolver) => self.schema(schema, &self.scope(resolver, resource.draft(), &scope.bindings)),
            None => self.schema(schema, scope),
        }
    }

    fn schema(&mut self, schema: &'r Value, scope: &ReferenceScope<'r>) -> Value {
        let Value::Object(keywords) = schema else { return Value::Bool(schema != false) };
        let mut flat = Map::new();
        if let Some(node) = self.nodes.get(&std::ptr::from_ref(schema)) {
            flat.insert(PLACE.into(), self.places.len().into());
            self.places.push(node.place.clone());
        }
        let only_refers = scope.draft <= Draft::Draft7 && keywords.contains_key("$ref");
        for (key, value) in keywords {
            let is_extension = key.starts_with("x-") || key.starts_with("connect.") || key.starts_with("confluent:");
            if ANNOTATIONS.contains(&key.as_str()) || is_extension {
                flat.insert(key.clone(), value.clone());
            } else if INERT.contains(&key.as_str()) {
            } else if !scope.draft.is_known_keyword(key) {
                self.warn_of_unknown(schema, key);
            } else if !only_refers || key == "$ref" {
                self.keyword(schema, key, scope, &mut flat);
            } else if key != "type" {
                let message = format!("{} is ignored beside `$ref` before draft 2019-09", quoted(key));
                self.warn(schema, key, message, "put the `$ref` inside an `allOf`");
            }
        }
        flat.into()
    }

    fn warn_of_unknown(&mut self, schema: &Value, key: &str) {
        let hint = match suggest(key, asserting().chain(ANNOTATIONS)) {
            Some(near) if near == key => "name a newer draft in `$schema`".to_owned(),
            Some(near) => format!("did you mean {}?", quoted(near)),
            None if key == "nullable" => "add \"null\" to `type`".to_owned(),
            None => "start it with `x-` to keep it as a fact".to_owned(),
        };
        self.warn(schema, key, format!("{} is no keyword of this draft, so it checks nothing", quoted(key)), hint);
    }

    fn keyword(&mut self, schema: &'r Value, key: &str, scope: &ReferenceScope<'r>, flat: &mut Map<String, Value>) {
        let value = &schema[key];
        self.check_text(schema, key);
        let (key, value) = match (key, value) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                let Some(name) = self.refer(schema, key, reference, scope) else { return };
                let reference = json!(format!("{DEFINITIONS}{name}"));
                if flat.contains_key("$ref") { ("allOf", json!([{"$ref": reference}])) } else { ("$ref", reference) }
            }
            ("items", Value::Array(list)) => ("prefixItems", list.iter().map(|one| self.child(one, scope)).collect()),
            ("additionalItems", _) if schema["items"].is_array() => ("items", self.child(value, scope)),
            ("additionalItems", _) | ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => return,
            ("minimum", _) if schema["exclusiveMinimum"] == true => ("exclusiveMinimum", value.clone()),
            ("maximum", _) if schema["exclusiveMaximum"] == true => ("exclusiveMaximum", value.clone()),
            ("dependencies", Value::Object(dependencies)) => {
                let each = dependencies.iter().map(|(name, dependency)| match dependency {
                    Value::Array(_) => json!({"dependentRequired": {name: dependency}}),
                    _ => json!({"dependentSchemas": {name: self.child(dependency, scope)}}),
                });
                ("allOf", each.collect())
            }
            (_, Value::Array(list)) if HOLD_LIST.contains(&key) => {
                (key, list.iter().map(|one| self.child(one, scope)).collect())
            }
            (_, Value::Object(map)) if HOLD_MAP.contains(&key) => {
                (key, map.iter().map(|(name, one)| (name.clone(), self.child(one, scope))).collect())
            }
            _ if HOLD_ONE.contains(&key) => (key, self.child(value, scope)),
            _ if asserts(key) => (key, value.clone()),
            _ => return,
        };
        if key == "type" && scope.draft == Draft::Draft4 && allows(&value, "integer") && !allows(&value, "number") {
            flat.insert(STRICT_INTEGER.into(), true.into());
        }
        match (flat.get_mut(key), value) {
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (_, Value::Array(list)) if list.is_empty() && HOLD_LIST.contains(&key) => {}
            (_, value) => {
                flat.insert(key.into(), value);
            }
        }
    }

    /// Reports a pattern that does not compile, and a format that nothing checks.
    fn check_text(&mut self, schema: &Value, key: &str) {
        let patterns: Vec<&str> = match (key, &schema[key]) {
            ("pattern", Value::String(pattern)) => vec![pattern],
            ("patternProperties", Value::Object(map)) => map.keys().map(String::as_str).collect(),
            ("format", Value::String(format)) if !COLUMN_FORMATS.iter().chain(&OTHER_FORMATS).any(|f| f == format) => {
                let near = suggest(format, COLUMN_FORMATS.into_iter().chain(OTHER_FORMATS));
                let hint = near.map_or("use a `pattern`".into(), |near| format!("did you mean {}?", quoted(near)));
                let message = format!("the format {} is unknown, so it checks nothing", quoted(format));
                return self.warn(schema, key, message, hint);
            }
            _ => return,
        };
        for pattern in patterns {
            if let Err(error) = regress::Regex::with_flags(pattern, "u").or_else(|_| regress::Regex::new(pattern)) {
                let message = format!("{} is not a regular expression: {error}", quoted(pattern));
                self.mistakes
                    .push(Mistake::error(&self.place(schema, key), message).with_hint("the dialect is ECMA-262"));
            }
        }
    }

    /// The name of the definition that a reference leads to.
    fn refer(&mut self, schema: &Value, key: &str, reference: &str, scope: &ReferenceScope<'r>) -> Option<String> {
        let (document, anchor) = reference.split_once('#').unwrap_or((reference, ""));
        let uri = scope.resolver.resolve_uri(&scope.resolver.base_uri().borrow(), document);
        let is_absent = uri.is_ok_and(|uri| self.absent.contains(uri.as_str()));
        let Some(mut target) = scope.resolver.lookup(reference).ok().filter(|_| !is_absent) else {
            let hint = match is_absent {
                true => "nothing is fetched from the network: save that schema beside this file, under its own name",
                false => "what follows `#` is an anchor, or a path such as `/$defs/address`",
            };
            let message = format!("the reference {} leads to no schema", quoted(reference));
            self.mistakes.push(Mistake::error(&self.place(schema, key), message).with_hint(hint));
            return None;
        };
        if key != "$ref"
            && declares(target.contents(), anchor)
            && let Some(outermost) = scope.bindings.get(anchor)
        {
            target = scope.resolver.lookup(&format!("{outermost}#{anchor}")).unwrap_or(target);
        }
        let (target, scope) = self.enter(target, &scope.bindings);
        let identity = (std::ptr::from_ref(target), scope.bindings.clone());
        if let Some(name) = self.names.get(&identity) {
            return Some(name.clone());
        }
        let last = reference.trim_end_matches(".json").rsplit(['/', '#']).find(|part| !part.is_empty());
        let mut name = last.unwrap_or("root").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.names.len());
        }
        self.names.insert(identity, name.clone());
        self.pending.push((name.clone(), target, scope));
        Some(name)
    }
}

fn declares(schema: &Value, anchor: &str) -> bool {
    if anchor.is_empty() { schema["$recursiveAnchor"] == true } else { schema["$dynamicAnchor"] == anchor }
}
