//! One JSON Schema is backward compatible with another if it accepts all that the other does.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::super::change::{ChangeKind, Effect};
use super::cover::lost;
use super::{Objections, joined};
use crate::read::json_schema::flattened;
use crate::read::json_schema::keywords::{asserts, referred, visit_all};

pub(super) fn objections(old: &Value, new: &Value) -> Option<Objections> {
    let old = comparable(old)?;
    let new = comparable(new)?;
    let mut objections = Objections::default();
    if let Some(loss) = lost(&old, &new) {
        let mut gains = GainedProperties { old: &old, new: new.clone(), seen: HashSet::new(), paths: Vec::new() };
        gains.remove("", &old, String::new());
        let loss = if gains.paths.is_empty() { Some(loss) } else { lost(&old, &gains.new) };
        if let Some(loss) = loss {
            objections.add("", ChangeKind::Constraint, Effect::Narrows, format!("the new schema {loss}"));
        }
        for path in &gains.paths {
            let note = "a registry will call this incompatible, since the old schema is open and took any value here";
            objections.add(path, ChangeKind::Other, Effect::Adds, note);
        }
    }
    if let Some(loss) = lost(&new, &old) {
        objections.add("", ChangeKind::Constraint, Effect::Widens, format!("the old schema {loss}"));
    }
    Some(objections)
}

/// What a change of schema does to the set of valid messages.
pub(in crate::diff) fn effect(old: &Value, new: &Value) -> Option<Effect> {
    let Some((old, new)) = comparable(old).zip(comparable(new)) else { return Some(Effect::Replaces) };
    Effect::of(lost(&old, &new).is_some(), lost(&new, &old).is_some())
}

/// A reader relies on the encoding and media type of a string though no validator does, so each counts as a pattern.
fn comparable(schema: &Value) -> Option<Value> {
    let mut schema = flattened(schema)?;
    visit_all(&mut schema, &mut |keywords| {
        keywords.retain(|key, _| asserts(key) || key == "$defs" || key.starts_with("content"));
        for key in ["contentEncoding", "contentMediaType"] {
            if let Some(Value::String(name)) = keywords.shift_remove(key)
                && let Value::Array(members) = keywords.entry("allOf").or_insert(json!([]))
            {
                let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                members.push(json!({"pattern": format!("{key} {name}")}));
            }
        }
    });
    Some(schema)
}

/// Finds the optional properties that an open object has gained, and takes them out of the new schema.
struct GainedProperties<'a> {
    old: &'a Value,
    new: Value,
    /// Pointers into the new schema.
    seen: HashSet<String>,
    paths: Vec<String>,
}

impl<'a> GainedProperties<'a> {
    fn remove(&mut self, path: &str, old: &'a Value, pointer: String) {
        let (Some(old), Some(Value::Object(new))) = (old.as_object(), self.new.pointer(&pointer)) else { return };
        let definition = referred(new).map(|name| format!("/$defs/{name}"));
        let old_definition = referred(old).map(|name| &self.old["$defs"][name]);
        if !self.seen.insert(pointer.clone()) {
            return;
        }
        let old = match (old_definition, definition) {
            (Some(old), Some(definition)) => return self.remove(path, old, definition),
            (Some(Value::Object(old)), None) => old,
            (_, Some(definition)) => return self.within(path, old, &definition),
            _ => old,
        };
        self.within(path, old, &pointer);
    }

    fn within(&mut self, path: &str, old: &'a Map<String, Value>, pointer: &str) {
        let is_open = ["additionalProperties", "unevaluatedProperties", "patternProperties"]
            .iter()
            .all(|key| old.get(*key).is_none_or(|rest| *rest == true || *rest == json!({})));
        let known = old.get("properties").and_then(Value::as_object);
        if let Some(Value::Object(new)) = self.new.pointer_mut(pointer).filter(|_| is_open)
            && let required = new.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
            && let Some(Value::Object(properties)) = new.get_mut("properties")
        {
            let was_required = old.get("required").and_then(Value::as_array);
            for (name, schema) in properties.iter_mut().filter(|(_, schema)| schema.is_object()) {
                if !known.is_some_and(|known| known.contains_key(name))
                    && !required.contains(&json!(name))
                    && !was_required.is_some_and(|all| all.contains(&json!(name)))
                {
                    *schema = true.into();
                    self.paths.push(joined(path, name));
                }
            }
        }
        for (name, schema) in known.into_iter().flatten() {
            let step = name.replace('~', "~0").replace('/', "~1");
            self.remove(&joined(path, name), schema, format!("{pointer}/properties/{step}"));
        }
        for key in ["items", "additionalProperties"] {
            if let Some(item) = old.get(key) {
                self.remove(&format!("{path}[]"), item, format!("{pointer}/{key}"));
            }
        }
        for key in ["allOf", "anyOf", "oneOf"] {
            for (index, member) in old.get(key).and_then(Value::as_array).into_iter().flatten().enumerate() {
                self.remove(path, member, format!("{pointer}/{key}/{index}"));
            }
        }
    }
}
