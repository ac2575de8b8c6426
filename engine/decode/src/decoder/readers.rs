//! Hands a message to the reader of its format.

use std::rc::Rc;

use foldhash::HashMap;

use super::wrapper::Plain;
use crate::format::binary::Bindings;
use crate::format::csv::{self, Headings};
use crate::format::{Refusal, json, protobuf};
use crate::frame::opener::Body;
use crate::rows::connect::Forms;
use crate::{RawBatch, StreamSpec, WriterSchema};

/// The readers of all formats, which fill the same rows.
pub(crate) struct Readers<'r, 'a> {
    pub json: json::Reader<'r, 'a>,
    pub raw: &'a RawBatch,
    bindings: Bindings,
    entries: protobuf::Entries,
    headings: Headings,
    /// By the text of Connect's schema, which is empty where there is none.
    json_forms: HashMap<Box<[u8]>, Rc<Forms>>,
    binary_forms: Option<Rc<Forms>>,
    document_forms: Option<Rc<Forms>>,
}

impl<'r, 'a> Readers<'r, 'a> {
    pub fn new(json: json::Reader<'r, 'a>, raw: &'a RawBatch) -> Self {
        Self {
            json,
            raw,
            bindings: Default::default(),
            entries: Default::default(),
            headings: Default::default(),
            json_forms: HashMap::default(),
            binary_forms: None,
            document_forms: None,
        }
    }

    /// Tells the rows how the values of JSON are written. `is_event` says what Connect's schema is of.
    pub fn expect_json(&mut self, plain: &Plain, is_event: bool) {
        let rows = &mut *self.json.rows;
        rows.transcoded = plain.is_transcoded;
        rows.connect.forms = None;
        if plain.schema.is_none() && !rows.is_debezium {
            return;
        }
        let schema = plain.schema.unwrap_or_default();
        rows.connect.forms = self.json_forms.get(schema).cloned().or_else(|| {
            let forms = Rc::new(Forms::stated(rows.nodes, schema, is_event));
            self.json_forms.insert(schema.into(), forms.clone());
            Some(forms)
        });
    }

    /// The same for any other format.
    pub fn expect_typed(&mut self, stream: &StreamSpec, body: Body) {
        self.expect_plain(false);
        let rows = &mut *self.json.rows;
        if rows.is_debezium && !matches!(body, Body::Cells(_)) {
            let forms = self.binary_forms.get_or_insert_with(|| Rc::new(Forms::of_binary(rows.nodes)));
            rows.connect.forms = Some(forms.clone());
            // A contract that is itself Protobuf does not know which columns can be NULL.
            rows.unsent_is_null = !matches!(stream.writer_schema, Some(WriterSchema::Protobuf { .. }))
                && matches!(body, Body::Protobuf(message) if !message.has_nullable_scalars());
        }
    }

    /// The same for a document of MongoDB.
    pub fn expect_document(&mut self) {
        let rows = &mut *self.json.rows;
        rows.transcoded = true;
        rows.connect.forms =
            Some(self.document_forms.get_or_insert_with(|| Rc::new(Forms::of_document(rows.nodes))).clone());
    }

    /// The same for JSON that is not from Kafka Connect.
    pub fn expect_plain(&mut self, is_transcoded: bool) {
        self.json.rows.transcoded = is_transcoded;
        self.json.rows.connect.forms = None;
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
        }?;
        let rows = &mut *self.json.rows;
        // A message that breaks a rule anyway is judged without the value.
        if let Some(node) = rows.unsettled.take().filter(|_| !rows.findings.has_violation()) {
            return Err(Refusal::Unreadable(format!(
                "{} is ambiguous: it may be a number or base64, and no other decimal shows which; \
                 with `decimal.handling.mode=string`, give the field `encoding: string`",
                rows.nodes[node].path
            )));
        }
        if rows.is_debezium {
            rows.drop_unavailable_items();
        }
        Ok(())
    }
}
