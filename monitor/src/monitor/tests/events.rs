//! One event at a time, with the answer that it must leave.

use serde_json::{Value, json};
use stipule_source::Message;

use super::{Server, message, on_deep_stack};
use crate::alerts::NotificationKind;

/// `count` messages from `second` on, a hundredth of a second apart.
fn burst(second: i64, count: i64, payload: impl Fn(i64) -> Value) -> Vec<Message> {
    (0..count).map(|number| message(second as f64 + number as f64 / 100.0, &payload(number))).collect()
}

/// It has read what there is of one topic `t`, with one partition.
fn watching(contract: &str, messages: impl IntoIterator<Item = Vec<Message>>) -> Server {
    let mut server = Server::new([("t", vec![messages.into_iter().flatten().collect()])], 0);
    server.load(contract);
    server.run_until(20);
    server
}

impl Server {
    fn edit(&mut self, contracts: &str) {
        self.told.clear();
        self.load(contracts);
        self.catch_up();
    }

    fn resets(&mut self) -> Vec<(&'static str, u64)> {
        self.monitor().resets.each().filter(|(_, count)| *count > 0).collect()
    }

    /// What has been told since the last call: the receiver, the kind and the title of each.
    fn heard(&mut self) -> Vec<(String, NotificationKind, String)> {
        self.told.drain(..).map(|it| (it.to.receiver.clone().unwrap_or_default(), it.kind, it.title())).collect()
    }

    fn remove_before(&mut self, topic: &str, offset: usize) {
        self.cluster.lock().topics.get_mut(topic).unwrap()[0].first = offset;
    }
}

macro_rules! cases {
    ($(fn $name:ident() $body:block)*) => { $(#[test] fn $name() { on_deep_stack(|| $body) })* };
}

cases! {
    fn a_threshold_is_no_part_of_what_is_counted() {
        let contract = "name: t\nschema: [{name: a, type: int, max_null_rate: 5%}]\nsla: {volume: {min: 20}}";
        let mut server = watching(contract, [burst(1, 10, |_| json!({}))]);
        server.edit(&contract.replace("5%", "6%").replace("20", "15"));
        assert_eq!(server.slo("a.null_rate"), json!(["breached", 10, 10]));
        assert_eq!(server.slo("sla.volume")[0], "breached");
        assert_eq!(server.resets(), []);
    }

    fn a_longer_or_shorter_window_keeps_what_is_in_it() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nsla: {window: 10 minutes, validity: {target: 99%, budget: 30 days}}";
        let mut server = watching(contract, [burst(1, 10, |_| json!({"a": "x"}))]);
        server.edit(&contract.replace("10 minutes", "20 minutes").replace("30 days", "7 days"));
        server.run_until(1_150);
        assert_eq!(server.slo("sla.validity"), json!(["breached", 10, 10]));
        assert_eq!(server.select("slos", "budget_remaining", |row| row["slo"] == "sla.validity"), json!([[-99]]));
        server.edit(contract);
        assert_eq!(server.slo("sla.validity"), json!(["ok", 0, 0]));
    }

    fn unique_keeps_its_keys_and_its_count_when_within_changes() {
        let contract = "name: t\nschema: [{name: id, type: int, unique: {within: 24 hours}}]";
        let mut server = watching(contract, [burst(1, 2, |_| json!({"id": 7})), burst(31, 1, |_| json!({"id": 7}))]);
        server.remove_before("t", 2);
        server.edit(&contract.replace("24", "23"));
        assert_eq!(server.slo("id.unique"), json!(["breached", 2, 1]));
        server.run_until(40);
        assert_eq!(server.slo("id.unique"), json!(["breached", 3, 2]));
    }

    fn unique_reads_as_far_back_as_it_needs_and_counts_none_of_that() {
        let contract = "name: t\nschema: [{name: id, type: int, unique: {within: 24 hours}}]";
        let old = |hours: i64, id: i64| burst(-hours * 3_600, 2, move |_| json!({"id": id}));
        let mut server = watching(contract, [old(30, 1), old(20, 2), burst(1, 2, |number| json!({"id": 1 + number}))]);
        assert_eq!(server.slo("id.unique"), json!(["breached", 2, 1]));
        assert_eq!(server.select("contracts", "messages", |_| true), json!([[2]]));
    }

    fn unique_is_unknown_while_kafka_lacks_a_part_of_what_it_needs() {
        let messages = [burst(-7_200, 2, |number| json!({"id": number})), burst(1, 1, |_| json!({"id": 0}))];
        let mut server = Server::new([("t", vec![messages.concat()])], 0);
        server.remove_before("t", 1);
        server.load("name: t\nschema: [{name: id, type: int, unique: {within: 130 minutes}}]");
        server.run_until(590);
        assert_eq!(server.slo("id.unique")[0], "unknown");
        server.run_until(610);
        assert_eq!(server.slo("id.unique")[0], "ok");
    }

    fn a_first_start_fills_a_long_window() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nsla: {window: 6 hours}
rules: [{name: small, check: sum(a) < 5, window: 2 days}]";
        let mut server = watching(contract, [burst(-100_000, 1, |_| json!({"a": 9})), burst(-18_000, 1, |_| json!({"a": "x"}))]);
        assert_eq!(server.slo("a.type"), json!(["breached", 1, 1]));
        assert_eq!(server.slo("small")[0], "breached");
    }

    fn a_new_rule_is_not_diluted_by_the_messages_before_it() {
        let contract = "name: t\nschema: [{name: a, type: int}]";
        let mut server = watching(contract, [burst(-100, 10_000, |_| json!({"a": 1})), burst(21, 50, |_| json!({"a": -1}))]);
        server.edit(&format!("{contract}\nrules: [{{name: positive, check: a > 0, threshold: 99%}}]"));
        for second in [30, 560, 620] {
            server.run_until(second);
            assert_eq!(server.slo("positive"), json!(["breached", 50, 50]), "at {second}");
        }
    }

    fn views_over_violations_outlive_the_coming_and_going_of_a_window_rule() {
        let contract = "name: t\nschema: [{name: a, type: int, range: [0, 1]}]\nviews:
            - {name: by_rule, sql: 'SELECT rule, count(*) AS n FROM violations GROUP BY rule'}
            - {name: listed, sql: SELECT rule FROM violations}";
        let mut server = watching(contract, [burst(1, 2, |_| json!({"a": 5})), burst(25, 1, |_| json!({"a": 5}))]);
        server.edit(&format!("{contract}\nrules: [{{name: low, check: max(a) < 2, window: 1 minute}}]"));
        server.run_until(40);
        let counts = |server: &mut Server| -> Vec<_> {
            let mut rows = server.rows("public", "by_rule");
            rows.sort_by_key(|row| row["rule"].to_string());
            rows.iter().map(|row| json!([row["rule"], row["n"]])).collect()
        };
        assert_eq!(counts(&mut server), [json!(["a.range", 3]), json!(["low", 1])]);
        assert_eq!(server.rows("public", "listed").len(), 4);
        server.edit(contract);
        server.run_until(45);
        assert_eq!(counts(&mut server), [json!(["a.range", 3])]);
    }

    fn declaring_one_field_keeps_the_drift_of_the_others() {
        let contract = "name: t\nschema: [{name: a, type: int}]";
        let mut server = watching(contract, [burst(1, 3, |_| json!({"a": "x", "b": 1, "bb": 1}))]);
        server.edit(&contract.replace("]", ", {name: b, type: int}]"));
        assert_eq!(server.select("schema_drift", "field messages", |_| true), json!([["a", 3], ["bb", 3]]));
    }

    fn a_changed_rule_is_counted_as_a_reset() {
        let contract = "name: t\nschema: [{name: a, type: int, range: [0, 1]}]\nviews: [{name: v, sql: SELECT max(a) AS a FROM t}]";
        let mut server = watching(contract, [burst(1, 3, |_| json!({"a": 5}))]);
        server.edit(&contract.replace("[0, 1]", "[0, 9]").replace("max", "min"));
        assert_eq!(server.resets(), [("definition", 2)]);
    }

    fn marking_a_field_masks_its_violations_and_keeps_them_and_the_others() {
        let contract = "name: t\nschema: [{name: a, type: int, range: [0, 1]}, {name: b, type: string, length: 1}]";
        let mut server = watching(contract, [burst(1, 1, |_| json!({"a": 5, "b": "secret"}))]);
        server.edit(&contract.replace("length: 1", "length: 1, pii: true"));
        let payload = r#"{"a":5,"b":"***"}"#;
        let kept = json!([["a.range", "5", payload], ["b.length", "***", payload]]);
        assert_eq!(server.select("violations", "rule observed payload", |_| true), kept);
        assert!(!server.everything().contains("secret"));
    }

    fn a_field_is_masked_in_every_version_and_contract_of_its_topic() {
        let one = |name: &str, rest: &str| format!("name: {name}\nsource: {{topic: t, version_from: {{field: v}}}}\n{rest}\n");
        let contracts = [
            one("people", "version: 1\nschema: [{name: v, type: int}, {name: tax, type: string, length: 1}]"),
            one("people", "version: 2\nschema: [{name: v, type: int}, {name: tax, type: string, pii: true}]"),
            one("other", "schema: [{name: v, type: int, range: [5, 6]}]"),
        ];
        let mut server = watching(&contracts.join("---\n"), [burst(1, 2, |v| json!({"v": v + 1, "tax": "secret"}))]);
        assert_eq!(server.rows("public", "people@1").len(), 1);
        assert_eq!(server.rows("monitor", "violations").len(), 3);
        assert!(!server.everything().contains("secret"));
    }

    fn a_backlog_is_held_against_the_schedule_of_its_own_time() {
        let contract = "name: t\nschema: [{name: a, type: int}]\noverrides: {a.type: {during: 10:05-10:10}}";
        let mut server = watching(contract, [burst(290, 9, |_| json!({"a": "x"})), burst(400, 9, |_| json!({"a": "x"}))]);
        server.stop();
        server.run_until(3_000);
        server.edit(contract);
        server.run_until(3_100);
        assert_eq!(server.select("incidents", "resolved_at", |_| true), json!([["2026-03-01T10:10:00Z"]]));
        assert_eq!(server.incidents(), [("a.type".into(), 400, None)]);
        assert_eq!(server.slo("a.type")[0], "skipped");
        assert!(server.heard().iter().all(|(receiver, ..)| receiver == "chat"));
    }

    fn another_excepted_day_keeps_what_a_schedule_has_counted() {
        let contract = "name: t\nschema: [{name: a, type: int}]\noverrides: {a.type: {except: [2026-12-25]}}";
        let mut server = watching(contract, [burst(1, 9, |_| json!({"a": "x"}))]);
        server.edit(&contract.replace("25]", "25, 2026-12-26]"));
        assert_eq!(server.slo("a.type"), json!(["breached", 9, 9]));
        assert_eq!(server.resets(), []);
    }

    fn the_nulls_of_a_slow_topic_add_up_over_a_restart() {
        let contract = "name: t\nschema: [{name: a, type: int, max_null_rate: 5%}]";
        let mut server = watching(contract, [1, 700, 1_400, 2_100].map(|second| burst(second, 1, |_| json!({}))));
        server.run_until(1_500);
        assert_eq!(server.slo("a.null_rate"), json!(["ok", 1, 1]));
        server.stop();
        server.edit(contract);
        server.run_until(2_200);
        assert_eq!(server.slo("a.null_rate"), json!(["breached", 1, 1]));
    }

    fn blame_keeps_its_samples_and_its_first_offset_over_a_restart() {
        let contract = "name: t\nschema: [{name: a, type: int}, {name: app, type: string}]";
        let mixed = |n: i64| if n % 2 == 1 { json!({"a": "x", "app": "new"}) } else { json!({"a": 1, "app": "old"}) };
        let mut server = watching(contract, [burst(1, 200, mixed), burst(201, 200, mixed)]);
        server.stop();
        server.edit(contract);
        let monitor = server.monitor();
        let mistyped = monitor.statuses()[0].objective("a.type").unwrap();
        assert_eq!(monitor.contracts[0].sampler.explain(mistyped, 0, None).len(), 1);
        server.run_until(400);
        assert_eq!(server.select("blame", "value kafka_offset", |_| true), json!([["new", 1]]));
    }

    fn producers_get_a_minute_to_reconnect_after_a_broker_outage() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nsla: {freshness: 30 seconds}";
        for (back_at, slos) in [(225, vec![]), (300, vec!["sla.freshness"])] {
            let seconds = [15].into_iter().chain((back_at..400).step_by(10));
            let mut server = watching(contract, seconds.map(|second| burst(second, 1, |_| json!({}))));
            server.cluster.lock().is_down = true;
            server.run_until(200);
            server.cluster.lock().is_down = false;
            server.run_until(400);
            assert_eq!(Vec::from_iter(server.incidents().into_iter().map(|(slo, ..)| slo)), slos);
        }
    }

    fn a_held_contract_is_no_broker_outage_while_the_source_connects() {
        let contract = "name: t\nmode: enforce\nquarantine: {valid: good, invalid: bad}\nschema: [{name: id, type: string, unique: true}]";
        let mut server = Server::new([("t", vec![burst(1, 3_000, |id| json!({"id": format!("{id:0100}")}))])], 0);
        server.limits.view_state_bytes = 200_000;
server.memory_budget_bytes = 1 << 30;
        server.edit(contract);
        server.run_until(60);
        server.cluster.lock().is_down = true;
        server.run_until(100);
        assert!(server.heard().iter().all(|(.., title)| !title.contains("Kafka")));
    }

    fn a_breach_during_downtime_is_an_incident_and_one_summary() {
        let contract = "name: t\nschema: [{name: a, type: int}, {name: b, type: int}]";
        let mut server = watching(contract, [burst(101, 500, |_| json!({"a": "x"})), burst(301, 5, |_| json!({"b": "x"}))]);
        server.stop();
        server.run_until(2_400);
        server.edit(contract);
        server.run_until(2_500);
        assert_eq!(server.incidents(), [("a.type".into(), 101, Some(710)), ("b.type".into(), 301, Some(910))]);
        let summaries: Vec<_> = server.monitor().alerts.lock().incidents().map(|it| it.summary.clone()).collect();
        assert!(summaries.len() == 2 && summaries.iter().all(|it| it.contains(" fail")), "{summaries:?}");
        let mut heard = server.heard();
        heard.retain(|(_, kind, _)| *kind != NotificationKind::Drift);
        let title = "[backlog] t: a.type and b.type failed and recovered while stipule was not reading";
        assert_eq!(heard, [("chat".into(), NotificationKind::Backlog, title.into())]);
    }

    fn a_new_reference_counts_nothing_of_the_topic_that_it_reads() {
        let keys = "name: keys\nschema: [{name: id, type: int, range: [0, 1]}]\n---\nname: t\nschema: [{name: key, type: int$}]";
        let topics = [("keys", burst(-50, 3, |id| json!({"id": id}))), ("t", burst(31, 4, |key| json!({"key": key})))];
        let mut server = Server::new(topics.map(|(name, messages)| (name, vec![messages])), 0);
        server.edit(&keys.replace('$', ""));
        server.run_until(20);
        server.edit(&keys.replace('$', ", references: keys.id"));
        server.run_until(100);
        assert_eq!(server.slo("key.references"), json!(["breached", 4, 1]));
        // What was found missing is not found again.
        server.edit(&keys.replace('$', ", references: {field: keys.id, grace: 5 minutes}"));
        server.run_until(500);
        assert_eq!(server.select("rules", "rule violations", |row| row["violations"] != 0), json!([["id.range", 1], ["key.references", 1]]));
        assert_eq!(server.slo("id.range"), json!(["breached", 3, 1]));
    }

    fn a_reference_in_an_array_names_a_missing_value_once() {
        let contracts = "name: keys\nschema: [{name: id, type: int}]\n---
name: t\nschema: [{name: ids, type: array, items: {type: int, references: keys.id}}, {name: note, type: string$}]";
        let own = [1, 91].map(|second| burst(second, 1, |_| json!({"ids": [0, 8, 9]}))).concat();
        let mut server = Server::new([("keys", vec![burst(-50, 1, |id| json!({"id": id}))]), ("t", vec![own])], 0);
        server.edit(&contracts.replace('$', ""));
        server.run_until(100);
        server.edit(&contracts.replace('$', ", pii: true"));
        server.run_until(200);
        assert_eq!(server.select("violations", "kafka_offset observed", |_| true), json!([[0, "8"], [1, "8"]]));
let views = server.monitor().engine.snapshot();
assert!(views.find(&stipule_engine::Name::new("checks", "t:violations")).unwrap().only_appends());
    }

fn a_reference_whose_keys_may_be_gone_is_ok_until_one_is_missed_and_is_then_told_once() {
        let topics = [("keys", burst(-50, 3, |id| json!({"id": id}))), ("t", [burst(1, 2, |key| json!({"key": key + 1})), burst(101, 1, |_| json!({"key": 0}))].concat())];
        let mut server = Server::new(topics.map(|(name, messages)| (name, vec![messages])), 0);
        server.remove_before("keys", 1);
        server.edit("name: keys\nschema: [{name: id, type: int}]\n---\nname: t\nschema: [{name: key, type: int, references: keys.id}]");
        server.run_until(90);
        assert_eq!(server.slo("key.references"), json!(["ok", 2, 0]));
        server.run_until(400);
        assert_eq!(server.slo("key.references"), json!(["unknown", 3, 1]));
        assert_eq!(server.heard(), [("chat".into(), NotificationKind::Notice, "[notice] t: key.references cannot be checked".into())]);
    }

    fn a_rule_that_fails_pages_the_operator_and_is_not_ok_after_a_restart() {
        let contract = "name: t\nschema: [{name: id, type: string, unique: true}]";
        let ids = burst(1, 3_000, |id| json!({"id": format!("{id:0100}")}));
        let mut server = Server::new([("t", vec![[ids, burst(701, 1, |_| json!({"id": format!("{:0100}", 5)}))].concat()])], 0);
        server.limits.view_state_bytes = 100_000;
server.memory_budget_bytes = 1 << 30;
        server.edit(contract);
        server.run_until(60);
        let (receiver, kind, title) = server.heard().remove(0);
        assert_eq!((receiver.as_str(), kind), ("pager", NotificationKind::Firing));
        assert!(title.starts_with("[critical] stipule: checks.t is breached: the rule id.unique has stopped"), "{title}");
        server.stop();
        server.limits.view_state_bytes = 20_000_000;
        server.edit(contract);
        assert_eq!((server.slo("id.unique")[0].clone(), server.resets()), (json!("unknown"), vec![("failed", 1)]));
        server.run_until(690);
        assert_eq!((server.slo("id.unique")[0].clone(), server.heard()[0].1), (json!("ok"), NotificationKind::Resolved));
        server.run_until(710);
        assert_eq!(server.slo("id.unique"), json!(["breached", 1, 1]));
    }

    fn an_incident_ends_and_pages_again_while_unique_lacks_its_past() {
        let contract = "name: t\nschema: [{name: id, type: int, unique: {within: 30 days}}]";
        let messages = [burst(-7_200, 2, |id| json!({"id": id})), burst(1, 9, |_| json!({"id": 5})), burst(1_501, 9, |_| json!({"id": 6}))];
        let mut server = Server::new([("t", vec![messages.concat()])], 0);
        server.remove_before("t", 1);
        server.edit(contract);
        server.run_until(1_400);
        assert_eq!(server.slo("id.unique")[0], "unknown");
        server.run_until(1_600);
        assert_eq!(Vec::from_iter(server.heard().into_iter().map(|told| told.1)), [NotificationKind::Firing, NotificationKind::Resolved, NotificationKind::Firing]);
    }

    fn a_window_that_has_grown_is_unknown_until_it_is_full() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nsla: {window: 10 minutes}";
        let mut server = watching(contract, [burst(-900, 5, |_| json!({"a": "x"}))]);
        server.edit(&contract.replace("10", "20"));
        server.run_until(610);
        assert_eq!(server.slo("a.type")[0], "unknown");
        server.run_until(630);
        assert_eq!(server.slo("a.type")[0], "ok");
    }

    fn an_edited_query_over_a_window_reads_that_window() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nrules: [{name: q, query: SELECT a FROM t WHERE a > 1, windowed: true}]";
        let mut server = watching(contract, [burst(1, 5, |a| json!({"a": a}))]);
        server.edit(&contract.replace("a > 1", "a > 2"));
        assert_eq!(server.slo("q"), json!(["breached", 0, 2]));
    }

    fn a_query_reads_back_as_far_as_its_own_window() {
        let contract = "name: t\nschema: [{name: a, type: int}]\nrules:
- {name: q, query: \"SELECT 1 AS one FROM t WHERE _arrived_at > now() - INTERVAL '6 hours' HAVING count(*) < 5\"}";
        let mut server = watching(contract, [burst(-20_000, 5, |a| json!({"a": a}))]);
        assert_eq!((server.slo("q")[0].clone(), server.incidents()), (json!("ok"), Vec::new()));
    }

fn a_table_keeps_the_rows_that_kafka_has_lost_when_a_field_is_added() {
        let contract = "name: t\nsource: {envelope: upsert}\nprimary_key: [id]\nschema: [{name: id, type: int}$]
views: [{name: n, sql: 'SELECT count(*) AS n FROM t'}]";
        let mut server = watching(&contract.replace('$', ""), [burst(1, 4, |id| json!({"id": id % 3, "b": id}))]);
        server.remove_before("t", 2);
        server.edit(&contract.replace('$', ", {name: b, type: int}"));
        let rows = server.rows("public", "t").into_iter().map(|row| json!([row["id"], row["b"]]));
        assert_eq!(Value::from_iter(rows), json!([[0, 3], [1, null], [2, 2]]));
        assert_eq!((server.rows("public", "n"), server.resets()), (vec![json!({"n": 3})], Vec::new()));
    }

    fn keys_outlive_a_new_version_and_a_reference_that_was_held_up_still_breaches() {
        let own = "name: t\nschema: [{name: key, type: int, references: keys.id}]\n";
        let version = |number| format!("---\nname: keys\nversion: {number}\nschema: [{{name: id, type: int}}]\n");
        let topics = [("keys", [-50, 25].map(|at| burst(at, 1, |_| json!({"id": at}))).concat()), ("t", burst(31, 2, |n| json!({"key": n - 50})))];
        let mut server = Server::new(topics.map(|(name, messages)| (name, vec![messages])), 0);
        server.edit(&format!("{own}{}", version(1)));
        server.run_until(20);
        server.remove_before("keys", 1);
        server.edit(&format!("{own}{}{}", version(1), version(2)));
        server.cluster.lock().stalled = Some("keys".into());
        server.run_until(1_500);
        server.cluster.lock().stalled = None;
        server.run_until(1_520);
        assert_eq!(server.select("violations", "observed", |_| true), json!([["-49"]]));
        assert_eq!(server.slo("key.references")[0], "breached");
    }

    fn a_contract_that_is_renamed_as_a_field_is_marked_leaves_no_value_behind() {
        let contract = "name: one\nsource: {topic: t}\nschema: [{name: b, type: string, length: 1}]";
        let mut server = watching(contract, [burst(1, 1, |_| json!({"b": "secret"}))]);
        server.edit(&contract.replace("one", "two").replace("length: 1", "pii: true"));
        assert_eq!(server.incidents().len(), 1);
        assert!(!server.everything().contains("secret"));
    }

fn failing_checkpoints_page_the_operator() {
        let mut server = watching("name: t\nschema: [{name: a, type: int}]", []);
        server.monitor().checkpoint_error = Some("the disk is full".into());
        server.run_until(60);
        let (receiver, _, title) = server.heard().remove(0);
        assert!(receiver == "pager" && title.starts_with("[critical] stipule: checkpoints is breached"), "{title}");
    }
}
