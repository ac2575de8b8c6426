//! `serve` on what a Flink job writes. The records are written here by hand; `tests/flink` has a real job.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, Server, said, until};

const CONTRACT: &str = "
name: orders
schema: [{name: id, type: bigint, range: [1, null]}, {name: note, type: string}]
rules: [{name: not_zeroed, check: avg(id) > 0}]
sla: {freshness: 1 hour, volume: {max: 100}}
";
const CONFIG: &str = "flink: {contracts: [orders], topic_prefix: q.}\nsource: {stalled_after: 4 seconds}";
const SERVE: [&str; 6] = ["serve", "orders.yaml", "--config", "stipule.yaml", "--from", "earliest"];

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros().try_into().unwrap()
}

fn folder(contract: &str) -> Folder {
    let folder = Folder::new();
    folder.write("orders.yaml", contract);
    folder.write("stipule.yaml", CONFIG);
    folder
}

/// Reports progress until the query gives these rows.
fn beat_until(broker: &Broker, server: &Server, fingerprint: &str, query: &str, rows: &Value) {
    until(&format!("{query} to give {rows}"), || {
        let progress = json!({"fingerprint": fingerprint, "counter": ":progress", "read_to": now()});
        broker.send("q.orders.counts", &[&progress.to_string()]);
        (server.rows(query) == *rows).then_some(())
    });
}

#[test]
fn the_reports_of_a_job_feed_the_views_and_its_silence_is_a_breach() {
    let (folder, broker) = (folder(CONTRACT), Broker::new(&["orders", "q.orders.counts", "q.orders.violations"]));
    let job = said(&folder.run(&["compile", "orders.yaml", "--target", "flink", "--config", "stipule.yaml"]));
    assert!(
        job.contains("'topic' = 'q.orders.counts'") && job.contains("  not_zeroed: it needs the messages"),
        "{job}"
    );
    let fingerprint = &job.split_once("INSERT INTO counts\nSELECT '").unwrap().1[..16];
    let at = now();
    let count = |counter: &str, messages: u64| json!({"counter": counter, "messages": messages, "bytes": 0, "first_at": at, "last_at": at, "newest_event": at});
    let mut drift = count(":new_field", 7);
    (drift["field"], drift["observed_type"]) = ("coupon".into(), "string".into());
    for record in [count(":decoded", 90), count(":decoded", 30), count("id.range", 6), count(":invalid", 6), drift] {
        broker.send("q.orders.counts", &[&record.to_string()]);
    }
    for fingerprint in [fingerprint, "another"] {
        let violation = json!({"fingerprint": fingerprint, "rule": "id.range", "observed": "0", "kafka_offset": 41});
        broker.send("q.orders.violations", &[&violation.to_string()]);
    }
    broker.send("orders", &["never read"]);
    let server = folder.listen(&[&SERVE[..], &["--brokers", &broker.address()]].concat());

    let statuses = "SELECT slo, status FROM slos WHERE slo NOT LIKE '%.type' ORDER BY slo";
    let all = |of: [&str; 5]| {
        json!([
            ["decode", of[0]],
            ["id.range", of[1]],
            ["not_zeroed", "skipped"],
            ["sla.freshness", of[2]],
            ["sla.volume", of[3]],
            ["source.readable", of[4]]
        ])
    };
    beat_until(&broker, &server, fingerprint, statuses, &all(["ok", "breached", "ok", "breached", "ok"]));
    server.expect("SELECT topic, messages, invalid_messages FROM contracts", json!([["orders", 120, 6]]));
    server.expect("SELECT checked, violations FROM rules WHERE rule = 'id.range'", json!([[120, 6]]));
    server.expect("SELECT severity, topic, kafka_offset FROM violations", json!([["warning", "orders", 41]]));
    server.expect("SELECT field, change, messages FROM schema_drift", json!([["coupon", "new_field", 7]]));
    server.expect("SELECT rule, violations FROM history", json!([["id.range", 6]]));

    server.expect(statuses, all(["unknown", "unknown", "unknown", "unknown", "breached"]));
    let says = |words: &str| format!("SELECT slo FROM slos WHERE reason LIKE '%: the Flink job {words}%'");
    server.expect(&says("reports no progress"), json!([["source.readable"]]));
    beat_until(&broker, &server, "another", &says("was compiled from other rules"), &json!([["source.readable"]]));
}

#[test]
fn a_view_of_messages_that_stay_in_flink_is_refused_with_the_reason() {
    let folder = folder(&format!("{CONTRACT}views: [{{name: ids, sql: SELECT id FROM orders}}]"));
    let broker = Broker::new(&[]);
    let served = folder.run(&[&SERVE[..], &["--listen", "127.0.0.1:0", "--brokers", &broker.address()]].concat());
    for output in [served, folder.run(&["lint", "orders.yaml", "--config", "stipule.yaml"])] {
        assert_eq!(output.status.code(), Some(2));
        assert!(said(&output).contains("`orders` runs on Flink, so its messages are not here"), "{}", said(&output));
    }
}

#[test]
fn every_kind_of_rule_loads_without_the_messages() {
    let (folder, broker) = (folder(include_str!("../flink/awkward.yaml")), Broker::new(&[]));
    folder.write("stipule.yaml", "flink: {contracts: awkward}");
    let server = folder.listen(&[&SERVE[..], &["--brokers", &broker.address()]].concat());
    server.expect("SELECT DISTINCT status FROM slos", json!([["unknown"]]));
}

#[test]
fn no_job_is_written_for_a_rule_that_flink_cannot_run() {
    let folder = folder(&CONTRACT.replace("avg(id) > 0", "reverse(note) <> ''"));
    let output = folder.run(&["compile", "orders.yaml", "--target", "flink"]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]));
    assert!(said(&output).contains("Flink cannot run the rule `not_zeroed`: it calls reverse()"), "{}", said(&output));
}
