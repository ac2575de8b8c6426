//! The PostgreSQL type of each of the engine's.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use pgwire::api::Type as Postgres;
use stipule_engine::{POSTGRES_TYPE, type_name};

/// PostgreSQL counts from the year 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;
pub const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarType {
    Text,
    Boolean,
    Smallint,
    Int,
    Bigint,
    Oid,
    Real,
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
    /// Its place in `TYPES`.
    entry: usize,
}

/// Each with the engine's name for it, PostgreSQL's name, and the types that a value and an array are sent as. Those that
/// the engine has no name for occur only as parameters and in the catalog.
static TYPES: [(ScalarType, &str, &str, Postgres, Postgres); 22] = [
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
    (ScalarType::Text, "", "character", Postgres::BPCHAR, Postgres::BPCHAR_ARRAY),
    (ScalarType::Text, "", "name", Postgres::NAME, Postgres::NAME_ARRAY),
    (ScalarType::Text, "", "\"char\"", Postgres::CHAR, Postgres::CHAR_ARRAY),
    (ScalarType::Text, "", "uuid", Postgres::UUID, Postgres::UUID_ARRAY),
    (ScalarType::Text, "", "jsonb", Postgres::JSONB, Postgres::JSONB_ARRAY),
    (ScalarType::Smallint, "", "smallint", Postgres::INT2, Postgres::INT2_ARRAY),
    (ScalarType::Oid, "", "oid", Postgres::OID, Postgres::OID_ARRAY),
    (ScalarType::Real, "", "real", Postgres::FLOAT4, Postgres::FLOAT4_ARRAY),
    (ScalarType::Timestamp, "", "timestamp without time zone", Postgres::TIMESTAMP, Postgres::TIMESTAMP_ARRAY),
];

/// PostgreSQL's type modifier, which holds the precision and scale of a decimal.
pub fn modifier(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            (i32::from(*precision) << 16 | i32::from(*scale)) + 4
        }
        _ => -1,
    }
}

impl Type {
    /// A catalog query names the types of its columns. Those of other queries follow from their values.
    pub fn of(field: &Field) -> Self {
        let named = field.metadata().get(POSTGRES_TYPE).and_then(|oid| Self::of_oid(oid.parse().ok()?));
        named.unwrap_or_else(|| Self::of_values(field.data_type()))
    }

    /// What PostgreSQL has no type for, such as an object or an array of arrays, is JSON.
    fn of_values(data_type: &DataType) -> Self {
        let first = |scalar, is_array| {
            let entry = TYPES.iter().position(|(own, ..)| *own == scalar).unwrap_or_default();
            Self { scalar, is_array, entry }
        };
        if let DataType::List(item) = data_type {
            let item = Self::of_values(item.data_type());
            let is_array = !item.is_array && item.scalar != ScalarType::Json;
            return first(if is_array { item.scalar } else { ScalarType::Json }, is_array);
        }
        let name = type_name(data_type);
        let found = TYPES.iter().find(|(_, own, ..)| name.split('(').next() == Some(own));
        first(found.map_or(ScalarType::Json, |(scalar, ..)| *scalar), false)
    }

    pub fn of_oid(oid: u32) -> Option<Self> {
        let entry = TYPES.iter().position(|(.., one, array)| [one.oid(), array.oid()].contains(&oid))?;
        let (scalar, .., array) = &TYPES[entry];
        Some(Self { scalar: *scalar, is_array: array.oid() == oid, entry })
    }

    /// The type of an array's items.
    pub fn item(self) -> Self {
        Self { is_array: false, ..self }
    }

    pub fn oid(self) -> u32 {
        let (.., one, array) = &TYPES[self.entry];
        if self.is_array { array.oid() } else { one.oid() }
    }

    pub fn name(self) -> String {
        format!("{}{}", TYPES[self.entry].2, if self.is_array { "[]" } else { "" })
    }

    pub fn data_type(self) -> DataType {
        let scalar = match self.scalar {
            ScalarType::Text | ScalarType::Json => DataType::Utf8,
            ScalarType::Boolean => DataType::Boolean,
            ScalarType::Smallint | ScalarType::Int => DataType::Int32,
            ScalarType::Bigint | ScalarType::Oid => DataType::Int64,
            ScalarType::Real | ScalarType::Double => DataType::Float64,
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
