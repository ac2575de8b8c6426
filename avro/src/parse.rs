//! The grammar of a schema, over any tree of JSON or YAML.

use std::collections::{HashMap, HashSet};

use crate::schema::{Member, Named, Schema, Shape, Type};

pub const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// A value in a tree of JSON or YAML. It is cheap to clone.
pub trait SchemaNode: Clone {
    fn is_null(&self) -> bool;
    fn is_map(&self) -> bool;
    fn text(&self) -> Option<&str>;
    fn count(&self) -> Option<u64>;
    fn list(&self) -> Option<Vec<Self>>;
    /// The value of a key, also if it is null.
    fn entry(&self, key: &str) -> Option<Self>;
}

/// Finds the types that a schema does not define itself, and is told what is wrong.
pub trait Loader<N> {
    /// How deep types may nest, counting those that are defined elsewhere.
    const MAX_DEPTH: usize;
    /// Also report what the specification forbids but does not keep a message from being read, such as a `-` in a name.
    const IS_STRICT: bool;

    /// Whether a strict loader takes a field of any name all the same, as the columns of a Parquet file have.
    fn takes_any_name(&self) -> bool {
        false
    }

    /// Another schema that may define the type that `node` names. It is asked until the type is known or it has none.
    fn load(&mut self, full_name: &str, name: &str, node: &N) -> Option<N>;

    /// `known` has the named types so far.
    fn report(&mut self, node: &N, problem: Problem, known: &[Named<N>]);
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("types nest more than {0} deep here")]
    TooDeep(usize),
    #[error("{what} has no `{key}`")]
    MissingKey { what: String, key: &'static str },
    #[error("a name is not text")]
    NotText,
    #[error("fields or symbols are not a list")]
    NotList,
    #[error("a size is not a whole number")]
    NotCount,
    #[error("a union cannot hold a union")]
    NestedUnion,
    #[error("this union holds {} twice", quoted(.0))]
    RepeatedBranch(String),
    #[error("there is no type {}", quoted(.0))]
    UnknownType(String),
    #[error("the type {} is defined twice", quoted(.0))]
    RepeatedType(String),
    #[error("{} cannot be the name of a {what}", quoted(.name))]
    InvalidName { what: &'static str, name: String },
    #[error("there is already a {what} named {}", quoted(.name))]
    RepeatedName { what: &'static str, name: String },
}

fn quoted(name: &str) -> String {
    format!("`{name:.80}{}`", if name.chars().count() > 80 { "…" } else { "" })
}

/// Reports every problem to the loader, and reads a faulty type as `null`.
pub fn parse<N: SchemaNode>(root: &N, loader: &mut impl Loader<N>) -> Schema<N> {
    let mut parser = Parser { loader, named: Vec::new(), indexes: HashMap::new(), problems: 0 };
    let root = parser.kind(root, "", 0);
    Schema { root, named: parser.named }
}

struct Parser<'a, N, L> {
    loader: &'a mut L,
    named: Vec<Named<N>>,
    indexes: HashMap<String, usize>,
    problems: usize,
}

impl<N: SchemaNode, L: Loader<N>> Parser<'_, N, L> {
    fn report(&mut self, node: &N, problem: Problem) {
        self.problems += 1;
        self.loader.report(node, problem, &self.named);
    }

    /// Reports the problem if there is no value.
    fn expect<T>(&mut self, value: Option<T>, node: &N, problem: Problem) -> Option<T> {
        if value.is_none() {
            self.report(node, problem);
        }
        value
    }

    /// The value of a key that must be there. It may be null, which in YAML is the name of a type.
    fn entry(&mut self, map: &N, what: &str, key: &'static str) -> Option<N> {
        self.expect(map.entry(key), map, Problem::MissingKey { what: what.to_owned(), key })
    }

    fn non_null(&mut self, map: &N, what: &str, key: &'static str) -> Option<N> {
        let value = map.entry(key).filter(|value| !value.is_null());
        self.expect(value, map, Problem::MissingKey { what: what.to_owned(), key })
    }

    fn list(&mut self, map: &N, what: &str, key: &'static str) -> Vec<N> {
        let Some(node) = self.non_null(map, what, key) else { return Vec::new() };
        self.expect(node.list(), &node, Problem::NotList).unwrap_or_default()
    }

    fn kind(&mut self, node: &N, namespace: &str, depth: usize) -> Type<N> {
        self.try_kind(node, namespace, depth + 1).unwrap_or_else(|| Type::Primitive("null", node.clone()))
    }

    /// `depth` is that of the types inside this one.
    fn try_kind(&mut self, node: &N, namespace: &str, depth: usize) -> Option<Type<N>> {
        if depth > L::MAX_DEPTH + 1 {
            self.report(node, Problem::TooDeep(L::MAX_DEPTH));
            return None;
        }
        if let Some(branches) = node.list() {
            return Some(self.union(&branches, namespace, depth));
        }
        let inner = if node.text().is_some() { node.clone() } else { self.entry(node, "a type", "type")? };
        let Some(name) = inner.text() else { return Some(self.kind(&inner, namespace, depth)) };
        if let Some(primitive) = PRIMITIVES.into_iter().find(|primitive| *primitive == name) {
            return Some(Type::Primitive(primitive, node.clone()));
        }
        let mut element = |key| {
            let element = self.entry(node, &format!("this {name}"), key)?;
            Some(Box::new(self.kind(&element, namespace, depth)))
        };
        match name {
            "array" if node.is_map() => element("items").map(Type::Array),
            "map" if node.is_map() => element("values").map(Type::Map),
            "record" | "error" | "enum" | "fixed" if node.is_map() => self.define(node, name, namespace, depth),
            _ => self.refer(name, &inner, namespace, depth),
        }
    }

    fn union(&mut self, items: &[N], namespace: &str, depth: usize) -> Type<N> {
        let mut seen = HashSet::new();
        let mut branches = Vec::new();
        for item in items {
            let problems = self.problems;
            let branch = self.kind(item, namespace, depth);
            let name = match &branch {
                Type::Primitive(name, _) => (*name).to_owned(),
                Type::Array(_) => "array".into(),
                Type::Map(_) => "map".into(),
                Type::Named(index) => self.named[*index].full_name.clone(),
                Type::Union(_) => {
                    self.report(item, Problem::NestedUnion);
                    continue;
                }
            };
            if L::IS_STRICT && self.problems == problems && !seen.insert(name.clone()) {
                self.report(item, Problem::RepeatedBranch(name));
            }
            branches.push(branch);
        }
        Type::Union(branches)
    }

    fn refer(&mut self, name: &str, node: &N, namespace: &str, depth: usize) -> Option<Type<N>> {
        let full_name = qualified(name, namespace);
        loop {
            if let Some(&index) = self.indexes.get(&full_name).or(self.indexes.get(name)) {
                return Some(Type::Named(index));
            }
            let other = self.loader.load(&full_name, name, node);
            let other = self.expect(other, node, Problem::UnknownType(name.to_owned()))?;
            self.kind(&other, "", depth);
        }
    }

    fn define(&mut self, node: &N, keyword: &str, namespace: &str, depth: usize) -> Option<Type<N>> {
        let what = format!("this {keyword}");
        let name_node = self.non_null(node, &what, "name")?;
        let name = self.expect(name_node.text(), &name_node, Problem::NotText)?;
        let stated = node.entry("namespace").filter(|stated| !stated.is_null());
        let full_name = qualified(name, stated.as_ref().and_then(N::text).unwrap_or(namespace));
        let index = self.named.len();
        if self.indexes.insert(full_name.clone(), index).is_some() && L::IS_STRICT {
            self.report(&name_node, Problem::RepeatedType(full_name.clone()));
        }
        self.named.push(Named { full_name, shape: Shape::Record(Vec::new()), node: node.clone() });
        self.named[index].shape = match keyword {
            "enum" => {
                let symbols = self.list(node, &what, "symbols");
                let mut seen = HashSet::new();
                Shape::Enum(symbols.iter().filter_map(|symbol| self.name(symbol, "symbol", &mut seen)).collect())
            }
            "fixed" => {
                let size = self.non_null(node, &what, "size");
                Shape::Fixed(size.and_then(|size| self.expect(size.count(), &size, Problem::NotCount)).unwrap_or(0))
            }
            _ => {
                let fields = self.list(node, &what, "fields");
                let namespace = self.named[index].namespace().to_owned();
                Shape::Record(self.members(fields, &namespace, depth))
            }
        };
        Some(Type::Named(index))
    }

    fn members(&mut self, fields: Vec<N>, namespace: &str, depth: usize) -> Vec<Member<N>> {
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        for node in fields {
            let name = self.entry(&node, "this field", "name").and_then(|name| self.name(&name, "field", &mut seen));
            let Some(kind) = self.entry(&node, "this field", "type") else { continue };
            let kind = self.kind(&kind, namespace, depth);
            if let Some(name) = name {
                members.push(Member { name, kind, node });
            }
        }
        members
    }

    /// The name of a field or a symbol, unless it is faulty. Messages can be read although a symbol repeats.
    fn name(&mut self, node: &N, what: &'static str, seen: &mut HashSet<String>) -> Option<String> {
        let name = self.expect(node.text(), node, Problem::NotText)?.to_owned();
        if L::IS_STRICT && !self.loader.takes_any_name() && (!is_full_name(&name) || name.contains('.')) {
            self.report(node, Problem::InvalidName { what, name });
        } else if (L::IS_STRICT || what == "field") && !seen.insert(name.clone()) {
            self.report(node, Problem::RepeatedName { what, name });
        } else {
            return Some(name);
        }
        None
    }
}

pub(crate) fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

/// Any letter counts, as it does for the Java library that most producers use.
pub fn is_full_name(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    })
}
