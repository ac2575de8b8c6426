//! `serve --learn` with a registry that is missing, hangs or gains tags.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::{Json, Router};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::harness::{Broker, Folder, Server};

/// The config for a registry that serves for as long as the runtime lives.
fn registry(runtime: &Runtime, routes: Router) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let config = format!("registry: {{url: 'http://{}'}}\n", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, routes).into_future());
    config
}

fn learn(folder: &Folder, broker: &Broker, config: &str) -> Server {
    folder.write("stipule.yaml", config);
    folder.listen(&["serve", "--config", "stipule.yaml", "--brokers", &broker.address(), "--learn"])
}

#[test]
fn a_contract_is_learned_again_with_a_registry_and_follows_its_tags_and_the_zone() {
    let runtime = Runtime::new().unwrap();
    let with_tags = |tags: &[&str]| {
        let fields = json!([{"name": "who", "type": "string", "confluent:tags": tags}]);
        let schema = json!({"type": "record", "name": "Visit", "fields": fields});
        let version = json!({"id": 1, "version": 1, "schema": schema.to_string()});
        registry(&runtime, Router::new().fallback(move || std::future::ready(Json(version.clone()))))
    };
    let folder = Folder::new();
    let broker = Broker::new(&["visits"]);
    broker.send("visits", &["\0\0\0\0\x01\x06Ada"; 150]);
    // With messages in several hours it is no table.
    for hours in 1..=3 {
        broker.send_at("visits", "\0\0\0\0\x01\x06Bob", chrono::Utc::now() - chrono::TimeDelta::hours(2 * hours));
    }

    let server = learn(&folder, &broker, "");
    server.expect("SELECT kind, reason LIKE '%no `registry`%' FROM monitor.topics", json!([["text", true]]));
    assert_eq!(server.log().matches("of visits is incomplete").count(), 1, "{}", server.log());
    assert_eq!(server.terminate(), Some(0));

    let server = learn(&folder, &broker, &with_tags(&[]));
    server.expect("SELECT field, pii FROM fields", json!([["who", false]]));
    server.expect("SELECT origin, reason IS NULL FROM monitor.topics", json!([["learned", true]]));
    assert_eq!(server.terminate(), Some(0));

    let server = learn(&folder, &broker, &(with_tags(&["PII"]) + "timezone: Asia/Tokyo"));
    server.expect("SELECT field, pii FROM fields", json!([["who", true]]));
    let stored = std::fs::read_to_string(folder.path("stipule-state/learned.json")).unwrap();
    assert!(stored.contains("Asia/Tokyo"), "{stored}");
}

#[test]
fn a_registry_that_hangs_is_not_asked_for_each_topic() {
    let runtime = Runtime::new().unwrap();
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let hang = move || {
        counter.fetch_add(1, Ordering::Relaxed);
        std::future::pending::<()>()
    };
    let topics = ["a", "b", "c", "d", "e", "f"];
    let broker = Broker::new(&topics);
    for topic in topics {
        broker.send(topic, &[r#"{"n": 1}"#]);
    }
    let folder = Folder::new();
    let server = learn(&folder, &broker, &registry(&runtime, Router::new().fallback(hang)));
    server.expect("SELECT count(*) FROM monitor.topics WHERE reason LIKE '%did not answer%'", json!([[6]]));
    assert!((1..topics.len()).contains(&asked.load(Ordering::Relaxed)), "{asked:?}");
}
