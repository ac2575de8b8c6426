//! `diff` against git and Kafka, and `publish` against a mock of Confluent's registry, built from its API reference.

use std::collections::BTreeMap;
use std::process::{Command, Output};
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::{Broker, Folder, said};

#[track_caller]
fn assert_ends(output: &Output, status: i32, words: &str) {
    assert!(
        output.status.code() == Some(status) && said(output).contains(words),
        "{}: {}",
        output.status,
        said(output)
    );
}

fn record(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "Order", "fields": [{fields}]}}"#)
}

#[test]
fn a_revision_is_read_with_the_files_that_it_includes() {
    let folder = Folder::new();
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]);
        assert!(git.args(arguments).current_dir(folder.path("")).output().unwrap().status.success());
    };
    git(&["init"]);
    git(&["commit", "--allow-empty", "-m", "Start"]);
    folder.write("my contracts/orders.yaml", "name: orders\nschema: ../schemas/order.avsc");
    folder.write("schemas/order.avsc", record(r#"{"name": "id", "type": "long"}"#));
    git(&["add", "."]);
    git(&["commit", "-m", "Add a contract"]);
    folder.write("schemas/order.avsc", record(r#"{"name": "id", "type": "int"}"#));

    let diff = |old: &str, new: &str| folder.run(&["diff", old, new]);
    assert_ends(&diff("git:HEAD:my contracts", "my contracts"), 1, "narrowed from bigint to int");
    assert_ends(&diff("git:HEAD:.", "git:HEAD:my contracts/orders.yaml"), 0, "no change");
    assert_ends(&diff("git:HEAD~:my contracts", "my contracts"), 0, "the contract is new");
    assert_ends(&diff("git:HEAD:contrcts", "my contracts"), 2, "has no contrcts");
    assert_ends(&diff("git:absent:my contracts", "my contracts"), 2, "no revision `absent`");
    assert_ends(&diff("git:HEAD", "my contracts"), 2, "git:REV:PATH");
    for old in ["git:HEAD:orders.yaml", "git:HEAD:my contracts/orders.yaml"] {
        let mut inside = folder.command(&["diff", old, "orders.yaml"]);
        assert_ends(&inside.current_dir(folder.path("my contracts")).output().unwrap(), 1, "narrowed");
    }
}

#[test]
fn evidence_comes_from_a_topic_of_framed_json() {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    broker.send("orders", &["\0\0\0\0\u{1}{\"a\": 1}", "\0\0\0\0\u{1}{\"a\": 1, \"b\": 2}", "{\"a\": 1, \"b\": 2}"]);
    folder.write("old.json", r#"{"title": "orders", "type": "object"}"#);
    folder.write("new.json", r#"{"title": "orders", "type": "object", "maxProperties": 1}"#);
    let output = folder.run(&["diff", "old.json", "new.json", "--brokers", &broker.address(), "--from", "earliest"]);
    assert_ends(&output, 1, "the new json_schema would have rejected 2 of 3 messages");
}

/// The versions of each subject, as they were posted.
type Subjects = Arc<Mutex<BTreeMap<String, Vec<Value>>>>;
type Answer = (StatusCode, Json<Value>);

fn refuse(code: u16, message: &str) -> Answer {
    let status = StatusCode::from_u16(if code > 999 { code / 100 } else { code }).unwrap();
    (status, Json(json!({"error_code": code, "message": message})))
}

/// A schema is incompatible with the latest version if it says `unfit`, and with an earlier one if it says `stale`.
async fn answer(
    State(subjects): State<Subjects>,
    Path(path): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer {
    let (mut subjects, text) = (subjects.lock(), body["schema"].as_str().unwrap());
    let is_there =
        |to: &Value| subjects.get(to["subject"].as_str().unwrap()).is_some_and(|all| to["version"] == all.len());
    if headers.get("authorization").is_some_and(|given| given != "Bearer right") {
        return refuse(401, "Unauthorized");
    }
    if text.contains("invalid") || !body["references"].as_array().unwrap().iter().all(is_there) {
        return refuse(42201, "Invalid schema");
    }
    let ok = |answer| (StatusCode::OK, Json(answer));
    let (route, subject) = path.split_once("subjects/").unwrap();
    match (route, subject.rsplit_once("/versions")) {
        ("compatibility/", Some((subject, "/latest"))) if !subjects.contains_key(subject) => {
            refuse(40401, "Subject not found")
        }
        ("compatibility/", _) => {
            ok(json!({"is_compatible": !text.contains("unfit"), "messages": ["a field lacks a default"]}))
        }
        ("", Some(_)) if text.contains("stale") => refuse(409, "incompatible with an earlier schema"),
        ("", Some((subject, _))) => {
            let versions = subjects.entry(subject.into()).or_default();
            versions.extend((!versions.contains(&body)).then_some(body));
            ok(json!({"id": 100 + versions.len()}))
        }
        ("", None) => match subjects.get(subject).map(|versions| versions.iter().position(|one| *one == body)) {
            None => refuse(40401, "Subject not found"),
            Some(None) => refuse(40403, "Schema not found"),
            Some(Some(index)) => ok(json!({"subject": subject, "id": 101 + index, "version": index + 1})),
        },
        _ => refuse(404, "HTTP 404 Not Found"),
    }
}

/// It serves for as long as the runtime lives.
fn registry() -> (tokio::runtime::Runtime, String, Subjects) {
    let (runtime, subjects) = (tokio::runtime::Runtime::new().unwrap(), Subjects::default());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(
        axum::serve(listener, Router::new().route("/{*path}", post(answer)).with_state(subjects.clone())).into_future(),
    );
    (runtime, url, subjects)
}

#[test]
fn schemas_are_registered_only_if_all_are_compatible() {
    let ((_runtime, url, subjects), folder) = (registry(), Folder::new());
    let publish = |more: &[&str]| folder.run(&[&["publish", "contracts", "--registry", &url], more].concat());
    let write = |field: &str| {
        let schema = format!("[{{name: {field}, type: int, range: [1, 9]}}]");
        folder.write("contracts/orders.yaml", format!("{{name: orders, source: {{format: avro}}, schema: {schema}}}"));
    };
    write("id");
    assert_ends(&publish(&["--dry-run"]), 0, "orders-value: compatible, and not registered");
    assert!(subjects.lock().is_empty());
    for _ in 0..2 {
        assert_ends(&publish(&[]), 0, "orders-value: registered as version 1, with id 101");
    }
    assert_eq!(subjects.lock()["orders-value"][0]["schemaType"], "AVRO");
    assert_ends(&publish(&["--subject", "other", "--format", "json"]), 0, "id.range");
    assert_ends(&folder.run(&["publish", "contracts", "--registry", &format!("{url}/wrong")]), 2, "check its `url`");
    write("stale");
    assert_ends(&publish(&[]), 1, "incompatible with an earlier schema");
    write("invalid");
    assert_ends(&publish(&[]), 2, "Invalid schema");
    write("unfit");
    folder.write("contracts/a.yaml", "{name: a, schema: [{name: b, type: int}]}");
    assert_ends(&publish(&[]), 1, "a field lacks a default");
    assert_ends(&publish(&["--subject", "one"]), 2, "both for the subject one");
    assert_eq!(subjects.lock().values().map(Vec::len).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_proto_file_is_registered_as_written_after_its_imports() {
    let ((_runtime, url, subjects), folder) = (registry(), Folder::new());
    let text = "syntax = \"proto3\";\nimport \"geo/address.proto\";\nimport \"google/protobuf/timestamp.proto\";\n\
                message Order { Address to = 7; google.protobuf.Timestamp at = 9; }\n";
    folder.write("order.proto", text);
    folder.write("geo/address.proto", "syntax = \"proto3\";\nmessage Address { string city = 1; }\n");
    let publish = |token: &str, more: &[&str]| {
        folder.write("place.yaml", format!("registry: {{url: '{url}', token: {token}}}"));
        folder.run(&[&["publish", "order.proto", "--config", "place.yaml"], more].concat())
    };
    assert_ends(&publish("wrong", &[]), 2, "check its credentials");
    assert_ends(&publish("right", &["--dry-run"]), 2, "lacks the import geo/address.proto");
    assert_ends(&publish("right", &[]), 0, "Order-value: registered as version 1");
    let references = json!([{"name": "geo/address.proto", "subject": "geo/address.proto", "version": 1}]);
    assert_eq!(
        subjects.lock()["Order-value"],
        [json!({"schema": text, "schemaType": "PROTOBUF", "references": references})]
    );
}
