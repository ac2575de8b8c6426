//! The row in a message of which nothing is declared, whatever wrapper or envelope it comes in.

use serde_json::Value;

use super::Decoder;
use super::wrapper::PlainRoom;
use crate::format::json::extended;
use crate::rows::connect;
use crate::{Envelope, scan};

pub struct Unwrapped {
    /// With the decimals and times of Connect's schema as plain JSON has them. Null if a change event has no row.
    pub row: Value,
    /// The one of Debezium that it seems to have come in, if any.
    pub envelope: Envelope,
    /// Connect's schema of the row.
    pub schema: Option<Value>,
}

impl Decoder {
    /// `None` if the text is not JSON. The row is **not masked**.
    pub fn unwrapped(&self, json: &[u8]) -> Option<Unwrapped> {
        let mut room = PlainRoom::default();
        let object = scan::document(json, self.limits.nesting_depth).ok()?;
        let plain = self.wrappers.plain(self.context(), object, &mut room).ok()?;
        let mut row: Value = serde_json::from_slice(plain.json).ok()?;
        let mut schema: Option<Value> = plain.schema.and_then(|schema| serde_json::from_slice(schema).ok());
        if let Some(schema) = &schema {
            connect::make_plain(schema, &mut row);
        }
        let mut envelope = Envelope::None;
        if is_change_event(&row, plain.operation) {
            envelope = Envelope::Debezium;
            row = row.get_mut("after").map(Value::take).unwrap_or_default();
            schema =
                schema.and_then(|event| event["fields"].as_array()?.iter().find(|it| it["field"] == "after").cloned());
            // A document of MongoDB is the text of its JSON.
            if let Value::String(text) = &row {
                row = serde_json::from_slice(&extended::to_plain(text.as_bytes(), self.limits.nesting_depth)).ok()?;
            }
        } else if row.get("__deleted").is_some() || row.get("__op").is_some() {
            envelope = Envelope::DebeziumUnwrapped;
            if row["__deleted"] == "true" || row["__deleted"] == true || row["__op"] == "d" {
                row = Value::Null;
            }
        }
        Some(Unwrapped { row, envelope, schema })
    }
}

/// `operation` is that of the CloudEvent around it.
fn is_change_event(message: &Value, operation: Option<&[u8]>) -> bool {
    let operation = message["op"].as_str().map(str::as_bytes).or(operation);
    match operation {
        Some(b"c" | b"r" | b"u" | b"d") => message.get("after").is_some() || message.get("before").is_some(),
        Some(b"t") => message.get("source").is_some(),
        _ => false,
    }
}
