//! Decodes one raw batch: opens each message, and keeps its row or says why it has none.

use arrow::array::{Array, ArrayBuilder, StringArray, StringBuilder};

use super::Decoder;
use super::envelope::TableChangesBuilder;
use super::readers::Readers;
use crate::format::{Refusal, json};
use crate::frame::framing::Frame;
use crate::frame::opener::{Body, Opener, Scratch};
use crate::raw::{Origin, Payload};
use crate::{Envelope, MessagePart, RawBatch, RegistryError, WireFormat, scan};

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
        Self {
            decoder,
            readers: Readers::new(json, raw),
            opener: decoder.opener(),
            room: Scratch::default(),
            ids: StringBuilder::with_capacity(0, 0),
            id: String::new(),
            table: (decoder.stream.envelope != Envelope::None).then(TableChangesBuilder::default),
        }
    }

    pub fn decode(&mut self) -> Result<(), RegistryError> {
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
                    let frame = if has_headers {
                        Frame::in_headers(raw, message as usize, MessagePart::Value, bytes)
                    } else {
                        None
                    };
                    match frame.transpose() {
                        Ok(None) if is_plain && scan::opens_object(bytes) => {
                            self.readers.read_json(bytes).map(|()| self.readers.json.rows.commit(message))
                        }
                        Ok(header) => self.message(message, bytes, header),
                        Err(cause) => Err(Refusal::Bad(cause.to_string())),
                    }
                }
                Payload::At(range) => too_large(range.len() as u64),
                Payload::TooLarge(bytes) => too_large(*bytes),
                Payload::Tombstone => self.tombstone(message),
            };
            match outcome {
                Ok(()) => {}
                Err(Refusal::Bad(explanation)) => self.readers.json.rows.reject(message, &explanation),
                Err(Refusal::Unreadable(cause)) => self.readers.json.rows.leave_unjudged(message, &cause),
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
            Origin::Messages if raw.kafka.is_none() && scan::opens_object(bytes) => Body::Json(bytes),
            Origin::Messages => {
                self.id.clear();
                let opened = self.opener.open(bytes, header, &mut self.room, &mut self.id);
                if !self.id.is_empty() {
                    for _ in self.ids.len()..message as usize {
                        self.ids.append_null();
                    }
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
