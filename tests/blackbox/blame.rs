//! Blame for null rates and for drops in volume, over generated days of traffic.

use serde_json::{Value, json};

use crate::harness::{Folder, said};

const HOUR: i64 = 3_600;
/// Monday 2 March 2026.
const START: i64 = 1_772_409_600;

/// The causes in the first notification of each incident of `slo`, with the hour of that. A message comes every ten
/// seconds, and `change` may alter it, or drop it by giving false. The office sends only from 07:00 to 18:00.
fn first_causes(keys: &str, slo: &str, hours: i64, change: impl Fn(i64, &mut Value) -> bool) -> Vec<(i64, String)> {
    let folder = Folder::new();
    let contract = "name: t\nsource: {event_time: at}\nschema:
  - {name: at, type: timestamp, encoding: epoch_seconds}
  - {name: tenant, type: string, pii: true}
  - {name: app, type: string}
  - {name: delivery, type: string}
  - {name: address, type: string, max_null_rate: 30%}\n";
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
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", said(&output)));
    let mut found = Vec::new();
    for told in report["notifications"].as_array().unwrap().iter().filter(|told| told["kind"] == "firing") {
        let at = chrono::DateTime::parse_from_rfc3339(told["at"].as_str().unwrap()).unwrap().timestamp();
        for incident in told["incidents"].as_array().unwrap().iter().filter(|incident| incident["slo"] == slo) {
            let named = |cause: &Value| format!("{}={}", cause["name"], cause["value"]).replace('"', "");
            let causes: Vec<_> = incident["blame"].as_array().unwrap().iter().map(named).collect();
            found.push(((at - START) / HOUR, causes.join(" ")));
        }
    }
    found
}

#[test]
fn a_rise_of_nulls_is_blamed_on_what_is_new_and_not_on_what_always_had_them() {
    let found = first_causes("", "address.null_rate", 7, |hour, message| {
        let is_scattered = hour == 6 && message["at"].as_i64().unwrap() / 10 % 7 < 2;
        if is_scattered || (hour == 3 && message["app"] == "ios") {
            message["address"] = Value::Null;
        }
        true
    });
    assert_eq!(found, [(3, "app=ios".into()), (6, String::new())]);
}

#[test]
fn a_drop_is_blamed_on_what_went_missing_and_not_on_the_evening() {
    let keys = "sla: {volume: {min: 200, per: 1 hour}}";
    let found = first_causes(keys, "sla.volume", 44, |hour, message| match hour {
        26 => message["app"] != "ios",
        34 | 42 => message["at"].as_i64().unwrap() / 30 % 3 == 0,
        _ => true,
    });
    assert_eq!(found, [(26, "app=ios".into()), (34, String::new()), (42, String::new())]);
}

#[test]
fn a_learned_volume_and_a_learned_count_name_the_same_segment() {
    let keys = "sla: {volume: learned}\nrules: [{name: orders, learned: count(*), by: [app]}]";
    for slo in ["sla.volume", "orders"] {
        let found = first_causes(keys, slo, 87, |hour, message| hour < 84 || message["app"] != "ios");
        assert_eq!(Vec::from_iter(found.iter().map(|(_, causes)| causes)), ["app=ios"], "{slo}");
    }
}
