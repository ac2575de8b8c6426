//! Makes plain JSON of a message: takes off what a CloudEvent and Kafka Connect put around it, and rewrites the JSON
//! forms of Avro and Protobuf.

use crate::format::avro::json_form as avro_form;
use crate::format::binary::{Fault, JsonWriter, utf8};
use crate::format::protobuf::json_form as protobuf_form;
use crate::format::{Refusal, json};
use crate::rows::layout::{LayoutNode, ROOT};
use crate::schema::registry::Writer;
use crate::value::scalar::{WireScalar, from_base64};
use crate::{ColumnType, Envelope, Limits, RawBatch, ValueEncoding, scan};

/// The fields of a CloudEvent, but for its extensions.
const EVENT_FIELDS: [&str; 10] =
    ["id", "source", "specversion", "type", "datacontenttype", "dataschema", "subject", "time", "data", "data_base64"];
/// How many times the limit on the size of a message it may take once it is rewritten.
const EXPANSION: usize = 16;

/// What it takes to read the JSON form of the stream's own schema.
enum JsonForm {
    Avro(avro_form::Reading),
    Protobuf(protobuf_form::FieldPlaces),
}

/// What a stream makes of wrappers. One stays on if the stream's fields are those of the wrapper.
pub(super) struct Wrappers {
    json_form: Option<JsonForm>,
    /// Its fields may be those of the message itself. Under Debezium's own envelope they never are.
    is_about_message: bool,
    /// It declares `specversion`, so it wants the attributes that an event in binary mode has in its headers.
    pub wants_attributes: bool,
}

/// The stream that a message is of.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub nodes: &'a [LayoutNode],
    pub own_schema: Option<&'a (Writer, usize)>,
    pub limits: &'a Limits,
}

/// Holds what [`Plain`] borrows.
#[derive(Default)]
pub(super) struct PlainRoom {
    data: Vec<u8>,
    rewritten: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Plain<'b> {
    /// A checked value.
    pub json: &'b [u8],
    /// Kafka Connect's, as JSON.
    pub schema: Option<&'b [u8]>,
    /// What Debezium's change event does, if that is in an attribute of the CloudEvent around it.
    pub operation: Option<&'b [u8]>,
    /// It was in the JSON form of a format with types of its own.
    pub is_transcoded: bool,
}

/// The members by which the wrappers are known.
#[derive(Default)]
struct Outline<'b> {
    members: usize,
    schema: Option<&'b [u8]>,
    payload: Option<&'b [u8]>,
    /// How many of the attributes that every CloudEvent has.
    attributes: usize,
    data: Option<&'b [u8]>,
    data_base64: Option<&'b [u8]>,
    operation: Option<&'b [u8]>,
}

impl<'b> Outline<'b> {
    fn of(json: &'b [u8]) -> Self {
        let mut outline = Self::default();
        for (key, value) in scan::parts(json, 0) {
            let value = &json[value];
            outline.members += 1;
            match (key, value) {
                (b"\"schema\"", _) => outline.schema = Some(value),
                (b"\"payload\"", _) => outline.payload = Some(value),
                (b"\"specversion\"" | b"\"id\"" | b"\"source\"" | b"\"type\"", [b'"', ..]) => outline.attributes += 1,
                (b"\"data\"", _) => outline.data = Some(value).filter(|value| *value != b"null"),
                (b"\"data_base64\"", [b'"', ..]) => outline.data_base64 = Some(value),
                (b"\"iodebeziumop\"", [b'"', operation @ .., b'"']) => outline.operation = Some(operation),
                _ => {}
            }
        }
        outline
    }

    fn is_event(&self) -> bool {
        self.attributes == 4
    }

    /// The schema and the payload, if it has just those.
    fn connect(&self) -> Option<(&'b [u8], &'b [u8])> {
        let schema = self.schema.filter(|schema| matches!(schema, [b'{' | b'n', ..]));
        schema.zip(self.payload).filter(|_| self.members == 2)
    }
}

impl Wrappers {
    pub fn new(nodes: &[LayoutNode], envelope: Envelope, own_schema: Option<&(Writer, usize)>) -> Self {
        let is_about_message = envelope != Envelope::Debezium;
        Self {
            json_form: own_schema.and_then(|(writer, _)| match writer {
                Writer::Avro(schema) => {
                    let has_quoted_numbers = nodes.iter().any(|node| node.column.encoding == ValueEncoding::String);
                    Some(JsonForm::Avro(avro_form::Reading::new(schema, has_quoted_numbers || envelope.is_debezium())))
                }
                Writer::Protobuf(schema) => Some(JsonForm::Protobuf(protobuf_form::FieldPlaces::new(schema))),
                Writer::Json => None,
            }),
            is_about_message,
            wants_attributes: is_about_message && nodes[ROOT].child(b"specversion").is_some(),
        }
    }

    /// `data` is what the event holds, if that is an object.
    fn keeps_event(&self, nodes: &[LayoutNode], event: &[u8], data: Option<&[u8]>) -> bool {
        let root = &nodes[ROOT];
        if !self.is_about_message {
            return false;
        } else if self.wants_attributes || has_column(root, event, &EVENT_FIELDS) {
            return true;
        }
        let declares = |name: &str| root.child(name.as_bytes()).is_some();
        if declares("data") || declares("data_base64") {
            return !data.is_some_and(|data| has_column(root, data, &EVENT_FIELDS));
        }
        let is_attribute = |column: &usize| EVENT_FIELDS.contains(&nodes[*column].column.name.as_str());
        declares("type") && root.children.iter().all(is_attribute)
    }

    /// A table may have a column of the wrapper's name, as an outbox does.
    fn keeps_connect(&self, root: &LayoutNode, schema: &[u8], payload: &[u8]) -> bool {
        let is_of_wrapper = |name: &str| root.child(name.as_bytes()).is_some() && !lists(schema, name);
        self.is_about_message
            && root.child(b"payload").is_some()
            && (is_of_wrapper("payload") || is_of_wrapper("schema"))
            && !has_column(root, payload, &["schema", "payload"])
    }

    /// Whether plain JSON is a change event of Debezium that has none of the fields which the stream requires.
    pub fn lacks_envelope(&self, root: &LayoutNode, json: &[u8]) -> bool {
        self.is_about_message && !root.required.is_empty() && is_change_event(json) && !has_column(root, json, &[])
    }

    /// Whether JSON that fits the columns can still mean something else, so that each message has to be looked at.
    pub fn always_rewrites(&self) -> bool {
        matches!(self.json_form, Some(JsonForm::Protobuf(_)))
    }

    /// `object` has been checked.
    pub fn plain<'b>(&self, context: Context, object: &'b [u8], room: &'b mut PlainRoom) -> Result<Plain<'b>, Refusal> {
        let mut plain = Plain { json: object, ..Plain::default() };
        let mut outline = Outline::of(object);
        let root = &context.nodes[ROOT];
        if outline.is_event() {
            let data = data_of(&outline, context, &mut room.data);
            if !self.keeps_event(context.nodes, object, data.as_ref().ok().copied()) {
                plain.operation = outline.operation;
                plain.json = data?;
                outline = Outline::of(plain.json);
            }
        }
        if let Some((schema, payload)) =
            outline.connect().filter(|(schema, payload)| !self.keeps_connect(root, schema, payload))
        {
            plain.schema = Some(schema).filter(|schema| schema.starts_with(b"{"));
            plain.json = payload;
        }
        if plain.schema.is_none() && plain.json.starts_with(b"{") && self.json_form.is_some() {
            let mut out = JsonWriter::new(Some(context.limits.message_bytes.saturating_mul(EXPANSION)));
            plain.is_transcoded = self
                .rewrite(context, plain.json, &mut out)
                .map_err(|fault| Refusal::Bad(format!("the message {fault}")))?;
            room.rewritten = out.text;
            plain.json = &room.rewritten;
        }
        Ok(plain)
    }

    /// Says whether it was in the form of the stream's own schema.
    fn rewrite(&self, context: Context, json: &[u8], out: &mut JsonWriter) -> Result<bool, Fault> {
        match (&self.json_form, context.own_schema) {
            (Some(JsonForm::Avro(reading)), Some((Writer::Avro(schema), _))) => {
                avro_form::write_plain(schema, reading, json, out)
            }
            (Some(JsonForm::Protobuf(places)), Some((Writer::Protobuf(schema), message))) => {
                let rewriter = protobuf_form::Rewriter { schema, places, nodes: context.nodes };
                rewriter.write_plain(*message, json, out).map(|()| true)
            }
            _ => out.json(json).map(|()| false),
        }
    }
}

/// A checked Kafka key without Connect's wrapper.
pub(super) fn plain_key(json: &[u8]) -> Plain<'_> {
    let (schema, json) = Outline::of(json).connect().unwrap_or((b"", json));
    Plain { json, schema: Some(schema).filter(|schema| schema.starts_with(b"{")), ..Plain::default() }
}

/// Whether a checked value is a CloudEvent in structured mode.
pub(super) fn is_event(json: &[u8]) -> bool {
    scan::members(json, ["specversion"])[0].is_some()
}

/// Whether a checked value is an object that has a declared field other than these.
fn has_column(root: &LayoutNode, json: &[u8], others: &[&str]) -> bool {
    let is_column = |name: &[u8]| root.child(name).is_some() && others.iter().all(|other| other.as_bytes() != name);
    json.starts_with(b"{") && scan::parts(json, 0).any(|(key, _)| is_column(&scan::text(key)))
}

/// Whether Connect's schema has a field of this name.
fn lists(schema: &[u8], name: &str) -> bool {
    let [Some(fields)] = scan::members(schema, ["fields"]) else { return false };
    let is_it = |field: &[u8]| matches!(scan::members(field, ["field"]), [Some([b'"', own @ .., b'"'])] if own == name.as_bytes());
    scan::parts(fields, 0).any(|(_, field)| is_it(&fields[field]))
}

fn is_change_event(json: &[u8]) -> bool {
    matches!(scan::members(json, ["after", "op"]), [Some(_), Some([b'"', _, b'"'])])
}

/// The data of a CloudEvent, as a checked value.
fn data_of<'b>(event: &Outline<'b>, context: Context, room: &'b mut Vec<u8>) -> Result<&'b [u8], Refusal> {
    room.clear();
    match (event.data, event.data_base64) {
        (Some(text @ [b'"', ..]), _) => room.extend_from_slice(&scan::text(text)),
        (Some(data @ [b'{', ..]), _) => return Ok(data),
        (Some(other), _) => room.extend_from_slice(other),
        (None, Some(text)) => from_base64(&scan::text(text), room)
            .map_err(|_| Refusal::Bad("the `data_base64` of the CloudEvent is not base64".to_owned()))?,
        (None, None) => return Ok(b"{}"),
    }
    json::object_of(room, context.limits.nesting_depth, context.nodes[ROOT].masked).map_err(|refusal| match refusal {
        Refusal::Bad(cause) => Refusal::Bad(cause.replacen("the message", "the data of the CloudEvent", 1)),
        other => other,
    })
}

/// A CloudEvent in binary mode as one in structured mode, if the message is one. `data` is its checked payload.
pub(super) fn with_attributes(nodes: &[LayoutNode], raw: &RawBatch, message: usize, data: &[u8]) -> Option<Vec<u8>> {
    if !raw.headers(message).any(|(name, _)| name == b"ce_specversion") || is_event(data) {
        return None;
    }
    let mut out = JsonWriter::new(Some(usize::MAX));
    out.raw("{").ok()?;
    for (name, value) in raw.headers(message) {
        let name = if name == b"content-type" { Some(&b"datacontenttype"[..]) } else { name.strip_prefix(b"ce_") };
        let (Some(Ok(name)), Some(Ok(value))) = (name.map(utf8), value.map(utf8)) else { continue };
        out.part(Some(name)).ok()?;
        // A header is text, also for an attribute that is an integer or a boolean.
        let kind = nodes[ROOT].child(name).map(|node| &nodes[node].column.kind);
        match (kind, scan::document(value, 0)) {
            (
                Some(ColumnType::Int | ColumnType::Bigint | ColumnType::Decimal { .. } | ColumnType::Boolean),
                Ok(value),
            ) => out.json(value),
            _ => out.scalar(WireScalar::Text(value)),
        }
        .ok()?;
    }
    out.part(Some(b"data")).ok()?;
    out.json(data).ok()?;
    out.raw("}").ok()?;
    Some(out.text)
}
