//! The JSON decoder against `serde_json`, on random messages, whole and damaged.

use std::cell::Cell;
use std::collections::BTreeSet;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use serde_json::Value;

use super::*;
use crate::tests::rig::runner;

const NAMES: [&str; 6] = ["a", "b", "é", "c\"", "a_name_longer_than_any_guess_can_hold", "d"];
#[rustfmt::skip]
const SCALARS: [&str; 24] = [
    "null", "true", "false", "0", "-0", "7", "-12.5", "7.0", "1e2", "25E-2", "0.125", "2147483648", "12345678", "1e999",
    "9223372036854775807", "-9223372036854775809", "123456789012345.67", "0.1234567890123456789", "\"\"", "\"7\"",
    "\"sixteen letters.\"", "\"a longer text, with München in it\"", r#""\t\"\u00e9\ud83d\ude00""#, "\"大阪\"",
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_columns(rng: &mut Rng, depth: usize) -> Vec<Column> {
    NAMES[..rng.usize(1..NAMES.len())].iter().map(|name| random_column(rng, name, depth)).collect()
}

fn random_column(rng: &mut Rng, name: &str, depth: usize) -> Column {
    let kind = match rng.usize(..if depth < 3 { 9 } else { 6 }) {
        0 => ColumnType::String,
        1 => ColumnType::Boolean,
        2 => ColumnType::Int,
        3 => ColumnType::Bigint,
        4 => ColumnType::Double,
        5 => decimal(10, 2),
        6 => ColumnType::Struct(random_columns(rng, depth + 1), pick(rng, &[Undeclared::Note, Undeclared::Ignore])),
        7 => ColumnType::List(random_column(rng, "", depth + 1).into()),
        _ => ColumnType::Map(random_column(rng, "", depth + 1).into()),
    };
    Column { required: rng.bool(), ..column(name, kind) }
}

/// A value that mostly has the shape of the type.
fn random_text(rng: &mut Rng, kind: &ColumnType) -> String {
    let space = pick(rng, &["", "", "", " ", "\n\t"]);
    let member = |rng: &mut Rng, name: &str, kind| {
        let key = Value::from(name).to_string();
        let key = if rng.u8(..20) == 0 { key.replace('a', "\\u0061") } else { key };
        format!("{key}:{space}{}", random_text(rng, kind))
    };
    let parts: Vec<String> = match kind {
        _ if rng.u8(..20) == 0 => return pick(rng, &["null", "[]", "{}", r#"[{"a":[1,{}]}]"#, "1"]).to_owned(),
        ColumnType::Struct(columns, _) => (0..rng.usize(..=columns.len() + 1))
            .map(|place| {
                let place = if rng.u8(..8) == 0 { rng.usize(..NAMES.len()) } else { place };
                member(rng, NAMES[place], columns.get(place).map_or(&ColumnType::Json, |column| &column.kind))
            })
            .collect(),
        ColumnType::Map(item) => (0..pick(rng, &[0, 1, 2, 3, 10]))
            .map(|_| {
                let name = format!("a{}", rng.u8(..40));
                member(rng, &name, &item.kind)
            })
            .collect(),
        ColumnType::List(item) => (0..rng.usize(..4)).map(|_| random_text(rng, &item.kind)).collect(),
        _ => return pick(rng, &SCALARS).to_owned(),
    };
    let parts = parts.join(&format!(",{space}"));
    if matches!(kind, ColumnType::List(_)) { format!("[{space}{parts}]") } else { format!("{{{parts}{space}}}") }
}

fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let at = rng.usize(..bytes.len());
    let byte = pick(rng, b"{}[]\",:\\ 0-.eu\x00\x80\xc3\xff");
    match rng.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] = byte,
        2 => bytes.insert(at, byte),
        _ => {
            bytes.remove(at);
        }
    }
}

/// One in three is damaged. A failure shrinks to few messages, and not within one.
fn message(kind: &ColumnType) -> impl Strategy<Value = Vec<u8>> {
    (any::<u64>().no_shrink(), proptest::bool::weighted(1.0 / 3.0)).prop_map(|(seed, is_damaged)| {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = random_text(rng, kind).into_bytes();
        if is_damaged {
            damage(rng, &mut bytes);
        }
        bytes
    })
}

/// A number times ten to the `scale`, if that is whole, worked out on its text.
fn scaled(number: &str, scale: i64) -> Option<i128> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = format!("{whole}{fraction}");
    if digits.chars().all(|digit| digit == '0' || digit == '-') {
        return Some(0);
    }
    let shift = (exponent.parse::<i64>().ok()? + scale - fraction.len() as i64).clamp(-99, 99);
    digits.extend((0..shift).map(|_| '0'));
    (shift..0).all(|_| digits.pop() == Some('0')).then(|| digits.parse().ok())?
}

fn expected_scalar(kind: &ColumnType, value: &Value) -> Option<String> {
    let number = value.as_number().map(ToString::to_string);
    Some(match kind {
        ColumnType::String => value.as_str()?.to_owned(),
        ColumnType::Boolean => value.as_bool()?.to_string(),
        ColumnType::Int => i32::try_from(scaled(&number?, 0)?).ok()?.to_string(),
        ColumnType::Bigint => i64::try_from(scaled(&number?, 0)?).ok()?.to_string(),
        ColumnType::Double => {
            let value = number?.parse::<f64>().ok().filter(|value| value.is_finite())?;
            arrow::util::display::array_value_to_string(&arrow::array::Float64Array::from(vec![value + 0.0]), 0).ok()?
        }
        ColumnType::Decimal { .. } => {
            let cents = scaled(&number?, 2).filter(|cents| cents.abs() < 10_000_000_000)?;
            format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
        }
        _ => return None,
    })
}

fn expected_fields(kind: &ColumnType, value: &Value, prefix: &str, findings: &mut BTreeSet<String>) -> Vec<String> {
    let ColumnType::Struct(columns, undeclared) = kind else { unreachable!() };
    for name in value.as_object().unwrap().keys() {
        if *undeclared == Undeclared::Note && columns.iter().all(|column| column.name != *name) {
            let visible = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
            findings.insert(format!("undeclared:{prefix}{}", name.chars().map(visible).collect::<String>()));
        }
    }
    let field = |column: &Column| expected(column, &value[&column.name], &format!("{prefix}{}", column.name), findings);
    columns.iter().map(field).collect()
}

fn expected(column: &Column, value: &Value, path: &str, findings: &mut BTreeSet<String>) -> String {
    let under = format!("{path}[]");
    match (&column.kind, value) {
        (_, Value::Null) => {
            if column.required {
                findings.insert(format!("required:{path}"));
            }
            "-".to_owned()
        }
        (ColumnType::Struct(columns, _), Value::Object(_)) => {
            let values = expected_fields(&column.kind, value, &format!("{path}."), findings);
            let fields: Vec<_> = columns.iter().zip(values).map(|(c, value)| format!("{}: {value}", c.name)).collect();
            format!("{{{}}}", fields.join(", "))
        }
        (ColumnType::List(item), Value::Array(items)) => {
            let items: Vec<_> = items.iter().map(|value| expected(item, value, &under, findings)).collect();
            format!("[{}]", items.join(", "))
        }
        (ColumnType::Map(item), Value::Object(entries)) => {
            let entry = |(key, value)| format!("{key}: {}", expected(item, value, &under, findings));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        (kind, value) => expected_scalar(kind, value).unwrap_or_else(|| {
            findings.insert(format!("type:{path}"));
            "-".to_owned()
        }),
    }
}

#[test]
fn agrees_with_serde_json() {
    let whole = Cell::new(0);
    let damaged = Cell::new(0);
    for seed in 0..60 {
        let columns = random_columns(&mut Rng::with_seed(seed), 0);
        let kind = ColumnType::Struct(columns.clone(), Undeclared::Note);
        let result = runner(seed).run(&vec(message(&kind), 1..400), |messages| {
            // A decoder learns from what it reads, so each attempt has its own.
            let decoder = decoder(stream(columns.clone()));
            let decoded = decode_valid(&decoder, &messages);
            assert!(decoded.findings.messages.is_sorted());
            for (index, message) in messages.iter().enumerate() {
                let wanted = if let Ok(value @ Value::Object(_)) = serde_json::from_slice(message) {
                    whole.update(|count| count + 1);
                    assert_eq!(
                        serde_json::from_str::<Value>(&decoder.show(message, None)).unwrap_or(value.clone()),
                        value
                    );
                    let mut findings = BTreeSet::new();
                    let values = expected_fields(&kind, &value, "", &mut findings);
                    values.into_iter().chain(findings).collect::<Vec<_>>().join(" ")
                } else {
                    damaged.update(|count| count + 1);
                    "decode:".to_owned()
                };
                assert_eq!(outcome(&decoded, index), wanted, "{}", message.escape_ascii());
            }
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
    let [whole, damaged] = [whole, damaged].map(Cell::into_inner);
    assert!(whole > 5_000 && damaged > 2_000, "{whole} whole, {damaged} damaged");
}
