//! Instants, which are microseconds in memory and RFC 3339 in JSON.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stipule_decode::Micros;

pub const SECOND: Micros = 1_000_000;

/// The first and last instants that RFC 3339 can spell.
const EARLIEST: Micros = -62_167_219_200 * SECOND;
const LATEST: Micros = 253_402_300_799 * SECOND;

pub fn micros(time: Duration) -> Micros {
    Micros::try_from(time.as_micros()).unwrap_or(Micros::MAX)
}

pub fn has_passed(time: Duration, since: Micros, now: Micros) -> bool {
    now.saturating_sub(since).max(0) >= micros(time)
}

fn instant(at: Micros) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(at.clamp(EARLIEST, LATEST)).unwrap_or_default()
}

pub fn rfc3339(at: Micros) -> String {
    instant(at).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

pub fn for_people(at: Micros) -> String {
    instant(at).format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// In its two largest units: `45s`, `5m`, `2h 10m`.
pub fn span(length: Micros) -> String {
    let seconds = length.max(0) / SECOND;
    let parts = [(seconds / 86_400, 'd'), (seconds / 3_600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let shown: Vec<_> = shown.map(|(count, unit)| format!("{count}{unit}")).collect();
    if shown.is_empty() { "0s".to_owned() } else { shown.join(" ") }
}

fn parse<E: Error>(text: &str) -> Result<Micros, E> {
    let at = DateTime::parse_from_rfc3339(text).map_err(|_| E::custom("expected a time such as 2026-03-01T10:00:00Z"));
    at.map(|at| at.timestamp_micros())
}

pub fn serialize<S: Serializer>(at: &Micros, to: S) -> Result<S::Ok, S::Error> {
    rfc3339(*at).serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Micros, D::Error> {
    parse(&String::deserialize(from)?)
}

pub mod optional {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use stipule_decode::Micros;

    use crate::time::{parse, rfc3339};

    pub fn serialize<S: Serializer>(at: &Option<Micros>, to: S) -> Result<S::Ok, S::Error> {
        at.map(rfc3339).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Micros>, D::Error> {
        Option::<String>::deserialize(from)?.map(|text| parse(&text)).transpose()
    }
}

pub fn seconds(length: Micros) -> f64 {
    length as f64 / SECOND as f64
}
