//! An Avro schema of the messages: the contract's own if it has one.

use serde_json::{Value, json};

use super::names::{TakenNames, identifier, is_identifier, type_name};
use super::{LeftOut, compact, json_text};
use crate::{Contract, Encoding, Field, FieldType, NullMeans, Origin};

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    if let Origin::Avro(text) = &contract.origin
        && let Ok(mut schema) = serde_json::from_str(text)
    {
        // The registry may hold tags beside the schema, where a file has no place for them.
        if contract.schema_is_registered {
            tag_pii(&mut schema, &contract.fields);
        }
        let text = json_text(&schema);
        left_out.keep_those_of(&[("schema.avsc", &text)]);
        return text;
    }
    let mut writer = AvroWriter { types: TakenNames::default(), left_out };
    json_text(&writer.record("", &contract.name, contract.description.as_deref(), &contract.fields))
}

/// Tags the `pii` fields of the record that `kind` defines, or is an array, map or union of.
fn tag_pii(kind: &mut Value, fields: &[Field]) {
    let keys = match kind {
        Value::Array(branches) => {
            for branch in branches {
                tag_pii(branch, fields);
            }
            return;
        }
        Value::Object(keys) => keys,
        _ => return,
    };
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("items" | "values", inner) => tag_pii(inner, fields),
            ("fields", Value::Array(members)) => {
                for member in members {
                    if let Some(field) = fields.iter().find(|field| member["name"] == field.name.as_str()) {
                        tag_member(member, field);
                    }
                }
            }
            _ => {}
        }
    }
}

fn tag_member(member: &mut Value, field: &Field) {
    let mut tags = member["confluent:tags"].as_array().cloned().unwrap_or_default();
    if field.pii && !tags.iter().any(|tag| tag.as_str().is_some_and(|tag| tag.eq_ignore_ascii_case("pii"))) {
        tags.push("PII".into());
        member["confluent:tags"] = tags.into();
    }
    let mut kind = &field.kind;
    while let FieldType::Array(inner) | FieldType::Map(inner) = kind {
        kind = &inner.kind;
    }
    if let FieldType::Object { fields, .. } = kind {
        tag_pii(&mut member["type"], fields);
    }
}

struct AvroWriter<'a> {
    types: TakenNames,
    left_out: &'a mut LeftOut,
}

impl AvroWriter<'_> {
    fn record(&mut self, prefix: &str, name: &str, doc: Option<&str>, fields: &[Field]) -> Value {
        let mut record = compact(json!({"type": "record", "name": self.types.take(&type_name(name)), "doc": doc}));
        let mut names = TakenNames::default();
        // A name that is valid stays, whatever another is changed to.
        for field in fields.iter().filter(|field| is_identifier(&field.name)) {
            names.take(&field.name);
        }
        let members = fields.iter().map(|field| {
            let path = format!("{prefix}{}", field.name);
            let name =
                if is_identifier(&field.name) { field.name.clone() } else { names.take(&identifier(&field.name)) };
            if name != field.name {
                self.left_out.note(&path, format!("it is named {name}"));
            }
            let mut member = compact(json!({
                "name": name,
                "type": self.nullable(&path, field),
                "doc": field.description,
                "confluent:tags": field.pii.then_some(["PII"]),
            }));
            if member["type"].is_array() {
                member["default"] = Value::Null;
            }
            self.left_out.keep_of(&path, &["pii"]);
            member
        });
        record["fields"] = members.collect();
        record
    }

    fn nullable(&mut self, path: &str, field: &Field) -> Value {
        let kind = self.kind(path, field);
        let never_null = match field.null_means {
            NullMeans::Missing => field.required,
            NullMeans::WrongType => field.required || field.name.is_empty(),
            NullMeans::Value => false,
        };
        self.left_out.keep_of(path, &["required"]);
        if never_null { kind } else { json!(["null", kind]) }
    }

    fn kind(&mut self, path: &str, field: &Field) -> Value {
        let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
        match &field.kind {
            FieldType::String => match &field.allowed {
                Some(symbols) if symbols.iter().all(|symbol| is_identifier(symbol)) => {
                    self.left_out.keep_of(path, &["enum"]);
                    json!({"type": "enum", "name": self.types.take(&type_name(path)), "symbols": symbols})
                }
                _ if field.format.as_deref() == Some("uuid") => {
                    self.left_out.keep_of(path, &["format"]);
                    logical("string", "uuid")
                }
                _ => json!("string"),
            },
            FieldType::Boolean => json!("boolean"),
            FieldType::Int => json!("int"),
            FieldType::Bigint => json!("long"),
            FieldType::Double => json!("double"),
            FieldType::Bytes => json!("bytes"),
            FieldType::Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            FieldType::Timestamp if field.encoding == Encoding::EpochMillis => logical("long", "timestamp-millis"),
            FieldType::Timestamp => logical("long", "timestamp-micros"),
            FieldType::Date => logical("int", "date"),
            FieldType::Time => logical("long", "time-micros"),
            FieldType::Object { fields, .. } => self.record(&format!("{path}."), path, None, fields),
            FieldType::Array(item) => json!({"type": "array", "items": self.nullable(&format!("{path}[]"), item)}),
            FieldType::Map(value) => json!({"type": "map", "values": self.nullable(&format!("{path}[]"), value)}),
            FieldType::Json => {
                self.left_out.note(path, "Avro has no type for any value, so it is a string of JSON");
                json!("string")
            }
        }
    }
}
