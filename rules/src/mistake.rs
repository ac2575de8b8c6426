//! What is wrong with a user's file, and where.

use std::fmt;
use std::sync::Arc;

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
