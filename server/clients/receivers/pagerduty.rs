//! PagerDuty's Events API v2.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::Url;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use stipule_monitor::alerts::{Notification, NotificationKind};
use stipule_monitor::{text, time};

use super::http::Http;
use super::{Request, Sender};
use crate::config::{self, Secret};

const EVENTS_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const MAX_KEY_BYTES: usize = 255;
const MAX_SUMMARY_BYTES: usize = 1_024;

pub struct PagerDuty {
    http: Http,
    routing_key: Secret,
}

impl PagerDuty {
    pub fn new(config: config::PagerDuty, timeout: Duration) -> anyhow::Result<Self> {
        let url = config.url.unwrap_or(Secret::new(Url::parse(EVENTS_URL)?));
        Ok(Self { http: Http::new(url, timeout)?, routing_key: config.routing_key })
    }
}

impl Sender for PagerDuty {
    fn send(&mut self, notification: &Notification) -> Request {
        let mut event = match notification.kind {
            NotificationKind::Acknowledged => json!({"event_action": "acknowledge"}),
            NotificationKind::Resolved => json!({"event_action": "resolve"}),
            _ => trigger(notification),
        };
        event["routing_key"] = json!(self.routing_key.expose());
        event["dedup_key"] = json!(dedup_key(&notification.key));
        self.http.send(&event)
    }

    /// 120 calls a minute for each key.
    fn pace(&self) -> Duration {
        Duration::from_millis(500)
    }
}

fn dedup_key(key: &str) -> String {
    if key.len() <= MAX_KEY_BYTES {
        return key.to_owned();
    }
    let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(key));
    text::cut(key.to_owned(), MAX_KEY_BYTES - digest.len()) + &digest
}

fn trigger(notification: &Notification) -> Value {
    let first = notification.incidents.first();
    // A phone call or an SMS gives the summary alone.
    let blame = first.and_then(|incident| incident.blame.first()).map(|cause| format!(". {cause}"));
    let details = notification.sections().into_iter().map(|(heading, lines)| {
        let lines: Vec<_> = lines.iter().map(|(label, line)| format!("{label}: {line}")).collect();
        (if heading.is_empty() { "more".to_owned() } else { heading }, Value::from(lines))
    });
    let links = first.into_iter().flat_map(|incident| [("Runbook", &incident.runbook), ("Incident", &incident.link)]);
    let links = links.filter_map(|(name, url)| Some(json!({"href": super::link(url.as_deref()?)?, "text": name})));
    json!({
        "event_action": "trigger",
        "client": "stipule",
        "links": links.collect::<Vec<_>>(),
        "payload": {
            "summary": text::cut(notification.title() + &blame.unwrap_or_default(), MAX_SUMMARY_BYTES),
            "source": text::one_line(&notification.deployment, 255),
            "severity": notification.severity.name(),
            "timestamp": time::rfc3339(first.map_or(notification.at, |incident| incident.started_at)),
            "component": text::one_line(&notification.to.contract, 255),
            "group": text::one_line(notification.to.owner.as_deref().unwrap_or_default(), 255),
            "class": text::one_line(first.map_or("", |incident| &incident.slo), 255),
            "custom_details": details.collect::<Map<_, _>>(),
        },
    })
}
