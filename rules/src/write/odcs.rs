//! The Open Data Contract Standard 3.2. What it has no key for goes in custom properties named `stipule`, as native
//! keys, so that reading it back gives the same verdicts.

use serde_json::{Map, Value, json};

use super::names::is_identifier;
use super::{LeftOut, RANGE_KEYWORDS, compact, json_value, range_entries, stipule, yaml};
use crate::read::{REFERENCE_GRACE, UNIQUE_WITHIN};
use crate::{Contract, Field, FieldType, Freshness, NullMeans, UnknownFields};

/// The native keys of a contract or a field that no standard key has taken the place of yet.
struct NativeKeys(Map<String, Value>);

impl NativeKeys {
    fn new(native: Value) -> Self {
        Self(if let Value::Object(keys) = native { keys } else { Map::new() })
    }

    fn take(&mut self, key: &str) -> Value {
        self.0.shift_remove(key).unwrap_or_default()
    }

    /// ODCS has only text for tags.
    fn take_tags(&mut self) -> Value {
        let is_text =
            self.0.get("tags").and_then(Value::as_array).is_some_and(|tags| tags.iter().all(Value::is_string));
        if is_text { self.take("tags") } else { Value::Null }
    }

    fn into_custom_properties(self) -> Value {
        (!self.0.is_empty()).then(|| json!([{"property": "stipule", "value": self.0}])).into()
    }
}

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    let mut rest = NativeKeys::new(stipule::document(contract));
    for key in ["name", "schema", "version"] {
        rest.take(key);
    }
    let mut writer = OdcsWriter { contract, left_out };
    let mut properties: Vec<_> = contract.fields.iter().map(|field| writer.property(&field.name, field)).collect();
    let key = contract.primary_key.iter().map(|path| contract.fields.iter().position(|field| field.name == *path));
    for (position, index) in key.collect::<Option<Vec<_>>>().into_iter().flatten().enumerate() {
        properties[index]["primaryKey"] = true.into();
        properties[index]["primaryKeyPosition"] = (position + 1).into();
        rest.take("primary_key");
        left_out.keep("primary_key");
    }
    let stream = compact(json!({
        "name": contract.name,
        "physicalName": contract.source.topic.as_ref().filter(|topic| !topic.starts_with('^')),
        "logicalType": "object",
        "physicalType": "topic",
        "description": rest.take("description"),
        "properties": properties,
    }));
    let server = contract.source.brokers.as_ref().map(|host| {
        let format = rest.0.get("source").and_then(|source| source.get("format")).cloned();
        [compact(json!({"server": "kafka", "type": "kafka", "host": host, "format": format}))]
    });
    let support = contract.oncall.as_ref().map(|_| [json!({"channel": rest.take("oncall"), "scope": "notifications"})]);
    let runbook = contract.runbook.as_ref().map(|_| [json!({"type": "runbook", "url": rest.take("runbook")})]);
    let document = compact(json!({
        "apiVersion": "v3.2.0",
        "kind": "DataContract",
        "id": contract.name,
        "name": contract.name,
        "version": contract.version.as_deref().unwrap_or("0.0.0"),
        "status": if contract.deprecation_started_at.is_some() { "deprecated" } else { "active" },
        "domain": rest.take("domain"),
        "tags": rest.take_tags(),
        "servers": server,
        "schema": [stream],
        "team": compact(json!({"name": rest.take("owner")})),
        "support": support,
        "authoritativeDefinitions": runbook,
        "slaProperties": levels(contract, left_out),
        "customProperties": rest.into_custom_properties(),
    }));
    left_out.if_any("they are kept in custom properties named `stipule`, which other tools do not check");
    yaml::text(&document)
}

/// The native `sla` is kept beside these, since it says more.
fn levels(contract: &Contract, left_out: &mut LeftOut) -> Value {
    let Some(Freshness::Max(age)) = contract.sla.freshness.as_ref().map(|stated| &stated.level) else {
        return Value::Null;
    };
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
    let Some((unit, millis)) = units.into_iter().find(|(_, millis)| age.as_nanos() % (millis * 1_000_000) == 0) else {
        return Value::Null;
    };
    left_out.keep("sla.freshness");
    let element = contract.source.event_time.as_ref().map(|path| format!("{}.{path}", contract.name));
    json!([compact(json!({
        "property": "latency",
        "value": age.as_millis() / millis,
        "unit": unit,
        "element": element,
    }))])
}

struct OdcsWriter<'a> {
    contract: &'a Contract,
    left_out: &'a mut LeftOut,
}

impl OdcsWriter<'_> {
    fn property(&mut self, path: &str, field: &Field) -> Value {
        let mut rest = NativeKeys::new(stipule::field(field, !field.name.is_empty()));
        let kind = field.kind.to_string();
        let (logical, physical, format) = match field.kind {
            FieldType::String => ("string", None, field.format.as_deref()),
            FieldType::Bytes => ("string", None, Some("byte")),
            FieldType::Int => ("integer", None, Some("i32")),
            FieldType::Bigint => ("integer", None, Some("i64")),
            FieldType::Double => ("number", None, Some("f64")),
            FieldType::Decimal { .. } => ("number", Some(&kind), None),
            // The standard has no type for any value, and its schema refuses a property that has no type.
            FieldType::Json => ("object", Some(&kind), None),
            _ => (kind.as_str(), None, None),
        };
        let can_be_key = field.kind != FieldType::Json && !path.contains("[]");
        let is_unique = can_be_key && field.unique == Some(UNIQUE_WITHIN);
        let is_required = field.required && field.null_means == NullMeans::Missing;
        let relationship = field
            .references
            .as_ref()
            .filter(|to| to.grace == REFERENCE_GRACE && can_be_key && to.target.split('.').all(is_identifier));
        for (is_standard, key, constraint) in [
            (field.kind != FieldType::Json, "type", ""),
            (field.kind == FieldType::String, "format", "format"),
            (is_unique, "unique", "unique"),
            (is_required, "nullable", "required"),
            (relationship.is_some(), "references", "references"),
        ] {
            if is_standard {
                rest.take(key);
                self.left_out.keep_of(path, &[constraint]);
            }
        }
        for key in [
            "pii",
            "enum",
            "range",
            "multiple_of",
            "length",
            "pattern",
            "unique_items",
            "timezone",
            "fields",
            "items",
            "values",
        ] {
            rest.take(key);
            self.left_out.keep_of(path, &[key]);
        }
        let allowed = field.allowed.iter().flatten().map(|value| json!({"value": json_value(field, value)}));
        let mut property = compact(json!({
            "name": rest.take("name"),
            "logicalType": logical,
            "physicalType": physical,
            "description": rest.take("description"),
            "required": is_required.then_some(true),
            "unique": is_unique.then_some(true),
            "classification": field.pii.then_some("pii"),
            "tags": rest.take_tags(),
            "logicalTypeOptions": options(field, format),
            "enum": Value::from_iter(allowed),
            "relationships": relationship.map(|to| json!([{"to": to.target}])),
        }));
        self.parts(path, field, &mut property, &mut rest);
        if let custom @ Value::Array(_) = rest.into_custom_properties() {
            property["customProperties"] = custom;
        }
        property
    }

    fn parts(&mut self, path: &str, field: &Field, property: &mut Value, rest: &mut NativeKeys) {
        match &field.kind {
            // An object with no properties is read as one that may have any.
            FieldType::Object { fields, unknown_fields } if fields.is_empty() => {
                let setting = unknown_fields.unwrap_or(self.contract.unknown_fields);
                if setting != UnknownFields::Allow {
                    rest.0.insert("unknown_fields".into(), setting.name().into());
                }
            }
            FieldType::Object { fields, .. } => {
                property["properties"] =
                    fields.iter().map(|one| self.property(&format!("{path}.{}", one.name), one)).collect();
            }
            FieldType::Array(item) => property["items"] = self.property(&format!("{path}[]"), item),
            FieldType::Map(value) => {
                property["map"] =
                    json!({"key": {"logicalType": "string"}, "value": self.property(&format!("{path}[]"), value)});
            }
            _ => {}
        }
    }
}

fn options(field: &Field, format: Option<&str>) -> Value {
    let [(lower, least), (upper, most)] = range_entries(field, RANGE_KEYWORDS, |end| json_value(field, end));
    let unit = super::json_schema::unit_of_length(&field.kind);
    compact(json!({
        "format": format,
        lower: least,
        upper: most,
        "multipleOf": field.multiple_of.as_ref().map(|step| json_value(field, step)),
        format!("min{unit}"): field.min_length,
        format!("max{unit}"): field.max_length,
        "pattern": field.pattern,
        "uniqueItems": field.unique_items.then_some(true),
        "defaultTimezone": field.timezone.map(|zone| zone.name()),
    }))
}
