//! Brings up to date the state that the first release wrote, which knew each rule by its SQL.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use stipule_engine::{Engine, EngineState, Name};
use stipule_rules::CompiledRule;

use super::changes::digest;
use crate::contracts::counts::SavedContract;
use crate::contracts::{LoadedContract, checks};

/// Gives each rule that is still the same its identity, and `state` those of the views.
pub fn upgrade(
    engine: &Engine,
    state: &mut EngineState,
    contracts: &[Arc<LoadedContract>],
    memories: &mut BTreeMap<String, SavedContract>,
) {
    let mut moved = HashSet::new();
    let mut changed = HashSet::new();
    for loaded in contracts {
        let name = &loaded.contract.name;
        let Some(memory) = memories.get_mut(name) else { continue };
        if memory.topic != loaded.subscription() {
            moved.insert(name.as_str());
        }
        for tally in &loaded.tallies {
            let Some(counted) = memory.counted.get_mut(&tally.id) else { continue };
            let is_same = tally.first_release.as_ref().is_none_or(|text| digest(text) == counted.meaning);
            // The id of a field's `unique` says what it reads, so at most its `within` has changed. Its keys are read again.
            let is_unique_field = |rule: &CompiledRule| {
                rule.id == tally.id && matches!(&rule.fields[..], [field] if rule.id == format!("{field}.unique"))
            };
            if is_same || loaded.rules.iter().any(is_unique_field) {
                counted.meaning = digest(&tally.identity);
            }
            if !is_same {
                changed.extend(["", "/unmatched"].map(|part| checks(&format!("{name}/{}{part}", tally.id))));
            }
        }
        // It counted the failures of stated shares, and did not record since when.
        for tally in loaded.tallies.iter().filter(|tally| tally.first_release.is_none()) {
            let counted = memory.counted.entry(tally.id.clone()).or_default();
            counted.meaning = digest(&tally.identity);
        }
        for (rule, past) in &loaded.pasts {
            let Some(counted) = memory.counted.get_mut(rule) else { continue };
            let is_window = loaded.rules.iter().any(|known| known.id == *rule && known.checked.is_empty());
            let began = Some(counted.since).filter(|since| *since > memory.loaded_at).or(memory.read_from);
            counted.whole_from = began.filter(|_| !is_window);
            counted.looks_back = past.length.map(crate::time::micros).filter(|_| is_window);
        }
    }
    let has_changed = |view: &Name| {
        let contract = view.name.split(['/', ':']).next().unwrap_or_default();
        changed.contains(view) || view.schema != "monitor" && moved.contains(contract)
    };
    if !engine.upgrade(state, has_changed) {
        for loaded in contracts {
            if let Some(memory) = memories.get_mut(&loaded.contract.name) {
                memory.marks = loaded.pii.paths().map(|path| (path.to_owned(), 0)).collect();
            }
        }
    }
}

/// Call before the state is restored.
pub fn upgrade_keys(engine: &Engine, state: &mut EngineState, contracts: &[Arc<LoadedContract>]) {
    for (rule, view) in contracts.iter().flat_map(|loaded| loaded.rules.iter().zip(&loaded.rule_views)) {
        if let Some(view) = view.filter(|_| rule.json_keys.contains(&true)) {
            engine.upgrade_json_keys(state, view, &rule.json_keys);
        }
    }
}
