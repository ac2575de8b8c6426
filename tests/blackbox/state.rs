//! What outlives a restart or a reload, and what becomes of state that cannot be read or written.

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, Server, project, said, until};

const ORDERS: &str = "
name: orders
schema:
  - {name: id, type: bigint, unique: true}
  - {name: amount, type: int, range: [0, 10]}
views:
  - {name: total, sql: SELECT sum(amount) AS amount FROM orders}
  - {name: largest, sql: SELECT max(amount) AS amount FROM orders}
";
const COUNTS: &str = "SELECT rule, checked, violations FROM rules WHERE contract = 'orders' AND kind IN ('range', 'unique') ORDER BY rule";

fn serve(folder: &Folder, broker: &Broker) -> Server {
    folder.listen(&[
        "serve",
        "contracts",
        "--brokers",
        &broker.address(),
        "--from",
        "earliest",
        "--config",
        "stipule.yaml",
    ])
}

/// A server that has read two messages, the second of which breaks both rules.
fn started() -> (Folder, Broker, Server) {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders", "users"]));
    folder.write("contracts/orders.yaml", ORDERS);
    folder.write("stipule.yaml", "checkpoint_interval: 1 second");
    broker.send("orders", &[r#"{"id": 1, "amount": 5}"#, r#"{"id": 1, "amount": 20}"#]);
    let server = serve(&folder, &broker);
    server.expect(COUNTS, json!([["amount.range", 2, 1], ["id.unique", 2, 1]]));
    (folder, broker, server)
}

fn checkpoints(folder: &Folder) -> Vec<std::path::PathBuf> {
    let files = folder.path("stipule-state").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        files.filter(|path| path.extension().is_none() && path.to_string_lossy().contains("checkpoint-")).collect();
    files.sort();
    files
}

#[test]
fn a_restart_goes_on_where_it_stopped_and_the_folder_is_one_processs_alone() {
    let (folder, broker, server) = started();
    let second = folder.run(&["serve", "contracts", "--brokers", &broker.address(), "--listen", "127.0.0.1:0"]);
    assert!(
        second.status.code() == Some(2) && said(&second).contains("in use by another process"),
        "{}",
        said(&second)
    );
    assert_eq!(server.terminate(), Some(0));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.path("stipule-state").metadata().unwrap()) & 0o777, 0o700);

    broker.send("orders", &[r#"{"id": 1, "amount": 1}"#]);
    let server = serve(&folder, &broker);
    server.expect(COUNTS, json!([["amount.range", 3, 1], ["id.unique", 3, 2]]));
    server.expect("SELECT * FROM total", json!([[26]]));
    server.expect("SELECT count(*) FROM violations", json!([[3]]));
}

#[test]
fn a_damaged_checkpoint_falls_back_loudly_and_a_newer_one_is_left_alone() {
    let (folder, broker, server) = started();
    until("a checkpoint", || checkpoints(&folder).pop());
    assert_eq!(server.terminate(), Some(0));
    let newest = checkpoints(&folder).pop().unwrap();
    let mut bytes = std::fs::read(&newest).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&newest, &bytes).unwrap();
    let server = serve(&folder, &broker);
    server.expect(COUNTS, json!([["amount.range", 2, 1], ["id.unique", 2, 1]]));
    assert!(server.log().contains("is damaged"), "{}", server.log());
    assert_eq!(server.terminate(), Some(0));

    // The magic, and a frame that holds the number 3: its length, its CRC-32 and its four bytes.
    let newer =
        [&b"STIPULE\n"[..], &4_u64.to_le_bytes(), &CRC_OF_FORMAT_3.to_le_bytes(), &3_u32.to_le_bytes(), b"unknown"]
            .concat();
    folder.write("stipule-state/checkpoint-999999999999", &newer);
    let before = checkpoints(&folder);
    let refused = folder.run(&["serve", "contracts", "--brokers", &broker.address(), "--listen", "127.0.0.1:0"]);
    assert!(refused.status.code() == Some(2) && said(&refused).contains("state format 3"), "{}", said(&refused));
    assert_eq!((std::fs::read(before.last().unwrap()).unwrap(), checkpoints(&folder)), (newer, before));
}

const CRC_OF_FORMAT_3: u32 = 0x6A66_52FE;

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_degrades_readiness_and_stops_nothing_else() {
    let (folder, broker, server) = started();
    let ready = || server.request("GET", "/readyz").send().unwrap().status();
    // Every write to /dev/full fails as on a full disk. A checkpoint that fails removes the link.
    let fill = || drop(std::os::unix::fs::symlink("/dev/full", folder.path("stipule-state/partial")));
    until("readiness to go", || (fill(), ready()).1.is_server_error().then_some(()));
    assert!(server.log().contains("No space left on device"), "{}", server.log());
    broker.send("orders", &["cut short"]);
    until("an incident", || {
        (fill(), server.rows("SELECT count(*) FROM incidents WHERE slo = 'decode'") == json!([[1]])).1.then_some(())
    });
    until("readiness to come back", || ready().is_success().then_some(()));
}

#[test]
fn a_reload_keeps_what_is_unchanged_and_a_broken_file_keeps_its_last_version() {
    let (folder, broker, server) = started();
    folder.write("contracts/orders.yaml", ORDERS.replace("[0, 10]", "[0, 30]").replace("max(amount)", "min(amount)"));
    assert_eq!(server.request("POST", "/api/v1/reload").send().unwrap().status(), 200);
    broker.send("orders", &[r#"{"id": 1, "amount": 25}"#]);
    server.expect(COUNTS, json!([["amount.range", 1, 0], ["id.unique", 3, 2]]));
    server.expect("SELECT t.amount AS total, l.amount FROM total t, largest l", json!([[50, 25]]));
    server.expect("SELECT status FROM slos WHERE slo = 'amount.range'", json!([["ok"]]));
    server.expect(
        "SELECT name FROM views WHERE since > (SELECT min(since) FROM views) AND NOT built_in",
        json!([["largest"]]),
    );
    server.expect("SELECT rule FROM rules WHERE since > (SELECT min(since) FROM rules)", json!([["amount.range"]]));

    folder.write("contracts/orders.yaml", ORDERS.replace("sum(amount)", "sum(amuont)"));
    folder.write("contracts/users.yaml", "name: users\nschema: [{name: id, type: int}]");
    server.signal("HUP");
    server.expect("SELECT file, line FROM load_errors", json!([["contracts/orders.yaml", 7]]));
    assert!(server.get("/metrics").contains("stipule_load_errors 1"));
    broker.send("orders", &[r#"{"id": 2, "amount": 25}"#]);
    broker.send("users", &["{}"]);
    server.expect(
        "SELECT contract, messages, invalid_messages FROM contracts ORDER BY 1",
        json!([["orders", 4, 2], ["users", 1, 0]]),
    );
}

#[test]
fn a_new_reference_learns_the_keys_that_were_read_before_it() {
    let (folder, broker, server) = started();
    folder.write(
        "contracts/users.yaml",
        "name: users\nschema: [{name: last, type: bigint, references: {field: orders.id, grace: 1s}}]",
    );
    assert_eq!(server.request("POST", "/api/v1/reload").send().unwrap().status(), 200);
    broker.send("users", &[r#"{"last": 1}"#, r#"{"last": 7}"#]);
    server.expect("SELECT observed FROM violations WHERE contract = 'users'", json!([["7"]]));
    server.expect(COUNTS, json!([["amount.range", 2, 1], ["id.unique", 2, 1]]));
}

#[test]
fn a_config_map_swap_reloads() {
    use std::os::unix::fs::symlink;
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    folder.write("stipule.yaml", "");
    let swap = |version: &str| {
        folder.write(&format!("contracts/..{version}/orders.yaml"), format!("version: {version}{ORDERS}"));
        symlink(format!("..{version}"), folder.path("contracts/..data_tmp")).unwrap();
        std::fs::rename(folder.path("contracts/..data_tmp"), folder.path("contracts/..data")).unwrap();
    };
    swap("1");
    symlink("..data/orders.yaml", folder.path("contracts/orders.yaml")).unwrap();
    let server = serve(&folder, &broker);
    server.expect("SELECT version FROM contracts", json!([["1"]]));
    swap("2");
    server.expect("SELECT version FROM contracts", json!([["2"]]));
}

#[test]
fn a_view_past_its_limit_fails_alone() {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    folder.write(
        "contracts/orders.yaml",
        format!("{ORDERS}  - {{name: each, sql: 'SELECT id, count(*) FROM orders GROUP BY id'}}"),
    );
    folder.write("stipule.yaml", "limits: {view_state_bytes: 200000}");
    let messages: Vec<_> = (0..2_000).map(|id| format!(r#"{{"id": {id}, "amount": 1}}"#)).collect();
    broker.send("orders", &messages.iter().map(String::as_str).collect::<Vec<_>>());
    let server = serve(&folder, &broker);
    server.expect("SELECT * FROM total", json!([[2000]]));
    server.expect(
        "SELECT name, last_error LIKE '%view_state_bytes%' FROM views WHERE status = 'failed'",
        json!([["each", true]]),
    );
    server.expect("SELECT status FROM contracts", json!([["ok"]]));
}

#[test]
fn an_emptied_file_keeps_its_last_version_until_it_is_removed() {
    let (folder, _broker, server) = started();
    let reload = || server.request("POST", "/api/v1/reload").send().unwrap();
    folder.write("contracts/users.yaml", "name: users\nschema: [{name: id, type: int}]");
    folder.write("contracts/orders.yaml", "");
    reload();
    server.expect("SELECT file FROM load_errors", json!([["contracts/orders.yaml"]]));
    server.expect("SELECT contract, messages FROM contracts ORDER BY 1", json!([["orders", 2], ["users", 0]]));
    std::fs::remove_file(folder.path("contracts/orders.yaml")).unwrap();
    reload();
    server.expect("SELECT contract FROM contracts", json!([["users"]]));
}

/// Rows as arrays, in which equal numbers are spelled alike.
fn cells(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(cells).collect(),
        Value::Object(row) => row.values().map(cells).collect(),
        Value::Number(number) => number.as_f64().into(),
        other => other.clone(),
    }
}

/// Serves a copy of a state folder that the first release wrote, which is never written again, and holds it against the
/// `expected.json` beside it.
fn open_stored(name: &str, checkpoint: &str, brokers: &str) -> (Folder, Server) {
    let (folder, kept) = (Folder::new(), project("tests/state").join(name));
    for file in ["contracts/orders.yaml", "contracts/customers.yaml", &format!("state/{checkpoint}")] {
        folder.write(file, std::fs::read(kept.join(file)).unwrap());
    }
    let server = folder.listen(&["serve", "contracts", "--state", "state", "--brokers", brokers]);
    let expected = std::fs::read(kept.join("expected.json")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    assert!(expected.len() >= 10);
    for (query, rows) in expected {
        assert_eq!(cells(&server.rows(&query)), cells(&rows), "{query}");
    }
    assert!(!server.log().contains(" reset"), "{}", server.log());
    (folder, server)
}

#[test]
fn state_of_format_1_opens_whole() {
    // With no broker to answer, the frontier and so every window stay where they were.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    open_stored("format-1", "checkpoint-000000000001", &silent.local_addr().unwrap().to_string());
}

#[test]
fn state_of_the_first_release_opens_whole_and_its_keys_still_count() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (folder, server) = open_stored("0.1.0", "checkpoint-000000000009", &silent.local_addr().unwrap().to_string());
    assert_eq!(server.terminate(), Some(0));

    // These stand for the messages that the state has counted, and hold none of their keys.
    let broker = Broker::new(&["orders", "customers"]);
    broker.send("orders", &["{}"; 500]);
    broker.send("customers", &["{}"; 20]);
    broker.send("orders", &[r#"{"id": 17, "customer": 3}"#, r#"{"id": 123456, "customer": 123456}"#]);
    let server = folder.listen(&["serve", "contracts", "--state", "state", "--brokers", &broker.address()]);
    server.expect(
        "SELECT rule, violations FROM rules WHERE contract = 'orders' AND rule IN ('id.unique', 'customer.references') ORDER BY 1",
        json!([["customer.references", 64], ["id.unique", 21]]),
    );
    assert!(!server.log().contains(" reset"), "{}", server.log());
}

#[test]
fn an_edit_of_within_in_the_same_restart_as_the_upgrade_keeps_the_count() {
    let (folder, kept) = (Folder::new(), project("tests/state/0.1.0"));
    for file in ["contracts/customers.yaml", "state/checkpoint-000000000009"] {
        folder.write(file, std::fs::read(kept.join(file)).unwrap());
    }
    let orders = std::fs::read_to_string(kept.join("contracts/orders.yaml")).unwrap();
    folder.write("contracts/orders.yaml", orders.replace("3000 days", "2999 days"));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let brokers = silent.local_addr().unwrap().to_string();
    let server = folder.listen(&["serve", "contracts", "--state", "state", "--brokers", &brokers]);
    server.expect("SELECT violations FROM rules WHERE contract = 'orders' AND rule = 'id.unique'", json!([[20]]));
}

#[test]
fn a_contract_that_could_not_be_read_from_kafka_is_refused_alone() {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    let write = |file: &str, keys: &str| {
        folder.write(&format!("contracts/{file}.yaml"), format!("{keys}\nschema: [{{name: id, type: int}}]"));
    };
    write("orders", "name: orders");
    // Transactions need every replica's word.
    folder.write("stipule.yaml", format!("kafka: {{acks: '1', bootstrap.servers: '{}'}}", broker.address()));
    let server = folder.listen(&["serve", "contracts", "--from", "earliest", "--config", "stipule.yaml"]);
    write("a", "name: no topic");
    write("b", "name: b\nsource: {topic: '^(?!orders)'}");
    write("c", "name: c\nmode: enforce\nquarantine: {valid: good, invalid: bad}");
    assert_eq!(server.request("POST", "/api/v1/reload").send().unwrap().status(), 422);
    let files = json!([["contracts/a.yaml"], ["contracts/b.yaml"], ["contracts/c.yaml"]]);
    server.expect("SELECT file FROM load_errors ORDER BY 1", files);
    for (file, words) in [("a", "warning: \"no topic\" cannot name"), ("b", "error: the topic pattern")] {
        let linted = said(&folder.run(&["lint", &format!("contracts/{file}.yaml")]));
        assert!(linted.contains(words), "{linted}");
    }
    broker.send("orders", &["{}"]);
    server.expect("SELECT contract, messages FROM contracts", json!([["orders", 1]]));
}

#[test]
fn a_contract_that_names_another_cluster_is_refused_alone() {
    let (folder, own, other) = (Folder::new(), Broker::new(&["orders"]), Broker::new(&["users"]));
    let write = |name: &str, broker: &Broker| {
        let source = format!("source: {{topic: {name}, brokers: '{}'}}", broker.address());
        folder.write(
            &format!("contracts/{name}.yaml"),
            format!("name: {name}\n{source}\nschema: [{{name: id, type: int}}]"),
        );
    };
    write("orders", &own);
    let server = folder.listen(&["serve", "contracts", "--from", "earliest"]);
    write("users", &other);
    assert_eq!(server.request("POST", "/api/v1/reload").send().unwrap().status(), 422);
    server.expect("SELECT file FROM load_errors", json!([["contracts/users.yaml"]]));
    own.send("orders", &["{}"]);
    server.expect("SELECT contract, messages FROM contracts", json!([["orders", 1]]));
}
