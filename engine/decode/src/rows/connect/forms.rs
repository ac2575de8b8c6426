//! The form in which Kafka Connect writes each column: from the schema in a message, or else from the column's type.

use serde_json::Value;

use crate::rows::layout::{LayoutNode, ROOT};
use crate::value::moment::{self, Meaning, Unit};
use crate::{Column, ColumnType, DatabaseType, ValueEncoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    /// The bytes of a decimal of this scale, which JSON has in base64.
    Base64(i32),
    /// A number inside a string.
    Digits,
    /// One of those two, as `decimal.handling.mode` has it.
    Base64OrDigits(i32),
    Count(Unit, Meaning),
    /// A count in the unit that `time.precision.mode` chooses.
    CountOfSomeUnit(Meaning),
    /// JSON inside a string.
    Document,
    /// A value of MongoDB, which only has to be brought within range.
    Typed,
}

/// One for each node.
#[derive(Debug)]
pub(crate) struct Forms(pub(super) Vec<Form>);

impl Forms {
    pub fn of_document(nodes: &[LayoutNode]) -> Self {
        Self(vec![Form::Typed; nodes.len()])
    }

    /// For Avro and Protobuf, which have bytes and so no need of base64.
    pub fn of_binary(nodes: &[LayoutNode]) -> Self {
        let form = |node: &LayoutNode| match assumed(&node.column) {
            Form::Base64OrDigits(_) => Form::Digits,
            form => form,
        };
        Self(nodes.iter().map(form).collect())
    }

    /// For JSON, with Connect's schema of a row or of a change event that holds rows. It is empty if there is none.
    pub fn stated(nodes: &[LayoutNode], schema: &[u8], is_event: bool) -> Self {
        let schema = serde_json::from_slice(schema).unwrap_or(Value::Null);
        let mut forms = Self(nodes.iter().map(|node| assumed(&node.column)).collect());
        let row = fields(&schema).find(|(name, _)| is_event && *name == "after");
        forms.note(nodes, ROOT, row.map_or(&schema, |(_, row)| row));
        forms
    }

    fn note(&mut self, nodes: &[LayoutNode], node: usize, schema: &Value) {
        let name = schema["name"].as_str().unwrap_or_default();
        let scale = schema["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
        self.0[node] = match (name, scale, self.0[node]) {
            ("org.apache.kafka.connect.data.Decimal", Some(scale), _) => Form::Base64(scale),
            ("io.debezium.data.Json", ..) => Form::Document,
            _ if let Some((unit, meaning)) = moment::named(name) => Form::Count(unit, meaning),
            (.., Form::Base64OrDigits(_)) if schema["type"] == "string" => Form::Digits,
            (.., assumed) => assumed,
        };
        match nodes[node].column.kind {
            ColumnType::List(_) => self.note(nodes, nodes[node].children[0], &schema["items"]),
            ColumnType::Map(_) => self.note(nodes, nodes[node].children[0], &schema["values"]),
            _ => {
                for (name, field) in fields(schema) {
                    if let Some(child) = nodes[node].child(name.as_bytes()) {
                        self.note(nodes, child, field);
                    }
                }
            }
        }
    }
}

/// An `encoding` says all that there is to say.
fn assumed(column: &Column) -> Form {
    match (&column.kind, column.database_type) {
        _ if !matches!(column.encoding, ValueEncoding::Plain | ValueEncoding::DateOrTimestamp) => Form::Plain,
        (_, Some(DatabaseType::UnsignedBigint)) => Form::Base64(0),
        (_, Some(DatabaseType::Numeric { scale: Some(scale) })) => Form::Base64OrDigits(scale.into()),
        (_, Some(DatabaseType::Numeric { scale: None })) => Form::Digits,
        (_, Some(DatabaseType::Json)) => Form::Document,
        (ColumnType::Decimal { scale, .. }, _) => Form::Base64OrDigits((*scale).into()),
        (ColumnType::Date, _) => Form::Count(Unit::Days, Meaning::Date),
        (ColumnType::Timestamp, _) => Form::CountOfSomeUnit(Meaning::Local),
        (ColumnType::Time, _) => Form::CountOfSomeUnit(Meaning::Time),
        _ => Form::Plain,
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["fields"].as_array().into_iter().flatten().filter_map(|field| Some((field["field"].as_str()?, field)))
}
