//! Values as PostgreSQL sends them, in text or in binary.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Float64Type, Int32Type, Int64Type, IntervalMonthDayNanoType, TimeUnit,
};
use arrow::error::ArrowError;
use bytes::{BufMut, BytesMut};
use chrono::{DateTime, Datelike};
use postgres_protocol::IsNull;
use postgres_protocol::types::{self as codec, ArrayDimension};
use stipule_engine::Cells;

use super::types::{DAY_MICROS, EPOCH_DAYS, EPOCH_MICROS, ScalarType, Type};

/// Only an array of over 2 GiB, or a number too large for its type, cannot be written.
type EncodeError = Box<dyn std::error::Error + Send + Sync>;

pub struct ColumnWriter {
    told: Type,
    /// Dates and times are integers here.
    array: ArrayRef,
    cells: Cells,
    items: Option<Box<ColumnWriter>>,
}

impl ColumnWriter {
    /// The values of `array` as the type that the client has been told of.
    pub fn new(array: &ArrayRef, told: Type) -> Result<Self, ArrowError> {
        let cast = |array: &ArrayRef, to: &DataType| {
            cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        };
        let mut items = None;
        let array = match (told.scalar, array.data_type()) {
            (_, DataType::Null) => array.clone(),
            _ if told.is_array => {
                let list = array.as_list_opt::<i32>().ok_or(ArrowError::CastError("expected an array".into()))?;
                items = Some(Box::new(Self::new(list.values(), told.item())?));
                array.clone()
            }
            (ScalarType::Text | ScalarType::Json, _) => array.clone(),
            (ScalarType::Decimal, own) if own.is_decimal() || own.is_integer() => array.clone(),
            (ScalarType::Interval, DataType::Duration(_)) => cast(array, &DataType::Duration(TimeUnit::Microsecond))?,
            (ScalarType::Timestamp | ScalarType::Time, _) => cast(&cast(array, &told.data_type())?, &DataType::Int64)?,
            (ScalarType::Date, _) => cast(&cast(array, &DataType::Date32)?, &DataType::Int32)?,
            _ => cast(array, &told.data_type())?,
        };
        Ok(Self { told, cells: Cells::new(&array), array, items })
    }

    /// Appends a value after its length.
    pub fn put(&self, row: usize, is_binary: bool, out: &mut BytesMut) -> Result<(), EncodeError> {
        let start = out.len();
        out.put_i32(-1);
        if self.cells.is_null(row) {
            return Ok(());
        }
        if is_binary {
            self.binary(row, out)?;
        } else {
            codec::text_to_sql(&self.text(row), out);
        }
        let length = (out.len() - start - 4) as i32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    pub fn text_or_null(&self, row: usize) -> Option<String> {
        (!self.cells.is_null(row)).then(|| self.text(row))
    }

    fn int(&self, row: usize) -> i32 {
        self.array.as_primitive::<Int32Type>().value(row)
    }

    fn bigint(&self, row: usize) -> i64 {
        self.array.as_primitive::<Int64Type>().value(row)
    }

    /// Months, days and microseconds.
    fn interval(&self, row: usize) -> (i32, i32, i64) {
        if let Some(lengths) = self.array.as_primitive_opt::<DurationMicrosecondType>() {
            return (0, (lengths.value(row) / DAY_MICROS) as i32, lengths.value(row) % DAY_MICROS);
        }
        let interval = self.array.as_primitive::<IntervalMonthDayNanoType>().value(row);
        (interval.months, interval.days, interval.nanoseconds / 1_000)
    }

    fn places(&self, row: usize) -> std::ops::Range<usize> {
        let offsets = self.array.as_list::<i32>().offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    }

    fn text(&self, row: usize) -> String {
        if let Some(items) = &self.items {
            let item = |at| if items.cells.is_null(at) { "NULL".into() } else { array_item(items.text(at)) };
            return format!("{{{}}}", self.places(row).map(item).collect::<Vec<_>>().join(","));
        }
        match self.told.scalar {
            ScalarType::Boolean => if self.array.as_boolean().value(row) { "t" } else { "f" }.into(),
            ScalarType::Timestamp => moment(self.bigint(row), true),
            ScalarType::Date => moment(i64::from(self.int(row)).saturating_mul(DAY_MICROS), false),
            ScalarType::Time => clock(self.bigint(row)),
            ScalarType::Interval => interval(self.interval(row)),
            ScalarType::Bytes => format!("\\x{}", hex::encode(self.array.as_binary::<i32>().value(row))),
            ScalarType::Json => {
                let mut json = String::new();
                self.cells.write_json(row, &mut json);
                json
            }
            _ => without_nul(&self.cells.text(row).unwrap_or_default()),
        }
    }

    fn binary(&self, row: usize, out: &mut BytesMut) -> Result<(), EncodeError> {
        if let Some(items) = &self.items {
            let places = self.places(row);
            let dimension = (!places.is_empty()).then(|| ArrayDimension { len: places.len() as i32, lower_bound: 1 });
            let oid = self.told.item().oid();
            let item = |at, out: &mut BytesMut| {
                if items.cells.is_null(at) { Ok(IsNull::Yes) } else { items.binary(at, out).map(|()| IsNull::No) }
            };
            return codec::array_to_sql(dimension, oid, places, item, out);
        }
        match self.told.scalar {
            ScalarType::Text | ScalarType::Json => codec::text_to_sql(&self.text(row), out),
            ScalarType::Boolean => codec::bool_to_sql(self.array.as_boolean().value(row), out),
            ScalarType::Smallint => codec::int2_to_sql(self.int(row).try_into()?, out),
            ScalarType::Oid => codec::oid_to_sql(self.bigint(row).try_into()?, out),
            ScalarType::Real => codec::float4_to_sql(self.array.as_primitive::<Float64Type>().value(row) as f32, out),
            ScalarType::Int => codec::int4_to_sql(self.int(row), out),
            ScalarType::Bigint => codec::int8_to_sql(self.bigint(row), out),
            ScalarType::Double => codec::float8_to_sql(self.array.as_primitive::<Float64Type>().value(row), out),
            ScalarType::Decimal => numeric(&self.text(row), out),
            ScalarType::Timestamp => codec::timestamp_to_sql(self.bigint(row).saturating_sub(EPOCH_MICROS), out),
            ScalarType::Date => codec::date_to_sql(self.int(row).saturating_sub(EPOCH_DAYS), out),
            ScalarType::Time => codec::time_to_sql(self.bigint(row), out),
            ScalarType::Bytes => codec::bytea_to_sql(self.array.as_binary::<i32>().value(row), out),
            ScalarType::Interval => {
                let (months, days, micros) = self.interval(row);
                out.put_i64(micros);
                out.put_i32(days);
                out.put_i32(months);
            }
        }
        Ok(())
    }
}

/// PostgreSQL's text cannot hold a NUL, and clients would take one for the end.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn array_item(text: String) -> String {
    let is_plain = !text.is_empty() && !text.contains(|c: char| "{},\"\\".contains(c) || c.is_whitespace());
    if is_plain && !text.eq_ignore_ascii_case("null") {
        return text;
    }
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

pub fn clock(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let seconds = micros.unsigned_abs() / 1_000_000;
    let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
}

pub fn moment(micros: i64, with_time: bool) -> String {
    let Some(day) = DateTime::from_timestamp_micros(micros) else {
        return if micros > 0 { "infinity" } else { "-infinity" }.into();
    };
    let time = if with_time { format!(" {}+00", clock(micros.rem_euclid(DAY_MICROS))) } else { String::new() };
    let (is_common_era, year) = day.year_ce();
    format!("{year:04}-{:02}-{:02}{time}{}", day.month(), day.day(), if is_common_era { "" } else { " BC" })
}

fn interval((months, days, micros): (i32, i32, i64)) -> String {
    let mut parts = Vec::new();
    let mut after_minus = false;
    // A positive part has a sign where it follows a negative one.
    let mut plus =
        |is_negative: bool| if std::mem::replace(&mut after_minus, is_negative) && !is_negative { "+" } else { "" };
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|it| it.0 != 0)
    {
        parts.push(format!("{}{count} {unit}{}", plus(count < 0), if count == 1 { "" } else { "s" }));
    }
    if micros != 0 || parts.is_empty() {
        parts.push(format!("{}{}", plus(micros < 0), clock(micros)));
    }
    parts.join(" ")
}

/// Digits to the base 10,000, after their count, the place of the first, the sign and the scale.
fn numeric(text: &str, out: &mut BytesMut) {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let before = whole.len().next_multiple_of(4);
    let after = fraction.len().next_multiple_of(4);
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let group = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit & 15));
    let mut groups: Vec<i16> = padded.as_bytes().chunks(4).map(group).collect();
    while groups.pop_if(|last| *last == 0).is_some() {}
    let zeros = groups.iter().take_while(|group| **group == 0).count();
    let place = if groups.is_empty() { 0 } else { (before / 4) as i16 - 1 - zeros as i16 };
    let head =
        [(groups.len() - zeros) as i16, place, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    for number in head.iter().chain(&groups[zeros..]) {
        out.put_i16(*number);
    }
}
