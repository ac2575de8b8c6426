//! Which values are timestamps, dates and times of day.

use super::layout::LayoutNode;
use super::misfit::Misfit;
use crate::value::moment::{Meaning, Moment, in_range};
use crate::value::number::Exact;
use crate::value::scalar::WireScalar;
use crate::value::time::{self, DAY, Written};
use crate::{Micros, ValueEncoding};

const OUTSIDE_DAY: &str = "not within a day";

fn checked(moment: Moment) -> Result<Micros, Misfit> {
    let outside = if moment.meaning == Meaning::Time { OUTSIDE_DAY } else { "outside the years 0 to 9999" };
    moment.micros().ok_or(Misfit::Is(outside))
}

/// A plain number as a count of the encoding's unit, in microseconds. `None` if the encoding has no unit.
fn counted(value: WireScalar, encoding: &ValueEncoding) -> Option<Result<Micros, Misfit>> {
    let (scale, unit) = match encoding {
        ValueEncoding::EpochDays => (0, DAY),
        ValueEncoding::EpochSeconds => (6, 1),
        ValueEncoding::EpochMillis => (3, 1),
        ValueEncoding::EpochMicros => (0, 1),
        ValueEncoding::EpochNanos => (-3, 1),
        _ => return None,
    };
    let is_iso =
        |text| time::timestamp(text).is_some() || time::date(text).is_some() || time::time_of_day(text).is_some();
    let count = match value {
        WireScalar::Integer(count) => Some(Exact::from(count)),
        WireScalar::Text(text) if is_iso(text) => return Some(Err(Misfit::NeedsNoEncoding)),
        _ => value.digits().and_then(|digits| Exact::parse(&digits)),
    };
    Some(count.ok_or(Misfit::Kind).and_then(|count| {
        if unit == DAY && count.fraction > 0 {
            return Err(Misfit::Is("a number with a fraction"));
        }
        let micros = count.floor(scale).and_then(|count| i64::try_from(count).ok()?.checked_mul(unit));
        micros.filter(in_range).ok_or(Misfit::Is("outside the years 0 to 9999; it may fit with a finer `encoding`"))
    }))
}

/// Text in the column's own format. `None` if the column has none.
fn formatted(value: WireScalar, node: &LayoutNode, encoding: &ValueEncoding) -> Option<Result<Written, Misfit>> {
    matches!(encoding, ValueEncoding::Formatted(_)).then(|| match value {
        WireScalar::Text(text) => time::formatted(text, &node.format).ok_or(Misfit::Is("a string that is not")),
        _ => Err(Misfit::Kind),
    })
}

pub(crate) fn timestamp(value: WireScalar, node: &LayoutNode, encoding: &ValueEncoding) -> Result<Micros, Misfit> {
    const DATE_ALONE: Misfit = Misfit::Is("a date alone; it would fit the type date");
    if *encoding == ValueEncoding::DateOrTimestamp
        && let Ok(days) = date(value, node, encoding)
    {
        return Ok(Micros::from(days) * DAY);
    }
    let written = if let WireScalar::Moment(counted) = value {
        match counted.meaning {
            Meaning::Instant => return checked(counted),
            Meaning::Local => Written { local: checked(counted)?, offset: None },
            Meaning::Date => return Err(DATE_ALONE),
            Meaning::Time => return Err(Misfit::Is("a time of day")),
        }
    } else if let Some(counted) = counted(value, encoding) {
        return counted;
    } else if let Some(written) = formatted(value, node, encoding) {
        written?
    } else if let WireScalar::Text(text) = value {
        let other = || {
            if time::date(text).is_some() {
                DATE_ALONE
            } else {
                Misfit::Is("a string that is no date and time in ISO 8601")
            }
        };
        time::timestamp(text).ok_or_else(other)?
    } else {
        // The size of the number only picks the hint.
        let number = value.digits().and_then(|digits| Exact::parse(&digits)).ok_or(Misfit::Kind)?;
        return Err(Misfit::NeedsEncoding(match number.whole {
            ..=11 => "epoch_seconds",
            12..=14 => "epoch_millis",
            15..=17 => "epoch_micros",
            _ => "epoch_nanos",
        }));
    };
    written.instant(node.column.timezone).ok_or(Misfit::Is("a time that the clocks of its `timezone` skip"))
}

pub(crate) fn date(value: WireScalar, node: &LayoutNode, encoding: &ValueEncoding) -> Result<i32, Misfit> {
    const WITH_TIME: Misfit = Misfit::Is("a date and a time; it would fit the wider type timestamp");
    let micros = match value {
        WireScalar::Moment(counted) if counted.meaning == Meaning::Date => checked(counted)?,
        WireScalar::Moment(counted) if counted.meaning == Meaning::Time => return Err(Misfit::Is("a time of day")),
        WireScalar::Moment(_) => return Err(WITH_TIME),
        _ if let Some(counted) = counted(value, encoding) => {
            Some(counted?).filter(|micros| micros % DAY == 0).ok_or(WITH_TIME)?
        }
        _ if let Some(written) = formatted(value, node, encoding) => written?.local,
        WireScalar::Text(text) if let Some(days) = time::date(text) => return Ok(days),
        WireScalar::Text(text) if time::timestamp(text).is_some() => return Err(WITH_TIME),
        WireScalar::Text(_) => return Err(Misfit::Is("a string that is no date of the form YYYY-MM-DD")),
        _ => return Err(value.digits().map_or(Misfit::Kind, |_| Misfit::NeedsEncoding("epoch_days"))),
    };
    Ok(micros.div_euclid(DAY) as i32)
}

pub(crate) fn time(value: WireScalar, node: &LayoutNode, encoding: &ValueEncoding) -> Result<Micros, Misfit> {
    match value {
        WireScalar::Moment(counted) if counted.meaning == Meaning::Time => checked(counted),
        WireScalar::Moment(_) => Err(Misfit::Is("a date or a timestamp")),
        _ if let Some(counted) = counted(value, encoding) => {
            Some(counted?).filter(|micros| (0..DAY).contains(micros)).ok_or(Misfit::Is(OUTSIDE_DAY))
        }
        _ if let Some(written) = formatted(value, node, encoding) => {
            written.map(|written| (written.local - written.offset.unwrap_or(0)).rem_euclid(DAY))
        }
        WireScalar::Text(text) => {
            time::time_of_day(text).ok_or(Misfit::Is("a string that is no time of the form HH:MM:SS"))
        }
        _ if value.digits().is_some() => {
            Err(Misfit::Is("a number; it may fit with an `encoding` such as epoch_millis"))
        }
        _ => Err(Misfit::Kind),
    }
}
