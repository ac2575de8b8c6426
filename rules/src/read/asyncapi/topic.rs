//! The topics that a channel's address stands for, and their settings.

use serde_json::json;

use super::document::Document;
use super::keys;
use crate::read::expect::texts;
use crate::read::{Loader, YamlNode, is_topic, quoted};
use crate::{Contract, Mistake, Place, Skipped};

/// A parameter with no list of values stands for one part of a name, so that `orders.{region}` is not `orders.eu.dlq`.
const ANY_PART: &str = "[a-zA-Z0-9_-]+";
const DAY_MILLIS: u64 = 86_400_000;

pub(super) enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

/// Cuts text such as `orders.{region}` at its braces.
pub(super) fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
    {
        pieces.extend([Piece::Text(before), Piece::Parameter(name)]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

pub(super) struct Topic {
    /// That of the contract.
    pub name: String,
    /// A topic, or a pattern that starts with `^`.
    pub source: String,
    pub skipped: Vec<Skipped>,
}

pub(super) fn read(
    address: &YamlNode,
    parameters: &Option<YamlNode>,
    document: &Document,
    loader: &mut Loader,
) -> Result<Topic, Mistake> {
    let text = address.text().unwrap_or_default();
    let mut name = String::new();
    let mut pattern = String::new();
    let mut is_pattern = false;
    let mut is_bounded = false;
    let mut skipped = Vec::new();
    for piece in pieces(text) {
        let (stands_for, values) = match piece {
            Piece::Text(text) => (text, vec![text.to_owned()]),
            Piece::Parameter(name) => {
                let parameter = parameters.as_ref().and_then(|all| all.get(name));
                let values = parameter.map(|parameter| values_of(name, parameter, &mut skipped, document, loader));
                (name, values.transpose()?.unwrap_or_default())
            }
        };
        let escaped: Vec<_> = values.iter().map(|value| regex::escape(value).replace("\\-", "-")).collect();
        is_bounded |= values.iter().any(|value| value.contains(char::is_alphanumeric));
        is_pattern |= values.len() != 1;
        match &escaped[..] {
            [] => pattern += ANY_PART,
            [only] => pattern += only,
            several => pattern += &format!("({})", several.join("|")),
        }
        name += if let [only] = &values[..] { only } else { stands_for };
    }
    let hint = "name its topic in `bindings.kafka.topic`";
    if !is_topic(&name) {
        return Err(Mistake::error(&address.place, format!("{} cannot be a Kafka topic", quoted(text))).with_hint(hint));
    }
    if is_pattern && !is_bounded {
        let hint = "list the values of its parameters in their `enum`";
        return Err(Mistake::error(&address.place, format!("{} could be any topic", quoted(text))).with_hint(hint));
    }
    let source = if is_pattern { format!("^{pattern}$") } else { name.clone() };
    Ok(Topic { name, source, skipped })
}

/// The values that a parameter may have, or none if it may have any.
fn values_of(
    name: &str,
    node: &YamlNode,
    skipped: &mut Vec<Skipped>,
    document: &Document,
    loader: &mut Loader,
) -> Result<Vec<String>, Mistake> {
    let node = document.object(node, loader)?;
    let descriptive = ["default", "examples", "example"];
    let [listed, schema, location] =
        keys::take(&node, "a parameter", ["enum", "schema", "location"], &descriptive, loader)?;
    let mut skip = |reason: String, place: &Place| {
        skipped.push(Skipped { slo: format!("parameters.{name}"), reason, place: place.clone() });
    };
    if let Some(location) = location {
        skip(format!("the name of the topic is not compared with {}", location.described()), &location.place);
    }
    let Some(schema) = schema else { return Ok(texts(listed.as_ref())) };
    let schema = document.object(&schema, loader)?;
    let values = texts(schema.get("enum").or(schema.get("const")).or(listed.as_ref()));
    let is_unread = |(key, _, value): &(&str, &YamlNode, &YamlNode)| {
        crate::read::json_schema::keywords::asserts(key) && (*key != "type" || value.text() != Some("string"))
    };
    if let Some((keyword, key, _)) = schema.entries().find(is_unread).filter(|_| values.is_empty()) {
        skip(format!("its {} does not narrow the topics that are read", quoted(keyword)), &key.place);
    }
    Ok(values)
}

/// Lists what a Kafka binding says of the topic itself, which its messages do not show.
pub(super) fn add_settings(contract: &mut Contract, settings: &[(String, YamlNode)]) {
    const REASON: &str = "it is a setting of the topic, which messages do not show";
    let mut others = Vec::new();
    for (name, value) in settings {
        let millis = value.text().and_then(|text| text.parse::<u64>().ok());
        let mut skip =
            |slo: &str, reason| contract.skipped.push(Skipped { slo: slo.into(), reason, place: value.place.clone() });
        match (name.as_str(), millis) {
            ("retention.ms", Some(millis)) => {
                let days = millis / DAY_MILLIS;
                skip("sla.retention", Skipped::with_figure(REASON, &format!("{days} days")));
                contract.facts.insert("compliance".into(), json!({"retention_days": days}));
            }
            ("cleanup.policy", _) if texts(Some(value)).iter().any(|policy| policy.contains("compact")) => {
                skip(
                    "topic.compaction",
                    format!("{REASON}; to read the topic as a table, set `source.envelope` to `upsert`"),
                );
            }
            _ => others.push((name.as_str(), &value.place)),
        }
    }
    if let Some((_, place)) = others.first() {
        let names: Vec<_> = others.iter().map(|(name, _)| quoted(name)).collect();
        let reason = format!("messages do not show the topic's {}", names.join(", "));
        contract.skipped.push(Skipped { slo: "topic.settings".into(), reason, place: (*place).clone() });
    }
}
