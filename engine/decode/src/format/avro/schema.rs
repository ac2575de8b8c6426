//! A writer's Avro schema, as far as it decides how bytes are read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use serde_json::Value;

use crate::value::moment::{self, Meaning, Unit};

const MAX_DEPTH: usize = 128;
const MAX_SYMBOL_BYTES: usize = 1_024;

#[derive(Debug)]
#[repr(u8)]
pub(crate) enum Type {
    Null,
    Boolean,
    Int(Option<(Unit, Meaning)>),
    Long(Option<(Unit, Meaning)>),
    Float,
    Double,
    String,
    /// Of a fixed size, or with its length before it.
    Bytes(Option<u64>),
    Decimal {
        size: Option<u64>,
        scale: i32,
    },
    /// Debezium's record of a scale and an unscaled value.
    VariableDecimal,
    Uuid,
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Field>),
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub kind: usize,
    /// The type that it has unless it is null.
    pub usual: usize,
    /// For a union, the bytes that choose that type and null.
    pub tags: Option<(u8, Option<u8>)>,
}

/// Its types name each other by their places, so that they can be recursive.
#[derive(Debug)]
pub struct Schema {
    pub(crate) types: Vec<Type>,
    pub(crate) root: usize,
    /// Names it in single-object encoding.
    pub fingerprint: u64,
}

impl Schema {
    /// `references` holds the schemas that define the names which this one does not.
    pub fn parse(text: &str, references: &BTreeMap<String, String>) -> Result<Self, String> {
        let json = |text: &str| serde_json::from_str::<Value>(text).map_err(|error| format!("it is not JSON: {error}"));
        let references = references.values().map(|text| json(text)).collect::<Result<Vec<_>, _>>()?;
        let mut parser = Parser { unread: references.iter().collect(), ..Parser::default() };
        let root = parser.kind(&json(text)?, "", 0)?;
        Ok(Self { types: parser.types, root, fingerprint: fingerprint(&parser.canonical) })
    }
}

/// The specification's CRC-64-AVRO.
fn fingerprint(canonical: &str) -> u64 {
    const EMPTY: u64 = 0xc15d_213a_a4d7_a795;
    let step = |sum: u64, _| (sum >> 1) ^ (EMPTY & (sum & 1).wrapping_neg());
    canonical.bytes().fold(EMPTY, |sum, byte| (0..8).fold(sum ^ u64::from(byte), step))
}

#[derive(Default)]
struct Parser<'a> {
    types: Vec<Type>,
    names: HashMap<String, usize>,
    unread: Vec<&'a Value>,
    /// The specification's Parsing Canonical Form of what has been parsed.
    canonical: String,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn name_of(schema: &Value, namespace: &str) -> Option<String> {
    Some(full_name(schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(namespace)))
}

/// A logical type that is unknown or faulty leaves the type under it.
fn bytes(schema: &Value, size: Option<u64>) -> Type {
    let scale = schema.get("scale").map_or(Some(0), |scale| i32::try_from(scale.as_u64()?).ok());
    match (schema["logicalType"].as_str(), scale, size) {
        (Some("decimal"), Some(scale), _) => Type::Decimal { size, scale },
        (Some("uuid"), _, Some(16)) => Type::Uuid,
        _ => Type::Bytes(size),
    }
}

impl Parser<'_> {
    fn add(&mut self, kind: Type) -> usize {
        self.types.push(kind);
        self.types.len() - 1
    }

    fn kind(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<usize, String> {
        if depth > MAX_DEPTH {
            return Err(format!("its types nest more than {MAX_DEPTH} deep"));
        }
        let name = match (schema, &schema["type"]) {
            (Value::Array(branches), _) => return self.union(branches, namespace, depth),
            (Value::String(name), _) | (_, Value::String(name)) => name.as_str(),
            (_, Value::Null) => return Err("it lacks a `type`".to_owned()),
            (_, inner) => return self.kind(inner, namespace, depth + 1),
        };
        let time = ["logicalType", "connect.name"].iter().find_map(|key| moment::named(schema[key].as_str()?));
        let primitive = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int(time),
            "long" => Type::Long(time),
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => bytes(schema, None),
            "array" | "map" => {
                let key = if name == "array" { "items" } else { "values" };
                let _ = write!(self.canonical, r#"{{"type":"{name}","{key}":"#);
                let item = self.kind(&schema[key], namespace, depth + 1)?;
                self.canonical.push('}');
                return Ok(self.add(if name == "array" { Type::Array(item) } else { Type::Map(item) }));
            }
            "record" | "error" | "enum" | "fixed" => return self.define(schema, name, namespace, depth),
            _ => return self.refer(name, namespace, depth),
        };
        let _ = write!(self.canonical, "\"{name}\"");
        Ok(self.add(primitive))
    }

    /// Parses the items of a list, and writes them as one.
    fn list<T>(
        &mut self,
        items: &[Value],
        mut parse: impl FnMut(&mut Self, &Value) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        self.canonical.push('[');
        let mut parsed = Vec::new();
        for item in items {
            self.canonical.push_str(if parsed.is_empty() { "" } else { "," });
            parsed.push(parse(self, item)?);
        }
        self.canonical.push(']');
        Ok(parsed)
    }

    fn union(&mut self, branches: &[Value], namespace: &str, depth: usize) -> Result<usize, String> {
        let branches = self.list(branches, |parser, branch| parser.kind(branch, namespace, depth + 1))?;
        if branches.iter().any(|&branch| matches!(self.types[branch], Type::Union(_))) {
            return Err("a union holds a union".to_owned());
        }
        Ok(self.add(Type::Union(branches)))
    }

    fn refer(&mut self, name: &str, namespace: &str, depth: usize) -> Result<usize, String> {
        let names = [full_name(name, namespace), name.to_owned()];
        loop {
            if let Some((name, &index)) = names.iter().find_map(|name| self.names.get_key_value(name)) {
                let _ = write!(self.canonical, "\"{name}\"");
                return Ok(index);
            }
            // The reference of that name, else any, since it may be defined inside another.
            let named =
                self.unread.iter().position(|schema| name_of(schema, "").is_some_and(|its| names.contains(&its)));
            let place = named.or(self.unread.len().checked_sub(1)).ok_or_else(|| format!("it has no type `{name}`"))?;
            let reference = self.unread.swap_remove(place);
            let index = self.kind(reference, "", depth + 1)?;
            if named.is_some() {
                return Ok(index);
            }
        }
    }

    fn define(&mut self, schema: &Value, what: &str, namespace: &str, depth: usize) -> Result<usize, String> {
        let name = name_of(schema, namespace).ok_or_else(|| format!("a {what} has no name"))?;
        let (what, key) = match what {
            "enum" => (what, "symbols"),
            "fixed" => (what, "size"),
            _ => ("record", "fields"),
        };
        let faulty = || format!("the `{key}` of {name} is missing or not valid");
        let index = self.add(Type::Record(Vec::new()));
        self.names.insert(name.clone(), index);
        let _ = write!(self.canonical, r#"{{"name":"{name}","type":"{what}","{key}":"#);
        self.types[index] = match (what, &schema[key]) {
            ("fixed", size) => {
                let _ = write!(self.canonical, "{size}");
                bytes(schema, Some(size.as_u64().ok_or_else(faulty)?))
            }
            ("enum", Value::Array(symbols)) => Type::Enum(self.list(symbols, |parser, symbol| {
                let _ = write!(parser.canonical, "{symbol}");
                symbol.as_str().filter(|symbol| symbol.len() <= MAX_SYMBOL_BYTES).map(str::to_owned).ok_or_else(faulty)
            })?),
            (_, Value::Array(fields)) => self.record(&name, fields, depth)?,
            _ => return Err(faulty()),
        };
        self.canonical.push('}');
        Ok(index)
    }

    fn field(&self, name: &str, kind: usize) -> Field {
        let mut field = Field { name: name.to_owned(), kind, usual: kind, tags: None };
        if let Type::Union(branches) = &self.types[kind] {
            let tagged = || branches.iter().zip((0..0x80).step_by(2));
            let first = |is_null| tagged().find(|(branch, _)| matches!(self.types[**branch], Type::Null) == is_null);
            if let Some((usual, tag)) = first(false) {
                field.usual = *usual;
                field.tags = Some((tag, first(true).map(|(_, tag)| tag)));
            }
        }
        field
    }

    fn record(&mut self, name: &str, fields: &[Value], depth: usize) -> Result<Type, String> {
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let mut seen = HashSet::new();
        let fields = self.list(fields, |parser, field| {
            let own = field["name"].as_str().ok_or_else(|| format!("a field of {name} has no name"))?;
            if !seen.insert(own.to_owned()) {
                return Err(format!("{name} has two fields named {own}"));
            }
            let _ = write!(parser.canonical, r#"{{"name":"{own}","type":"#);
            let kind = parser.kind(&field["type"], namespace, depth + 1)?;
            parser.canonical.push('}');
            Ok(parser.field(own, kind))
        })?;
        let kinds: Vec<_> = fields.iter().map(|field| &self.types[field.kind]).collect();
        let is_decimal =
            name == "io.debezium.data.VariableScaleDecimal" && matches!(kinds[..], [Type::Int(_), Type::Bytes(None)]);
        Ok(if is_decimal { Type::VariableDecimal } else { Type::Record(fields) })
    }
}
