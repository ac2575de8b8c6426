//! What becomes of the text that was written about a field before it was marked as PII.
//!
//! The engine masks each column as it leaves, by the contracts that are loaded now. That leaves the texts that were made
//! of values: those of violations, incidents and notifications. This says which of them may quote a field.

use std::collections::BTreeMap;

use stipule_engine::{Engine, Snapshot, Withheld, WithheldRows};
use stipule_rules::{CompiledRule, Pii, Role, paths_overlap};

use super::assembly::Loaded;
use crate::alerts::{Concealment, spells};

const MASK: &str = "***";

/// By the path of each PII field: the `_seq` of the first message that was read with it masked.
pub type Marks = BTreeMap<String, i64>;

/// Brings the marks up to date, and gives the fields that are newly PII. If `is_new`, nothing has been read unmasked.
pub fn mark(marks: &mut Marks, pii: &Pii, next_seq: i64, is_new: bool) -> Vec<String> {
    marks.retain(|path, _| pii.paths().any(|other| other == path));
    let added: Vec<_> = pii.paths().filter(|path| !marks.contains_key(*path)).map(str::to_owned).collect();
    marks.extend(added.iter().map(|path| (path.clone(), if is_new { 0 } else { next_seq })));
    if is_new { Vec::new() } else { added }
}

/// Whether what a rule says of a violation may hold the value of a field.
fn may_quote(rule: &CompiledRule, path: &str) -> bool {
    match rule.kind {
        "required" => false,
        "decode" | "unknown_fields" | "json_schema" | "query" => true,
        "row" | "window" => {
            let top = path.split(['.', '[']).next().unwrap_or(path);
            [top, "_key", "_headers", "_payload", "_json"].iter().any(|name| spells(&rule.promise, name))
        }
        _ => rule.fields.iter().any(|field| paths_overlap(field, path)),
    }
}

/// What stands in for a rule's message, if that is made of values too.
fn plain_message(rule: &CompiledRule) -> Option<String> {
    let names_key = rule.fields.iter().any(|field| field.contains("[]"));
    let has_values = names_key || matches!(rule.kind, "decode" | "type" | "row" | "json_schema" | "unknown_fields");
    has_values.then(|| format!("it must hold that {}", rule.promise))
}

/// Has the engine withhold what the kept violations say of fields that were marked after them. A query can read any
/// contract, so for one `latest` is the last mark of all.
pub fn withhold(engine: &mut Engine, catalog: &Snapshot, loaded: &Loaded, marks: &Marks, latest: i64) {
    let mut withheld = Withheld { key_column: "rule", number_column: "message_seq", rows: BTreeMap::new() };
    for rule in &loaded.rules {
        let mut stand_ins = vec![("observed", MASK.to_owned())];
        stand_ins.extend(plain_message(rule).map(|message| ("message", message)));
        // A job has masked these itself, by the contract that it was made from.
        if loaded.job.is_some() {
            stand_ins.extend(["payload", "message_key"].map(|column| (column, MASK.to_owned())));
        }
        let quoted = marks.iter().filter(|(path, _)| loaded.job.is_some() || may_quote(rule, path));
        let before = if rule.kind == "query" { Some(latest) } else { quoted.map(|(_, seq)| *seq).max() };
        if let Some(before) = before.filter(|before| *before > 0) {
            withheld.rows.insert(rule.id.clone(), WithheldRows { before, stand_ins });
        }
    }
    if withheld.rows.is_empty() {
        return;
    }
    // The rows of a view that retracts have been made anew.

    for (role, view) in &loaded.views {
        if matches!(role, Role::Violations | Role::Standing) && catalog.get(*view).only_appends() {
            engine.withhold(*view, withheld.clone());
        }
    }
}

/// What incidents of a contract must no longer say, now that its fields `added`, or some of another contract, are PII.
pub struct NewMarks<'a> {
    pub loaded: &'a Loaded,
    pub added: &'a [String],
}

impl NewMarks<'_> {
    fn rule(&self, id: &str) -> Option<&CompiledRule> {
        self.loaded.rules.iter().find(|rule| rule.id == id)
    }
}

impl Concealment for NewMarks<'_> {
    fn pii(&self) -> &Pii {
        &self.loaded.pii
    }

    fn example_of(&self, id: &str) -> Option<(&str, Option<String>)> {
        match self.rule(id) {
            Some(rule) if rule.kind == "query" => Some((MASK, None)),
            Some(rule) => self.added.iter().any(|path| may_quote(rule, path)).then(|| (MASK, plain_message(rule))),
            // What a rule that is gone has read is not known.
            None => (!self.added.is_empty()).then(|| (MASK, Some(format!("it broke the rule {id}")))),
        }
    }

    fn hides_summary_of(&self, slo: &str) -> bool {
        let quotes_a_row = match self.rule(slo) {
            Some(rule) => rule.checked.is_empty(),
            None => self.loaded.objectives.iter().all(|objective| objective.slo != slo),
        };
        quotes_a_row && self.example_of(slo).is_some()
    }
}
