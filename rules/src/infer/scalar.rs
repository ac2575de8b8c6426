//! The types of numbers and of text.

use chrono::NaiveTime;
use serde_json::Value;

use super::sample::{Purpose, is_rare};
use super::{names, time};
use crate::{Encoding, Field, FieldType, looks_like_pii};

/// A double holds every whole number below this.
const EXACT_IN_DOUBLE: f64 = 9e15;

/// The digits before and after the point, if the number is written without an exponent.
fn digits(number: &str) -> Option<(usize, usize)> {
    let unsigned = number.strip_prefix('-').unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_plain = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_plain(whole) && is_plain(fraction)).then(|| (whole.len(), fraction.trim_end_matches('0').len()))
}

/// A decimal with room to grow, if no number has more than a few places.
fn decimal(numbers: &[&str]) -> Option<FieldType> {
    let sizes = numbers.iter().map(|number| digits(number)).collect::<Option<Vec<_>>>()?;
    let whole = sizes.iter().map(|(whole, _)| *whole).max()?;
    let places = sizes.iter().map(|(_, places)| *places).max()?;
    let scale = [2, 3, 4, 6].into_iter().find(|scale| usize::from(*scale) >= places)?;
    let precision = [10, 12, 18, 38].into_iter().find(|precision| usize::from(precision - scale) >= whole + 4)?;
    Some(FieldType::Decimal { precision, scale })
}

fn all_but_rare<T>(values: &[T], passes: impl Fn(&T) -> bool) -> bool {
    values.iter().filter(|value| !passes(value)).nth(values.len() / super::sample::RARE).is_none()
}

/// Whether most of the numbers in these values are card numbers. Some of any long ids pass for one by chance.
pub(super) fn are_card_numbers(values: &[&Value]) -> bool {
    let mut pending = values.to_vec();
    let mut numbers = Vec::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values()),
            // A zero often stands for no card.
            _ => numbers.extend(value.as_f64().filter(|number| *number != 0.0)),
        }
    }
    let is_card = |number: &&f64| **number > 0.0 && number.fract() == 0.0 && looks_like_pii(&number.to_string());
    numbers.iter().filter(is_card).count() * 2 > numbers.len()
}

pub(super) fn type_number(field: &mut Field, values: &[&Value], purpose: Purpose) {
    let texts: Vec<_> = values.iter().filter_map(|value| Some(value.as_number()?.as_str())).collect();
    let numbers: Vec<f64> = texts.iter().filter_map(|text| text.parse().ok()).collect();
    // The years 2000 to 2100 lie apart in each unit.
    let is_unit = |per_second: f64| numbers.iter().all(|number| (9.4e8..4.1e9).contains(&(number / per_second)));
    let unit = time::EPOCH_UNITS.into_iter().find(|(_, per_second)| is_unit(*per_second));
    if let Some((encoding, _)) =
        unit.filter(|_| names::rank_as_time(&field.name).is_some() && !names::is_id(&field.name))
    {
        field.kind = FieldType::Timestamp;
        field.encoding = encoding;
        return;
    }
    let is_whole = texts.iter().all(|text| text.parse::<i128>().is_ok() && text.len() <= 30);
    let largest = numbers.iter().fold(0.0, |largest, number| number.abs().max(largest));
    field.kind = match purpose {
        // A random id may also be unsigned, and so past a `bigint`.
        _ if is_whole && largest > EXACT_IN_DOUBLE => FieldType::Decimal { precision: 38, scale: 0 },
        _ if is_whole && names::is_id(&field.name) => FieldType::Bigint,
        Purpose::Watch => FieldType::Double,
        Purpose::Review if is_whole && largest > 1e6 => FieldType::Bigint,
        Purpose::Review if is_whole => FieldType::Int,
        Purpose::Review => {
            // A measurement with many places may come with more.
            let is_exact =
                |kind: &FieldType| matches!(kind, FieldType::Decimal { scale: 2, .. }) || names::is_money(&field.name);
            decimal(&texts).filter(is_exact).unwrap_or(FieldType::Double)
        }
    };
}

pub(super) fn type_text(field: &mut Field, values: &[&Value], purpose: Purpose) {
    let texts: Vec<_> = values.iter().filter_map(|value| value.as_str()).collect();
    let is_amount = || {
        let is_code = names::is_id(&field.name) || names::is_version(&field.name);
        purpose == Purpose::Review
            && !is_code
            && is_rare(texts.iter().filter(|it| !it.contains('.')).count(), texts.len())
    };
    if all_but_rare(&texts, |text| time::instant(text).is_some()) {
        field.kind = FieldType::Timestamp;
    } else if all_but_rare(&texts, |text| time::date(text).is_some()) {
        field.kind = FieldType::Date;
    } else if all_but_rare(&texts, |text| text.len() >= 8 && text.parse::<NaiveTime>().is_ok()) {
        field.kind = FieldType::Time;
    } else if is_amount()
        && let Some(kind) = decimal(&texts)
    {
        field.kind = kind;
        field.encoding = Encoding::String;
    } else {
        field.kind = FieldType::String;
    }
}
