//! The rows of one batch as they are decoded. A message is kept whole or leaves no trace.

use std::hash::BuildHasher;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use hashbrown::HashTable;

use super::Decoded;
use super::columns::{self, Builder, Size, Values};
use super::findings::Recorder;
use super::layout::{Node, ROOT};
use super::misfit::{Explanation, Misfit};
use super::scalar::Scalar;
use super::undeclared::UndeclaredNames;
use crate::NullMeans;

/// Where each wire format puts what it reads. A method that takes a row wants the column to have reached it.
pub(super) struct Rows<'a> {
    pub nodes: &'a [Node],
    /// One for each node.
    pub builders: Vec<Builder>,
    pub findings: Recorder<'a>,
    messages: Vec<u32>,
    map_keys: HashTable<usize>,
}

impl<'a> Rows<'a> {
    /// `sizes` is what the columns held after an earlier batch, from which their room is guessed.
    pub fn new(nodes: &'a [Node], names: &'a UndeclaredNames, messages: usize, bytes: usize, sizes: &[Size]) -> Self {
        let earlier = sizes.first().map_or(1, |root| root.rows.max(1));
        let scale = |amount: usize| (amount.saturating_mul(messages) / earlier).min(bytes);
        let room = |node: usize| {
            let Size { rows, bytes } = sizes.get(node).copied().unwrap_or_default();
            let rows = if rows <= earlier { messages } else { scale(rows + rows / 8) };
            Size { rows, bytes: scale(bytes + bytes / 8) + 32 }
        };
        Self {
            nodes,
            builders: nodes.iter().enumerate().map(|(index, node)| Builder::new(node, room(index))).collect(),
            findings: Recorder::new(nodes, names),
            messages: Vec::with_capacity(messages),
            map_keys: HashTable::new(),
        }
    }

    /// The row that the message being read will have.
    pub fn next_row(&self) -> usize {
        self.messages.len()
    }

    /// Adds a value, or a NULL and a finding if it is not of the column's type.
    #[inline]
    pub fn put(&mut self, node: usize, row: usize, value: Scalar) {
        let builder = &mut self.builders[node];
        match value.store(&self.nodes[node], &mut builder.values) {
            Ok(()) => builder.len += 1,
            Err(misfit) => self.mistyped(node, row, value.json_type(), misfit, || value.to_json()),
        }
    }

    /// An explicit null. One that means "missing" leaves the column short of the row, as a missing field does.
    pub fn null(&mut self, node: usize, row: usize) {
        let builder = &mut self.builders[node];
        match (self.nodes[node].column.null_means, &mut builder.values) {
            (NullMeans::Missing, _) => {}
            (NullMeans::Value, Values::Json(texts)) => {
                texts.push(b"null");
                builder.len += 1;
            }
            (NullMeans::Value, _) => builder.pad(row + 1),
            (NullMeans::WrongType, _) => self.mistyped(node, row, "null", Misfit::Kind, || b"null".to_vec()),
        }
    }

    #[cold]
    pub fn mistyped(
        &mut self,
        node: usize,
        row: usize,
        observed_type: &'static str,
        misfit: Misfit,
        observed: impl FnOnce() -> Vec<u8>,
    ) {
        self.builders[node].pad(row + 1);
        let explanation = Explanation { node: &self.nodes[node], observed_type, misfit };
        self.findings.mistyped(node, observed_type, explanation, observed);
    }

    /// Finishes a row of a struct, once its fields have been read.
    #[inline]
    pub fn close_struct(&mut self, node: usize, row: usize) {
        self.builders[node].len = row + 1;
        for &child in &self.nodes[node].required {
            if self.builders[child].len <= row {
                self.findings.required(child);
            }
        }
    }

    /// Finishes an item of a list or a value of a map.
    #[inline]
    pub fn close_item(&mut self, item: usize, row: usize) {
        if self.builders[item].len <= row {
            self.builders[item].pad(row + 1);
            if self.nodes[item].column.required {
                self.findings.required(item);
            }
        }
    }

    /// Starts an entry of a map. The key must be UTF-8.
    pub fn map_key(&mut self, node: usize, key: &[u8]) {
        if let Values::Map(_, keys) = &mut self.builders[node].values {
            keys.push(key);
        }
    }

    /// Whether the entries of the open row of a map, which reach to `end`, have a key twice.
    pub fn repeats_key(&mut self, node: usize, end: usize) -> bool {
        let start = self.builders[node].items();
        let Values::Map(_, keys) = &self.builders[node].values else { return false };
        if end - start <= 8 {
            return (start..end).any(|entry| (start..entry).any(|earlier| keys.get(earlier) == keys.get(entry)));
        }
        let hasher = foldhash::fast::RandomState::default();
        let hash = |entry: &usize| hasher.hash_one(keys.get(*entry));
        self.map_keys.clear();
        self.map_keys.shrink_to(4 * (end - start), hash);
        (start..end).any(|entry| {
            let same = |other: &usize| keys.get(*other) == keys.get(entry);
            *self.map_keys.entry(hash(&entry), same, hash).or_insert(entry).get() != entry
        })
    }

    /// Keeps the message being read.
    #[inline]
    pub fn commit(&mut self, message: u32) {
        self.messages.push(message);
        self.findings.commit(message);
    }

    /// Forgets all of the message being read.
    pub fn roll_back(&mut self) {
        columns::truncate(self.nodes, &mut self.builders, ROOT, self.messages.len());
        self.findings.discard();
    }

    /// Forgets the message being read, and records why it has no row.
    pub fn reject(&mut self, message: u32, explanation: &str) {
        self.roll_back();
        self.findings.no_row(message, "decode", explanation);
    }

    pub fn sizes(&self) -> Vec<Size> {
        self.builders.iter().map(Builder::size).collect()
    }

    /// `message_type` is the Arrow type of the root node.
    pub fn finish(mut self, message_type: &DataType, schema_ids: Option<StringArray>) -> Decoded {
        let message = columns::finish(self.nodes, &mut self.builders, ROOT, message_type, self.messages.len());
        let columns = message.as_struct().columns().to_vec();
        Decoded { columns, messages: self.messages, schema_ids, findings: self.findings.finish() }
    }
}
