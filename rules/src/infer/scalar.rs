//! The type and the constraints of numbers and of text.

use std::collections::HashMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use super::guess::FieldGuess;
use super::{is_rare, yaml};
use crate::model::pii::words;

const ENUM_VALUES: usize = 12;
/// How often each value must have been seen on average before a list of them is believed to be whole.
const ENUM_SIGHTINGS: usize = 20;
/// How many values it takes to believe in a pattern or a bound.
const EVIDENCE: usize = 100;

pub(super) fn is_named_like_pii(path: &str) -> bool {
    const ALONE: [&str; 24] = [
        "email",
        "mail",
        "phone",
        "mobile",
        "telephone",
        "ssn",
        "passport",
        "iban",
        "street",
        "address",
        "ip",
        "dob",
        "birthdate",
        "birthday",
        "birth",
        "surname",
        "firstname",
        "lastname",
        "fullname",
        "username",
        "password",
        "secret",
        "token",
        "card",
    ];
    const NAMED: [&str; 11] =
        ["first", "last", "full", "given", "family", "middle", "user", "customer", "contact", "person", "holder"];
    let all = words(path);
    let own = words(path.rsplit('.').next().unwrap_or(path));
    let is_about_it =
        own.last().is_some_and(|last| matches!(last.as_str(), "type" | "verified" | "count" | "status" | "country"));
    let is_name = own == ["name"] && all.len() == 1
        || all.windows(2).any(|pair| pair[1] == "name" && NAMED.contains(&pair[0].trim_end_matches('s')));
    !is_about_it
        && (is_name
            || own.iter().any(|word| ALONE.contains(&word.as_str()) || ALONE.contains(&word.trim_end_matches('s'))))
}

/// Whether all but rare values pass. Those that do not are reported as `what`.
fn mostly<T>(values: &[T], passes: impl Fn(&T) -> bool, path: &str, what: &str, faults: &mut Vec<String>) -> bool {
    let failing = values.iter().filter(|value| !passes(value)).take(values.len() / super::RARE + 1).count();
    let holds = is_rare(failing, values.len());
    if holds && failing > 0 {
        faults.push(format!("{path}: {failing} are {what}"));
    }
    holds
}

/// The digits before and after the point, if the number is written without an exponent.
fn digits(number: &str) -> Option<(usize, usize)> {
    let (whole, fraction) =
        number.strip_prefix('-').unwrap_or(number).split_once('.').unwrap_or((number.trim_start_matches('-'), "0"));
    let plain = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (plain(whole) && plain(fraction)).then(|| (whole.len(), fraction.trim_end_matches('0').len()))
}

/// A decimal with room to grow, if hardly any number has more than a few places.
fn decimal(numbers: &[String], path: &str, faults: &mut Vec<String>) -> Option<String> {
    let fits = |scale: usize| {
        move |number: &String| digits(number).is_some_and(|(whole, places)| whole <= 28 && places <= scale)
    };
    let scale = [2, 3, 4, 6]
        .into_iter()
        .find(|scale| mostly(numbers, fits(*scale), path, &format!("of over {scale} decimal places"), faults))?;
    let whole = numbers.iter().filter_map(|number| digits(number)).map(|(whole, _)| whole.min(28)).max()?;
    Some(format!(
        "decimal({},{scale})",
        [10, 12, 18, 38].into_iter().find(|precision| *precision >= whole + 4 + scale)?
    ))
}

pub(super) fn number(guess: &mut FieldGuess<'_>, path: &str, faults: &mut Vec<String>) {
    let texts: Vec<_> = guess.values.iter().map(ToString::to_string).collect();
    let numbers: Vec<f64> = texts.iter().filter_map(|text| text.parse().ok()).collect();
    let is_time = words(&guess.name)
        .iter()
        .any(|word| matches!(word.as_str(), "at" | "time" | "ts" | "timestamp" | "date" | "created" | "updated"));
    // The years 2000 to 2100 lie apart in each unit.
    let units = [("epoch_seconds", 1.0), ("epoch_millis", 1e3), ("epoch_micros", 1e6), ("epoch_nanos", 1e9)];
    let mut in_unit = |per_second: f64| {
        mostly(&numbers, |number| (9.4e8..4.1e9).contains(&(number / per_second)), path, "no plausible time", faults)
    };
    if let Some((encoding, per_second)) = units.into_iter().find(|(_, per_second)| is_time && in_unit(*per_second)) {
        guess.kind = "timestamp".into();
        guess.times = numbers.iter().map(|number| (number / per_second * 1e6) as i64).collect();
        return guess.keys.push(("encoding", encoding.into()));
    }
    let is_whole = mostly(&texts, |text| text.parse::<i64>().is_ok(), path, "not whole numbers of 64 bits", faults);
    guess.kind = match is_whole {
        true if guess.is_id() || numbers.iter().any(|number| number.abs() > 1e6) => "bigint".into(),
        true => "int".into(),
        false => decimal(&texts, path, faults).unwrap_or("double".into()),
    };
    // Only a sign says something of what is to come; the largest value so far does not.
    if !guess.pii && !guess.is_id() && numbers.len() >= EVIDENCE {
        let counts_from_one =
            is_whole && !is_rare(numbers.iter().filter(|number| **number == 1.0).count(), numbers.len());
        let holds = |least: &i32| {
            (*least == 0 || counts_from_one)
                && mostly(&numbers, |number| *number >= f64::from(*least), path, &format!("below {least}"), faults)
        };
        if let Some(least) = [1, 0].into_iter().find(holds) {
            guess.keys.push(("range", format!("[{least}, null]")));
        }
    }
}

fn instant(text: &str) -> Option<i64> {
    let text = text.replacen(' ', "T", 1);
    let local =
        || NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f").map(|time| time.and_utc().timestamp_micros());
    DateTime::parse_from_rfc3339(&text).map(|time| time.timestamp_micros()).or_else(|_| local()).ok()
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

pub(super) fn text(guess: &mut FieldGuess<'_>, path: &str, faults: &mut Vec<String>) {
    let texts: Vec<_> = guess.values.iter().filter_map(|value| value.as_str()).collect();
    let types: [(&str, Test); 3] = [
        ("timestamp", |text| instant(text).is_some()),
        ("date", |text| text.len() == 10 && text.parse::<NaiveDate>().is_ok()),
        ("time", |text| text.len() >= 8 && text.parse::<NaiveTime>().is_ok()),
    ];
    let mut holds =
        |(name, test): &(&str, Test)| mostly(&texts, |text| test(text), path, &format!("no {name}"), faults);
    if let Some((kind, _)) = types.into_iter().find(&mut holds) {
        guess.kind = kind.into();
        guess.times = texts.iter().filter_map(|text| instant(text)).collect();
        return;
    }
    guess.kind = "string".into();
    // One address among other values is enough not to quote any of them.
    guess.pii |= texts.iter().any(|text| FORMATS[1].1(text) || FORMATS[2].1(text));
    if let Some((format, _)) = FORMATS.into_iter().find(&mut holds) {
        return guess.keys.push(("format", format.into()));
    }
    let is_amount = !guess.is_id()
        && !words(&guess.name).contains(&"version".into())
        && is_rare(texts.iter().filter(|text| !text.contains('.') || digits(text).is_none()).count(), texts.len());
    if let Some(kind) =
        is_amount.then(|| decimal(&texts.iter().map(|text| (*text).into()).collect::<Vec<_>>(), path, faults)).flatten()
    {
        guess.kind = kind;
        return guess.keys.push(("encoding", "string".into()));
    }
    if guess.pii {
        return;
    }
    if let Some(values) = listed(&texts, path, faults) {
        guess.keys.push(("enum", values));
    } else if let Some(pattern) = pattern(&texts, path, faults) {
        guess.keys.push(("pattern", pattern));
    }
}

/// A short list of codes. Names of places and people, and versions, have an open end however few were seen.
fn listed(texts: &[&str], path: &str, faults: &mut Vec<String>) -> Option<String> {
    let mut counts = HashMap::<_, usize>::new();
    for text in texts {
        *counts.entry(*text).or_default() += 1;
    }
    let mut usual: Vec<_> =
        counts.into_iter().filter(|(_, count)| !is_rare(*count, texts.len())).map(|(text, _)| text).collect();
    usual.sort_unstable();
    let is_code = |text: &&str| {
        text.len() <= 32
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    let is_open = words(path)
        .last()
        .is_some_and(|word| matches!(word.as_str(), "city" | "name" | "id" | "version" | "host" | "user"));
    let is_list = (2..=ENUM_VALUES).contains(&usual.len())
        && texts.len() >= usual.len() * ENUM_SIGHTINGS
        && usual.iter().all(is_code)
        && !is_open;
    let holds = is_list
        && mostly(
            texts,
            |text| usual.binary_search(text).is_ok(),
            path,
            "outside the enum; add their values if those are right",
            faults,
        );
    holds.then(|| format!("[{}]", usual.iter().map(|text| yaml(text)).collect::<Vec<_>>().join(", ")))
}

fn pattern(texts: &[&str], path: &str, faults: &mut Vec<String>) -> Option<String> {
    let mut candidates = texts.iter().take(3).filter(|text| {
        texts.len() >= EVIDENCE && (2..=40).contains(&text.len()) && !words(path).contains(&"version".into())
    });
    let holds = |sample: &&&str| {
        let pattern = shape(sample);
        !pattern.contains("[a-z]") && mostly(texts, |text| shape(text) == pattern, path, "of another pattern", faults)
    };
    candidates.find(holds).map(|sample| yaml(&shape(sample)))
}
