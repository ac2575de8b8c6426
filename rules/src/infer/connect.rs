//! The schema that Kafka Connect's JSON converter puts beside each row.

use serde_json::Value;

use crate::{Field, FieldType};

/// Those of a struct.
pub(super) fn fields(schema: &Value) -> Vec<Field> {
    let members = schema["fields"].as_array().into_iter().flatten();
    let mut fields = Vec::<Field>::new();
    for member in members {
        let name = member["field"].as_str().unwrap_or_default();
        if !name.is_empty() && fields.iter().all(|field| field.name != name) {
            fields.push(Field { name: name.into(), ..field(member) });
        }
    }
    fields
}

fn field(schema: &Value) -> Field {
    Field {
        kind: logical_type(schema).unwrap_or_else(|| plain_type(schema)),
        required: schema["optional"] == false,
        description: schema["doc"].as_str().map(str::to_owned),
        ..Field::default()
    }
}

fn plain_type(schema: &Value) -> FieldType {
    match schema["type"].as_str().unwrap_or_default() {
        "boolean" => FieldType::Boolean,
        "int8" | "int16" | "int32" => FieldType::Int,
        "int64" => FieldType::Bigint,
        "float" | "double" => FieldType::Double,
        "string" => FieldType::String,
        "bytes" => FieldType::Bytes,
        "array" => FieldType::Array(Box::new(field(&schema["items"]))),
        // With other keys, a map is written as an array of pairs.
        "map" if schema["keys"]["type"] == "string" => FieldType::Map(Box::new(field(&schema["values"]))),
        "struct" => FieldType::Object { fields: fields(schema), unknown_fields: None },
        _ => FieldType::Json,
    }
}

fn logical_type(schema: &Value) -> Option<FieldType> {
    let name = schema["name"].as_str()?;
    let mut packages = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."].into_iter();
    let digits = |key: &str| schema["parameters"][key].as_str()?.parse::<u8>().ok().filter(|digits| *digits <= 38);
    Some(match packages.find_map(|package| name.strip_prefix(package))? {
        "Decimal" => match digits("scale") {
            Some(scale) => {
                let precision = digits("connect.decimal.precision").filter(|precision| *precision >= scale.max(1));
                FieldType::Decimal { precision: precision.unwrap_or(38), scale }
            }
            None => FieldType::Double,
        },
        "Json" => FieldType::Json,
        name if name.ends_with("Timestamp") => FieldType::Timestamp,
        name if name.ends_with("Date") => FieldType::Date,
        name if name.ends_with("Time") => FieldType::Time,
        _ => return None,
    })
}
