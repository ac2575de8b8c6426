//! The functions on single values. A receiver is the first argument.

use super::error::{Translated, Untranslatable};
use super::scalar::{Constant, Kind, SECOND, Scalar, hex};
use super::value::{Value, no_operation};
use super::{formats, re2};
use crate::sql::{Sql, sql};

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(super) fn call(name: &str, arguments: &[Value]) -> Translated<Value> {
    if let Some(known) = known(name, arguments) {
        return Ok(known.into());
    }
    let refusal = || no_operation(name, arguments);
    if arguments.is_empty() || arguments.iter().any(|argument| argument.kind().is_none()) {
        return Err(refusal());
    }
    let scalars = arguments.iter().map(|argument| argument.scalar(name)).collect::<Translated<Vec<_>>>()?;
    let result = match &scalars[..] {
        [only] => convert(name, only).or_else(|| of_time(name, only)),
        _ => None,
    };
    let result = match result {
        Some(result) => Some(result),
        None => of_text(name, arguments, &scalars)?,
    };
    result.map(Value::from).ok_or_else(refusal)
}

/// The result, if it is known without a message.
fn known(name: &str, arguments: &[Value]) -> Option<Constant> {
    let texts: Vec<_> = arguments.iter().map(Value::as_text).collect::<Option<_>>()?;
    Some(match (name, &texts[..]) {
        ("startsWith", [text, part]) => Constant::Bool(text.starts_with(part)),
        ("endsWith", [text, part]) => Constant::Bool(text.ends_with(part)),
        ("contains", [text, part]) => Constant::Bool(text.contains(part)),
        ("matches", [text, pattern]) => Constant::Bool(re2::is_match(pattern, text)?),
        ("lowerAscii", [text]) => Constant::String(text.to_ascii_lowercase()),
        ("upperAscii", [text]) => Constant::String(text.to_ascii_uppercase()),
        ("bytes", [text]) => Constant::Bytes(text.as_bytes().to_vec()),
        ("duration", [text]) => Constant::Duration(duration(text)?),
        ("timestamp", [text]) => {
            let time = chrono::DateTime::parse_from_rfc3339(text).ok()?;
            Constant::Timestamp(i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos()))
        }
        _ => return None,
    })
}

/// The nanoseconds of a text such as `1h30m` or `-1.5s`.
fn duration(text: &str) -> Option<i128> {
    let is_of_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut nanos = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_of_number(c))?);
        let (unit, after) = after.split_at(after.find(is_of_number).unwrap_or(after.len()));
        let unit = match unit {
            "h" => 3_600 * SECOND,
            "m" => 60 * SECOND,
            "s" => SECOND,
            "ms" => 1_000_000,
            "us" | "µs" => 1_000,
            "ns" => 1,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        nanos += i128::from(digits) * unit / 10_i128.checked_pow(fraction.len() as u32)?;
        rest = after;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -nanos } else { nanos });
        }
    }
}

/// Conversions, and tests of a number.
fn convert(name: &str, own: &Scalar) -> Option<Scalar> {
    let value = &own.sql;
    let safe = |kind, sql| Scalar::of(kind, sql, &[own]);
    let unsigned = |value| sql!("CAST(TRY_CAST({} AS BIGINT UNSIGNED) AS DECIMAL(20, 0))", value);
    // A cast would also take text with spaces around it.
    let if_like = |pattern| sql!("CASE WHEN matches({0}, {1}) THEN {0} END", value, Sql::text(pattern));
    Some(match (name, own.kind) {
        (name, kind) if name == <&str>::from(kind) => safe(kind, value.clone()),
        ("int", Kind::Uint | Kind::Double) => Scalar::fallible(Kind::Int, sql!("TRY_CAST({} AS BIGINT)", value)),
        ("int", Kind::String) => Scalar::fallible(Kind::Int, sql!("TRY_CAST({} AS BIGINT)", if_like("^[+-]?[0-9]+$"))),
        ("int", Kind::Timestamp) => {
            safe(Kind::Int, sql!("(CAST(date_trunc('second', {}) AS BIGINT) / 1000000)", value))
        }
        ("uint", Kind::Int | Kind::Double) => {
            Scalar::fallible(Kind::Uint, unsigned(sql!("CASE WHEN {0} >= 0 THEN {0} END", value)))
        }
        ("uint", Kind::String) => Scalar::fallible(Kind::Uint, unsigned(if_like("^[0-9]+$"))),
        ("double", Kind::Int | Kind::Uint) => safe(Kind::Double, sql!("CAST({} AS DOUBLE)", value)),
        ("double", Kind::String) => {
            Scalar::fallible(Kind::Double, sql!("(TRY_CAST({} AS DOUBLE) + 0)", if_like(r"^\S+$")))
        }
        ("string", Kind::Bool | Kind::Int | Kind::Uint) => safe(Kind::String, sql!("CAST({} AS TEXT)", value)),
        ("string", Kind::Bytes) => Scalar::fallible(Kind::String, sql!("TRY_CAST(decode({}, 'hex') AS TEXT)", value)),
        ("bytes", Kind::String) => safe(Kind::Bytes, sql!("encode({}, 'hex')", value)),
        ("timestamp", Kind::Int) => {
            let micros = sql!(
                "CASE WHEN {0} BETWEEN -62135596800 AND 253402300799 THEN CAST({0} AS BIGINT) * 1000000 END",
                value
            );
            Scalar::fallible(Kind::Timestamp, sql!("CAST({} AS TIMESTAMP)", micros))
        }
        ("timestamp", Kind::String) => {
            let text = sql!("CASE WHEN has_format({0}, 'date-time') THEN {0} END", value);
            Scalar::fallible(Kind::Timestamp, sql!("TRY_CAST({} AS TIMESTAMP)", text))
        }
        ("isNan", Kind::Double) => safe(Kind::Bool, sql!("isnan({})", value)),
        ("isInf", Kind::Double) => safe(Kind::Bool, sql!("(abs({}) = CAST('inf' AS DOUBLE))", value)),
        _ => return None,
    })
}

/// The parts of a timestamp in UTC, and the whole units of a duration.
fn of_time(name: &str, own: &Scalar) -> Option<Scalar> {
    let part = |unit, first: u8| {
        sql!("(CAST(date_part({}, {}) AS BIGINT) - {})", Sql::text(unit), own.sql, Sql::number(first))
    };
    let units = |seconds: u16| sql!("(CAST({} AS BIGINT) / {})", own.sql, Sql::number(seconds));
    let sql = match (own.kind, name) {
        (Kind::Timestamp, "getFullYear") => part("year", 0),
        (Kind::Timestamp, "getMonth") => part("month", 1),
        (Kind::Timestamp, "getDate") => part("day", 0),
        (Kind::Timestamp, "getDayOfMonth") => part("day", 1),
        (Kind::Timestamp, "getDayOfWeek") => part("dow", 0),
        (Kind::Timestamp, "getDayOfYear") => part("doy", 1),
        (Kind::Timestamp, "getHours") => part("hour", 0),
        (Kind::Timestamp, "getMinutes") => part("minute", 0),
        (Kind::Timestamp, "getSeconds") => part("second", 0),
        (Kind::Duration, "getHours") => units(3_600),
        (Kind::Duration, "getMinutes") => units(60),
        (Kind::Duration, "getSeconds") => units(1),
        _ => return None,
    };
    Some(Scalar::of(Kind::Int, sql, &[own]))
}

fn of_text(name: &str, arguments: &[Value], scalars: &[Scalar]) -> Translated<Option<Scalar>> {
    use Kind::{Bool, Bytes, Int, String};
    let text = &scalars[0].sql;
    let other = |index: usize| &scalars[index].sql;
    let operands: Vec<_> = scalars.iter().collect();
    let kinds: Vec<_> = scalars.iter().map(|scalar| scalar.kind).collect();
    let (kind, sql) = match (name, &kinds[..]) {
        ("startsWith", [String, String] | [Bytes, Bytes]) => (Bool, sql!("starts_with({}, {})", text, other(1))),
        ("endsWith", [String, String] | [Bytes, Bytes]) => (Bool, sql!("ends_with({}, {})", text, other(1))),
        ("contains", [String, String]) => (Bool, sql!("(strpos({}, {}) > 0)", text, other(1))),
        ("contains", [Bytes, Bytes]) if let Value::Constant(Constant::Bytes(part)) = &arguments[1] => {
            (Bool, sql!("matches({}, {})", text, Sql::text(&format!("^(?:..)*{}", hex(part)))))
        }
        ("matches", [String, String]) => {
            let pattern = arguments[1].as_text().ok_or(Untranslatable::Feature("a pattern that is not constant"))?;
            (Bool, sql!("matches({}, {})", text, Sql::text(&re2::to_ecma(pattern)?)))
        }
        ("indexOf", [String, String]) => (Int, sql!("(strpos({}, {}) - 1)", text, other(1))),
        ("lowerAscii", [String]) => (String, sql!("translate({}, {}, {})", text, Sql::text(UPPER), Sql::text(LOWER))),
        ("upperAscii", [String]) => (String, sql!("translate({}, {}, {})", text, Sql::text(LOWER), Sql::text(UPPER))),
        ("trim", [String]) => {
            let spaces: std::string::String = ('\0'..='\u{3000}').filter(|c| c.is_whitespace()).collect();
            (String, sql!("btrim({}, {})", text, Sql::text(&spaces)))
        }
        ("replace", [String, String, String]) if arguments[1].as_text().is_some_and(|old| !old.is_empty()) => {
            (String, sql!("replace({}, {}, {})", text, other(1), other(2)))
        }
        ("substring", [String, Int] | [String, Int, Int]) | ("charAt", [String, Int]) => {
            let length = sql!("character_length({})", text);
            let end = scalars.get(2).map_or(&length, |end| &end.sql);
            let count = if name == "charAt" { sql!("1") } else { sql!("{} - {}", end, other(1)) };
            let is_within = sql!("0 <= {0} AND {0} <= {1} AND {1} <= {2}", other(1), end, length);
            let part = sql!("CASE WHEN {} THEN substr({}, {} + 1, {}) END", is_within, text, other(1), count);
            return Ok(Some(Scalar::fallible(String, part)));
        }
        (_, [String, ..]) if let Some(test) = formats::test(name, text, &arguments[1..]) => (Bool, test?),
        _ => return Ok(None),
    };
    Ok(Some(Scalar::of(kind, sql, &operands)))
}
