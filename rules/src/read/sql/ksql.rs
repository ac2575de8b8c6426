//! The properties of ksqlDB's streams and tables.

use super::definition::{Property, Table, TableKind};
use super::layout::{Layout, TimeColumn};
use crate::read::quoted;
use crate::{DeclaredFormat, Envelope};

/// The properties of the topic itself, of the key, and of where the schemas are registered.
const IDLE: [&str; 16] = [
    "partitions",
    "replicas",
    "retention_ms",
    "cleanup_policy",
    "sourced_by_connector",
    "key",
    "key_format",
    "key_delimiter",
    "key_schema_id",
    "key_schema_full_name",
    "key_protobuf_nullable_representation",
    "window_type",
    "window_size",
    "value_delimiter",
    "value_schema_full_name",
    "value_avro_schema_full_name",
];

pub(super) fn layout(table: &Table) -> Layout {
    let find = |key: &str| table.properties.iter().find(|property| property.key == key);
    // Before it had `KEY` columns, ksqlDB called the key `ROWKEY`.
    let key_columns = table.primary_key().into_iter().chain(["ROWKEY".into()]).collect();
    let mut layout = Layout { key_columns, ..Layout::default() };

    if table.kind == TableKind::Table {
        layout.source.envelope = Envelope::Upsert;
    }
    for property in &table.properties {
        match property.key.as_str() {
            "kafka_topic" => layout.set_topic(property),
            "value_format" | "format" => set_format(&mut layout, property),
            "timestamp" => {
                let name = property.value.trim_matches(['`', '"']).into();
                let pattern = find("timestamp_format").map(|format| format.value.clone());
                layout.time_column = Some(TimeColumn { name, pattern, place: property.place.clone() });
            }
            "timestamp_format" if find("timestamp").is_some() => {}
            "wrap_single_value" if property.value.eq_ignore_ascii_case("true") => {}
            "wrap_single_value" => layout.set_unreadable("a message that is a bare value", &property.place),
            // The table then lists no column of the value, which is reported.
            "value_schema_id" => {}
            key if IDLE.contains(&key) => {}
            _ => layout.skip_unknown(property),
        }
    }
    layout
}

fn set_format(layout: &mut Layout, property: &Property) {
    match property.value.to_uppercase().as_str() {
        "JSON" | "JSON_SR" => layout.source.format = Some(DeclaredFormat::Json),
        "AVRO" => layout.source.format = Some(DeclaredFormat::Avro),
        "PROTOBUF" => layout.source.format = Some(DeclaredFormat::Protobuf),
        name => layout.set_unreadable(&format!("the format {} from a topic", quoted(name)), &property.place),
    }
}
