//! Lengths of time, as people write them.

use std::time::Duration;

use self::DurationFault::{Malformed, TooLong, Varying};
use super::mistake::{Mistake, Place, quoted};
use super::number::scaled;

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;
/// Far past any use, and well inside what can be added to a timestamp.
const LONGEST: Duration = Duration::from_nanos(36_500 * DAY);

/// The nanoseconds of each unit and its spellings, of which the first is the full one.
const UNITS: [(u64, &[&str]); 8] = [
    (7 * DAY, &["week", "weeks", "w", "wk", "wks"]),
    (DAY, &["day", "days", "d"]),
    (3_600 * SECOND, &["hour", "hours", "h", "hr", "hrs"]),
    (60 * SECOND, &["minute", "minutes", "m", "min", "mins"]),
    (SECOND, &["second", "seconds", "s", "sec", "secs"]),
    (1_000_000, &["millisecond", "milliseconds", "ms", "msec", "millis"]),
    (1_000, &["microsecond", "microseconds", "us", "µs", "micros"]),
    (1, &["nanosecond", "nanoseconds", "ns", "nanos"]),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a length of time: {reason}", quoted(.text))]
pub struct DurationError {
    text: String,
    reason: DurationFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum DurationFault {
    #[error("write a number and a unit, as in `500 ms`, `10 minutes`, `1h30m` or `7 days`")]
    Malformed,
    #[error("months and years vary in length, so write it in days")]
    Varying,
    #[error("the longest is 36500 days")]
    TooLong,
}

impl DurationError {
    pub(crate) fn at(&self, place: &Place) -> Mistake {
        Mistake::error(place, format!("{} is not a length of time", quoted(&self.text)))
            .with_hint(self.reason.to_string())
    }
}

/// Reads `500 ms`, `1h30m`, `1.5 hours`, `7 days` or ISO 8601's `PT1H`. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let lower = text.trim().to_lowercase();
    let total = match lower.strip_prefix('p') {
        _ if lower == "0" => Ok(Duration::ZERO),
        Some(iso) => match iso.split_once('t').unwrap_or((iso, "")) {
            (date, _) if date.contains('m') => Err(Varying),
            (date, time) => sum_of_parts(&format!("{date}{time}")),
        },
        None => sum_of_parts(&lower),
    };
    total.map_err(|reason| DurationError { text: text.into(), reason })
}

fn sum_of_parts(mut rest: &str) -> Result<Duration, DurationFault> {
    let mut total = Duration::ZERO;
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or(Malformed)?);
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let billionths = scaled(number, 9).ok_or(Malformed)?.units;
        let Some((nanos, _)) = UNITS.iter().find(|(_, names)| names.contains(&unit)) else {
            return Err(if unit.starts_with("mo") || unit.starts_with('y') { Varying } else { Malformed });
        };
        let nanos = billionths.saturating_mul(i128::from(*nanos)) / i128::from(SECOND);
        total += Duration::from_nanos(u64::try_from(nanos).map_err(|_| TooLong)?);
        if total > LONGEST {
            return Err(TooLong);
        }
        rest = after.trim_start_matches([' ', ',']);
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

/// In words that [`parse_duration`] reads back exactly: `10 minutes`, `1 hour 30 minutes`, `7 days`.
pub fn describe_duration(duration: Duration) -> String {
    let mut rest = duration.as_nanos();
    let mut parts = Vec::new();
    // People count in days rather than weeks.
    for (nanos, names) in &UNITS[1..] {
        let count = rest / u128::from(*nanos);
        rest %= u128::from(*nanos);
        if count > 0 {
            parts.push(format!("{count} {}", names[usize::from(count > 1)]));
        }
    }
    if parts.is_empty() { "0 seconds".into() } else { parts.join(" ") }
}
