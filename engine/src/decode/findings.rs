//! What is wrong with messages, gathered beside the rows. A finding is held back until its message is known to decode.

use std::fmt::{Display, Write};
use std::ops::Range;

use arrow::array::StringBuilder;
use foldhash::HashMap;
use parking_lot::RwLock;

use super::layout::{Node, ROOT};
use super::{Findings, MASK, cut};
use crate::Undeclared;

/// How much of an offending value is kept.
pub(super) const OBSERVED_BYTES: usize = 256;
const NAME_BYTES: usize = 128;
/// Stands for the undeclared fields past the limit.
const OTHERS: &str = "(others)";

/// The paths of the undeclared fields that a stream has shown, each with a number from 1.
#[derive(Debug)]
pub(super) struct UndeclaredNames {
    numbers: RwLock<HashMap<Box<str>, usize>>,
    limit: usize,
}

impl UndeclaredNames {
    pub fn new(limit: usize) -> Self {
        Self { numbers: RwLock::default(), limit }
    }

    /// 0 if it is past the limit.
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

/// A finding of the message being read. Its ranges are in [`Recorder::text`].
enum Held {
    Required { node: usize },
    Type { node: usize, observed: Range<usize>, observed_type: &'static str, explanation: Range<usize> },
    Undeclared { parent: usize, name: Range<usize>, observed_type: &'static str },
}

pub(super) struct Recorder<'a> {
    nodes: &'a [Node],
    names: &'a UndeclaredNames,
    held: Vec<Held>,
    text: String,
    /// Counts the attempts at messages, from 1.
    attempt: u32,
    /// For each node, the last attempt in which it was missing, and mistyped.
    last_found: Vec<[u32; 2]>,
    /// For each undeclared name, the last attempt that had it, and its last place in `held` then.
    last_named: Vec<(u32, usize)>,
    path: String,
    forbidden: String,
    table: Table,
}

impl<'a> Recorder<'a> {
    pub fn new(nodes: &'a [Node], names: &'a UndeclaredNames) -> Self {
        Self {
            nodes,
            names,
            held: Vec::new(),
            text: String::new(),
            attempt: 1,
            last_found: vec![[0; 2]; nodes.len()],
            last_named: Vec::new(),
            path: String::new(),
            forbidden: String::new(),
            table: Table::new(),
        }
    }

    #[cold]
    pub fn required(&mut self, node: usize) {
        if std::mem::replace(&mut self.last_found[node][0], self.attempt) != self.attempt {
            self.held.push(Held::Required { node });
        }
    }

    /// `observed` gives the value as JSON text, and is not asked for one that must not be shown.
    #[cold]
    pub fn mistyped(
        &mut self,
        node: usize,
        observed_type: &'static str,
        explanation: impl Display,
        observed: impl FnOnce() -> Vec<u8>,
    ) {
        if std::mem::replace(&mut self.last_found[node][1], self.attempt) == self.attempt {
            return;
        }
        let start = self.text.len();
        if self.nodes[node].masked {
            self.text.push_str(MASK);
        } else {
            cut(&observed(), OBSERVED_BYTES, &mut self.text);
        }
        let middle = self.text.len();
        let _ = write!(self.text, "{explanation}");
        self.held.push(Held::Type {
            node,
            observed: start..middle,
            observed_type,
            explanation: middle..self.text.len(),
        });
    }

    pub fn undeclared(&mut self, parent: usize, name: &[u8], observed_type: &'static str) {
        if self.nodes[parent].undeclared() != Undeclared::Ignore {
            let start = self.text.len();
            cut(name, NAME_BYTES, &mut self.text);
            self.held.push(Held::Undeclared { parent, name: start..self.text.len(), observed_type });
        }
    }

    /// Forgets what was found in the message being read.
    pub fn discard(&mut self) {
        self.held.clear();
        self.text.clear();
        self.attempt += 1;
    }

    /// Records that a message has no row.
    pub fn no_row(&mut self, message: u32, kind: &str, explanation: &str) {
        self.discard();
        self.table.push(message, kind, None, None, None, &[explanation]);
    }

    #[inline]
    pub fn commit(&mut self, message: u32) {
        if !self.held.is_empty() {
            self.write_declared(message);
            self.write_undeclared(message);
            self.discard();
        }
    }

    fn write_declared(&mut self, message: u32) {
        for held in &self.held {
            match held {
                Held::Required { node } => {
                    let path = self.nodes[*node].path.as_str();
                    let explanation = [path, " is required, but is missing or null"];
                    self.table.push(message, "required", Some(path), None, None, &explanation);
                }
                Held::Type { node, observed, observed_type, explanation } => {
                    let (path, observed) = (&self.nodes[*node].path, &self.text[observed.clone()]);
                    let explanation = [&self.text[explanation.clone()]];
                    self.table.push(message, "type", Some(path), Some(observed), Some(observed_type), &explanation);
                }
                Held::Undeclared { .. } => {}
            }
        }
    }

    /// One finding for each name. Of those with one name, the last gives the type.
    fn write_undeclared(&mut self, message: u32) {
        let mut numbers = Vec::new();
        for place in 0..self.held.len() {
            if self.spell_path(place).is_some() {
                let number = self.names.number(&self.path);
                if self.last_named.len() <= number {
                    self.last_named.resize(number + 1, (0, 0));
                }
                if std::mem::replace(&mut self.last_named[number], (self.attempt, place)).0 != self.attempt {
                    numbers.push(number);
                }
            }
        }
        self.forbidden.clear();
        let mut forbids = false;
        for number in numbers {
            let Some((parent, observed_type)) = self.spell_path(self.last_named[number].1) else { continue };
            let field = if number == 0 { OTHERS } else { &self.path };
            self.table.push(
                message,
                "undeclared",
                Some(field),
                None,
                Some(observed_type),
                &[field, " is not declared"],
            );
            forbids |= self.nodes[parent].undeclared() == Undeclared::Forbid;
        }
        // Past the limit, names that are forbidden and names that are not share one number.
        if forbids || self.last_named.first().is_some_and(|others| others.0 == self.attempt) {
            self.write_forbidden(message);
        }
    }

    fn write_forbidden(&mut self, message: u32) {
        let mut any = false;
        for place in 0..self.held.len() {
            let Some((parent, _)) = self.spell_path(place) else { continue };
            if self.nodes[parent].undeclared() != Undeclared::Forbid
                || any && self.forbidden.split(", ").any(|name| name == self.path)
            {
                continue;
            }
            if self.forbidden.len() > OBSERVED_BYTES {
                self.forbidden.push_str(", …");
                break;
            }
            self.forbidden.extend([if any { ", " } else { "" }, &self.path]);
            any = true;
        }
        if any {
            let explanation = ["the message has fields that are not declared: ", &self.forbidden];
            self.table.push(message, "forbidden", None, Some(&self.forbidden), None, &explanation);
        }
    }

    /// If this held finding is of an undeclared field, puts its path in `path` and gives its parent and type.
    fn spell_path(&mut self, place: usize) -> Option<(usize, &'static str)> {
        let Held::Undeclared { parent, name, observed_type } = &self.held[place] else { return None };
        self.path.clear();
        if *parent != ROOT {
            self.path.extend([&self.nodes[*parent].path, "."]);
        }
        self.path.push_str(&self.text[name.clone()]);
        Some((*parent, observed_type))
    }

    pub fn finish(self) -> Findings {
        let Table { messages, texts } = self.table;
        let [kinds, fields, observed, observed_types, explanations] = texts.map(|mut column| column.finish());
        Findings { messages, kinds, fields, observed, observed_types, explanations }
    }
}

/// [`Findings`] under construction, with the text columns in its order.
struct Table {
    messages: Vec<u32>,
    texts: [StringBuilder; 5],
}

impl Table {
    fn new() -> Self {
        Self { messages: Vec::new(), texts: std::array::from_fn(|_| StringBuilder::with_capacity(0, 0)) }
    }

    fn push(
        &mut self,
        message: u32,
        kind: &str,
        field: Option<&str>,
        observed: Option<&str>,
        observed_type: Option<&str>,
        explanation: &[&str],
    ) {
        self.messages.push(message);
        let [columns @ .., explanations] = &mut self.texts;
        for (column, text) in columns.iter_mut().zip([Some(kind), field, observed, observed_type]) {
            column.append_option(text);
        }
        for part in explanation {
            let _ = explanations.write_str(part);
        }
        explanations.append_value("");
    }
}
