use serde_json::Value;
use tokio::runtime::Handle;

use super::mock::{ANYTHING, Answer, Mock, PAGERDUTY, SLACK};
use super::*;
use crate::alerts::delivery::Timing;
use crate::alerts::outbox::Outcome;

const QUICK: Timing = Timing {
    timeout: Duration::from_millis(1_500),
    first_backoff: Duration::from_millis(10),
    repeat_every: Duration::from_millis(50),
};
const TROUBLE: [Answer; 3] = [Answer::Status(500), Answer::SlowDown(2), Answer::Never];

/// On the real date, since delivery gives up on what is a day old.
fn rig(config: &str) -> Rig {
    Rig { now: chrono::Utc::now().timestamp() * SECOND, ..Rig::new(config) }
}

/// Thirty objectives with long names and hostile values break together, and recover.
fn storm(rig: &mut Rig) {
    let hostile = format!("<!channel> @here ``` & \r\nBcc: x@example.org {}", "é<".repeat(2_000));
    rig.contract().name = "o".repeat(300);
    rig.contract().runbook = Some("https://wiki.example.org/a|b?c=<!here>".into());
    rig.standing("amount.type").reason = Some(hostile.clone());
    let example = Example { rule: "amount.type".into(), message: hostile, ..Example::default() };
    rig.facts.examples = vec![example; 5];
    let one = rig.set("amount.type", Status::Breached).standing("amount.type").clone();
    rig.standings[0].objectives = vec![one; 30];
    for (number, standing) in rig.standings[0].objectives.iter_mut().enumerate() {
        Arc::make_mut(&mut standing.objective).slo = format!("{number}{}", "s".repeat(100));
    }
    [10, 1].into_iter().for_each(|seconds| rig.step(seconds));
    rig.standings[0].objectives.iter_mut().for_each(|standing| standing.status = Status::Ok);
    [300, 1].into_iter().for_each(|seconds| rig.step(seconds));
}

async fn deliver(rig: &mut Rig, timing: Timing, done: impl Fn(&Rig) -> bool) -> Delivery {
    let mut delivery = Delivery::with_timing(&rig.config, &rig.alerts, &Handle::current(), timing).unwrap();
    let exchanges = async {
        while !done(rig) {
            delivery.exchange(&mut rig.alerts);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), exchanges).await.expect("the delivery never got that far");
    delivery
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

#[tokio::test]
async fn a_dead_receiver_delays_no_other_and_a_refusal_is_not_retried() {
    let dead = Mock::start(ANYTHING, &[Answer::Never]).await;
    let refusing = Mock::start(ANYTHING, &[Answer::Status(400), Answer::Status(302)]).await;
    let live = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig("");
    let urls = [&dead, &refusing, &live].map(|mock| mock.url.clone());
    rig.config.add_receivers(&[urls[0].clone(), urls[2].clone()], &[urls[1].clone()]).unwrap();
    let also_dead = Mock::start(ANYTHING, &[Answer::Never]).await;
    rig.config.add_receivers(&[], std::slice::from_ref(&also_dead.url)).unwrap();
    rig.alerts = Alerts::new(&rig.config);
    storm(&mut rig);
    let patient = Timing { timeout: Duration::from_hours(1), repeat_every: Duration::from_hours(1), ..QUICK };
    let delivery = deliver(&mut rig, patient, |rig| rig.unsent().len() == 2).await;
    let all = ["alertmanager", "webhook", "webhook-2"].map(|name| counts(&delivery, name));
    assert_eq!(all, [[2, 0, 0], [0, 0, 2], [0, 0, 0]]);
    let failed = rig.alerts.state.outbox.records.values().find(|record| record.result == Outcome::Failed).unwrap();
    assert_eq!(failed.error.as_deref(), Some("the service answered 400 Bad Request"));
}

#[tokio::test]
async fn a_contract_whose_message_keeps_failing_holds_up_no_other() {
    let mock = Mock::start(ANYTHING, &[Answer::Status(500)]).await;
    let mut rig = rig(&format!("receivers: [{{name: hook, webhook: {{url: '{}'}}}}]", mock.url));
    rig.standings.push(healthy("refunds"));
    rig.set("amount.type", Status::Breached).run(11).set("amount.type", Status::Ok).run(301);
    deliver(&mut rig, QUICK, |rig| rig.unsent().is_empty()).await;
    let order: Vec<_> =
        mock.bodies().iter().map(|body| format!("{} {}", body["contract"], body["kind"]).replace('"', "")).collect();
    assert_eq!(order, ["refunds firing", "refunds resolved", "orders firing", "orders resolved"]);
}

#[tokio::test]
async fn alertmanager_is_reminded_after_a_restart_and_an_escalation_ends_the_warning() {
    let mock = Mock::start(ANYTHING, &[]).await;
    let mut rig = rig(&format!("receivers: [{{name: am, alertmanager: {{url: '{}'}}}}]", mock.url));
    rig.objective("amount.range").escalate_after = Some(Duration::from_secs(60));
    rig.set("amount.range", Status::Breached).run(11);
    rig.alerts.state.outbox.unsent.clear();
    let mut delivery = deliver(&mut rig, QUICK, |_| mock.bodies().len() >= 2).await;
    let labels = r#"{"alertname":"StipuleObjectiveBreached","contract":"orders","deployment":"default","severity":"warning","slo":"amount.range"}"#;
    assert_eq!(mock.bodies()[1][0]["labels"].to_string(), labels);

    rig.run(60);
    while !delivery.exchange(&mut rig.alerts) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let now = time::rfc3339(chrono::Utc::now().timestamp_micros() + 60 * SECOND);
    let firing =
        |alert: &Value| (alert["labels"]["severity"].to_string(), alert["endsAt"].as_str().unwrap() > now.as_str());
    let both = mock.bodies().into_iter().find(|alerts| alerts[1].is_object()).unwrap();
    assert_eq!([firing(&both[0]), firing(&both[1])], [("\"warning\"".into(), false), ("\"critical\"".into(), true)]);
}

#[tokio::test]
async fn the_heartbeat_beats_to_a_url_and_to_alertmanager() {
    let (watcher, alertmanager) = (Mock::start(ANYTHING, &[]).await, Mock::start(ANYTHING, &[]).await);
    let mut rig = rig(&format!(
        "receivers: [{{name: am, alertmanager: {{url: '{}', token: t}}}}]\nheartbeat: {{url: '{}', to: am, every: 20ms}}",
        alertmanager.url, watcher.url
    ));
    deliver(&mut rig, QUICK, |_| watcher.bodies().len() >= 2 && alertmanager.bodies().len() >= 2).await;
    assert_eq!(alertmanager.bodies()[0][0]["labels"]["alertname"], "StipuleHeartbeat");
    assert_eq!(alertmanager.log.lock().accepted[0].0["authorization"], "Bearer t");
}
