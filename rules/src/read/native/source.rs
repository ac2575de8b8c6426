//! The topics that a contract reads and writes.

use super::{set, set_some};
use crate::read::paths::Paths;
use crate::read::{Loader, YamlNode, is_topic, quoted};
use crate::{Contract, Envelope, Mode, Quarantine, VersionFrom};

const KEYS: &[&str] = &[
    "topic",
    "topic_prefix",
    "format",
    "envelope",
    "ignore_case",
    "event_time",
    "version_from",
    "schema_ids",
    "brokers",
];

pub(super) fn read(contract: &mut Contract, node: Option<&YamlNode>, loader: &mut Loader) {
    let Some(node) = loader.map(node, "`source`", KEYS) else { return };
    let paths = Paths::of(contract);
    let event_time = node.get("event_time").and_then(|given| {
        let path = loader.text(given)?;
        loader.report(paths.event_time(&path, &given.place)).map(|()| path)
    });
    let version_from = node.get("version_from").and_then(|given| version_from(given, &paths, loader));
    let source = &mut contract.source;
    set_some(&mut source.event_time, event_time);
    set_some(&mut source.version_from, version_from);
    set_some(&mut source.topic, node.get("topic").and_then(|given| topic_or_pattern(given, loader)));
    set_some(&mut source.format, loader.variant(node.get("format"), "a wire format"));
    set(&mut source.envelope, envelope(node.get("envelope"), loader));
    set(&mut source.ignore_case, loader.flag(node.get("ignore_case")));
    source.schema_ids.extend(loader.texts(node.get("schema_ids")));
    set_some(&mut source.brokers, node.get("brokers").map(|brokers| loader.texts(brokers).join(",")));
}

fn envelope(node: Option<&YamlNode>, loader: &mut Loader) -> Option<Envelope> {
    let node = node?;
    let text = node.text().unwrap_or_default();
    let name = text.to_lowercase().replace(['_', '-', ' '], "");
    if matches!(name.as_str(), "cloudevents" | "cloudevent" | "connect" | "kafkaconnect") {
        let hint = "remove `envelope`: CloudEvents and Kafka Connect's wrapper need no setting";
        loader.error(&node.place, format!("{} is not an envelope", quoted(text)), hint);
        return None;
    }
    loader.variant(Some(node), "an envelope")
}

/// For a contract whose schema is no file of SQL.
pub(super) fn refuse_topic_prefix(root: &YamlNode, loader: &mut Loader) {
    let environments = root.get("environments").into_iter().flat_map(YamlNode::entries).map(|(.., keys)| keys);
    for source in environments.chain([root]).filter_map(|keys| keys.get("source")).filter(|it| it.has("topic_prefix")) {
        let hint = "give a dump as the `schema`, or name the topic under `topic`";
        loader.error(source.place_of("topic_prefix"), "`topic_prefix` needs a schema of SQL tables", hint);
    }
}

fn version_from(node: &YamlNode, paths: &Paths<'_>, loader: &mut Loader) -> Option<VersionFrom> {
    loader.map(node, "`version_from`", &["header", "field"])?;
    match (node.get("header"), node.get("field")) {
        (Some(header), None) => loader.text(header).map(VersionFrom::Header),
        (None, Some(field)) => {
            let path = loader.text(field)?;
            loader.report(paths.single(&path, "version_from", &field.place)).map(|_| VersionFrom::Field(path))
        }
        _ => {
            loader.error(&node.place, "`version_from` takes either `header` or `field`", "write `{header: version}`");
            None
        }
    }
}

fn topic_or_pattern(node: &YamlNode, loader: &mut Loader) -> Option<String> {
    if node.text().is_some_and(|text| text.starts_with('^')) {
        return loader.report(crate::read::constraint::pattern(node)).map(String::from);
    }
    topic(node, loader)
}

fn topic(node: &YamlNode, loader: &mut Loader) -> Option<String> {
    let hint = "Kafka allows up to 249 letters, digits, `.`, `_` and `-`; a pattern over source topics starts with `^`";
    loader.text_if(Some(node), "the name of a topic", hint, is_topic)
}

pub(super) fn quarantine(contract: &mut Contract, root: &YamlNode, loader: &mut Loader) {
    if let Some(node) = loader.map(root.get("quarantine"), "`quarantine`", &["valid", "invalid", "violations"]) {
        let mut taken = vec![contract.topic().to_owned()];
        let [valid, invalid, violations] = ["valid", "invalid", "violations"].map(|key| {
            let name = topic(node.get(key)?, loader)?;
            if taken.contains(&name) || taken[0].starts_with('^') && matches(&taken[0], &name) {
                let message = format!("the contract already reads or writes the topic {}", quoted(&name));
                loader.error(node.place_of(key), message, "give each purpose a topic of its own");
            }
            taken.push(name.clone());
            Some(name)
        });
        contract.quarantine = Some(Quarantine { valid, invalid, violations });
    }
    let has_both =
        root.get("quarantine").is_some_and(|node| node.get("valid").is_some() && node.get("invalid").is_some());
    if contract.mode == Mode::Enforce && !has_both {
        let hint = "add `quarantine: {valid: TOPIC, invalid: TOPIC}`";
        loader.error(root.place_of("mode"), "`mode: enforce` has nowhere to send messages", hint);
    }
}

fn matches(pattern: &str, topic: &str) -> bool {
    regress::Regex::new(pattern).is_ok_and(|pattern| pattern.find(topic).is_some())
}
