//! Finds out what format a message is in, and with which schema it was written.

use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;

use super::framing::{self, Frame};
use crate::format::binary::{Fault, JsonWriter};
use crate::format::{Refusal, avro, protobuf};
use crate::schema::registry::{Framing, LookupError, MessagePart, SchemaId, SchemaKey, SchemaLookup, Writer};
use crate::{Limits, StreamSpec, WireFormat, WriterSchema, scan};

/// Registries count their ids up from 1, and Confluent Cloud from 100,001.
const LIKELY_IDS: std::ops::Range<u64> = 1..1 << 24;

/// A message without its framing.
#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Json(&'a [u8]),
    /// A row of a CSV file.
    Cells(&'a [u8]),
    Avro(avro::Unread<'a>),
    Protobuf(protobuf::Unread<'a>),
}

impl Body<'_> {
    pub fn format(self) -> WireFormat {
        match self {
            Self::Json(_) | Self::Cells(_) => WireFormat::Json,
            Self::Avro(_) => WireFormat::Avro,
            Self::Protobuf(_) => WireFormat::Protobuf,
        }
    }

    /// Checks a binary message, and writes it as JSON.
    pub fn write(self, levels: usize, out: &mut JsonWriter) -> Result<(), Fault> {
        match self {
            Self::Json(_) | Self::Cells(_) => Ok(()),
            Self::Avro(message) => message.write(levels, out),
            Self::Protobuf(message) => message.write(levels, out),
        }
    }

    pub fn explain(self, fault: Fault) -> Refusal {
        Refusal::Bad(format!("the message is not {} of its schema: it {fault}", name(self.format())))
    }
}

fn name(format: WireFormat) -> &'static str {
    match format {
        WireFormat::Json => "JSON",
        WireFormat::Avro => "Avro",
        WireFormat::Protobuf => "Protobuf",
    }
}

/// A schema that a message has named.
pub(crate) struct NamedSchema {
    id: SchemaId,
    text: String,
    answer: SchemaLookup,
}

/// Opens the messages of a batch.
pub(crate) struct Opener<'a> {
    stream: &'a StreamSpec,
    /// The stream's writer schema, and for Protobuf which of its messages.
    own_schema: Option<&'a (Writer, usize)>,
    limits: &'a Limits,
    /// Holds each schema until the batch ends.
    named: HashMap<(SchemaId, MessagePart), Rc<NamedSchema>>,
}

/// Holds what an opened message borrows.
#[derive(Default)]
pub(crate) struct Scratch {
    named: Option<Rc<NamedSchema>>,
    unpacked: Vec<u8>,
}

impl<'a> Opener<'a> {
    pub fn new(stream: &'a StreamSpec, own_schema: Option<&'a (Writer, usize)>, limits: &'a Limits) -> Self {
        Self { stream, own_schema, limits, named: HashMap::default() }
    }

    pub fn framing(&self) -> Framing {
        self.stream.schemas.as_ref().map_or(Framing::Confluent, |schemas| schemas.framing())
    }

    /// `header` is the frame that the message's headers give it. The id of its schema is written to `id`.
    pub fn open<'b>(
        &mut self,
        payload: &'b [u8],
        header: Option<Frame<'b>>,
        room: &'b mut Scratch,
        id: &mut impl Write,
    ) -> Result<Body<'b>, Refusal>
    where
        'a: 'b,
    {
        self.open_part(MessagePart::Value, payload, header, room, id)
    }

    /// The same for a Kafka key, with a `room` that no value has used.
    pub fn open_key<'b>(
        &mut self,
        key: &'b [u8],
        header: Option<Frame<'b>>,
        room: &'b mut Scratch,
    ) -> Result<Body<'b>, Refusal>
    where
        'a: 'b,
    {
        self.open_part(MessagePart::Key, key, header, room, &mut String::new())
    }

    #[inline]
    fn open_part<'b>(
        &mut self,
        part: MessagePart,
        payload: &'b [u8],
        header: Option<Frame<'b>>,
        room: &'b mut Scratch,
        id: &mut impl Write,
    ) -> Result<Body<'b>, Refusal>
    where
        'a: 'b,
    {
        let Some(frame) = header.or_else(|| Frame::in_payload(payload, self.framing())) else {
            return self.bare(payload);
        };
        let Scratch { named, unpacked } = room;
        // One that was not looked up has no text, and is asked for again.
        let named: &NamedSchema = match named.take().filter(|last| last.id == frame.id && !last.text.is_empty()) {
            Some(last) => named.insert(last),
            None => named.insert(self.look_up(frame.id, part)?),
        };
        let as_bare = if named.answer.is_err() && header.is_none() { self.whole_bare_record(payload) } else { None };
        if let Some(body @ Body::Avro(_)) = as_bare
            && !self.is_framed(frame)
        {
            return Ok(body);
        }
        let bytes = if frame.packed {
            framing::unpack(frame.body, self.limits.message_bytes, unpacked)?;
            unpacked
        } else {
            frame.body
        };
        let writer = match &named.answer {
            Ok(writer) => writer,
            // JSON can be read without its schema.
            Err(_) if self.stream.schemas.is_none() && scan::opens_object(bytes) => &Writer::Json,
            Err(cause @ LookupError::Unreadable(..)) => {
                let _ = id.write_str(&named.text);
                return Err(Refusal::Unreadable(cause.to_string()));
            }
            Err(cause) => {
                // Else the payload would later be taken for a bare one, and shown by the wrong schema.
                if header.is_some() || as_bare.is_some() {
                    let _ = write!(id, "{}", frame.id);
                }
                return Err(Refusal::Bad(cause.to_string()));
            }
        };
        let _ = id.write_str(&named.text);
        frame.write_choice(id);
        let body = match writer {
            Writer::Json => Body::Json(bytes),
            Writer::Avro(schema) => Body::Avro(schema.message(bytes)),
            Writer::Protobuf(schema) => {
                let expects = match &self.stream.writer_schema {
                    Some(WriterSchema::Protobuf { message, .. }) => Some(message.as_str()),
                    _ => None,
                };
                let lacking =
                    || Refusal::Bad(format!("the message is of a type that its schema {} does not have", frame.id));
                let (message, body) = framing::choose(schema, frame.choice, bytes, expects).ok_or_else(lacking)?;
                Body::Protobuf(protobuf::Unread { schema, message, body })
            }
        };
        Ok(body)
    }

    /// The bytes as a message with no frame, if they are exactly one record of the contract's schema.
    fn whole_bare_record<'b>(&self, bytes: &'b [u8]) -> Option<Body<'b>>
    where
        'a: 'b,
    {
        let body = self.bare(bytes).ok().filter(|body| matches!(body, Body::Avro(_) | Body::Protobuf(_)))?;
        body.write(self.limits.nesting_depth, &mut JsonWriter::new(None)).ok().map(|()| body)
    }

    /// Decides about a message that names an unknown schema and is also a bare Avro record, which starts with a zero byte
    /// whenever its first field is 0, null or empty. No bare Protobuf message starts like a frame.
    fn is_framed(&self, frame: Frame) -> bool {
        if self.stream.schemas.is_none() {
            return false;
        }
        let is_likely_id = match frame.id {
            SchemaId::Number(number) | SchemaId::Global(number) => LIKELY_IDS.contains(&number),
            SchemaId::Uuid(_) => true,
        };
        self.stream.schema_is_registered || is_likely_id && self.whole_bare_record(frame.body).is_some()
    }

    fn look_up(&mut self, id: SchemaId, part: MessagePart) -> Result<Rc<NamedSchema>, Refusal> {
        if let Some(named) = self.named.get(&(id, part)) {
            return Ok(named.clone());
        }
        // A payload is shown without its topic, and must then get the same schema. So a pattern has no subject.
        let topic = &self.stream.topic;
        let subject = (!topic.is_empty() && !topic.starts_with('^')).then(|| part.subject(topic));
        let answer = match self.stream.schemas.as_ref().map(|schemas| schemas.get(SchemaKey { id, subject })) {
            None => Err(LookupError::NoRegistry(id)),
            Some(Err(cause)) => return Err(Refusal::Unavailable(cause)),
            Some(Ok(Some(answer))) => answer,
            Some(Ok(None)) => {
                let answer = Err(LookupError::PutOff(id));
                return Ok(Rc::new(NamedSchema { id, text: String::new(), answer }));
            }
        };
        Ok(self.named.entry((id, part)).or_insert(Rc::new(NamedSchema { id, text: id.to_string(), answer })).clone())
    }

    /// A message that names no schema in a registry.
    pub fn bare<'b>(&self, payload: &'b [u8]) -> Result<Body<'b>, Refusal>
    where
        'a: 'b,
    {
        let single = payload.strip_prefix(b"\xc3\x01").and_then(<[u8]>::split_first_chunk);
        let single = single.map(|(fingerprint, body)| (u64::from_le_bytes(*fingerprint), body));
        match (self.own_schema, self.stream.format, single) {
            (Some((Writer::Avro(schema), _)), _, Some((fingerprint, body))) if fingerprint == schema.fingerprint => {
                Ok(Body::Avro(schema.message(body)))
            }
            (Some((Writer::Avro(schema), _)), Some(WireFormat::Avro), _)
                if single.is_none() || schema.length(payload) == Ok(payload.len()) =>
            {
                Ok(Body::Avro(schema.message(payload)))
            }
            (Some((Writer::Protobuf(schema), message)), Some(WireFormat::Protobuf), _) => {
                Ok(Body::Protobuf(protobuf::Unread { schema, message: *message, body: payload }))
            }
            (_, _, Some((fingerprint, _))) => Err(Refusal::Bad(format!(
                "the message is a single Avro object, and its schema's fingerprint {fingerprint:016x} is not that of the contract's"
            ))),
            (_, None | Some(WireFormat::Json), _) => Ok(Body::Json(payload)),
            (_, Some(format), _) => Err(Refusal::Bad(format!(
                "the message names no schema, and the contract has no {} schema to read it with",
                name(format)
            ))),
        }
    }

    /// Refuses a message that is not in the format that the stream states.
    pub fn check_format(&self, body: Body) -> Result<(), Refusal> {
        match self.stream.format {
            Some(format) if format != body.format() => {
                Err(Refusal::Bad(format!("the message is {}, but must be {}", name(body.format()), name(format))))
            }
            _ => Ok(()),
        }
    }
}
