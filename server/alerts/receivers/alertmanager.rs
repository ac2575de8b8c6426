//! Alertmanager's API v2. Labels are an alert's identity, so they hold nothing that differs between two processes.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::select_ok;
use serde_json::{Value, json};
use stipule_engine::Micros;

use super::http::{self, Http};
use super::{Failure, Sender};
use crate::alerts::time::{self, SECOND};
use crate::alerts::{Incident, Kind, Notification};
use crate::config::{self, Secret};

/// An alert that is not repeated for this long resolves. It outlasts a restart, and a missed heartbeat is noticed first.
const LIFETIME: Micros = 15 * 60 * SECOND;
const REPEAT_RESOLVED_FOR: Micros = 5 * 60 * SECOND;

type Labels = BTreeMap<&'static str, String>;

struct Alert {
    annotations: BTreeMap<String, String>,
    link: Option<String>,
    starts_at: Micros,
    /// When it was learnt to have ended.
    ended_at: Option<Micros>,
}

#[derive(Clone)]
pub struct Replicas {
    all: Vec<Http>,
    token: Option<Secret>,
}

impl Replicas {
    pub fn new(config: config::Alertmanager, timeout: Duration) -> anyhow::Result<Self> {
        let replica = |base: &Secret<reqwest::Url>| {
            let mut url = base.expose().clone();
            let path = url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts").to_owned();
            url.set_path(&format!("{path}/api/v2/alerts"));
            Http::new(Secret::new(url), timeout)
        };
        Ok(Self { all: config.urls.iter().map(replica).collect::<Result<_, _>>()?, token: config.token })
    }

    /// Posts to all, and is done when one has accepted. One that missed it catches up at the next repeat.
    pub async fn post(&self, alerts: Vec<Value>) -> Result<(), Failure> {
        let body = Value::from(alerts).to_string();
        let posts = self.all.iter().map(|replica| {
            let request =
                self.token.iter().fold(replica.post(body.clone()), |post, token| post.bearer_auth(token.expose()));
            let task = tokio::spawn(http::send(request));
            Box::pin(async { task.await.unwrap_or_else(|_| Err(Failure::passing("the request was cancelled"))) })
        });
        select_ok(posts).await.map(drop)
    }
}

pub struct Alertmanager {
    replicas: Replicas,
    /// What is firing or has lately resolved.
    alerts: BTreeMap<Labels, Alert>,
}

impl Alertmanager {
    pub fn new(config: config::Alertmanager, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self { replicas: Replicas::new(config, timeout)?, alerts: BTreeMap::new() })
    }

    /// Takes note of a notification, and gives the alerts that it changes.
    fn update(&mut self, notification: &Notification, now: Micros) -> Vec<Value> {
        let mut changed = Vec::new();
        for incident in &notification.incidents {
            let mut labels = labels(notification, "StipuleObjectiveBreached");
            labels.insert("slo", incident.slo.clone());
            // Under another severity it is another alert, which must end.
            for severity in ["info", "warning", "critical"].into_iter().filter(|name| *name != incident.severity.name())
            {
                labels.insert("severity", severity.to_owned());
                if let Some(former) = self.alerts.get_mut(&labels) {
                    former.ended_at.get_or_insert(now);
                    changed.push(posted(&labels, former, now));
                }
            }
            labels.insert("severity", incident.severity.name().to_owned());
            let alert = Alert {
                annotations: annotations(notification, incident),
                link: incident.link.clone(),
                starts_at: incident.started_at,
                ended_at: (notification.kind == Kind::Resolved).then_some(now),
            };
            changed.push(posted(&labels, &alert, now));
            self.alerts.insert(labels, alert);
        }
        changed
    }
}

#[async_trait]
impl Sender for Alertmanager {
    async fn send(&mut self, notification: &Notification) -> Result<(), Failure> {
        let now = time::now();
        let mut alerts = self.update(notification, now);
        if notification.kind == Kind::Drift {
            let annotations =
                [("summary".into(), notification.title()), ("description".into(), notification.to_string())];
            let alert = Alert { annotations: annotations.into(), link: None, starts_at: now, ended_at: None };
            alerts.push(posted(&labels(notification, "StipuleSchemaDrift"), &alert, now));
        }
        self.replicas.post(alerts).await
    }

    fn recall(&mut self, firing: &[Notification]) {
        for notification in firing {
            self.update(notification, time::now());
        }
    }

    async fn repeat(&mut self) -> Result<(), Failure> {
        let now = time::now();
        self.alerts.retain(|_, alert| alert.ended_at.is_none_or(|at| now - at < REPEAT_RESOLVED_FOR));
        if self.alerts.is_empty() {
            return Ok(());
        }
        self.replicas.post(self.alerts.iter().map(|(labels, alert)| posted(labels, alert, now)).collect()).await
    }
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

/// Alertmanager's templates put these into Slack messages as they are, where `<!channel>` would be a mention.
fn annotations(notification: &Notification, incident: &Incident) -> BTreeMap<String, String> {
    let alone = Notification { incidents: vec![incident.clone()], severity: incident.severity, ..notification.clone() };
    let details = incident.details();
    let description: Vec<_> = details.iter().map(|(label, line)| format!("{label}: {line}")).collect();
    let all = [
        ("summary", Some(alone.title())),
        ("description", Some(description.join("\n"))),
        ("blame", incident.blame.first().map(ToString::to_string)),
        ("value", incident.reading.clone()),
        ("runbook_url", incident.runbook.clone()),
    ];
    let inert = |text: String| text.replace("<!", "< !").replace("<@", "< @").replace("<#", "< #");
    all.into_iter().filter_map(|(name, text)| Some((name.to_owned(), inert(text?)))).collect()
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
