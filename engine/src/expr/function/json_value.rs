//! `json_text`, `json_number` and `json_compare`: the value in a `json` field, for SQL that computes on it.
//!
//! Text that is not JSON counts as a string, as a cell of a CSV file does. No error quotes a value.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::DataType::{self, Int32, Utf8};
use chrono::{DateTime, Utc};
use datafusion::common::{Result, exec_datafusion_err};
use serde::de::IgnoredAny;

use super::{Function, canonical_json, strict_cast};

/// It holds any 64-bit integer, and leaves room for the product of two values.
const NUMBER: DataType = DataType::Decimal128(38, 9);
const MICROS_PER_DAY: f64 = 86_400e6;

pub(super) fn functions() -> [Function; 3] {
    let text = Function::new("json_text", &[Utf8], Utf8, |arguments, _| {
        let texts = arguments[0].as_string::<i32>().iter().map(|json| json.map(unquoted));
        Ok(Arc::new(texts.collect::<StringArray>()))
    });
    let number = Function::new("json_number", &[Utf8], NUMBER, |arguments, _| numbers(arguments[0].as_string()));
    let compare = Function::new("json_compare", &[Utf8, Utf8], Int32, |arguments, _| {
        let pairs = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
        let orders = pairs.map(|(left, right)| left.zip(right).map(|(left, right)| sign(left, right)).transpose());
        Ok(Arc::new(orders.collect::<Result<Int32Array>>()?))
    });
    [text, number, compare]
}

/// A string without its quotes and escapes, and any other value as it is written.
fn unquoted(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !inner.contains('\\') => inner.into(),
        Some(_) => serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned),
        None => json.into(),
    }
}

fn is_string(json: &str) -> bool {
    json.starts_with('"') || serde_json::from_str::<IgnoredAny>(json).is_err()
}

fn instant(text: &str) -> Option<DateTime<Utc>> {
    let starts_as_date = text.as_bytes().get(4) == Some(&b'-');
    starts_as_date.then(|| string_to_datetime(&Utc, text).ok()).flatten()
}

/// Databases that have no booleans store them as 1 and 0.
fn digits(text: &str) -> &str {
    match text {
        _ if text.eq_ignore_ascii_case("true") => "1",
        _ if text.eq_ignore_ascii_case("false") => "0",
        _ => text.trim(),
    }
}

/// A date or a timestamp counts days, so that the difference of two dates is what databases give.
fn numbers(values: &StringArray) -> Result<ArrayRef> {
    let written = |json| {
        let text = unquoted(json);
        match instant(&text) {
            Some(instant) => format!("{:.9}", instant.timestamp_micros() as f64 / MICROS_PER_DAY),
            None => digits(&text).to_owned(),
        }
    };
    let texts: StringArray = values.iter().map(|json| json.map(written)).collect();
    strict_cast(&texts, &NUMBER).map_err(|_| exec_datafusion_err!("a value is not a number below 1e29"))
}

fn sign(left: &str, right: &str) -> Result<i32> {
    let order = order(left, right).ok_or_else(|| exec_datafusion_err!("values of these kinds cannot be compared"))?;
    Ok(order as i32)
}

fn order(left: &str, right: &str) -> Option<Ordering> {
    let left_text = unquoted(left);
    let right_text = unquoted(right);
    if is_string(left) && is_string(right) {
        return Some(match instant(&left_text).zip(instant(&right_text)) {
            Some((left, right)) => left.cmp(&right),
            None => left_text.cmp(&right_text),
        });
    }
    if left.starts_with(['[', '{']) && right.starts_with(['[', '{']) {
        return Some(canonical_json(left).cmp(&canonical_json(right)));
    }
    let left = digits(&left_text);
    let right = digits(&right_text);
    match (left.parse::<i128>(), right.parse::<i128>()) {
        (Ok(left), Ok(right)) => Some(left.cmp(&right)),
        _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
    }
}
