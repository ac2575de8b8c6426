//! Blame for null rates and for drops in volume, over generated days of traffic.

use serde_json::{Value, json};

use crate::harness::{Folder, said};

const HOUR: i64 = 3_600;
/// Monday 2 March 2026.
const START: i64 = 1_772_409_600;

/// A message comes every ten seconds, and `change` may alter it, or drop it by giving false. The office sends only
/// from 07:00 to 18:00.
fn backtest(keys: &str, hours: i64, change: impl Fn(i64, &mut Value) -> bool) -> Value {
    let folder = Folder::new();
    let contract = "name: t\nsource: {event_time: at}\nschema:
  - {name: at, type: timestamp, encoding: epoch_seconds}
  - {name: tenant, type: string, pii: true}
  - {name: app, type: string}
  - {name: delivery, type: string}
  - {name: address, type: string}\n";
    folder.write("t.yaml", format!("{contract}{keys}"));
    let mut lines = String::new();
    for number in 0..hours * 360 {
        let hour = number / 360;
        let app = ["web", "ios", "office"][number as usize % 3];
        let (delivery, address) = if number % 5 == 0 { ("pickup", None) } else { ("post", Some("here")) };
        let mut message =
            json!({"at": START + number * 10, "tenant": app, "app": app, "delivery": delivery, "address": address});
        if (app != "office" || (7..18).contains(&(hour % 24))) && change(hour, &mut message) {
            lines += &format!("{message}\n");
        }
    }
    folder.write("t.jsonl", lines);
    let output = folder.run(&["backtest", "t.yaml", "--input", "t.jsonl", "--format", "json"]);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", said(&output)))
}

fn causes(incident: &Value) -> String {
    let named = |cause: &Value| format!("{}={}", cause["name"], cause["value"]).replace('"', "");
    incident["blame"].as_array().unwrap().iter().map(named).collect::<Vec<_>>().join(" ")
}

/// The hour of each notification of a breach, and the causes that it names.
fn told(report: &Value) -> Vec<(i64, String)> {
    let mut found = Vec::new();
    for told in report["notifications"].as_array().unwrap().iter().filter(|told| told["kind"] == "firing") {
        let at = chrono::DateTime::parse_from_rfc3339(told["at"].as_str().unwrap()).unwrap().timestamp();
        found.push(((at - START) / HOUR, causes(&told["incidents"][0])));
    }
    found
}

#[test]
fn a_rise_of_nulls_is_blamed_on_what_is_new_and_not_on_what_always_had_them() {
    let report = backtest("fields: [{name: address, max_null_rate: 30%}]", 5, |hour, message| {
        let is_scattered = hour == 4 && message["at"].as_i64().unwrap() / 10 % 7 < 4;
        if is_scattered || (hour == 2 && message["app"] == "ios") {
            message["address"] = Value::Null;
        }
        true
    });
    assert_eq!(told(&report), [(2, "app=ios".into()), (4, String::new())]);
}

#[test]
fn a_drop_is_blamed_on_what_went_missing_and_not_on_the_evening() {
    let keys = "sla: {volume: {min: 200, per: 1 hour}}";
    let report = backtest(keys, 43, |hour, message| match hour {
        26 => message["app"] != "ios",
        34 | 42 => message["at"].as_i64().unwrap() / 30 % 3 == 0,
        _ => true,
    });
    assert_eq!(told(&report), [(26, "app=ios".into()), (34, String::new()), (42, String::new())]);
}

#[test]
fn a_learned_volume_and_a_learned_count_name_the_same_segment_in_one_notification() {
    let keys = "sla: {volume: learned}\nrules: [{name: orders, learned: count(*), by: [app]}]";
    let report = backtest(keys, 86, |hour, message| hour < 84 || message["app"] != "ios");
    assert_eq!(Vec::from_iter(report["incidents"].as_array().unwrap().iter().map(causes)), ["app=ios"; 2]);
    assert_eq!(told(&report), [(84, "app=ios".into())]);
}
