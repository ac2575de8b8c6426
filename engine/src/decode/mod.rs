//! From the bytes of messages to Arrow columns, directed by a stream's declaration.
//!
//! Nothing is coerced or rounded, one bad message never affects another, and what is wrong comes out as findings.

mod columns;
mod findings;
mod json;
mod layout;
mod misfit;
mod number;
mod rows;
mod scalar;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod undeclared;

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use parking_lot::Mutex;

use crate::source::Payload;
use crate::{Limits, RawBatch, StreamSpec};
use columns::Size;
use layout::{Node, ROOT};
use rows::Rows;
use undeclared::UndeclaredNames;

/// Stands for a sensitive value.
const MASK: &str = "***";

/// The decoder of one stream, shared by all reader threads and by queries that show payloads.
pub(crate) struct Decoder {
    nodes: Vec<Node>,
    message_type: DataType,
    limits: Limits,
    undeclared: UndeclaredNames,
    /// One for each thread that has decoded at the same time as others.
    habits: Mutex<Vec<Habits>>,
}

/// What earlier batches have taught about the stream. It only changes the speed.
struct Habits {
    guesses: json::Guesses,
    sizes: Vec<Size>,
}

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
    pub fn new(stream: Arc<StreamSpec>, limits: &Limits) -> Result<Self, String> {
        let nodes = layout::lay_out(&stream)?;
        Ok(Self {
            message_type: nodes[ROOT].column.kind.arrow_type(),
            nodes,
            limits: limits.clone(),
            undeclared: UndeclaredNames::new(limits.unknown_fields),
            habits: Mutex::default(),
        })
    }

    pub fn decode(&self, raw: &RawBatch) -> Decoded {
        let habits = self.habits.lock().pop();
        let Habits { mut guesses, sizes } =
            habits.unwrap_or_else(|| Habits { guesses: json::Guesses::new(self.nodes.len()), sizes: Vec::new() });
        let mut rows = Rows::new(&self.nodes, &self.undeclared, raw.len(), raw.bytes.len(), &sizes);
        let (scratch, levels) = (&mut Vec::new(), self.limits.nesting_depth);
        let mut reader = json::Reader { rows: &mut rows, guesses: &mut guesses, scratch, levels, repeats: false };
        for (message, payload) in (0..).zip(&raw.payloads) {
            let read = match payload {
                Payload::At(range) if range.len() <= self.limits.message_bytes => {
                    let end = raw.bytes.len().min(range.end as usize + json::SLACK);
                    reader.message(&raw.bytes[range.start as usize..end], range.len())
                }
                Payload::At(range) => Err(self.too_large(range.len() as u64)),
                Payload::TooLarge(bytes) => Err(self.too_large(*bytes)),
                Payload::Tombstone => {
                    reader.rows.findings.no_row(message, "tombstone", "the message is a tombstone");
                    continue;
                }
            };
            match read {
                Ok(()) => reader.rows.commit(message),
                Err(explanation) => reader.rows.reject(message, &explanation),
            }
        }
        self.habits.lock().push(Habits { guesses, sizes: rows.sizes() });
        rows.finish(&self.message_type, None)
    }

    /// A payload as JSON text for people: masked, and cut to the limit.
    pub fn show(&self, payload: &[u8], _schema_id: Option<&str>) -> String {
        json::show(&self.nodes, payload, self.limits.nesting_depth, self.limits.payload_bytes)
    }

    fn too_large(&self, bytes: u64) -> String {
        format!("the message has {bytes} bytes, past the limit of {}", self.limits.message_bytes)
    }
}

/// Appends at most about `limit` bytes of text, with a mark if there was more. What is not UTF-8 is replaced, and
/// control characters are escaped, since the text may reach a terminal.
fn cut(text: &[u8], limit: usize, out: &mut String) {
    let mut end = text.len().min(limit);
    while end + 3 > limit && end > 0 && text.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    let kept = String::from_utf8_lossy(&text[..end]);
    if kept.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        out.push_str(&kept);
    } else {
        for letter in kept.chars() {
            if letter.is_control() { out.push_str(&format!("\\u{:04x}", u32::from(letter))) } else { out.push(letter) }
        }
    }
    if end < text.len() {
        out.push('…');
    }
}
