//! What is around a message's own bytes: the id of its schema, in the payload or a header, and which message of a
//! `.proto` file it is.

use std::fmt::Write;
use std::io::Read;

use arrow::array::Array;

use crate::RawBatch;
use crate::format::Refusal;
use crate::format::binary::Cursor;
use crate::raw::bytes_at;
use crate::schema::protobuf;
use crate::schema::registry::{Framing, MessagePart, SchemaId};

/// A longer name in a header is not taken for that of a message.
const MAX_NAME_BYTES: usize = 256;

/// How a Protobuf message says which of its file's it is.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    /// At the start of its body.
    Leading(Framing),
    /// By these indexes, from a header.
    Indexes(&'a [u8]),
    /// By this name, from Apicurio's header. Some versions of its serializer also put the name before the body.
    Named(&'a str),
    Unstated,
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub id: SchemaId,
    pub choice: Choice<'a>,
    pub body: &'a [u8],
    /// The body is compressed with zlib.
    pub packed: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the header that names the message's schema is damaged")]
pub(crate) struct DamagedHeader;

impl<'a> Frame<'a> {
    pub fn in_payload(payload: &'a [u8], framing: Framing) -> Option<Self> {
        let mut cursor = Cursor(payload.get(1..)?);
        let (id, packed, framing) = match (payload, framing) {
            ([3, 0 | 5, ..], _) => {
                (cursor.take(1).and(cursor.array()).map(|id| SchemaId::Uuid(*id)), payload[1] == 5, Framing::Glue)
            }
            (_, Framing::Glue) | ([1..=255, ..], _) => return None,
            (_, Framing::Apicurio2) => {
                (cursor.array().map(|id| SchemaId::Global(u64::from_be_bytes(*id))), false, framing)
            }
            _ => (cursor.array().map(|id| SchemaId::Number(u32::from_be_bytes(*id).into())), false, framing),
        };
        Some(Self { id: id.ok()?, choice: Choice::Leading(framing), body: cursor.0, packed })
    }

    /// The last header that names the schema of the message's `part`.
    #[inline]
    pub fn in_headers(
        raw: &'a RawBatch,
        message: usize,
        part: MessagePart,
        body: &'a [u8],
    ) -> Option<Result<Self, DamagedHeader>> {
        let kafka = raw.kafka.as_ref()?;
        (kafka.header_ends[message] as usize..kafka.header_ends[message + 1] as usize).rev().find_map(|header| {
            let name = kafka.header_names.value(header);
            let value = kafka.header_values.value(header);
            let kind =
                name.strip_prefix(b"__").or(name.strip_prefix(b"apicurio."))?.strip_prefix(part.name().as_bytes())?;
            let number =
                || matches!(value.len(), 4 | 8).then(|| value.iter().fold(0, |id, &byte| id << 8 | u64::from(byte)));
            let frame = |id| Self { id, choice: apicurio_choice(raw, message, part), body, packed: false };
            let found = match kind {
                _ if kafka.header_values.is_null(header) => return None,
                b"_schema_id" => Self::in_confluent_header(value, body),
                b".contentId" => number().map(SchemaId::Number).map(frame),
                b".globalId" => number().map(SchemaId::Global).map(frame),
                _ => return None,
            };
            Some(found.ok_or(DamagedHeader))
        })
    }

    fn in_confluent_header(header: &'a [u8], body: &'a [u8]) -> Option<Self> {
        let (id, indexes) = match header.split_first()? {
            (0, rest) => {
                rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id).into()), rest))?
            }
            (1, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Uuid(*id), rest))?,
            _ => return None,
        };
        Some(Self {
            id,
            choice: if indexes.is_empty() { Choice::Unstated } else { Choice::Indexes(indexes) },
            body,
            packed: false,
        })
    }

    /// Ends the text of `_schema_id` with what only a header holds, so that the text and the payload are enough to read
    /// the message again: a `#` and the indexes in hex, or an `@` and the name.
    pub fn write_choice(&self, out: &mut impl Write) {
        if let Choice::Named(name) = self.choice {
            let _ = write!(out, "@{name}");
        }
        if let Choice::Indexes(indexes @ [1..=255, ..]) = self.choice {
            let indexes = &indexes[..indexes.len().min(64)];
            let digits = &mut [0; 128][..2 * indexes.len()];
            let _ = hex::encode_to_slice(indexes, digits);
            let _ = write!(out, "#{}", String::from_utf8_lossy(digits));
        }
    }

    /// The frame of a message whose headers are gone. `indexes` is room for those in the text.
    pub fn from_text(text: &'a str, payload: &'a [u8], framing: Framing, indexes: &'a mut Vec<u8>) -> Option<Self> {
        if let Some(frame) = Self::in_payload(payload, framing).filter(|frame| frame.id.to_string() == text) {
            return Some(frame);
        }
        let (text, name) = text.split_once('@').map_or((text, None), |(id, name)| (id, Some(name)));
        let (id, digits) = text.split_once('#').unwrap_or((text, "00"));
        *indexes = hex::decode(digits).ok()?;
        let id = match id.strip_prefix("global:") {
            Some(number) => SchemaId::Global(number.parse().ok()?),
            None if id.contains('-') => SchemaId::Uuid(hex::FromHex::from_hex(id.replace('-', "")).ok()?),
            None => SchemaId::Number(id.parse().ok()?),
        };
        let choice = match name {
            Some(name) => Choice::Named(name),
            None if framing == Framing::Confluent => Choice::Indexes(indexes),
            None => Choice::Unstated,
        };
        Some(Self { id, choice, body: payload, packed: false })
    }
}

fn apicurio_choice(raw: &RawBatch, message: usize, part: MessagePart) -> Choice<'_> {
    let wanted: &[u8] = match part {
        MessagePart::Key => b"apicurio.protobuf.type.key",
        MessagePart::Value => b"apicurio.protobuf.type",
    };
    let value = raw.headers(message).filter(|(name, _)| *name == wanted).last().and_then(|(_, value)| value);
    let name = value.filter(|name| name.len() <= MAX_NAME_BYTES).and_then(|name| str::from_utf8(name).ok());
    name.map_or(Choice::Unstated, Choice::Named)
}

/// The id that a part of a message of a topic seems to name. Bytes with no frame can look like one.
pub fn named_schema(raw: &RawBatch, message: usize, part: MessagePart, framing: Framing) -> Option<SchemaId> {
    let bytes = match part {
        MessagePart::Key => bytes_at(&raw.kafka.as_ref()?.keys, message)?,
        MessagePart::Value => raw.payload(message)?,
    };
    let frame =
        Frame::in_headers(raw, message, part, bytes).map_or_else(|| Frame::in_payload(bytes, framing), Result::ok);
    Some(frame?.id)
}

/// Takes off zlib.
pub(crate) fn unpack(body: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<(), Refusal> {
    out.clear();
    match flate2::bufread::ZlibDecoder::new(body).take(limit as u64 + 1).read_to_end(out) {
        Ok(length) if length <= limit => Ok(()),
        Ok(_) => Err(Refusal::Bad(format!("the message unpacks to more than the limit of {limit} bytes"))),
        Err(_) => Err(Refusal::Bad("the message's compression is damaged".to_owned())),
    }
}

/// Which message of its file a Protobuf body is, and what is left of the body. If nothing says, it is the one that
/// the stream `expects` by name, or else the first.
pub(crate) fn choose<'a>(
    schema: &protobuf::Schema,
    choice: Choice,
    body: &'a [u8],
    expects: Option<&str>,
) -> Option<(usize, &'a [u8])> {
    let mut cursor = Cursor(body);
    let by_indexes = |cursor: &mut Cursor| {
        let count = usize::try_from(cursor.zigzag().ok()?).ok()?;
        let mut index = || cursor.zigzag().ok().and_then(|index| usize::try_from(index).ok());
        schema.by_indexes((0..count).map(|_| index().unwrap_or(usize::MAX)))
    };
    let message = match choice {
        Choice::Indexes(indexes) => by_indexes(&mut Cursor(indexes)),
        Choice::Named(_) | Choice::Unstated if let Some(chosen) = after_name(schema, body) => return Some(chosen),
        Choice::Named(name) => schema.by_name(name.as_bytes()),
        Choice::Unstated => {
            expects.and_then(|name| schema.by_name(name.as_bytes())).or_else(|| schema.by_indexes([].into_iter()))
        }
        Choice::Leading(Framing::Confluent) => by_indexes(&mut cursor),
        Choice::Leading(Framing::Glue) => schema.by_rank(cursor.varint().ok()?.try_into().ok()?),
        Choice::Leading(Framing::Apicurio2 | Framing::Apicurio3) => return after_name(schema, body),
    };
    Some((message?, cursor.0))
}

/// Takes off Apicurio's `Ref`: a message of its own, with its length before it, whose one field names the message.
fn after_name<'a>(schema: &protobuf::Schema, body: &'a [u8]) -> Option<(usize, &'a [u8])> {
    let mut cursor = Cursor(body);
    let length = cursor.varint().ok()?;
    let mut reference = Cursor(cursor.take(length).ok()?.strip_prefix(b"\x0a")?);
    let length = reference.varint().ok()?;
    let name = reference.take(length).ok().filter(|_| reference.0.is_empty())?;
    Some((schema.by_name(name)?, cursor.0))
}
