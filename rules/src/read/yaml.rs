//! Parses YAML, and so JSON, into nodes.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle};

use super::file::File;
use super::node::{Value, YamlNode};
use crate::model::mistake::quoted;
use crate::{Mistake, Place};

/// Readers recurse over the tree, so its depth, aliases included, is bounded here once.
pub(super) const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 500_000;
/// The text that aliases may add to a file.
const MAX_ALIASED_BYTES: usize = 16 << 20;

/// The documents of a file that are not empty. A repeated key is added to `mistakes`, as a warning if
/// its value is the same, and the first one kept.
pub(crate) fn parse(file: &File, mistakes: &mut Vec<Mistake>) -> Result<Vec<YamlNode>, Mistake> {
    let mut builder = TreeBuilder {
        file,
        mistakes,
        open: Vec::new(),
        anchors: HashMap::new(),
        documents: Vec::new(),
        nodes: 0,
        aliased: 0,
    };
    for event in Parser::new_from_str(&file.text) {
        let (event, span) = event.map_err(|error| syntax_mistake(file, &error))?;
        builder.take(event, span)?;
    }
    Ok(builder.documents)
}

fn syntax_mistake(file: &File, error: &ScanError) -> Mistake {
    let place = file.place(error.marker().line(), error.marker().col() + 1);
    if *error.kind() == ErrorKind::RecursionLimitExceeded {
        return too_deep(&place);
    }
    let indentation = &place.text[..place.text.len() - place.text.trim_start().len()];
    // The parser may fail on the line after the one that holds it.
    let line_before = file.place(place.line.saturating_sub(1), 1).text;
    let hint = if place.text.contains('\u{a0}') || line_before.contains('\u{a0}') {
        "this line or the one before holds a non-breaking space; type a plain one in its place"
    } else if place.text.starts_with("```") {
        "remove the Markdown fence"
    } else if line_before.trim_start().starts_with("//") || place.text.trim_start().starts_with("//") {
        "remove the `//` comment, which neither YAML nor JSON has"
    } else if file.has_extension("json") || file.has_extension("avsc") {
        "look for a missing comma, quote or bracket here or just before"
    } else if indentation.contains('\t') {
        "indent with spaces, not tabs"
    } else {
        "check the indentation, and put quotes around a value that starts with `@` or holds `: `, a quote or a bracket"
    };
    Mistake::error(&place, format!("this cannot be read as YAML or JSON: {}", error.info())).with_hint(hint)
}

fn too_deep(place: &Place) -> Mistake {
    Mistake::error(place, format!("this is nested more than {MAX_DEPTH} levels deep"))
        .with_hint("declare the deepest part as `type: json`")
}

/// What a node amounts to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct ExpandedSize {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

struct Child {
    node: YamlNode,
    /// Where a plain scalar lies in the text.
    bytes: Option<Range<usize>>,
}

/// A list or map whose end has not come yet.
struct OpenCollection {
    is_map: bool,
    is_flow: bool,
    anchor: usize,
    place: Place,
    children: Vec<Child>,
    size: ExpandedSize,
}

struct TreeBuilder<'a> {
    file: &'a File,
    mistakes: &'a mut Vec<Mistake>,
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, (YamlNode, ExpandedSize)>,
    documents: Vec<YamlNode>,
    nodes: usize,
    aliased: usize,
}

impl TreeBuilder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Mistake> {
        let place = self.file.place(span.start.line(), span.start.col() + 1);
        if let Some(tag) = event.tag().filter(|tag| tag.is_custom()) {
            let mistake =
                Mistake::error(&place, format!("the YAML tag {} has no meaning here", quoted(&tag.original())));
            self.mistakes.push(mistake.with_hint("put quotes around a value that starts with `!`"));
        }
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let size = ExpandedSize { nodes: 1, bytes: value.len(), depth: 0 };
                self.count(size, &place)?;
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let (value, bytes) = match style {
                    // The parser gives `~` for a value that was left out.
                    ScalarStyle::Plain { implicit: true, .. } if !is_text => (Value::Plain("".into()), None),
                    ScalarStyle::Plain { .. } if !is_text => (Value::Plain(value.as_ref().into()), span.byte_range()),
                    _ => (Value::Quoted(value.as_ref().into()), None),
                };
                self.add(Child { node: YamlNode { value, place }, bytes }, size, anchor_id);
            }
            Event::SequenceStart { style, anchor_id, .. } | Event::MappingStart { style, anchor_id, .. } => {
                let size = ExpandedSize { nodes: 1, bytes: 0, depth: 1 };
                self.count(size, &place)?;
                let is_flow = style == StructureStyle::Flow;
                self.open.push(OpenCollection {
                    is_map,
                    is_flow,
                    anchor: anchor_id,
                    place,
                    children: Vec::new(),
                    size,
                });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(),
            Event::Alias { anchor_id, .. } => {
                let Some((node, size)) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(Mistake::error(&place, "this alias lies inside what it refers to")
                        .with_hint("move it out of the anchored value"));
                };
                self.aliased += size.bytes;
                self.count(size, &place)?;
                self.add(Child { node, bytes: None }, size, 0);
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, size: ExpandedSize, place: &Place) -> Result<(), Mistake> {
        self.nodes += size.nodes;
        let message = if self.open.len() + size.depth > MAX_DEPTH {
            return Err(too_deep(place));
        } else if self.nodes > MAX_NODES {
            format!("this file holds more than {MAX_NODES} values, counting what its aliases repeat")
        } else if self.aliased > MAX_ALIASED_BYTES {
            format!("the aliases of this file repeat more than {MAX_ALIASED_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(Mistake::error(place, message).with_hint("split it up"))
    }

    fn add(&mut self, child: Child, size: ExpandedSize, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (child.node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.size.nodes += size.nodes;
                parent.size.bytes += size.bytes;
                parent.size.depth = parent.size.depth.max(size.depth + 1);
                parent.children.push(child);
            }
            None if child.node.is_null() => {}
            None => self.documents.push(child.node),
        }
    }

    fn close(&mut self) {
        let Some(OpenCollection { is_map, is_flow, anchor, place, children, size }) = self.open.pop() else { return };
        let nodes = match is_flow {
            true => rejoin(&children, is_map, &self.file.text),
            false => children.into_iter().map(|child| child.node).collect(),
        };
        let value = if is_map { self.map(&nodes) } else { Value::List(nodes.into()) };
        self.add(Child { node: YamlNode { value, place }, bytes: None }, size, anchor);
    }

    /// Pairs keys with values, reports repeated keys, and applies merge keys.
    fn map(&mut self, nodes: &[YamlNode]) -> Value {
        let mut entries = Vec::new();
        let mut firsts: HashMap<_, (usize, &YamlNode, OnceCell<_>)> = HashMap::new();
        let mut merged = Vec::new();
        for [key, value] in nodes.as_chunks().0 {
            let Some(name) = key.text() else {
                let mistake =
                    Mistake::error(&key.place, format!("a key must be text, and this is {}", key.described()));
                self.mistakes.push(mistake.with_hint("put quotes around a value that starts with `{` or `[`"));
                continue;
            };
            if name == "<<" && matches!(key.value, Value::Plain(_)) {
                merged.extend(if value.is_list() { value.items() } else { std::slice::from_ref(value) });
            } else if let Some((line, first, json)) = firsts.get(name) {
                let message = format!("the key {} is given twice", quoted(name));
                self.mistakes.push(if *json.get_or_init(|| first.to_json()) == value.to_json() {
                    Mistake::warning(&key.place, message)
                        .with_hint(format!("remove it; line {line} has the same value"))
                } else {
                    Mistake::error(&key.place, message).with_hint(format!("merge this with the one on line {line}"))
                });
            } else {
                firsts.insert(name, (key.place.line, value, OnceCell::new()));
                entries.push((key.clone(), value.clone()));
            }
        }
        let mut names: HashSet<_> = firsts.into_keys().collect();
        for source in merged {
            if !source.is_map() {
                let mistake = Mistake::error(&source.place, format!("`<<` cannot merge {}", source.described()));
                self.mistakes.push(mistake.with_hint("give it a map, as in `<<: *defaults`"));
            }
            let added = source.entries().filter(|(name, ..)| names.insert(name));
            entries.extend(added.map(|(_, key, value)| (key.clone(), value.clone())));
        }
        Value::Map(entries.into())
    }
}

/// Between `{}` or `[]`, YAML cuts `decimal(10,2)` and `coalesce(a, 0)` at the comma. This mends them.
fn rejoin(children: &[Child], is_map: bool, text: &str) -> Vec<YamlNode> {
    let mut nodes = Vec::with_capacity(children.len());
    let mut at = 0;
    while let Some(child) = children.get(at) {
        let is_value = !is_map || nodes.len() % 2 == 1;
        let whole = if is_value { whole_call(&children[at..], is_map, text) } else { None };
        let (node, taken) = whole.unwrap_or_else(|| (child.node.clone(), 1));
        nodes.push(node);
        at += taken;
    }
    nodes
}

/// The scalar that the first of `children` begins, if that leaves a bracket open, and how many of them it takes.
fn whole_call(children: &[Child], is_map: bool, text: &str) -> Option<(YamlNode, usize)> {
    const MAX_PIECES: usize = 256;
    let first = &children[0];
    let mut end = first.bytes.as_ref()?.end;
    let start = first.node.text()?;
    let is_type = start.split_once('<').is_some_and(|(name, _)| {
        ["map", "struct", "array", "row"].iter().any(|known| name.eq_ignore_ascii_case(known))
    });
    let (opening, closing) = if is_type { ('<', '>') } else { ('(', ')') };
    let depth = |piece: &str| piece.matches(opening).count() as isize - piece.matches(closing).count() as isize;
    let mut open = depth(start);
    if open <= 0 || start.ends_with(opening) {
        return None;
    }
    // In a map, each later piece has become a key with no value.
    let stride = if is_map { 2 } else { 1 };
    let mut whole = start.to_owned();
    for (index, piece) in children[1..].chunks(stride).take(MAX_PIECES).enumerate() {
        if piece.get(1).is_some_and(|value| value.node.text() != Some("")) {
            return None;
        }
        let bytes = piece[0].bytes.as_ref()?;
        whole += text.get(end..bytes.start).filter(|gap| !gap.contains('\n')).unwrap_or(", ");
        whole += piece[0].node.text()?;
        end = bytes.end;
        open += depth(piece[0].node.text()?);
        if open <= 0 {
            let node = YamlNode { value: Value::Plain(whole.into()), place: first.node.place.clone() };
            return Some((node, 1 + (index + 1) * stride));
        }
    }
    None
}
