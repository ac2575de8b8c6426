//! A draft as a file in the native format, with a line for each field and comments on what was seen.

use serde_json::{Map, Value};

use super::draft::Draft;
use super::sample::Purpose;
use super::topic::TopicKind;
use crate::write::native_document;

#[derive(Clone, Debug)]
pub struct Inferred {
    pub kind: TopicKind,
    /// In the native format, with comments.
    pub contract: String,
    /// What a person should know of it. None quotes a value.
    pub notes: Vec<String>,
}

/// Text as YAML reads it back, also between `{}`.
fn quoted(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let is_special =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if is_word && !text.eq_ignore_ascii_case("null") {
        return text.into();
    }
    if !text.contains(is_special) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escape =
        |c: char| if is_special(c) || "\"\\".contains(c) { format!("\\u{:04X}", u32::from(c)) } else { c.into() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A value on one line.
fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

fn entry((key, value): (&String, &Value)) -> String {
    match (key.as_str(), value) {
        // These are stipule's own words, and need no quotes.
        ("version", Value::String(text)) => format!("{key}: {text}"),
        ("type", Value::String(text)) if text.starts_with("decimal(") => format!("{key}: {text}"),
        _ => format!("{}: {}", quoted(key), flow(value)),
    }
}

fn comment(text: &str) -> String {
    let plain = |c: char| if c.is_ascii_graphic() || c.is_alphanumeric() { c } else { ' ' };
    format!("# {}", text.chars().map(plain).collect::<String>())
}

impl Draft {
    pub fn finish(self) -> Inferred {
        let what = match self.kind {
            TopicKind::Events => "a stream of events",
            TopicKind::Table => "a table that was loaded once",
            TopicKind::Changes => "a stream of changes",
            TopicKind::Text => "text or bytes without fields",
        };
        let mut lines = vec![format!("# Inferred from {} messages: {what}.", self.messages)];
        if self.purpose == Purpose::Review {
            lines.push("# It says what they had in common; check that this is what you promise.".into());
        }
        lines.extend(self.notes.iter().map(|note| comment(note)));
        let document = native_document(&self.contract);
        for (key, value) in document.as_object().into_iter().flatten() {
            self.write_key(key, value, &mut lines);
        }
        if self.contract.fields.is_empty() {
            lines.push("\nschema: []".into());
        }
        Inferred { kind: self.kind, contract: lines.join("\n") + "\n", notes: self.notes }
    }

    fn write_key(&self, key: &String, value: &Value, lines: &mut Vec<String>) {
        match (key.as_str(), value) {
            ("mode", _) => {
                lines.push("# owner: your-team\n# oncall: \"@your-oncall\"".into());
                lines.push(entry((key, value)) + "  # tells nobody; take this out to page");
            }
            ("unknown_fields", _) if value == "forbid" => {
                lines.push(entry((key, value)) + "  # `warn` only notes them as drift");
            }
            ("schema", Value::Array(fields)) => {
                lines.push("\nschema:".into());
                self.write_fields(fields, "", 2, lines);
            }
            ("rules", Value::Array(rules)) => {
                lines.push("\nrules:".into());
                lines.extend(rules.iter().map(|rule| format!("  - {}", flow(rule))));
            }
            ("sla" | "overrides", Value::Object(entries)) => {
                lines.push(format!("\n{key}:"));
                lines.extend(entries.iter().map(|one| format!("  {}", entry(one))));
            }
            _ => lines.push(entry((key, value))),
        }
    }

    fn write_fields(&self, fields: &[Value], parent: &str, indent: usize, lines: &mut Vec<String>) {
        for field in fields.iter().filter_map(Value::as_object) {
            let path = format!("{parent}{}", field["name"].as_str().unwrap_or_default());
            self.write_field(field, &path, &format!("{}- ", " ".repeat(indent)), lines);
        }
    }

    /// On one line if nothing is within it. `start` is what stands before it on its first line.
    fn write_field(&self, field: &Map<String, Value>, path: &str, start: &str, lines: &mut Vec<String>) {
        let is_inner = |(key, value): &(&String, &Value)| {
            *key == "fields" || matches!(key.as_str(), "items" | "values") && value.is_object()
        };
        let (inner, mut own): (Vec<_>, Vec<_>) = field.iter().partition(is_inner);
        own.sort_by_key(|(key, _)| ["pii", "max_null_rate", "description"].iter().position(|last| last == key));
        let own: Vec<_> = own.into_iter().map(entry).collect();
        let remark = self.comments.get(path).map(|text| format!("  {}", comment(text))).unwrap_or_default();
        let margin = " ".repeat(start.len());
        let Some((key, inner)) = inner.first() else {
            return lines.push(format!("{start}{{{}}}{remark}", own.join(", ")));
        };
        lines.push(format!("{start}{}{remark}\n{margin}{key}:", own.join(&format!("\n{margin}"))));
        match inner {
            Value::Array(fields) => self.write_fields(fields, &format!("{path}."), margin.len() + 2, lines),
            Value::Object(item) => self.write_field(item, &format!("{path}[]"), &format!("{margin}  "), lines),
            _ => {}
        }
    }
}
