//! What is guessed of one field, and how it is written in the contract.

use std::fmt::Write;

use serde_json::Value;

use super::yaml;
use crate::model::pii::words;

#[derive(Default)]
pub(super) struct FieldGuess<'a> {
    pub name: String,
    pub kind: String,
    pub required: bool,
    pub pii: bool,
    /// Its further keys, each with its value as YAML.
    pub keys: Vec<(&'static str, String)>,
    pub note: Option<String>,
    /// `fields`, `items` or `values`.
    pub inner: Option<(&'static str, Vec<FieldGuess<'a>>)>,
    /// Those of its kind.
    pub values: Vec<&'a Value>,
    /// If it is a timestamp: those in microseconds.
    pub times: Vec<i64>,
}

impl FieldGuess<'_> {
    pub fn is_id(&self) -> bool {
        words(&self.name).last().is_some_and(|word| matches!(word.as_str(), "id" | "uuid" | "key" | "guid"))
    }

    /// On one line if nothing is within it.
    pub fn write(&self, indent: usize, out: &mut String) {
        let mut keys = Vec::new();
        if !self.name.is_empty() {
            keys.push(format!("name: {}", yaml(&self.name)));
        }
        keys.push(format!("type: {}", self.kind));
        if self.required {
            keys.push("nullable: false".into());
        }
        keys.extend(self.keys.iter().map(|(key, value)| format!("{key}: {value}")));
        if self.pii {
            keys.push("pii: true".into());
        }
        let pad = " ".repeat(indent);
        let note = self.note.as_ref().map(|note| format!("  # {note}")).unwrap_or_default();
        let first = if self.name.is_empty() { pad } else { format!("{pad}- ") };
        let rest = " ".repeat(first.len());
        let Some((key, inner)) = &self.inner else {
            let _ = writeln!(out, "{first}{{{}}}{note}", keys.join(", "));
            return;
        };
        let _ = writeln!(out, "{first}{}{note}\n{rest}{key}:", keys.join(&format!("\n{rest}")));
        for inner in inner.iter() {
            inner.write(rest.len() + 2, out);
        }
    }
}
