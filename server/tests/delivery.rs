use serde_json::{Value, json};
use stipule_monitor::alerts::DeliveryOutcome;
use tokio::runtime::Handle;

use super::mock::{ANYTHING, Mock, PAGERDUTY, Reply, SLACK, TEAMS};
use super::*;
use crate::clock;
use crate::delivery::{Delivery, Timing};

const QUICK: Timing = Timing {
    timeout: Duration::from_millis(1_500),
    first_backoff: Duration::from_millis(10),
    repeat_every: Duration::from_millis(50),
};
/// Nothing times out or is repeated by itself.
const PATIENT: Timing = Timing { timeout: Duration::from_hours(1), repeat_every: Duration::from_hours(1), ..QUICK };
const TROUBLE: [Reply; 3] = [Reply::Status(500), Reply::SlowDown(2), Reply::Never];

/// On the real date, since delivery gives up on what is a day old.
fn rig(config: &str) -> Rig {
    Rig { now: chrono::Utc::now().timestamp() * SECOND, ..Rig::new(config) }
}

/// Thirty objectives with long names and hostile values break together, and recover.
fn storm(rig: &mut Rig) {
    let hostile = format!("<!channel> @here ``` & \r\nBcc: x@example.org {}", "é<".repeat(2_000));
    rig.contract().name = "o".repeat(300);
    rig.contract().runbook = Some("https://wiki.example.org/a|b?c=<!here>".into());
    rig.slo_status("amount.type").reason = Some(hostile.clone());
    let example = Violation { rule: "amount.type".into(), message: hostile, ..Violation::default() };
    rig.facts.examples = vec![example; 5];
    let one = rig.set("amount.type", Status::Breached).slo_status("amount.type").clone();
    rig.statuses[0].objectives = vec![one; 30];
    for (number, slo_status) in rig.statuses[0].objectives.iter_mut().enumerate() {
        Arc::make_mut(&mut slo_status.objective).slo = format!("{number}{}", "s".repeat(100));
    }
    [10, 1].into_iter().for_each(|seconds| rig.step(seconds));
    rig.statuses[0].objectives.iter_mut().for_each(|slo_status| slo_status.status = Status::Ok);
    [300, 1].into_iter().for_each(|seconds| rig.step(seconds));
}

fn mark_all_sent(alerts: &mut Alerts) {
    for notification in alerts.state().unsent().clone().into_keys() {
        alerts.record(Attempt { notification, at: 0, result: DeliveryOutcome::Sent, error: None });
    }
}

async fn deliver(rig: &mut Rig, timing: Timing, done: impl Fn(&Rig) -> bool) -> Delivery {
    let mut delivery = Delivery::with_timing(&rig.config, &rig.alerts, &Handle::current(), timing).unwrap();
    go_on(&mut delivery, rig, done).await;
    delivery
}

async fn go_on(delivery: &mut Delivery, rig: &mut Rig, done: impl Fn(&Rig) -> bool) {
    let exchanges = async {
        while !done(rig) {
            delivery.exchange(&mut rig.alerts);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), exchanges).await.expect("the delivery never got that far");
}

/// The contract and the kind of each body of a webhook.
fn subjects(bodies: &[Value]) -> Vec<String> {
    bodies.iter().map(|body| format!("{} {}", body["contract"], body["kind"]).replace('"', "")).collect()
}

/// The objective and the severity of each alert in a body for Alertmanager, and whether it is firing.
fn alert_states(body: &Value) -> Vec<String> {
    let soon = time::rfc3339(clock::now() + 60 * SECOND);
    let state = |alert: &Value| {
        let state = if alert["endsAt"].as_str().unwrap() > soon.as_str() { "firing" } else { "ended" };
        format!("{} {} {state}", alert["labels"]["slo"], alert["labels"]["severity"]).replace('"', "")
    };
    let mut states: Vec<_> = body.as_array().unwrap().iter().map(state).collect();
    states.sort();
    states
}

fn counts(delivery: &Delivery, receiver: &str) -> [u64; 3] {
    ["sent", "retried", "failed"].map(|result| delivery.counter().with_label_values(&[receiver, result]).get())
}

#[tokio::test]
async fn pagerduty_gets_the_trigger_and_then_the_resolve_through_any_trouble() {
    let mock = Mock::start(PAGERDUTY, &TROUBLE).await;
    let mut rig = rig(&format!("receivers: [{{name: pd, pagerduty: {{routing_key: k, url: '{}'}}}}]", mock.url));
    storm(&mut rig);
    let delivery = deliver(&mut rig, QUICK, |rig| rig.unsent().is_empty()).await;
    let events = mock.bodies();
    assert_eq!(events.iter().map(|event| &event["event_action"]).collect::<Vec<_>>(), ["trigger", "resolve"]);
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    assert_eq!((counts(&delivery, "pd"), mock.log.lock().offences), ([2, 3, 0], 0));
}

#[tokio::test]
async fn slack_gets_text_that_mentions_nobody_through_any_trouble() {
    let mock = Mock::start(SLACK, &TROUBLE).await;
    let mut rig = rig(&format!("receivers: [{{name: chat, slack: {{url: '{}'}}}}]", mock.url));
    storm(&mut rig);
    let delivery = deliver(&mut rig, QUICK, |rig| rig.unsent().is_empty()).await;
    assert_eq!((counts(&delivery, "chat"), mock.log.lock().offences), ([2, 3, 0], 0));
    let messages = mock.bodies();
    assert!(messages[1]["text"].as_str().unwrap().starts_with("[resolved]"));
    assert!(messages.iter().all(|message| !message.to_string().contains("<!")));
    let [_, details, links, ..] = &messages[0]["blocks"].as_array().unwrap()[..] else { panic!("too few blocks") };
    let text = details["text"]["text"].as_str().unwrap();
    assert!(text.contains(r"&lt;!channel&gt; @here ''' &amp; \r\nBcc") && text.matches("```").count() == 2, "{text}");
    assert_eq!(details["text"]["verbatim"], true);
    assert_eq!(links["text"]["text"], "<https://wiki.example.org/a%7Cb?c=%3C!here%3E|Runbook>");
}

/// A notification of one incident, for a test to change.
fn firing() -> Notification {
    let mut rig = rig(PAGER_AND_CHAT);
    rig.set("amount.range", Status::Breached).run(11);
    rig.made.remove(0)
}

/// The elements of the card that Teams gets. Each call has a mock of its own, so that no test waits out the pace.
async fn teams_card(notification: &Notification) -> Vec<Value> {
    let mock = Mock::start(TEAMS, &[]).await;
    let config = config(&format!("receivers: [{{name: chat, teams: {{url: '{}'}}}}]", mock.url));
    let mut sender = crate::clients::receivers::sender(&config.receivers[0], PATIENT.timeout).unwrap();
    assert!(sender.pace() * 25 >= Duration::from_mins(5));
    sender.send(notification).await.unwrap();
    let message = mock.bodies().remove(0);
    assert!(message.to_string().len() <= 14_000);
    assert_eq!(message["attachments"].as_array().unwrap().len(), 1);
    message["attachments"][0]["content"]["body"].as_array().unwrap().clone()
}

/// Fails on any element but a paragraph of text runs.
fn teams_text(element: &Value) -> String {
    assert_eq!(element["type"], "RichTextBlock");
    let runs = element["inlines"].as_array().unwrap();
    assert!(runs.iter().all(|run| run["type"] == "TextRun" && run.get("selectAction").is_none()));
    runs.iter().map(|run| run["text"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn teams_gets_one_card_with_buttons_for_the_runbook_and_the_incident() {
    let mut notification = firing();
    notification.incidents[0].summary = "5 of 604 fail".into();
    notification.incidents[0].runbook = Some("https://wiki.example.org/orders".into());
    notification.incidents[0].link = Some("https://stipule.example.org/1".into());
    let card = teams_card(&notification).await;
    let (buttons, paragraphs) = card.split_last().unwrap();
    let lines: Vec<_> = paragraphs.iter().map(teams_text).collect();
    assert_eq!(lines[0], notification.title());
    assert_eq!(lines[2], "Problem: 5 of 604 fail");
    let actions = json!([
        {"type": "Action.OpenUrl", "title": "Runbook", "url": "https://wiki.example.org/orders"},
        {"type": "Action.OpenUrl", "title": "Incident", "url": "https://stipule.example.org/1"},
    ]);
    assert_eq!(*buttons, json!({"type": "ActionSet", "actions": actions}));
}

#[tokio::test]
async fn teams_gets_hostile_text_as_text() {
    let hostile = "<at>Ann</at> <AT>all</AT> [a](https://example.org) **b** {{{DATE(2026-03-01T10:00:00Z)}}";
    let shown = "< at>Ann</at> < AT>all</AT> [a](https://example.org) **b** { { {DATE(2026-03-01T10:00:00Z)}}";
    let mut notification = firing();
    let incident = &mut notification.incidents[0];
    incident.slo = hostile.into();
    incident.summary = hostile.into();
    incident.promise = "https://example.org/not-a-runbook".into();
    incident.runbook = Some("javascript:alert(1)".into());
    incident.link = Some(format!("https://example.org/{}", "long".repeat(200)));
    let lines: Vec<_> = teams_card(&notification).await.iter().map(teams_text).collect();
    assert!(lines[..3].iter().all(|line| line.contains(shown)), "{lines:?}");
    assert!(lines.iter().any(|line| line == "Runbook: javascript:alert(1)"), "{lines:?}");
}

#[tokio::test]
async fn teams_gets_a_card_that_fits_whatever_the_notification_holds() {
    for filler in ["x", "\"", "\u{1}", "😀", "{", "<a"] {
        let long = filler.repeat(30_000);
        let mut notification = firing();
        notification.to.contract.clone_from(&long);
        let mut incident = notification.incidents.remove(0);
        incident.slo.clone_from(&long);
        incident.summary.clone_from(&long);
        incident.examples = vec![Violation { message: long, ..Violation::default() }; 5];
        notification.incidents = vec![incident; 30];
        let card = teams_card(&notification).await;
        assert!(teams_text(&card[2]).starts_with("Problem: "));
        assert!(teams_text(card.last().unwrap()).starts_with("The rest does not fit"));
    }
}

#[tokio::test]
async fn a_dead_receiver_delays_no_other_and_a_refusal_is_not_retried() {
    let dead = Mock::start(ANYTHING, &[Reply::Never]).await;
    let refusing = Mock::start(ANYTHING, &[Reply::Status(400), Reply::Status(302)]).await;
    let live = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig("");
    let urls = [&dead, &refusing, &live].map(|mock| mock.url.clone());
    rig.config.add_receivers(&[urls[0].clone(), urls[2].clone()], &[urls[1].clone()]).unwrap();
    let also_dead = Mock::start(ANYTHING, &[Reply::Never]).await;
    rig.config.add_receivers(&[], std::slice::from_ref(&also_dead.url)).unwrap();
    rig.alerts = Alerts::new(rig.config.alert_settings());
    storm(&mut rig);
    let delivery = deliver(&mut rig, PATIENT, |rig| rig.unsent().len() == 2).await;
    let all = ["alertmanager", "webhook", "webhook-2"].map(|name| counts(&delivery, name));
    assert_eq!(all, [[2, 0, 0], [0, 0, 2], [0, 0, 0]]);
    let failed = rig.alerts.state().records().values().find(|record| record.result == DeliveryOutcome::Failed).unwrap();
    assert_eq!(failed.error.as_deref(), Some("the service answered 400 Bad Request"));
}

#[tokio::test]
async fn a_contract_whose_message_keeps_failing_holds_up_no_other() {
    let mock = Mock::start(ANYTHING, &[Reply::Status(500)]).await;
    let mut rig = rig(&format!("receivers: [{{name: hook, webhook: {{url: '{}'}}}}]", mock.url));
    rig.set("amount.type", Status::Breached).run(11);
    let timing = Timing { first_backoff: Duration::from_hours(1), ..PATIENT };
    let retried = |rig: &Rig| rig.alerts.state().records()[&1].result == DeliveryOutcome::Retried;
    let mut delivery = deliver(&mut rig, timing, retried).await;
    rig.statuses.push(healthy("refunds"));
    rig.set("amount.type", Status::Breached).run(11).set("amount.type", Status::Ok).run(301);
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().len() <= 2).await;
    assert_eq!(subjects(&mock.bodies()), ["refunds firing", "refunds resolved"]);
}

#[tokio::test]
async fn a_slow_receiver_gets_32_pages_before_it_answers_one_and_each_contract_in_order() {
    let mock = Mock::start(ANYTHING, &[Reply::Held(200); 32]).await;
    let mut rig = rig(&format!("receivers: [{{name: hook, webhook: {{url: '{}'}}}}]", mock.url));
    rig.statuses = (0..40).map(|number| healthy(&format!("c{number}"))).collect();
    rig.set("amount.type", Status::Breached).run(11).set("amount.type", Status::Ok).run(301);
    let mut delivery = deliver(&mut rig, PATIENT, |_| mock.held().len() == 32).await;
    assert!(mock.held().iter().all(|body| body["kind"] == "firing"));
    assert!(mock.bodies().is_empty());

    mock.release();
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().is_empty()).await;
    let all = subjects(&[mock.held(), mock.bodies()].concat());
    for number in 0..40 {
        let told: Vec<_> = all.iter().filter_map(|line| line.strip_prefix(&format!("c{number} "))).collect();
        assert_eq!(told, ["firing", "resolved"]);
    }
}

#[tokio::test]
async fn after_a_refresh_no_earlier_copy_is_sent_retried_or_repeated() {
    let hook = Mock::start(ANYTHING, &[Reply::Held(500)]).await;
    let alertmanager = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig("");
    rig.config.add_receivers(std::slice::from_ref(&alertmanager.url), std::slice::from_ref(&hook.url)).unwrap();
    rig.alerts = Alerts::new(rig.config.alert_settings());
    for slo in ["amount.range", "amount.type"] {
        rig.slo_status(slo).reason = Some("it is ann@example.org".into());
        rig.set(slo, Status::Breached).run(11);
    }
    rig.set("amount.range", Status::Ok).run(301);
    let mut delivery = deliver(&mut rig, PATIENT, |rig| rig.unsent().len() == 3 && hook.held().len() == 1).await;
    assert!(alertmanager.bodies().iter().all(|body| body.to_string().contains("ann@example.org")));
    let told_before = alertmanager.bodies().len();

    let masked = serde_json::to_string(&rig.alerts.state()).unwrap().replace("ann@example.org", "***");
    rig.alerts.restore(serde_json::from_str(&masked).unwrap());
    delivery.refresh(&rig.alerts);
    hook.release();
    let is_repeated = || alertmanager.bodies().last().unwrap().to_string().contains("it is ***");
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().is_empty() && is_repeated()).await;
    assert_eq!(subjects(&hook.bodies()), ["orders firing", "orders firing", "orders resolved"]);
    assert!(alertmanager.bodies().len() > told_before);
    let repeat = alertmanager.bodies().pop().unwrap();
    assert_eq!(alert_states(&repeat), ["amount.range warning ended", "amount.type critical firing"]);
    for body in hook.bodies().iter().chain([&repeat]).map(Value::to_string) {
        assert!(body.contains("it is ***") && !body.contains("ann@example.org"), "{body}");
    }
}

/// Alertmanager has been told of `amount.type` before a restart, and does not answer the first repeat.
async fn repeating() -> (Mock, Rig, Delivery) {
    let mock = Mock::start(ANYTHING, &[Reply::Held(200)]).await;
    let mut rig = rig(&format!("receivers: [{{name: am, alertmanager: {{url: '{}'}}}}]", mock.url));
    rig.set("amount.type", Status::Breached).run(11);
    mark_all_sent(&mut rig.alerts);
    let delivery = deliver(&mut rig, PATIENT, |_| mock.held().len() == 1).await;
    (mock, rig, delivery)
}

#[tokio::test]
async fn a_page_overtakes_a_repeat_and_another_repeat_has_the_last_word() {
    let (mock, mut rig, mut delivery) = repeating().await;
    rig.set("id.required", Status::Breached).run(11);
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().is_empty()).await;
    assert_eq!(alert_states(&mock.bodies()[0]), ["id.required critical firing"]);
    mock.release();
    go_on(&mut delivery, &mut rig, |_| mock.bodies().len() == 2).await;
    assert_eq!(alert_states(&mock.bodies()[1]), ["amount.type critical firing", "id.required critical firing"]);
}

#[tokio::test]
async fn a_resolution_waits_for_the_repeat_that_could_undo_it() {
    let (mock, mut rig, mut delivery) = repeating().await;
    rig.set("amount.type", Status::Ok).run(301);
    // This is queued after the resolution, so by its answer the resolution would have been sent too.
    rig.statuses.push(healthy("refunds"));
    rig.statuses[1].objectives[2].status = Status::Breached;
    rig.run(11);
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().len() < 2).await;
    assert_eq!(rig.unsent(), [NotificationKind::Resolved]);
    assert_eq!(mock.bodies().iter().flat_map(alert_states).collect::<Vec<_>>(), ["amount.range warning firing"]);
    mock.release();
    go_on(&mut delivery, &mut rig, |rig| rig.unsent().is_empty()).await;
    for body in &mock.bodies()[1..] {
        assert!(alert_states(body).contains(&"amount.type critical ended".to_owned()), "{body}");
    }
}

#[tokio::test]
async fn each_drift_is_an_alert_of_its_own_and_mentions_nobody() {
    let mock = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig(&format!("receivers: [{{name: am, alertmanager: {{url: '{}'}}}}]", mock.url));
    for field in ["coupon", "<!channel>"] {
        let field = Some(field.to_owned());
        rig.facts.drift.push(Drift {
            contract: "orders".into(),
            field,
            change: "undeclared".into(),
            observed_type: None,
        });
        rig.run(120);
    }
    deliver(&mut rig, PATIENT, |rig| rig.unsent().is_empty()).await;
    let labels: Vec<_> = mock.bodies().iter().map(|body| body[0]["labels"]["drift"].clone()).collect();
    assert_eq!(labels, ["coupon", "< !channel>"]);
    assert!(!mock.bodies()[1].to_string().contains("<!"));
}

#[tokio::test]
async fn alertmanager_is_reminded_after_a_restart_and_an_escalation_ends_the_warning() {
    let mock = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig(&format!("receivers: [{{name: am, alertmanager: {{url: '{}'}}}}]", mock.url));
    rig.objective("amount.range").escalate_after = Some(Duration::from_secs(60));
    rig.set("amount.range", Status::Breached).run(11);
    mark_all_sent(&mut rig.alerts);
    let mut delivery = deliver(&mut rig, QUICK, |_| mock.bodies().len() >= 2).await;
    let labels = r#"{"alertname":"StipuleObjectiveBreached","contract":"orders","deployment":"default","severity":"warning","slo":"amount.range"}"#;
    assert_eq!(mock.bodies()[1][0]["labels"].to_string(), labels);

    rig.run(60);
    while !delivery.exchange(&mut rig.alerts) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let both = mock.bodies().into_iter().find(|alerts| alerts[1].is_object()).unwrap();
    assert_eq!(alert_states(&both), ["amount.range critical firing", "amount.range warning ended"]);
}

#[tokio::test]
async fn the_heartbeat_beats_to_a_url_and_to_alertmanager() {
    let watcher = Mock::start(ANYTHING, &[]).await;
    let alertmanager = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig(&format!(
        "receivers: [{{name: am, alertmanager: {{url: '{}', token: t}}}}]\nheartbeat: {{url: '{}', to: am, every: 20ms}}",
        alertmanager.url, watcher.url
    ));
    deliver(&mut rig, QUICK, |_| watcher.bodies().len() >= 2 && alertmanager.bodies().len() >= 2).await;
    assert_eq!(alertmanager.bodies()[0][0]["labels"]["alertname"], "StipuleHeartbeat");
    assert_eq!(alertmanager.log.lock().accepted[0].0["authorization"], "Bearer t");
}
