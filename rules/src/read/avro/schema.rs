//! An Avro schema in a contract's file: checked against the specification, with each mistake in its place.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};
use stipule_avro::{PRIMITIVES, Problem, Shape, is_full_name};

use crate::model::number::parse_count;
use crate::read::expect::choices;
use crate::read::{File, Loader, YamlNode};

const COMPLEX: [&str; 6] = ["record", "error", "enum", "fixed", "array", "map"];
/// How deep types nest, counting those that are defined elsewhere.
const MAX_DEPTH: usize = 100;

pub(crate) type Schema = stipule_avro::Schema<YamlNode>;
pub(crate) type Type = stipule_avro::Type<YamlNode>;
pub(crate) type Named = stipule_avro::Named<YamlNode>;
pub(crate) type Member = stipule_avro::Member<YamlNode>;

/// Notes every mistake, and reads a faulty type as `null`.
pub(super) fn parse(root: &YamlNode, file: &File, loader: &mut Loader) -> Schema {
    stipule_avro::parse(root, &mut FileLoader { file, loader, sought: HashSet::new() })
}

/// Reads a schema that defines each type that it uses.
pub(crate) fn from_text(text: &str) -> Option<Schema> {
    let mut file = File::new(Path::new("schema.avsc"), text);
    file.references = Some(Default::default());
    let mut loader = Loader::default();
    let root = loader.tree(&file)?;
    Some(parse(&root, &file, &mut loader)).filter(|_| !loader.failed_since(0))
}

/// The root as JSON, with each named type defined where it is first used; none if that nests too deep.
pub(super) fn to_json(schema: &Schema) -> Option<Value> {
    written(schema, &schema.root, "", &mut HashSet::new(), 0)
}

fn written(schema: &Schema, kind: &Type, namespace: &str, defined: &mut HashSet<usize>, depth: usize) -> Option<Value> {
    let mut inner =
        |kind, namespace| (depth < MAX_DEPTH).then(|| written(schema, kind, namespace, defined, depth + 1))?;
    let index = match kind {
        Type::Primitive(name, node) => return Some(if node.is_map() { node.to_json() } else { json!(name) }),
        Type::Array(item) => return Some(json!({"type": "array", "items": inner(item, namespace)?})),
        Type::Map(value) => return Some(json!({"type": "map", "values": inner(value, namespace)?})),
        Type::Union(branches) => return branches.iter().map(|branch| inner(branch, namespace)).collect(),
        Type::Named(index) => *index,
    };
    let named = &schema.named[index];
    if !defined.insert(index) {
        return Some(json!(named.full_name));
    }
    let mut json = named.node.to_json();
    let own = named.namespace();
    if own != namespace && !named.node.text_of("name")?.contains('.') {
        json["namespace"] = json!(own);
    }
    if let Shape::Record(members) = &named.shape {
        for (field, member) in json["fields"].as_array_mut()?.iter_mut().zip(members) {
            field["type"] = (depth < MAX_DEPTH).then(|| written(schema, &member.kind, own, defined, depth + 1))??;
        }
    }
    Some(json)
}

impl stipule_avro::SchemaNode for YamlNode {
    fn is_null(&self) -> bool {
        self.is_null()
    }

    fn is_map(&self) -> bool {
        self.is_map()
    }

    fn text(&self) -> Option<&str> {
        self.text()
    }

    fn count(&self) -> Option<u64> {
        parse_count(self.text()?)
    }

    fn list(&self) -> Option<Vec<Self>> {
        self.is_list().then(|| self.items().to_vec())
    }

    fn entry(&self, key: &str) -> Option<Self> {
        self.entry(key).cloned()
    }
}

/// Looks for a type in the file of its name, or among the references of a registry's subject.
struct FileLoader<'a> {
    file: &'a File,
    loader: &'a mut Loader,
    /// The names that have been looked for.
    sought: HashSet<String>,
}

impl stipule_avro::Loader<YamlNode> for FileLoader<'_> {
    const MAX_DEPTH: usize = MAX_DEPTH;
    const IS_STRICT: bool = true;

    fn takes_any_name(&self) -> bool {
        self.loader.is_of_writer
    }

    fn load(&mut self, full_name: &str, name: &str, node: &YamlNode) -> Option<YamlNode> {
        if !is_full_name(name) || !self.sought.insert(full_name.to_owned()) {
            return None;
        }
        let short = name.rsplit('.').next().unwrap_or(name);
        let of_registry = self.file.references.iter().flat_map(|references| references.keys().cloned());
        let mut names = vec![format!("{full_name}.avsc"), format!("{short}.avsc")];
        names.extend(of_registry.filter(|reference| reference == full_name || reference == short));
        match names.iter().find_map(|name| self.loader.include(self.file, name, &node.place).ok()) {
            Some(file) => super::tree(&file, self.loader),
            None => super::folder::definition(full_name, name, self.file, self.loader),
        }
    }

    fn report(&mut self, node: &YamlNode, problem: Problem, known: &[Named]) {
        match &problem {
            // These are worded as in every other format.
            Problem::MissingKey { what, key } => _ = self.loader.needed(node, what, key),
            Problem::NotText => _ = self.loader.text(node),
            Problem::NotList => _ = self.loader.list(node),
            Problem::NotCount => _ = self.loader.count(node),
            _ => self.loader.error(&node.place, problem.to_string(), hint(&problem, known)),
        }
    }
}

fn hint(problem: &Problem, known: &[Named]) -> String {
    match problem {
        Problem::TooDeep(_) => "flatten the record".into(),
        Problem::NestedUnion => "list all its types in one".into(),
        Problem::RepeatedType(_) => "refer to it by its name the second time".into(),
        Problem::InvalidName { .. } => "a name has letters, digits and `_`, and does not start with a digit".into(),
        Problem::UnknownType(name) if COMPLEX.contains(&name.as_str()) => {
            format!("write it as a map inside `type`: {{\"type\": \"{name}\", ...}}")
        }
        Problem::UnknownType(name) => {
            choices(name, PRIMITIVES.into_iter().chain(known.iter().map(|named| &*named.full_name)))
        }
        _ => "remove one".into(),
    }
}
