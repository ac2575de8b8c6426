//! Any bytes, as messages in every wire format and envelope: nothing panics, every message is accounted for, the columns
//! are valid, a message reads the same alone as among others, and JSON is refused exactly when `serde_json` refuses it.
#![no_main]

use std::sync::{Arc, LazyLock};

use arrow::array::Array;
use prost_reflect::prost::Message;
use stipule_decode::raw::Payload;
use stipule_decode::{
    Column, ColumnType, Decoded, Decoder, Envelope, Limits, NullMeans, RawBatch, StreamSpec, Undeclared, ValueEncoding,
    WireFormat, WriterSchema,
};

const AVRO: &str = r#"{"type": "record", "name": "m", "fields": [
    {"name": "i", "type": "long"}, {"name": "s", "type": ["null", "string", "double"]},
    {"name": "d", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 3}},
    {"name": "t", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "l", "type": {"type": "array", "items": ["null", "m"]}}, {"name": "m", "type": {"type": "map", "values": "float"}},
    {"name": "e", "type": {"type": "enum", "name": "e", "symbols": ["A", "B"]}}, {"name": "j", "type": {"type": "array", "items": "null"}}]}"#;
const PROTO: &str = r#"syntax = "proto3"; message M { sint64 i = 1; optional string s = 2; double f = 3; repeated M l = 4;
    map<string, float> m = 5; oneof one { bool b = 6; bytes y = 7; } M o = 8; repeated fixed32 j = 9; enum E { A = 0; } E e = 10; }"#;

fn columns(depth: usize) -> Vec<Column> {
    let column = |name: &str, kind| Column { name: name.into(), kind, ..Column::default() };
    let object = || {
        ColumnType::Struct(
            if depth == 0 { vec![column("i", ColumnType::Int)] } else { columns(depth - 1) },
            Undeclared::Forbid,
        )
    };
    vec![
        Column { required: true, ..column("i", ColumnType::Bigint) },
        Column { sensitive: depth == 0, ..column("s", ColumnType::String) },
        column("d", ColumnType::Decimal { precision: 10, scale: 2 }),
        Column { encoding: ValueEncoding::String, ..column("q", ColumnType::Decimal { precision: 38, scale: 20 }) },
        Column { timezone: Some(chrono_tz::Europe::Berlin), ..column("t", ColumnType::Timestamp) },
        Column { encoding: ValueEncoding::EpochSeconds, ..column("u", ColumnType::Timestamp) },
        Column { null_means: NullMeans::WrongType, ..column("f", ColumnType::Double) },
        column("b", ColumnType::Boolean),
        column("a", ColumnType::Date),
        column("c", ColumnType::Time),
        column("y", ColumnType::Bytes),
        column("j", ColumnType::Json),
        column("o", object()),
        column("l", ColumnType::List(Box::new(column("", object())))),
        column("m", ColumnType::Map(Box::new(column("", ColumnType::Double)))),
    ]
}

static DECODERS: LazyLock<Vec<Decoder>> = LazyLock::new(|| {
    let file = protox::file::File::from_source("m.proto", PROTO).unwrap().file_descriptor_proto().clone();
    let descriptors = prost_reflect::prost_types::FileDescriptorSet { file: vec![file] }.encode_to_vec().into();
    let forms = [
        (Some(WireFormat::Json), None, Envelope::None),
        (None, None, Envelope::Debezium),
        (None, None, Envelope::Upsert),
        (None, None, Envelope::DebeziumUnwrapped),
        (None, Some(WriterSchema::Avro(AVRO.into())), Envelope::None),
        (Some(WireFormat::Avro), Some(WriterSchema::Avro(AVRO.into())), Envelope::None),
        (Some(WireFormat::Protobuf), Some(WriterSchema::Protobuf { descriptors, message: "M".into() }), Envelope::None),
    ];
    let decoder = |(format, writer_schema, envelope)| {
        let stream = StreamSpec {
            columns: columns(1),
            format,
            writer_schema,
            envelope,
            key: vec![vec!["i".into()]],
            ..StreamSpec::default()
        };
        Decoder::new(Arc::new(stream), &Limits { message_bytes: 1 << 16, ..Limits::default() }).unwrap()
    };
    forms.into_iter().map(decoder).collect()
});

fn decode(decoder: &Decoder, messages: &[&[u8]]) -> Decoded {
    let (mut raw, mut end) = (RawBatch { bytes: messages.concat().into(), ..RawBatch::default() }, 0);
    for (offset, message) in (0..).zip(messages) {
        raw.payloads.push(Payload::At(end..end + message.len() as u32));
        raw.offsets.push(offset);
        end += message.len() as u32;
    }
    decoder.decode(&raw).unwrap()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((form, rest)) = input.split_first() else { return };
    let (form, messages): (_, Vec<_>) =
        (*form as usize % DECODERS.len(), rest.splitn(4, |byte| *byte == b'\n').collect());
    let (decoder, together) = (&DECODERS[form], decode(&DECODERS[form], &messages));
    together.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    let rowless = together
        .findings
        .kinds
        .iter()
        .flatten()
        .filter(|kind| matches!(*kind, "decode" | "unreadable" | "tombstone" | "delete"));
    assert_eq!(together.messages.len() + rowless.count(), messages.len());

    let (last, alone) = (messages[messages.len() - 1], decode(decoder, &messages[messages.len() - 1..]));
    let row = together.messages.iter().position(|message| *message as usize == messages.len() - 1);
    assert_eq!(row.is_some(), alone.messages.len() == 1);
    for (row, (among, alone)) in
        row.into_iter().flat_map(|row| together.columns.iter().zip(&alone.columns).map(move |pair| (row, pair)))
    {
        assert_eq!(&among.slice(row, 1), alone);
    }
    // A byte order mark and a registry's framing are ours to accept, and the limits on nesting differ by one.
    if form == 0 && last.first() == Some(&b'{') && last.iter().filter(|byte| b"[{".contains(byte)).count() < 100 {
        assert_eq!(row.is_some(), serde_json::from_slice::<serde_json::Value>(last).is_ok());
    }
    decoder.show(last, None);
});
