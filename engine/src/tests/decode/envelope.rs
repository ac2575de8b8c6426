use serde_json::{Value, json};
use stipule_decode::Envelope;

use super::*;

fn columns() -> Vec<Column> {
    vec![required(column("id", ColumnType::Int)), required(column("note", ColumnType::String))]
}

fn table(envelope: Envelope, key: &[&str], stream: StreamSpec) -> Decoder {
    decoder(StreamSpec { envelope, key: key.iter().map(|name| vec![(*name).to_owned()]).collect(), ..stream })
}

/// Each change as `+` or `-` and a letter for its key, with `~` and the columns that it keeps.
fn changes(decoder: &Decoder, records: &[(&str, &str)]) -> String {
    let bytes: Vec<_> = records
        .iter()
        .map(|(key, value)| {
            [key, value].map(|text| if text.starts_with("00") { hex(text) } else { text.as_bytes().to_vec() })
        })
        .collect();
    let records: Vec<Record> = bytes
        .iter()
        .map(|[key, value]| {
            (Some(&key[..]).filter(|key| !key.is_empty()), None, Some(&value[..]).filter(|value| !value.is_empty()))
        })
        .collect();
    let changes = decoder.decode(&kafka_batch(&records)).unwrap().changes.unwrap();
    let mut keys = Vec::new();
    let describe = |(index, key): (usize, Option<&[u8]>)| {
        let row = changes.rows[index];
        let unchanged = changes.unchanged.iter().nth(index).flatten();
        let letter = key.map_or('*', |key| {
            if !keys.contains(&key.to_vec()) {
                keys.push(key.to_vec());
            }
            char::from(b'a' + keys.iter().position(|known| known == key).unwrap() as u8)
        });
        format!(
            "{}{letter}{}",
            if row.is_some() { '+' } else { '-' },
            unchanged.map(|kept| format!("~{kept:?}")).unwrap_or_default()
        )
    };
    changes.keys.iter().enumerate().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_upsert_replaces_and_a_tombstone_deletes() {
    let [one, two] = [r#"{"id": 1, "note": "x"}"#, r#"{"id": 2}"#];
    let by_kafka = table(Envelope::Upsert, &[], stream(columns()));
    assert_eq!(
        changes(&by_kafka, &[("k", one), ("k", two), ("l", one), ("k", "{"), ("k", ""), ("", "")]),
        "+a +a +b -a"
    );
    let by_id = table(Envelope::Upsert, &["id"], stream(columns()));
    let wrapped = r#"{"schema": {}, "payload": {"id": 2}}"#;
    let records =
        [("k", one), ("k", wrapped), ("1", ""), (wrapped, ""), ("\"2\"", ""), ("k", ""), ("k", "{}"), ("k", "{}")];
    assert_eq!(changes(&by_id, &records), "+a +b -a -b -b +c +d");
}

#[test]
fn change_events_change_rows() {
    let insert = r#"{"before": null, "after": {"id": 1, "note": "x"}, "op": "c"}"#;
    let toasted = r#"{"before": null, "after": {"id": 1, "note": "__debezium_unavailable_value"}, "op": "u"}"#;
    let moved = r#"{"before": {"id": 1}, "after": {"id": 2, "note": "y"}, "op": "u"}"#;
    let delete = r#"{"before": {"id": 2, "x": 1}, "op": "d"}"#;
    let blind = r#"{"before": null, "after": null, "op": "d"}"#;
    let by_id = table(Envelope::Debezium, &["id"], stream(columns()));
    let records =
        [("", insert), ("", toasted), ("", moved), ("", delete), (r#"{"id": 1}"#, blind), ("", r#"{"op": "t"}"#)];
    assert_eq!(changes(&by_id, &records), "+a +a~[0, 1] -a +b -b -a -*");
    let cases = [
        (insert, "1 x"),
        (toasted, "1 -"),
        (delete, "delete:"),
        ("null", "tombstone:"),
        (r#"{"id": 1}"#, "decode:"),
        (r#"{"op": "u"}"#, "decode:"),
    ];
    assert_outcomes(&by_id, &cases);
    let keyless = table(Envelope::Debezium, &[], stream(columns()));
    let update = r#"{"before": {"id": 1, "note": "x"}, "after": {"id": 1, "note": "y"}, "op": "u"}"#;
    assert_eq!(changes(&keyless, &[("", insert), ("", update)]), "+a -a +b");
}

#[test]
fn change_events_in_avro() {
    let row = json!({"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}, {"name": "note", "type": "string"}]});
    let fields = json!([{"name": "before", "type": ["null", row]}, {"name": "after", "type": ["null", "Value"]}, {"name": "op", "type": "string"}]);
    let event = json!({"type": "record", "name": "Envelope", "fields": fields}).to_string();
    let key = json!({"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}).to_string();
    let stream = registered(Framing::Confluent, &[(WireFormat::Avro, &event), (WireFormat::Avro, &key)], columns());
    let decoder = table(Envelope::Debezium, &["id"], stream);
    let insert = "00 00 00 00 01 00 02 02 02 'x' 02 'c'";
    let delete = "00 00 00 00 01 02 02 00 00 02 'd'";
    assert_eq!(changes(&decoder, &[("", insert), ("", delete), ("00 00 00 00 02 02", "")]), "+a -a -a");
    assert_outcomes(&decoder, &[(hex(insert), "1 x"), (hex(delete), "delete:")]);
    assert_damage_is_contained(&decoder, &hex(insert));
}

#[test]
fn connect_writes_decimals_and_times_its_own_way() {
    let columns =
        vec![column("price", decimal(10, 2)), column("day", ColumnType::Date), column("at", ColumnType::Timestamp)];
    let decoder = table(Envelope::Debezium, &[], stream(columns));
    let fields = json!([
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}},
        {"field": "at", "name": "io.debezium.time.MicroTimestamp"},
    ]);
    let plain = |after: Value| json!({"after": after, "op": "r"});
    let wrapped =
        |after| json!({"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": plain(after)});
    let cases = [
        (plain(json!({"price": "BNI=", "day": 1})), "12.34 1970-01-02 -"),
        (plain(json!({"price": "nA==", "at": 1})), "-1.00 - - type:at"),
        (plain(json!({"price": {"scale": 1, "value": "BNI="}})), "123.40 - -"),
        (plain(json!({"price": "19.99"})), "19.99 - -"),
        (wrapped(json!({"price": "BNI=", "at": 1})), "123.40 - 1970-01-01T00:00:00.000001Z"),
    ];
    assert_outcomes(&decoder, &cases.map(|(event, expected)| (event.to_string(), expected)));
}

#[test]
fn both_images_are_masked() {
    let columns = vec![column("id", ColumnType::Int), Column { sensitive: true, ..column("note", ColumnType::String) }];
    let event = br#"{"schema": {}, "payload": {"before": {"note": "a"}, "after": {"id": 1, "note": "b"}, "source": {"query": "b"}, "op": "u"}}"#;
    let shown = r#"{"before":{"note":"***"},"after":{"id":1,"note":"***"},"source":"***","op":"u"}"#;
    assert_eq!(table(Envelope::Debezium, &[], stream(columns)).show(event, None), shown);
}

#[test]
#[ignore = "reads Debezium's events from the folder in STIPULE_CORPORA"]
fn real_events_decode_to_their_known_content() {
    let text = |name: &str| {
        std::fs::read_to_string(format!("{}/debezium/{name}", std::env::var("STIPULE_CORPORA").unwrap())).unwrap()
    };
    for name in [
        "flink-connector-kafka/debezium-data-schema-exclude.txt",
        "flink-cdc-pipeline/debezium-json.txt",
        "flink-cdc-pipeline/debezium-json-with-schema.txt",
    ] {
        let text = text(name);
        let columns = vec![column("id", ColumnType::Int), column("name", ColumnType::String)];
        let events: Vec<_> = text.lines().filter(|line| line.starts_with('{')).collect();
        let decoder =
            table(Envelope::Debezium, &["id"], StreamSpec { undeclared: Undeclared::Ignore, ..stream(columns) });
        let decoded = decoder.decode(&batch(&events)).unwrap();
        assert!(events.len() > 10);
        for (index, event) in events.iter().map(|event| serde_json::from_str::<Value>(event).unwrap()).enumerate() {
            let after = &event.get("payload").unwrap_or(&event)["after"];
            let expected =
                after["name"].as_str().map_or("delete:".to_owned(), |name| format!("{} {name}", after["id"]));
            assert_eq!(outcome(&decoded, index), expected, "{name}");
        }
    }
    for name in ["include", "exclude", "exclude-with-numeric-decimal"] {
        let events: Value =
            serde_json::from_str(&text(&format!("flink-cdc-mysql/debezium-data-schema-{name}.json"))).unwrap();
        let micros = |column| Column {
            encoding: if name == "include" { Default::default() } else { stipule_decode::ValueEncoding::EpochMicros },
            ..column
        };
        let times = [column("time_c", ColumnType::Time), column("datetime6_c", ColumnType::Timestamp)].map(micros);
        let columns =
            [column("decimal_c", decimal(8, 4)), column("date_c", ColumnType::Date)].into_iter().chain(times).collect();
        let decoder = table(Envelope::Debezium, &[], StreamSpec { undeclared: Undeclared::Ignore, ..stream(columns) });
        assert_outcomes(
            &decoder,
            &[(events["expected_snapshot"].to_string(), "123.4567 2020-07-17 18:00:22 2020-07-17T18:00:22.123456Z")],
        );
    }
}

#[test]
fn a_topic_remembers_how_its_decimals_are_written() {
    let decoder = table(Envelope::DebeziumUnwrapped, &[], stream(vec![column("price", decimal(10, 2))]));
    let kinds = |price: &str| {
        let message = json!({"price": price}).to_string();
        let found = decoder.decode(&kafka_batch(&[(None, None, Some(message.as_bytes()))])).unwrap().findings;
        found.kinds.iter().flatten().collect::<String>()
    };
    assert_eq!(["1234", "B88=", "1234"].map(kinds), ["unreadable", "", ""]);
}

#[test]
fn a_document_is_deleted_by_its_key() {
    let decoder = table(Envelope::Debezium, &["_id"], stream(vec![column("_id", ColumnType::String)]));
    let insert = json!({"after": r#"{"_id": {"$oid": "0a"}}"#, "op": "c"}).to_string();
    let key = json!({"id": r#"{"$oid": "0a"}"#}).to_string();
    assert_eq!(changes(&decoder, &[(&key, &insert), (&key, r#"{"op": "d"}"#)]), "+a -a");
}

#[test]
fn a_cloudevent_in_binary_mode_has_its_attributes_in_headers() {
    let data = || vec![Column { sensitive: true, ..column("id", ColumnType::Int) }];
    let message = br#"{"id": 7}"#;
    let raw = kafka_batch(&[(None, Some(("ce_specversion", b"1.0")), Some(message))]);
    assert_eq!(outcome(&decoder(stream(data())).decode(&raw).unwrap(), 0), "7");
    let attributes = ["specversion", "id"].map(|name| column(name, ColumnType::String));
    let whole = decoder(stream([&attributes[..], &[object("data", data())]].concat()));
    assert_eq!(outcome(&whole.decode(&raw).unwrap(), 0), "1.0 - {id: 7}");
    assert_eq!(whole.show(message, None), "***");
}

#[test]
fn protobuf_that_cannot_say_null_sends_nothing_for_it() {
    let decoder = |label: &str| {
        let row = format!("message Value {{ int32 id = 1; {label} int32 owner = 2; int32 rank = 3; }}");
        let event = format!("syntax = \"proto3\"; message Envelope {{ Value after = 2; string op = 4; {row} }}");
        let columns = vec![required(column("id", ColumnType::Int)), column("rank", ColumnType::Int)];
        table(Envelope::Debezium, &["id"], registered(Framing::Confluent, &[(WireFormat::Protobuf, &event)], columns))
    };
    let insert = hex("00 00 00 00 01 00 12 00 22 01 'c'");
    assert_outcomes(&decoder(""), &[(&insert, "0 -")]);
    assert_outcomes(&decoder("optional"), &[(&insert, "0 0")]);
    assert_damage_is_contained(&decoder(""), &insert);
}

#[test]
fn damage_to_a_wrapper_or_a_document_is_contained() {
    let columns = || vec![object("box", vec![column("n", ColumnType::Int)]), column("price", decimal(10, 2))];
    let row = json!({"box": r#"{"n": 1}"#, "price": "BNI="});
    let schema = json!({"fields": [{"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}]});
    let event = json!({"specversion": "1.0", "id": "1", "source": "s", "type": "t", "data": {"schema": schema, "payload": row}});
    assert_damage_is_contained(&decoder(stream(columns())), event.to_string().as_bytes());
    let document = json!({"after": r#"{"box": {"n": {"$numberInt": "1"}}, "price": NaN}"#, "op": "c"});
    assert_damage_is_contained(&table(Envelope::Debezium, &[], stream(columns())), document.to_string().as_bytes());
}
