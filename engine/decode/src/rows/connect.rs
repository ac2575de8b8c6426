//! How Kafka Connect and Debezium write values in JSON: decimals in base64, times as counts, and a marker in place of
//! a large value that an update did not touch.

use serde_json::Value;

use super::layout::{LayoutNode, ROOT};
use crate::value::moment::{self, Meaning, Moment, Unit};
use crate::value::scalar::{WireScalar, from_base64};
use crate::{ColumnType, ValueEncoding};

const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &[u8] = b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

pub(crate) fn is_unavailable(value: WireScalar) -> bool {
    matches!(value, WireScalar::Text(UNAVAILABLE | UNAVAILABLE_BASE64) | WireScalar::Bytes(UNAVAILABLE))
}

#[derive(Clone, Copy, Debug)]
enum Logical {
    Decimal(i32),
    Time(Unit, Meaning),
}

/// The logical type in which each node is written, if any.
#[derive(Debug)]
pub(crate) struct Types(Vec<Option<Logical>>);

impl Types {
    /// With no schema, a decimal has its column's scale and a date is in days. No other unit is guessed.
    pub fn assumed(nodes: &[LayoutNode]) -> Self {
        let assume = |node: &LayoutNode| match (&node.column.kind, &node.column.encoding) {
            (ColumnType::Decimal { scale, .. }, ValueEncoding::Plain) => Some(Logical::Decimal((*scale).into())),
            (ColumnType::Date, ValueEncoding::Plain) => Some(Logical::Time(Unit::Days, Meaning::Date)),
            _ => None,
        };
        Self(nodes.iter().map(assume).collect())
    }

    /// From Connect's schema of a row, or of a change event that holds rows.
    pub fn stated(nodes: &[LayoutNode], schema: &[u8], is_event: bool) -> Self {
        let schema = serde_json::from_slice(schema).unwrap_or(Value::Null);
        let mut types = Self(vec![None; nodes.len()]);
        let row = fields(&schema).find(|(name, _)| is_event && *name == "after");
        types.note(nodes, ROOT, row.map_or(&schema, |(_, row)| row));
        types
    }

    fn note(&mut self, nodes: &[LayoutNode], node: usize, schema: &Value) {
        let scale = || schema["parameters"]["scale"].as_str()?.parse().ok();
        self.0[node] = match schema["name"].as_str() {
            Some("org.apache.kafka.connect.data.Decimal") => scale().map(Logical::Decimal),
            name => name.and_then(moment::named).map(|(unit, meaning)| Logical::Time(unit, meaning)),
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

    /// What a JSON value of a node stands for. `room` holds the bytes of a decimal.
    pub fn interpret<'a>(&self, node: usize, value: WireScalar<'a>, room: &'a mut Vec<u8>) -> WireScalar<'a> {
        match (self.0[node], value) {
            // Connect always pads, so that `7` or `NaN` is not taken for base64.
            (Some(Logical::Decimal(scale)), WireScalar::Text(text @ [_, ..]))
                if text.len() % 4 == 0 && from_base64(text, room).is_ok() =>
            {
                WireScalar::Decimal(room, scale)
            }
            (Some(Logical::Time(unit, meaning)), WireScalar::Number(text)) => {
                let count = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                count.map_or(value, |count| WireScalar::Moment(Moment { count, unit, meaning }))
            }
            _ => value,
        }
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["fields"].as_array().into_iter().flatten().filter_map(|field| Some((field["field"].as_str()?, field)))
}

/// The bytes and the scale of a `VariableScaleDecimal`, which is an object of both.
pub(crate) fn variable_decimal(object: &[u8]) -> Option<(Vec<u8>, i32)> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written<'a> {
        scale: i32,
        #[serde(borrow)]
        value: std::borrow::Cow<'a, str>,
    }
    let Written { scale, value } = serde_json::from_slice(object).ok()?;
    let mut bytes = Vec::new();
    from_base64(value.as_bytes(), &mut bytes).ok().map(|()| (bytes, scale))
}
