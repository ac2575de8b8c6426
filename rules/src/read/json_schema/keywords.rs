//! The keywords of draft 2020-12, by what they hold and what they apply to.

use serde_json::{Map, Value, json};

pub(crate) const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
pub(crate) const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
pub(crate) const DRAFT_2019_09: &str = "https://json-schema.org/draft/2019-09/schema";
pub(crate) const DRAFT_2020_12: &str = "https://json-schema.org/draft/2020-12/schema";
/// How each reference of a flattened schema starts.
pub(crate) const DEFINITIONS: &str = "#/$defs/";

pub(super) const HOLD_ONE: [&str; 10] = [
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
pub(super) const HOLD_LIST: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
pub(super) const HOLD_MAP: [&str; 4] = ["$defs", "dependentSchemas", "patternProperties", "properties"];

/// What the value of a keyword is, in any draft.
#[derive(Clone, Copy)]
pub(crate) enum Holds {
    /// A schema, or a list of them.
    Schemas,
    /// A map whose values are schemas.
    NamedSchemas,
    Data,
}

pub(crate) fn holds(keyword: &str) -> Holds {
    if HOLD_MAP.contains(&keyword) || matches!(keyword, "definitions" | "dependencies") {
        Holds::NamedSchemas
    } else if HOLD_ONE.contains(&keyword) || HOLD_LIST.contains(&keyword) || keyword == "additionalItems" {
        Holds::Schemas
    } else {
        Holds::Data
    }
}

/// The keywords that say nothing of a value unless it is of one type.
pub(super) const OF_TYPE: [(&str, &[&str]); 4] = [
    ("string", &["minLength", "maxLength", "pattern", "format"]),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    (
        "array",
        &[
            "items",
            "prefixItems",
            "contains",
            "minContains",
            "maxContains",
            "minItems",
            "maxItems",
            "uniqueItems",
            "unevaluatedItems",
        ],
    ),
    (
        "object",
        &[
            "properties",
            "patternProperties",
            "additionalProperties",
            "unevaluatedProperties",
            "propertyNames",
            "required",
            "minProperties",
            "maxProperties",
            "dependentRequired",
            "dependentSchemas",
        ],
    ),
];
/// The keywords that judge a value of any type.
pub(super) const OF_ANY_TYPE: [&str; 11] =
    ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "type", "enum", "const"];

pub(super) const ANNOTATIONS: [&str; 10] = [
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "contentEncoding",
    "contentMediaType",
];

/// The formats that are checked on a column.
pub(crate) const COLUMN_FORMATS: [&str; 11] =
    ["email", "uuid", "uri", "uri-reference", "hostname", "ipv4", "ipv6", "date", "time", "date-time", "duration"];
pub(super) const OTHER_FORMATS: [&str; 8] = [
    "idn-email",
    "idn-hostname",
    "iri",
    "iri-reference",
    "json-pointer",
    "relative-json-pointer",
    "regex",
    "uri-template",
];

pub(super) fn asserting() -> impl Iterator<Item = &'static str> + Clone {
    OF_ANY_TYPE.into_iter().chain(OF_TYPE.iter().flat_map(|(_, keywords)| keywords.iter().copied()))
}

pub(crate) fn asserts(keyword: &str) -> bool {
    asserting().any(|known| known == keyword)
}

/// The keywords of a schema, or those that say the same as `true` or `false`.
pub(super) fn keywords_of(schema: Value) -> Map<String, Value> {
    match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(false) => Map::from_iter([("not".to_owned(), json!({}))]),
        _ => Map::new(),
    }
}

/// Whether the value of a `type` keyword is this name, or lists it.
pub(super) fn allows(stated: &Value, name: &str) -> bool {
    stated == name || stated.as_array().is_some_and(|names| names.iter().any(|one| one == name))
}

/// Calls `visit` on each schema that is written as an object, children first.
pub(crate) fn visit_all(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    for (keyword, value) in keywords.iter_mut() {
        match value {
            Value::Array(list) if HOLD_LIST.contains(&keyword.as_str()) => {
                for child in list {
                    visit_all(child, visit);
                }
            }
            Value::Object(map) if HOLD_MAP.contains(&keyword.as_str()) => {
                for child in map.values_mut() {
                    visit_all(child, visit);
                }
            }
            child if HOLD_ONE.contains(&keyword.as_str()) => visit_all(child, visit),
            _ => {}
        }
    }
    visit(keywords);
}

/// The name of the definition that a schema of a flattened document refers to.
pub(crate) fn referred(keywords: &Map<String, Value>) -> Option<&str> {
    keywords.get("$ref")?.as_str()?.strip_prefix(DEFINITIONS)
}
