//! Parameters as clients send them, in text or in binary.

use bytes::Buf;
use fallible_iterator::FallibleIterator;
use pgwire::api::Type as Postgres;
use postgres_protocol::types as codec;
use serde_json::Value;
use stipule_engine::Parameter;

use super::encode::{clock, moment};
use super::types::{DAY_MICROS, EPOCH_DAYS, EPOCH_MICROS, ScalarType, Type};

/// Gives nothing if the bytes are no value of the type.
pub fn parameter(bytes: Option<&[u8]>, oid: u32, is_binary: bool) -> Option<Parameter> {
    let own = Type::of_oid(oid)?;
    let value = match (bytes, own.is_array, is_binary) {
        (None, ..) => Value::Null,
        (Some(bytes), false, true) => binary(bytes, oid)?,
        (Some(bytes), true, true) => binary_array(bytes)?,
        (Some(bytes), false, false) => text(str::from_utf8(bytes).ok()?, own.scalar)?,
        (Some(bytes), true, false) => text_array(str::from_utf8(bytes).ok()?, own.scalar)?,
    };
    Some(Parameter::new(value, Some(&own.data_type())))
}

fn text(text: &str, scalar: ScalarType) -> Option<Value> {
    Some(match scalar {
        ScalarType::Smallint | ScalarType::Int | ScalarType::Bigint | ScalarType::Oid => {
            text.trim().parse::<i64>().ok()?.into()
        }
        ScalarType::Decimal => {
            let (sign, digits) = text.trim().strip_prefix('-').map_or(("", text.trim()), |digits| ("-", digits));
            let digits = digits.trim_start_matches('+').trim_start_matches('0');
            let zero = if digits.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "0" };
            Value::Number(
                format!("{sign}{zero}{digits}").trim_end_matches('.').parse().ok().filter(|_| !text.is_empty())?,
            )
        }
        // JDBC sends a date or a time with an offset, which PostgreSQL ignores.
        ScalarType::Date => text.trim().split(' ').next()?.into(),
        ScalarType::Time => text.trim().split(['+', '-']).next()?.into(),
        ScalarType::Interval => interval(text).into(),
        ScalarType::Bytes => text.strip_prefix("\\x").map_or_else(|| hex::encode(text), str::to_owned).into(),
        _ => text.into(),
    })
}

/// The engine takes `2 days 3 hours`, and not `2 days 03:00:00`.
fn interval(text: &str) -> String {
    let spelled = |part: &str| {
        let sign = if part.starts_with('-') { "-" } else { "" };
        let counts = part.trim_start_matches(['+', '-']).split(':').zip(["hours", "minutes", "seconds"]);
        counts.map(|(count, unit)| format!("{sign}{count} {unit}")).collect::<Vec<_>>().join(" ")
    };
    let parts = text.split_whitespace().map(|part| if part.contains(':') { spelled(part) } else { part.into() });
    parts.collect::<Vec<_>>().join(" ")
}

/// `{a,"b, c",NULL}`.
fn text_array(array: &str, scalar: ScalarType) -> Option<Value> {
    let mut rest = array.trim().strip_prefix('{')?.strip_suffix('}')?.trim().chars();
    let mut items = Vec::new();
    let mut more = !rest.as_str().is_empty();
    while std::mem::take(&mut more) {
        let mut item = String::new();
        let mut is_open = false;
        let mut is_quoted = false;
        while !more && let Some(c) = rest.next() {
            match c {
                '\\' => item.push(rest.next()?),
                '"' => {
                    is_open = !is_open;
                    is_quoted = true;
                }
                _ if is_open => item.push(c),
                ',' => more = true,
                '{' | '}' => return None,
                _ if c.is_whitespace() && (is_quoted || item.is_empty()) => {}
                _ => item.push(c),
            }
        }
        let item = if is_quoted { &item } else { item.trim_end() };
        items.push(if !is_quoted && item.eq_ignore_ascii_case("null") { Value::Null } else { text(item, scalar)? });
    }
    Some(items.into())
}

fn binary(mut bytes: &[u8], oid: u32) -> Option<Value> {
    let scalar = Type::of_oid(oid).filter(|own| !own.is_array)?.scalar;
    let value = match (scalar, bytes.len()) {
        (ScalarType::Text, 16) if oid == Postgres::UUID.oid() => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|at| hex::encode(&bytes[at])).join("-")
        }
        (ScalarType::Text, 1..) if oid == Postgres::JSONB.oid() => codec::text_from_sql(&bytes[1..]).ok()?.into(),
        (ScalarType::Text | ScalarType::Json, _) => codec::text_from_sql(bytes).ok()?.into(),
        (ScalarType::Boolean, _) => codec::bool_from_sql(bytes).ok()?.to_string(),
        (ScalarType::Oid, _) => codec::oid_from_sql(bytes).ok()?.to_string(),
        (ScalarType::Smallint | ScalarType::Int | ScalarType::Bigint, 2) => {
            codec::int2_from_sql(bytes).ok()?.to_string()
        }
        (ScalarType::Int | ScalarType::Bigint, 4) => codec::int4_from_sql(bytes).ok()?.to_string(),
        (ScalarType::Int | ScalarType::Bigint, _) => codec::int8_from_sql(bytes).ok()?.to_string(),
        (ScalarType::Real | ScalarType::Double, 4) => f64::from(codec::float4_from_sql(bytes).ok()?).to_string(),
        (ScalarType::Double, _) => codec::float8_from_sql(bytes).ok()?.to_string(),
        (ScalarType::Decimal, _) => numeric(bytes)?,
        (ScalarType::Timestamp, _) => moment(codec::timestamp_from_sql(bytes).ok()?.saturating_add(EPOCH_MICROS), true),
        (ScalarType::Date, _) => {
            let days = i64::from(codec::date_from_sql(bytes).ok()?) + i64::from(EPOCH_DAYS);
            moment(days.saturating_mul(DAY_MICROS), false)
        }
        (ScalarType::Time, _) => clock(codec::time_from_sql(bytes).ok()?),
        (ScalarType::Interval, 16) => {
            let micros = bytes.get_i64();
            let days = bytes.get_i32();
            let months = bytes.get_i32();
            format!("{months} months {days} days {micros} microseconds")
        }
        (ScalarType::Bytes, _) => format!("\\x{}", hex::encode(bytes)),
        _ => return None,
    };
    text(&value, scalar)
}

fn binary_array(bytes: &[u8]) -> Option<Value> {
    let array = codec::array_from_sql(bytes).ok()?;
    if array.dimensions().count().ok()? > 1 {
        return None;
    }
    let items = array.values().iterator();
    items.map(|item| item.ok()?.map_or(Some(Value::Null), |bytes| binary(bytes, array.element_type()))).collect()
}

/// Up to 400 digits on either side of the point, which is more than a double has.
fn numeric(bytes: &[u8]) -> Option<String> {
    let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect();
    let [count, place @ -100..100, sign @ (0 | 0x4000), scale @ 0..400, ref groups @ ..] = numbers[..] else {
        return None;
    };
    let group =
        |at: i16| format!("{:04}", usize::try_from(place - at).ok().and_then(|at| groups.get(at)).unwrap_or(&0));
    let whole: String = (0..=place.max(0)).rev().map(group).collect();
    let fraction: String = (1..=(scale + 3) / 4).map(|at| group(-at)).collect();
    let is_valid = usize::try_from(count) == Ok(groups.len()) && groups.iter().all(|group| (0..10_000).contains(group));
    is_valid.then(|| format!("{}{whole}.{}", if sign == 0 { "" } else { "-" }, &fraction[..scale as usize]))
}
