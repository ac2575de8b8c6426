//! What one field holds: its kind, whether it is required, and the fields within it.

use std::collections::HashMap;

use serde_json::Value;

use super::guess::FieldGuess;
use super::{TaggedFields, is_rare, scalar};

/// An object with more keys than this, most of them in few messages, is a map.
const MAP_KEYS: usize = 30;
/// Below this depth anything is `json`.
const DEPTH: usize = 8;
/// How many rare fields of one object are named.
const NAMED_STRAYS: usize = 5;

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::String(_) => "a string",
        Value::Number(_) => "a number",
        Value::Bool(_) => "a boolean",
        Value::Array(_) => "an array",
        _ => "an object",
    }
}

/// The keys of some objects in the order in which they first come, each with its values that are not null.
fn members<'a>(objects: &[&'a Value]) -> Vec<(&'a str, Vec<&'a Value>)> {
    let mut members = Vec::<(&str, Vec<_>)>::new();
    let mut places = HashMap::new();
    for (name, value) in objects.iter().filter_map(|object| object.as_object()).flatten() {
        let place = *places.entry(name).or_insert(members.len());
        if place == members.len() {
            members.push((name, Vec::new()));
        }
        members[place].1.push(value);
    }
    members
}

pub(super) struct FieldGuesser<'g> {
    pub tagged: &'g TaggedFields,
    pub faults: &'g mut Vec<String>,
}

impl FieldGuesser<'_> {
    pub fn fields<'a>(&mut self, objects: &[&'a Value], parent: &str, depth: usize) -> Vec<FieldGuess<'a>> {
        let (strays, usual): (Vec<_>, Vec<_>) = members(objects)
            .into_iter()
            .partition(|(name, values)| name.is_empty() || is_rare(values.len(), objects.len()));
        for (name, values) in strays.iter().take(NAMED_STRAYS) {
            self.faults.push(match name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
                true => format!("{parent}{name}: only {} have this field, so it is not declared", values.len()),
                false => format!("{} have a field of their own, which is not declared", values.len()),
            });
        }
        let guess = |(name, values)| self.field(name, &format!("{parent}{name}"), values, objects.len(), depth);
        usual.into_iter().map(guess).collect()
    }

    /// `places` is how often it could have been there.
    fn field<'a>(
        &mut self,
        name: &str,
        path: &str,
        mut values: Vec<&'a Value>,
        places: usize,
        depth: usize,
    ) -> FieldGuess<'a> {
        values.retain(|value| !value.is_null());
        let missing = places - values.len();
        let mut guess = FieldGuess {
            name: name.into(),
            kind: "json".into(),
            required: places >= 10 && is_rare(missing, places),
            ..FieldGuess::default()
        };
        guess.pii = scalar::is_named_like_pii(path) || self.tagged.covers(path);
        match (guess.required, missing) {
            (_, 0) => {}
            (true, _) => self.faults.push(format!("{path}: missing or null in {missing}")),
            (false, _) => {
                guess.note = Some(format!("missing or null in {:.0}%", (100.0 * missing as f64 / places as f64).ceil()))
            }
        }
        let usual = values
            .iter()
            .take(1_000)
            .map(|value| kind_of(value))
            .find(|kind| is_rare(values.iter().filter(|value| kind_of(value) != *kind).count(), values.len()));
        let Some(usual) = usual.filter(|_| depth < DEPTH) else {
            guess.note = Some(if values.is_empty() { "always null" } else { "of several types" }.into());
            guess.pii |= self.tagged.has_any_under(path);
            return guess;
        };
        let others = values.len();
        values.retain(|value| kind_of(value) == usual);
        if others > values.len() {
            self.faults.push(format!("{path}: {} are not {usual}", others - values.len()));
        }
        guess.values = values;
        match guess.values[0] {
            Value::Bool(_) => guess.kind = "boolean".into(),
            Value::Number(_) => scalar::number(&mut guess, path, self.faults),
            Value::String(_) => scalar::text(&mut guess, path, self.faults),
            Value::Array(_) => {
                let items = guess.values.iter().filter_map(|array| array.as_array()).flatten().collect();
                guess.kind = "array".into();
                guess.inner = Some(("items", vec![self.item(items, path, depth)]));
            }
            _ => self.object(&mut guess, path, depth),
        }
        guess
    }

    /// The item of the array or map at `path`.
    fn item<'a>(&mut self, items: Vec<&'a Value>, path: &str, depth: usize) -> FieldGuess<'a> {
        let places = items.len();
        self.field("", &format!("{path}[]"), items, places, depth + 1)
    }

    fn object(&mut self, guess: &mut FieldGuess<'_>, path: &str, depth: usize) {
        let members = members(&guess.values);
        let sparse = members.iter().filter(|(_, values)| values.len() * 10 < guess.values.len()).count();
        if members.is_empty() || (members.len() > MAP_KEYS && sparse * 2 > members.len()) {
            let values = members.into_iter().flat_map(|(_, values)| values).collect();
            guess.pii |= self.tagged.has_any_under(path);
            guess.kind = "map".into();
            guess.inner = Some(("values", vec![self.item(values, path, depth)]));
            return;
        }
        let inner = self.fields(&guess.values, &format!("{path}."), depth + 1);
        if !inner.is_empty() {
            guess.kind = "object".into();
            guess.pii = false;
            guess.inner = Some(("fields", inner));
        }
    }
}
