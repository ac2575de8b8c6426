use super::*;
use ColumnType::{Bigint, Double, Int, Json, Timestamp};

fn framed(body: &str, columns: Vec<Column>) -> Decoder {
    let imports = [
        "google/protobuf/timestamp",
        "google/protobuf/wrappers",
        "google/protobuf/struct",
        "google/protobuf/duration",
        "confluent/type/decimal",
        "confluent/meta",
    ];
    let imports = imports.map(|name| format!("import \"{name}.proto\";")).concat();
    let text = format!("syntax = \"proto3\"; {imports} message M {{ {body} }} enum E {{ ZERO = 0; ONE = 1; }}");
    decoder(registered(Framing::Confluent, &[(WireFormat::Protobuf, &text)], columns))
}

fn message(body: &str) -> Vec<u8> {
    hex(&format!("00 00 00 00 01 00 {body}"))
}

#[test]
fn a_zero_is_a_value_unless_the_field_has_presence() {
    let decoder =
        framed("int32 qty = 1; optional int32 tip = 2;", vec![required(column("qty", Int)), column("tip", Int)]);
    let cases = [
        ("", "0 -"),
        ("10 00 08 05 08 07", "7 0"),
        ("18 01", "0 - undeclared:#3"),
        ("08", "decode:"),
        ("0a 00", "decode:"),
        ("00 00", "decode:"),
    ];
    assert_outcomes(&decoder, &cases.map(|(body, expected)| (message(body), expected)));
    assert_eq!(decoder.show(&message(""), Some("1")), r#"{"qty":0}"#);
}

#[test]
fn values_are_judged_against_the_column() {
    let ints = || ColumnType::List(column("", Int).into());
    let pair = || ColumnType::Struct(vec![column("a", Int), column("b", Int)], Undeclared::Note);
    let cases = [
        ("int32 v = 1;", Int, "08 ff ff ff ff ff ff ff ff ff 01", "-1"),
        ("sint64 v = 1;", Bigint, "08 03", "-2"),
        ("sfixed32 v = 1;", Int, "0d fe ff ff ff", "-2"),
        ("uint64 v = 1;", Bigint, "08 ff ff ff ff ff ff ff ff ff 01", "- type:v"),
        ("uint64 v = 1;", decimal(20, 0), "08 ff ff ff ff ff ff ff ff ff 01", "18446744073709551615"),
        ("float v = 1;", Double, "0d cd cc cc 3d", "0.1"),
        ("string v = 1 [(confluent.field_meta) = {tags: [\"PII\"]}];", ColumnType::String, "0a 01 ff", "decode:"),
        ("E v = 1;", ColumnType::String, "", "ZERO"),
        ("E v = 1;", ColumnType::String, "08 07", "7"),
        ("E v = 1;", Int, "08 01", "1"),
        ("repeated int32 v = 1;", ints(), "0a 02 01 02 08 03", "[1, 2, 3]"),
        ("repeated int32 v = 1;", ints(), "", "[]"),
        ("repeated int32 v = 1;", Int, "08 03", "- type:v"),
        (
            "map<int32, int32> v = 1;",
            ColumnType::Map(column("", Int).into()),
            "0a 04 08 01 10 02 0a 00 0a 04 10 03 08 01",
            "{1: 3, 0: 0}",
        ),
        ("message P { int32 a = 1; int32 b = 2; } P v = 1;", pair(), "0a 02 08 01 0a 02 10 02", "{a: 1, b: 2}"),
        ("message P { int32 a = 1; } P v = 1;", pair(), "", "-"),
        ("oneof o { int32 v = 1; int32 w = 2; }", Int, "10 02 08 00", "0"),
        ("oneof o { int32 v = 1; int32 w = 2; }", Int, "08 01 10 02", "- undeclared:w"),
        ("google.protobuf.Timestamp v = 1;", Timestamp, "0a 05 08 01 10 e8 07", "1970-01-01T00:00:01.000001Z"),
        ("google.protobuf.Int32Value v = 1;", Int, "0a 00", "0"),
        ("google.protobuf.Duration v = 1;", Json, "0a 08 08 0a 10 80 ca b5 ee 01", "\"10.5s\""),
        ("google.protobuf.Struct v = 1;", Json, "0a 09 0a 07 0a 01 'a' 12 02 20 01", r#"{"a":true}"#),
        ("confluent.type.Decimal v = 1;", decimal(9, 2), "0a 06 0a 02 04 d2 18 02", "12.34"),
        ("M v = 1;", Json, "0a 02 0a 00", r#"{"v":{}}"#),
    ];
    for (fields, kind, body, expected) in cases {
        let decoder = framed(fields, vec![column("v", kind)]);
        assert_outcomes(&decoder, &[(message(body), expected)]);
        if expected != "decode:" {
            assert_damage_is_contained(&decoder, &message(body));
        }
    }
}

#[test]
fn small_items_cannot_fill_the_memory() {
    let wide = (0..100).map(|number| column(&format!("f{number}"), Bigint)).collect();
    let stream = framed("repeated M v = 1;", vec![list("v", object("", wide))]).stream;
    let decoder = Decoder::new(stream, &Limits { message_bytes: 4_000, ..Limits::default() }).unwrap();
    for message in [message(&"0a 00 ".repeat(1_000)), format!(r#"{{"v":[{}{{}}]}}"#, "{},".repeat(1_000)).into_bytes()]
    {
        assert!(explanation(&decoder, message).contains("expands past the limit"));
    }
}

#[test]
fn nesting_is_limited() {
    let decoder = framed("M v = 1;", vec![column("v", Json)]);
    let wrap = |inner: Vec<u8>, _| [vec![0x0a, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], inner].concat();
    let nested = [message(""), (0..5_000).fold(Vec::new(), wrap)].concat();
    assert!(explanation(&decoder, nested).contains("nests deeper"));
}

#[test]
fn a_string_of_an_edition_may_be_exempt_from_utf8() {
    let text = r#"edition = "2023"; message M { string a = 1 [features.utf8_validation = NONE]; string b = 2; }"#;
    let columns = vec![column("a", ColumnType::String), column("b", ColumnType::String)];
    let decoder = decoder(registered(Framing::Confluent, &[(WireFormat::Protobuf, text)], columns));
    assert_outcomes(&decoder, &[(message("0a 02 'x' ff"), "x\u{fffd} -"), (message("12 01 ff"), "decode:")]);
}
