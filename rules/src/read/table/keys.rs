//! The keys of another tool's check, each of which a reader must take.
//!
//! A key that no code has asked for might change what the check means. [`Keys::all_taken`] names it, and the check is
//! then skipped. So a reader asks for a key only where it honours it, or lists it as [descriptive](Keys::descriptive).

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Skip, skip};
use crate::read::expect::parse_flag;
use crate::read::{YamlNode, quoted};

struct Entry {
    name: String,
    key: YamlNode,
    value: YamlNode,
    is_taken: Cell<bool>,
}

/// Gives the one name of a key that a tool spells in several ways.
pub(crate) type Spelling = fn(&str) -> String;

#[derive(Clone)]
pub(crate) struct Keys {
    /// Those that a lookup sees, the first of each name winning. A key whose value is null says nothing.
    entries: Vec<Rc<Entry>>,
    /// Those that must be taken, which all maps of one check share.
    owed: Rc<RefCell<Vec<Rc<Entry>>>>,
    spelling: Spelling,
}

impl Keys {
    pub fn of(map: &YamlNode) -> Self {
        Self::spelled(map, str::to_owned)
    }

    pub fn spelled(map: &YamlNode, spelling: Spelling) -> Self {
        Self { entries: Vec::new(), owed: Rc::default(), spelling }.beside(Some(map))
    }

    /// The kind and the keys of a check that is written as `KIND`, `{KIND: {...}}` or `{KIND_KEY: KIND, ...}`.
    pub fn of_check<'n>(node: &'n YamlNode, kind_key: &str, spelling: Spelling) -> (&'n str, Self) {
        let keys = Self::spelled(node, spelling);
        match (node.text().or(node.text_of(kind_key)), node.entries().next()) {
            (None, Some((kind, ..))) => (kind, keys.within(&spelling(kind))),
            (kind, _) => {
                keys.descriptive(&[kind_key]);
                (kind.unwrap_or("check"), keys)
            }
        }
    }

    fn entries_of(&self, map: &YamlNode) -> Vec<Rc<Entry>> {
        let stated = map.entries().filter(|(.., value)| !value.is_null());
        let entry = |(name, key, value): (&str, &YamlNode, &YamlNode)| Entry {
            name: (self.spelling)(name),
            key: key.clone(),
            value: value.clone(),
            is_taken: Cell::new(name.starts_with("x-")),
        };
        stated.map(entry).map(Rc::new).collect()
    }

    /// The keys of another map of the same check.
    pub fn beside(&self, map: Option<&YamlNode>) -> Self {
        let entries = map.map(|map| self.entries_of(map)).unwrap_or_default();
        self.owed.borrow_mut().extend(entries.iter().cloned());
        Self { entries, owed: Rc::clone(&self.owed), spelling: self.spelling }
    }

    /// The keys of the map under a key.
    pub fn within(&self, key: &str) -> Self {
        self.beside(self.take(key, |value| value.is_map().then_some(value)))
    }

    /// These keys, and then the others.
    pub fn or(mut self, others: &Self) -> Self {
        self.entries.extend(others.entries.iter().cloned());
        self
    }

    /// These keys, and then settings that many checks share, which this one need not take.
    pub fn or_shared(mut self, map: &YamlNode) -> Self {
        self.entries.extend(self.entries_of(map));
        self
    }

    /// Takes a key if `read` makes something of its value. Otherwise the key is left over.
    pub fn take<'k, T>(&'k self, key: &str, read: impl FnOnce(&'k YamlNode) -> Option<T>) -> Option<T> {
        let entry = self.entries.iter().find(|entry| entry.name == key)?;
        let value = read(&entry.value)?;
        entry.is_taken.set(true);
        Some(value)
    }

    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        self.take(key, Some)
    }

    pub fn needed(&self, key: &str) -> Result<&YamlNode, Skip> {
        self.get(key).ok_or_else(|| Skip(format!("it has no `{key}`")))
    }

    /// The value under each key of this name.
    pub fn every(&self, key: &str) -> Vec<&YamlNode> {
        self.descriptive(&[key]);
        self.entries.iter().filter(|entry| entry.name == key).map(|entry| &entry.value).collect()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.take(key, YamlNode::text)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.take(key, |value| parse_flag(value.text()?))
    }

    /// The meaning of one of a few words, in any letter case.
    pub fn word<T: Copy>(&self, key: &str, words: &[(&str, T)]) -> Option<T> {
        self.take(key, |value| {
            let typed = value.text()?.trim();
            words.iter().find(|(word, _)| word.eq_ignore_ascii_case(typed)).map(|(_, meaning)| *meaning)
        })
    }

    /// Takes a key if it has one of the values with which it changes nothing.
    pub fn harmless(&self, key: &str, values: &[&str]) {
        self.word(key, &Vec::from_iter(values.iter().map(|value| (*value, ()))));
    }

    /// Takes keys that change no verdict, whatever their values.
    pub fn descriptive(&self, keys: &[&str]) {
        for entry in self.entries.iter().filter(|entry| keys.contains(&entry.name.as_str())) {
            entry.is_taken.set(true);
        }
    }

    /// Whether the key is there. This does not take it.
    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.name == key)
    }

    /// The name of the first key not yet taken whose value holds this mark.
    pub fn mentioning(&self, mark: &str) -> Option<&str> {
        let mut untaken = self.entries.iter().filter(|entry| !entry.is_taken.get());
        untaken.find(|entry| entry.value.mentions(mark))?.key.text()
    }

    /// Each key that has not been taken, as it is written.
    pub fn left_over(&self) -> Vec<YamlNode> {
        self.owed.borrow().iter().filter(|entry| !entry.is_taken.get()).map(|entry| entry.key.clone()).collect()
    }

    pub fn all_taken(&self) -> Result<(), Skip> {
        match self.left_over().first().and_then(YamlNode::text) {
            Some(key) => skip(format!("its key {} is not understood here, and may change what it means", quoted(key))),
            None => Ok(()),
        }
    }
}
