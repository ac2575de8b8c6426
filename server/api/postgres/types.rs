//! The PostgreSQL type of each of the engine's.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use pgwire::api::Type as Postgres;
use stipule_engine::type_name;

/// PostgreSQL counts from the year 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;
pub const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarType {
    Text,
    Boolean,
    Int,
    Bigint,
    Double,
    Decimal,
    Timestamp,
    Date,
    Time,
    Interval,
    Bytes,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: ScalarType,
    pub is_array: bool,
}

/// Each with the engine's name for it, PostgreSQL's name, and the types that a value and an array are sent as. Those after
/// the first of a kind are only ever received.
const TYPES: [(ScalarType, &str, &str, Postgres, Postgres); 20] = [
    (ScalarType::Text, "string", "text", Postgres::TEXT, Postgres::TEXT_ARRAY),
    (ScalarType::Boolean, "boolean", "boolean", Postgres::BOOL, Postgres::BOOL_ARRAY),
    (ScalarType::Int, "int", "integer", Postgres::INT4, Postgres::INT4_ARRAY),
    (ScalarType::Bigint, "bigint", "bigint", Postgres::INT8, Postgres::INT8_ARRAY),
    (ScalarType::Double, "double", "double precision", Postgres::FLOAT8, Postgres::FLOAT8_ARRAY),
    (ScalarType::Decimal, "decimal", "numeric", Postgres::NUMERIC, Postgres::NUMERIC_ARRAY),
    (
        ScalarType::Timestamp,
        "timestamp",
        "timestamp with time zone",
        Postgres::TIMESTAMPTZ,
        Postgres::TIMESTAMPTZ_ARRAY,
    ),
    (ScalarType::Date, "date", "date", Postgres::DATE, Postgres::DATE_ARRAY),
    (ScalarType::Time, "time", "time without time zone", Postgres::TIME, Postgres::TIME_ARRAY),
    (ScalarType::Interval, "interval", "interval", Postgres::INTERVAL, Postgres::INTERVAL_ARRAY),
    (ScalarType::Bytes, "bytes", "bytea", Postgres::BYTEA, Postgres::BYTEA_ARRAY),
    (ScalarType::Json, "object", "json", Postgres::JSON, Postgres::JSON_ARRAY),
    (ScalarType::Text, "null", "text", Postgres::VARCHAR, Postgres::VARCHAR_ARRAY),
    (ScalarType::Text, "", "", Postgres::BPCHAR, Postgres::BPCHAR_ARRAY),
    (ScalarType::Text, "", "", Postgres::NAME, Postgres::NAME_ARRAY),
    (ScalarType::Text, "", "", Postgres::UUID, Postgres::UUID_ARRAY),
    (ScalarType::Text, "", "", Postgres::JSONB, Postgres::JSONB_ARRAY),
    (ScalarType::Int, "", "", Postgres::INT2, Postgres::INT2_ARRAY),
    (ScalarType::Double, "", "", Postgres::FLOAT4, Postgres::FLOAT4_ARRAY),
    (ScalarType::Timestamp, "", "", Postgres::TIMESTAMP, Postgres::TIMESTAMP_ARRAY),
];

/// The precision and scale of a decimal.
pub fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((*precision, u8::try_from(*scale).ok()?))
        }
        _ => None,
    }
}

impl Type {
    /// What PostgreSQL has no type for, such as an object or an array of arrays, is JSON.
    pub fn of(data_type: &DataType) -> Self {
        if let DataType::List(item) = data_type {
            let item = Self::of(item.data_type());
            let is_array = !item.is_array && item.scalar != ScalarType::Json;
            return Self { scalar: if is_array { item.scalar } else { ScalarType::Json }, is_array };
        }
        let name = type_name(data_type);
        let found = TYPES.iter().find(|(_, own, ..)| name.split('(').next() == Some(own));
        Self { scalar: found.map_or(ScalarType::Json, |(scalar, ..)| *scalar), is_array: false }
    }

    pub fn of_oid(oid: u32) -> Option<Self> {
        let (scalar, .., array) = TYPES.into_iter().find(|(.., one, array)| [one.oid(), array.oid()].contains(&oid))?;
        Some(Self { scalar, is_array: array.oid() == oid })
    }

    fn entry(self) -> (&'static str, u32) {
        let entry = TYPES.into_iter().find(|(scalar, ..)| *scalar == self.scalar);
        entry.map_or(("", 0), |(_, _, name, one, array)| (name, if self.is_array { array.oid() } else { one.oid() }))
    }

    pub fn oid(self) -> u32 {
        self.entry().1
    }

    pub fn name(self, digits: Option<(u8, u8)>) -> String {
        let digits = digits.map(|(precision, scale)| format!("({precision},{scale})")).unwrap_or_default();
        format!("{}{digits}{}", self.entry().0, if self.is_array { "[]" } else { "" })
    }

    pub fn data_type(self) -> DataType {
        let scalar = match self.scalar {
            ScalarType::Text | ScalarType::Json => DataType::Utf8,
            ScalarType::Boolean => DataType::Boolean,
            ScalarType::Int => DataType::Int32,
            ScalarType::Bigint => DataType::Int64,
            ScalarType::Double => DataType::Float64,
            ScalarType::Decimal => DataType::Decimal128(38, 10),
            ScalarType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            ScalarType::Date => DataType::Date32,
            ScalarType::Time => DataType::Time64(TimeUnit::Microsecond),
            ScalarType::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            ScalarType::Bytes => DataType::Binary,
        };
        if self.is_array { DataType::new_list(scalar, true) } else { scalar }
    }
}
