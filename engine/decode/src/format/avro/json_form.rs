//! Avro's own JSON encoding, which wraps the value of a union in the name of its branch, and has a letter for each byte.
//!
//! Plain JSON passes through as it is.

use foldhash::HashMap;

use crate::format::binary::{Fault, JsonWriter, MAX_LEVELS};
use crate::scan;
use crate::schema::avro::{Schema, Type};
use crate::value::number::Exact;
use crate::value::scalar::{WireScalar, from_base64};

/// What is worked out once for a stream.
pub(crate) struct Reading {
    /// For each type that is a record, the types of its fields by their names and aliases.
    fields: Vec<HashMap<Box<[u8]>, usize>>,
    /// The stream may have decimals as text of another kind: digits, or base64.
    has_quoted_decimals: bool,
}

impl Reading {
    pub fn new(schema: &Schema, has_quoted_decimals: bool) -> Self {
        let by_name = |kind: &Type| {
            let Type::Record(fields) = kind else { return HashMap::default() };
            let aliases = fields.iter().flat_map(|field| field.aliases.iter().map(|alias| (alias, field.kind)));
            let names = fields.iter().map(|field| (&field.name, field.kind));
            aliases.chain(names).map(|(name, kind)| (name.as_bytes().into(), kind)).collect()
        };
        Self { fields: schema.types.iter().map(by_name).collect(), has_quoted_decimals }
    }
}

/// Writes a checked value as plain JSON, and says whether it was in Avro's form.
pub(crate) fn write_plain(
    schema: &Schema,
    reading: &Reading,
    json: &[u8],
    out: &mut JsonWriter,
) -> Result<bool, Fault> {
    let mut rewriter = Rewriter { schema, reading, is_avro: false, kept_text: false };
    rewriter.value(schema.root, json, MAX_LEVELS, out)?;
    if rewriter.is_avro && rewriter.kept_text {
        out.text.clear();
        rewriter.value(schema.root, json, MAX_LEVELS, out)?;
    }
    Ok(rewriter.is_avro)
}

struct Rewriter<'a> {
    schema: &'a Schema,
    reading: &'a Reading,
    /// Something in the message can only be Avro's form.
    is_avro: bool,
    /// A text was left as it is, because until then it could be base64 or a number.
    kept_text: bool,
}

impl Rewriter<'_> {
    fn value(&mut self, kind: usize, json: &[u8], levels: usize, out: &mut JsonWriter) -> Result<(), Fault> {
        let Some(levels) = levels.checked_sub(1) else { return out.json(json) };
        let types = &self.schema.types;
        match (&types[kind], json[0]) {
            (Type::Union(branches), _) => {
                if let Some((branch, inner)) = self.wrapped(branches, json) {
                    self.is_avro = true;
                    return self.value(branch, inner, levels, out);
                }
                let mut others = branches.iter().filter(|branch| !matches!(types[**branch], Type::Null));
                match (others.next(), others.next()) {
                    (Some(only), None) => self.value(*only, json, levels, out),
                    _ => out.json(json),
                }
            }
            (Type::Record(_), b'{') => {
                out.rewrite(json, |name, value, out| match self.reading.fields[kind].get(name) {
                    Some(field) => self.value(*field, value, levels, out),
                    None => out.json(value),
                })
            }
            (Type::Array(item), b'[') | (Type::Map(item), b'{') => {
                out.rewrite(json, |_, value, out| self.value(*item, value, levels, out))
            }
            (Type::VariableDecimal, b'{') => {
                out.rewrite(json, |_, value, out| self.bytes(&Type::Bytes(None), value, out))
            }
            (kind @ (Type::Bytes(_) | Type::Decimal { .. } | Type::Uuid), _) => self.bytes(kind, json, out),
            (Type::Float | Type::Double, b'"') => {
                self.is_avro |= WireScalar::Text(&scan::text(json)).not_finite().is_some();
                out.json(json)
            }
            _ => out.json(json),
        }
    }

    /// The branch that an object names as its only key, and the value there.
    fn wrapped<'j>(&self, branches: &[usize], json: &'j [u8]) -> Option<(usize, &'j [u8])> {
        let mut members = scan::parts(json, 0);
        let (key, place) = members.next().filter(|_| json[0] == b'{' && members.next().is_none())?;
        let name = scan::text(key);
        let inner = &json[place];
        let branch = branches.iter().find(|branch| self.is_named(**branch, &name))?;
        // Else the object is a plain map or record that happens to have such a key.
        let needs_object = matches!(self.schema.types[*branch], Type::Map(_) | Type::Record(_));
        (!needs_object || inner[0] == b'{').then_some((*branch, inner))
    }

    fn is_named(&self, kind: usize, name: &[u8]) -> bool {
        let own = match &self.schema.types[kind] {
            _ if let Some(full_name) = self.schema.names.get(kind) => full_name,
            Type::Boolean => "boolean",
            Type::Int(_) => "int",
            Type::Long(_) => "long",
            Type::Float => "float",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes(_) | Type::Decimal { .. } => "bytes",
            Type::Array(_) => "array",
            Type::Map(_) => "map",
            _ => return false,
        };
        own.as_bytes().strip_suffix(name).is_some_and(|namespace| matches!(namespace, [] | [.., b'.']))
    }

    fn bytes(&mut self, kind: &Type, json: &[u8], out: &mut JsonWriter) -> Result<(), Fault> {
        if json[0] != b'"' {
            return out.json(json);
        }
        let text = scan::text(json);
        let letters = String::from_utf8_lossy(&text);
        let Ok(bytes) = letters.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>() else { return out.json(json) };
        let may_be_plain = match kind {
            Type::Uuid => bytes.len() != 16,
            // Text such as `19.99` is far more often a number in quotes, which is then to be found.
            Type::Decimal { .. } if !self.reading.has_quoted_decimals => {
                text.contains(&b'.') && Exact::parse(&text).is_some()
            }
            _ => Exact::parse(&text).is_some() || from_base64(&text, &mut Vec::new()).is_ok(),
        };
        if may_be_plain && !self.is_avro {
            self.kept_text = true;
            return out.json(json);
        }
        out.scalar(match (kind, bytes[..].try_into()) {
            (Type::Decimal { scale, .. }, _) => WireScalar::Decimal(&bytes, *scale),
            (Type::Uuid, Ok(uuid)) => WireScalar::Uuid(uuid),
            (Type::Uuid, Err(_)) => WireScalar::Text(&text),
            _ => WireScalar::Bytes(&bytes),
        })
    }
}
