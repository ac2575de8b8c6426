//! The variables to which a file itself gives values.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::read::YamlNode;
use crate::read::node::Value;

/// A longer value stays a variable, so that a small file cannot become a vast one.
const MAX_VALUE_BYTES: usize = 256;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{\s*(?:var\.)?(\w+)\s*\}").expect("the pattern is valid"));

/// The file with each `${NAME}` or `${var.NAME}` replaced that has a value under `variables`.
pub(super) fn filled_in(root: &YamlNode) -> YamlNode {
    let declared = root.get("variables").into_iter().flat_map(YamlNode::entries);
    let stated = declared.filter(|(.., value)| !value.is_null());
    let values: HashMap<_, _> = stated
        .filter_map(|(name, _, value)| Some((name, value.text().or(value.text_of("default"))?)))
        .filter(|(_, value)| value.len() <= MAX_VALUE_BYTES)
        .collect();
    if values.is_empty() { root.clone() } else { replaced(root, &values) }
}

fn replaced(node: &YamlNode, values: &HashMap<&str, &str>) -> YamlNode {
    let value_of = |found: &Captures<'_>| values.get(&found[1]).copied().unwrap_or(&found[0]).to_owned();
    let value = match &node.value {
        Value::Plain(text) => Value::Plain(VARIABLE.replace_all(text, value_of).into()),
        Value::Quoted(text) => Value::Quoted(VARIABLE.replace_all(text, value_of).into()),
        Value::List(items) => Value::List(items.iter().map(|item| replaced(item, values)).collect()),
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (replaced(key, values), replaced(value, values))).collect())
        }
    };
    YamlNode { value, place: node.place.clone() }
}
