//! A document with the local files that it refers to. Nothing is fetched.
//!
//! A node's place names its file, so a reference is resolved from the right folder wherever its node is copied to.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::keys::{self, NATIVE, PROSE};
use crate::read::expect::one_or_many;
use crate::read::node::Value;
use crate::read::{File, Loader, YamlNode, avro, quoted};
use crate::{Level, Mistake, Place};

const MAX_FILES: usize = 1_000;
/// How many references may lie on the way to one value, and how deep traits are merged.
const MAX_HOPS: usize = 32;
/// How many values the references of one document may be expanded to, since each use of one is a copy.
const MAX_STEPS: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Two,
    Three,
}

pub(super) struct Part {
    pub file: File,
    /// A `.proto` file is one text.
    pub tree: YamlNode,
    /// Its path from the document's folder, as a reference spells it.
    pub path: String,
}

/// Where a reference leads.
pub(super) struct Target {
    pub node: YamlNode,
    /// The record or message that `order.avsc#/Order` picks from its file.
    pub member: Option<String>,
}

pub(super) struct Document {
    pub version: Version,
    /// The document's own comes first.
    parts: Vec<Part>,
    by_name: HashMap<Arc<str>, usize>,
    /// The part that each part means by a file's name.
    links: HashMap<(usize, String), Result<usize, Mistake>>,
    steps: Cell<usize>,
}

/// The bindings of a server, a channel, an operation or a message.
#[derive(Default)]
pub(super) struct Bindings {
    pub kafka: Option<YamlNode>,
    pub protocols: Vec<String>,
}

impl Document {
    /// Reads every file that is referred to, used or not, so that none of them is taken for a contract of its own.
    pub fn load(version: Version, root: &YamlNode, file: &File, loader: &mut Loader) -> Self {
        let mut own = File::new(&file.path, &file.text);
        own.references.clone_from(&file.references);
        let mut document =
            Self { version, parts: Vec::new(), by_name: HashMap::new(), links: HashMap::new(), steps: Cell::new(0) };
        document.add(Part { file: own, tree: root.clone(), path: String::new() });
        let mut opened = HashMap::from([(loader.options.files().identity(&file.path), 0)]);
        let mut from = 0;
        while let Some(part) = document.parts.get(from) {
            let mut references = Vec::new();
            collect_references(&part.tree, &mut references);
            for reference in references {
                let name = split(&reference).0;
                if !name.is_empty() && !document.links.contains_key(&(from, name.to_owned())) {
                    let link = document.open(from, name, &reference.place, &mut opened, loader);
                    document.links.insert((from, name.to_owned()), link);
                }
            }
            from += 1;
        }
        document
    }

    fn add(&mut self, part: Part) -> usize {
        self.by_name.insert(part.tree.place.file.clone(), self.parts.len());
        self.parts.push(part);
        self.parts.len() - 1
    }

    fn open(
        &mut self,
        from: usize,
        name: &str,
        place: &Place,
        opened: &mut HashMap<PathBuf, usize>,
        loader: &mut Loader,
    ) -> Result<usize, Mistake> {
        let holder = &self.parts[from];
        let decoded = percent_decode_str(name).decode_utf8_lossy();
        let path = holder.file.path.parent().unwrap_or(Path::new("")).join(&*decoded);
        let identity = loader.options.files().identity(&path);
        if let Some(index) = opened.get(&identity) {
            return Ok(*index);
        }
        if self.parts.len() > MAX_FILES {
            return Err(Mistake::error(place, format!("this document refers to more than {MAX_FILES} files")));
        }
        let file = loader.include(&holder.file, &decoded, place)?;
        let tree = attempt(loader, |loader| {
            let tree = if file.has_extension("proto") {
                Some(YamlNode::of_text(&file.text, &file.place(1, 1)))
            } else if file.has_extension("avsc") {
                avro::tree(&file, loader)
            } else {
                loader.tree(&file)
            };
            tree.ok_or_else(|| Mistake::error(place, format!("{} cannot be read", quoted(name))))
        })?;
        if tree.has("asyncapi") && tree.get("channels").is_some_and(|channels| channels.entries().next().is_some()) {
            // It has contracts of its own.
            loader.included.retain(|included| *included != file.path);
            loader.consult(&file.path);
        }
        let folder = holder.path.rfind('/').map_or("", |end| &holder.path[..=end]);
        let index = self.add(Part { path: format!("{folder}{name}"), file, tree });
        opened.insert(identity, index);
        Ok(index)
    }

    pub fn file(&self) -> &File {
        &self.parts[0].file
    }

    fn index_of(&self, node: &YamlNode) -> usize {
        self.by_name.get(&node.place.file).copied().unwrap_or(0)
    }

    /// The file that a node stands in.
    pub fn part_of(&self, node: &YamlNode) -> &Part {
        &self.parts[self.index_of(node)]
    }

    /// The file that the value of a `$ref` names.
    pub fn part_named(&self, reference: &YamlNode) -> Result<&Part, Mistake> {
        let name = split(reference).0;
        let from = self.index_of(reference);
        let index = self.links.get(&(from, name.to_owned())).cloned().unwrap_or(Ok(from))?;
        Ok(&self.parts[index])
    }

    /// Counts a value that is copied.
    pub fn spend(&self, place: &Place) -> Result<(), Mistake> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() > MAX_STEPS {
            let message = format!("the references of this document expand to more than {MAX_STEPS} values");
            return Err(Mistake::error(place, message).with_hint("split it up"));
        }
        Ok(())
    }

    /// The node itself, or the end of the references that start at it.
    pub fn follow(&self, node: &YamlNode) -> Result<Target, Mistake> {
        self.follow_counting(node, &mut 0)
    }

    fn follow_counting(&self, node: &YamlNode, hops: &mut usize) -> Result<Target, Mistake> {
        let mut target = Target { node: node.clone(), member: None };
        while let Some(reference) = reference_of(&target.node) {
            target = self.look_up_counting(reference, hops)?;
        }
        Ok(target)
    }

    /// What the value of a `$ref` points at, which may be another reference.
    pub fn look_up(&self, reference: &YamlNode) -> Result<Target, Mistake> {
        self.look_up_counting(reference, &mut 0)
    }

    fn look_up_counting(&self, reference: &YamlNode, hops: &mut usize) -> Result<Target, Mistake> {
        let mistake = |fault: &str| {
            let typed = quoted(reference.text().unwrap_or_default());
            Mistake::error(&reference.place, format!("the reference {typed} {fault}"))
        };
        *hops += 1;
        if *hops > MAX_HOPS {
            return Err(mistake(&format!("leads in a circle, or through more than {MAX_HOPS} others")));
        }
        let part = self.part_named(reference)?;
        let mut node = part.tree.clone();
        for step in steps(reference) {
            if child(&node, &step).is_none() {
                node = self.follow_counting(&node, hops)?.node;
            }
            node = match child(&node, &step) {
                Some(child) => child.clone(),
                None if part.file.has_extension("avsc") || part.file.has_extension("proto") => {
                    return Ok(Target { node: part.tree.clone(), member: Some(step) });
                }
                None => return Err(mistake("leads nowhere").with_hint(format!("there is no {}", quoted(&step)))),
            };
        }
        Ok(Target { node, member: None })
    }

    /// An object that may be given by reference. The specification ignores the keys beside a `$ref`.
    pub fn object(&self, node: &YamlNode, loader: &mut Loader) -> Result<YamlNode, Mistake> {
        let object = self.follow(node)?.node;
        if reference_of(node).is_none() {
            return Ok(object);
        }
        let is_ignored = |name: &str| name != "$ref" && !name.starts_with("x-") && !PROSE.contains(&name);
        for (name, key, _) in node.entries().filter(|(name, ..)| is_ignored(name)) {
            loader.warn(
                &key.place,
                format!("{} is ignored beside `$ref`", quoted(name)),
                "move it to where that leads",
            );
        }
        Ok(node.get(NATIVE).map_or_else(|| object.clone(), |native| object.with(NATIVE, native.clone())))
    }

    /// An operation or a message with its traits applied. In version 2 they win over its own keys, and in 3 they lose.
    pub fn with_traits(&self, node: &YamlNode, loader: &mut Loader) -> Result<YamlNode, Mistake> {
        let object = self.object(node, loader)?;
        if !object.has("traits") {
            return Ok(object);
        }
        let mut layers = Vec::new();
        for one in one_or_many(object.get("traits")) {
            let layer = self.object(one, loader)?;
            keys::expect_map(&layer, "a trait")?;
            layers.push(layer);
        }
        let position = if self.version == Version::Two { 0 } else { layers.len() };
        layers.insert(position, object.keeping(|key| key != "traits"));
        let mut merged = YamlNode::of_entries([], &object.place);
        for layer in layers.iter().filter(|layer| layer.is_map()) {
            merged = self.patched(&merged, layer, 0)?;
        }
        Ok(YamlNode { place: object.place, ..merged })
    }

    /// JSON Merge Patch (RFC 7386), through references.
    fn patched(&self, base: &YamlNode, patch: &YamlNode, depth: usize) -> Result<YamlNode, Mistake> {
        self.spend(&patch.place)?;
        let base = self.follow(base)?.node;
        let whole = self.follow(patch)?.node;
        let is_same = depth > 0 && base.place.to_string() == whole.place.to_string();
        if !base.is_map() || !whole.is_map() || is_same || depth > MAX_HOPS {
            return Ok(patch.clone());
        }
        let mut entries = Vec::new();
        for (name, key, value) in whole.entries().filter(|(.., value)| !value.is_null()) {
            let value = match base.get(name) {
                Some(under) => self.patched(under, value, depth + 1)?,
                None => value.clone(),
            };
            entries.push((key.clone(), value));
        }
        let added = YamlNode { value: Value::Map(entries.into()), place: whole.place.clone() };
        Ok(base.keeping(|name| !whole.has(name)).overlaid(&added))
    }

    pub fn bindings(&self, node: &Option<YamlNode>, loader: &mut Loader) -> Result<Bindings, Mistake> {
        let Some(node) = node else { return Ok(Bindings::default()) };
        let bindings = self.object(node, loader)?;
        keys::expect_map(&bindings, "`bindings`")?;
        let protocols = bindings.entries().map(|(name, ..)| name.to_owned()).filter(|name| !name.starts_with("x-"));
        let kafka = bindings.get("kafka").map(|kafka| self.object(kafka, loader)).transpose()?;
        Ok(Bindings { kafka, protocols: protocols.collect() })
    }
}

/// Runs a reader, and gives the first error that it notes instead of noting it. Warnings stay.
pub(super) fn attempt<T>(
    loader: &mut Loader,
    read: impl FnOnce(&mut Loader) -> Result<T, Mistake>,
) -> Result<T, Mistake> {
    let start = loader.mistakes.len();
    let outcome = read(loader);
    let errors: Vec<_> = loader.mistakes.extract_if(start.., |mistake| mistake.level == Level::Error).collect();
    errors.into_iter().next().map_or(outcome, Err)
}

/// The value of a node's `$ref`. A schema may also have a property of that name.
pub(super) fn reference_of(node: &YamlNode) -> Option<&YamlNode> {
    node.get("$ref").filter(|reference| reference.text().is_some())
}

fn collect_references(node: &YamlNode, found: &mut Vec<YamlNode>) {
    found.extend(reference_of(node).cloned());
    for child in node.items().iter().chain(node.entries().map(|(.., value)| value)) {
        collect_references(child, found);
    }
}

/// The file and the fragment of a reference.
pub(super) fn split(reference: &YamlNode) -> (&str, &str) {
    let text = reference.text().unwrap_or_default().trim();
    text.split_once('#').unwrap_or((text, ""))
}

/// The keys along a reference's JSON Pointer.
pub(super) fn steps(reference: &YamlNode) -> Vec<String> {
    let pointer = percent_decode_str(split(reference).1).decode_utf8_lossy();
    let steps = pointer.split('/').filter(|step| !step.is_empty());
    steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

pub(super) fn child<'n>(node: &'n YamlNode, step: &str) -> Option<&'n YamlNode> {
    node.entry(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
}
