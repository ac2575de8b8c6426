//! The options of Flink's Kafka connectors. Confluent Cloud and RisingWave say the same in nearly the same words.

use super::definition::{Property, Table};
use super::layout::{Layout, any_topic_of};
use crate::read::{is_topic, quoted};
use crate::{DeclaredFormat, Envelope};

/// The starts of the options that say how to connect, where to start, and how to write.
const IDLE_PREFIXES: [&str; 9] =
    ["properties.", "scan.", "sink.", "key.", "kafka.", "connector.", "error-handling.", "schema.registry", "source."];

/// The ends of a format's options that leave a valid message as it is.
const IDLE_FORMAT_OPTIONS: [&str; 12] = [
    "ignore-parse-errors",
    "map-null-key.mode",
    "map-null-key.literal",
    "encode.decimal-as-plain-number",
    "encode.ignore-null-fields",
    "decode.json-parser.enabled",
    // Connect's wrapper is recognised by itself.
    "schema-include",
    "derive-schema",
    "id-encoding",
    "schema-context",
    "subject-names",
    "validate-writes",
];

pub(super) fn layout(table: &Table) -> Layout {
    let find = |keys: &[&str]| table.properties.iter().find(|property| keys.contains(&property.key.as_str()));
    let value = |key: &str| find(&[key]).map(|property| property.value.to_lowercase());
    let connector = find(&["connector", "connector.type"]).map(|property| property.value.to_lowercase());
    let mut layout = Layout::default();
    // The options of any other connector describe no topic.
    if connector.as_ref().is_some_and(|name| !name.contains("kafka") && name != "confluent") {
        return layout;
    }
    if connector.as_deref() == Some("upsert-kafka") {
        layout.source.envelope = Envelope::Upsert;
    }
    let format = find(&["value.format", "format", "format.type"]);
    // Confluent Cloud leaves the key's columns out of the value by default.
    let is_confluent = connector.as_deref() == Some("confluent")
        || value("changelog.mode").is_some()
        || format.is_some_and(|format| format.value.ends_with("-registry"));
    let is_readable = format.is_none_or(|format| set_format(&mut layout, format));
    let key_columns = find(&["key.fields", "distributed by"]).map_or_else(
        || table.primary_key(),
        |listed| listed.value.split(';').map(|name| name.trim().to_owned()).collect(),
    );
    if value("value.fields-include").map_or(is_confluent, |included| included != "all") {
        layout.key_columns = key_columns;
    }
    for property in &table.properties {
        let format_option = property.key.trim_start_matches("value.").split_once('.');
        match property.key.as_str() {
            "connector" | "format" | "value.format" | "format.type" | "value.fields-include" | "distributed by" => {}
            "topic" | "connector.topic" => set_topics(&mut layout, property),
            "topic-pattern" => set_pattern(&mut layout, property),
            "changelog.mode" | "update-mode" => set_mode(&mut layout, property),
            key if IDLE_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => {}
            _ if !is_readable => {}
            _ if let Some((format, option)) = format_option => set_format_option(&mut layout, format, option, property),
            _ => layout.skip_unknown(property),
        }
    }
    layout
}

/// Gives whether stipule reads the format.
fn set_format(layout: &mut Layout, property: &Property) -> bool {
    use DeclaredFormat::{Avro, Json, Protobuf};
    let (format, envelope) = match property.value.to_lowercase().as_str() {
        "json" | "json-registry" | "plain json" => (Json, None),
        "avro-confluent" | "avro-registry" | "plain avro" => (Avro, None),
        "proto-registry" | "plain protobuf" => (Protobuf, None),
        "upsert json" => (Json, Some(Envelope::Upsert)),
        "upsert avro" => (Avro, Some(Envelope::Upsert)),
        "debezium-json" | "json-debezium-registry" | "debezium json" => (Json, Some(Envelope::Debezium)),
        "debezium-avro-confluent" | "avro-debezium-registry" | "debezium avro" => (Avro, Some(Envelope::Debezium)),
        "proto-debezium-registry" => (Protobuf, Some(Envelope::Debezium)),
        name @ ("avro" | "protobuf") => {
            layout.set_unreadable(&format!("`{name}` without its schema file or a registry"), &property.place);
            return false;
        }
        name => {
            layout.set_unreadable(&format!("the format {} from a topic", quoted(name)), &property.place);
            return false;
        }
    };
    layout.source.format = Some(format);
    layout.source.envelope = envelope.unwrap_or(layout.source.envelope);
    true
}

fn set_format_option(layout: &mut Layout, format: &str, option: &str, property: &Property) {
    match (option, property.value.to_lowercase().as_str()) {
        ("timestamp-format.standard", "sql") => layout.time_separator = Some(' '),
        ("timestamp-format.standard", "iso-8601") => layout.time_separator = Some('T'),
        ("fail-on-missing-field", value) => layout.has_every_column = value == "true",
        _ if IDLE_FORMAT_OPTIONS.contains(&option) => {}
        // These say where the registry is, and which schema to register.
        _ if format.ends_with("avro-confluent") => {}
        _ => layout.skip_unknown(property),
    }
}

fn set_mode(layout: &mut Layout, property: &Property) {
    match property.value.to_lowercase().as_str() {
        _ if layout.source.envelope == Envelope::Debezium => {}
        "append" => {}
        "upsert" => layout.source.envelope = Envelope::Upsert,
        mode => layout.set_unreadable(&format!("a changelog in the mode {}", quoted(mode)), &property.place),
    }
}

fn set_topics(layout: &mut Layout, property: &Property) {
    let topics: Vec<_> = property.value.split(';').map(|topic| topic.trim().to_owned()).collect();
    if topics.len() > 1 && topics.iter().all(|topic| is_topic(topic)) {
        layout.source.topic = Some(any_topic_of(&topics));
    } else {
        layout.set_topic(property);
    }
}

/// Flink's pattern must match the whole name.
fn set_pattern(layout: &mut Layout, property: &Property) {
    let pattern = format!("^({})$", property.value);
    if regress::Regex::new(&pattern).is_ok() {
        layout.source.topic = Some(pattern);
    } else {
        layout.skip(property, "the pattern does not compile, so the topic of the table's name is read");
    }
}
