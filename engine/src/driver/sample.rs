//! Messages as JSON values, for learning what a stream holds before anything is declared of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::Array;
use serde_json::Value;
use stipule_decode::raw::{Origin, bytes_at};
use stipule_decode::{
    Decoder, Envelope, Limits, MessagePart, Micros, RawBatch, SchemaId, StreamSpec, Undeclared, Unwrapped, named_schema,
};
use stipule_source::SourceError;

/// How much JSON is held, however many messages there are.
const SAMPLE_BYTES: usize = 64 << 20;
/// How many different schemas of each kind are noted.
const MAX_SCHEMAS: usize = 16;

#[derive(Default)]
pub struct DecodedSample {
    /// In the order of their Kafka timestamps, or else of their file.
    pub messages: Vec<Sampled>,
    /// The registry's schemas that they name, in the order of their first use.
    pub schema_ids: Vec<SchemaId>,
    /// Kafka Connect's schemas of their rows, in the same order.
    pub connect_schemas: Vec<Value>,
    /// How many could not be decoded, and start as if they named a schema.
    pub unknown_frames: usize,
}

/// A message, **not masked**.
pub struct Sampled {
    /// The index of its batch, and its index there.
    pub place: (usize, usize),
    /// An object, or null for a deletion. `None` if it cannot be decoded.
    pub row: Option<Value>,
    /// The one of Debezium that it came in, if any.
    pub envelope: Envelope,
    /// Its Kafka key, which is null if that is neither JSON nor text.
    pub key: Option<Value>,
    pub at: Option<Micros>,
}

/// Of `stream`, only what tells how to decode is used. It fails if a schema cannot be read.
pub fn sample(batches: &[RawBatch], stream: StreamSpec, limits: &Limits) -> Result<DecodedSample, SourceError> {
    let decoder = Decoder::new(Arc::new(StreamSpec { undeclared: Undeclared::Ignore, ..stream }), limits)
        .map_err(|error| SourceError(error.to_string()))?;
    let mut sampler = Sampler { decoder, sample: DecodedSample::default(), bytes: 0 };
    for (place, raw) in batches.iter().enumerate() {
        if sampler.bytes < SAMPLE_BYTES {
            sampler.take(place, raw)?;
        }
    }
    let mut sample = sampler.sample;
    if batches.iter().any(|raw| matches!(raw.origin, Origin::Cells(_))) {
        type_cells(&mut sample.messages);
    }
    sample.messages.sort_by_key(|message| message.at);
    Ok(sample)
}

struct Sampler {
    decoder: Decoder,
    sample: DecodedSample,
    bytes: usize,
}

fn note<T: PartialEq>(schemas: &mut Vec<T>, schema: Option<T>) {
    if let Some(schema) = schema.filter(|schema| schemas.len() < MAX_SCHEMAS && !schemas.contains(schema)) {
        schemas.push(schema);
    }
}

impl Sampler {
    fn take(&mut self, place: usize, raw: &RawBatch) -> Result<(), SourceError> {
        let decoded = self.decoder.decode(raw).map_err(|error| SourceError(error.to_string()))?;
        let findings = &decoded.findings;
        if let Some(finding) = findings.kinds.iter().position(|kind| kind == Some("unreadable")) {
            return Err(SourceError(findings.explanations.value(finding).to_owned()));
        }
        let kinds: HashMap<_, _> = findings.messages.iter().zip(findings.kinds.iter().flatten()).collect();
        for index in 0..raw.len() {
            let id = decoded.schema_ids.as_ref().filter(|ids| ids.is_valid(index)).map(|ids| ids.value(index));
            let named = self.named_schema(raw, index, MessagePart::Value);
            let times = raw.kafka.as_ref().map(|kafka| &kafka.timestamps).filter(|times| times.is_valid(index));
            let mut message = Sampled {
                place: (place, index),
                row: None,
                envelope: Envelope::None,
                key: self.key(raw, index),
                at: times.map(|times| times.value(index)),
            };
            match kinds.get(&(index as u32)).copied() {
                Some("tombstone") => message.row = Some(Value::Null),
                Some("decode") => self.sample.unknown_frames += usize::from(named.is_some() && id.is_none()),
                _ => {
                    let json = raw.payload(index).and_then(|it| self.decoder.to_json(it, id)).unwrap_or_default();
                    self.bytes += json.len();
                    if let Some(Unwrapped { row, envelope, schema }) = self.decoder.unwrapped(&json) {
                        message.row = Some(row).filter(|row| row.is_object() || row.is_null());
                        message.envelope = envelope;
                        note(&mut self.sample.connect_schemas, schema);
                        note(&mut self.sample.schema_ids, named);
                    }
                }
            }
            self.sample.messages.push(message);
            if self.bytes >= SAMPLE_BYTES {
                break;
            }
        }
        Ok(())
    }

    fn named_schema(&self, raw: &RawBatch, index: usize, part: MessagePart) -> Option<SchemaId> {
        let framing = self.decoder.stream.schemas.as_ref().map(|schemas| schemas.framing()).unwrap_or_default();
        named_schema(raw, index, part, framing).filter(|_| matches!(raw.origin, Origin::Messages))
    }

    fn key(&self, raw: &RawBatch, index: usize) -> Option<Value> {
        let bytes = bytes_at(&raw.kafka.as_ref()?.keys, index)?;
        let Some(id) = self.named_schema(raw, index, MessagePart::Key) else {
            let text = || str::from_utf8(bytes).map_or(Value::Null, Value::from);
            return Some(self.decoder.unwrapped(bytes).map_or_else(text, |key| key.row));
        };
        // A number in binary also starts with a zero, and its "ids" are not worth asking a registry for.
        let is_registered = !self.sample.schema_ids.is_empty() || self.sample.messages.is_empty();
        let json = is_registered.then(|| self.decoder.to_json(bytes, Some(&id.to_string()))).flatten();
        Some(json.and_then(|json| self.decoder.unwrapped(&json)).map_or(Value::Null, |key| key.row))
    }
}

/// The cells of a CSV file are all text. A column is taken for what it would be in JSON, unless one of its cells is not JSON.
fn type_cells(messages: &mut [Sampled]) {
    let typed = |cell: &Value| match cell.as_str()? {
        "" => Some(Value::Null),
        text => serde_json::from_str(text).ok().filter(|typed: &Value| !typed.is_string()),
    };
    let cells = messages.iter().filter_map(|message| message.row.as_ref()?.as_object()).flatten();
    let mut texts = HashSet::new();
    for (name, cell) in cells {
        if !texts.contains(name) && typed(cell).is_none() {
            texts.insert(name.clone());
        }
    }
    for (name, cell) in messages.iter_mut().filter_map(|message| message.row.as_mut()?.as_object_mut()).flatten() {
        if let Some(typed) = typed(cell).filter(|typed| typed.is_null() || !texts.contains(name)) {
            *cell = typed;
        }
    }
}
