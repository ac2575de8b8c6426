//! Protobuf's own JSON form, which has names in lowerCamelCase and large numbers in quotes, and leaves out zeros.
//!
//! It is written again as the same message would be from its bytes. What is not of its field's type stays as it is.

use foldhash::HashMap;

use super::wire::{self, Raw};
use crate::ColumnType;
use crate::format::binary::{Fault, JsonWriter, MAX_LEVELS};
use crate::rows::layout::{LayoutNode, ROOT};
use crate::scan;
use crate::schema::protobuf::{Field, FieldKind, Known, Message, Schema, Shape};
use crate::value::scalar::{WireScalar, from_base64};

/// For each message, the places of its fields by both of their names.
pub(crate) struct FieldPlaces(Vec<HashMap<Box<[u8]>, usize>>);

impl FieldPlaces {
    pub fn new(schema: &Schema) -> Self {
        let by_name = |message: &Message| {
            let json_names = message.fields.iter().map(|field| &field.json_name).enumerate();
            let names = message.fields.iter().map(|field| &field.name).enumerate();
            json_names.chain(names).map(|(place, name)| (name.as_bytes().into(), place)).collect()
        };
        Self(schema.messages.iter().map(by_name).collect())
    }
}

pub(crate) struct Rewriter<'a> {
    pub schema: &'a Schema,
    pub places: &'a FieldPlaces,
    pub nodes: &'a [LayoutNode],
}

/// Where a value is.
#[derive(Clone, Copy)]
struct At {
    /// The column that it goes to.
    node: Option<usize>,
    levels: usize,
}

impl Rewriter<'_> {
    /// Writes a checked object as plain JSON.
    pub fn write_plain(&self, message: usize, json: &[u8], out: &mut JsonWriter) -> Result<(), Fault> {
        self.fields(message, json, At { node: Some(ROOT), levels: MAX_LEVELS }, out)
    }

    fn fields(&self, message: usize, json: &[u8], at: At, out: &mut JsonWriter) -> Result<(), Fault> {
        let levels = at.levels.checked_sub(1).ok_or(Fault::TooDeep)?;
        let fields = &self.schema.messages[message].fields;
        let within =
            |field: &Field| At { node: at.node.and_then(|node| self.nodes[node].child(field.name.as_bytes())), levels };
        let mut is_sent = vec![false; fields.len()];
        out.raw("{")?;
        for (key, value) in scan::parts(json, 0) {
            let name = scan::text(key);
            match (self.places.0[message].get(&*name), &json[value]) {
                (Some(_), b"null") => {}
                (Some(&place), value) => {
                    is_sent[place] = true;
                    out.part(Some(fields[place].name.as_bytes()))?;
                    self.field(&fields[place], value, within(&fields[place]), out)?;
                }
                (None, value) => {
                    out.part(Some(&name))?;
                    out.json(value)?;
                }
            }
        }
        for (field, is_sent) in fields.iter().zip(is_sent) {
            let at = within(field);
            if !is_sent && field.shape != Shape::Optional && at.node.is_some() {
                out.part(Some(field.name.as_bytes()))?;
                self.zero(field, at, out)?;
            }
        }
        out.raw("}")
    }

    fn zero(&self, field: &Field, at: At, out: &mut JsonWriter) -> Result<(), Fault> {
        match (field.shape, field.kind) {
            (Shape::List, _) => out.raw("[]"),
            (Shape::Map, _) => out.raw("{}"),
            (_, FieldKind::Enum(_)) => self.single(field.kind, b"0", at, out),
            _ => out.scalar(wire::scalar(self.schema, field.kind, Raw::default(), &[])?),
        }
    }

    fn field(&self, field: &Field, json: &[u8], at: At, out: &mut JsonWriter) -> Result<(), Fault> {
        let kind = match (field.shape, field.kind, json[0]) {
            (Shape::Implicit | Shape::Optional, kind, _) => return self.single(kind, json, at, out),
            (Shape::List, kind, b'[') => kind,
            (Shape::Map, FieldKind::Message(entry), b'{')
                if let [_, value] = &self.schema.messages[entry].fields[..] =>
            {
                value.kind
            }
            _ => return out.json(json),
        };
        let item = At { node: at.node.and_then(|node| self.nodes[node].child(b"")), ..at };
        out.rewrite(json, |_, value, out| self.single(kind, value, item, out))
    }

    fn single(&self, kind: FieldKind, json: &[u8], at: At, out: &mut JsonWriter) -> Result<(), Fault> {
        let column = at.node.map(|node| &self.nodes[node].column.kind);
        match kind {
            FieldKind::String | FieldKind::Bytes | FieldKind::Bool => out.json(json),
            FieldKind::Enum(place) => {
                let wants_number = matches!(column, Some(ColumnType::Int | ColumnType::Bigint));
                let number = WireScalar::Number(json).integer();
                let name = (json[0] == b'"').then(|| scan::text(json));
                let is_it = |(own_number, own_name): &&(i32, String)| {
                    number == Some((*own_number).into()) || name.as_deref() == Some(own_name.as_bytes())
                };
                match self.schema.enums[place].iter().find(is_it) {
                    Some((number, _)) if wants_number => out.scalar(WireScalar::Integer((*number).into())),
                    Some((_, name)) => out.scalar(WireScalar::Text(name.as_bytes())),
                    None if number.is_some() && !wants_number => out.scalar(WireScalar::Text(json)),
                    None => out.json(json),
                }
            }
            FieldKind::Message(place) => {
                let message = &self.schema.messages[place];
                let is_struct = matches!(column, Some(ColumnType::Struct(..)));
                match (message.known, &message.fields[..]) {
                    (Some(Known::Wrapper), [only]) if only.shape == Shape::Implicit => {
                        self.single(only.kind, json, at, out)
                    }
                    _ if json[0] != b'{' || message.name.starts_with("google.protobuf.") => out.json(json),
                    (Some(known), _) if !is_struct && let Some(single) = of_known(known, json) => out.json(&single),
                    _ => self.fields(place, json, at, out),
                }
            }
            _ => out.json(scan::quoted_number(json).unwrap_or(json)),
        }
    }
}

/// The single value that the object of a date, a time of day or a decimal stands for.
fn of_known(known: Known, object: &[u8]) -> Option<Vec<u8>> {
    let number = |value: Option<&[u8]>| WireScalar::Number(value.unwrap_or(b"0")).integer();
    match known {
        Known::Date => {
            let [year, month, day] = scan::members(object, ["year", "month", "day"]).map(number);
            Some(format!("\"{:04}-{:02}-{:02}\"", year?, month?, day?).into())
        }
        Known::TimeOfDay => {
            let [hours, minutes, seconds, nanos] =
                scan::members(object, ["hours", "minutes", "seconds", "nanos"]).map(number);
            Some(format!("\"{:02}:{:02}:{:02}.{:09}\"", hours?, minutes?, seconds?, nanos?).into())
        }
        Known::Decimal => {
            let [value, scale] = scan::members(object, ["value", "scale"]);
            let mut bytes = Vec::new();
            from_base64(&scan::text(value.filter(|value| value[0] == b'"')?), &mut bytes).ok()?;
            Some(WireScalar::Decimal(&bytes, number(scale)?.try_into().ok()?).to_json())
        }
        Known::Timestamp | Known::Duration | Known::Wrapper | Known::Value => None,
    }
}
