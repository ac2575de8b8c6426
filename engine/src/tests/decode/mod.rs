//! Cases for the decoder, and what they share. A case gives a message and all that must come of it.

mod avro;
mod envelope;
mod files;
mod framing;
mod json;
mod pipeline;
mod property;
mod protobuf;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::Array;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use stipule_decode::raw::{KafkaColumns, Payload};
use stipule_decode::{
    Column, ColumnType, Decoded, Decoder, FetchError, Framing, Limits, RawBatch, RegisteredSchema, Registry,
    RegistryError, SchemaId, Schemas, StreamSpec, Undeclared, WireFormat,
};

use super::rig::batch;

fn column(name: &str, kind: ColumnType) -> Column {
    Column { name: name.to_owned(), kind, ..Column::default() }
}

fn required(column: Column) -> Column {
    Column { required: true, ..column }
}

fn object(name: &str, columns: Vec<Column>) -> Column {
    column(name, ColumnType::Struct(columns, Undeclared::Note))
}

fn list(name: &str, item: Column) -> Column {
    column(name, ColumnType::List(item.into()))
}

fn decimal(precision: u8, scale: u8) -> ColumnType {
    ColumnType::Decimal { precision, scale }
}

fn stream(columns: Vec<Column>) -> StreamSpec {
    StreamSpec { columns, ..StreamSpec::default() }
}

fn decoder(stream: StreamSpec) -> Decoder {
    Decoder::new(Arc::new(stream), &Limits::default()).unwrap()
}

/// Decodes the messages, and checks that Arrow finds each column valid.
fn decode_valid(decoder: &Decoder, messages: &[impl AsRef<[u8]>]) -> Decoded {
    let decoded = decoder.decode(&batch(messages)).unwrap();
    for column in &decoded.columns {
        column.to_data().validate_full().unwrap();
    }
    decoded
}

/// The values of a message's row, then its findings as `kind:field`, sorted.
fn outcome(decoded: &Decoded, message: usize) -> String {
    let mut words = Vec::new();
    if let Ok(row) = decoded.messages.binary_search(&(message as u32)) {
        let options = FormatOptions::new().with_null("-");
        let text = |column: &dyn Array| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
        words.extend(decoded.columns.iter().map(|column| text(column)));
    }
    let findings = &decoded.findings;
    let values = words.len();
    for index in (0..findings.messages.len()).filter(|&index| findings.messages[index] as usize == message) {
        let field = if findings.fields.is_null(index) { "" } else { findings.fields.value(index) };
        words.push(format!("{}:{field}", findings.kinds.value(index)));
    }
    words[values..].sort();
    words.join(" ")
}

/// Decodes the messages together, twice over so that guesses are both learnt and used, and each alone.
#[track_caller]
fn assert_outcomes(decoder: &Decoder, cases: &[(impl AsRef<[u8]>, &str)]) {
    let messages: Vec<_> = cases.iter().chain(cases).map(|(message, _)| message).collect();
    let together = decode_valid(decoder, &messages);
    for (index, (message, expected)) in cases.iter().chain(cases).enumerate() {
        let shown = message.as_ref().escape_ascii();
        assert_eq!(outcome(&together, index), *expected, "{shown}");
        assert_eq!(outcome(&decoder.decode(&batch(&[message])).unwrap(), 0), *expected, "{shown} alone");
    }
}

/// Bytes written in hex, with text between single quotes.
fn hex(text: &str) -> Vec<u8> {
    let bytes = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect(),
        _ => part.as_bytes().to_vec(),
    };
    text.split('\'').enumerate().flat_map(bytes).collect()
}

/// A message as Kafka has it: its key, its one header, and its payload unless it is a tombstone.
type Record<'a> = (Option<&'a [u8]>, Option<(&'a str, &'a [u8])>, Option<&'a [u8]>);

fn kafka_batch(records: &[Record]) -> RawBatch {
    let mut raw = batch(&records.iter().map(|record| record.2.unwrap_or_default()).collect::<Vec<_>>());
    for (payload, _) in raw.payloads.iter_mut().zip(records).filter(|(_, record)| record.2.is_none()) {
        *payload = Payload::Tombstone;
    }
    let headers = || records.iter().filter_map(|record| record.1);
    let ends = (0..=records.len()).map(|end| records[..end].iter().filter(|record| record.1.is_some()).count() as i32);
    raw.kafka = Some(KafkaColumns {
        partitions: vec![0; records.len()],
        topic_id: Default::default(),
        epochs: Default::default(),
        timestamps: vec![0; records.len()].into(),
        arrivals: vec![0; records.len()],
        keys: records.iter().map(|record| record.0).collect(),
        header_ends: ends.collect(),
        header_names: headers().map(|(name, _)| Some(name)).collect(),
        header_values: headers().map(|(_, value)| Some(value)).collect(),
    });
    raw
}

/// Holds schemas by number from 1, and by the UUID that repeats the number's byte.
#[derive(Default)]
struct Memory {
    framing: Framing,
    schemas: Vec<RegisteredSchema>,
    asked: Arc<AtomicUsize>,
    is_down: Arc<std::sync::atomic::AtomicBool>,
}

impl Registry for Memory {
    fn framing(&self) -> Framing {
        self.framing
    }

    fn schema(&self, id: SchemaId, _: Option<&str>) -> Result<Option<RegisteredSchema>, FetchError> {
        self.asked.fetch_add(1, Ordering::Relaxed);
        let number = match id {
            SchemaId::Number(number) | SchemaId::Global(number) => number as usize,
            SchemaId::Uuid(bytes) => bytes[0].into(),
        };
        if self.is_down.load(Ordering::Relaxed) {
            Err(RegistryError("down".to_owned()).into())
        } else {
            Ok(self.schemas.get(number.wrapping_sub(1)).cloned())
        }
    }
}

fn registered(framing: Framing, schemas: &[(WireFormat, &str)], columns: Vec<Column>) -> StreamSpec {
    let schemas = schemas.iter().map(|(format, text)| RegisteredSchema::new(*format, (*text).to_owned())).collect();
    StreamSpec {
        schemas: Some(Schemas::new(Memory { framing, schemas, ..Memory::default() }).into()),
        ..stream(columns)
    }
}

/// Damages a message in every way that one byte can. Nothing may panic, or affect the message after it.
fn assert_damage_is_contained(decoder: &Decoder, message: &[u8]) {
    let expected = outcome(&decoder.decode(&batch(&[message])).unwrap(), 0);
    assert!(!expected.contains("decode:"));
    let mut messages = Vec::new();
    for at in 0..message.len() {
        let changed = [0, 1, 0x0b, 0x7f, 0x80, 0xff].map(|byte| [&message[..at], &[byte], &message[at + 1..]].concat());
        messages.extend(
            changed.into_iter().chain([message[..at].to_vec()]).flat_map(|damaged| [damaged, message.to_vec()]),
        );
    }
    let decoded = decode_valid(decoder, &messages);
    for (index, pair) in messages.chunks(2).enumerate() {
        decoder.show(&pair[0], decoded.schema_ids.as_ref().and_then(|ids| ids.iter().nth(2 * index)?));
        assert_eq!(outcome(&decoded, 2 * index + 1), expected);
    }
}

fn explanation(decoder: &Decoder, message: impl AsRef<[u8]>) -> String {
    decoder.decode(&batch(&[message])).unwrap().findings.explanations.value(0).to_owned()
}
