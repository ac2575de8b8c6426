//! From the bytes of messages to Arrow columns, directed by a stream's declaration.
//!
//! Nothing is coerced or rounded, one bad message never affects another, and what is wrong comes out as findings.

mod batch;
pub mod format;
mod frame;
pub mod limits;
pub mod raw;
pub mod record;
pub mod stream;
pub mod text;
pub mod value;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use parking_lot::Mutex;

use batch::columns::Size;
pub use batch::envelope::TableChanges;
use batch::layout::{Node, ROOT};
use batch::rows::RowWriter;
use batch::undeclared::UndeclaredNames;
use batch::{Batch, envelope, layout};
use format::binary::JsonWriter;
use format::{avro, csv, json, protobuf};
use frame::framing::Frame;
use frame::opener::{Body, Opener, Scratch};
use frame::registry::Writer;
pub use frame::registry::{Framing, RegisteredSchema, Registry, SchemaId, Schemas};
pub use limits::{Limits, STACK_BYTES};
use raw::Origin;
pub use raw::RawBatch;
pub use stream::{
    Column, ColumnType, Envelope, NullMeans, Privacy, StreamSpec, Undeclared, ValueEncoding, WireFormat, WriterSchema,
};

/// Microseconds since 1970 in UTC, or a length of time in microseconds.
pub type Micros = i64;

/// Stands for a sensitive value.
pub const MASK: &str = "***";

/// The decoder of one stream, shared by all reader threads and by queries that show payloads.
pub struct Decoder {
    pub stream: Arc<StreamSpec>,
    nodes: Vec<Node>,
    /// The nodes of the stream's key.
    key: Vec<usize>,
    /// The stream's writer schema, and for Protobuf which of its messages.
    own_schema: Option<(Writer, usize)>,
    /// The schemas of the files that have been read, by the header of their records.
    file_schemas: Mutex<HashMap<[u8; 10], Arc<avro::Schema>>>,
    message_type: DataType,
    pub limits: Limits,
    undeclared: UndeclaredNames,
    /// One for each thread that has decoded at the same time as others.
    hints: Mutex<Vec<SpeedHints>>,
}

/// What earlier batches have taught about the stream. It only changes the speed.
struct SpeedHints {
    guesses: json::Guesses,
    sizes: Vec<Size>,
}

/// What one raw batch holds.
pub struct Decoded {
    /// One for each declared column, of its `arrow_type`. Under a NULL struct every child is NULL.
    pub columns: Vec<ArrayRef>,
    /// For each row, the index of its message in the raw batch, ascending.
    pub messages: Vec<u32>,
    /// For each message of the raw batch, the id of the schema that it names, if any message names one.
    pub schema_ids: Option<StringArray>,
    pub findings: Findings,
    /// Under an envelope, what the messages do to the table.
    pub changes: Option<TableChanges>,
}

/// What the decoder found beside the rows, by ascending message, with at most one finding for a message, kind and
/// field. A message that has no row has exactly one. No text in them quotes a sensitive value.
pub struct Findings {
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
        let column = |path: &Vec<String>| {
            let found = path
                .iter()
                .try_fold(ROOT, |node, name| nodes[node].child(name.as_bytes()).filter(|_| !name.is_empty()));
            found.ok_or_else(|| format!("the key {} is not a column", path.join(".")))
        };
        let own_schema = stream.writer_schema.as_ref().map(|schema| match schema {
            WriterSchema::Avro(text) => avro::Schema::parse(text, &BTreeMap::new())
                .map(|schema| (Writer::Avro(schema), 0))
                .map_err(|error| error.to_string()),
            WriterSchema::Protobuf { descriptors, message } => protobuf::Schema::from_descriptors(descriptors, message)
                .map(|(schema, place)| (Writer::Protobuf(schema), place)),
        });
        Ok(Self {
            key: stream.key.iter().map(column).collect::<Result<_, _>>()?,
            own_schema: own_schema.transpose().map_err(|cause| format!("the schema cannot be read: {cause}"))?,
            file_schemas: Mutex::default(),
            message_type: nodes[ROOT].column.kind.arrow_type(),
            nodes,
            limits: limits.clone(),
            undeclared: UndeclaredNames::new(limits.unknown_fields),
            hints: Mutex::default(),
            stream,
        })
    }

    /// A batch of a topic fails only if the schema registry gives no answer, and is then to be tried again.
    pub fn decode(&self, raw: &RawBatch) -> Result<Decoded, String> {
        match &raw.origin {
            Origin::Avro(schema) => {
                drop(self.file_schemas.lock().insert(schema.single_object_header(), schema.clone()))
            }
            Origin::Cells(headings) => csv::check_headings(&self.nodes, headings, &self.stream.name)?,
            Origin::Messages => {}
        }
        let hints = self.hints.lock().pop();
        let SpeedHints { mut guesses, sizes } =
            hints.unwrap_or_else(|| SpeedHints { guesses: json::Guesses::new(self.nodes.len()), sizes: Vec::new() });
        let mut rows = RowWriter::new(self, raw.len(), raw.bytes.len(), &sizes);
        let scratch = &mut Vec::new();
        let levels = self.limits.nesting_depth;
        let reader = json::Reader { rows: &mut rows, guesses: &mut guesses, scratch, levels, repeats: false };
        let mut batch = Batch::new(self, raw, reader);
        batch.decode()?;
        let schema_ids = batch.schema_ids();
        let changes = batch.table.map(envelope::TableChangesBuilder::finish);
        self.hints.lock().push(SpeedHints { guesses, sizes: rows.sizes() });
        Ok(Decoded { schema_ids, changes, ..rows.finish(self) })
    }

    /// A payload as JSON text for people: masked, and cut to the limit. `schema_id` is what decoding gave for it.
    pub fn show(&self, payload: &[u8], schema_id: Option<&str>) -> String {
        match self.to_json(payload, schema_id) {
            Some(json) => json::show(&self.nodes, &json, self.stream.envelope, &self.limits),
            None if self.nodes[ROOT].masked => MASK.to_owned(),
            None => json::show(&self.nodes, payload, self.stream.envelope, &self.limits),
        }
    }

    /// A payload without its framing, and as JSON if it is binary. It is **not masked**, and JSON is not checked.
    pub fn to_json(&self, payload: &[u8], schema_id: Option<&str>) -> Option<Vec<u8>> {
        let mut opener = Opener::new(self);
        let mut room = Scratch::default();
        let mut indexes = Vec::new();
        let of_file = payload
            .split_first_chunk()
            .and_then(|(header, rest)| Some((self.file_schemas.lock().get(header)?.clone(), rest)));
        let body = match (&of_file, schema_id) {
            (Some((schema, rest)), None) => Body::Avro(schema.message(rest)),
            (None, None) if json::opens_object(payload) && json::document(payload, usize::MAX).is_ok() => {
                Body::Json(payload)
            }
            (None, None) => opener.bare(payload).ok()?,
            (_, Some(id)) => {
                let frame = Frame::from_text(id, payload, opener.framing(), &mut indexes)?;
                opener.open(payload, Some(frame), &mut room, &mut String::new()).ok()?
            }
        };
        if let Body::Json(bytes) = body {
            return Some(bytes.to_vec());
        }
        let mut out = JsonWriter::new(Some(self.limits.message_bytes));
        body.write(self.limits.nesting_depth, &mut out).ok().map(|()| out.text)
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
