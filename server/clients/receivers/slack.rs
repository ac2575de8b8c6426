//! Slack's incoming webhooks.

use std::time::Duration;

use serde_json::{Value, json};
use stipule_monitor::alerts::Notification;
use stipule_monitor::text;

use super::http::Http;
use super::{Request, Sender};

/// Of a section's text, whose limit is 3,000 characters, less room for the marks around it.
const MAX_TEXT_BYTES: usize = 2_950;

pub struct Slack(pub Http);

impl Sender for Slack {
    fn send(&mut self, notification: &Notification) -> Request {
        self.0.send(&message(notification))
    }

    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// Whatever can come from a message stands in plain text or in a code block, where it has no formatting.
fn message(notification: &Notification) -> Value {
    let title = escaped(&notification.title());
    let mut blocks = vec![json!({"type": "section", "text": {"type": "plain_text", "text": title, "emoji": false}})];
    for (heading, lines) in notification.sections() {
        let mut body = heading;
        let mut links = Vec::new();
        for (label, line) in lines {
            match super::named_link(label, &line) {
                Some((name, url)) => links.push(format!("<{}|{name}>", escaped(&url.replace('|', "%7C")))),
                None => body.push_str(&format!("\n{label}: {line}")),
            }
        }
        blocks.push(section(&format!("```{}```", escaped(&body.trim_start().replace('`', "'")))));
        let links = links.join("  ");
        if (1..MAX_TEXT_BYTES).contains(&links.len()) {
            blocks.push(section(&links));
        }
    }
    json!({"text": title, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

/// `verbatim` keeps `@here` from becoming a mention.
fn section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}})
}

fn escaped(text: &str) -> String {
    text::cut(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), MAX_TEXT_BYTES)
}
