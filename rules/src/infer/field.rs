//! What one field holds: its kind, whether it is required, and the fields within it.

use std::collections::HashMap;
use std::fmt::Write;

use serde_json::Value;

use super::{TaggedFields, is_rare, scalar, yaml};

/// An object with more keys than this, most of them in few messages, is a map.
const MAP_KEYS: usize = 30;
/// Below this depth anything is `json`.
const DEPTH: usize = 8;
/// How many rare fields of one object are named.
const NAMED_STRAYS: usize = 5;

#[derive(Default)]
pub(super) struct Guess<'a> {
    pub name: String,
    pub kind: String,
    pub required: bool,
    pub pii: bool,
    /// Its further keys, each with its value as YAML.
    pub keys: Vec<(&'static str, String)>,
    pub note: Option<String>,
    /// `fields`, `items` or `values`.
    inner: Option<(&'static str, Vec<Guess<'a>>)>,
    /// Those of its kind.
    pub values: Vec<&'a Value>,
    /// If it is a timestamp: those in microseconds.
    pub times: Vec<i64>,
}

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
        let place = *places.entry(name).or_insert_with(|| (members.len(), members.push((name, Vec::new()))).0);
        members[place].1.push(value);
    }
    members
}

pub(super) fn fields<'a>(
    objects: &[&'a Value],
    parent: &str,
    depth: usize,
    tagged: &TaggedFields,
    faults: &mut Vec<String>,
) -> Vec<Guess<'a>> {
    let (strays, usual): (Vec<_>, Vec<_>) = members(objects)
        .into_iter()
        .partition(|(name, values)| name.is_empty() || is_rare(values.len(), objects.len()));
    faults.extend(strays.iter().take(NAMED_STRAYS).map(|(name, values)| {
        match name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
            true => format!("{parent}{name}: only {} have this field, so it is not declared", values.len()),
            false => format!("{} have a field of their own, which is not declared", values.len()),
        }
    }));
    usual
        .into_iter()
        .map(|(name, values)| Guess::of(name, &format!("{parent}{name}"), values, objects.len(), depth, tagged, faults))
        .collect()
}

impl<'a> Guess<'a> {
    /// `places` is how often it could have been there.
    fn of(
        name: &str,
        path: &str,
        mut values: Vec<&'a Value>,
        places: usize,
        depth: usize,
        tagged: &TaggedFields,
        faults: &mut Vec<String>,
    ) -> Self {
        values.retain(|value| !value.is_null());
        let missing = places - values.len();
        let mut guess = Self {
            name: name.into(),
            kind: "json".into(),
            required: places >= 10 && is_rare(missing, places),
            ..Self::default()
        };
        guess.pii = scalar::is_named_like_pii(path) || tagged.covers(path);
        match (guess.required, missing) {
            (_, 0) => {}
            (true, _) => faults.push(format!("{path}: missing or null in {missing}")),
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
            guess.pii |= tagged.has_any_under(path);
            return guess;
        };
        let others = values.len();
        values.retain(|value| kind_of(value) == usual);
        faults.extend((others > values.len()).then(|| format!("{path}: {} are not {usual}", others - values.len())));
        guess.values = values;
        match guess.values[0] {
            Value::Bool(_) => guess.kind = "boolean".into(),
            Value::Number(_) => scalar::number(&mut guess, path, faults),
            Value::String(_) => scalar::text(&mut guess, path, faults),
            Value::Array(_) => guess.collection(
                ("array", "items"),
                guess.values.iter().filter_map(|array| array.as_array()).flatten().collect(),
                path,
                depth,
                tagged,
                faults,
            ),
            _ => guess.object(path, depth, tagged, faults),
        }
        guess
    }

    fn collection(
        &mut self,
        (kind, key): (&str, &'static str),
        items: Vec<&'a Value>,
        path: &str,
        depth: usize,
        tagged: &TaggedFields,
        faults: &mut Vec<String>,
    ) {
        let places = items.len();
        self.kind = kind.into();
        self.inner = Some((key, vec![Self::of("", &format!("{path}[]"), items, places, depth + 1, tagged, faults)]));
    }

    fn object(&mut self, path: &str, depth: usize, tagged: &TaggedFields, faults: &mut Vec<String>) {
        let members = members(&self.values);
        let sparse = members.iter().filter(|(_, values)| values.len() * 10 < self.values.len()).count();
        if members.is_empty() || (members.len() > MAP_KEYS && sparse * 2 > members.len()) {
            self.pii |= tagged.has_any_under(path);
            return self.collection(
                ("map", "values"),
                members.into_iter().flat_map(|(_, values)| values).collect(),
                path,
                depth,
                tagged,
                faults,
            );
        }
        let inner = fields(&self.values, &format!("{path}."), depth + 1, tagged, faults);
        if !inner.is_empty() {
            self.kind = "object".into();
            self.pii = false;
            self.inner = Some(("fields", inner));
        }
    }

    pub fn is_id(&self) -> bool {
        scalar::words(&self.name).last().is_some_and(|word| matches!(word.as_str(), "id" | "uuid" | "key" | "guid"))
    }

    /// On one line if nothing is within it.
    pub fn write(&self, indent: usize, out: &mut String) {
        let flags = [self.required.then_some(("nullable", "false")), self.pii.then_some(("pii", "true"))];
        let name = yaml(&self.name);
        let pad = " ".repeat(indent);
        let own =
            [(!self.name.is_empty()).then_some(("name", name.as_str())), Some(("type", self.kind.as_str())), flags[0]];
        let keys = own
            .into_iter()
            .flatten()
            .chain(self.keys.iter().map(|(key, value)| (*key, value.as_str())))
            .chain(flags[1]);
        let keys = keys.map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>();
        let note = self.note.as_ref().map(|note| format!("  # {note}")).unwrap_or_default();
        let (first, rest) =
            if self.name.is_empty() { (pad.clone(), pad) } else { (format!("{pad}- "), format!("{pad}  ")) };
        let Some((key, inner)) = &self.inner else {
            let _ = writeln!(out, "{first}{{{}}}{note}", keys.join(", "));
            return;
        };
        let _ = writeln!(out, "{first}{}{note}\n{rest}{key}:", keys.join(&format!("\n{rest}")));
        inner.iter().for_each(|inner| inner.write(rest.len() + 2, out));
    }
}
