//! A schema that Debezium wrote, as that of its table's rows.

use crate::{Contract, DatabaseType, Encoding, Envelope, Field, FieldType, RuleKind, UnknownFields};

/// What a column is whose values have this name in a schema of Kafka Connect.
pub(super) fn database_type(name: &str) -> Option<DatabaseType> {
    Some(match name.strip_prefix("io.debezium.")? {
        "time.Timestamp" => DatabaseType::Timestamp { digits: 3 },
        "time.MicroTimestamp" | "time.IsoTimestamp" => DatabaseType::Timestamp { digits: 6 },
        "time.NanoTimestamp" => DatabaseType::Timestamp { digits: 9 },
        "time.Time" => DatabaseType::Time { digits: 3 },
        "time.MicroTime" | "time.IsoTime" => DatabaseType::Time { digits: 6 },
        "time.NanoTime" => DatabaseType::Time { digits: 9 },
        "time.ZonedTime" => DatabaseType::ZonedTime,
        "time.ZonedTimestamp" => DatabaseType::ZonedTimestamp,
        "time.Date" | "time.IsoDate" => DatabaseType::Date,
        "data.Json" => DatabaseType::Json,
        _ => return None,
    })
}

/// Makes the fields of a contract those of a row, each of the type that its values stand for.
pub(super) fn adopt(contract: &mut Contract, envelope: Envelope) {
    if !matches!(envelope, Envelope::Debezium | Envelope::DebeziumUnwrapped) {
        return;
    }
    let has = |name: &str| contract.fields.iter().any(|field| field.name == name);
    if envelope == Envelope::Debezium && ["after", "source", "op"].into_iter().all(has) {
        let after = contract.fields.iter().find(|field| field.name == "after");
        contract.fields = after.map(Field::children).unwrap_or_default().to_vec();
        // A schema of the event cannot judge a row.
        contract.rules.retain(|rule| !matches!(rule.kind, RuleKind::JsonSchema { .. }));
        // A document of MongoDB is text, so its schema has no fields.
        if contract.fields.is_empty() {
            contract.unknown_fields = UnknownFields::Allow;
        }
    }
    contract.fields.iter_mut().for_each(retype);
}

fn retype(field: &mut Field) {
    if let [scale, value] = field.children()
        && scale.name == "scale"
        && value.name == "value"
        && matches!(value.kind, FieldType::Bytes | FieldType::String)
    {
        field.kind = FieldType::Double;
        field.database_type = Some(DatabaseType::Numeric { scale: None });
    }
    let kind = match field.database_type {
        Some(DatabaseType::Timestamp { .. } | DatabaseType::ZonedTimestamp) => FieldType::Timestamp,
        Some(DatabaseType::Time { .. } | DatabaseType::ZonedTime) => FieldType::Time,
        Some(DatabaseType::Date) => FieldType::Date,
        Some(DatabaseType::Json) => FieldType::Json,
        _ => return field.children_mut().iter_mut().for_each(retype),
    };
    field.kind = kind;
    field.encoding = Encoding::Plain;
}
