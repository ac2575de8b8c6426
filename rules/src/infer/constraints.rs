//! The constraints that are guessed for a person to review. None is guessed that a value of the sample breaks: a rare
//! value cannot be told from a fault, so what nearly holds is only said in a comment.

use std::collections::BTreeMap;

use serde_json::Value;

use super::names;
use super::sample::{RARE, is_rare};
use crate::{Bound, CheckKind, Field, FieldType};

const ENUM_VALUES: usize = 12;
/// How often each value must have been seen before a list of them is believed to be whole.
const ENUM_SIGHTINGS: usize = 10;
/// How many values it takes to believe in a bound, and how many different ones to believe in a pattern.
const EVIDENCE: usize = 100;

pub(super) enum Guess {
    /// The field now has a constraint of this kind.
    Made(CheckKind),
    /// What a person may want to make one of.
    Hint(String),
}

type Test = fn(&str) -> bool;

const FORMATS: [(&str, Test); 5] = [
    ("uuid", |text| {
        text.len() == 36
            && text
                .char_indices()
                .all(|(at, c)| if matches!(at, 8 | 13 | 18 | 23) { c == '-' } else { c.is_ascii_hexdigit() })
    }),
    ("email", |text| {
        text.is_ascii()
            && !text.contains(' ')
            && text
                .split_once('@')
                .is_some_and(|(user, host)| !user.is_empty() && host.contains('.') && !host.contains('@'))
    }),
    ("ip", |text| text.parse::<std::net::IpAddr>().is_ok()),
    ("uri", |text| {
        (text.starts_with("http://") || text.starts_with("https://"))
            && text.bytes().all(|byte| byte.is_ascii_graphic() && !br#""<>\^`{|}"#.contains(&byte))
    }),
    ("ulid", |text| {
        text.len() == 26 && text <= "8" && text.bytes().all(|byte| b"0123456789ABCDEFGHJKMNPQRSTVWXYZ".contains(&byte))
    }),
];

/// For a field that has no constraint on its values yet. `values` are those of its type.
pub(super) fn guess(field: &mut Field, path: &str, values: &[&Value]) -> Option<Guess> {
    if values.is_empty() || field.constraints().any(|kind| kind != CheckKind::Required) {
        return None;
    }
    if field.kind.is_number() {
        return sign(field, path, values);
    }
    if field.kind != FieldType::String {
        return None;
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for text in values.iter().filter_map(|value| value.as_str()) {
        *counts.entry(text).or_default() += 1;
    }
    match format(field, &counts, values.len()) {
        None if !field.pii && !names::is_version(&field.name) => {
            list(field, path, &counts, values.len()).or_else(|| pattern(field, &counts, values.len()))
        }
        guess => guess,
    }
}

/// Makes the constraint if no value breaks it, and hints at it if few do.
fn unless_broken(broken: usize, of: usize, key: &str, make: impl FnOnce() -> CheckKind) -> Option<Guess> {
    match broken {
        0 => Some(Guess::Made(make())),
        _ if is_rare(broken, of) => Some(Guess::Hint(format!("all but {broken} have `{key}`"))),
        _ => None,
    }
}

fn count_failing(counts: &BTreeMap<&str, usize>, of: usize, passes: impl Fn(&str) -> bool) -> usize {
    counts.iter().filter(|(text, _)| !passes(text)).take(of / RARE + 1).map(|(_, count)| count).sum()
}

/// Only a sign says something of what is to come; the smallest and the largest value so far do not.
fn sign(field: &mut Field, path: &str, values: &[&Value]) -> Option<Guess> {
    if field.pii || !names::is_size(path) || values.len() < EVIDENCE {
        return None;
    }
    let is_negative = |value: &&&Value| value.to_string().trim_start_matches('"').starts_with('-');
    unless_broken(values.iter().filter(is_negative).count(), values.len(), "range: [0, null]", || {
        field.minimum = Some(Bound { value: "0".into(), exclusive: false });
        CheckKind::Range
    })
}

fn format(field: &mut Field, counts: &BTreeMap<&str, usize>, of: usize) -> Option<Guess> {
    FORMATS.into_iter().find_map(|(name, test)| {
        unless_broken(count_failing(counts, of, test), of, &format!("format: {name}"), || {
            field.format = Some(name.into());
            CheckKind::Format
        })
    })
}

/// A short list of codes. If one of them is rare, others are likely to have been missed.
fn list(field: &mut Field, path: &str, counts: &BTreeMap<&str, usize>, of: usize) -> Option<Guess> {
    let is_code = |text: &&str| {
        text.len() <= 32
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    if !(2..=ENUM_VALUES).contains(&counts.len()) || of < counts.len() * ENUM_SIGHTINGS || !counts.keys().all(is_code) {
        return None;
    }
    let codes: Vec<_> = counts.keys().map(|code| (*code).to_owned()).collect();
    if names::is_from_list(path) && counts.values().all(|count| *count >= ENUM_SIGHTINGS && !is_rare(*count, of)) {
        field.allowed = Some(codes);
        return Some(Guess::Made(CheckKind::Enum));
    }
    Some(Guess::Hint(format!("seen: {}", codes.join(", "))))
}

/// A pattern for all texts of the same classes of characters in the same places.
fn shape(text: &str) -> String {
    let class = |c: char| match c {
        'A'..='Z' => "[A-Z]".to_owned(),
        'a'..='z' => "[a-z]".into(),
        '0'..='9' => r"\d".into(),
        '-' | '_' | ':' | '#' | ' ' => c.into(),
        '.' | '/' | '+' => format!(r"\{c}"),
        _ => ".".into(),
    };
    let classes: Vec<_> = text.chars().take(41).map(class).collect();
    let runs = classes
        .chunk_by(|a, b| a == b)
        .map(|run| if run.len() == 1 { run[0].clone() } else { format!("{}{{{}}}", run[0], run.len()) });
    format!("^{}$", runs.collect::<String>())
}

fn pattern(field: &mut Field, counts: &BTreeMap<&str, usize>, of: usize) -> Option<Guess> {
    let middle = counts.keys().nth(counts.len() / 2).filter(|text| (2..=40).contains(&text.len()))?;
    let pattern = shape(middle);
    // A counter grows by a digit sooner or later.
    let is_number = middle.bytes().all(|byte| byte.is_ascii_digit());
    if counts.len() < EVIDENCE || pattern.contains("[a-z]") || is_number {
        return None;
    }
    let broken = count_failing(counts, of, |text| shape(text) == pattern);
    unless_broken(broken, of, &format!("pattern: '{pattern}'"), || {
        field.pattern = Some(pattern);
        CheckKind::Pattern
    })
}

/// The name and the SQL of a rule for each exact number that is the product of two others, as a total is of a quantity
/// and a price.
pub(super) fn totals(fields: &[Field], rows: &[&Value]) -> Vec<(String, String)> {
    /// Among more numbers than this, no product is looked for.
    const NUMBERS: usize = 16;
    let is_exact = |field: &&Field| field.kind.is_number() && field.kind != FieldType::Double;
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !names::is_id(name);
    let numbers: Vec<_> =
        fields.iter().filter(is_exact).map(|field| field.name.as_str()).filter(is_plain).take(NUMBERS).collect();
    let pairs = || numbers.iter().enumerate().flat_map(|(index, a)| numbers[index + 1..].iter().map(move |b| (*a, *b)));
    let is_product = |total: &str, a: &str, b: &str| {
        let each = || rows.iter().filter_map(|row| Some([row[total].as_f64()?, row[a].as_f64()?, row[b].as_f64()?]));
        let is_telling = |[_, a, b]: &[f64; 3]| ![0.0, 1.0].contains(a) && ![0.0, 1.0].contains(b);
        each().all(|[total, a, b]| (total - a * b).abs() <= total.abs() * 1e-12)
            && each().filter(is_telling).count() >= EVIDENCE / 2
    };
    let rule = |total: &&str| {
        let (a, b) = pairs().find(|(a, b)| a != total && b != total && is_product(total, a, b))?;
        Some((format!("{total}_adds_up"), format!(r#""{total}" = "{a}" * "{b}""#)))
    };
    numbers.iter().filter_map(rule).collect()
}
