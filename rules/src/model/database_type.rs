//! What a column is in its database, where its field's type does not say how Kafka Connect and Debezium write it.

use std::fmt;

/// It is displayed as SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseType {
    /// A decimal that is too wide for a `decimal` field. With no scale, each value has its own.
    Numeric {
        scale: Option<i16>,
    },
    /// In no zone, with this many digits for parts of a second.
    Timestamp {
        digits: u8,
    },
    Time {
        digits: u8,
    },
    ZonedTimestamp,
    ZonedTime,
    Date,
    Interval,
    Json,
    UnsignedBigint,
    /// A number that stands for a boolean.
    Flag,
}

impl DatabaseType {
    /// None for a type that is written as its field's type says.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let (head, rest) = text.split_once('(').unwrap_or((&text, ")"));
        let (arguments, tail) = rest.split_once(')')?;
        let words: Vec<_> = head.split_whitespace().chain(tail.split_whitespace()).collect();
        let numbers: Vec<i16> =
            arguments.replace('*', "38").split(',').filter_map(|number| number.trim().parse().ok()).collect();
        let digits = |default| numbers.first().and_then(|digits| u8::try_from(*digits).ok()).unwrap_or(default);
        Some(match (&words[..], &numbers[..]) {
            (["numeric" | "decimal" | "dec" | "number", ..], []) => Self::Numeric { scale: None },
            (["numeric" | "decimal" | "dec" | "number", ..], [_]) => Self::Numeric { scale: Some(0) },
            (["numeric" | "decimal" | "dec" | "number", ..], [_, scale]) => Self::Numeric { scale: Some(*scale) },
            (["money"], _) => Self::Numeric { scale: Some(2) },
            (["timestamp"] | ["timestamp", "without", ..], _) => Self::Timestamp { digits: digits(6) },
            (["datetime" | "smalldatetime"], _) => Self::Timestamp { digits: digits(0) },
            (["datetime2"], _) => Self::Timestamp { digits: digits(7) },
            (["time"] | ["time", "without", ..], _) => Self::Time { digits: digits(6) },
            (["interval", ..], _) => Self::Interval,
            (["json" | "jsonb" | "hstore"], _) => Self::Json,
            (["bigint", "unsigned", ..], _) => Self::UnsignedBigint,
            (["tinyint"], [1]) => Self::Flag,
            _ => return None,
        })
    }
}

impl fmt::Display for DatabaseType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numeric { scale: None } => f.write_str("numeric"),
            Self::Numeric { scale: Some(scale) } => write!(f, "numeric(*,{scale})"),
            Self::Timestamp { digits } => write!(f, "timestamp({digits})"),
            Self::Time { digits } => write!(f, "time({digits})"),
            Self::ZonedTimestamp => f.write_str("timestamptz"),
            Self::ZonedTime => f.write_str("timetz"),
            Self::Date => f.write_str("date"),
            Self::Interval => f.write_str("interval"),
            Self::Json => f.write_str("json"),
            Self::UnsignedBigint => f.write_str("bigint unsigned"),
            Self::Flag => f.write_str("tinyint(1)"),
        }
    }
}
