//! What the API and the metrics say when stipule itself is at fault.

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, serve_orders, until};

#[test]
fn a_failed_view_is_a_metric_and_can_be_silenced() {
    let folder = Folder::new();
    let broker = Broker::new(&["orders"]);
    folder.write(
        "orders.yaml",
        "name: orders\nschema: [{name: id, type: bigint, unique: true}]\n\
         views: [{name: each, sql: 'SELECT id, count(*) FROM orders GROUP BY id'}]",
    );
    folder.write("stipule.yaml", "limits: {view_state_bytes: 50000}");
    let messages: Vec<_> = (0..10_000).map(|id| format!(r#"{{"id": {id}}}"#)).collect();
    broker.send("orders", &messages.iter().map(String::as_str).collect::<Vec<_>>());
    let serve =
        ["serve", "orders.yaml", "--config", "stipule.yaml", "--from", "earliest", "--brokers", &broker.address()];
    let server = folder.listen(&serve);
    for line in [
        r#"stipule_view_failed{view="each",built_in="false"} 1"#,
        r#"stipule_view_failed{view="checks.orders",built_in="true"} 1"#,
    ] {
        until(line, || server.get("/metrics").contains(line).then_some(()));
    }
    for (contract, slo, expected) in [
        ("*", "views.each", 201),
        ("*", "checks.orders", 201),
        ("*", "checkpoints", 201),
        ("*", "views.other", 400),
        ("orders", "checkpoints", 400),
    ] {
        let silence = json!({"contract": contract, "slo": slo, "duration": "1h", "reason": "known"});
        assert_eq!(
            server.request("POST", "/api/v1/silences").json(&silence).send().unwrap().status(),
            expected,
            "{slo}"
        );
    }
}

#[test]
fn failing_checkpoints_are_a_metric_and_their_cause_takes_a_token() {
    let (folder, _broker, server) = serve_orders("tokens: [{token: t, role: read}]\ncheckpoint_interval: 1s", &[]);
    let get = |path: &str| server.request("GET", path).bearer_auth("t").send().unwrap().text().unwrap();
    let error = || serde_json::from_str::<Value>(&get("/api/v1/checkpoints")).unwrap()["error"].clone();
    assert!(get("/metrics").contains("\nstipule_checkpoint_failing 0\n"));

    // A checkpoint is first written under this name.
    let obstacle = folder.path("stipule-state/partial");
    until("the name to be free", || std::fs::create_dir(&obstacle).ok());
    let cause = until("a checkpoint to fail", || error().as_str().map(str::to_owned));
    assert!(get("/metrics").contains("\nstipule_checkpoint_failing 1\n"));
    let ready = server.get("/readyz");
    assert!(ready.starts_with("checkpoints cannot be written") && !ready.contains(&cause), "{ready}");

    std::fs::remove_dir(&obstacle).unwrap();
    until("a checkpoint to be written", || error().is_null().then_some(()));
    assert!(get("/metrics").contains("\nstipule_checkpoint_failing 0\n"));
}
