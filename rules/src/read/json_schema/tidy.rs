//! Mends what the meta-schemas forbid and validators accept. No message is judged differently for it.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::keywords::{Holds, holds};
use crate::read::without_repeats;

/// What the fragment of a URI cannot hold. Generators write `#/definitions/Page<Order>` all the same.
const NOT_IN_FRAGMENT: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Takes a schema of any draft, or a list of them.
pub(super) fn tidy(schema: &mut Value) {
    for item in schema.as_array_mut().into_iter().flatten() {
        tidy(item);
    }
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "title" | "description" | "$comment" => value.is_string(),
        "examples" => value.is_array(),
        "required" => value.as_array().is_none_or(|names| !names.is_empty()),
        _ => true,
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), holds(keyword), value) {
            ("$ref", _, Value::String(reference)) => {
                if let Some((document, fragment)) = reference.split_once('#') {
                    *reference = format!("{document}#{}", utf8_percent_encode(fragment, NOT_IN_FRAGMENT));
                }
            }
            ("required" | "enum" | "type", _, Value::Array(list)) => *list = without_repeats(std::mem::take(list)),
            (_, Holds::NamedSchemas, Value::Object(named)) => {
                for child in named.values_mut() {
                    tidy(child);
                }
            }
            (_, Holds::Schemas, child) => tidy(child),
            _ => {}
        }
    }
}
