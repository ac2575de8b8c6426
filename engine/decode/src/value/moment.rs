//! Timestamps, dates and times of day in the formats that have types for them.

use std::fmt;

use chrono::DateTime;

use super::time::{DAY, DAYS, Micros};

/// The coarsest is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Days,
    Millis,
    Micros,
    Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Instant,
    /// A date and a time in no zone.
    Local,
    Date,
    Time,
}

/// A time of a format that has types for them: a count since 1970 or midnight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub count: i64,
    pub unit: Unit,
    pub meaning: Meaning,
}

/// What a logical type of Avro, Kafka Connect or Debezium counts.
pub(crate) fn named(name: &str) -> Option<(Unit, Meaning)> {
    let name = name.trim_start_matches("org.apache.kafka.connect.data.");
    Some(match name {
        "date" | "Date" | "io.debezium.time.Date" => (Unit::Days, Meaning::Date),
        "time-millis" | "Time" | "io.debezium.time.Time" => (Unit::Millis, Meaning::Time),
        "time-micros" | "io.debezium.time.MicroTime" => (Unit::Micros, Meaning::Time),
        "io.debezium.time.NanoTime" => (Unit::Nanos, Meaning::Time),
        "timestamp-millis" | "Timestamp" => (Unit::Millis, Meaning::Instant),
        "timestamp-micros" => (Unit::Micros, Meaning::Instant),
        "timestamp-nanos" => (Unit::Nanos, Meaning::Instant),
        "local-timestamp-millis" | "io.debezium.time.Timestamp" => (Unit::Millis, Meaning::Local),
        "local-timestamp-micros" | "io.debezium.time.MicroTimestamp" => (Unit::Micros, Meaning::Local),
        "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp" => (Unit::Nanos, Meaning::Local),
        _ => return None,
    })
}

#[inline]
pub(crate) fn in_range(micros: &Micros) -> bool {
    (DAYS.start * DAY..DAYS.end * DAY).contains(micros)
}

impl Moment {
    #[inline(always)]
    pub fn micros(self) -> Option<Micros> {
        let micros = match self.unit {
            Unit::Days => self.count.checked_mul(DAY)?,
            Unit::Millis => self.count.checked_mul(1_000)?,
            Unit::Micros => self.count,
            Unit::Nanos => self.count.div_euclid(1_000),
        };
        Some(micros).filter(if self.meaning == Meaning::Time {
            |micros: &Micros| (0..DAY).contains(micros)
        } else {
            in_range
        })
    }

    #[inline]
    pub fn instant(self) -> Option<Micros> {
        if self.meaning == Meaning::Instant { self.micros() } else { None }
    }
}

/// As JSON: a string in ISO 8601, or the count if it is out of range.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(time) = self.micros().and_then(DateTime::from_timestamp_micros) else {
            return write!(f, "{}", self.count);
        };
        match self.meaning {
            Meaning::Instant => write!(f, "\"{time:?}\""),
            Meaning::Local => write!(f, "\"{:?}\"", time.naive_utc()),
            Meaning::Date => write!(f, "\"{}\"", time.date_naive()),
            Meaning::Time => write!(f, "\"{}\"", time.time()),
        }
    }
}
