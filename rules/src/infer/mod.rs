//! Writes a first contract from a sample of messages. What is rare in the sample is reported as a fault, not learned.

mod field;
mod guess;
mod levels;
mod scalar;
mod tagged;
mod topic;

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use self::field::FieldGuesser;
use self::guess::FieldGuess;
pub use self::tagged::TaggedFields;
pub use self::topic::{TopicFacts, TopicKind};
use crate::Contract;

/// What at most one in this many messages shows is taken for a fault.
const RARE: usize = 200;

/// Who a contract is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Nobody reads it before it runs, so it holds nothing that healthy data could break.
    Watch,
    /// A person reviews it, so it also guesses constraints.
    Review,
}

#[derive(Clone, Debug)]
pub struct Inferred {
    pub kind: TopicKind,
    /// In the native format, with comments.
    pub contract: String,
    /// What the sample held that the contract does not allow. None quotes a value that may be PII.
    pub notes: Vec<String>,
}

fn is_rare(count: usize, of: usize) -> bool {
    count * RARE <= of
}

/// Text as YAML reads it back, also between `{}`.
fn yaml(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    match text {
        _ if is_word && !text.eq_ignore_ascii_case("null") => text.into(),
        _ if !text.chars().any(|c| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => format!(
            "\"{}\"",
            text.chars()
                .map(|c| if c.is_ascii_alphanumeric() { c.into() } else { format!("\\U{:08X}", u32::from(c)) })
                .collect::<String>()
        ),
    }
}

/// Each message is an object or, if it could not be decoded, `None`; beside it is its Kafka timestamp in microseconds.
pub fn infer(topic: &str, sample: &[(Option<Value>, Option<i64>)], tagged: &TaggedFields) -> Inferred {
    let messages: Vec<_> = sample.iter().filter_map(|(message, _)| message.as_ref()).collect();
    let mut faults = Vec::new();
    if messages.len() < sample.len() {
        faults.push(format!("{} cannot be decoded as an object", sample.len() - messages.len()));
    }
    let mut fields = FieldGuesser { tagged, faults: &mut faults }.fields(&messages, "", 0);
    let name = topic.replace(Contract::is_barred_from_name, "_");
    choose_key(&name, &mut fields, &mut faults);
    let event_time = levels::event_time(&fields);
    let sent: Vec<_> = sample.iter().filter_map(|(_, at)| *at).collect();

    let mut text = format!(
        "# Inferred from {} messages. It says what they had in common; check that this is what you promise.\n",
        sample.len()
    );
    let _ = writeln!(
        text,
        "name: {}\nversion: 0.1.0\n# owner: your-team\n# oncall: \"@your-oncall\"\nmode: shadow  # tells nobody; take this out to page",
        yaml(&name)
    );
    let source = [
        (name != topic).then(|| format!("topic: {}", yaml(topic))),
        event_time.map(|field| format!("event_time: {}", yaml(&field.name))),
    ];
    let source: Vec<_> = source.into_iter().flatten().collect();
    if !source.is_empty() {
        let _ = writeln!(text, "source: {{{}}}", source.join(", "));
    }
    // A small sample may have missed a field, so only a large one closes the list.
    text += if messages.len() >= 5 * RARE { "unknown_fields: forbid  # `warn` only notes them as drift\n" } else { "" };
    text += "\nschema:\n";
    for field in &fields {
        field.write(2, &mut text);
    }
    text += &levels::products(&fields, &messages, &mut faults);
    text += &levels::service_levels(event_time.map_or(&sent, |field| &field.times));
    if !faults.is_empty() {
        text += "\n# Rare in the sample, and so taken for faults:\n";
        for fault in &faults {
            _ = writeln!(text, "#   {}", fault.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\""));
        }
    }
    Inferred { kind: TopicKind::Events, contract: text, notes: faults }
}

/// Of the required fields that are named like an id and hardly ever repeat, the one named after the topic, else the first.
fn choose_key(name: &str, fields: &mut [FieldGuess<'_>], faults: &mut Vec<String>) {
    let repeats = |field: &FieldGuess<'_>| {
        field.values.len() - field.values.iter().map(ToString::to_string).collect::<HashSet<_>>().len()
    };
    let own = name.rsplit(['.', '-', '_']).next().unwrap_or(name).trim_end_matches('s').to_lowercase();
    let keys = fields.iter_mut().filter(|field| {
        field.required && field.is_id() && field.values.len() >= 20 && is_rare(repeats(field), field.values.len())
    });
    if let Some(key) =
        keys.min_by_key(|field| !(field.name.to_lowercase().starts_with(&own) || field.name.eq_ignore_ascii_case("id")))
    {
        key.keys.push(("unique", "true".into()));
        let repeats = repeats(key);
        if repeats > 0 {
            faults.push(format!("{}: {repeats} repeat an earlier value", key.name));
        }
    }
}
