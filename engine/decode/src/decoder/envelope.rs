//! Messages that change a table: upserts by key, and Debezium's change events.

use std::rc::Rc;

use arrow::array::{BinaryArray, BinaryBuilder};
use foldhash::HashMap;

use super::Decoder;
use super::readers::Readers;
use crate::format::binary::{JsonWriter, utf8};
use crate::format::{Refusal, csv, json};
use crate::frame::framing::Frame;
use crate::frame::opener::{Body, Opener, Scratch};
use crate::raw::bytes_at;
use crate::rows::columns;
use crate::rows::connect::Types;
use crate::rows::layout::ROOT;
use crate::{Envelope, MessagePart, scan};

/// What the messages of a batch do to a table, in their order. One message may make two changes, or none.
pub struct TableChanges {
    /// The index of the message in the raw batch.
    pub messages: Vec<u32>,
    /// The row that the key now has, or none if it is deleted.
    pub rows: Vec<Option<u32>>,
    /// Equal for the same row of the table, in every run. NULL deletes every row.
    pub keys: BinaryArray,
    /// A byte for each column, 1 where the row keeps the value that it had; NULL if it keeps none.
    pub unchanged: BinaryArray,
}

/// The first byte of a key says what the rest is.
const BY_COLUMNS: u8 = 0;
const BY_KAFKA_KEY: u8 = 1;
const BY_PLACE: u8 = 2;

pub(crate) struct TableChangesBuilder {
    messages: Vec<u32>,
    rows: Vec<Option<u32>>,
    keys: BinaryBuilder,
    unchanged: BinaryBuilder,
    /// By the text of Connect's schema, which is empty where there is none.
    types: HashMap<Box<[u8]>, Rc<Types>>,
}

impl Default for TableChangesBuilder {
    fn default() -> Self {
        let keys = BinaryBuilder::with_capacity(0, 0);
        let unchanged = BinaryBuilder::with_capacity(0, 0);
        Self { messages: Vec::new(), rows: Vec::new(), keys, unchanged, types: HashMap::default() }
    }
}

fn kafka_key<'a>(readers: &Readers<'_, 'a>, message: u32) -> Option<&'a [u8]> {
    bytes_at(&readers.raw.kafka.as_ref()?.keys, message as usize)
}

impl TableChangesBuilder {
    fn push(&mut self, message: u32, row: Option<usize>, key: Option<&[u8]>, unchanged: Option<&[u8]>) {
        self.messages.push(message);
        self.rows.push(row.map(|row| row as u32));
        self.keys.append_option(key);
        self.unchanged.append_option(unchanged);
    }

    pub fn finish(mut self) -> TableChanges {
        TableChanges {
            messages: self.messages,
            rows: self.rows,
            keys: self.keys.finish(),
            unchanged: self.unchanged.finish(),
        }
    }

    pub fn message(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        opener: &mut Opener,
        message: u32,
        body: Body,
    ) -> Result<(), Refusal> {
        let is_event = decoder.stream.envelope == Envelope::Debezium && !matches!(body, Body::Cells(_));
        let mut text = JsonWriter::new(Some(decoder.limits.message_bytes));
        let transcoded = is_event && matches!(body, Body::Protobuf(_));
        let body = if transcoded {
            body.write(decoder.limits.nesting_depth, &mut text).map_err(|fault| body.explain(fault))?;
            Body::Json(&text.text)
        } else {
            body
        };
        let body = self.unwrap(decoder, readers, body, is_event)?;
        readers.json.rows.transcoded = transcoded;
        let (before, after, operation) = match body {
            Body::Json(b"null") => {
                self.delete(decoder, readers, opener, message, None)?;
                readers.json.rows.findings.tombstone(message);
                return Ok(());
            }
            _ if is_event => event(decoder, body)?,
            _ => (None, Some(body), None),
        };
        match (operation, after) {
            (Some(b"t"), _) => self.push(message, None, None, None),
            (Some(b"d"), _) => self.delete(decoder, readers, opener, message, before)?,
            (_, Some(after)) => return self.upsert(decoder, readers, message, before, after),
            (None, None) if before.is_some() => self.delete(decoder, readers, opener, message, before)?,
            (Some(_), None) => {
                return Err(Refusal::Bad("the change event is no delete, but has no `after`".to_owned()));
            }
            (None, None) => {
                let advice = "the message is no Debezium change event; for rows that are already unwrapped, use `envelope: upsert`";
                return Err(Refusal::Bad(advice.to_owned()));
            }
        }
        readers.json.rows.findings.no_row(message, "delete", "the message deletes");
        Ok(())
    }

    /// Takes off Connect's wrapper of `schema` and `payload`, and tells the rows how values are written.
    fn unwrap<'b>(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        body: Body<'b>,
        is_event: bool,
    ) -> Result<Body<'b>, Refusal> {
        readers.json.rows.connect = None;
        let Body::Json(bytes) = body else { return Ok(body) };
        if bytes.trim_ascii() == b"null" {
            return Ok(Body::Json(b"null"));
        }
        let object = json::object_of(bytes, decoder.limits.nesting_depth, decoder.nodes[ROOT].masked)?;
        let (schema, payload) = scan::unwrapped(object)
            .filter(|_| is_event || decoder.nodes[ROOT].child(b"payload").is_none())
            .unwrap_or((b"", object));
        let is_stated = schema.starts_with(b"{");
        if is_stated || decoder.stream.envelope == Envelope::Debezium {
            if !self.types.contains_key(schema) {
                let types = if is_stated {
                    Types::stated(&decoder.nodes, schema, is_event)
                } else {
                    Types::assumed(&decoder.nodes)
                };
                self.types.insert(schema.into(), types.into());
            }
            readers.json.rows.connect = self.types.get(schema).cloned();
        }
        Ok(Body::Json(payload))
    }

    fn upsert(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        message: u32,
        before: Option<Body>,
        after: Body,
    ) -> Result<(), Refusal> {
        let by_kafka =
            kafka_key(readers, message).filter(|_| decoder.key.is_empty()).map(|key| [&[BY_KAFKA_KEY], key].concat());
        let old = before.filter(|_| by_kafka.is_none()).and_then(|before| key_of(decoder, readers, before));
        readers.read(after)?;
        // A row that lacks its key is one of its own.
        let key = by_kafka.or_else(|| key_of_row(decoder, readers)).unwrap_or_else(|| {
            let (topic, partition, offset) = readers.raw.coordinates(message as usize);
            [&[BY_PLACE][..], &partition.to_be_bytes(), &offset.to_be_bytes(), topic.as_bytes()].concat()
        });
        if let Some(old) = old.filter(|old| *old != key) {
            self.push(message, None, Some(&old), None);
        }
        let rows = &mut *readers.json.rows;
        let unchanged = Some(&rows.unchanged[..]).filter(|unchanged| !unchanged.is_empty());
        self.push(message, Some(rows.next_row()), Some(&key), unchanged);
        rows.commit(message);
        Ok(())
    }

    /// Deletes the row that `before` or the message's key names. If neither names one, nothing changes.
    pub fn delete(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        opener: &mut Opener,
        message: u32,
        before: Option<Body>,
    ) -> Result<(), Refusal> {
        let key = match kafka_key(readers, message) {
            Some(key) if decoder.key.is_empty() => Some([&[BY_KAFKA_KEY], key].concat()),
            kafka_key => match (before.and_then(|before| key_of(decoder, readers, before)), kafka_key) {
                (None, Some(key)) => self.key_in_kafka_key(decoder, readers, opener, message, key)?,
                (key, _) => key,
            },
        };
        if let Some(key) = key {
            self.push(message, None, Some(&key), None);
        }
        Ok(())
    }

    /// Reads Kafka's key as a message that holds the key's columns, or as the value of the only one.
    fn key_in_kafka_key(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        opener: &mut Opener,
        message: u32,
        key: &[u8],
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let header = Frame::in_headers(readers.raw, message as usize, MessagePart::Key, key).and_then(Result::ok);
        let mut room = Scratch::default();
        let is_framed = header.is_some() || Frame::in_payload(key, opener.framing()).is_some();
        let mut text = JsonWriter::new(Some(decoder.limits.message_bytes));
        let body = match is_framed.then(|| opener.open_key(key, header, &mut room)) {
            Some(Err(refusal @ (Refusal::Unavailable(_) | Refusal::Unreadable(_)))) => return Err(refusal),
            Some(Ok(body)) => body,
            _ => Body::Json(key),
        };
        let body = self.unwrap(decoder, readers, body, false).unwrap_or(body);
        let found = key_of(decoder, readers, body);
        let [column] = decoder.key[..] else { return Ok(found) };
        let value = match body {
            Body::Json(bytes) => bytes,
            _ => body.write(1, &mut text).map_or(&[][..], |()| &text.text),
        };
        Ok(found.or_else(|| {
            let quoted = scan::document(value, 0).ok().filter(|value| value.starts_with(b"\""));
            let cell = quoted.map_or(value.into(), scan::text);
            let row = readers.json.rows.next_row();
            readers.json.rows.builders[column].reach(row);
            let read = utf8(&cell).ok().and_then(|cell| csv::read_cell(&mut readers.json, column, row, cell).ok());
            let key = read.and_then(|()| key_of_row(decoder, readers));
            readers.json.rows.roll_back();
            key
        }))
    }
}

/// The `before`, `after` and `op` of a change event.
type Event<'b> = (Option<Body<'b>>, Option<Body<'b>>, Option<&'b [u8]>);

fn event<'b>(decoder: &Decoder, body: Body<'b>) -> Result<Event<'b>, Refusal> {
    const NAMES: [&str; 3] = ["before", "after", "op"];
    match body {
        Body::Avro(message) => {
            let [before, after, op] =
                message.fields(NAMES, decoder.limits.nesting_depth).map_err(|fault| body.explain(fault))?;
            Ok((before.map(Body::Avro), after.map(Body::Avro), op.and_then(|op| op.text())))
        }
        Body::Json(object @ [b'{', ..]) => {
            let [before, after, op] = scan::members(object, NAMES).map(|value| value.filter(|value| *value != b"null"));
            Ok((
                before.map(Body::Json),
                after.map(Body::Json),
                op.and_then(|op| op.strip_prefix(b"\"")?.strip_suffix(b"\"")),
            ))
        }
        _ => Ok((None, None, None)),
    }
}

/// The key of a row that is not to be kept.
fn key_of(decoder: &Decoder, readers: &mut Readers, image: Body) -> Option<Vec<u8>> {
    let key = readers.read(image).ok().and_then(|()| key_of_row(decoder, readers));
    readers.json.rows.roll_back();
    key
}

/// The key of the row being read, unless a part of it is NULL. If no columns are the key, all are.
fn key_of_row(decoder: &Decoder, readers: &Readers) -> Option<Vec<u8>> {
    let rows = &*readers.json.rows;
    let mut key = vec![BY_COLUMNS];
    let columns = if decoder.key.is_empty() { &[ROOT] } else { &decoder.key[..] };
    columns
        .iter()
        .all(|&node| columns::write_key(rows.nodes, &rows.builders, node, rows.next_row(), &mut key))
        .then_some(key)
}
