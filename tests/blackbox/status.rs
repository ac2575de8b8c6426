//! `stipule status --since`.

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, said, until};

const CONTRACTS: [(&str, &str); 2] = [
    ("orders", "{name: orders, schema: [{name: id, type: int, range: [0, 9]}]}"),
    ("refunds", "{name: refunds, schema: [{name: id, type: int}]}"),
];

#[test]
fn the_gate_remembers_a_breach_that_is_over_and_refuses_what_it_cannot_know() {
    let folder = Folder::new();
    let broker = Broker::new(&["orders", "refunds"]);
    for (name, contract) in CONTRACTS {
        folder.write(&format!("contracts/{name}.yaml"), contract);
        broker.send(name, &[r#"{"id": 1}"#]);
    }
    let server = folder.listen(&["serve", "contracts", "--from", "earliest", "--brokers", &broker.address()]);
    let status = |arguments: &[&str]| {
        let output = folder.run(&[&["status", "--url", server.address()], arguments].concat());
        (output.status.code().unwrap(), said(&output))
    };
    let now = || server.rows("SELECT now()")[0][0].as_str().unwrap().to_owned();
    server.expect("SELECT messages, status FROM contracts", json!([[1, "ok"], [1, "ok"]]));
    let before = now();
    broker.send("orders", &[r#"{"id": 10}"#]);
    server.expect("SELECT slo, severity FROM incidents", json!([["id.range", "warning"]]));
    let open = r#"stipule_incident_open{contract="orders",slo="id.range"} 1"#;
    until("the incident's metric", || server.get("/metrics").contains(open).then_some(()));

    // Taking the rule away resolves its incident at once.
    folder.write("contracts/orders.yaml", CONTRACTS[0].1.replace(", range: [0, 9]", ""));
    server.request("POST", "/api/v1/reload").send().unwrap();
    server.expect("SELECT status FROM incidents", json!([["resolved"]]));
    until("all to be well", || (status(&[]).0 == 0).then_some(()));
    assert!(!server.get("/metrics").contains(open));

    let (code, text) = status(&["--since", &before]);
    assert!(code == 1 && text.contains("id.range") && text.contains("resolved"), "{text}");
    let (code, text) = status(&["orders", "--since", "1h", "--format", "json"]);
    assert_eq!(code, 1);
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["incidents"][0]["slo"], "id.range");
    for (arguments, expected, words) in [
        (&["--since", &before, "--fail-on", "critical"][..], 0, "id.range"),
        (&["refunds", "--since", &before], 0, "no incidents since"),
        (&["orders", "--since", &now()], 0, "no incidents since"),
        (&["refunds", "--since", "35d"], 2, "refunds: unknown before"),
        (&["--since", "36d"], 2, "incidents are kept only back to"),
        (&["--since", "9999-01-01"], 2, "is in the future"),
        (&["--since", "lately"], 2, "expected a time"),
    ] {
        let (code, text) = status(arguments);
        assert!(code == expected && text.contains(words), "{arguments:?}: {code} {text}");
    }
}
