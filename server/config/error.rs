//! What is wrong with the config, told without the text of any value or line.

use std::path::Path;

use serde_saphyr::{Error, Location, UserMessageFormatter};

pub(super) struct ConfigError {
    pub at: Option<Location>,
    pub message: String,
}

impl ConfigError {
    pub fn of_yaml(error: &Error, text: &str) -> Self {
        let at = error.location();
        let line = at.and_then(|at| text.lines().nth(usize::try_from(at.line()).ok()?.checked_sub(1)?));
        let message = match error.original_error() {
            Error::Message { msg, .. } => msg.clone(),
            Error::SerdeUnknownField { field, expected, .. } => unknown_key(field, expected),
            Error::SerdeUnknownVariant { expected, .. } => format!("expected one of {}", expected.join(", ")),
            Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
            Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
                format!("expected {expected}")
            }
            Error::DuplicateMappingKey { key, .. } => {
                format!("the key{} is repeated", quoted(key.as_deref().unwrap_or_default()))
            }
            Error::NullIntoString { .. } => "the value is missing (quote text that starts with `#`)".to_owned(),
            Error::Unexpected { expected, .. } if expected.contains("mapping") => "expected keys with values".into(),
            Error::Unexpected { expected, .. } if expected.contains("sequence") => "expected a list".into(),
            Error::Unexpected { .. } => "expected a single value".to_owned(),
            Error::InvalidBooleanStrict { .. } => "expected true or false".to_owned(),
            Error::MultipleDocuments { .. } => "expected one YAML document".to_owned(),
            Error::UnknownAnchor { .. } => "unknown YAML alias (quote text that starts with `*`)".to_owned(),
            error if error.budget_breach().is_some() => "the YAML is too large or too deeply nested".to_owned(),
            error @ Error::ExternalMessage { .. } => {
                let told = error.render_with_formatter(&UserMessageFormatter);
                let cause = told.split(" at line ").next().unwrap_or_default();
                format!("not valid YAML: {cause}{}", line.map_or("", quoting_hint))
            }
            _ => "not valid YAML here".to_owned(),
        };
        Self { at, message }
    }

    pub fn in_file(&self, path: &Path) -> anyhow::Error {
        let at = self.at.map(|at| format!(":{}:{}", at.line(), at.column())).unwrap_or_default();
        anyhow::anyhow!("{}{at}: {}", path.display(), self.message)
    }
}

fn quoting_hint(line: &str) -> &'static str {
    if line.contains("${") {
        "; inside `{ }` or `[ ]`, put quotes around a value that holds `${...}`"
    } else if line.contains(" @") || line.contains("[@") {
        "; put quotes around a handle that starts with `@`"
    } else {
        ""
    }
}

pub(super) fn unknown_key(key: &str, known: &[&str]) -> String {
    format!("unknown key{}; {}", quoted(key), suggestion(key, known))
}

pub(super) fn suggestion(name: &str, known: &[&str]) -> String {
    match stipule_rules::suggest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "none is defined".to_owned(),
        None => format!("expected one of {}", known.join(", ")),
    }
}

/// A misplaced secret can stand where a name should, so only what looks like a name is repeated.
pub(super) fn quoted(name: &str) -> String {
    let plain = (1..=30).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphabetic() || "_-.@#".contains(c));
    if plain { format!(" `{name}`") } else { String::new() }
}
