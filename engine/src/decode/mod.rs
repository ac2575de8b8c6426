//! From the bytes of messages to Arrow columns, directed by a stream's declaration.
//!
//! Nothing is coerced or rounded, one bad message never affects another, and what is wrong comes out as findings.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};

use crate::{Limits, RawBatch, StreamSpec};

/// The decoder of one stream, shared by all reader threads and by queries that show payloads.
pub(crate) struct Decoder {}

/// What one raw batch holds.
pub(crate) struct Decoded {
    /// One for each declared column, of its `arrow_type`. Under a NULL struct every child is NULL.
    pub columns: Vec<ArrayRef>,
    /// For each row, the index of its message in the raw batch, ascending.
    pub messages: Vec<u32>,
    /// For each message of the raw batch, the id of the schema that it names, if any message names one.
    pub schema_ids: Option<StringArray>,
    pub findings: Findings,
}

/// What the decoder found beside the rows, by ascending message, with at most one finding for a message, kind and
/// field. A message that has no row has exactly one. No text in them quotes a sensitive value.
pub(crate) struct Findings {
    /// The index of the message in the raw batch.
    pub messages: Vec<u32>,
    /// `decode`, `tombstone` or `delete` (the message has no row); `type`, `required`, `undeclared` or `forbidden`.
    pub kinds: StringArray,
    /// For `type`, `required` and `undeclared`: a path such as `shipping.country` or `lines[].sku`.
    pub fields: StringArray,
    /// The offending value as JSON text, cut short; for `forbidden`, the names of the undeclared fields.
    pub observed: StringArray,
    /// For `type` and `undeclared`: `string`, `integer`, `number`, `boolean`, `object`, `array` or `null`.
    pub observed_types: StringArray,
    /// What is wrong, in a sentence for the producer's owner.
    pub explanations: StringArray,
}

impl Decoder {
    pub fn new(_stream: Arc<StreamSpec>, _limits: &Limits) -> Result<Self, String> {
        Ok(Self {})
    }

    pub fn decode(&self, _raw: &RawBatch) -> Decoded {
        unimplemented!()
    }

    /// A payload as JSON text for people: masked, and cut to the limit.
    pub fn show(&self, _payload: &[u8], _schema_id: Option<&str>) -> String {
        unimplemented!()
    }
}
