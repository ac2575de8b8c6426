//! An Avro schema of the messages: the contract's own if it has one.

use serde_json::{Value, json};

use super::names::{Names, identifier, is_identifier, type_name};
use super::{LeftOut, json_text, object};
use crate::{Contract, Encoding, Field, FieldType, NullMeans, Origin};

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    if let Origin::Avro(text) = &contract.origin
        && let Ok(schema) = serde_json::from_str(text)
    {
        left_out.keep_those_of(&[("schema.avsc", text)]);
        return json_text(&schema);
    }
    let mut writer = Writer { types: Names::default(), left_out };
    json_text(&writer.record("", &contract.name, contract.description.as_deref(), &contract.fields))
}

struct Writer<'a> {
    types: Names,
    left_out: &'a mut LeftOut,
}

impl Writer<'_> {
    fn record(&mut self, prefix: &str, name: &str, doc: Option<&str>, fields: &[Field]) -> Value {
        let mut record = object([
            ("type", json!("record")),
            ("name", json!(self.types.take(&type_name(name)))),
            ("doc", json!(doc)),
        ]);
        let mut names = Names::default();
        // A name that is valid stays, whatever another is changed to.
        fields.iter().filter(|field| is_identifier(&field.name)).for_each(|field| drop(names.take(&field.name)));
        let members = fields.iter().map(|field| {
            let path = format!("{prefix}{}", field.name);
            let name =
                if is_identifier(&field.name) { field.name.clone() } else { names.take(&identifier(&field.name)) };
            if name != field.name {
                self.left_out.note(&path, format!("it is named {name}"));
            }
            let mut member = object([
                ("name", json!(name)),
                ("type", self.nullable(&path, field)),
                ("doc", json!(field.description)),
                ("confluent:tags", json!(field.pii.then_some(["PII"]))),
            ]);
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
