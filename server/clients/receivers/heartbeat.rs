//! A sign of life for a watcher outside. The loop that judges objectives gives it, so it stops when that loop does.

use std::time::{Duration, Instant};

use serde_json::json;
use stipule_monitor::time;
use tokio::runtime::Handle;

use super::Request;
use super::alertmanager::Replicas;
use super::http::Http;
use crate::clock;
use crate::config::{Config, ReceiverKind};

pub struct Heartbeat {
    deployment: String,
    every: Duration,
    due: Instant,
    url: Option<Http>,
    alertmanagers: Vec<Replicas>,
}

impl Heartbeat {
    pub fn new(config: &Config, timeout: Duration) -> anyhow::Result<Option<Self>> {
        let Some(heartbeat) = &config.heartbeat else { return Ok(None) };
        let alertmanagers = heartbeat.to.iter().filter_map(|name| match &config.receiver(&name.value)?.service {
            ReceiverKind::Alertmanager(alertmanager) => Some(Replicas::new(alertmanager.clone(), timeout)),
            _ => None,
        });
        Ok(Some(Self {
            deployment: config.deployment.clone(),
            every: heartbeat.every,
            due: Instant::now(),
            url: heartbeat.url.clone().map(|url| Http::new(url, timeout)).transpose()?,
            alertmanagers: alertmanagers.collect::<Result<_, _>>()?,
        }))
    }

    pub fn beat_if_due(&mut self, runtime: &Handle) {
        if Instant::now() < self.due {
            return;
        }
        self.due = Instant::now() + self.every;
        let now = clock::now();
        if let Some(url) = &self.url {
            let body = json!({"kind": "heartbeat", "deployment": self.deployment, "at": time::rfc3339(now)});
            runtime.spawn(logged(url.send(&body)));
        }
        for replicas in &self.alertmanagers {
            let alert = json!({
                "labels": {"alertname": "StipuleHeartbeat", "deployment": self.deployment, "severity": "none"},
                "annotations": {"summary": "stipule is running. Route this alert to a watcher that pages when it stops."},
                "endsAt": time::rfc3339(now + 3 * time::micros(self.every)),
            });
            runtime.spawn(logged(replicas.post(&[alert])));
        }
    }
}

async fn logged(beat: Request) {
    if let Err(failure) = beat.await {
        tracing::warn!("heartbeat: {}", failure.message);
    }
}
