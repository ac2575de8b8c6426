//! Cases for the decoder, and what they share. A case gives a message and all that must come of it.

mod json;
mod property;

use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::Buffer;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::{Decoded, Decoder};
use crate::source::Payload;
use crate::{Column, ColumnType, Limits, RawBatch, StreamSpec, Undeclared};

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

/// The messages end to end, as Kafka's are.
fn batch(messages: &[impl AsRef<[u8]>]) -> RawBatch {
    let (mut raw, mut bytes) = (RawBatch::default(), Vec::new());
    for (offset, message) in (1..).zip(messages) {
        let start = bytes.len() as u32;
        bytes.extend_from_slice(message.as_ref());
        raw.payloads.push(Payload::At(start..bytes.len() as u32));
        raw.offsets.push(offset);
    }
    RawBatch { bytes: Buffer::from_vec(bytes), ..raw }
}

/// The values of a message's row, then its findings as `kind:field`, sorted.
fn outcome(decoded: &Decoded, message: usize) -> String {
    let mut words = Vec::new();
    if let Ok(row) = decoded.messages.binary_search(&(message as u32)) {
        let options = FormatOptions::new().with_null("-");
        let text = |column: &dyn Array| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
        words.extend(decoded.columns.iter().map(|column| text(column)));
    }
    let (findings, values) = (&decoded.findings, words.len());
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
    let together = decoder.decode(&batch(&messages));
    together.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    for (index, (message, expected)) in cases.iter().chain(cases).enumerate() {
        let shown = message.as_ref().escape_ascii();
        assert_eq!(outcome(&together, index), *expected, "{shown}");
        assert_eq!(outcome(&decoder.decode(&batch(&[message])), 0), *expected, "{shown} alone");
    }
}

fn explanation(decoder: &Decoder, message: impl AsRef<[u8]>) -> String {
    decoder.decode(&batch(&[message])).findings.explanations.value(0).to_owned()
}
