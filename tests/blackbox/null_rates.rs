//! Learned null rates of several fields.

use serde_json::{Value, json};

use crate::harness::Folder;

const CONTRACT: &str = "name: t\nsource: {event_time: at}\nconsumers: [{name: reader, fields: [b]}]\nschema:
  - {name: at, type: timestamp, encoding: epoch_seconds}
  - {name: a, type: int, max_null_rate: learned}
  - {name: b, type: int, max_null_rate: learned}
  - {name: c, type: int, max_null_rate: learned}";

#[test]
fn fields_that_vanish_together_make_one_incident_and_a_later_one_its_own() {
    let message = |step: i64| {
        let until = |hour: i64| (step < hour * 30).then_some(1);
        json!({"at": 1_772_409_600 + step * 120, "a": until(110), "b": until(110), "c": until(114)}).to_string() + "\n"
    };
    let folder = Folder::new();
    folder.write("t.yaml", CONTRACT);
    folder.write("t.jsonl", (0..117 * 30).map(message).collect::<String>());
    let output = folder.run(&["backtest", "t.yaml", "--input", "t.jsonl", "--format", "json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let incidents = report["incidents"].as_array().unwrap();
    assert_eq!(Value::from_iter(incidents.iter().map(|it| it["slo"].clone())), json!(["a.null_rate", "c.null_rate"]));
    assert!(incidents[0]["summary"].as_str().unwrap().ends_with("; NULLs rose with it in b"), "{}", incidents[0]);
    assert_eq!(incidents[0]["consumers"], json!(["reader"]));
}
