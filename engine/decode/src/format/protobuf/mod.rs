//! Protobuf. A message is read with its writer's schema, and its fields go to the columns of their names.

mod fast_path;
pub mod json_form;
mod text;
mod wire;

use std::borrow::Cow;
use std::ops::Range;

use super::binary::{Bindings, Cursor, Fault, JsonWriter, MAX_LEVELS, Member};
use super::json;
use crate::rows::columns::{self, Values};
use crate::rows::layout::ROOT;
use crate::schema::protobuf::{Field, FieldKind, Known, Message, Schema, Shape};
use crate::value::scalar::WireScalar;
use wire::Entry;

/// Room for the fields of the messages that are open.
#[derive(Default)]
pub(crate) struct Entries(Vec<Entry>);

/// A message that has not been read yet.
#[derive(Clone, Copy)]
pub(crate) struct Unread<'a> {
    pub schema: &'a Schema,
    pub message: usize,
    pub body: &'a [u8],
}

impl<'a> Unread<'a> {
    /// The fields that have these names and are sent.
    pub fn members<const N: usize>(self, names: [&str; N]) -> Result<[Option<Member<'a, Self>>; N], Fault> {
        let message = &self.schema.messages[self.message];
        let mut entries = Vec::new();
        wire::gather(message, self.body, &mut entries)?;
        let mut found = [const { None }; N];
        for entry in entries {
            let Some(field) = message.fields.get(entry.field as usize) else { continue };
            let Some(place) = names.iter().position(|name| *name == field.name) else { continue };
            let FieldKind::Message(message) = field.kind else {
                found[place] = Member::of(wire::scalar(self.schema, field.kind, entry.raw, self.body)?);
                continue;
            };
            let inner = Self { schema: self.schema, message, body: entry.raw.bytes(self.body) };
            found[place] = if self.schema.messages[message].known == Some(Known::Wrapper) {
                inner.members(["value"])?.into_iter().next().flatten()
            } else {
                Some(Member::Other(inner))
            };
        }
        Ok(found)
    }

    /// Whether its writer tells NULL from zero. By default Confluent's converter for Kafka Connect does not.
    pub fn has_nullable_scalars(self) -> bool {
        let messages = &self.schema.messages;
        let is_nullable = |field: &Field| match field.kind {
            FieldKind::Message(inner) => messages[inner].known == Some(Known::Wrapper),
            _ => field.shape == Shape::Optional,
        };
        let holds_nullable = |field: &Field| matches!(field.kind, FieldKind::Message(inner) if messages[inner].fields.iter().any(is_nullable));
        messages[self.message].fields.iter().any(|field| is_nullable(field) || holds_nullable(field))
    }
    pub fn write(self, levels: usize, out: &mut JsonWriter) -> Result<(), Fault> {
        let mut writer = text::Writer { schema: self.schema, entries: &mut Vec::new(), out };
        writer.message(&self.schema.messages[self.message], self.body, levels.min(MAX_LEVELS)).map(drop)
    }

    /// Reads it as the next row.
    pub fn read(self, reader: &mut json::Reader, bindings: &mut Bindings, entries: &mut Entries) -> Result<(), Fault> {
        let message = &self.schema.messages[self.message];
        let row = reader.rows.next_row();
        let mut row_reader =
            RowReader { schema: self.schema, entries: &mut entries.0, reader, bindings, assumes_order: true };
        row_reader.entries.clear();
        row_reader.message(message, self.body, ROOT, row).or_else(|_| {
            row_reader.reader.rows.roll_back();
            row_reader.assumes_order = false;
            row_reader.message(message, self.body, ROOT, row)
        })
    }
}

/// Gathers an entry of a map, and gives its key as text and the places of its value.
fn entry<'b>(
    schema: &'b Schema,
    entry: &Message,
    body: &'b [u8],
    entries: &mut Vec<Entry>,
) -> Result<(Cow<'b, [u8]>, Range<usize>), Fault> {
    let [key, _] = &entry.fields[..] else { return Err(Fault::InvalidMapEntry) };
    let mut rest = wire::gather(entry, body, entries)?;
    let keys = wire::values_of(0, entries, &mut rest);
    let key = match wire::scalar(schema, key.kind, wire::last(&entries[keys]), body)? {
        WireScalar::Text(text) => text.into(),
        other => other.to_json().into(),
    };
    Ok((key, wire::values_of(1, entries, &mut rest)))
}

struct RowReader<'a, 'r, 'n> {
    schema: &'a Schema,
    entries: &'a mut Vec<Entry>,
    reader: &'a mut json::Reader<'r, 'n>,
    bindings: &'a mut Bindings,
    /// Fields are taken to come in the order of their numbers, as every library writes them. It fails if they do not.
    assumes_order: bool,
}

impl RowReader<'_, '_, '_> {
    /// Reads a message into a struct.
    fn message(&mut self, message: &Message, body: &[u8], node: usize, row: usize) -> Result<(), Fault> {
        if self.reader.binary_levels(node) == 0 {
            return Err(Fault::TooDeep);
        }
        let first = self.entries.len();
        let start = self.bindings.bind(self.reader.rows.nodes, node, &message.fields, |field| &field.name);
        let unknown = if self.assumes_order {
            self.in_order(message, body, start, node, row)?
        } else {
            let mut rest = wire::gather(message, body, self.entries)?;
            for (place, field) in message.fields.iter().enumerate() {
                let values = wire::values_of(place, self.entries, &mut rest);
                let column = self.bindings.columns(start + place..start + place + 1)[0];
                self.field(field, values, body, column.ok_or(node), row)?;
            }
            rest
        };
        for (name, observed_type) in self.entries[unknown].iter().map(|entry| entry.unknown()) {
            self.reader.rows.findings.undeclared(node, name.as_bytes(), observed_type);
        }
        self.entries.truncate(first);
        self.reader.rows.close_struct(node, row);
        Ok(())
    }

    /// Reads the fields as they come, and gives the unknown ones that follow them. Their columns are bound from `start`.
    fn in_order(
        &mut self,
        message: &Message,
        body: &[u8],
        start: usize,
        node: usize,
        row: usize,
    ) -> Result<Range<usize>, Fault> {
        let first = self.entries.len();
        let mut cursor = Cursor(body);
        let mut done = 0;
        let mut oneofs = 0_u64;
        loop {
            let columns = self.bindings.columns(start + done..start + message.fields.len());
            let count = fast_path::fields(&message.fields[done..], columns, &mut cursor, self.reader.rows, row);
            let Some((field, &column)) = message.fields.get(done + count).zip(columns.get(count)) else { break };
            done += count + 1;
            if let (FieldKind::Message(inner), Shape::Optional, None, Some(column)) =
                (field.kind, field.shape, field.oneof, column)
                && let inner = &self.schema.messages[inner]
                && let builder = &mut self.reader.rows.builders[column]
                && let (None, Values::Struct) = (inner.known, &builder.values)
                && let mut ahead = cursor
                && ahead.varint() == Ok(field.tag)
            {
                builder.reach(row);
                let length = ahead.varint()?;
                self.message(inner, ahead.take(length)?, column, row)?;
                cursor = ahead;
                continue;
            }
            while { cursor }.varint().is_ok_and(|tag| tag >> 3 == u64::from(field.number)) {
                wire::gather_one(message, body, &mut cursor, self.entries)?;
            }
            if let Some(oneof) = field.oneof.filter(|_| self.entries.len() > first) {
                let bit = 1 << (oneof % 64);
                oneofs = if oneofs & bit == 0 { oneofs | bit } else { return Err(Fault::OutOfOrder) };
            }
            self.field(field, first..self.entries.len(), body, column.ok_or(node), row)?;
            self.entries.truncate(first);
        }
        while !cursor.0.is_empty() {
            if wire::gather_one(message, body, &mut cursor, self.entries)? != wire::UNKNOWN {
                return Err(Fault::OutOfOrder);
            }
        }
        Ok(first..self.entries.len())
    }

    fn is_null_if_unsent(&self, column: usize) -> bool {
        let node = &self.reader.rows.nodes[column];
        self.reader.rows.unsent_is_null && node.parent == ROOT && !node.column.required
    }

    /// `column` is the field's, or else the struct that does not declare it.
    #[inline(always)]
    fn field(
        &mut self,
        field: &Field,
        values: Range<usize>,
        body: &[u8],
        column: Result<usize, usize>,
        row: usize,
    ) -> Result<(), Fault> {
        match (column, field.shape) {
            (Err(_), _) | (_, Shape::Optional) if values.is_empty() => Ok(()),
            (Ok(column), _) if values.is_empty() && self.is_null_if_unsent(column) => Ok(()),
            (Ok(column), Shape::Implicit | Shape::Optional) => self.single(field.kind, values, body, column, row),
            (Ok(column), _) => self.repeated(field, values, body, column, row),
            (Err(parent), _) => {
                let levels = self.reader.binary_levels(parent) - 1;
                let out = &mut JsonWriter::new(None);
                let observed_type = text::Writer { schema: self.schema, entries: self.entries, out }
                    .field(field, values, body, levels)?;
                self.reader.rows.findings.undeclared(parent, field.name.as_bytes(), observed_type);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn single(
        &mut self,
        kind: FieldKind,
        values: Range<usize>,
        body: &[u8],
        node: usize,
        row: usize,
    ) -> Result<(), Fault> {
        self.reader.rows.builders[node].reach(row);
        if let FieldKind::Message(_) | FieldKind::Enum(_) | FieldKind::UncheckedString = kind {
            return self.named(kind, values, body, node, row);
        }
        let value = wire::scalar(self.schema, kind, wire::last(&self.entries[values]), body)?;
        Ok(self.reader.put(node, row, value)?)
    }

    /// A message, an enum or an unchecked string, whose reading depends on the column.
    fn named(
        &mut self,
        kind: FieldKind,
        values: Range<usize>,
        body: &[u8],
        node: usize,
        row: usize,
    ) -> Result<(), Fault> {
        let schema = self.schema;
        let column = &self.reader.rows.builders[node].values;
        let FieldKind::Message(place) = kind else {
            let is_number = matches!((kind, column), (FieldKind::Enum(_), Values::Int(_) | Values::Bigint(_)));
            let kind = if is_number { FieldKind::Int32 } else { kind };
            match wire::scalar(schema, kind, wire::last(&self.entries[values]), body)? {
                // A number that the writer's enum lacks is left for the contract's `enum` to judge.
                WireScalar::Integer(number) if matches!(column, Values::String(_)) => {
                    self.reader.rows.put(node, row, WireScalar::Text(number.to_string().as_bytes()));
                }
                WireScalar::Bytes(bytes) if matches!(column, Values::String(_)) => {
                    self.reader.rows.put(node, row, WireScalar::Text(String::from_utf8_lossy(bytes).as_bytes()));
                }
                value => self.reader.rows.put(node, row, value),
            }
            return Ok(());
        };
        let message = &schema.messages[place];
        let inner = wire::joined(&self.entries[values.clone()], body);
        let wrapped = message.fields.first().filter(|field| field.shape == Shape::Implicit);
        match (message.known, wrapped, matches!(column, Values::Struct)) {
            // Text that Kafka Connect has wrapped may hold the JSON of a struct.
            (Some(Known::Wrapper), Some(field), is_struct) if !is_struct || self.reader.rows.is_debezium => {
                let [raw, ..] = wire::first_fields(message, &inner, self.entries)?;
                self.reader.put(node, row, wire::scalar(schema, field.kind, raw, &inner)?)?;
            }
            (Some(Known::Wrapper | Known::Value), None, _) => {
                return self.as_json(node, row, |writer, levels| writer.message(message, &inner, levels));
            }
            (_, _, true) => return self.message(message, &inner, node, row),
            _ => match wire::known(message, &inner, self.entries)? {
                Some(value) => self.reader.rows.put(node, row, value),
                None => return self.as_json(node, row, |writer, levels| writer.message(message, &inner, levels)),
            },
        }
        Ok(())
    }

    fn repeated(
        &mut self,
        field: &Field,
        values: Range<usize>,
        body: &[u8],
        node: usize,
        row: usize,
    ) -> Result<(), Fault> {
        let builder = &mut self.reader.rows.builders[node];
        builder.reach(row);
        if let (Shape::List, Values::List(_)) | (Shape::Map, Values::Map(..)) = (field.shape, &builder.values) {
            let first = builder.items();
            let item = self.reader.rows.nodes[node].children[0];
            for (row, value) in (first..).zip(values.clone()) {
                if let (Shape::Map, FieldKind::Message(place)) = (field.shape, field.kind) {
                    let open = self.entries.len();
                    let pair = self.entries[value].raw.bytes(body);
                    let message = &self.schema.messages[place];
                    let (key, values) = entry(self.schema, message, pair, self.entries)?;
                    self.reader.rows.map_key(node, &key);
                    self.single(message.fields[1].kind, values, pair, item, row)?;
                    self.entries.truncate(open);
                } else {
                    self.single(field.kind, value..value + 1, body, item, row)?;
                }
                self.reader.rows.close_item(item, row)?;
            }
            if !self.reader.rows.repeats_key(node, first + values.len()) {
                self.reader.rows.builders[node].close_items(first + values.len());
                return Ok(());
            }
            columns::truncate(self.reader.rows.nodes, &mut self.reader.rows.builders, node, row);
        }
        self.as_json(node, row, |writer, levels| writer.field(field, values, body, levels))
    }

    /// Leaves a value that does not have the shape of its column to the JSON reader.
    #[cold]
    fn as_json(
        &mut self,
        node: usize,
        row: usize,
        write: impl FnOnce(&mut text::Writer, usize) -> Result<&'static str, Fault>,
    ) -> Result<(), Fault> {
        let levels = self.reader.binary_levels(node);
        let out = &mut JsonWriter::new(Some(self.reader.rows.limit_bytes));
        write(&mut text::Writer { schema: self.schema, entries: self.entries, out }, levels)?;
        Ok(self.reader.transcoded(&out.text, node, row)?)
    }
}
