//! Values as people and programs read them: plain text, or JSON with exact digits and times in UTC.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use chrono::{DateTime, SecondsFormat};

/// The name of a type as a contract would spell it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType as T;
    match data_type {
        T::Decimal32(p, s) | T::Decimal64(p, s) | T::Decimal128(p, s) | T::Decimal256(p, s) => {
            return format!("decimal({p},{s})");
        }
        T::Dictionary(_, values) => return type_name(values),
        T::Utf8 | T::LargeUtf8 | T::Utf8View => "string",
        T::Boolean => "boolean",
        T::Int8 | T::Int16 | T::Int32 | T::UInt8 | T::UInt16 => "int",
        T::Int64 | T::UInt32 | T::UInt64 => "bigint",
        T::Float16 | T::Float32 | T::Float64 => "double",
        T::Timestamp(..) => "timestamp",
        T::Date32 | T::Date64 => "date",
        T::Time32(_) | T::Time64(_) => "time",
        T::Duration(_) | T::Interval(_) => "interval",
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => "bytes",
        T::Struct(_) => "object",
        T::List(_) | T::LargeList(_) | T::FixedSizeList(..) => "array",
        T::Map(..) => "map",
        T::Null => "null",
        _ => "json",
    }
    .into()
}

/// A name that differs wherever the encoded values do.
pub(crate) fn exact_type_name(data_type: &DataType) -> String {
    let inner = match data_type {
        DataType::Struct(fields) => layout_of(fields.iter().map(|field| field.data_type())),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => exact_type_name(item.data_type()),
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            per_second(*unit).to_string()
        }
        DataType::Decimal128(_, scale) => return format!("decimal<{scale}>"),
        other => match other.primitive_width() {
            Some(width) => format!("{}{width}", if other.is_unsigned_integer() { "u" } else { "" }),
            None => return type_name(other),
        },
    };
    format!("{}<{inner}>", type_name(data_type))
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Writes the values of one column.
pub struct Cells {
    array: ArrayRef,
    kind: CellKind,
}

enum CellKind {
    Text,
    Bytes,
    Integer,
    Real,
    /// The array holds the ticks, of which a second has this many.
    Instant(i64),
    /// Arrow's own text for it, and whether JSON needs quotes around that.
    Formatted {
        quoted: bool,
    },
    List(Box<Cells>),
    Map(Box<[Cells; 2]>),
    Struct(Vec<(String, Cells)>),
}

impl Cells {
    pub fn new(array: &ArrayRef) -> Self {
        use DataType as T;
        let (plain, kind) = match array.data_type() {
            T::Utf8 | T::LargeUtf8 | T::Utf8View => (Some(T::Utf8), CellKind::Text),
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => (Some(T::Binary), CellKind::Bytes),
            T::Int32 | T::Int64 => (Some(T::Int64), CellKind::Integer),
            T::Float16 | T::Float32 | T::Float64 => (Some(T::Float64), CellKind::Real),
            T::Timestamp(unit, _) => (Some(T::Int64), CellKind::Instant(per_second(*unit))),
            T::List(_) => (None, CellKind::List(Box::new(Self::new(array.as_list::<i32>().values())))),
            T::Map(..) => {
                (None, CellKind::Map(Box::new([array.as_map().keys(), array.as_map().values()].map(Self::new))))
            }
            T::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                (
                    None,
                    CellKind::Struct(
                        columns.map(|(field, column)| (field.name().clone(), Self::new(column))).collect(),
                    ),
                )
            }
            T::Dictionary(_, values) => return Self::cast_from(array, values),
            T::LargeList(item) | T::FixedSizeList(item, _) => return Self::cast_from(array, &T::List(item.clone())),
            other => (None, CellKind::Formatted { quoted: !other.is_numeric() && other != &T::Boolean }),
        };
        match plain.map(|plain| cast(array, &plain)) {
            None => Self { array: array.clone(), kind },
            Some(Ok(array)) => Self { array, kind },
            Some(Err(_)) => Self::formatted(array),
        }
    }

    fn cast_from(array: &ArrayRef, plain: &DataType) -> Self {
        cast(array, plain).map_or_else(|_| Self::formatted(array), |array| Self::new(&array))
    }

    fn formatted(array: &ArrayRef) -> Self {
        Self { array: array.clone(), kind: CellKind::Formatted { quoted: true } }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.array.is_null(row) || self.array.data_type().is_null()
    }

    /// Appends the value as it is, arrays and objects as JSON, and NULL as nothing.
    pub fn write_text(&self, row: usize, out: &mut String) {
        // Writing to a string cannot fail.
        let _ = match &self.kind {
            _ if self.is_null(row) => Ok(()),
            CellKind::Text => out.write_str(self.array.as_string::<i32>().value(row)),
            CellKind::Bytes => {
                out.write_str(&base64::prelude::BASE64_STANDARD.encode(self.array.as_binary::<i32>().value(row)))
            }
            CellKind::Integer => write!(out, "{}", self.array.as_primitive::<Int64Type>().value(row)),
            CellKind::Real => match self.array.as_primitive::<Float64Type>().value(row) {
                value if value.is_infinite() => out.write_str(if value > 0.0 { "Infinity" } else { "-Infinity" }),
                value if value == 0.0 || (1e-5..1e16).contains(&value.abs()) => write!(out, "{value}"),
                value => write!(out, "{value:e}"),
            },
            CellKind::Instant(per_second) => {
                let ticks = self.array.as_primitive::<Int64Type>().value(row);
                let nanos = ticks.rem_euclid(*per_second) * (1_000_000_000 / per_second);
                match DateTime::from_timestamp(ticks.div_euclid(*per_second), nanos as u32) {
                    Some(time) => out.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
                    None => out.write_str(if ticks > 0 { "infinity" } else { "-infinity" }),
                }
            }
            CellKind::Formatted { .. } => match ArrayFormatter::try_new(&self.array, &FormatOptions::new()) {
                Ok(formatter) => write!(out, "{}", formatter.value(row)),
                Err(_) => out.write_str("?"),
            },
            CellKind::List(_) | CellKind::Map(_) | CellKind::Struct(_) => return self.write_json(row, out),
        };
    }

    /// The value as [`Self::write_text`] gives it, or `None` for NULL.
    pub fn text(&self, row: usize) -> Option<String> {
        let mut text = String::new();
        self.write_text(row, &mut text);
        (!self.is_null(row)).then_some(text)
    }

    /// Appends the value as JSON. NaN and the infinities, which JSON lacks, are strings.
    pub fn write_json(&self, row: usize, out: &mut String) {
        match &self.kind {
            _ if self.is_null(row) => out.push_str("null"),
            CellKind::Text => write_json_string(self.array.as_string::<i32>().value(row), out),
            CellKind::Integer | CellKind::Formatted { quoted: false } => self.write_text(row, out),
            CellKind::Real if self.array.as_primitive::<Float64Type>().value(row).is_finite() => {
                self.write_text(row, out)
            }
            CellKind::List(items) => {
                let offsets = self.array.as_list::<i32>().offsets();
                separated(['[', ']'], offsets[row]..offsets[row + 1], out, |item, out| {
                    items.write_json(item as usize, out)
                });
            }
            CellKind::Map(entries) => {
                let offsets = self.array.as_map().offsets();
                separated(['{', '}'], offsets[row]..offsets[row + 1], out, |entry, out| {
                    entries[1].write_member(&entries[0].text(entry as usize).unwrap_or_default(), entry as usize, out);
                });
            }
            CellKind::Struct(fields) => {
                separated(['{', '}'], fields, out, |(name, field), out| field.write_member(name, row, out))
            }
            _ => write_json_string(&self.text(row).unwrap_or_default(), out),
        }
    }

    /// Appends a row of named columns as a JSON object.
    pub fn write_object(columns: &[(String, Self)], row: usize, out: &mut String) {
        separated(['{', '}'], columns, out, |(name, column), out| column.write_member(name, row, out));
    }

    fn write_member(&self, name: &str, row: usize, out: &mut String) {
        write_json_string(name, out);
        out.push(':');
        self.write_json(row, out);
    }
}

/// Writes items with commas between them, within a pair of brackets.
pub(crate) fn separated<T>(
    around: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push(around[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(around[1]);
}

fn write_json_string(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).unwrap_or_default());
}

/// The types of columns as the layout of saved state names them, in words of our own since Arrow's may change.
pub(crate) fn layout_of<'a>(types: impl IntoIterator<Item = &'a DataType>) -> String {
    types.into_iter().map(exact_type_name).collect::<Vec<_>>().join(",")
}
