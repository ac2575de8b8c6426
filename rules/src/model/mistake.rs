//! What is wrong with a user's file, and where.

use std::fmt;
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

/// A position in a user's file. Places never make two contracts differ, so all places are equal.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Place {
    /// The path as the user gave it.
    pub file: Arc<str>,
    /// From 1; 0 stands for the whole file.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The text of that line, cut to a length that fits a terminal.
    pub text: Arc<str>,
}

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}:{line}:{}", self.file, self.column),
        }
    }
}

/// Whether a mistake stops a contract from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Warning,
    Error,
}

/// One thing to mend in a user's file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mistake {
    pub level: Level,
    pub place: Place,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Mistake {
    pub fn error(place: &Place, message: impl Into<String>) -> Self {
        Self { level: Level::Error, place: place.clone(), message: message.into(), hint: None }
    }

    pub fn warning(place: &Place, message: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::error(place, message) }
    }

    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// The level and message, the place, the line with a caret, and the hint, with no line break at the end.
impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { file, line, column, text } = &self.place;
        let margin = " ".repeat(line.to_string().len());
        write!(f, "{}: {}", self.level.name(), printable(&self.message))?;
        if !file.is_empty() {
            write!(f, "\n{margin}--> {}", printable(&self.place.to_string()))?;
        }
        if *line > 0 && !text.trim().is_empty() {
            write!(f, "\n{margin} |\n{line} | {}", printable(text))?;
            // The column may lie in the part of a long line that was cut off.
            if *column <= text.chars().count() + 1 {
                let before: String = text.chars().take(column.saturating_sub(1)).collect();
                write!(f, "\n{margin} | {}^", " ".repeat(printable(&before).width()))?;
            }
        }
        match &self.hint {
            Some(hint) => write!(f, "\n{margin} = hint: {}", printable(hint)),
            None => Ok(()),
        }
    }
}

/// The text with whatever could move a terminal's cursor, or reorder its line, written as an escape.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push_str("    "),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            c if c.is_control() => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown
}

/// The known word that `typed` most likely stands for, if one is near enough.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes the product of the lengths, and nobody mistypes a word this long.
    const LONGEST: usize = 128;
    if typed.len() > LONGEST {
        return None;
    }
    let fold = |word: &str| word.to_lowercase().replace(['_', '-', ' '], "");
    let typed = fold(typed);
    let allowed = typed.chars().count().max(3) / 3;
    let nearness = |word: &'a str| {
        let folded = fold(word);
        let distance = strsim::osa_distance(&typed, &folded);
        let shares_start =
            typed.len().min(folded.len()) >= 4 && (folded.starts_with(&typed) || typed.starts_with(&folded));
        (distance <= allowed || shares_start).then_some((distance, word))
    };
    let near = known.into_iter().filter(|word| word.len() <= LONGEST).filter_map(nearness);
    near.min_by_key(|(distance, _)| *distance).map(|(_, word)| word)
}

/// A user's text in backticks, cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
