//! The fields of a sample: those that its schemas declare, and those that only its messages show.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::constraints::{self, Guess};
use super::sample::{Purpose, is_rare};
use super::{names, scalar};
use crate::{Field, FieldType, Pii, UnknownFields, looks_like_pii};

/// An object with more keys than this, most of them in few messages, is a map.
const MAP_KEYS: usize = 30;
/// Below this depth anything is `json`.
const DEPTH: usize = 8;
/// Once a contract has this many fields, no more are taken from its messages.
pub(super) const MAX_FIELDS: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum JsonKind {
    Text,
    Number,
    Boolean,
    Array,
    Object,
}

impl JsonKind {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(_) => Self::Text,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Boolean,
            Value::Array(_) => Self::Array,
            _ => Self::Object,
        }
    }

    /// That of all but rare values.
    fn usual(values: &[&Value]) -> Option<Self> {
        let is_usual = |kind: &Self| is_rare(values.iter().filter(|it| Self::of(it) != *kind).count(), values.len());
        let all = [Self::Text, Self::Number, Self::Boolean, Self::Array, Self::Object];
        all.into_iter().find(is_usual).filter(|_| !values.is_empty())
    }

    /// Whether a field of a type can be written so. Any scalar may be text, and a time may be a number.
    fn fits(self, kind: &FieldType) -> bool {
        match kind {
            FieldType::Object { .. } | FieldType::Map(_) => self == Self::Object,
            FieldType::Array(_) => self == Self::Array,
            FieldType::Boolean => self == Self::Boolean,
            FieldType::String | FieldType::Bytes => self == Self::Text,
            // Debezium writes a decimal of any scale as an object.
            FieldType::Double => matches!(self, Self::Number | Self::Text | Self::Object),
            _ => matches!(self, Self::Number | Self::Text),
        }
    }
}

/// The keys of some objects in the order in which they first come, each with its values.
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

fn holds_pii(value: &Value) -> bool {
    match value {
        Value::String(text) => looks_like_pii(text),
        Value::Array(items) => items.iter().any(holds_pii),
        Value::Object(members) => {
            members.iter().any(|(name, value)| names::is_pii(name) || looks_like_pii(name) || holds_pii(value))
        }
        _ => false,
    }
}

/// What the walk over a sample has seen beside the fields. All is by path.
#[derive(Default)]
pub(super) struct Sightings {
    pub comments: HashMap<String, String>,
    /// The ids of the rules that are guesses.
    pub guesses: HashSet<String>,
    /// The fields that no schema declares and that were never null, with how many values each had.
    pub never_null: HashMap<String, usize>,
    /// The fields whose type is a guess.
    pub undeclared: HashSet<String>,
    /// A field was rare, so others may have been missed.
    pub has_rare_fields: bool,
    /// The objects with keys that are data or are past the limit, and so are not declared. Each is named by what the paths
    /// of its fields start with.
    pub open_objects: HashSet<String>,
}

pub(super) struct FieldGuesser<'g> {
    purpose: Purpose,
    /// What the schemas tag.
    tagged: &'g Pii,
    paths: HashSet<String>,
    pub seen: Sightings,
}

impl<'g> FieldGuesser<'g> {
    pub fn new(purpose: Purpose, tagged: &'g Pii) -> Self {
        Self { purpose, tagged, paths: HashSet::new(), seen: Sightings::default() }
    }

    /// The `declared` fields, and then the others that the objects have. `parent` is empty or ends in a dot.
    pub fn fields(&mut self, declared: Vec<Field>, objects: &[&Value], parent: &str, depth: usize) -> Vec<Field> {
        let mut members = members(objects);
        let has_data_keys = is_map(&members, objects.len());
        let mut fields = Vec::new();
        for field in declared {
            let place = members.iter().position(|(name, _)| *name == field.name);
            let values = place.map(|place| members.remove(place).1).unwrap_or_default();
            let path = format!("{parent}{}", field.name);
            self.paths.insert(path.clone());
            fields.push(self.field(&field.name.clone(), Some(field), &path, values, objects.len(), depth));
        }
        for (name, values) in members {
            let path = format!("{parent}{name}");
            let is_passing_id = names::holds_generated_id(name) && values.len() * 2 <= objects.len();
            let is_data = name.is_empty()
                || looks_like_pii(name)
                || is_passing_id
                || has_data_keys && is_sparse(&values, objects.len());
            // A name with a dot may spell the path of another field.
            if is_data || self.paths.len() >= MAX_FIELDS || !self.paths.insert(path.clone()) {
                self.seen.open_objects.insert(parent.into());
                continue;
            }
            self.seen.has_rare_fields |= is_rare(values.len(), objects.len());
            fields.push(self.field(name, None, &path, values, objects.len(), depth));
        }
        fields
    }

    /// `places` is how often it could have been there.
    fn field(
        &mut self,
        name: &str,
        declared: Option<Field>,
        path: &str,
        mut values: Vec<&Value>,
        places: usize,
        depth: usize,
    ) -> Field {
        values.retain(|value| !value.is_null());
        let missing = places.saturating_sub(values.len());
        let usual = JsonKind::usual(&values).filter(|_| depth < DEPTH);
        let description = declared.as_ref().and_then(|field| field.description.clone());
        let takes_all = |field: &Field| values.is_empty() || field.kind == FieldType::Json;
        let declared = declared.filter(|field| takes_all(field) || usual.is_some_and(|usual| usual.fits(&field.kind)));
        let is_declared = declared.is_some();
        let mut field = declared.unwrap_or_else(|| Field { name: name.into(), description, ..Field::default() });
        if !is_declared {
            self.seen.undeclared.insert(path.into());
            if missing == 0 {
                self.seen.never_null.insert(path.into(), places);
            }
        }
        if missing > 0 {
            self.comment(path, &format!("missing or null in {missing} of {places}"));
        }
        if self.purpose == Purpose::Watch {
            field = without_constraints(field);
        }
        let has_pii_values = |values: &[&Value]| values.iter().any(|value| holds_pii(value));
        let (own, strays): (Vec<_>, Vec<_>) = values.iter().partition(|value| Some(JsonKind::of(value)) == usual);
        match usual.filter(|_| !is_declared) {
            Some(JsonKind::Boolean) => field.kind = FieldType::Boolean,
            Some(JsonKind::Number) => scalar::type_number(&mut field, &own, self.purpose),
            Some(JsonKind::Text) => scalar::type_text(&mut field, &own, self.purpose),
            Some(JsonKind::Array) => field.kind = FieldType::Array(Box::default()),
            Some(JsonKind::Object) if is_map(&members(&own), own.len()) => field.kind = FieldType::Map(Box::default()),
            Some(JsonKind::Object) => field.kind = FieldType::Object { fields: Vec::new(), unknown_fields: None },
            None if !is_declared && !values.is_empty() => self.comment(path, "of several types"),
            None => {}
        }
        field.pii |= self.tagged.hides(path) || has_pii_values(&strays);
        match &mut field.kind {
            FieldType::Object { fields, unknown_fields } => {
                let parent = format!("{path}.");
                *fields = self.fields(std::mem::take(fields), &own, &parent, depth + 1);
                if fields.is_empty() || self.seen.open_objects.contains(&parent) {
                    *unknown_fields = Some(UnknownFields::Allow);
                }
            }
            FieldType::Array(item) => {
                let items = own.iter().filter_map(|array| array.as_array()).flatten().collect();
                **item = self.item(is_declared.then(|| (**item).clone()), path, items, depth);
            }
            FieldType::Map(item) => {
                let entries = || own.iter().filter_map(|object| object.as_object()).flatten();
                field.pii |= entries().any(|(key, _)| looks_like_pii(key) || names::is_pii(key));
                // Nothing says what its keys will be.
                field.pii |= self.purpose == Purpose::Watch && entries().next().is_none();
                field.pii |= !is_declared && self.tagged.touches(path);
                let values = entries().map(|(_, value)| value).collect();
                **item = self.item(is_declared.then(|| (**item).clone()), path, values, depth);
            }
            // `is_mobile` is no phone number.
            FieldType::Boolean => {}
            // It may come to hold anything, and nobody will have looked.
            FieldType::Json if self.purpose == Purpose::Watch => field.pii = true,
            _ => {
                field.pii |= names::is_pii(path) || self.tagged.touches(path);
                field.pii |= has_pii_values(&own) || scalar::are_card_numbers(&values);
            }
        }
        if self.purpose == Purpose::Review {
            // What lies within PII is not quoted either.
            if field.pii {
                self.forget_within(&mut field, path);
            }
            match constraints::guess(&mut field, path, &own) {
                Some(Guess::Made(kind)) => _ = self.seen.guesses.insert(format!("{path}.{kind}")),
                Some(Guess::Hint(hint)) => self.comment(path, &hint),
                None => {}
            }
        }
        field
    }

    /// The item of the array, or the value of the map, at `path`.
    fn item(&mut self, declared: Option<Field>, path: &str, items: Vec<&Value>, depth: usize) -> Field {
        let places = items.len();
        self.field("", declared, &format!("{path}[]"), items, places, depth + 1)
    }

    fn forget_within(&mut self, field: &mut Field, path: &str) {
        let separator = field.separator();
        for child in field.children_mut() {
            let path = format!("{path}{separator}{}", child.name);
            self.seen.comments.remove(&path);
            if self.seen.guesses.remove(&format!("{path}.enum")) {
                child.allowed = None;
            }
            self.forget_within(child, &path);
        }
    }

    fn comment(&mut self, path: &str, text: &str) {
        let comment = self.seen.comments.entry(path.into()).or_default();
        *comment += if comment.is_empty() { "" } else { "; " };
        *comment += text;
    }
}

fn is_sparse(values: &[&Value], objects: usize) -> bool {
    values.len() * 10 < objects
}

/// Whether the keys of some objects are data, and no names of fields.
fn is_map(members: &[(&str, Vec<&Value>)], objects: usize) -> bool {
    let sparse = members.iter().filter(|(_, values)| is_sparse(values, objects)).count();
    let is_number = |name: &str| name.parse::<f64>().is_ok() && name.contains(|c: char| c.is_ascii_digit());
    let is_data = |name: &str| looks_like_pii(name) || is_number(name) || names::holds_generated_id(name);
    let data = members.iter().filter(|(name, _)| is_data(name)).count();
    members.iter().all(|(name, _)| is_data(name) || name.starts_with(|c: char| c.is_ascii_digit()))
        || data * 2 > members.len()
        || (members.len() > MAP_KEYS && sparse * 2 > members.len())
}

/// Its type, and what is said about it. A later version of its schema may allow more values than this one.
fn without_constraints(field: Field) -> Field {
    let Field { name, aliases, mut kind, encoding, database_type, timezone, pii, description, unit, .. } = field;
    if let FieldType::Object { unknown_fields: policy @ Some(UnknownFields::Forbid), .. } = &mut kind {
        *policy = None;
    }

    Field { name, aliases, kind, encoding, database_type, timezone, pii, description, unit, ..Field::default() }
}
