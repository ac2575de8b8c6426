//! A JSON Schema of the messages: draft 2020-12, or the contract's own schema if it is one and adds nothing to it.

use serde_json::{Value, json};

use super::{LeftOut, RANGE_KEYWORDS, compact, json_text, json_value, range_entries};
use crate::model::number::unscaled;
use crate::read::json_schema::keywords::{COLUMN_FORMATS, DRAFT_2020_12};
use crate::{Contract, Encoding, Field, FieldType, NullMeans, Origin, RuleKind, UnknownFields};

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    if let Origin::JsonSchema(schema) = &contract.origin {
        let text = json_text(schema);
        let as_read = LeftOut::all_of(contract).keep_those_of(&[("schema.json", &text)]);
        let same = |read: &Contract| read.fields == contract.fields && read.unknown_fields == contract.unknown_fields;
        if as_read.is_some_and(|read| same(&read)) {
            left_out.keep_those_of(&[("schema.json", &text)]);
            return text;
        }
    }
    let mut schema = compact(json!({
        "$schema": DRAFT_2020_12,
        "title": contract.name,
        "description": contract.description,
        "type": "object",
    }));
    let mut writer = JsonSchemaWriter { contract, left_out };
    writer.members("", &contract.fields, contract.unknown_fields, &mut schema);
    writer.left_out.keep("unknown_fields");
    let mut rest = Vec::new();
    for (index, rule) in contract.rules.iter().enumerate() {
        if let RuleKind::JsonSchema { schema: part } = &rule.kind {
            // As a resource of its own, its references keep their meaning.
            let mut part = part.clone();
            if let Value::Object(keywords) = &mut part {
                keywords.entry("$id").or_insert(json!(format!("urn:stipule:rule:{index}")));
            }
            rest.push(part);
            left_out.keep(&rule.name);
        }
    }
    if !rest.is_empty() {
        schema["allOf"] = rest.into();
    }
    json_text(&schema)
}

/// What follows `min` and `max` in the keywords for a length.
pub(super) fn unit_of_length(kind: &FieldType) -> &'static str {
    match kind {
        FieldType::Array(_) => "Items",
        FieldType::Map(_) => "Properties",
        _ => "Length",
    }
}

struct JsonSchemaWriter<'a> {
    contract: &'a Contract,
    left_out: &'a mut LeftOut,
}

impl JsonSchemaWriter<'_> {
    fn members(&mut self, prefix: &str, fields: &[Field], unknown: UnknownFields, schema: &mut Value) {
        let properties =
            fields.iter().map(|field| (field.name.clone(), self.field(&format!("{prefix}{}", field.name), field)));
        schema["properties"] = properties.collect();
        let required: Vec<_> = fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        if unknown == UnknownFields::Forbid {
            schema["additionalProperties"] = false.into();
        }
    }

    fn field(&mut self, path: &str, field: &Field) -> Value {
        let mut schema = compact(json!({
            "description": field.description,
            "confluent:tags": field.pii.then_some(["PII"]),
        }));
        let takes_null =
            field.null_means == NullMeans::Value || field.null_means == NullMeans::Missing && !field.required;
        self.left_out.keep_of(path, &["required", "length", "pattern", "unique_items", "unknown_fields", "pii"]);
        let Some(name) = self.typed(path, field, &mut schema) else {
            if !takes_null {
                schema["not"] = json!({"type": "null"});
            }
            return schema;
        };
        if let Value::Object(keywords) = &mut schema {
            keywords.shift_insert(0, "type".into(), if takes_null { json!([name, "null"]) } else { json!(name) });
        }
        let unit = unit_of_length(&field.kind);
        // Base64 has more characters than there are bytes.
        let lengths = if field.kind == FieldType::Bytes { [None; 2] } else { [field.min_length, field.max_length] };
        if field.kind == FieldType::Bytes && field.min_length.or(field.max_length).is_some() {
            self.left_out.note(path, "its length in bytes is not checked");
        }
        let format = field.format.as_deref().filter(|format| COLUMN_FORMATS.contains(format));
        let mut keywords = compact(json!({
            format!("min{unit}"): lengths[0],
            format!("max{unit}"): lengths[1],
            "pattern": field.pattern,
            "uniqueItems": field.unique_items.then_some(true),
            "deprecated": field.deprecation_started_at.map(|_| true),
            "format": format,
        }));
        if format.is_some() {
            self.left_out.keep_of(path, &["format"]);
        }
        if field.encoding == Encoding::Plain {
            self.values(path, field, takes_null, &mut keywords);
        }
        for (keyword, value) in keywords.as_object().into_iter().flatten() {
            schema[keyword] = value.clone();
        }
        schema
    }

    /// Writes what the type itself asks, and gives its name; none for any value.
    fn typed(&mut self, path: &str, field: &Field, schema: &mut Value) -> Option<&'static str> {
        let mut within = |least: String, most: String| {
            // A bound of the field's own is the tighter one.
            for (keyword, own, end) in [("minimum", &field.minimum, least), ("maximum", &field.maximum, most)] {
                if own.is_none() {
                    schema[keyword] = json_value(field, &end);
                }
            }
        };
        Some(match (&field.kind, &field.encoding) {
            (_, Encoding::String | Encoding::Formatted(_) | Encoding::DateOrTimestamp) => {
                self.left_out.note(path, format!("it is any string, not only one that holds a {}", field.kind));
                "string"
            }
            (FieldType::Timestamp | FieldType::Date | FieldType::Time, Encoding::Plain) => {
                match field.kind {
                    FieldType::Date => schema["format"] = json!("date"),
                    FieldType::Time => schema["pattern"] = json!(r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?$"),
                    _ => {
                        schema["format"] = json!("date-time");
                        self.left_out.note(path, "a `date-time` must have an offset, which the contract does not ask");
                    }
                }
                "string"
            }
            (FieldType::Timestamp | FieldType::Date | FieldType::Time | FieldType::Double, _) => "number",
            (FieldType::Int, _) => {
                within(i32::MIN.to_string(), i32::MAX.to_string());
                "integer"
            }
            (FieldType::Bigint, _) => {
                within(i64::MIN.to_string(), i64::MAX.to_string());
                "integer"
            }
            (&FieldType::Decimal { precision, scale }, _) => {
                let most = 10_i128.pow(precision.into()) - 1;
                within(unscaled(-most, scale), unscaled(most, scale));
                if scale == 0 {
                    return Some("integer");
                }
                schema["multipleOf"] = json_value(field, &unscaled(1, scale));
                "number"
            }
            (FieldType::Boolean, _) => "boolean",
            (FieldType::String, _) => "string",
            (FieldType::Bytes, _) => {
                schema["contentEncoding"] = json!("base64");
                "string"
            }
            (FieldType::Object { fields, unknown_fields }, _) => {
                self.members(
                    &format!("{path}."),
                    fields,
                    unknown_fields.unwrap_or(self.contract.unknown_fields),
                    schema,
                );
                "object"
            }
            (FieldType::Array(item), _) => {
                schema["items"] = self.field(&format!("{path}[]"), item);
                "array"
            }
            (FieldType::Map(value), _) => {
                schema["additionalProperties"] = self.field(&format!("{path}[]"), value);
                "object"
            }
            (FieldType::Json, _) => return None,
        })
    }

    /// A time has many spellings and, to JSON Schema, no order.
    fn values(&mut self, path: &str, field: &Field, takes_null: bool, keywords: &mut Value) {
        if matches!(field.kind, FieldType::Timestamp | FieldType::Time) {
            return;
        }
        let listed = |values: &[String]| values.iter().map(|value| json_value(field, value)).collect::<Vec<_>>();
        if let Some(allowed) = &field.allowed {
            keywords["enum"] = listed(allowed).into_iter().chain(takes_null.then_some(Value::Null)).collect();
        }
        if !field.forbidden.is_empty() {
            keywords["not"] = json!({"enum": listed(&field.forbidden)});
        }
        self.left_out.keep_of(path, &["enum", "forbidden"]);
        if field.kind == FieldType::Date {
            return;
        }
        for (keyword, end) in range_entries(field, RANGE_KEYWORDS, |end| json_value(field, end)) {
            if !end.is_null() {
                keywords[keyword] = end;
            }
        }
        if let Some(step) = &field.multiple_of {
            keywords["multipleOf"] = json_value(field, step);
        }
        self.left_out.keep_of(path, &["range", "multiple_of"]);
    }
}
