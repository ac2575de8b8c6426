//! The PostgreSQL type of each of the engine's.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use pgwire::api::Type as Postgres;
use stipule_engine::type_name;

/// PostgreSQL counts from the year 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;
pub const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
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
    pub scalar: Scalar,
    pub is_array: bool,
}

/// Each with the engine's name for it, PostgreSQL's name, and the types that a value and an array are sent as. Those after
/// the first of a kind are only ever received.
const TYPES: [(Scalar, &str, &str, Postgres, Postgres); 20] = [
    (Scalar::Text, "string", "text", Postgres::TEXT, Postgres::TEXT_ARRAY),
    (Scalar::Boolean, "boolean", "boolean", Postgres::BOOL, Postgres::BOOL_ARRAY),
    (Scalar::Int, "int", "integer", Postgres::INT4, Postgres::INT4_ARRAY),
    (Scalar::Bigint, "bigint", "bigint", Postgres::INT8, Postgres::INT8_ARRAY),
    (Scalar::Double, "double", "double precision", Postgres::FLOAT8, Postgres::FLOAT8_ARRAY),
    (Scalar::Decimal, "decimal", "numeric", Postgres::NUMERIC, Postgres::NUMERIC_ARRAY),
    (Scalar::Timestamp, "timestamp", "timestamp with time zone", Postgres::TIMESTAMPTZ, Postgres::TIMESTAMPTZ_ARRAY),
    (Scalar::Date, "date", "date", Postgres::DATE, Postgres::DATE_ARRAY),
    (Scalar::Time, "time", "time without time zone", Postgres::TIME, Postgres::TIME_ARRAY),
    (Scalar::Interval, "interval", "interval", Postgres::INTERVAL, Postgres::INTERVAL_ARRAY),
    (Scalar::Bytes, "bytes", "bytea", Postgres::BYTEA, Postgres::BYTEA_ARRAY),
    (Scalar::Json, "object", "json", Postgres::JSON, Postgres::JSON_ARRAY),
    (Scalar::Text, "null", "text", Postgres::VARCHAR, Postgres::VARCHAR_ARRAY),
    (Scalar::Text, "", "", Postgres::BPCHAR, Postgres::BPCHAR_ARRAY),
    (Scalar::Text, "", "", Postgres::NAME, Postgres::NAME_ARRAY),
    (Scalar::Text, "", "", Postgres::UUID, Postgres::UUID_ARRAY),
    (Scalar::Text, "", "", Postgres::JSONB, Postgres::JSONB_ARRAY),
    (Scalar::Int, "", "", Postgres::INT2, Postgres::INT2_ARRAY),
    (Scalar::Double, "", "", Postgres::FLOAT4, Postgres::FLOAT4_ARRAY),
    (Scalar::Timestamp, "", "", Postgres::TIMESTAMP, Postgres::TIMESTAMP_ARRAY),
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
            let is_array = !item.is_array && item.scalar != Scalar::Json;
            return Self { scalar: if is_array { item.scalar } else { Scalar::Json }, is_array };
        }
        let name = type_name(data_type);
        let found = TYPES.iter().find(|(_, own, ..)| name.split('(').next() == Some(own));
        Self { scalar: found.map_or(Scalar::Json, |(scalar, ..)| *scalar), is_array: false }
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
            Scalar::Text | Scalar::Json => DataType::Utf8,
            Scalar::Boolean => DataType::Boolean,
            Scalar::Int => DataType::Int32,
            Scalar::Bigint => DataType::Int64,
            Scalar::Double => DataType::Float64,
            Scalar::Decimal => DataType::Decimal128(38, 10),
            Scalar::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Scalar::Date => DataType::Date32,
            Scalar::Time => DataType::Time64(TimeUnit::Microsecond),
            Scalar::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Scalar::Bytes => DataType::Binary,
        };
        if self.is_array { DataType::new_list(scalar, true) } else { scalar }
    }
}
