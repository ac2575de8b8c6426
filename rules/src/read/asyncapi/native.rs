//! `x-stipule` within the schema of a payload, which the JSON Schema reader has kept as a fact.

use serde_json::Value;

use super::keys::NATIVE;
use crate::read::json_schema::keywords::visit_all;
use crate::read::{File, Loader, YamlNode, native};
use crate::{Contract, Field, Origin, Place};

/// Applies the keys of each property to its field, and those of the whole payload to the contract.
pub(super) fn apply_from_schema(contract: &mut Contract, loader: &mut Loader) {
    let mut applied = Vec::new();
    apply_to_fields(&mut contract.fields, &mut applied, loader);
    if let Some(keys) = contract.facts.remove(NATIVE) {
        if let Some(node) = node_of(&keys, &contract.place, loader) {
            native::extend(contract, &node, loader);
        }
        applied.push(keys);
    }
    let Origin::JsonSchema(schema) = &contract.origin else { return };
    let mut lost = None;
    visit_all(&mut Value::clone(schema), &mut |keywords| {
        if let Some(keys) = keywords.get(NATIVE).filter(|keys| !applied.contains(keys)) {
            lost = Some(keys.to_string());
        }
    });
    if let Some(keys) = lost {
        let message = format!("`{NATIVE}: {keys}` stands on a value that has no field of its own");
        loader.error(
            &contract.place,
            message,
            "put it on the property that holds the value, or under `fields` on the channel",
        );
    }
}

fn apply_to_fields(fields: &mut [Field], applied: &mut Vec<Value>, loader: &mut Loader) {
    for field in fields {
        apply_to_fields(field.children_mut(), applied, loader);
        if let Some(keys) = field.facts.remove(NATIVE) {
            if let Some(node) = node_of(&keys, &field.place, loader) {
                native::extend_field(field, &node, loader);
            }
            applied.push(keys);
        }
    }
}

fn node_of(keys: &Value, place: &Place, loader: &mut Loader) -> Option<YamlNode> {
    loader.tree(&File::within(place, &keys.to_string()))
}
