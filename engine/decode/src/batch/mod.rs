//! Decodes one raw batch: opens each message, and hands it to the reader of its format.

pub(crate) mod as_json;
pub(crate) mod columns;
pub(crate) mod envelope;
pub(crate) mod findings;
pub(crate) mod layout;
pub(crate) mod place;
pub(crate) mod rows;
pub(crate) mod undeclared;

use arrow::array::{Array, ArrayBuilder, StringArray, StringBuilder};
use envelope::TableChangesBuilder;

use crate::format::binary::Bindings;
use crate::format::csv::{self, Headings};
use crate::format::{json, protobuf};
use crate::frame::framing::Frame;
use crate::frame::opener::{Body, Opener, Refusal, Scratch};
use crate::raw::{Origin, Payload};
use crate::{Decoder, Envelope, RawBatch, WireFormat};

/// The readers of all formats, which fill the same rows.
pub(crate) struct Readers<'r, 'a> {
    pub json: json::Reader<'r, 'a>,
    pub raw: &'a RawBatch,
    bindings: Bindings,
    entries: protobuf::Entries,
    headings: Headings,
}

impl Readers<'_, '_> {
    #[inline(always)]
    fn read_json(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        // The bytes after a message that lies in the batch let the reader look at whole blocks.
        let start = bytes.as_ptr().addr().wrapping_sub(self.raw.bytes.as_ptr().addr());
        let longer = self.raw.bytes.get(start..).and_then(|rest| rest.get(..bytes.len() + json::SLACK));
        self.json.message(longer.unwrap_or(bytes), bytes.len()).map_err(Refusal::Bad)
    }

    /// Reads a message as the next row, which is then to be committed or rolled back.
    #[inline]
    pub fn read(&mut self, body: Body) -> Result<(), Refusal> {
        match body {
            Body::Json(bytes) => self.read_json(bytes),
            Body::Cells(bytes) => csv::read(&mut self.json, &mut self.headings, bytes).map_err(Refusal::Bad),
            Body::Avro(message) => {
                message.read(&mut self.json, &mut self.bindings).map_err(|fault| body.explain(fault))
            }
            Body::Protobuf(message) => {
                message.read(&mut self.json, &mut self.bindings, &mut self.entries).map_err(|fault| body.explain(fault))
            }
        }
    }
}

pub(crate) struct Batch<'r, 'a> {
    decoder: &'a Decoder,
    readers: Readers<'r, 'a>,
    opener: Opener<'a>,
    room: Scratch,
    /// Reaches to the last message that named a schema.
    ids: StringBuilder,
    id: String,
    pub table: Option<TableChangesBuilder>,
}

impl<'r, 'a> Batch<'r, 'a> {
    pub fn new(decoder: &'a Decoder, raw: &'a RawBatch, json: json::Reader<'r, 'a>) -> Self {
        let (bindings, entries, headings) = Default::default();
        Self {
            decoder,
            readers: Readers { json, raw, bindings, entries, headings },
            opener: Opener::new(decoder),
            room: Scratch::default(),
            ids: StringBuilder::with_capacity(0, 0),
            id: String::new(),
            table: (decoder.stream.envelope != Envelope::None).then(TableChangesBuilder::default),
        }
    }

    /// Fails, with the cause, if the registry gives no answer.
    pub fn decode(&mut self) -> Result<(), String> {
        let raw = self.readers.raw;
        let limit = self.decoder.limits.message_bytes;
        let too_large =
            |bytes: u64| Err(Refusal::Bad(format!("the message has {bytes} bytes, past the limit of {limit}")));
        // A line of a file that looks like JSON is JSON, whatever the topic's format is.
        let takes_json = matches!(raw.origin, Origin::Messages)
            && (raw.kafka.is_none() || matches!(self.decoder.stream.format, None | Some(WireFormat::Json)));
        let is_plain = takes_json && self.table.is_none();
        let has_headers = raw.kafka.as_ref().is_some_and(|kafka| !kafka.header_names.is_empty());
        for (message, payload) in (0..).zip(&raw.payloads) {
            let outcome = match payload {
                Payload::At(range) if range.len() <= limit => {
                    let bytes = &raw.bytes[range.start as usize..range.end as usize];
                    let frame =
                        if has_headers { Frame::in_headers(raw, message as usize, b"value", bytes) } else { None };
                    match frame.transpose() {
                        Ok(None) if is_plain && json::opens_object(bytes) => {
                            self.readers.read_json(bytes).map(|()| self.readers.json.rows.commit(message))
                        }
                        Ok(header) => self.message(message, bytes, header),
                        Err(cause) => Err(Refusal::Bad(cause.to_owned())),
                    }
                }
                Payload::At(range) => too_large(range.len() as u64),
                Payload::TooLarge(bytes) => too_large(*bytes),
                Payload::Tombstone => self.tombstone(message),
            };
            match outcome {
                Ok(()) => {}
                Err(Refusal::Bad(explanation)) => self.readers.json.rows.reject(message, &explanation),
                Err(Refusal::Unavailable(cause)) => return Err(cause),
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn message(&mut self, message: u32, bytes: &[u8], header: Option<Frame>) -> Result<(), Refusal> {
        let raw = self.readers.raw;
        let body = match &raw.origin {
            Origin::Cells(_) => Body::Cells(bytes),
            Origin::Avro(schema) => Body::Avro(schema.message(&bytes[schema.single_object_header().len()..])),
            Origin::Messages if raw.kafka.is_none() && json::opens_object(bytes) => Body::Json(bytes),
            Origin::Messages => {
                self.id.clear();
                let opened = self.opener.open(bytes, header, &mut self.room, &mut self.id);
                if !self.id.is_empty() {
                    (self.ids.len()..message as usize).for_each(|_| self.ids.append_null());
                    self.ids.append_value(&self.id);
                }
                opened.and_then(|body| self.opener.check_format(body).map(|()| body))?
            }
        };
        match &mut self.table {
            None => self.readers.read(body).map(|()| self.readers.json.rows.commit(message)),
            Some(table) => table.message(self.decoder, &mut self.readers, &mut self.opener, message, body),
        }
    }

    fn tombstone(&mut self, message: u32) -> Result<(), Refusal> {
        if let Some(table) = &mut self.table {
            table.delete(self.decoder, &mut self.readers, &mut self.opener, message, None)?;
        }
        self.readers.json.rows.findings.tombstone(message);
        Ok(())
    }

    pub fn schema_ids(&mut self) -> Option<StringArray> {
        (!self.ids.is_empty()).then(|| {
            self.ids.append_nulls(self.readers.raw.len() - self.ids.len());
            self.ids.finish()
        })
    }
}
