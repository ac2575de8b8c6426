//! `during` and `except`, as people write them.

use crate::model::schedule::{DAY_MINUTES, DAY_NAMES};
use crate::read::expect::{one_or_many, parse_date};
use crate::read::{Loader, YamlNode, quoted};
use crate::{Dates, Hours, Mistake};

/// Of hours, and of dates or ranges of them.
const MAX_ENTRIES: usize = 200;
const EVERY_DAY: [bool; 7] = [true; 7];

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it names no day and no time")]
    Empty,
    #[error("{0} is not a day of the week")]
    Day(String),
    #[error("{0} is not a range of two times")]
    Range(String),
    #[error("{0} is not a time from 00:00 to 24:00")]
    Time(String),
    #[error("{0} ends when it begins")]
    NoLength(String),
    #[error("{0} is not a date")]
    Date(String),
    #[error("its last day is before its first")]
    Backwards,
}

pub(super) fn during(node: Option<&YamlNode>, loader: &mut Loader) -> Vec<Hours> {
    if let Some(node) = node.filter(|node| node.is_list() && node.items().is_empty()) {
        loader.error(&node.place, "`during` names no time", "list its days and hours, or remove it");
    }
    let hint = "write it as in \"Mon-Fri 07:00-21:00\", \"Sat,Sun\" or \"22:00-06:00\"; its zone is `sla.timezone`";
    entries(node, "during", hint, parse_hours, loader)
}

pub(super) fn except(node: Option<&YamlNode>, loader: &mut Loader) -> Vec<Dates> {
    let hint = "write dates as in `2026-12-25` or `2026-12-24..2027-01-01`; days of the week and hours go in `during`";
    entries(node, "except", hint, |text| text.split([',', ';']).map(parse_dates).collect(), loader)
}

fn entries<T>(
    node: Option<&YamlNode>,
    key: &str,
    hint: &str,
    parse: fn(&str) -> Result<Vec<T>, Fault>,
    loader: &mut Loader,
) -> Vec<T> {
    let mut all = Vec::new();
    for item in one_or_many(node) {
        let Some(text) = loader.text_if(Some(item), "text", hint, |_| true) else { continue };
        let parsed = parse(&text.replace(['–', '—', '−'], "-").replace(" to ", " - ")).map_err(|fault| {
            Mistake::error(&item.place, format!("{} cannot stand in `{key}`: {fault}", quoted(&text))).with_hint(hint)
        });
        all.extend(loader.report(parsed).into_iter().flatten());
        if all.len() > MAX_ENTRIES {
            loader.error(&item.place, format!("`{key}` has more than {MAX_ENTRIES} entries"), "join some into ranges");
            return Vec::new();
        }
    }
    all
}

/// Days take the hours that follow them, as in `Mon,Wed 09:00-12:00, 13:00-17:00, Sat`.
fn parse_hours(text: &str) -> Result<Vec<Hours>, Fault> {
    let mut all = Vec::new();
    for group in text.split(';') {
        let mut days = EVERY_DAY;
        let mut await_hours = false;
        for part in group.split(',') {
            let (named, times) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
            if part.trim().is_empty() {
                return Err(Fault::Empty);
            }
            if !named.trim().is_empty() {
                let more = parse_days(named.trim())?;
                days = std::array::from_fn(|day| more[day] || (await_hours && days[day]));
            }
            await_hours = times.is_empty();
            if !await_hours {
                all.push(parse_times(times.trim(), days)?);
            }
        }
        if await_hours {
            all.push(Hours { days, from: 0, to: DAY_MINUTES });
        }
    }
    Ok(all)
}

fn parse_days(text: &str) -> Result<[bool; 7], Fault> {
    let day = |name: &str| {
        let typed = name.trim().to_lowercase();
        let found = DAY_NAMES.iter().position(|full| typed.len() >= 3 && full.to_lowercase().starts_with(&typed));
        found.ok_or_else(|| Fault::Day(quoted(name.trim())))
    };
    let (first, last) = match (text.to_lowercase().as_str(), text.split_once('-')) {
        ("daily", _) => (0, 6),
        ("weekdays", _) => (0, 4),
        ("weekends", _) => (5, 6),
        (_, Some((first, last))) => (day(first)?, day(last)?),
        (_, None) => (day(text)?, day(text)?),
    };
    Ok(std::array::from_fn(|day| (day + 7 - first) % 7 <= (last + 7 - first) % 7))
}

fn parse_times(text: &str, days: [bool; 7]) -> Result<Hours, Fault> {
    let (from, to) = text.split_once('-').ok_or_else(|| Fault::Range(quoted(text)))?;
    let from = parse_minute(from.trim())?;
    let to = parse_minute(to.trim())?;
    if from == to || (from, to) == (DAY_MINUTES, 0) {
        return Err(Fault::NoLength(quoted(text)));
    }
    let mut hours = Hours { days, from, to: if to == 0 { DAY_MINUTES } else { to } };
    if from == DAY_MINUTES {
        hours.days.rotate_right(1);
        hours.from = 0;
    }
    Ok(hours)
}

fn parse_minute(text: &str) -> Result<u32, Fault> {
    let number = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+')).map(u32::from);
    let parts = text.split_once(':').filter(|(_, minutes)| minutes.len() == 2);
    let parts = parts.and_then(|(hours, minutes)| number(hours).zip(number(minutes)));
    let minute = parts.filter(|(_, minutes)| *minutes < 60).map(|(hours, minutes)| hours * 60 + minutes);
    minute.filter(|minute| *minute <= DAY_MINUTES).ok_or_else(|| Fault::Time(quoted(text)))
}

fn parse_dates(text: &str) -> Result<Dates, Fault> {
    let date = |text: &str| parse_date(text.trim()).ok_or_else(|| Fault::Date(quoted(text.trim())));
    // A date has two dashes of its own.
    let at_dash = || text.match_indices('-').nth(2).map(|(at, _)| (&text[..at], &text[at + 1..]));
    let at_slash = || text.split_once('/').filter(|(first, _)| first.contains('-'));
    let (first, last) = text.split_once("..").or_else(at_slash).or_else(at_dash).unwrap_or((text, text));
    let dates = Dates { first: date(first)?, last: date(last)? };
    if dates.last < dates.first { Err(Fault::Backwards) } else { Ok(dates) }
}
