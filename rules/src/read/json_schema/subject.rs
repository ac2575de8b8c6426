//! What a file of JSON Schema describes: a message, a value that no message is, or only types for other schemas.

use super::flatten::INERT;
use super::keywords::{ANNOTATIONS, asserts};
use crate::Mistake;
use crate::read::expect::{choices, texts};
use crate::read::{File, Loader, YamlNode, quoted};

const HINT: &str = "a message is a JSON object: describe one, with this as one of its `properties`";
const TYPES: [(&str, &str); 7] = [
    ("object", "an object"),
    ("array", "an array"),
    ("string", "a string"),
    ("integer", "an integer"),
    ("number", "a number"),
    ("boolean", "a boolean"),
    ("null", "null"),
];
const DEFINITION_KEYS: [&str; 2] = ["$defs", "definitions"];

/// Whether a document is a schema although it names no draft and does not say `type: object`. A sample message may
/// have a key such as `type`, `id` or `title`, so one such key is not enough.
pub(super) fn is_other_schema(root: &YamlNode) -> bool {
    if !root.is_map() {
        return root.text().is_some() && root.to_json().is_boolean();
    }
    let is_keyword = |key: &str| asserts(key) || ANNOTATIONS.contains(&key) || INERT.contains(&key);
    let has_only_keywords = root.entries().all(|(key, ..)| is_keyword(key) || key.starts_with("x-"));
    let types = texts(root.get("type"));
    let has_type = !types.is_empty() && types.iter().all(|name| TYPES.iter().any(|(known, _)| known == name));
    let has_content =
        root.get("properties").is_some_and(YamlNode::is_map) || root.get("items").is_some_and(YamlNode::is_map);
    let is_marked = root.has("$id") || definitions(root).next().is_some();
    let is_native = root.has("name") || root.has("schema");
    let stands_out = has_type || is_marked || ["$schema", "enum", "const", "not"].iter().any(|key| root.has(key));
    has_only_keywords && (stands_out || root.entries().next().is_none())
        || !is_native && (is_marked || has_type && (has_content || root.has("$schema")))
}

/// Each named type, with the keyword that it stands under.
fn definitions(root: &YamlNode) -> impl Iterator<Item = (&'static str, &str)> + Clone {
    let names = |keyword| -> Vec<_> {
        let entries = root.get(keyword).into_iter().flat_map(YamlNode::entries);
        entries.map(|(name, ..)| (keyword, name)).collect()
    };
    DEFINITION_KEYS.map(names).concat().into_iter()
}

/// The schema of a message, or none after telling what the file holds instead.
pub(super) fn of_message(root: &YamlNode, file: &File, loader: &mut Loader) -> Option<YamlNode> {
    let types = texts(root.get("type"));
    let types: Vec<_> = types.iter().map(String::as_str).collect();
    let is_known = |name: &&str| TYPES[1..].iter().any(|(known, _)| known == name);
    let is_other_type = !types.is_empty() && types.iter().all(is_known) && !root.has("$ref");
    if is_other_type || !root.is_map() && root.to_json() == false {
        loader.leave_out(no_object(root, &types));
        return None;
    }
    let judges = |key: &str| asserts(key) || matches!(key, "dependencies" | "$dynamicRef" | "$recursiveRef");
    let has_definitions = definitions(root).next().is_some();
    // Beside definitions, `type: object` alone is a habit and describes no message.
    if root.entries().any(|(key, ..)| judges(key) && !(has_definitions && key == "type")) {
        return Some(root.clone());
    }
    if has_definitions {
        return chosen_definition(root, file, loader);
    }
    let message = "this JSON Schema allows any value";
    if root.has("$schema") || loader.in_schema {
        loader.warn(&root.place, message, "only `decode` is checked, which a message breaks if it is no object");
        return Some(root.clone());
    }
    loader.leave_out(Mistake::error(&root.place, message).with_hint("give it `type: object` and its `properties`"));
    None
}

fn chosen_definition(root: &YamlNode, file: &File, loader: &mut Loader) -> Option<YamlNode> {
    let Some(wanted) = &file.wanted else {
        let mistake = Mistake::error(&root.place, "this JSON Schema has only definitions, and describes no message");
        loader
            .leave_out(mistake.with_hint("add a `$ref` to one, or pick one with `schema: {file: ..., message: ...}`"));
        return None;
    };
    let Some((keyword, name)) = definitions(root).find(|(_, name)| name == wanted) else {
        let hint = choices(wanted, definitions(root).map(|(_, name)| name));
        loader.error(&root.place, format!("this schema has no definition {}", quoted(wanted)), hint);
        return None;
    };
    let pointer = format!("#/{keyword}/{}", name.replace('~', "~0").replace('/', "~1").replace('%', "%25"));
    Some(root.with("$ref", YamlNode::of_text(&pointer, &root.place)))
}

/// The mistake of a schema that allows only values of these types.
pub(super) fn no_object(root: &YamlNode, types: &[&str]) -> Mistake {
    let words: Vec<_> = TYPES.iter().filter(|(name, _)| types.contains(name)).map(|(_, words)| *words).collect();
    let message = match words.is_empty() {
        true => "this JSON Schema allows no value at all".to_owned(),
        false => format!("this JSON Schema describes {}, not an object", words.join(" or ")),
    };
    Mistake::error(root.place_of("type"), message).with_hint(HINT)
}
