//! What is around a message's own bytes: the id of its schema, in the payload or a header, and which message of a
//! `.proto` file it is.

use std::fmt::Write;
use std::io::Read;

use arrow::array::Array;

use crate::RawBatch;
use crate::format::Refusal;
use crate::format::binary::Cursor;
use crate::schema::protobuf;
use crate::schema::registry::{Framing, SchemaId};

/// How a Protobuf message says which of its file's it is.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    /// At the start of its body.
    Leading(Framing),
    /// By these indexes, from a header.
    Indexes(&'a [u8]),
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

    /// The last header that names the schema of the message's `part`, which is `key` or `value`.
    #[inline]
    pub fn in_headers(
        raw: &'a RawBatch,
        message: usize,
        part: &[u8],
        body: &'a [u8],
    ) -> Option<Result<Self, DamagedHeader>> {
        let kafka = raw.kafka.as_ref()?;
        (kafka.header_ends[message] as usize..kafka.header_ends[message + 1] as usize).rev().find_map(|header| {
            let name = kafka.header_names.value(header);
            let value = kafka.header_values.value(header);
            let kind = name.strip_prefix(b"__").or(name.strip_prefix(b"apicurio."))?.strip_prefix(part)?;
            let number =
                || matches!(value.len(), 4 | 8).then(|| value.iter().fold(0, |id, &byte| id << 8 | u64::from(byte)));
            let frame = |id| Self { id, choice: Choice::Unstated, body, packed: false };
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

    /// Ends the text of `_schema_id` with a `#` and, in hex, the indexes that only a header holds, so that the text
    /// and the payload are enough to read the message again.
    pub fn write_indexes(&self, out: &mut impl Write) {
        if let Choice::Indexes(indexes @ [1..=255, ..]) = self.choice {
            let indexes = &indexes[..indexes.len().min(64)];
            let digits = &mut [0; 128][..2 * indexes.len()];
            let _ = hex::encode_to_slice(indexes, digits);
            let _ = write!(out, "#{}", String::from_utf8_lossy(digits));
        }
    }

    /// The frame of a message whose headers are gone. `indexes` is room for those in the text.
    pub fn from_text(text: &str, payload: &'a [u8], framing: Framing, indexes: &'a mut Vec<u8>) -> Option<Self> {
        if let Some(frame) = Self::in_payload(payload, framing).filter(|frame| frame.id.to_string() == text) {
            return Some(frame);
        }
        let (id, digits) = text.split_once('#').unwrap_or((text, "00"));
        *indexes = hex::decode(digits).ok()?;
        let id = match id.strip_prefix("global:") {
            Some(number) => SchemaId::Global(number.parse().ok()?),
            None if id.contains('-') => SchemaId::Uuid(hex::FromHex::from_hex(id.replace('-', "")).ok()?),
            None => SchemaId::Number(id.parse().ok()?),
        };
        let by_indexes = framing == Framing::Confluent;
        Some(Self {
            id,
            choice: if by_indexes { Choice::Indexes(indexes) } else { Choice::Unstated },
            body: payload,
            packed: false,
        })
    }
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
        Choice::Unstated => {
            expects.and_then(|name| schema.by_name(name.as_bytes())).or_else(|| schema.by_indexes([].into_iter()))
        }
        Choice::Leading(Framing::Confluent) => by_indexes(&mut cursor),
        Choice::Leading(Framing::Glue) => schema.by_rank(cursor.varint().ok()?.try_into().ok()?),
        // A message of its own, with its length before it, whose first field is the name.
        Choice::Leading(Framing::Apicurio2 | Framing::Apicurio3) => {
            let length = cursor.varint().ok()?;
            let mut reference = Cursor(cursor.take(length).ok()?.strip_prefix(b"\x0a")?);
            let length = reference.varint().ok()?;
            schema.by_name(reference.take(length).ok()?)
        }
    };
    Some((message?, cursor.0))
}
