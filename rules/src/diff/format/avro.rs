//! Avro's schema resolution: whether a reader with one schema can read what a writer with the other sends.

use std::collections::{HashMap, HashSet};

use stipule_avro::Shape;

use super::super::change::{ChangeKind, Effect};
use super::{Objections, joined};
use crate::read::YamlNode;
use crate::read::avro::schema::{self, Member, Named, Schema, Type};

/// Each written type with the others that it may be read as.
const PROMOTIONS: [(&str, &[&str]); 5] = [
    ("int", &["long", "float", "double"]),
    ("long", &["float", "double"]),
    ("float", &["double"]),
    ("string", &["bytes"]),
    ("bytes", &["string"]),
];

pub(super) fn objections(old: &str, new: &str) -> Option<Objections> {
    let old = schema::from_text(old)?;
    let new = schema::from_text(new)?;
    let directions = [(&new, &old, Effect::Narrows, ["new", "old"]), (&old, &new, Effect::Widens, ["old", "new"])];
    let mut found = Objections::default();
    for (reader, writer, effect, sides) in directions {
        let mut resolution = Resolution { reader, writer, effect, sides, seen: HashSet::new(), found: &mut found };
        resolution.resolve("", &reader.root, &writer.root);
    }
    Some(found)
}

struct Resolution<'a> {
    reader: &'a Schema,
    writer: &'a Schema,
    effect: Effect,
    /// What the reader's schema and the writer's are called.
    sides: [&'static str; 2],
    /// The pairs of named types that have been looked at.
    seen: HashSet<(usize, usize)>,
    found: &'a mut Objections,
}

fn described(schema: &Schema, kind: &Type) -> String {
    match kind {
        Type::Primitive(name, _) => (*name).to_owned(),
        Type::Array(_) => "array".into(),
        Type::Map(_) => "map".into(),
        Type::Union(branches) => branches.iter().map(|one| described(schema, one)).collect::<Vec<_>>().join(" or "),
        Type::Named(index) => schema.named[*index].name().to_owned(),
    }
}

fn aliases(node: &YamlNode) -> impl Iterator<Item = &str> {
    node.items_of("aliases").iter().filter_map(YamlNode::text)
}

fn names_match(read: &Named, written: &Named) -> bool {
    std::mem::discriminant(&read.shape) == std::mem::discriminant(&written.shape)
        && (read.name() == written.name()
            || aliases(&read.node).any(|alias| alias == written.full_name || alias == written.name()))
}

impl Resolution<'_> {
    fn object(&mut self, path: &str, kind: ChangeKind, reason: String) {
        self.found.add(path, kind, self.effect, reason);
    }

    /// How well a branch of the reader's suits a written type: 2 if it is the same, 1 if it is a promotion.
    fn fit(&self, read: &Type, written: &Type) -> u8 {
        match (read, written) {
            (Type::Primitive(read, _), Type::Primitive(written, _)) if read != written => {
                PROMOTIONS.iter().any(|(from, to)| from == written && to.contains(read)).into()
            }
            (Type::Named(read), Type::Named(written)) => {
                let read = &self.reader.named[*read];
                let written = &self.writer.named[*written];
                u8::from(names_match(read, written)) * if read.full_name == written.full_name { 2 } else { 1 }
            }
            _ => 2 * u8::from(std::mem::discriminant(read) == std::mem::discriminant(written)),
        }
    }

    fn resolve(&mut self, path: &str, read: &Type, written: &Type) {
        if let Type::Union(branches) = written {
            for branch in branches {
                self.resolve(path, read, branch);
            }
            return;
        }
        let branches = if let Type::Union(branches) = read { branches } else { std::slice::from_ref(read) };
        let fitting = branches.iter().rev().map(|branch| (self.fit(branch, written), branch));
        match (fitting.filter(|(fit, _)| *fit > 0).max_by_key(|(fit, _)| *fit).map(|(_, branch)| branch), written) {
            (Some(Type::Array(read)), Type::Array(written)) | (Some(Type::Map(read)), Type::Map(written)) => {
                self.resolve(&format!("{path}[]"), read, written);
            }
            (Some(Type::Named(read)), Type::Named(written)) => self.named(path, *read, *written),
            (Some(Type::Primitive(_, read)), Type::Primitive(_, written)) => self.decimals(path, read, written),
            _ => {
                let kind = if matches!(written, Type::Primitive("null", _)) {
                    ChangeKind::Nullability
                } else {
                    ChangeKind::Type
                };
                let read = described(self.reader, read);
                let written = described(self.writer, written);
                let [reader, writer] = self.sides;
                self.object(
                    path,
                    kind,
                    format!("the {writer} schema's {written} cannot be read as the {reader} one's {read}"),
                );
            }
        }
    }

    /// The digits of a decimal are sent without its scale, so another scale reads another number.
    fn decimals(&mut self, path: &str, read: &YamlNode, written: &YamlNode) {
        let digits = |node: &YamlNode| {
            let is_decimal = node.text_of("logicalType") == Some("decimal");
            is_decimal.then(|| ["precision", "scale"].map(|key| node.text_of(key).unwrap_or("0").to_owned()))
        };
        if digits(read).zip(digits(written)).is_some_and(|(read, written)| read != written) {
            self.object(path, ChangeKind::Type, "two decimals match only if their precisions and scales do".into());
        }
    }

    fn named(&mut self, path: &str, read: usize, written: usize) {
        if !self.seen.insert((read, written)) {
            return;
        }
        let read = &self.reader.named[read];
        let written = &self.writer.named[written];
        match (&read.shape, &written.shape) {
            (Shape::Record(read), Shape::Record(written)) => self.members(path, read, written),
            (Shape::Enum(known), Shape::Enum(sent)) if !read.node.has("default") => {
                let known: HashSet<_> = known.iter().collect();
                let unknown: Vec<_> = sent.iter().filter(|symbol| !known.contains(symbol)).cloned().collect();
                if !unknown.is_empty() {
                    let reason = format!("the {} enum has no default, and lacks {}", self.sides[0], unknown.join(", "));
                    self.object(path, ChangeKind::Enum, reason);
                }
            }
            (Shape::Fixed(size), Shape::Fixed(sent)) if size != sent => {
                self.object(path, ChangeKind::Type, format!("{sent} bytes cannot be read as {size}"));
            }
            (Shape::Fixed(_), _) => self.decimals(path, &read.node, &written.node),
            _ => {}
        }
    }

    fn members(&mut self, path: &str, read: &[Member], written: &[Member]) {
        let written: HashMap<_, _> = written.iter().map(|member| (member.name.as_str(), member)).collect();
        for member in read {
            let path = joined(path, &member.name);
            match [member.name.as_str()].into_iter().chain(aliases(&member.node)).find_map(|name| written.get(name)) {
                Some(sent) => self.resolve(&path, &member.kind, &sent.kind),
                None if member.node.has("default") => {}
                None => {
                    let [reader, writer] = self.sides;
                    let kind =
                        if self.effect == Effect::Narrows { ChangeKind::Nullability } else { ChangeKind::Removal };
                    self.object(
                        &path,
                        kind,
                        format!("the {writer} schema lacks it, and the {reader} one has no default"),
                    );
                }
            }
        }
    }
}
