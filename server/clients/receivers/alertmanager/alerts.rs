//! Alerts as Alertmanager takes them. Labels are an alert's identity, so they hold nothing that differs between two
//! processes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stipule_decode::Micros;
use stipule_monitor::alerts::{Incident, Notification, NotificationKind};
use stipule_monitor::text;
use stipule_monitor::time::{self, SECOND};

/// An alert that is not repeated for this long resolves. It outlasts a restart, and a missed heartbeat is noticed first.
const LIFETIME: Micros = 15 * 60 * SECOND;
const REPEAT_RESOLVED_FOR: Micros = 5 * 60 * SECOND;

pub type Labels = BTreeMap<&'static str, String>;

struct Alert {
    annotations: Labels,
    link: Option<String>,
    starts_at: Micros,
    /// When it was learnt to have ended.
    ended_at: Option<Micros>,
}

/// What is firing or has lately resolved.
#[derive(Default)]
pub struct KnownAlerts(BTreeMap<Labels, Alert>);

impl KnownAlerts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes note of a notification, and gives the alerts that it changes.
    pub fn update(&mut self, notification: &Notification, now: Micros) -> Vec<Labels> {
        let mut changed = Vec::new();
        for incident in &notification.incidents {
            let mut labels = labels(notification, "StipuleObjectiveBreached");
            labels.insert("slo", incident.slo.clone());
            // Under another severity it is another alert, which must end.
            for severity in ["info", "warning", "critical"].into_iter().filter(|name| *name != incident.severity.name())
            {
                labels.insert("severity", severity.to_owned());
                if let Some(former) = self.0.get_mut(&labels) {
                    former.ended_at.get_or_insert(now);
                    changed.push(labels.clone());
                }
            }
            labels.insert("severity", incident.severity.name().to_owned());
            let alert = Alert {
                annotations: annotations(notification, incident),
                link: incident.link.clone(),
                starts_at: incident.started_at,
                ended_at: (notification.kind == NotificationKind::Resolved).then_some(now),
            };
            changed.push(labels.clone());
            self.0.insert(labels, alert);
        }
        changed
    }

    /// Only `firing` is firing from now on. The rest has ended, and keeps no text that could quote a message.
    pub fn replace(&mut self, firing: &[Notification], now: Micros) {
        for (labels, alert) in &mut self.0 {
            let name: Vec<_> = ["contract", "slo"].into_iter().filter_map(|label| labels.get(label).cloned()).collect();
            alert.annotations = BTreeMap::from([("summary", inert(&format!("[resolved] {}", name.join(": "))))]);
            alert.ended_at.get_or_insert(now);
        }
        for notification in firing {
            self.update(notification, now);
        }
    }

    pub fn these(&self, wanted: &[Labels], now: Micros) -> Vec<Value> {
        wanted.iter().filter_map(|labels| Some(posted(labels, self.0.get(labels)?, now))).collect()
    }

    /// What a repeat posts. Alerts that ended long enough ago are forgotten here.
    pub fn all(&mut self, now: Micros) -> Vec<Value> {
        self.0.retain(|_, alert| alert.ended_at.is_none_or(|at| now - at < REPEAT_RESOLVED_FOR));
        self.0.iter().map(|(labels, alert)| posted(labels, alert, now)).collect()
    }
}

/// News that has no end, such as drift. It is never repeated, and lapses.
pub fn one_off(notification: &Notification, now: Micros) -> Value {
    let mut labels;
    if notification.kind == NotificationKind::Drift {
        labels = self::labels(notification, "StipuleSchemaDrift");
        // With the labels of an earlier alert that has not lapsed, Alertmanager would tell nobody of this one.
        if let Some(first) = notification.drift.first() {
            labels.insert("drift", inert(&text::one_line(first.subject(), 100)));
        }
    } else {
        let (initial, rest) = notification.kind.name().split_at(1);
        labels = self::labels(notification, &format!("Stipule{}{rest}", initial.to_uppercase()));
        labels.insert("key", notification.key.clone());
    }
    let annotations =
        BTreeMap::from([("summary", inert(&notification.title())), ("description", inert(&notification.to_string()))]);
    posted(&labels, &Alert { annotations, link: None, starts_at: now, ended_at: None }, now)
}

fn labels(notification: &Notification, name: &str) -> Labels {
    let to = &notification.to;
    let labels = [
        ("alertname", Some(name)),
        ("deployment", Some(&notification.deployment)),
        ("contract", Some(&to.contract)),
        ("severity", Some(notification.severity.name())),
        ("owner", to.owner.as_deref()),
        ("oncall", to.oncall.as_deref()),
        ("consumer", to.consumer.as_deref()),
    ];
    let stated = labels.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)));
    stated.map(|(name, value)| (name, value.to_owned())).collect()
}

fn annotations(notification: &Notification, incident: &Incident) -> Labels {
    let alone = Notification { incidents: vec![incident.clone()], severity: incident.severity, ..notification.clone() };
    let description: Vec<_> = incident.details().iter().map(|(label, line)| format!("{label}: {line}")).collect();
    let all = [
        ("summary", Some(alone.title())),
        ("description", Some(description.join("\n"))),
        ("blame", incident.blame.first().map(ToString::to_string)),
        ("value", incident.reading.clone()),
        ("runbook_url", incident.runbook.clone()),
    ];
    all.into_iter().filter_map(|(name, text)| Some((name, inert(&text?)))).collect()
}

/// Alertmanager's templates put text into Slack messages as it is, where `<!channel>` would be a mention.
fn inert(text: &str) -> String {
    text.replace("<!", "< !").replace("<@", "< @").replace("<#", "< #")
}

fn posted(labels: &Labels, alert: &Alert, now: Micros) -> Value {
    let ends_at = alert.ended_at.unwrap_or(now + LIFETIME);
    let mut posted = json!({
        "labels": labels,
        "annotations": alert.annotations,
        "startsAt": time::rfc3339(alert.starts_at.min(ends_at).min(now)),
        "endsAt": time::rfc3339(ends_at),
    });
    if let Some(link) = &alert.link {
        posted["generatorURL"] = json!(link);
    }
    posted
}
