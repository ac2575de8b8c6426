//! The single values of CEL, known or computed by SQL.

use std::cmp::Ordering;
use std::fmt;

use super::error::{Translated, Untranslatable};
use crate::sql::{Sql, sql};

pub(super) const SECOND: i128 = 1_000_000_000;

/// In SQL, bytes are hexadecimal text, and a duration is a decimal number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Kind {
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
}

impl Kind {
    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub(super) fn zero(self) -> Constant {
        match self {
            Self::Bool => Constant::Bool(false),
            Self::Int => Constant::Int(0),
            Self::Uint => Constant::Uint(0),
            Self::Double => Constant::Double(0.0),
            Self::String => Constant::String(String::new()),
            Self::Bytes => Constant::Bytes(Vec::new()),
            Self::Timestamp => Constant::Timestamp(0),
            Self::Duration => Constant::Duration(0),
        }
    }
}

/// Timestamps and durations are in nanoseconds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constant {
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Timestamp(i128),
    Duration(i128),
}

impl Constant {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Uint(_) => Kind::Uint,
            Self::Double(_) => Kind::Double,
            Self::String(_) => Kind::String,
            Self::Bytes(_) => Kind::Bytes,
            Self::Timestamp(_) => Kind::Timestamp,
            Self::Duration(_) => Kind::Duration,
        }
    }

    pub(super) fn whole(&self) -> Option<i128> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::Uint(number) => Some((*number).into()),
            _ => None,
        }
    }

    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.partial_cmp(b),
            (Self::String(a), Self::String(b)) => a.partial_cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.partial_cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) | (Self::Duration(a), Self::Duration(b)) => a.partial_cmp(b),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), b) => a.partial_cmp(&(b.whole()? as f64)),
            (a, Self::Double(b)) => (a.whole()? as f64).partial_cmp(b),
            (a, b) => a.whole()?.partial_cmp(&b.whole()?),
        }
    }

    pub(super) fn sql(&self) -> Translated<Sql> {
        Ok(match self {
            Self::Bool(true) => sql!("TRUE"),
            Self::Bool(false) => sql!("FALSE"),
            Self::Int(number) => Sql::number(number),
            Self::Uint(number) if i64::try_from(*number).is_ok() => Sql::number(number),
            Self::Uint(number) => sql!("CAST({} AS DECIMAL(20, 0))", Sql::text(&number.to_string())),
            Self::Double(number) => sql!("CAST({} AS DOUBLE)", Sql::text(&format!("{:?}", number + 0.0))),
            Self::String(text) => Sql::text(text),
            Self::Bytes(bytes) => Sql::text(&hex(bytes)),
            Self::Timestamp(nanos) if nanos % 1_000 == 0 => sql!("CAST({} AS TIMESTAMP)", Sql::number(nanos / 1_000)),
            Self::Timestamp(_) => return Err(Untranslatable::Feature("a timestamp finer than a microsecond")),
            Self::Duration(nanos) => Sql::number(seconds(*nanos)),
        })
    }
}

/// As a person would write it.
impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Uint(number) => write!(f, "{number}"),
            Self::Double(number) if f64::from(*number as f32) == *number => write!(f, "{}", *number as f32),
            Self::Double(number) => write!(f, "{number}"),
            Self::String(text) => write!(f, "`{text}`"),
            Self::Bytes(bytes) => write!(f, "0x{}", hex(bytes)),
            Self::Duration(nanos) => write!(f, "{}s", seconds(*nanos).trim_end_matches('0').trim_end_matches('.')),
            Self::Timestamp(nanos) => {
                match i64::try_from(nanos / 1_000).ok().and_then(chrono::DateTime::from_timestamp_micros) {
                    Some(time) => f.write_str(&time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)),
                    None => write!(f, "{}s after 1970", nanos / SECOND),
                }
            }
        }
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn seconds(nanos: i128) -> String {
    format!("{}{}.{:09}", if nanos < 0 { "-" } else { "" }, nanos.abs() / SECOND, nanos.abs() % SECOND)
}

/// What it means if some SQL gives NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfNull {
    /// A single value is never NULL. A record, list or map that is NULL is an empty one.
    Never,
    Error,
    /// It is CEL's `null`.
    Null,
}

#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub(super) kind: Kind,
    /// It can be an operand as it is.
    pub(super) sql: Sql,
    pub(super) if_null: IfNull,
}

impl Scalar {
    /// The result of an operation, which is an error if an operand is `null` or an error.
    pub(super) fn of(kind: Kind, sql: Sql, operands: &[&Self]) -> Self {
        let is_safe = operands.iter().all(|operand| operand.if_null == IfNull::Never);
        Self { kind, sql, if_null: if is_safe { IfNull::Never } else { IfNull::Error } }
    }

    /// The result of an operation that can fail by itself.
    pub(super) fn fallible(kind: Kind, sql: Sql) -> Self {
        Self { kind, sql, if_null: IfNull::Error }
    }

    /// The condition, but false where it is an error.
    pub(super) fn or_false(&self) -> Sql {
        if self.if_null == IfNull::Never { self.sql.clone() } else { sql!("({} IS TRUE)", self.sql) }
    }
}
