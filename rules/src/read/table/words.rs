//! What the words of other tools stand for.

use crate::Severity;

/// What other tools call a severity.
pub(crate) fn severity(word: Option<&str>) -> Option<Severity> {
    match word?.to_lowercase().as_str() {
        "info" | "low" => Some(Severity::Info),
        "warn" | "warning" | "medium" | "minor" => Some(Severity::Warning),
        "error" | "fail" | "critical" | "high" | "major" | "blocker" => Some(Severity::Critical),
        _ => None,
    }
}

/// Whether a classification or a tag marks values that must not be shown.
pub(crate) fn is_sensitive(label: &str) -> bool {
    let label = label.to_lowercase();
    let words: Vec<_> = label.split(|c: char| !c.is_alphanumeric()).collect();
    let marks = ["pii", "phi", "pci", "personal", "sensitive", "restricted", "confidential", "classified", "secret"];
    words.iter().any(|word| marks.contains(word))
        && !words.iter().any(|word| matches!(*word, "non" | "no" | "not" | "false"))
}
