//! Messages as JSON values, for learning what a stream holds before anything is declared of it.

use std::sync::Arc;

use arrow::array::Array;
use serde_json::Value;
use stipule_decode::raw::{Origin, Payload};
use stipule_decode::{Decoder, Limits, Micros, RawBatch, StreamSpec, Undeclared};
use stipule_source::SourceError;

/// How much of a source is held, whatever the count that is asked for.
const SAMPLE_BYTES: usize = 64 << 20;

/// A message, **not masked**, or `None` if it cannot be decoded; and its Kafka timestamp.
pub type Sampled = (Option<Value>, Option<Micros>);

/// The messages that are no tombstones. Of `stream`, only what tells how to decode is used.
pub fn sample(batches: &[RawBatch], stream: StreamSpec, limits: &Limits) -> Result<Vec<Sampled>, SourceError> {
    let decoder = Decoder::new(Arc::new(StreamSpec { undeclared: Undeclared::Ignore, ..stream }), limits)
        .map_err(|error| SourceError(error.to_string()))?;
    let mut sampled = Vec::new();
    let mut bytes = 0;
    for raw in batches.iter().filter(|raw| !raw.earlier) {
        let decoded = decoder.decode(raw).map_err(|error| SourceError(error.to_string()))?;
        if let Some(finding) = decoded.findings.kinds.iter().position(|kind| kind == Some("unreadable")) {
            return Err(SourceError(decoded.findings.explanations.value(finding).to_owned()));
        }
        let ids = decoded.schema_ids;
        for index in (0..raw.len()).filter(|index| !matches!(raw.payloads[*index], Payload::Tombstone)) {
            let id = ids.as_ref().filter(|ids| ids.is_valid(index)).map(|ids| ids.value(index));
            let json = raw.payload(index).and_then(|payload| decoder.to_json(payload, id)).unwrap_or_default();
            let mut message = decoder.unwrapped(&json).filter(Value::is_object);
            if let Some(row) = &mut message
                && matches!(raw.origin, Origin::Cells(_))
            {
                type_cells(row);
            }
            let timestamps = raw.kafka.as_ref().map(|kafka| &kafka.timestamps).filter(|times| times.is_valid(index));
            sampled.push((message, timestamps.map(|times| times.value(index))));
            bytes += json.len();
            if bytes >= SAMPLE_BYTES {
                return Ok(sampled);
            }
        }
    }
    Ok(sampled)
}

/// The cells of a CSV file are all text, and are taken for what they would be in JSON.
fn type_cells(row: &mut Value) {
    for cell in row.as_object_mut().into_iter().flat_map(|row| row.values_mut()) {
        let typed = cell
            .as_str()
            .and_then(|text| if text.is_empty() { Some(Value::Null) } else { serde_json::from_str(text).ok() });
        if let Some(typed) = typed.filter(|typed| !typed.is_string()) {
            *cell = typed;
        }
    }
}
