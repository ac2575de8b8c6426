use ColumnType::{Bigint, Date, Double, Int, Json, Time, Timestamp};
use serde_json::{Value, json};
use stipule_decode::WriterSchema;

use super::*;

fn record(fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"type": "record", "name": "R", "fields": fields})
}

fn bare(schema: &Value, columns: Vec<Column>) -> Decoder {
    let writer_schema = Some(WriterSchema::Avro(schema.to_string().into()));
    decoder(StreamSpec { format: Some(WireFormat::Avro), writer_schema, ..stream(columns) })
}

#[test]
fn a_bare_message_has_no_header() {
    let schema = record(&[("n", json!("long")), ("s", json!("string"))]);
    let decoder = bare(&schema, vec![column("n", Bigint), column("s", ColumnType::String)]);
    let cases = [
        ("02 04 68 69", "1 hi"),
        ("00 08 'abcd'", "0 abcd"),
        ("02 04 68", "decode:"),
        ("02 02 68 69", "decode:"),
        ("02 02 ff", "decode:"),
    ];
    assert_outcomes(&decoder, &cases.map(|(message, expected)| (hex(message), expected)));
    assert_eq!(decoder.show(&hex("02 04 'hi'"), None), r#"{"n":1,"s":"hi"}"#);
}

#[test]
fn values_are_judged_against_the_column() {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name, "scale": 2, "precision": 9});
    let uuid = json!({"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"});
    let longs = json!({"type": "array", "items": "long"});
    let map = json!({"type": "map", "values": "int"});
    let map_of_ints = || ColumnType::Map(column("", Int).into());
    let cases = [
        (json!("long"), Int, "80 80 80 80 10", "- type:v"),
        (json!("int"), Bigint, "80 80 80 80 10", "decode:"),
        (json!("long"), decimal(4, 2), "0e", "7.00"),
        (json!("long"), Timestamp, "02", "- type:v"),
        (json!("string"), Int, "02 '7'", "- type:v"),
        (json!("bytes"), ColumnType::String, "02 'a'", "- type:v"),
        (json!("float"), Double, "cd cc cc 3d", "0.1"),
        (json!("double"), decimal(4, 2), "3d 0a d7 a3 70 fd 33 40", "19.99"),
        (json!("double"), decimal(4, 2), "3e 0a d7 a3 70 fd 33 40", "- type:v"),
        (logical("bytes", "decimal"), decimal(5, 3), "02 9c", "-1.000"),
        (logical("bytes", "decimal"), decimal(5, 1), "04 04 d2", "- type:v"),
        (logical("bytes", "decimal"), decimal(38, 2), "12 ff 00 00 00 00 00 00 00 00", "-184467440737095516.16"),
        (logical("int", "date"), Date, "01", "1969-12-31"),
        (logical("int", "time-millis"), Time, "02", "00:00:00.001"),
        (logical("long", "timestamp-nanos"), Timestamp, "d0 0f", "1970-01-01T00:00:00.000001Z"),
        (logical("long", "timestamp-millis"), Bigint, "02", "1"),
        (logical("long", "timestamp-millis"), Json, "02", "\"1970-01-01T00:00:00.001Z\""),
        (
            json!({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}),
            Timestamp,
            "00",
            "1970-01-01T00:00:00Z",
        ),
        (uuid, ColumnType::String, "'0123456789abcdef'", "30313233-3435-3637-3839-616263646566"),
        (json!({"type": "enum", "name": "E", "symbols": ["a", "b"]}), ColumnType::String, "02", "b"),
        (json!(["null", "int", "string"]), Json, "04 02 'a'", "\"a\""),
        (json!(["null", "int"]), Int, "04", "decode:"),
        (longs.clone(), ColumnType::List(column("", Int).into()), "02 02 03 04 04 06 00", "[1, 2, 3]"),
        (longs, Int, "02 02 00", "- type:v"),
        (map.clone(), map_of_ints(), "06 02 'a' 02 02 'b' 04 02 'a' 06 00", "{a: 3, b: 2}"),
        (
            map,
            ColumnType::Struct(vec![column("a", Int)], Undeclared::Note),
            "04 02 'a' 02 02 'b' 04 00",
            "{a: 1} undeclared:v.b",
        ),
        (json!(["null", "R"]), Json, "02 02 00", r#"{"v":{"v":null}}"#),
        (json!("R"), Json, "", "decode:"),
        (json!({"type": "array", "items": "null"}), Json, "fe ff ff ff 0f 00", "decode:"),
    ];
    for (kind, column_kind, message, expected) in cases {
        assert_outcomes(&bare(&record(&[("v", kind)]), vec![column("v", column_kind)]), &[(hex(message), expected)]);
    }
}

#[test]
fn fields_go_by_name_and_damage_is_contained() {
    let line = json!({"type": "record", "name": "Line", "fields": [{"name": "sku", "type": ["null", "string"]}]});
    let schema = record(&[
        ("extra", json!(["null", "string"])),
        ("lines", json!({"type": "array", "items": line})),
        ("mail", json!("string")),
        ("price", json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2})),
    ]);
    let lines = list("lines", object("", vec![required(column("sku", ColumnType::String))]));
    let mail = Column { sensitive: true, ..column("mail", ColumnType::String) };
    let decoder = bare(&schema, vec![mail, lines, column("price", decimal(9, 2)), required(column("id", Int))]);
    let message = hex("02 02 'x' 04 02 02 'a' 00 00 02 'm' 04 04 d2");
    let expected = "m [{sku: a}, {sku: -}] 12.34 - required:id required:lines[].sku undeclared:extra";
    assert_outcomes(&decoder, &[(message.clone(), expected), (hex("00 00 00 00"), " [] 0.00 - required:id")]);
    assert_eq!(
        decoder.show(&message, None),
        r#"{"extra":"***","lines":[{"sku":"a"},{"sku":null}],"mail":"***","price":12.34}"#
    );
    assert_eq!(decoder.show(&message[..10], None), "***");
    assert_damage_is_contained(&decoder, &message);
}

#[test]
#[ignore = "reads Avro's own test files from the folder in STIPULE_CORPORA"]
fn single_objects_and_fingerprints_are_those_of_the_specification() {
    let folder = format!("{}/avro/apache/data", std::env::var("STIPULE_CORPORA").unwrap());
    let text = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    let writer_schema = Some(WriterSchema::Avro(text("messageV1/test_schema.avsc").into()));
    let columns = vec![column("id", Bigint), column("name", ColumnType::String), column("tags", Json)];
    let message = std::fs::read(format!("{folder}/messageV1/test_message.bin")).unwrap();
    assert_outcomes(
        &decoder(StreamSpec { writer_schema, ..stream(columns) }),
        &[(message, r#"42 Bill ["dog_lover","cat_hater"]"#)],
    );
    let cases = text("schema-tests.txt");
    let mut checked = 0;
    for case in cases.split("<<INPUT").skip(1) {
        let Some((_, rest)) = case.split_once("<<fingerprint ") else { continue };
        let schema = case.split("<<canonical").next().unwrap().trim().trim_end_matches("INPUT");
        let parsed = stipule_decode::schema::avro::Schema::parse(schema, &Default::default()).unwrap();
        assert_eq!(parsed.fingerprint.cast_signed().to_string(), rest.lines().next().unwrap().trim(), "{schema}");
        checked += 1;
    }
    assert!(checked > 20);
}

#[test]
fn an_alias_binds_an_old_name_unless_the_writer_has_the_new_one_too() {
    let renamed = || vec![Column { aliases: vec!["old".into()], ..column("new", Bigint) }];
    let only_old = record(&[("old", json!("long"))]);
    assert_outcomes(&bare(&only_old, renamed()), &[(hex("02"), "1")]);
    let both = record(&[("old", json!("long")), ("new", json!("long"))]);
    assert_outcomes(&bare(&both, renamed()), &[(hex("02 04"), "2 undeclared:old")]);
}
