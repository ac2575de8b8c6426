use arrow::util::display::array_value_to_string;
use stipule_monitor::status::Status::{Breached, Ok, Unknown};
use stipule_rules::{Consumer, Mode};

use super::*;

fn silence(rig: &mut Rig, slo: Option<&str>, duration: &str) -> Silence {
    let contract = "ord*".to_owned();
    let reason = "backfill".to_owned();
    let duration = Some(duration.to_owned());
    let asked = NewSilence { contract, slo: slo.map(Into::into), duration, reason, ..NewSilence::default() };
    rig.alerts.silence(rig.now, asked.checked(rig.now).unwrap()).unwrap()
}

#[test]
fn a_breach_pages_once_and_resolves_once() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.run(5).set("amount.type", Breached).run(95).set("amount.type", Ok).run(400);
    assert_eq!(rig.told(), ["15 pager firing critical amount.type", "400 pager resolved critical amount.type"]);
    assert_eq!(rig.incidents(), [(5, 5, Some(400))]);
    assert_eq!(rig.unsent(), [NotificationKind::Firing, NotificationKind::Resolved]);
    assert!(!rig.alerts.is_watching("orders"));
}

#[test]
fn a_breach_must_last_for_its_for() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.objective("amount.type").open_after = Duration::from_secs(30);
    rig.set("amount.type", Breached).run(29).set("amount.type", Ok).run(1).set("amount.type", Breached).run(60);
    assert_eq!(rig.told(), ["70 pager firing critical amount.type"]);
    let [(_, incidents), ..] = rig.alerts.tables();
    assert_eq!(array_value_to_string(&incidents["time_to_detect_seconds"], 0).unwrap(), "30.0");
}

#[test]
fn wavering_makes_one_incident_and_unknown_resolves_nothing() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    for _ in 0..3 {
        rig.set("amount.type", Breached).run(1).set("amount.type", Ok).run(299);
    }
    rig.set("amount.type", Unknown).run(600).set("amount.type", Ok).run(301);
    assert_eq!(rig.incidents(), [(0, 0, Some(1_800))]);
    assert_eq!(rig.told().len(), 2);
}

#[test]
fn incidents_that_open_together_are_told_together() {
    let mut rig = Rig::new(&format!("{PAGER_AND_CHAT}- {{name: hook, webhook: {{url: 'http://127.0.0.1/'}}}}"));
    rig.set("amount.range", Breached).run(4).set("amount.type", Breached).run(5).set("id.required", Breached).run(11);
    let firing = [
        "10 chat firing warning amount.range",
        "10 hook firing critical amount.type+id.required+amount.range",
        "10 pager firing critical amount.type+id.required",
    ];
    assert_eq!(rig.told(), firing);
    rig.set("amount.type", Ok).run(20).set("id.required", Ok).run(400);
    let resolved =
        ["340 hook resolved critical amount.type+id.required", "340 pager resolved critical amount.type+id.required"];
    assert_eq!(rig.told(), resolved);
}

#[test]
fn a_page_ends_only_with_its_last_incident() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.set("amount.type", Breached).set("id.required", Breached).run(20).set("amount.type", Ok).run(380);
    rig.set("amount.type", Breached).run(20).set("id.required", Ok).run(380).set("amount.type", Ok).run(301);
    assert!(rig.made.iter().all(|made| made.key == "stipule/default/orders/amount.type"));
    let told = [
        "10 pager firing critical amount.type+id.required",
        "410 pager firing critical amount.type",
        "1100 pager resolved critical amount.type",
    ];
    assert_eq!(rig.told(), told);
}

#[test]
fn a_stream_that_stops_pages_once_for_freshness_and_volume() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.objective("amount.type").slo = "sla.freshness".into();
    rig.objective("sla.validity").slo = "sla.volume".into();
    rig.set("sla.freshness", Breached)
        .run(100)
        .set("sla.volume", Breached)
        .run(100)
        .set("id.required", Breached)
        .run(100);
    rig.set("sla.freshness", Ok).run(400).set("sla.volume", Ok).run(301);
    let told = [
        "10 pager firing critical sla.freshness",
        "210 pager firing critical id.required",
        "1000 pager resolved critical sla.volume",
    ];
    assert_eq!(rig.told(), told);
}

#[test]
fn a_stray_message_is_a_warning_until_there_are_enough() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.objective("amount.type").min_violations = 5;
    for failed in [4, 5, 1] {
        rig.slo_status("amount.type").failed = failed;
        rig.set("amount.type", Breached).run(400);
    }
    rig.set("amount.type", Ok).run(301);
    let told = [
        "10 chat firing warning amount.type",
        "410 pager firing critical amount.type",
        "1500 chat resolved warning amount.type",
        "1500 pager resolved critical amount.type",
    ];
    assert_eq!(rig.told(), told);
}

#[test]
fn only_an_unacknowledged_warning_escalates() {
    for acknowledged in [false, true] {
        let mut rig = Rig::new(PAGER_AND_CHAT);
        rig.objective("amount.range").escalate_after = Some(Duration::from_secs(60));
        assert_eq!(rig.set("amount.range", Breached).run(30).told(), ["10 chat firing warning amount.range"]);
        if acknowledged {
            rig.alerts.acknowledge(rig.now, 1, Some("ada")).unwrap();
        }
        let escalation = ["70 pager firing critical amount.range"];
        assert_eq!(rig.run(200).told(), escalation[..usize::from(!acknowledged)]);
    }
}

#[test]
fn an_acknowledgement_reaches_the_pager_once() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.set("amount.type", Breached).run(20);
    let first = rig.alerts.acknowledge(rig.now, 1, Some("ada")).unwrap();
    assert_eq!(rig.alerts.acknowledge(rig.now + 1, 1, None).unwrap(), first);
    assert_eq!(rig.unsent(), [NotificationKind::Firing, NotificationKind::Acknowledged]);
    assert!(matches!(rig.alerts.acknowledge(rig.now, 2, None), Err(Refusal::NotFound(_))));
    rig.set("amount.type", Ok).run(301);
    assert!(matches!(rig.alerts.acknowledge(rig.now, 1, None), Err(Refusal::Invalid(_))));
}

#[test]
fn a_silence_holds_back_only_what_it_covers_and_only_while_it_lasts() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    silence(&mut rig, Some("amount.*"), "100s");
    rig.set("amount.type", Breached).set("amount.range", Breached).set("id.required", Breached).run(90);
    rig.set("amount.range", Ok).run(400);
    assert_eq!(rig.told(), ["10 pager firing critical id.required", "110 pager firing critical amount.type"]);
    assert_eq!(rig.incidents().len(), 3);

    let all = silence(&mut rig, None, "1 day");
    rig.set("id.required", Ok).set("sla.validity", Breached).run(310);
    assert_eq!(rig.told(), ["790 pager resolved critical id.required"]);
    rig.alerts.end_silence(rig.now, all.id).unwrap();
    assert_eq!(rig.run(20).told(), ["810 pager firing critical sla.validity"]);
}

#[test]
fn shadow_mode_records_and_sends_nothing_until_it_is_left() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.contract().mode = Mode::Shadow;
    rig.set("amount.type", Breached).run(60);
    assert_eq!((rig.incidents().len(), rig.alerts.state().records().len(), rig.unsent()), (1, 1, vec![]));
    rig.contract().mode = Mode::Monitor;
    assert_eq!(rig.run(60).unsent(), [NotificationKind::Firing]);
}

#[test]
fn a_breach_inside_a_backlog_goes_to_chat_and_one_that_outlasts_it_pages() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.statuses[0].catching_up = true;
    for (frontier, at_frontier) in [(-3_000, Breached), (-2_000, Ok), (-1_000, Ok), (-500, Breached)] {
        rig.statuses[0].frontier = Some(START + frontier * SECOND);
        let slo_status = rig.slo_status("amount.type");
        slo_status.status = Unknown;
        slo_status.at_frontier = at_frontier;
        rig.run(20);
    }
    assert_eq!(rig.told(), NOTHING);
    rig.statuses[0].catching_up = false;
    let told = ["80 chat backlog warning amount.type", "90 pager firing critical amount.type"];
    assert_eq!(rig.set("amount.type", Breached).run(20).told(), told);
    assert_eq!(rig.incidents(), [(-3_000, -3_000, Some(-1_000)), (-500, 80, None)]);
}

#[test]
fn a_broker_outage_is_one_page_to_the_operator() {
    let mut rig =
        Rig::new(&format!("{PAGER_AND_CHAT}- {{name: platform, pagerduty: {{routing_key: p}}}}\noperator: platform"));
    rig.statuses.extend(["payments", "refunds"].map(healthy));
    // The stall is seen before its cause is.
    rig.run(110).set("source.readable", Breached).run(10);
    rig.statuses.iter_mut().for_each(|contract_status| contract_status.no_broker = true);
    rig.run(80);
    rig.statuses.iter_mut().for_each(|contract_status| contract_status.no_broker = false);
    // The topics are read again a little after the brokers answer.
    rig.run(30).set("source.readable", Ok).run(400);
    assert!(rig.made[0].title().starts_with("[critical] Kafka: source.readable is breached: 3 of 3 contracts"));
    assert_eq!(
        rig.told(),
        ["130 platform firing critical source.readable", "500 platform resolved critical source.readable"]
    );
    assert_eq!(rig.incidents().len(), 1);

    rig.statuses.truncate(1);
    assert_eq!(rig.set("source.readable", Breached).run(30).told(), ["655 pager firing critical source.readable"]);
}

#[test]
fn an_outage_has_its_own_start_and_promise() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.statuses.push(healthy("payments"));
    rig.set("source.readable", Breached);
    // This one's topic has been missing for a day.
    rig.slo_status("source.readable").since = Some(START - 86_400 * SECOND);
    rig.objective("source.readable").promise = "orders can be read".into();
    rig.statuses.iter_mut().for_each(|contract_status| contract_status.no_broker = true);
    for order in [rig.statuses.clone(), rig.statuses.iter().rev().cloned().collect()] {
        let mut alerts = Alerts::new(rig.config.alert_settings());
        alerts.observe(START + 120 * SECOND, &order, &rig.facts);
        let outage = alerts.incidents().next().unwrap();
        assert_eq!((outage.subject(), outage.started_at, &*outage.promise), ("Kafka", START, "Kafka can be reached"));
    }
}

#[test]
fn a_refused_page_reaches_the_operator_and_is_sent_again_after_a_restart() {
    let mut rig = Rig::new(&format!("{PAGER_AND_CHAT}operator: [chat]"));
    rig.set("amount.type", Breached).run(11).told();
    let error = Some("403 Forbidden".to_owned());
    rig.alerts.record(Attempt { notification: 1, at: rig.now, result: DeliveryOutcome::Failed, error });
    (0..11).for_each(|_| rig.step(1));
    assert_eq!(rig.told(), ["21 chat firing critical receivers.pager"]);
    assert_eq!(rig.run(30).told().len(), 1);
    assert_eq!(rig.alerts.state().unsent().values().last().unwrap().incidents[0].slo, "amount.type");
}

#[test]
fn consumers_hear_of_their_own_fields_and_of_recovery() {
    let chat = |name: &str| format!("- {{name: {name}, slack: {{url: 'http://127.0.0.1/'}}}}\n");
    let mut rig = Rig::new(&format!("{PAGER_AND_CHAT}{}", ["finance", "search", "audit", "all"].map(chat).concat()));
    let consumers = [
        ("finance", vec!["amount"], None),
        ("search", vec![], Some("SELECT id, count(*), 2 * amounts FROM orders")),
        ("audit", vec![], Some("SELECT o.* FROM orders o")),
        ("all", vec![], None),
    ];
    for (name, fields, sql) in consumers {
        let consumer = Consumer {
            name: name.to_owned(),
            notify: Some(format!("#{name}")),
            fields: fields.into_iter().map(Into::into).collect(),
            sql: sql.map(Into::into),
            ..Consumer::default()
        };
        rig.contract().consumers.push(consumer);
    }
    rig.set("amount.type", Breached).run(20).set("amount.type", Ok).run(301);
    assert_eq!(rig.made[0].incidents[0].consumers, ["finance", "audit", "all"]);
    let to_all = |second, kind| {
        ["pager", "all", "audit", "finance"].map(|to| format!("{second} {to} {kind} critical amount.type"))
    };
    assert_eq!(rig.told(), [to_all(10, "firing"), to_all(320, "resolved")].concat());
}

#[test]
fn a_consumer_hears_when_a_stated_share_spreads_to_its_field() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    let consumer = Consumer {
        name: "finance".into(),
        notify: Some("chat".into()),
        fields: vec!["amount".into()],
        ..Consumer::default()
    };
    rig.contract().consumers.push(consumer);
    rig.objective("sla.validity").rules = vec!["id.type".into(), "amount.type".into()];
    for field in ["id", "amount"] {
        rig.facts.examples.push(Violation {
            rule: format!("{field}.type"),
            field: Some(field.into()),
            ..Violation::default()
        });
        rig.set("sla.validity", Breached).run(60);
    }
    assert_eq!(rig.told(), ["10 pager firing critical sla.validity", "80 chat firing critical sla.validity"]);
}

#[test]
fn drift_is_told_once_and_wakes_nobody() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    let drift = |field: &str| Drift {
        contract: "orders".into(),
        field: Some(field.into()),
        change: "undeclared".into(),
        observed_type: None,
    };
    rig.facts.drift = vec![drift("coupon"), drift("gift")];
    assert_eq!(rig.run(60).told(), ["0 chat drift info coupon+gift"]);
    rig.facts.drift.push(drift("tip"));
    rig.run(60);
    assert_eq!(rig.made.iter().map(|made| &made.drift[..]).collect::<Vec<_>>(), [[drift("tip")]]);
}

#[test]
fn removing_an_objective_or_a_contract_ends_its_incidents() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.set("amount.type", Breached).set("amount.range", Breached).run(20).told();
    rig.statuses[0].objectives.remove(0);
    assert_eq!(rig.run(5).told(), ["20 pager resolved critical amount.type"]);
    rig.statuses.clear();
    assert_eq!(rig.run(5).told(), ["25 chat resolved warning amount.range"]);
}

#[test]
fn history_is_kept_for_35_days() {
    let mut rig = Rig::new("");
    silence(&mut rig, Some("none"), "1s");
    rig.set("amount.type", Breached).set("id.required", Breached).run(20).set("amount.type", Ok).run(301);
    for (days, rows) in [(34, [2, 0, 1, 2]), (2, [1, 0, 0, 0])] {
        rig.step(days * 86_400);
        assert_eq!(rig.run(1).alerts.tables().map(|(_, table)| table.num_rows()), rows);
    }
}

#[test]
fn state_of_the_first_layout_is_still_read() {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.alerts.restore(serde_json::from_str(include_str!("state-1.json")).unwrap());
    rig.now += 60 * SECOND;
    rig.set("amount.type", Breached).run(40).set("amount.type", Ok).run(301);
    assert_eq!(rig.told(), ["400 pager resolved critical amount.type"]);
    assert_eq!(
        (rig.unsent(), rig.alerts.state().silences().len()),
        (vec![NotificationKind::Firing, NotificationKind::Resolved], 1)
    );
}

/// Runs `amount.type`, judged over 10 minutes, for three hours with a failure at each of these minutes. Gives the minutes
/// at which incidents resolved.
fn resolved(failures: &[i64], change: fn(&mut Objective)) -> Vec<i64> {
    let mut rig = Rig::new(PAGER_AND_CHAT);
    rig.objective("amount.type").window = Some(Duration::from_mins(10));
    change(rig.objective("amount.type"));
    for second in (0..3 * 3_600).step_by(10) {
        let failed = failures.iter().filter(|minute| (0..600).contains(&(second - **minute * 60))).count() as u64;
        rig.slo_status("amount.type").failed = failed;
        rig.set("amount.type", if failed > 0 { Breached } else { Ok }).step(10);
    }
    rig.incidents().into_iter().map(|(_, _, resolved)| resolved.unwrap() / 60).collect()
}

#[test]
fn a_trickle_of_failures_is_one_incident_through_its_pauses() {
    let trickle = [0, 2, 4, 6, 8, 10, 30, 32];
    assert_eq!(resolved(&trickle, |_| ()), [87]);
    assert_eq!(resolved(&trickle[..6], |_| ()), [37], "14 gaps of 2 minutes after the last");
    assert_eq!(resolved(&trickle, |it| it.resolve_after_at_most = it.resolve_after), [25, 47]);
    assert_eq!(resolved(&trickle, |it| it.severity = Severity::Warning), [25, 47]);
}

#[test]
fn a_burst_a_steady_fault_and_two_strays_resolve_on_time() {
    assert_eq!(resolved(&[0; 5], |_| ()), [15]);
    assert_eq!(resolved(&Vec::from_iter(0..=30), |_| ()), [45]);
    assert_eq!(resolved(&[0, 12], |_| ()), [27]);
}
