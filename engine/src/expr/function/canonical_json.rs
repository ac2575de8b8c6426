//! `canonical_json(text)`: one spelling for all JSON texts of the same value, so that `=` and `GROUP BY` compare values.
//!
//! `{"b": 1.0, "a": "\u0041"}` becomes `{"a":"A","b":1}`. The result is a key of stored state, so it must never change.

use std::borrow::Cow;

use serde_json::Value;

use crate::data::cells::separated;

/// A number that would need more zeros than this is written with an exponent, so that `1e999999999` stays short.
const MAX_ZEROS: i128 = 40;

/// Text that is not JSON, or that nests 128 levels deep, is returned as it is.
pub(crate) fn canonical_json(text: &str) -> Cow<'_, str> {
    let Ok(value) = serde_json::from_str::<Value>(text) else { return Cow::Borrowed(text) };
    let mut canonical = String::with_capacity(text.len());
    write_value(&value, &mut canonical);
    if canonical == text { Cow::Borrowed(text) } else { Cow::Owned(canonical) }
}

fn write_value(value: &Value, out: &mut String) {
    match value {
        Value::Null | Value::Bool(_) | Value::String(_) => out.push_str(&value.to_string()),
        Value::Number(number) => write_number(number.as_str(), out),
        Value::Array(items) => separated(['[', ']'], items, out, write_value),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            separated(['{', '}'], members, out, |(key, member), out| {
                out.push_str(&Value::from(key.as_str()).to_string());
                out.push(':');
                write_value(member, out);
            });
        }
    }
}

/// Works on the digits, so none is lost.
fn write_number(number: &str, out: &mut String) {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = [whole.trim_start_matches('-'), fraction].concat();
    let digits = all_digits.trim_matches('0');
    if digits.is_empty() {
        return out.push('0');
    }
    let Ok(exponent) = exponent.parse::<i64>() else { return out.push_str(number) };
    let trailing_zeros = all_digits.len() - all_digits.trim_end_matches('0').len();
    // The number is `digits` times ten to this power, and its point stands after `point` of those digits.
    let power = i128::from(exponent) + trailing_zeros as i128 - fraction.len() as i128;
    let point = digits.len() as i128 + power;
    if number.starts_with('-') {
        out.push('-');
    }
    if power > MAX_ZEROS || point < -MAX_ZEROS {
        out.push_str(&format!("{digits}e{power}"));
    } else if power >= 0 {
        out.extend([digits, &"0".repeat(power as usize)]);
    } else if point > 0 {
        let (whole, fraction) = digits.split_at(point as usize);
        out.extend([whole, ".", fraction]);
    } else {
        out.extend(["0.", &"0".repeat(point.unsigned_abs() as usize), digits]);
    }
}

#[cfg(test)]
mod tests {
    use super::canonical_json;

    #[test]
    fn equal_values_have_one_spelling() {
        let spellings: [&[&str]; 11] = [
            &["1", "1.0", "1e0", "10E-1", "0.01e+2", " 1 "],
            &["0", "-0", "0.000", "0e99999999999999999999"],
            &["-1200", "-1.2e3", "-1200.00"],
            &["0.0015", "1.5e-3"],
            &["12345678901234567890123.000000000000000000001", "12345678901234567890123000000000000000000001e-21"],
            &["1e999999999", "10e999999998"],
            &["15e-101", "1.5E-100"],
            &[r#""A/é\n""#, r#""\u0041\/\u00e9\u000a""#],
            &[r#"{"a":[{"x":null,"y":true}],"b":2}"#, r#"{ "b": 1, "a": [ {"y": true, "x": null} ], "\u0062": 2.0 }"#],
            &["[2,1]"],
            &["{not json}"],
        ];
        for equal in spellings {
            for text in equal {
                assert_eq!(canonical_json(text), equal[0]);
            }
        }
    }

    #[test]
    fn deep_nesting_is_left_as_it_is() {
        let deep = "[ ".repeat(100_000) + &"]".repeat(100_000);
        assert_eq!(canonical_json(&deep), deep);
    }
}
