//! The fields that a stream does not declare. Only their names and types are kept, and only so many names.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::RwLock;

use super::layout::{LayoutNode, ROOT};
use crate::excerpt::cut;
use crate::{MASK, Undeclared};

const NAME_BYTES: usize = 128;
/// Stands for the undeclared fields past the limit. Its number is 0.
const OTHERS: &str = "(others)";

/// The paths of the undeclared fields that a stream has shown, each with a number from 1.
#[derive(Debug)]
pub(crate) struct UndeclaredNames {
    numbers: RwLock<HashMap<Box<str>, usize>>,
    limit: usize,
}

impl UndeclaredNames {
    pub fn new(limit: usize) -> Self {
        Self { numbers: RwLock::default(), limit }
    }

    fn number(&self, path: &str) -> usize {
        let known = self.numbers.read();
        match known.get(path) {
            Some(&number) => return number,
            None if known.len() >= self.limit => return 0,
            None => drop(known),
        }
        let mut known = self.numbers.write();
        let next = known.len() + 1;
        if next > self.limit {
            known.get(path).copied().unwrap_or(0)
        } else {
            *known.entry(path.into()).or_insert(next)
        }
    }
}

struct Field {
    parent: usize,
    name: Box<[u8]>,
    path: String,
    /// Asked for only once a message that has the field has decoded.
    number: Option<usize>,
    /// The last round that had it, and its type then.
    round: u32,
    observed_type: &'static str,
}

/// The undeclared fields of the message being read. Names are worked out once for a batch, since they recur.
pub(crate) struct UndeclaredFields<'a> {
    nodes: &'a [LayoutNode],
    names: &'a UndeclaredNames,
    fields: Vec<Field>,
    by_name: HashTable<usize>,
    hasher: RandomState,
    /// Places in `fields`, each once.
    current: Vec<usize>,
    /// Counts the messages that had any, from 1.
    round: u32,
    /// For each number, the last round that reported it.
    reported: Vec<u32>,
}

impl<'a> UndeclaredFields<'a> {
    pub fn new(nodes: &'a [LayoutNode], names: &'a UndeclaredNames) -> Self {
        Self {
            nodes,
            names,
            fields: Vec::new(),
            by_name: HashTable::new(),
            hasher: RandomState::default(),
            current: Vec::new(),
            round: 1,
            reported: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.current.is_empty()
    }

    pub fn add(&mut self, parent: usize, name: &[u8], observed_type: &'static str) {
        // A message with more names than the stream may have needs no more of them kept.
        let crowded = self.current.len() > self.names.limit;
        let name = if self.nodes[parent].hidden { MASK.as_bytes() } else { name };
        let name = if crowded { OTHERS.as_bytes() } else { &name[..name.len().min(NAME_BYTES + 1)] };
        let fields = &mut self.fields;
        let hash = |parent: usize, name: &[u8]| self.hasher.hash_one((parent, name));
        let entry = self.by_name.entry(
            hash(parent, name),
            |&place| fields[place].parent == parent && *fields[place].name == *name,
            |&place| hash(fields[place].parent, &fields[place].name),
        );
        let place = *entry.or_insert(fields.len()).get();
        if place == fields.len() {
            let mut path = if parent == ROOT { String::new() } else { format!("{}.", self.nodes[parent].path) };
            cut(name, NAME_BYTES, &mut path);
            let number = (name == OTHERS.as_bytes()).then_some(0);
            fields.push(Field { parent, name: name.into(), path, number, round: 0, observed_type });
        }
        fields[place].observed_type = observed_type;
        if std::mem::replace(&mut fields[place].round, self.round) != self.round {
            self.current.push(place);
        }
    }

    /// Reports the path and type of each field once, and those past the limit as one.
    pub fn each_field(&mut self, mut report: impl FnMut(&str, &'static str)) {
        for &place in &self.current {
            let field = &mut self.fields[place];
            let number = *field.number.get_or_insert_with(|| self.names.number(&field.path));
            if self.reported.len() <= number {
                self.reported.resize(number + 1, 0);
            }
            if std::mem::replace(&mut self.reported[number], self.round) != self.round {
                report(if number == 0 { OTHERS } else { &field.path }, field.observed_type);
            }
        }
    }

    pub fn forbidden(&self) -> impl Iterator<Item = &str> {
        let fields = self.current.iter().map(|&place| &self.fields[place]);
        fields.filter(|field| self.nodes[field.parent].undeclared() == Undeclared::Forbid).map(|field| &*field.path)
    }

    /// Readies it for the next message.
    pub fn clear(&mut self) {
        self.current.clear();
        self.round += 1;
        if self.fields.len() > self.names.limit.saturating_mul(2) {
            self.fields.clear();
            self.by_name.clear();
        }
    }
}
