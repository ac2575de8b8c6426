//! `stipule infer` on more messages than a case holds.

use serde_json::{Value, json};

use crate::harness::{Folder, said};

fn lines(count: usize, message: impl Fn(usize) -> Value) -> String {
    (0..count).map(|number| format!("{}\n", message(number))).collect()
}

/// The contract, which is also saved as `t.yaml`, and the notes.
fn infer(folder: &Folder, messages: &str, more: &[&str]) -> (String, String) {
    folder.write("t.jsonl", messages);
    let output = folder.run(&[&["infer", "--input", "t.jsonl"], more].concat());
    assert!(output.status.success(), "{}", said(&output));
    folder.write("t.yaml", &output.stdout);
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn check(folder: &Folder, messages: &str) -> Value {
    folder.write("other.jsonl", messages);
    let output = folder.run(&["check", "t.yaml", "--input", "other.jsonl", "--format", "json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", said(&output)));
    report["contracts"][0].clone()
}

fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
}

#[test]
fn rare_nulls_codes_signs_and_fields_are_no_faults() {
    let messages = lines(2_000, |n| {
        let status = if n == 7 { "refunded" } else { ["paid", "sent"][n % 2] };
        let mut message =
            json!({"note": (n != 5).then_some("x"), "status": status, "total": 5 - 9 * i32::from(n == 9)});
        message["kind"] = ["a", "b"][n % 2].into();
        message["carrier"] = ["AA", "UA"][n % 2].into();
        message["temperature"] = 20.into();
        if n == 11 {
            message["coupon"] = "spring".into();
        }
        message
    });
    let folder = Folder::new();
    let (contract, _) = infer(&folder, &messages, &[]);
    assert_has(
        &contract,
        &[
            "{name: note, type: string, max_null_rate: learned}  # missing or null in 1 of 2000",
            "{name: status, type: string, nullable: false}  # seen: paid, refunded, sent",
            "{name: total, type: int, nullable: false}  # all but 1 have `range: [0, null]`",
            "{name: kind, type: string, nullable: false, enum: [a, b]}",
            "{name: carrier, type: string, nullable: false}  # seen: AA, UA",
            "{name: temperature, type: int, nullable: false}",
            "{name: coupon, type: string, max_null_rate: learned}",
        ],
    );
    assert!(!contract.contains("unknown_fields"), "{contract}");
    assert_eq!(check(&folder, &messages)["invalid_messages"], 0);
}

#[test]
fn a_guess_that_the_last_quarter_breaks_is_left_out() {
    let messages = lines(400, |n| {
        let status = if n >= 300 { "new" } else { ["paid", "sent"][n % 2] };
        json!({"status": status, "size": if n < 300 { json!(1) } else { json!(1.5) }, "kind": (["a", "b"][n % 2])})
    });
    let (contract, notes) = infer(&Folder::new(), &messages, &[]);
    assert_has(&notes, &["learned from 300 messages; the next 100 gave 2 incidents", "status.enum is left out"]);
    assert_has(&contract, &["status, type: string, nullable: false}", "size, type: double", "enum: [a, b]"]);
}

#[test]
fn the_backtest_warms_learned_objectives_and_counts_only_what_follows() {
    let with_silence_at = |hour: usize| {
        let is_sent = |n: &usize| !(hour * 12..(hour + 4) * 12).contains(n);
        let message = |n: usize| json!({"created_at": 1_772_409_600 + n * 300}).to_string() + "\n";
        infer(&Folder::new(), &(0..8 * 288).filter(is_sent).map(message).collect::<String>(), &[]).1
    };
    assert_has(&with_silence_at(120), &["gave 0 incidents\n"]);
    assert_has(&with_silence_at(180), &["sla.freshness"]);
}

#[test]
fn a_loose_contract_allows_what_healthy_data_may_bring_and_finds_a_new_type() {
    let sample = lines(300, |n| {
        let status = ["paid", "sent"][n % 2];
        json!({"id": n, "count": 1, "status": status, "day": "2026-03-01", "due_at": 1_772_409_600, "box": {"w": 1}})
    });
    let folder = Folder::new();
    let (contract, _) = infer(&folder, &sample, &["--loose"]);
    assert_eq!(contract.matches("max_null_rate: learned").count(), 6, "{contract}");
    let healthy = [
        json!({"id": 1, "count": -0.5, "status": "lost", "day": "", "due_at": 0, "box": null, "extra": 1}),
        json!({"id": 1, "count": 1e30, "day": "1 March"}),
    ];
    assert_eq!(check(&folder, &lines(2, |n| healthy[n].clone()))["invalid_messages"], 0);
    assert_eq!(check(&folder, r#"{"count": "1"}"#)["invalid_messages"], 1);
}

#[test]
fn strays_in_the_sample_are_tolerated_and_a_flood_is_not() {
    let messages = |bad_every: usize| {
        lines(1_000, |n| match n {
            _ if n % bad_every == 1 => json!("cut short"),
            _ => json!({"amount": if n == 10 { json!("5") } else { json!(5) }, "any": ([json!(1), json!("a")][n % 2])}),
        })
    };
    for more in [&[][..], &["--loose"]] {
        let folder = Folder::new();
        let (contract, _) = infer(&folder, &messages(50), more);
        assert_has(
            &contract,
            &["name: any, type: json", "decode: {threshold: '91%', for: '30 minutes'}", "amount.type:"],
        );
        assert_eq!(check(&folder, &messages(50))["status"], "ok");
        assert_eq!(check(&folder, &messages(3))["status"], "breached");
    }
}

#[test]
fn the_zone_comes_only_from_offsets() {
    let zone = |time: &dyn Fn(usize) -> String| {
        let (contract, _) = infer(&Folder::new(), &lines(9, |n| json!({"at": time(n + 1)})), &["--loose"]);
        assert_has(&contract, &["event_time: at"]);
        contract.lines().find_map(|line| Some(line.strip_prefix("  timezone: ")?.replace('\'', "")))
    };
    let with_summer = |summer: &'static str, winter: &'static str| {
        move |month| format!("2026-0{month}-15T10:00:00{}", if month > 3 { summer } else { winter })
    };
    assert_eq!(zone(&with_summer("+02:00", "+01:00")).as_deref(), Some("Europe/Berlin"));
    assert_eq!(zone(&with_summer("+01:00", "+00:00")).as_deref(), Some("Europe/London"));
    assert_eq!(zone(&with_summer("Z", "Z")), None);
    assert_eq!(zone(&with_summer("", "")), None);
    assert_eq!(zone(&with_summer("+09:00", "-03:00")), None);
}

#[test]
fn any_name_of_a_field_gives_a_contract_that_loads_and_quotes_no_pii() {
    let messages = lines(300, |n| {
        json!({
            "a.b": 1, "a": {"b": 2}, "": 1, "x: #'\"\n\\": null, "null": true, "list": [[{"v": n}]], "none": [], "{}": {},
            "remark": if n == 290 { "call +44 20 7946 0958" } else { "fine" },
            "seen_by": {format!("user{n}@example.org"): {"kind": (["secret_a", "secret_b"][n % 2])}},
            "address": {"line": (["Elm", "Oak"][n % 2])},
            "ada@example.org": 1,
        })
    });
    for more in [&[][..], &["--loose"]] {
        let folder = Folder::new();
        let (contract, notes) = infer(&folder, &messages, more);
        for private in ["example.org", "secret_a", "Elm"] {
            assert!(!contract.contains(private) && !notes.contains(private), "{contract}{notes}");
        }
        assert!(contract.lines().any(|line| line.contains("name: remark") && line.contains("pii: true")), "{contract}");
        assert_eq!(check(&folder, &messages)["invalid_messages"], 0);
    }
}
