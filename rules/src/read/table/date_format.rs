//! The patterns of Java's `DateTimeFormatter`, in which ODCS and ksqlDB state how a date is written.

use super::{Skip, skip};
use crate::read::quoted;

/// Whether the pattern of a date has a time of day too.
pub(crate) fn tells_time(pattern: &str) -> bool {
    pattern == "date-time" || pattern.contains("HH") || pattern.contains(":mm")
}

/// The same pattern for `strftime`, or none if it only names ISO 8601.
pub(crate) fn strftime(pattern: &str) -> Result<Option<String>, Skip> {
    let name = pattern.to_lowercase();
    if matches!(name.as_str(), "date" | "time" | "date-time" | "datetime")
        || name.starts_with("iso")
        || name.starts_with("rfc")
    {
        return Ok(None);
    }
    let mut format = String::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
        rest = after;
        match first {
            '\'' => {
                format += &"'".repeat(run.len() / 2);
                if run.len() % 2 == 1 {
                    let (text, after) = rest.split_once('\'').unwrap_or((rest, ""));
                    format += &text.replace('%', "%%");
                    rest = after;
                }
            }
            '%' => format += &run.replace('%', "%%"),
            _ if first.is_ascii_alphabetic() || "[]{}#".contains(first) => match specifier(first, run.len()) {
                Some(specifier) => format += specifier,
                None => {
                    return skip(format!(
                        "{} in a date's format is not understood, so it is read as a string",
                        quoted(run)
                    ));
                }
            },
            _ => format += run,
        }
    }
    Ok(Some(format))
}

fn specifier(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        // `YYYY-MM-DD` is another calendar to Java, but never to whoever writes it.
        ('y' | 'u' | 'Y', 2) => "%y",
        ('y' | 'u' | 'Y', _) => "%Y",
        ('M' | 'L', 1 | 2) => "%m",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4) => "%B",
        ('d', 1 | 2) | ('D', 2) => "%d",
        ('D', 1 | 3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('H', 1 | 2) => "%H",
        ('h', 1 | 2) => "%I",
        ('m', 1 | 2) => "%M",
        ('s', 1 | 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('a', 1) => "%p",
        // This one takes `Z`, `+01`, `+0100` and `+01:00`.
        ('X' | 'x' | 'Z', _) => "%#z",
        ('T', 1) => "T",
        _ => return None,
    })
}
