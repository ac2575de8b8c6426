//! The form in which Kafka Connect writes each column: from the schema in a message, or else from the column's type.

use serde_json::Value;

use crate::rows::layout::{LayoutNode, ROOT};
use crate::value::moment::{self, Meaning, Moment, Unit};
use crate::value::scalar::{WireScalar, from_base64};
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
        self.0[node] = match (named(schema), self.0[node]) {
            (Some(form), _) => form,
            (None, Form::Base64OrDigits(_)) if schema["type"] == "string" => Form::Digits,
            (None, assumed) => assumed,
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

/// The form that the name in Connect's schema of a value stands for.
fn named(schema: &Value) -> Option<Form> {
    match schema["name"].as_str()? {
        "org.apache.kafka.connect.data.Decimal" => {
            Some(Form::Base64(schema["parameters"]["scale"].as_str()?.parse().ok()?))
        }
        "io.debezium.data.Json" => Some(Form::Document),
        name => moment::named(name).map(|(unit, meaning)| Form::Count(unit, meaning)),
    }
}

/// Writes the decimals and times within a value as plain JSON has them.
pub(crate) fn make_plain(schema: &Value, value: &mut Value) {
    let mut bytes = Vec::new();
    let single = match (named(schema), &mut *value) {
        (Some(Form::Base64(scale)), Value::String(text)) if from_base64(text.as_bytes(), &mut bytes).is_ok() => {
            WireScalar::Decimal(&bytes, scale)
        }
        (Some(Form::Count(unit, meaning)), Value::Number(count)) if let Some(count) = count.as_i64() => {
            WireScalar::Moment(Moment { count, unit, meaning })
        }
        (_, Value::Array(items)) => return items.iter_mut().for_each(|item| make_plain(&schema["items"], item)),
        (_, Value::Object(members)) if schema["type"] == "map" => {
            return members.values_mut().for_each(|member| make_plain(&schema["values"], member));
        }
        (_, Value::Object(members)) => {
            for (name, field) in fields(schema) {
                if let Some(member) = members.get_mut(name) {
                    make_plain(field, member);
                }
            }
            return;
        }
        _ => return,
    };
    *value = serde_json::from_slice(&single.to_json()).unwrap_or_default();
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
