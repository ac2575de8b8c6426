//! The types of an Avro schema, checked against the specification.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::read::expect::choices;
use crate::read::{File, LoadOptions, Node, Reading, quoted};

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const COMPLEX: [&str; 6] = ["record", "error", "enum", "fixed", "array", "map"];
/// How deep types nest, counting those that are defined elsewhere.
const MAX_DEPTH: usize = 100;

pub(crate) struct Schema {
    pub root: Type,
    pub named: Vec<Named>,
}

pub(crate) enum Type {
    /// The node may give it a logical type.
    Primitive(&'static str, Node),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    /// An index into the named types.
    Named(usize),
}

pub(crate) struct Named {
    pub full_name: String,
    pub shape: Shape,
    pub node: Node,
}

pub(crate) enum Shape {
    Record(Vec<Member>),
    Enum(Vec<String>),
    Fixed(u64),
}

/// A field of a record.
pub(crate) struct Member {
    pub name: String,
    pub kind: Type,
    pub node: Node,
}

impl Named {
    pub fn name(&self) -> &str {
        self.full_name.rsplit('.').next().unwrap_or_default()
    }
}

struct Parser<'a, 'r> {
    file: &'a File,
    reading: &'a mut Reading<'r>,
    named: Vec<Named>,
    indexes: HashMap<String, usize>,
    /// The names that have been looked for in other files.
    sought: HashSet<String>,
}

impl Schema {
    /// Notes every mistake, and reads a faulty type as `null`.
    pub(super) fn parse(root: &Node, file: &File, reading: &mut Reading<'_>) -> Self {
        let mut parser = Parser { file, reading, named: Vec::new(), indexes: HashMap::new(), sought: HashSet::new() };
        let root = parser.kind(root, "", 0);
        Self { root, named: parser.named }
    }

    /// Reads a schema that defines each type that it uses.
    pub fn from_text(text: &str) -> Option<Self> {
        let mut file = File::new(Path::new("schema.avsc"), text);
        file.references = Some(Default::default());
        let options = LoadOptions::default();
        let mut reading = Reading::new(&options);
        let root = reading.tree(&file)?;
        Some(Self::parse(&root, &file, &mut reading)).filter(|_| !reading.failed_since(0))
    }

    /// The root as JSON, with each named type defined where it is first used; none if that nests too deep.
    pub(super) fn to_json(&self) -> Option<Value> {
        self.written(&self.root, "", &mut HashSet::new(), 0)
    }

    fn written(&self, kind: &Type, namespace: &str, defined: &mut HashSet<usize>, depth: usize) -> Option<Value> {
        let mut inner =
            |kind, namespace| (depth < MAX_DEPTH).then(|| self.written(kind, namespace, defined, depth + 1))?;
        let index = match kind {
            Type::Primitive(name, node) => return Some(if node.is_map() { node.to_json() } else { json!(name) }),
            Type::Array(item) => return Some(json!({"type": "array", "items": inner(item, namespace)?})),
            Type::Map(value) => return Some(json!({"type": "map", "values": inner(value, namespace)?})),
            Type::Union(branches) => return branches.iter().map(|branch| inner(branch, namespace)).collect(),
            Type::Named(index) => *index,
        };
        let named = &self.named[index];
        if !defined.insert(index) {
            return Some(json!(named.full_name));
        }
        let mut written = named.node.to_json();
        let own = named.full_name.rsplit_once('.').map_or("", |(own, _)| own);
        if own != namespace && !named.node.text_of("name")?.contains('.') {
            written["namespace"] = json!(own);
        }
        if let Shape::Record(members) = &named.shape {
            for (field, member) in written["fields"].as_array_mut()?.iter_mut().zip(members) {
                field["type"] = (depth < MAX_DEPTH).then(|| self.written(&member.kind, own, defined, depth + 1))??;
            }
        }
        Some(written)
    }
}

impl Parser<'_, '_> {
    fn kind(&mut self, node: &Node, namespace: &str, depth: usize) -> Type {
        if depth > MAX_DEPTH {
            self.reading.error(
                &node.place,
                format!("types nest more than {MAX_DEPTH} deep here"),
                "flatten the record",
            );
            return Type::Primitive("null", node.clone());
        }
        self.try_kind(node, namespace, depth + 1).unwrap_or_else(|| Type::Primitive("null", node.clone()))
    }

    fn try_kind(&mut self, node: &Node, namespace: &str, depth: usize) -> Option<Type> {
        if node.is_list() {
            return Some(self.union(node, namespace, depth));
        }
        let inner = if node.is_map() { self.needed(node, "a type", "type")? } else { node };
        let Some(name) = inner.text() else { return Some(self.kind(inner, namespace, depth)) };
        if let Some(primitive) = PRIMITIVES.into_iter().find(|primitive| *primitive == name) {
            return Some(Type::Primitive(primitive, node.clone()));
        }
        let mut element = |key| {
            let element = self.needed(node, &format!("this {name}"), key)?;
            Some(Box::new(self.kind(element, namespace, depth)))
        };
        match name {
            "array" if node.is_map() => element("items").map(Type::Array),
            "map" if node.is_map() => element("values").map(Type::Map),
            "record" | "error" | "enum" | "fixed" if node.is_map() => self.define(node, name, namespace, depth),
            _ => self.refer(name, inner, namespace, depth),
        }
    }

    /// As `Reading::needed`, but `null` is a type.
    fn needed<'n>(&mut self, map: &'n Node, what: &str, key: &str) -> Option<&'n Node> {
        map.entry(key).or_else(|| self.reading.needed(map, what, key))
    }

    fn union(&mut self, node: &Node, namespace: &str, depth: usize) -> Type {
        let mut seen = HashSet::new();
        let mut branches = Vec::new();
        for item in node.items() {
            let start = self.reading.mistakes.len();
            let branch = self.kind(item, namespace, depth);
            let name = match &branch {
                Type::Primitive(name, _) => (*name).to_owned(),
                Type::Array(_) => "array".into(),
                Type::Map(_) => "map".into(),
                Type::Named(index) => self.named[*index].full_name.clone(),
                Type::Union(_) => {
                    self.reading.error(&item.place, "a union cannot hold a union", "list all its types in one");
                    continue;
                }
            };
            if !self.reading.failed_since(start) && !seen.insert(name.clone()) {
                self.reading.error(&item.place, format!("this union holds {} twice", quoted(&name)), "remove one");
            }
            branches.push(branch);
        }
        Type::Union(branches)
    }

    fn refer(&mut self, name: &str, node: &Node, namespace: &str, depth: usize) -> Option<Type> {
        let full_name = qualified(name, namespace);
        let known = |parser: &Self| parser.indexes.get(&full_name).or(parser.indexes.get(name)).copied();
        if known(self).is_none() && is_full_name(name) && self.sought.insert(full_name.clone()) {
            let short = name.rsplit('.').next().unwrap_or(name);
            let of_registry = self.file.references.iter().flat_map(|references| references.keys().cloned());
            let mut names = vec![format!("{full_name}.avsc"), format!("{short}.avsc")];
            names.extend(of_registry.filter(|reference| *reference == full_name || reference == short));
            let found = names.iter().find_map(|name| self.reading.include(self.file, name, &node.place).ok());
            if let Some(root) = found.and_then(|file| super::tree(&file, self.reading)) {
                self.kind(&root, "", depth);
            }
        }
        let index = known(self);
        if index.is_none() {
            let hint = match COMPLEX.contains(&name) {
                true => format!("write it as a map inside `type`: {{\"type\": \"{name}\", ...}}"),
                false => choices(name, PRIMITIVES.into_iter().chain(self.named.iter().map(|named| &*named.full_name))),
            };
            self.reading.error(&node.place, format!("there is no type {}", quoted(name)), hint);
        }
        index.map(Type::Named)
    }

    fn define(&mut self, node: &Node, what: &str, namespace: &str, depth: usize) -> Option<Type> {
        let name_node = self.reading.needed(node, &format!("this {what}"), "name")?;
        let name = self.reading.text(name_node)?;
        let full_name = qualified(&name, node.text_of("namespace").unwrap_or(namespace));
        let index = self.named.len();
        if self.indexes.insert(full_name.clone(), index).is_some() {
            let message = format!("the type {} is defined twice", quoted(&full_name));
            self.reading.error(&name_node.place, message, "refer to it by its name the second time");
        }
        let namespace = full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace).to_owned();
        self.named.push(Named { full_name, shape: Shape::Record(Vec::new()), node: node.clone() });
        let key = match what {
            "enum" => "symbols",
            "fixed" => "size",
            _ => "fields",
        };
        let content = self.reading.needed(node, &format!("this {what}"), key);
        self.named[index].shape = match what {
            "enum" => {
                let symbols = self.reading.list(content);
                Shape::Enum(self.distinct(symbols.iter().map(Some), "symbol").into_iter().flatten().collect())
            }
            "fixed" => Shape::Fixed(self.reading.count(content).unwrap_or(0)),
            _ => Shape::Record(self.members(content, &namespace, depth)),
        };
        Some(Type::Named(index))
    }

    fn members(&mut self, fields: Option<&Node>, namespace: &str, depth: usize) -> Vec<Member> {
        let fields = self.reading.list(fields);
        let names: Vec<_> = fields.iter().map(|field| self.needed(field, "this field", "name")).collect();
        let names = self.distinct(names.into_iter(), "field");
        let members = fields.iter().zip(names).filter_map(|(field, name)| {
            let kind = self.needed(field, "this field", "type")?;
            Some(Member { kind: self.kind(kind, namespace, depth), name: name?, node: field.clone() })
        });
        members.collect()
    }

    /// The text of each name, and none for one that is faulty or has come before.
    fn distinct<'n>(&mut self, names: impl Iterator<Item = Option<&'n Node>>, what: &str) -> Vec<Option<String>> {
        let mut seen = HashSet::new();
        let names = names.map(|node| {
            let name = self.reading.text(node)?;
            let place = &node?.place;
            if !is_full_name(&name) || name.contains('.') {
                let hint = "a name has letters, digits and `_`, and does not start with a digit";
                self.reading.error(place, format!("{} cannot be the name of a {what}", quoted(&name)), hint);
            } else if !seen.insert(name.clone()) {
                self.reading.error(place, format!("there is already a {what} named {}", quoted(&name)), "remove one");
            } else {
                return Some(name);
            }
            None
        });
        names.collect()
    }
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

/// Any letter counts, as it does for the Java library that most producers use.
fn is_full_name(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    })
}
