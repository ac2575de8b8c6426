//! Messages that change a table: upserts by key, and Debezium's change events.

use arrow::array::{BinaryArray, BinaryBuilder};

use super::Decoder;
use super::event::{self, Action, Part};
use super::readers::Readers;
use super::wrapper;
use crate::format::binary::{JsonWriter, utf8};
use crate::format::json::extended;
use crate::format::{Refusal, csv};
use crate::frame::framing::Frame;
use crate::frame::opener::{Body, Opener, Scratch};
use crate::raw::bytes_at;
use crate::rows::columns;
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
}

impl Default for TableChangesBuilder {
    fn default() -> Self {
        let keys = BinaryBuilder::with_capacity(0, 0);
        let unchanged = BinaryBuilder::with_capacity(0, 0);
        Self { messages: Vec::new(), rows: Vec::new(), keys, unchanged }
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

    /// JSON is plain and checked, and `readers` know how its values are written.
    pub fn message(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        opener: &mut Opener,
        message: u32,
        body: Body,
        operation: Option<&[u8]>,
    ) -> Result<(), Refusal> {
        let action = match (decoder.stream.envelope, body) {
            (Envelope::None | Envelope::Upsert, _) | (_, Body::Cells(_)) => {
                Action::Upsert { before: None, after: Part::Record(body) }
            }
            (Envelope::Debezium, _) => event::of_event(body, operation, &decoder.limits)?,
            (Envelope::DebeziumUnwrapped, _) => event::of_unwrapped(body, &decoder.limits)?,
        };
        match action {
            Action::Upsert { before, after } => return self.upsert(decoder, readers, message, before, &after),
            Action::Delete(before) => self.delete(decoder, readers, opener, message, before)?,
            Action::Truncate => self.push(message, None, None, None),
            // The document was gone by the time that the connector looked it up, so its delete follows.
            Action::UpdateWithoutRow if readers.json.rows.connect.modes.has_whole_documents => {}
            Action::UpdateWithoutRow => {
                let cause = "the update has no document; the connector needs a `capture.mode` with `update_full`";
                return Err(Refusal::Unreadable(cause.to_owned()));
            }
            Action::UpdateDocument { before, after } => {
                readers.json.rows.connect.modes.has_whole_documents = true;
                return self.upsert(decoder, readers, message, before, &after);
            }
        }
        readers.json.rows.findings.no_row(message, "delete", "the message deletes");
        Ok(())
    }

    fn upsert(
        &mut self,
        decoder: &Decoder,
        readers: &mut Readers,
        message: u32,
        before: Option<Part>,
        after: &Part,
    ) -> Result<(), Refusal> {
        let by_kafka =
            kafka_key(readers, message).filter(|_| decoder.key.is_empty()).map(|key| [&[BY_KAFKA_KEY], key].concat());
        let old = before.filter(|_| by_kafka.is_none()).and_then(|before| key_of(decoder, readers, &before));
        read_row(decoder, readers, after)?;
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
        before: Option<Part>,
    ) -> Result<(), Refusal> {
        let key = match kafka_key(readers, message) {
            Some(key) if decoder.key.is_empty() => Some([&[BY_KAFKA_KEY], key].concat()),
            kafka_key => match (before.and_then(|before| key_of(decoder, readers, &before)), kafka_key) {
                (None, Some(key)) => key_in_kafka_key(decoder, readers, opener, message, key)?,
                (key, _) => key,
            },
        };
        if let Some(key) = key {
            self.push(message, None, Some(&key), None);
        }
        Ok(())
    }
}

/// Reads Kafka's key as a message that holds the key's columns, or as the value of the only one.
fn key_in_kafka_key(
    decoder: &Decoder,
    readers: &mut Readers,
    opener: &mut Opener,
    message: u32,
    key: &[u8],
) -> Result<Option<Vec<u8>>, Refusal> {
    let header = Frame::in_headers(readers.raw, message as usize, MessagePart::Key, key).and_then(Result::ok);
    let mut room = Scratch::default();
    let is_framed = header.is_some() || Frame::in_payload(key, opener.framing()).is_some();
    let mut body = match is_framed.then(|| opener.open_key(key, header, &mut room)) {
        Some(Err(refusal @ (Refusal::Unavailable(_) | Refusal::Unreadable(_)))) => return Err(refusal),
        Some(Ok(body)) => body,
        _ => Body::Json(key),
    };
    if let Body::Json(bytes) = body {
        let Ok(json) = scan::document(bytes, decoder.limits.nesting_depth) else {
            readers.expect_plain(false);
            return Ok(key_of_text(decoder, readers, bytes));
        };
        let plain = wrapper::plain_key(json);
        readers.expect_json(&plain, false);
        body = Body::Json(plain.json);
    } else {
        readers.expect_typed(&decoder.stream, body);
    }
    if let Some(key) = key_of(decoder, readers, &Part::Record(body)) {
        return Ok(Some(key));
    }
    let mut text = JsonWriter::new(Some(decoder.limits.message_bytes));
    let mut value = match body {
        Body::Json(json) => json.to_vec(),
        _ => body.write(2, &mut text).map_or(Vec::new(), |()| text.text),
    };
    // The connector for MongoDB has a document's `_id` as `id`, and as the text of its JSON unless it is unwrapped.
    if let ([column], [Some(id)]) = (&decoder.key[..], scan::members(&value, ["id"]))
        && decoder.nodes[*column].path == "_id"
    {
        let is_document = decoder.stream.envelope == Envelope::Debezium && id.starts_with(b"\"");
        readers.expect_document();
        value =
            if is_document { extended::to_plain(&scan::text(id), decoder.limits.nesting_depth) } else { id.to_vec() };
    }
    let quoted = scan::document(&value, 0).ok().filter(|value| value.starts_with(b"\""));
    Ok(key_of_text(decoder, readers, &quoted.map_or(value[..].into(), scan::text)))
}

/// The key of the row that has this text as the value of the only column of the key.
fn key_of_text(decoder: &Decoder, readers: &mut Readers, text: &[u8]) -> Option<Vec<u8>> {
    let [column] = decoder.key[..] else { return None };
    let row = readers.json.rows.next_row();
    readers.json.rows.builders[column].reach(row);
    let read = utf8(text).ok().and_then(|cell| csv::read_cell(&mut readers.json, column, row, cell).ok());
    let key = read.and_then(|()| key_of_row(decoder, readers));
    readers.json.rows.roll_back();
    key
}

/// A row that is text is a document of MongoDB.
fn read_row(decoder: &Decoder, readers: &mut Readers, row: &Part) -> Result<(), Refusal> {
    match row {
        Part::Record(body) => readers.read(*body),
        Part::Text(text) => {
            readers.expect_document();
            readers.read(Body::Json(&extended::to_plain(text, decoder.limits.nesting_depth)))
        }
    }
}

/// The key of a row that is not to be kept.
fn key_of(decoder: &Decoder, readers: &mut Readers, row: &Part) -> Option<Vec<u8>> {
    let key = read_row(decoder, readers, row).ok().and_then(|()| key_of_row(decoder, readers));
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
