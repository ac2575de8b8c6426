//! Metadata change proposals for the topic's dataset, as DataHub's `file` source reads them.

use serde_json::{Value, json};

use super::{LeftOut, compact, json_text, markdown};
use crate::{Contract, Field, FieldType, NullMeans};

const PLATFORM: &str = "urn:li:dataPlatform:kafka";

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    let levels = markdown::levels(contract);
    for (slo, _) in &levels {
        left_out.keep(slo);
    }
    left_out.keep("primary_key");
    let facts = markdown::facts(contract).into_iter().chain(levels);
    let properties = compact(json!({
        "name": contract.name,
        "description": contract.description,
        "customProperties": Value::from_iter(facts),
    }));
    let fields: Vec<_> = contract.all_fields().iter().map(|(path, one)| field(contract, path, one, left_out)).collect();
    let schema = json!({
        "schemaName": contract.name, "platform": PLATFORM, "version": 0, "hash": "",
        "platformSchema": {"com.linkedin.schema.Schemaless": {}}, "fields": fields, "primaryKeys": contract.primary_key,
    });
    let owner = |owner: &str| json!({"owners": [{"owner": urn("corpGroup", owner), "type": "TECHNICAL_OWNER"}]});
    let deprecation = |date| json!({"deprecated": true, "note": format!("Deprecated since {date}."), "actor": urn("corpuser", "stipule")});
    let aspects = [
        ("datasetProperties", Some(properties)),
        ("subTypes", Some(json!({"typeNames": ["Topic"]}))),
        ("schemaMetadata", Some(schema)),
        ("ownership", contract.owner.as_deref().map(owner)),
        ("domains", contract.domain.as_ref().map(|domain| json!({"domains": [urn("domain", domain)]}))),
        ("globalTags", tags(contract.facts.get("tags"), false)),
        ("deprecation", contract.deprecation_started_at.map(deprecation)),
    ];
    let dataset = format!("urn:li:dataset:({PLATFORM},{},PROD)", escaped(contract.topic()));
    let proposals = aspects.into_iter().filter_map(|(name, aspect)| {
        Some(json!({
            "entityType": "dataset", "entityUrn": dataset, "changeType": "UPSERT",
            "aspectName": name, "aspect": {"json": aspect?},
        }))
    });
    json_text(&proposals.collect())
}

/// These characters part the members of a URN.
fn escaped(name: &str) -> String {
    name.replace(',', "%2C").replace('(', "%28").replace(')', "%29")
}

fn urn(entity: &str, name: &str) -> String {
    format!("urn:li:{entity}:{}", escaped(name))
}

fn tags(listed: Option<&Value>, pii: bool) -> Option<Value> {
    let names =
        listed.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).chain(pii.then_some("PII"));
    let tags: Vec<_> = names.map(|name| json!({"tag": urn("tag", name)})).collect();
    (!tags.is_empty()).then(|| json!({"tags": tags}))
}

fn field(contract: &Contract, path: &String, field: &Field, left_out: &mut LeftOut) -> Value {
    let kind = match field.kind {
        FieldType::String if field.allowed.is_some() => "Enum",
        FieldType::String => "String",
        FieldType::Boolean => "Boolean",
        FieldType::Int | FieldType::Bigint | FieldType::Double | FieldType::Decimal { .. } => "Number",
        FieldType::Timestamp | FieldType::Time => "Time",
        FieldType::Date => "Date",
        FieldType::Bytes => "Bytes",
        FieldType::Object { .. } => "Record",
        FieldType::Array(_) => "Array",
        FieldType::Map(_) => "Map",
        FieldType::Json => "Union",
    };
    left_out.keep_of(path, &["required", "pii"]);
    compact(json!({
        // DataHub nests by dots, and reads what stands in brackets as an annotation.
        "fieldPath": path.replace("[]", ".element"),
        "type": {"type": {format!("com.linkedin.schema.{kind}Type"): {}}},
        "nativeDataType": field.kind.to_string(),
        "nullable": !field.required || field.null_means == NullMeans::Value,
        "isPartOfKey": contract.primary_key.contains(path),
        "description": field.description,
        "globalTags": tags(field.facts.get("tags"), field.pii),
    }))
}
