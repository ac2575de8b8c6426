use std::io::Write;

use WireFormat::{Avro, Json, Protobuf};

use super::*;

const AVRO: &str =
    r#"{"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}, {"name": "s", "type": "string"}]}"#;
const NULLABLE: &str = r#"{"type": "record", "name": "R", "fields": [{"name": "s", "type": ["null", "string"]}]}"#;
const PROTO: &str = "syntax = \"proto3\"; package p; message B { int64 n = 1; } message A { string s = 1; message C { sint64 n = 1; } }";

fn columns() -> Vec<Column> {
    vec![column("n", ColumnType::Bigint), column("s", ColumnType::String)]
}

fn mixed(framing: Framing) -> Decoder {
    decoder(registered(
        framing,
        &[(Avro, NULLABLE), (Avro, AVRO), (Protobuf, PROTO), (Json, "{}"), (Avro, "{")],
        columns(),
    ))
}

/// Each case is a header, a payload, the outcome, the schema id and how the payload is shown.
fn assert_frames(decoder: &Decoder, cases: &[(&str, &str, &str, &str, &str)]) {
    let bytes: Vec<_> = cases
        .iter()
        .map(|case| (case.0.split_once('=').map(|(name, value)| (name, hex(value))), hex(case.1)))
        .collect();
    let records: Vec<Record> = bytes
        .iter()
        .map(|(header, payload)| (None, header.as_ref().map(|(name, value)| (*name, &value[..])), Some(&payload[..])))
        .collect();
    let decoded = decoder.decode(&kafka_batch(&records)).unwrap();
    for (index, (_, payload, expected, expected_id, shown)) in cases.iter().enumerate() {
        let id = decoded.schema_ids.as_ref().and_then(|ids| ids.iter().nth(index)?);
        assert_eq!((&*outcome(&decoded, index), id.unwrap_or_default()), (*expected, *expected_id), "{payload}");
        assert!(shown.is_empty() || decoder.show(&bytes[index].1, id) == *shown, "{payload}");
    }
}

#[test]
fn one_topic_mixes_versions_and_formats() {
    let guid = |byte: &str, indexes: &str| format!("__value_schema_id=01 {} {indexes}", [byte; 16].join(" "));
    assert_frames(
        &mixed(Framing::Confluent),
        &[
            ("", r#"'{"n": 1}'"#, "1 -", "", r#"{"n":1}"#),
            ("", "00 00 00 00 01 02 02 61", "- a", "1", r#"{"s":"a"}"#),
            ("", "00 00 00 00 02 02 04 'hi'", "1 hi", "2", r#"{"n":1,"s":"hi"}"#),
            ("", r#"00 00 00 00 04 '{"n": 2}'"#, "2 -", "4", r#"{"n":2}"#),
            ("", "00 00 00 00 03 00 08 04", "4 -", "3", r#"{"n":4}"#),
            ("", "00 00 00 00 03 02 00 08 04", "4 -", "3", r#"{"n":4}"#),
            ("", "00 00 00 00 03 02 02 0a 01 'b'", "- b", "3", r#"{"s":"b"}"#),
            ("", "00 00 00 00 03 04 02 00 08 04", "2 -", "3", r#"{"n":2}"#),
            ("", "00 00 00 00 03 02 0a", "decode:", "3", ""),
            ("", "00 00 00 00 03 fe ff ff ff ff ff ff ff 7f", "decode:", "3", ""),
            ("", "00 00 00 00 05 00", "unreadable:", "5", ""),
            ("", "00 00 00 00 09 00", "decode:", "", ""),
            ("", "00 00", "decode:", "", ""),
            (
                &guid("02", ""),
                "00 08 61 62 63 64",
                "0 abcd",
                "02020202-0202-0202-0202-020202020202",
                r#"{"n":0,"s":"abcd"}"#,
            ),
            (&guid("03", "00"), "", "0 -", "03030303-0303-0303-0303-030303030303", r#"{"n":0}"#),
            (&guid("03", "04 02 00"), "08 04", "2 -", "03030303-0303-0303-0303-030303030303#040200", r#"{"n":2}"#),
            ("__value_schema_id=01", "00", "decode:", "", ""),
            ("__key_schema_id=01", "'{}'", "- -", "", "{}"),
        ],
    );
}

#[test]
fn apicurio_and_glue_have_layouts_of_their_own() {
    assert_frames(
        &mixed(Framing::Apicurio3),
        &[
            ("", "00 00 00 00 03 03 0a 01 'A' 0a 01 'b'", "- b", "3", r#"{"s":"b"}"#),
            ("apicurio.value.contentId=00 00 00 00 00 00 00 03", "03 0a 01 'A' 0a 01 'b'", "- b", "3", r#"{"s":"b"}"#),
            ("apicurio.value.contentId=00 00 00 00 00 00 00 02", "00 00", "0 ", "2", r#"{"n":0,"s":""}"#),
        ],
    );
    assert_frames(
        &mixed(Framing::Apicurio2),
        &[
            ("", "00 00 00 00 00 00 00 00 02 02 00", "1 ", "global:2", r#"{"n":1,"s":""}"#),
            ("apicurio.value.globalId=00 00 00 00 00 00 00 03", "08 04", "4 -", "global:3", r#"{"n":4}"#),
        ],
    );
    let packed = |body: &[u8]| {
        let mut encoder =
            flate2::write::ZlibEncoder::new([&[3, 5][..], &[2; 16]].concat(), flate2::Compression::fast());
        encoder.write_all(body).unwrap();
        encoder.finish().unwrap()
    };
    // Glue ranks messages by name: A, A.C, B.
    let by_rank = [&[3, 0][..], &[3; 16], &hex("01 08 04")].concat();
    assert_outcomes(&mixed(Framing::Glue), &[(packed(&hex("02 04 'hi'")), "1 hi"), (by_rank, "2 -")]);
    let small =
        Decoder::new(mixed(Framing::Glue).stream, &Limits { message_bytes: 1_000, ..Limits::default() }).unwrap();
    assert!(explanation(&small, packed(&[0; 2_000])).contains("unpacks to more than the limit"));
}

#[test]
fn references_are_followed() {
    let mut avro = RegisteredSchema::new(
        Avro,
        r#"{"type": "record", "name": "a.R", "fields": [{"name": "s", "type": "E"}]}"#.into(),
    );
    avro.references.insert("any".into(), r#"{"type": "enum", "name": "E", "namespace": "a", "symbols": ["x"]}"#.into());
    let mut proto =
        RegisteredSchema::new(Protobuf, r#"syntax = "proto3"; import "e.proto"; message M { E s = 1; }"#.into());
    proto.references.insert("e.proto".into(), r#"syntax = "proto3"; enum E { y = 0; }"#.into());
    let schemas = Some(Schemas::new(Memory { schemas: vec![avro, proto], ..Memory::default() }).into());
    let cases = [(hex("00 00 00 00 01 00"), "- x"), (hex("00 00 00 00 02 00"), "- y")];
    assert_outcomes(&decoder(StreamSpec { schemas, ..stream(columns()) }), &cases);
}

#[test]
fn only_json_is_read_with_no_registry_and_a_stated_format_is_kept() {
    let alone = decoder(stream(columns()));
    assert_outcomes(&alone, &[(hex(r#"00 00 00 00 07 '{"n": 1}'"#), "1 -")]);
    assert!(explanation(&alone, hex("00 00 00 00 07 02")).contains("no schema registry is configured"));
    let json_only =
        decoder(StreamSpec { format: Some(Json), ..registered(Framing::Confluent, &[(Avro, AVRO)], columns()) });
    assert_eq!(explanation(&json_only, hex("00 00 00 00 01 00 00")), "the message is Avro, but must be JSON");
}

#[test]
fn an_unknown_id_is_not_read_as_a_bare_message() {
    // Four numbers and a text, so that a frame can be mistaken for the start of a record.
    let numbers = ["a", "b", "c", "n"].map(|name| format!(r#"{{"name": "{name}", "type": "long"}}"#)).join(",");
    let schema =
        format!(r#"{{"type": "record", "name": "R", "fields": [{numbers}, {{"name": "s", "type": "string"}}]}}"#);
    let columns =
        || ["a", "b", "c"].map(|name| column(name, ColumnType::Bigint)).into_iter().chain(columns()).collect();
    let avro = |stream: StreamSpec| StreamSpec {
        format: Some(Avro),
        writer_schema: Some(stipule_decode::WriterSchema::Avro(schema.as_str().into())),
        ..stream
    };
    let with_registry = || avro(registered(Framing::Confluent, &[], columns()));
    let both = hex("00 00 00 00 0c 02 02 02 02 02 'x'");
    let only_bare = hex("00 00 00 00 04 'hi'");
    let unknown = |id: u8| format!("the message names schema {id}, which the registry does not know");

    let of_file = decoder(with_registry());
    assert_eq!(explanation(&of_file, &both), unknown(12));
    assert_outcomes(&of_file, &[(&only_bare, "0 0 0 0 hi")]);

    let of_subject = decoder(StreamSpec { schema_is_registered: true, ..with_registry() });
    assert_eq!(explanation(&of_subject, &only_bare), unknown(4));
    let ids = of_subject.decode(&batch(&[&only_bare])).unwrap().schema_ids.unwrap();
    assert_eq!(of_subject.to_json(&only_bare, Some(ids.value(0))), None, "it must not be shown by the wrong schema");

    let without_registry = decoder(avro(stream(columns())));
    let expected = format!("0 0 0 0 {}x", "\u{2}".repeat(5));
    assert_outcomes(&without_registry, &[(&both, &*expected), (&only_bare, "0 0 0 0 hi")]);
}

#[test]
fn a_flood_of_unknown_ids_spares_the_registry_and_an_outage_blames_nobody() {
    let with =
        |registry: Memory| decoder(StreamSpec { schemas: Some(Schemas::new(registry).into()), ..stream(columns()) });
    let framed = |id: u32| [&[0][..], &id.to_be_bytes(), &[2, 0]].concat();
    let asked = Arc::<AtomicUsize>::default();
    let flooded = with(Memory {
        asked: asked.clone(),
        schemas: vec![RegisteredSchema::new(Avro, AVRO.into())],
        ..Memory::default()
    });
    let flood: Vec<_> = [9; 500].into_iter().chain(10..5_000).chain([1, 1]).map(framed).collect();
    let decoded = flooded.decode(&batch(&flood)).unwrap();
    assert!(asked.load(Ordering::Relaxed) < 1_000 && decoded.findings.messages.len() >= flood.len() - 2);
    assert_eq!(outcome(&decoded, flood.len() - 1), "1 ");
    let down = with(Memory { is_down: Arc::new(true.into()), ..Memory::default() });
    assert_eq!(down.decode(&batch(&[framed(1)])).err().unwrap().to_string(), "down");
}
