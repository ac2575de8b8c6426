//! `monitor.profiles` in a server. `tests/cases/profiles` has its figures, and `tests/system` kills it under load.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, Server, said, serve_orders};

const ORDERS: &str = "
name: orders
schema:
  - {name: id, type: int}
  - {name: name, type: string}
  - {name: contact, type: string}
views:
  - {name: names, sql: \"SELECT max(max) AS last FROM profiles WHERE field = 'name'\"}
";
const TOTALS: &str =
    "SELECT field, sum(messages), max(max), bool_and(looks_like_pii) FROM profiles GROUP BY 1 ORDER BY 1";

fn serve(folder: &Folder, broker: &Broker) -> Server {
    folder.listen(&["serve", "orders.yaml", "--brokers", &broker.address(), "--from", "earliest"])
}

fn edit(folder: &Folder, server: &Server, contract: &str) {
    folder.write("orders.yaml", contract);
    assert_eq!(server.request("POST", "/api/v1/reload").send().unwrap().status(), 200);
}

#[test]
fn a_restart_and_an_edit_keep_all_but_a_field_of_another_type_and_a_mark_hides_the_past() {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    folder.write("orders.yaml", ORDERS);
    let order = r#"{"id": 7, "name": "secret", "contact": "ada@example.com"}"#;
    // Closed days, closed hours and the running one.
    let now = chrono::Utc::now();
    for hours_ago in [240, 100, 3, 0] {
        broker.send_at("orders", order, now - chrono::TimeDelta::hours(hours_ago));
    }
    let server = serve(&folder, &broker);
    server.expect(TOTALS, json!([["contact", 4, null, true], ["id", 4, "7", false], ["name", 4, "secret", false]]));
    let before = server.rows("SELECT * FROM profiles");
    assert_eq!(before.as_array().unwrap().len(), 12);
    assert_eq!(server.terminate(), Some(0));

    let server = serve(&folder, &broker);
    assert_eq!(server.rows("SELECT * FROM profiles"), before);
    server.expect("SELECT last FROM names", json!([["secret"]]));
    let edited =
        ORDERS.replace("type: int}", "type: bigint}").replace("name, type: string", "name, type: string, pii: true");
    edit(&folder, &server, &edited);
    broker.send("orders", &[r#"{"id": 1, "name": "secret"}"#]);
    server.expect(TOTALS, json!([["contact", 5, null, true], ["id", 1, "1", false], ["name", 5, null, false]]));
    assert_eq!(server.rows("SELECT last FROM names"), json!([[null]]));
    assert!(!server.rows("SELECT * FROM profiles").to_string().contains("secret"));

    edit(&folder, &server, &edited.replace("schema:", "source: {topic: another}\nschema:"));
    server.expect(TOTALS, json!([]));
}

#[test]
fn a_follower_gets_each_change() {
    let (_folder, broker, server) = serve_orders("", &[]);
    let lines = BufReader::new(server.request("GET", "/api/v1/views/profiles/changes").send().unwrap()).lines();
    let mut events =
        lines.map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok());
    assert_eq!(events.next().unwrap()["rows"], json!([]));
    broker.send("orders", &[r#"{"id": 3}"#]);
    let event = events.next().unwrap();
    let changes = event["changes"].as_array().unwrap().iter();
    let changes = changes.map(|change| json!([change["weight"], change["row"]["field"], change["row"]["max"]]));
    assert_eq!(Value::from_iter(changes), json!([[1, "id", "3"], [1, "note", null]]));
}

#[test]
fn a_query_reads_many_contracts_in_parts_and_says_which_has_too_many_fields() {
    let folder = Folder::new();
    for (name, fields) in [("a", 1_001), ("b", 900), ("c", 800)] {
        let schema: String = (0..fields).map(|nth| format!("  - {{name: f{nth}, type: json}}\n")).collect();
        let head =
            format!("name: {name}\nsource: {{topic: t, event_time: at}}\nschema:\n  - {{name: at, type: timestamp}}\n");
        folder.write(&format!("contracts/{name}.yaml"), head + &schema);
    }
    folder.write(
        "t.jsonl",
        (10..20).map(|hour| format!("{{\"at\": \"2026-03-01T{hour}:00:00Z\"}}\n")).collect::<String>(),
    );
    let sql = "SELECT contract, count(*) AS n FROM profiles WHERE contract <> 'b' GROUP BY 1 ORDER BY 1";
    let output = folder.run(&["check", "contracts", "--input", "a=t.jsonl", "--format", "json", "--sql", sql]);
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", said(&output)));
    assert_eq!(answer["rows"], json!([{"contract": "a", "n": 10_000}, {"contract": "c", "n": 8_010}]));
    assert!(said(&output).contains("only the first 1,000 fields of a have a profile"), "{}", said(&output));
}
