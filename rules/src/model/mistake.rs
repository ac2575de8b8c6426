//! What is wrong with a user's file, and where.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};

/// A position in a user's file. Places never make two contracts differ, so all places are equal.
#[derive(Clone, Debug, Default)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Warning,
    Error,
}

/// One thing to mend in a user's file.
#[derive(Clone, Debug)]
pub struct Mistake {
    pub level: Level,
    pub place: Place,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Set if the mistake is that a rule's SQL cannot run.
    pub(crate) rule_fault: Option<Box<RuleFault>>,
}

#[derive(Clone, Debug)]
pub(crate) struct RuleFault {
    pub rule: String,
    pub fault: String,
}

impl Mistake {
    pub fn error(place: &Place, message: impl Into<String>) -> Self {
        Self { level: Level::Error, place: place.clone(), message: message.into(), hint: None, rule_fault: None }
    }

    /// The error of a rule whose SQL cannot run. A rule that was written for another database is then skipped.
    pub fn in_rule(place: &Place, rule: &str, fault: impl fmt::Display) -> Self {
        let rule_fault = Some(Box::new(RuleFault { rule: rule.into(), fault: fault.to_string() }));
        Self { rule_fault, ..Self::error(place, format!("in the rule `{rule}`: {fault}")) }
    }

    /// What is wrong with the SQL of this rule, if that is what the mistake is about.
    pub(crate) fn fault_of(&self, rule: &str) -> Option<&str> {
        self.rule_fault.as_ref().filter(|it| it.rule == rule).map(|it| it.fault.as_str())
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
        self.into()
    }
}

/// The level and message, the place, the line with a caret, and the hint, with no line break at the end.
impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { file, line, column, text } = &self.place;
        let level = match self.level {
            Level::Warning => annotate_snippets::Level::WARNING,
            Level::Error => annotate_snippets::Level::ERROR,
        };
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        let shown = printable(text);
        let before: String = text.chars().take(column.saturating_sub(1)).collect();
        // The renderer takes the column from the caret, so the line is left out if that was cut off or moved by an escape.
        let has_caret = before.chars().count() + 1 == *column && shown.starts_with(&before);
        if *line > 0 && has_caret && !text.trim().is_empty() {
            let caret = AnnotationKind::Primary.span(before.len()..before.len());
            group = group.element(Snippet::source(shown).path(printable(file)).line_start(*line).annotation(caret));
        } else if !file.is_empty() {
            group = group.element(Origin::path(printable(&self.place.to_string())));
        }
        if let Some(hint) = &self.hint {
            group = group.element(annotate_snippets::Level::HELP.with_name("hint").message(printable(hint)));
        }
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

/// The text with whatever could move a terminal's cursor, or reorder its line, written as an escape.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // The renderer writes it as spaces.
            '\t' => shown.push(c),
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
