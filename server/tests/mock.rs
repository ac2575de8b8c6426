//! Stand-ins for paging services on loopback, which refuse what the services' documentation rules out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

#[derive(Clone, Copy)]
pub enum Reply {
    Status(u16),
    /// 429, with this many seconds in `Retry-After`.
    SlowDown(u64),
    Never,
    /// This status, once [`Mock::release`] has been called.
    Held(u16),
}

/// The least time between two requests, and what a body must be like.
pub struct Rules(Duration, fn(&Value) -> bool);

pub const PAGERDUTY: Rules = Rules(Duration::from_millis(500), is_pagerduty_event);
pub const SLACK: Rules = Rules(Duration::from_secs(1), is_slack_message);
/// The Flow bot posts 25 cards in 300 seconds.
pub const TEAMS: Rules = Rules(Duration::from_secs(12), is_teams_message);
pub const ANYTHING: Rules = Rules(Duration::ZERO, |_| true);

fn fits(text: &Value, most: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=most).contains(&text.chars().count()))
}

fn is_pagerduty_event(event: &Value) -> bool {
    let payload = &event["payload"];
    let is_trigger = event["event_action"] == "trigger"
        && fits(&payload["summary"], 1_024)
        && fits(&payload["source"], 255)
        && ["critical", "error", "warning", "info"].iter().any(|name| payload["severity"] == *name);
    (is_trigger || ["acknowledge", "resolve"].iter().any(|name| event["event_action"] == *name))
        && fits(&event["routing_key"], 32)
        && fits(&event["dedup_key"], 255)
        && event.to_string().len() <= 512_000
}

fn is_slack_message(message: &Value) -> bool {
    let valid =
        |blocks: &Vec<Value>| blocks.len() <= 50 && blocks.iter().all(|block| fits(&block["text"]["text"], 3_000));
    fits(&message["text"], 4_000) && message["blocks"].as_array().is_some_and(valid)
}

fn is_teams_message(message: &Value) -> bool {
    let is_card = |attachment: &Value| {
        let card = &attachment["content"];
        attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
            && attachment.get("contentUrl").is_some_and(Value::is_null)
            && card["type"] == "AdaptiveCard"
            && card["version"].is_string()
            && card["body"].is_array()
    };
    message["type"] == "message"
        && message["attachments"].as_array().is_some_and(|attachments| attachments.iter().all(is_card))
        && message.to_string().len() <= 28_000
}

#[derive(Default)]
pub struct Log {
    pub accepted: Vec<(HeaderMap, String)>,
    /// Requests that broke the rules, or came before `Retry-After` had passed.
    pub offences: usize,
    /// The bodies of the requests that have been held.
    pub held: Vec<Value>,
    script: VecDeque<Reply>,
    not_before: Option<Instant>,
}

pub struct Mock {
    pub url: String,
    pub log: Arc<Mutex<Log>>,
    released: watch::Sender<bool>,
}

impl Mock {
    /// Gives the answers of the script, and then accepts whatever keeps the rules.
    pub async fn start(Rules(gap, is_valid): Rules, script: &[Reply]) -> Self {
        let log = Arc::new(Mutex::new(Log { script: script.iter().copied().collect(), ..Log::default() }));
        let shared = Arc::clone(&log);
        let decide = move |headers: HeaderMap, body: String| {
            let mut log = shared.lock();
            let early = log.not_before.replace(Instant::now() + gap).is_some_and(|at| Instant::now() < at);
            if early || !serde_json::from_str(&body).is_ok_and(|body| is_valid(&body)) {
                log.offences += 1;
                return if early { Reply::SlowDown(1) } else { Reply::Status(400) };
            }
            let scripted = log.script.pop_front();
            match scripted {
                Some(Reply::SlowDown(seconds)) => log.not_before = Some(Instant::now() + Duration::from_secs(seconds)),
                Some(Reply::Held(_)) => log.held.push(serde_json::from_str(&body).unwrap()),
                Some(_) => {}
                None => log.accepted.push((headers, body)),
            }
            scripted.unwrap_or(Reply::Status(202))
        };
        let (released, is_released) = watch::channel(false);
        let handler = async move |headers, body| match decide(headers, body) {
            Reply::Status(code) => (StatusCode::from_u16(code).unwrap(), "no such hook: hunter2").into_response(),
            Reply::SlowDown(seconds) => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
            }
            Reply::Never => std::future::pending().await,
            Reply::Held(code) => {
                is_released.clone().wait_for(|is_released| *is_released).await.unwrap();
                StatusCode::from_u16(code).unwrap().into_response()
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, log, released }
    }

    pub fn held(&self) -> Vec<Value> {
        self.log.lock().held.clone()
    }

    pub fn release(&self) {
        self.released.send_replace(true);
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.log.lock().accepted.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }
}
