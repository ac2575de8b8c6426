//! A JSON value as YAML that reads back the same under YAML 1.1 and 1.2. Numbers keep their digits.

use std::fmt::Write;

use serde_json::Value;

/// A list of scalars no longer than this is written on one line.
const FLOW_CHARS: usize = 80;

pub(super) fn text(value: &Value) -> String {
    let mut text = String::new();
    block(value, 0, &mut text);
    text
}

fn string(text: &str, in_flow: bool) -> String {
    const WORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " _-./()<>=+*%;'".contains(c) || !in_flow && ",:[]?".contains(c))
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.to_owned();
    }
    // JSON leaves as they are some characters that YAML refuses, or reads as line breaks.
    let needs_escape =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let quoted = Value::from(text).to_string();
    quoted.chars().map(|c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// The value on one line, if it suits one.
pub(super) fn inline(value: &Value, in_flow: bool) -> Option<String> {
    match value {
        Value::String(text) => Some(string(text, in_flow)),
        // YAML 1.1 reads `1e+6` as text unless it has a point.
        Value::Number(number) if !number.as_str().contains('.') => Some(number.as_str().replacen('e', ".0e", 1)),
        Value::Array(items) if !items.iter().any(|item| item.is_array() || item.is_object()) => {
            let line = items.iter().map(|item| inline(item, true)).collect::<Option<Vec<_>>>()?.join(", ");
            (line.len() <= FLOW_CHARS).then(|| format!("[{line}]"))
        }
        Value::Object(entries) if !entries.is_empty() => None,
        Value::Array(_) => None,
        _ => Some(value.to_string()),
    }
}

/// Writes from the present column, which is `indent`, to the end of a line.
fn block(value: &Value, indent: usize, text: &mut String) {
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match (inline(value, false), value) {
        (Some(line), _) => *text += &format!("{line}\n"),
        (_, Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                let _ = write!(text, "{}- ", margin(index));
                block(item, indent + 2, text);
            }
        }
        (_, value) => {
            for (index, (key, value)) in value.as_object().into_iter().flatten().enumerate() {
                let gap =
                    if inline(value, false).is_some() { " ".into() } else { format!("\n{}", " ".repeat(indent + 2)) };
                let _ = write!(text, "{}{}:{gap}", margin(index), string(key, true));
                block(value, indent + 2, text);
            }
        }
    }
}
