//! Contracts that take their schema from a mock of Confluent's registry: its rule sets, and Protobuf's editions.

use std::collections::BTreeMap;

use axum::{Json, Router};
use serde_json::{Value, json};

use crate::harness::{Broker, Folder, said};

/// A folder with a contract for the one schema of a registry, which serves for as long as the runtime lives.
fn with_subject(version: Value, more: &str) -> (tokio::runtime::Runtime, Folder) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let folder = Folder::new();
    folder.write("stipule.yaml", format!("registry: {{url: 'http://{}'}}", listener.local_addr().unwrap()));
    folder.write("people.yaml", format!("name: people\nschema: {{subject: people-value}}\n{more}"));
    let routes = Router::new().fallback(move || std::future::ready(Json(version.clone())));
    runtime.spawn(axum::serve(listener, routes).into_future());
    (runtime, folder)
}

/// The rules that each of some messages breaks, and the report.
fn check(folder: &Folder, source: &[&str], messages: usize, first_offset: usize) -> (Vec<String>, String) {
    let arguments = ["check", "people.yaml", "--config", "stipule.yaml", "--violations", "found.jsonl"];
    let report = said(&folder.run(&[&arguments, source].concat()));
    let found = std::fs::read_to_string(folder.path("found.jsonl")).expect(&report);
    let mut broken = BTreeMap::<u64, Vec<String>>::new();
    for row in found.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        broken.entry(row["kafka_offset"].as_u64().unwrap()).or_default().push(row["rule"].as_str().unwrap().into());
    }
    let rules_at = |offset: usize| {
        let mut rules = broken.get(&(offset as u64)).cloned().unwrap_or_default();
        rules.sort();
        rules.join(" ")
    };
    ((first_offset..).take(messages).map(rules_at).collect(), report)
}

/// Holds each message to the rules that it must break, and gives the report.
#[track_caller]
fn assert_breaks(version: Value, more: &str, cases: &[(Value, &str)]) -> String {
    let (_runtime, folder) = with_subject(version, more);
    folder.write("people.jsonl", cases.iter().map(|(message, _)| format!("{message}\n")).collect::<String>());
    let (broken, report) = check(&folder, &["--input", "people.jsonl"], cases.len(), 1);
    assert_eq!(broken, cases.iter().map(|(_, rules)| *rules).collect::<Vec<_>>(), "{report}");
    report
}

fn condition(name: &str, kind: &str, expr: &str) -> Value {
    json!({"name": name, "kind": "CONDITION", "mode": "WRITE", "type": kind, "expr": expr, "disabled": false})
}

fn with(mut rule: Value, key: &str, value: Value) -> Value {
    rule[key] = value;
    rule
}

#[test]
fn conditions_hold_in_each_format() {
    let avro = json!({"type": "record", "name": "hr.Person", "fields": [
        {"name": "age", "type": "int"},
        {"name": "ssn", "type": ["null", "string"], "confluent:tags": ["ID"]},
        {"name": "homes", "default": [], "type": {"type": "array", "items":
            {"type": "record", "name": "Home", "fields": [{"name": "zip", "type": "string"}]}}},
    ]});
    let home = json!({"type": "object", "properties": {"zip": {"type": "string"}}});
    let json_schema = json!({"type": "object", "properties": {
        "age": {"type": "integer"},
        "ssn": {"type": "string", "confluent:tags": ["ID"]},
        "homes": {"type": "array", "items": home},
    }});
    let proto = r#"syntax = "proto3"; package hr; import "confluent/meta.proto";
        message Person { int32 age = 1; optional string ssn = 2 [(confluent.field_meta).tags = "ID"]; repeated Home homes = 3; }
        message Home { string zip = 1; }"#;
    let rules = json!([
        condition("adult", "CEL", "has(message.homes) && size(message.homes) > 0 ; message.age >= 18"),
        with(condition("digits", "CEL_FIELD", r"value.matches(r'^\d+$')"), "tags", json!(["ID"])),
        with(condition("sane", "CEL_FIELD", "name == 'age' ; value < 150"), "onFailure", json!("NONE")),
    ]);
    let cases = [
        (json!({"age": 3}), ""),
        (json!({"age": 18, "ssn": "12", "homes": [{"zip": "1"}]}), ""),
        (json!({"age": 3, "homes": [{"zip": "1"}]}), "cel.adult"),
        (
            json!({"age": 20, "ssn": "x", "homes": [{"zip": "1"}, {"zip": "y"}]}),
            "homes[].zip.cel.digits ssn.cel.digits",
        ),
        (json!({"age": 150}), "age.cel.sane"),
    ];
    for (kind, schema) in [("AVRO", avro.to_string()), ("JSON", json_schema.to_string()), ("PROTOBUF", proto.into())] {
        let version = json!({"schemaType": kind, "schema": schema, "ruleSet": {"domainRules": rules},
            "metadata": {"tags": {"**.zip": ["ID"]}}});
        let report = assert_breaks(version, "", &cases);
        assert!(report.contains("age.cel.sane (info)") && !report.contains("skipped"), "{report}");
    }
}

#[test]
fn what_is_not_checked_is_listed_and_ciphertext_breaks_nothing() {
    let schema = json!({"type": "object", "properties": {
        "ssn": {"type": "string", "pattern": "^[0-9]{9}$", "confluent:tags": ["SECRET"]},
        "card": {"type": "string"},
        "age": {"type": ["integer", "null"]},
    }});
    let transform = |name, kind, expr| with(condition(name, kind, expr), "kind", json!("TRANSFORM"));
    let rule_set = json!({
        "domainRules": [
            condition("ssn_size", "CEL", "size(message.ssn) == 9"),
            condition("card_size", "CEL", "size(message.card) == 16"),
            condition("adult", "CEL", "message.age >= 18"),
            transform("mask", "CEL_FIELD", "name == 'card' ; 'XXXX'"),
            condition("masked", "CEL", "message.card == 'XXXX'"),
            with(transform("encrypt", "ENCRYPT", ""), "tags", json!(["SECRET"])),
            with(condition("off", "CEL", "false"), "disabled", json!(true)),
            with(condition("odd", "CEL", "false"), "priority", json!(1)),
            condition("known", "CEL", "has(message.age)"),
            condition("other", "JSONATA", "age > 1"),
            condition("nowhere", "CEL_FIELD", "name == 'nick' ; false"),
        ],
        "migrationRules": [with(transform("rename", "JSONATA", "$"), "mode", json!("UPGRADE"))],
    });
    let version = json!({"schemaType": "JSON", "schema": schema.to_string(), "ruleSet": rule_set});
    let cases = [
        (json!({"ssn": "AW3vYmFzZTY0IGNpcGhlcnRleHQ=", "card": "XXXX", "age": 20}), ""),
        (json!({"card": "1234", "age": 3}), "cel.adult cel.masked"),
    ];
    let report = assert_breaks(version, "fields: [{name: ssn, format: uuid}]", &cases);
    for skipped in [
        "ssn.pattern: the field is encrypted",
        "ssn.format: the field is encrypted",
        "cel.ssn_size: it reads a field that is encrypted",
        "cel.card_size: it reads a field that a transform changes",
        "cel.mask: a transform changes messages",
        "cel.encrypt: it encrypts fields",
        "cel.known: it uses `has` on a field that may be null",
        "cel.off: it is disabled",
        "cel.odd: it cannot be read: unknown field `priority`",
        "cel.other: conditions of the type `JSONATA`",
        "cel.nowhere: it applies to no field",
        "cel.rename: a migration rule",
    ] {
        assert!(report.contains(skipped), "{skipped}\n{report}");
    }
}

#[test]
fn a_subject_whose_messages_are_encrypted_whole_is_refused() {
    let schema = json!({"type": "record", "name": "Person", "fields": [{"name": "age", "type": "int"}]});
    let rule_set = json!({"encodingRules": [{"name": "all", "kind": "TRANSFORM", "type": "ENCRYPT_PAYLOAD"}]});
    let (_runtime, folder) = with_subject(json!({"schema": schema.to_string(), "ruleSet": rule_set}), "");
    let output = folder.run(&["lint", "people.yaml", "--config", "stipule.yaml"]);
    assert!(!output.status.success() && said(&output).contains("encrypted whole"), "{}", said(&output));
}

#[test]
fn a_writers_schema_may_be_of_an_edition_and_import_protovalidate() {
    let schema = r#"edition = "2023"; import "buf/validate/validate.proto";
        message Person {
          message Home { int32 floor = 1 [features.field_presence = IMPLICIT, (buf.validate.field).int32.gt = 0]; }
          int32 age = 1 [(buf.validate.field).required = true];
          Home home = 2 [features.message_encoding = DELIMITED];
          int32 rank = 3 [features.field_presence = IMPLICIT];
        }"#;
    let version = json!({"schemaType": "PROTOBUF", "schema": schema});
    let (_runtime, folder) = with_subject(version, "fields: [{name: rank, required: true}]");
    let bodies = ["\x08\0\x13\x08\x02\x14", "", "\x08\x01\x13\x14"];
    let broker = Broker::new(&["people"]);
    broker.send("people", &bodies.map(|body| format!("\0\0\0\0\x01\0{body}")).each_ref().map(String::as_str));
    let (broken, report) = check(&folder, &["--brokers", &broker.address(), "--from", "earliest"], bodies.len(), 0);
    assert_eq!(broken, ["", "age.required", "home.floor.int32.gt"], "{report}");
}
