//! Debezium's dates, times and intervals. One that a database holds and a column cannot, such as infinity, is valid and
//! reads as the nearest that the column can.

use std::io::Write;

use super::modes::LONGEST_TIME;
use crate::value::moment::{Meaning, Moment, Unit};
use crate::value::scalar::WireScalar;
use crate::value::time::{self, DAY, DAYS, SECOND};

/// What the PostgreSQL connector makes of `infinity` and of `-infinity`: timestamps in three units, and dates, which
/// overflow differently in a snapshot and after it.
const INFINITY: [i64; 3] = [9_223_372_036_825_200, 9_223_372_036_825_200_000, i64::MAX];
const MINUS_INFINITY: [i64; 3] = [-9_223_372_036_832_400, -9_223_372_036_832_400_000, i64::MIN];
const INFINITE_DAYS: [i64; 2] = [-622_191_234, -2_147_472_692];
const MINUS_INFINITE_DAYS: [i64; 2] = [-625_821_272, -2_147_472_691];

fn end(meaning: Meaning, is_last: bool) -> Moment {
    let (count, meaning) = match (meaning, is_last) {
        (Meaning::Time, true) => (DAY - 1, meaning),
        (Meaning::Time, false) => (0, meaning),
        (Meaning::Date, true) => ((DAYS.end - 1) * DAY, meaning),
        (Meaning::Date, false) => (DAYS.start * DAY, meaning),
        (_, true) => (DAYS.end * DAY - 1, Meaning::Instant),
        (_, false) => (DAYS.start * DAY, Meaning::Instant),
    };
    Moment { count, unit: Unit::Micros, meaning }
}

/// The end of a column's range, if the count stands for infinity.
pub(super) fn infinite(count: i64, meaning: Meaning) -> Option<Moment> {
    let (last, first): (&[i64], &[i64]) = match meaning {
        Meaning::Time => return None,
        Meaning::Date => (&INFINITE_DAYS, &MINUS_INFINITE_DAYS),
        Meaning::Instant | Meaning::Local => (&INFINITY, &MINUS_INFINITY),
    };
    (last.contains(&count) || first.contains(&count)).then(|| end(meaning, last.contains(&count)))
}

/// The nearest that is in range, unless no database has such a value.
pub(super) fn nearest(moment: Moment) -> Moment {
    let longest = match (moment.meaning, moment.unit) {
        (Meaning::Date, _) => i32::MAX.into(),
        (Meaning::Time, Unit::Millis) => LONGEST_TIME / 1_000,
        (Meaning::Time, Unit::Micros) => LONGEST_TIME,
        (Meaning::Time, _) => LONGEST_TIME * 1_000,
        _ => i64::MAX,
    };
    let is_kept = moment.micros().is_some() || !(-longest..=longest).contains(&moment.count);
    if is_kept { moment } else { end(moment.meaning, moment.count > 0) }
}

/// `isostring` ends every value in `Z`, also a date, and a timestamp that `is_local`.
pub(super) fn of_text(text: &[u8], meaning: Meaning, is_local: bool) -> WireScalar<'_> {
    let bare = text.strip_suffix(b"Z").unwrap_or(text);
    let has_year =
        |rest: &[u8]| rest.iter().position(|byte| !byte.is_ascii_digit()).is_some_and(|at| at >= 4 && rest[at] == b'-');
    match (meaning, text) {
        (Meaning::Time, _) if bare == b"24:00:00" => WireScalar::Moment(end(meaning, true)),
        (Meaning::Time, _) => WireScalar::Text(text),
        // The overflow gives these two dates the wrong sign.
        (_, b"infinity" | b"-5877611-06-21Z") => WireScalar::Moment(end(meaning, true)),
        (_, b"-infinity" | b"+292269055-12-02Z") => WireScalar::Moment(end(meaning, false)),
        (_, [sign @ (b'+' | b'-'), rest @ ..]) if has_year(rest) => WireScalar::Moment(end(meaning, *sign == b'+')),
        (Meaning::Date, _) if time::date(bare).is_some() => WireScalar::Text(bare),
        _ if is_local => WireScalar::Text(bare),
        _ => WireScalar::Text(text),
    }
}

/// Microseconds as `interval.handling.mode=string` writes them, such as `P0Y0M1DT2H0M0.5S`.
pub(super) fn write_interval(micros: i64, out: &mut Vec<u8>) {
    let minutes = micros / (60 * SECOND);
    let seconds = (micros % (60 * SECOND)) as f64 / SECOND as f64;
    // Writing to a vector cannot fail.
    let _ = write!(out, "P0Y0M{}DT{}H{}M{seconds}S", micros / DAY, minutes / 60 % 24, minutes % 60);
}
