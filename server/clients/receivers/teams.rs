//! Microsoft Teams, through a workflow with the trigger "When a Teams webhook request is received".

use std::time::Duration;

use serde_json::{Value, json};
use stipule_monitor::alerts::Notification;

use super::http::Http;
use super::{Request, Sender};

/// Half the limit of "about 28 KB". Microsoft does not say in which encoding it counts, and a card that is too large
/// is lost after the workflow has accepted it.
const MAX_MESSAGE_BYTES: usize = 14_000;
const LEFT_OUT: &str = "The rest does not fit in a Teams message. See `stipule incidents`.";

pub struct Teams(pub Http);

impl Sender for Teams {
    fn send(&mut self, notification: &Notification) -> Request {
        self.0.send(&message(&fitting(elements(notification))))
    }

    /// The Flow bot posts 25 cards in 300 seconds. The trigger accepts far more, so no 429 would warn of that limit.
    fn pace(&self) -> Duration {
        Duration::from_secs(12)
    }
}

fn message(body: &[Value]) -> Value {
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": body,
    });
    let attachment =
        json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn elements(notification: &Notification) -> Vec<Value> {
    let mut elements = vec![paragraph(&[bold(&notification.title())], "default")];
    for (heading, lines) in notification.sections() {
        if !heading.is_empty() {
            elements.push(paragraph(&[bold(&heading)], "medium"));
        }
        let mut buttons = Vec::new();
        for (label, line) in lines {
            match button(label, &line) {
                Some(button) => buttons.push(button),
                None => elements.push(paragraph(&[bold(&format!("{label}: ")), plain(&line)], "small")),
            }
        }
        if !buttons.is_empty() {
            elements.push(json!({"type": "ActionSet", "actions": buttons}));
        }
    }
    elements
}

/// As many of the first elements as fit. They are measured as JSON, in which a quote takes two bytes.
fn fitting(elements: Vec<Value>) -> Vec<Value> {
    let note = paragraph(&[plain(LEFT_OUT)], "medium");
    let mut bytes = message(std::slice::from_ref(&note)).to_string().len();
    let mut body = Vec::new();
    for element in elements {
        bytes += element.to_string().len() + ",".len();
        if bytes > MAX_MESSAGE_BYTES {
            body.push(note);
            break;
        }
        body.push(element);
    }
    body
}

fn button(label: &str, line: &str) -> Option<Value> {
    // An address that was cut short would lead to the wrong page.
    let (title, url) = super::named_link(label, line).filter(|_| !line.ends_with('…'))?;
    Some(json!({"type": "Action.OpenUrl", "title": title, "url": url}))
}

/// Unlike `TextBlock` and `FactSet`, it renders no Markdown.
fn paragraph(runs: &[Value], spacing: &str) -> Value {
    json!({"type": "RichTextBlock", "spacing": spacing, "inlines": runs})
}

fn plain(text: &str) -> Value {
    json!({"type": "TextRun", "text": inert(text)})
}

fn bold(text: &str) -> Value {
    json!({"type": "TextRun", "text": inert(text), "weight": "bolder"})
}

/// A space breaks what is markup even without Markdown: the mention `<at>`, and functions such as `{{DATE(...)}}`.
fn inert(text: &str) -> String {
    let mut inert = String::new();
    for c in text.chars() {
        if matches!((inert.chars().next_back(), c), (Some('<'), 'a' | 'A') | (Some('{'), '{')) {
            inert.push(' ');
        }
        inert.push(c);
    }
    inert
}
