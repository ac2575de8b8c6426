//! A writer's schema in JSON. Registries hold schemas that break the specification, so all that can be read is accepted.

use std::collections::HashSet;

use serde_json::Value;

use crate::parse::{Loader, Problem, SchemaNode, parse, qualified};
use crate::schema::{Member, Named, Schema, Shape, Type};

const MAX_DEPTH: usize = 128;

impl SchemaNode for &Value {
    fn is_null(&self) -> bool {
        Value::is_null(self)
    }

    fn is_map(&self) -> bool {
        self.is_object()
    }

    fn text(&self) -> Option<&str> {
        self.as_str()
    }

    fn count(&self) -> Option<u64> {
        self.as_u64()
    }

    fn list(&self) -> Option<Vec<Self>> {
        Some(self.as_array()?.iter().collect())
    }

    fn entry(&self, key: &str) -> Option<Self> {
        self.get(key)
    }
}

/// Fails with the first problem. `references` are the schemas that define the names which `root` does not.
pub fn parse_json<'a>(root: &'a Value, references: &'a [Value]) -> Result<Schema<&'a Value>, Problem> {
    let mut loader = References { unread: references.iter().collect(), problem: None };
    let schema = parse(&root, &mut loader);
    loader.problem.map_or(Ok(schema), Err)
}

struct References<'a> {
    unread: Vec<&'a Value>,
    problem: Option<Problem>,
}

impl<'a> Loader<&'a Value> for References<'a> {
    const MAX_DEPTH: usize = MAX_DEPTH;
    const IS_STRICT: bool = false;

    /// The reference of that name, else any, since the type may be defined inside another.
    fn load(&mut self, full_name: &str, name: &str, _: &&Value) -> Option<&'a Value> {
        let name_of = |it: &Value| Some(qualified(it["name"].as_str()?, it["namespace"].as_str().unwrap_or("")));
        let named = self.unread.iter().position(|it| name_of(it).is_some_and(|its| its == full_name || its == name));
        let index = named.or(self.unread.len().checked_sub(1))?;
        Some(self.unread.swap_remove(index))
    }

    fn report(&mut self, _: &&Value, problem: Problem, _: &[Named<&Value>]) {
        self.problem.get_or_insert(problem);
    }
}

/// The specification's CRC-64-AVRO of the schema's canonical form, which names it in single-object encoding.
pub fn fingerprint<N>(schema: &Schema<N>) -> u64 {
    const EMPTY: u64 = 0xc15d_213a_a4d7_a795;
    let step = |sum: u64, _| (sum >> 1) ^ (EMPTY & (sum & 1).wrapping_neg());
    let text = canonical(schema, &schema.root, &mut HashSet::new(), 0);
    text.bytes().fold(EMPTY, |sum, byte| (0..8).fold(sum ^ u64::from(byte), step))
}

/// The specification's Parsing Canonical Form, in which each named type is defined where it is first used.
fn canonical<N>(schema: &Schema<N>, kind: &Type<N>, defined: &mut HashSet<usize>, depth: usize) -> String {
    let is_definition = matches!(kind, Type::Named(index) if depth <= MAX_DEPTH && defined.insert(*index));
    let mut inner = |kind: &Type<N>| canonical(schema, kind, defined, depth + 1);
    let Named { full_name, shape, .. } = match kind {
        Type::Primitive(name, _) => return format!("\"{name}\""),
        Type::Array(item) => return format!(r#"{{"type":"array","items":{}}}"#, inner(item)),
        Type::Map(value) => return format!(r#"{{"type":"map","values":{}}}"#, inner(value)),
        Type::Union(branches) => return format!("[{}]", branches.iter().map(inner).collect::<Vec<_>>().join(",")),
        Type::Named(index) => &schema.named[*index],
    };
    let content = match shape {
        _ if !is_definition => return format!("\"{full_name}\""),
        Shape::Fixed(size) => format!(r#""fixed","size":{size}"#),
        Shape::Enum(symbols) => format!(r#""enum","symbols":{}"#, Value::from(&symbols[..])),
        Shape::Record(members) => {
            let field =
                |Member { name, kind, .. }: &Member<N>| format!(r#"{{"name":"{name}","type":{}}}"#, inner(kind));
            format!(r#""record","fields":[{}]"#, members.iter().map(field).collect::<Vec<_>>().join(","))
        }
    };
    format!(r#"{{"name":"{full_name}","type":{content}}}"#)
}
