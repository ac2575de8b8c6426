//! A tree of YAML or JSON in which scalars stay as they were typed and every node has a place.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::Place;
use crate::model::mistake::quoted;
use crate::model::number::json_number;

/// Cloning one is cheap, since it shares its children.
#[derive(Clone, Debug)]
pub(crate) struct YamlNode {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// With no quotes, so it may also be a number, a boolean or null.
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[YamlNode]>),
    /// Each key is a scalar, and occurs once.
    Map(Rc<[(YamlNode, YamlNode)]>),
}

impl YamlNode {
    /// Text that a reader has made, and that is blamed on `place`.
    pub fn of_text(text: &str, place: &Place) -> Self {
        Self { value: Value::Quoted(text.into()), place: place.clone() }
    }

    pub fn of_items(items: impl IntoIterator<Item = Self>, place: &Place) -> Self {
        Self { value: Value::List(items.into_iter().collect()), place: place.clone() }
    }

    /// A map, each of whose keys has the place of its value.
    pub fn of_entries<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>, place: &Place) -> Self {
        let entries = entries.into_iter().map(|(name, value)| (Self::of_text(name, &value.place), value));
        Self { value: Value::Map(entries.collect()), place: place.clone() }
    }

    /// This map with the value of one key added or replaced.
    pub fn with(&self, key: &str, value: Self) -> Self {
        self.overlaid(&Self::of_entries([(key, value)], &self.place))
    }

    /// This map with only the keys that pass a test.
    pub fn keeping(&self, test: impl Fn(&str) -> bool) -> Self {
        let kept = self.entries().filter(|(name, ..)| test(name)).map(|(_, key, value)| (key.clone(), value.clone()));
        Self { value: Value::Map(kept.collect()), place: self.place.clone() }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Plain(text) if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// Whether any text in it, at any depth, holds this mark.
    pub fn mentions(&self, mark: &str) -> bool {
        let mut parts = self.items().iter().chain(self.entries().map(|(.., value)| value));
        self.text().is_some_and(|text| text.contains(mark)) || parts.any(|part| part.mentions(mark))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// A scalar as it was typed, `null` included.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// The items of a list, and none of anything else.
    pub fn items(&self) -> &[YamlNode] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The name, the key and the value of each entry of a map, and none of anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &YamlNode, &YamlNode)> {
        let entries = match &self.value {
            Value::Map(entries) => &entries[..],
            _ => &[],
        };
        entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), key, value))
    }

    /// The value of a key, also if it is null.
    pub fn entry(&self, key: &str) -> Option<&YamlNode> {
        self.entries().find(|(name, ..)| *name == key).map(|(.., value)| value)
    }

    /// The value of a key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entry(key).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.entry(key).is_some()
    }

    /// The scalar under a key.
    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// A copy of the scalar under a key.
    pub fn string_of(&self, key: &str) -> Option<String> {
        self.text_of(key).map(String::from)
    }

    /// The items of the list under a key.
    pub fn items_of(&self, key: &str) -> &[YamlNode] {
        self.get(key).map_or(&[], Self::items)
    }

    /// The place of a key, or this node's own if it has no such key.
    pub fn place_of(&self, key: &str) -> &Place {
        self.entries().find(|(name, ..)| *name == key).map_or(&self.place, |(_, key, _)| &key.place)
    }

    /// This map with the entries of `other` in place of its own of the same key.
    pub fn overlaid(&self, other: &YamlNode) -> YamlNode {
        let replaced: std::collections::HashSet<_> = other.entries().map(|(name, ..)| name).collect();
        let entries = self.entries().filter(|(name, ..)| !replaced.contains(name)).chain(other.entries());
        let entries = entries.map(|(_, key, value)| (key.clone(), value.clone())).collect();
        YamlNode { value: Value::Map(entries), place: other.place.clone() }
    }

    /// The same as JSON. Numbers keep their digits, and `007`, `no` and `on` are strings.
    pub fn to_json(&self) -> Json {
        match &self.value {
            _ if self.is_null() => Json::Null,
            Value::Plain(text) => match &**text {
                "true" | "True" | "TRUE" => Json::Bool(true),
                "false" | "False" | "FALSE" => Json::Bool(false),
                text => json_number(text).map_or_else(|| text.into(), Json::Number),
            },
            Value::Quoted(text) => Json::String(text.to_string()),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(_) => self.entries().map(|(name, _, value)| (name, value.to_json())).collect(),
        }
    }

    /// How a mistake speaks of this node.
    pub fn described(&self) -> String {
        match &self.value {
            _ if self.is_null() => "nothing".into(),
            Value::Plain(text) | Value::Quoted(text) => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        }
    }
}
