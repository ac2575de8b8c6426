//! The times in a sample: which field is the event time, and in which zone the producer lives.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use chrono_tz::{America, Asia, Australia, Europe, Pacific, Tz};
use serde_json::Value;

use super::names;
use super::sample::{Sample, is_rare};
use crate::{Contract, Encoding, Field, FieldType};

const SECOND: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;
/// A time follows the arrival if nine in ten messages are this close to their Kafka timestamp.
const LONGEST_DELAY: u64 = 900 * SECOND.unsigned_abs();

/// Each way to count time, with its units in a second.
pub(super) const EPOCH_UNITS: [(Encoding, f64); 4] = [
    (Encoding::EpochSeconds, 1.0),
    (Encoding::EpochMillis, 1e3),
    (Encoding::EpochMicros, 1e6),
    (Encoding::EpochNanos, 1e9),
];

/// Of the zones that have the same offsets, these are named first.
const POPULOUS_ZONES: [Tz; 16] = [
    America::New_York,
    America::Chicago,
    America::Denver,
    America::Los_Angeles,
    America::Sao_Paulo,
    Europe::Berlin,
    Europe::London,
    Europe::Athens,
    Europe::Moscow,
    Asia::Dubai,
    Asia::Kolkata,
    Asia::Jakarta,
    Asia::Shanghai,
    Asia::Tokyo,
    Australia::Sydney,
    Pacific::Auckland,
];

#[derive(Default)]
pub(super) struct EventTime {
    pub path: Option<String>,
    /// Some field's times go forward from message to message, whether or not they follow the arrival.
    pub advances: bool,
    /// When each row arrived, in order, as far as that is known.
    pub arrivals: Vec<i64>,
}

pub(super) fn instant(text: &str) -> Option<i64> {
    let text = text.replacen(' ', "T", 1);
    let local =
        || NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f").map(|time| time.and_utc().timestamp_micros());
    DateTime::parse_from_rfc3339(&text).map(|time| time.timestamp_micros()).or_else(|_| local()).ok()
}

pub(super) fn date(text: &str) -> Option<NaiveDate> {
    text.parse().ok().filter(|_| text.len() == "2000-01-01".len())
}

fn micros(value: &Value, field: &Field) -> Option<i64> {
    if let Some(text) = value.as_str() {
        return instant(text).or_else(|| Some(date(text)?.and_time(NaiveTime::MIN).and_utc().timestamp_micros()));
    }
    let (_, per_second) = EPOCH_UNITS.iter().find(|(encoding, _)| *encoding == field.encoding)?;
    Some((value.as_f64()? / per_second * 1e6) as i64)
}

/// The fields that hold one timestamp or date for each message, each with its path and its value in every row.
fn time_fields<'c, 'v>(contract: &'c Contract, rows: &[&'v Value]) -> Vec<(String, &'c Field, Vec<&'v Value>)> {
    let mut found = Vec::new();
    for (path, field) in contract.all_fields() {
        let along = contract.fields_along(&path).unwrap_or_default();
        let is_plain = !along.is_empty() && along.iter().all(|field| !field.name.is_empty() && !field.pii);
        if is_plain && matches!(field.kind, FieldType::Timestamp | FieldType::Date) {
            let value = |row: &&'v Value| along.iter().fold(*row, |value, field| &value[&field.name]);
            found.push((path, field, rows.iter().map(value).collect()));
        }
    }
    found
}

/// Whether times go forward on the whole. Each is compared with one a twentieth of the sample later, so that a little
/// disorder does not count.
fn advances(times: &[i64]) -> bool {
    let pairs = || times.iter().zip(&times[(times.len() / 20).max(1).min(times.len())..]);
    let forward = pairs().filter(|(earlier, later)| earlier < later).count();
    let back = pairs().filter(|(earlier, later)| earlier > later).count();
    forward > back * 9 && forward * 4 >= pairs().count()
}

/// The time that follows the Kafka timestamp, or in a file the order of the messages.
pub(super) fn event_time(sample: &Sample, contract: &Contract) -> EventTime {
    let rows = sample.rows();
    let sent: Vec<_> = sample.messages.iter().filter(|it| it.row().is_some()).map(|it| it.at).collect();
    let is_of_file = sample.is_of_file();
    let mut found = EventTime { arrivals: sent.iter().flatten().copied().collect(), ..EventTime::default() };
    let mut fields = time_fields(contract, &rows);
    fields.sort_by_key(|(_, field, _)| {
        (field.kind == FieldType::Date, names::rank_as_time(&field.name).unwrap_or(usize::MAX))
    });
    for (path, field, values) in fields {
        let times: Vec<_> = values.iter().map(|value| micros(value, field)).collect();
        let known: Vec<_> = times.iter().flatten().copied().collect();
        if !is_rare(times.len() - known.len(), times.len()) {
            continue;
        }
        let is_advancing = advances(&known);
        found.advances |= is_advancing;
        let delays = times.iter().zip(&sent).filter_map(|(time, at)| Some(time.as_ref()?.abs_diff((*at)?)));
        let is_punctual = delays.filter(|delay| *delay <= LONGEST_DELAY).count() * 10 >= times.len() * 9;
        if found.path.is_none() && if is_of_file { is_advancing } else { is_punctual } {
            found.path = Some(path);
            if is_of_file {
                found.arrivals = known;
            }
        }
    }
    found.arrivals.sort_unstable();
    found
}

/// A zone that has each offset in the timestamps at its time. `Z` says nothing, since producers everywhere write it.
pub(super) fn zone(sample: &Sample, contract: &Contract) -> Option<Tz> {
    let fields = time_fields(contract, &sample.rows());
    let texts = fields.iter().flat_map(|(.., values)| values).filter_map(|value| value.as_str());
    let times = texts.filter(|text| !text.ends_with(['Z', 'z'])).filter_map(|it| DateTime::parse_from_rfc3339(it).ok());
    // Clocks change at whole quarters of an hour.
    let offsets: BTreeSet<_> =
        times.map(|time| (time.timestamp().div_euclid(900) * 900, time.offset().local_minus_utc())).collect();
    if offsets.iter().all(|(_, offset)| *offset == 0) {
        return None;
    }
    let has = |zone: &Tz, (second, offset): (i64, i32)| {
        zone.timestamp_opt(second, 0).single().is_some_and(|time| time.offset().fix().local_minus_utc() == offset)
    };
    let mut zones = POPULOUS_ZONES.into_iter().chain(chrono_tz::TZ_VARIANTS);
    zones.find(|zone| offsets.iter().all(|offset| has(zone, *offset)))
}
