//! The values in constraints, checked against their field's type and written in one way.

use std::cmp::Ordering;

use chrono::{DateTime, NaiveDateTime, NaiveTime, SecondsFormat, TimeZone, Utc};

use super::expect::{parse_date, parse_flag};
use crate::model::number::{json_number, scaled, unscaled};
use crate::{Bound, Field, FieldType};

/// The text as a value of the field's type, if it is one.
pub(crate) fn normalise(field: &Field, text: &str) -> Option<String> {
    if let Some((scale, least, most)) = exact_range(&field.kind) {
        let number = scaled(text, scale).filter(|number| number.exact && (least..=most).contains(&number.units))?;
        return Some(unscaled(number.units, scale));
    }
    match field.kind {
        FieldType::String => Some(text.into()),
        FieldType::Boolean => parse_flag(text).map(|flag| flag.to_string()),
        FieldType::Double => {
            json_number(&text.trim().replace('_', "")).filter(|number| number.as_f64().is_some()).map(|n| n.to_string())
        }
        FieldType::Timestamp => Some(parse_timestamp(field, text)?.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        FieldType::Date => parse_date(text).map(|date| date.to_string()),
        FieldType::Time => parse_time(text).map(|time| time.to_string()),
        _ => None,
    }
}

/// An end of a range that admits the same values of the field's type as `text` does, and is itself of that type:
/// at least 0.5 is at least 1 for an integer, and at most 1000 is at most 999.99 for a `decimal(5,2)`.
pub(crate) fn bound(field: &Field, text: &str, is_lower: bool, exclusive: bool) -> Option<Bound> {
    let Some((scale, least, most)) = exact_range(&field.kind) else {
        return Some(Bound { value: normalise(field, text)?, exclusive });
    };
    let number = scaled(text, scale)?;
    let units = number.units.saturating_add(i128::from(is_lower && !number.exact));
    if if is_lower { units > most } else { units < least } {
        return None;
    }
    let held = units.clamp(least, most);
    Some(Bound { value: unscaled(held, scale), exclusive: exclusive && number.exact && held == units })
}

/// The order of two normalised values of a type that has one.
pub(crate) fn compare(kind: &FieldType, a: &str, b: &str) -> Option<Ordering> {
    if let Some((scale, ..)) = exact_range(kind) {
        return Some(scaled(a, scale)?.units.cmp(&scaled(b, scale)?.units));
    }
    match kind {
        FieldType::Double => a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?),
        FieldType::Timestamp => Some(a.parse::<DateTime<Utc>>().ok()?.cmp(&b.parse().ok()?)),
        FieldType::Date | FieldType::Time => Some(a.cmp(b)),
        _ => None,
    }
}

/// What a value of the type looks like.
pub(crate) fn example(kind: &FieldType) -> String {
    match (kind, exact_range(kind)) {
        (_, Some((scale, least, most))) => {
            let places = if scale == 0 { "no".into() } else { format!("up to {scale}") };
            format!(
                "`{kind}` holds {} to {}, with {places} decimal places",
                unscaled(least, scale),
                unscaled(most, scale)
            )
        }
        (FieldType::Boolean, _) => "write `true` or `false`".into(),
        (FieldType::Double, _) => "write a number, as in `0.5`".into(),
        (FieldType::Timestamp, _) => "write it as in `2026-03-01T10:00:00Z`".into(),
        (FieldType::Date, _) => "write it as in `2026-03-01`".into(),
        (FieldType::Time, _) => "write it as in `08:30:00`".into(),
        _ => "write a single value".into(),
    }
}

/// The scale of an integer or decimal type, and its least and greatest value in units of that scale.
fn exact_range(kind: &FieldType) -> Option<(u8, i128, i128)> {
    match *kind {
        FieldType::Int => Some((0, i32::MIN.into(), i32::MAX.into())),
        FieldType::Bigint => Some((0, i64::MIN.into(), i64::MAX.into())),
        FieldType::Decimal { precision, scale } => {
            let most = 10_i128.saturating_pow(precision.into()) - 1;
            Some((scale, -most, most))
        }
        _ => None,
    }
}

/// `HH:MM`, with or without seconds.
pub(crate) fn parse_time(text: &str) -> Option<NaiveTime> {
    ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|format| NaiveTime::parse_from_str(text.trim(), format).ok())
}

/// A date alone stands for its midnight, and a time with no offset is in the field's zone.
fn parse_timestamp(field: &Field, text: &str) -> Option<DateTime<Utc>> {
    let text = text.trim();
    if let Ok(instant) = text.parse::<DateTime<Utc>>() {
        return Some(instant);
    }
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
    let local = NaiveDateTime::new(parse_date(date)?, parse_time(time)?);
    Some(field.timezone.unwrap_or(chrono_tz::UTC).from_local_datetime(&local).earliest()?.to_utc())
}
