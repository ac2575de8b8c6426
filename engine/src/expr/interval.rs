//! Lengths of time in expressions.

use datafusion::common::ScalarValue;
use stipule_decode::Micros;
use stipule_decode::value::time::DAY;

/// The length of an interval that has no months.
pub(crate) fn fixed_length(value: &ScalarValue) -> Option<Micros> {
    match value {
        ScalarValue::IntervalMonthDayNano(Some(interval)) if interval.months == 0 => {
            (Micros::from(interval.days).checked_mul(DAY)?).checked_add(interval.nanoseconds / 1_000)
        }
        ScalarValue::IntervalDayTime(Some(interval)) => {
            Micros::from(interval.days).checked_mul(DAY)?.checked_add(Micros::from(interval.milliseconds) * 1_000)
        }
        ScalarValue::DurationMicrosecond(length) => *length,
        ScalarValue::DurationNanosecond(length) => length.map(|length| length / 1_000),
        _ => None,
    }
}

pub(crate) fn interval(length: Micros) -> String {
    let units = [("day", DAY), ("hour", 3_600_000_000), ("minute", 60_000_000), ("second", 1_000_000)];
    let (unit, size) = units.into_iter().find(|(_, size)| length % size == 0).unwrap_or(("microsecond", 1));
    format!("INTERVAL '{} {unit}{}'", length / size, if length == size { "" } else { "s" })
}
