//! An error budget is spent by counts, never by the average of ratios.

use serde_json::{Value, json};

use crate::harness::{Folder, said};

#[test]
fn intervals_with_1_of_100_and_0_of_0_and_0_of_900_bad_leave_90_percent() {
    let folder = Folder::new();
    folder.write(
        "orders.yaml",
        "name: orders
source: {event_time: at}
schema: [{name: at, type: timestamp}, {name: n, type: int, range: [0, 9]}]
sla: {validity: {target: 99%, budget: 30 days}}",
    );
    let at = |hour: u8, n: u8| format!("{{\"at\": \"2026-03-01T{hour}:00:00Z\", \"n\": {n}}}\n");
    folder.write("orders.jsonl", [at(10, 10), at(10, 1).repeat(99), at(12, 1).repeat(900)].concat());
    let query = "SELECT round(budget_remaining, 9) AS remaining FROM slos WHERE slo = 'sla.validity'";
    let options = ["--input", "orders.jsonl", "--now", "2026-03-01T12:01:00Z", "--format", "json", "--sql", query];
    let output = folder.run(&[&["check", "orders.yaml"], &options[..]].concat());
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", said(&output)));
    assert_eq!(answer["rows"], json!([{"remaining": 0.9}]));
}
