//! Protobuf as JSON, with the names of the `.proto` file, and with the zeros that proto3 does not send.

use std::ops::Range;

use super::wire::{self, Entry};
use crate::format::binary::{Fault, JsonWriter};
use crate::schema::protobuf::{Field, FieldKind, Known, Message, Schema, Shape};
use crate::value::scalar::WireScalar;

/// Each method gives the JSON type of what it wrote.
pub(super) struct Writer<'a> {
    pub schema: &'a Schema,
    pub entries: &'a mut Vec<Entry>,
    pub out: &'a mut JsonWriter,
}

type Written = Result<&'static str, Fault>;

impl Writer<'_> {
    fn scalar(&mut self, value: WireScalar) -> Written {
        self.out.scalar(value).map(|()| value.json_type())
    }

    pub fn message(&mut self, message: &Message, body: &[u8], levels: usize) -> Written {
        if let Some(value) = wire::known(message, body, self.entries)? {
            return self.scalar(value);
        }
        if message.known == Some(Known::Duration) {
            let text = wire::duration(wire::first_fields(message, body, self.entries)?);
            return self.scalar(WireScalar::Text(text.as_bytes()));
        }
        let levels = levels.checked_sub(1).ok_or(Fault::TooDeep)?;
        let mut rest = wire::gather(message, body, self.entries)?;
        let first = rest.start;
        let set =
            self.entries.get(first).map(|entry| entry.field as usize).filter(|&place| place < message.fields.len());
        let written = match (message.known, set) {
            (Some(Known::Value), None | Some(0)) => self.out.raw("null").map(|()| "null"),
            (Some(Known::Value | Known::Wrapper), _) => {
                let values = wire::values_of(set.unwrap_or(0), self.entries, &mut rest);
                self.field(&message.fields[set.unwrap_or(0)], values, body, levels)
            }
            _ => self.fields(message, rest, body, levels),
        };
        self.entries.truncate(first);
        written
    }

    fn fields(&mut self, message: &Message, mut rest: Range<usize>, body: &[u8], levels: usize) -> Written {
        self.out.raw("{")?;
        for (place, field) in message.fields.iter().enumerate() {
            let values = wire::values_of(place, self.entries, &mut rest);
            if field.shape != Shape::Optional || !values.is_empty() {
                self.out.part(Some(field.name.as_bytes()))?;
                self.field(field, values, body, levels)?;
            }
        }
        self.out.raw("}").map(|()| "object")
    }

    pub fn field(&mut self, field: &Field, values: Range<usize>, body: &[u8], levels: usize) -> Written {
        match (field.shape, field.kind) {
            (Shape::List, _) => {
                self.out.raw("[")?;
                for value in values {
                    self.out.part(None)?;
                    self.single(field.kind, value..value + 1, body, levels)?;
                }
                self.out.raw("]").map(|()| "array")
            }
            (Shape::Map, FieldKind::Message(entry)) => {
                let entry = &self.schema.messages[entry];
                self.out.raw("{")?;
                for value in values {
                    let first = self.entries.len();
                    let pair = self.entries[value].raw.bytes(body);
                    let (key, values) = super::entry(self.schema, entry, pair, self.entries)?;
                    self.out.part(Some(&key))?;
                    self.single(entry.fields[1].kind, values, pair, levels)?;
                    self.entries.truncate(first);
                }
                self.out.raw("}").map(|()| "object")
            }
            _ => self.single(field.kind, values, body, levels),
        }
    }

    pub fn single(&mut self, kind: FieldKind, values: Range<usize>, body: &[u8], levels: usize) -> Written {
        match kind {
            FieldKind::Message(place) => {
                self.message(&self.schema.messages[place], &wire::joined(&self.entries[values], body), levels)
            }
            _ => self.scalar(wire::scalar(self.schema, kind, wire::last(&self.entries[values]), body)?),
        }
    }
}
