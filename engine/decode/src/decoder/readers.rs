//! Hands a message to the reader of its format.

use crate::RawBatch;
use crate::format::binary::Bindings;
use crate::format::csv::{self, Headings};
use crate::format::{Refusal, json, protobuf};
use crate::frame::opener::Body;

/// The readers of all formats, which fill the same rows.
pub(crate) struct Readers<'r, 'a> {
    pub json: json::Reader<'r, 'a>,
    pub raw: &'a RawBatch,
    bindings: Bindings,
    entries: protobuf::Entries,
    headings: Headings,
}

impl<'r, 'a> Readers<'r, 'a> {
    pub fn new(json: json::Reader<'r, 'a>, raw: &'a RawBatch) -> Self {
        Self { json, raw, bindings: Default::default(), entries: Default::default(), headings: Default::default() }
    }

    #[inline(always)]
    pub fn read_json(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        // The bytes after a message that lies in the batch let the reader look at whole blocks.
        let start = bytes.as_ptr().addr().wrapping_sub(self.raw.bytes.as_ptr().addr());
        let longer = self.raw.bytes.get(start..).and_then(|rest| rest.get(..bytes.len() + json::SLACK));
        self.json.message(longer.unwrap_or(bytes), bytes.len())
    }

    /// Reads a message as the next row, which is then to be committed or rolled back.
    #[inline]
    pub fn read(&mut self, body: Body) -> Result<(), Refusal> {
        match body {
            Body::Json(bytes) => self.read_json(bytes),
            Body::Cells(bytes) => csv::read(&mut self.json, &mut self.headings, bytes),
            Body::Avro(message) => {
                message.read(&mut self.json, &mut self.bindings).map_err(|fault| body.explain(fault))
            }
            Body::Protobuf(message) => {
                message.read(&mut self.json, &mut self.bindings, &mut self.entries).map_err(|fault| body.explain(fault))
            }
        }
    }
}
