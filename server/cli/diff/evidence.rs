//! What the new version of a contract would have made of real messages. Both versions judge them in one reading.

use std::sync::Arc;

use serde::Serialize;
use stipule_monitor::alerts::Violation;
use stipule_monitor::contracts::{ContractCounts, Definitions};
use stipule_rules::{Comparison, CompiledRule, Contract, Counter, Field, FieldType, LoadedFiles, RuleKind};

use crate::cli::inputs::Inputs;
use crate::cli::options::threads;
use crate::config::Config;
use crate::loading::{assemble, offline_monitor};
use crate::output::report::Examples;

#[derive(Serialize)]
pub(super) struct ContractImpact {
    #[serde(skip)]
    pub contract: String,
    pub messages: u64,
    pub invalid_messages: u64,
    /// None if the old version could not be run beside the new.
    pub old_invalid_messages: Option<u64>,
    /// The new and changed rules that messages break.
    pub rules: Vec<RuleImpact>,
}

#[derive(Serialize)]
pub(super) struct RuleImpact {
    pub rule: String,
    pub violations: u64,
    pub old_violations: Option<u64>,
    pub examples: Vec<Violation>,
}

fn name_of_old(contract: &str) -> String {
    format!("{contract} (old)")
}

pub(super) fn gather(
    comparisons: &[Comparison],
    new: &LoadedFiles,
    inputs: &Inputs,
    config: &Config,
) -> anyhow::Result<Vec<ContractImpact>> {
    let mut new = new.clone();
    let mut olds = Vec::new();
    for contract in &mut new.contracts {
        let is_its = |comparison: &&Comparison| comparison.new.is_some_and(|new| new.name == contract.name);
        if let Some(old) = comparisons.iter().rfind(is_its).and_then(|comparison| comparison.old) {
            keep_masked(&old.fields, &mut contract.fields);
            olds.push(Arc::new(beside(old, contract)));
        }
    }
    let alone = Definitions::of(new);
    let plan = inputs.plan(&alone)?;
    let mut both = alone.clone();
    let run = plan.run_options(None);
    both.contracts.extend(olds);
    let assembly = crate::loading::plan(both, config, &run);
    let assembly = if assembly.errors().next().is_none() { assembly } else { assemble(alone.clone(), config, &run)? };
    let mut monitor = offline_monitor(assembly, config);
    let mut examples = Examples::default();
    let opened = plan.open(&monitor, config, None)?;
    let status_snapshot =
        opened.read_whole(&mut monitor, threads(None), &mut |violations| examples.note(violations))?;
    let of = |name: &str| {
        status_snapshot.contracts.iter().find(|counts| counts.loaded.contract.name == name).map(Arc::as_ref)
    };
    let read = alone.contracts.iter().filter_map(|contract| of(&contract.name)).filter(|new| new.loaded.has_input);
    Ok(read.map(|new| evidence(new, of(&name_of_old(&new.loaded.contract.name)), &examples)).collect())
}

/// The old version under a name of its own, on the new one's topic, with only what judges single messages.
fn beside(old: &Contract, new: &Contract) -> Contract {
    let mut contract = old.clone();
    contract.name = name_of_old(&new.name);
    contract.source.topic = Some(new.topic().to_owned());
    contract.rules.retain(|rule| {
        !matches!(rule.kind, RuleKind::Query { .. } | RuleKind::Distribution { .. } | RuleKind::Learned(_))
    });
    contract.views.clear();
    contract.consumers.clear();
    contract.overrides.clear();
    contract.sla = Default::default();
    contract
}

/// The examples end up in a pull request, which must not show a value because it proposes that it is no PII.
fn keep_masked(old: &[Field], new: &mut [Field]) {
    fn holds_pii(field: &Field) -> bool {
        field.pii || field.children().iter().any(holds_pii)
    }
    for before in old.iter().filter(|field| holds_pii(field)) {
        let Some(after) = new.iter_mut().find(|field| field.name == before.name) else { continue };
        match (&before.kind, &mut after.kind) {
            (FieldType::Object { fields: before_fields, .. }, FieldType::Object { fields, .. }) if !before.pii => {
                keep_masked(before_fields, fields);
            }
            _ => after.pii = true,
        }
    }
}

fn evidence(new: &ContractCounts, old: Option<&ContractCounts>, examples: &Examples) -> ContractImpact {
    let contract = new.loaded.contract.name.clone();
    let of_rule = |rule: &CompiledRule| {
        let before = old.and_then(|old| Some((old, old.loaded.rules.iter().find(|other| other.id == rule.id)?)));
        let violations = new.violations(rule);
        let old_violations = before.map(|(old, rule)| old.violations(rule));
        let is_same =
            old_violations == Some(violations) && before.is_some_and(|(_, before)| before.identity == rule.identity);
        (violations > 0 && !is_same).then(|| RuleImpact {
            rule: rule.id.clone(),
            violations,
            old_violations,
            examples: examples.of(&contract, &rule.id).unwrap_or_default(),
        })
    };
    ContractImpact {
        messages: new.messages(),
        invalid_messages: new.count(&Counter::Invalid),
        old_invalid_messages: old.map(|old| old.count(&Counter::Invalid)),
        rules: new.loaded.rules.iter().filter(|rule| !rule.checked.is_empty()).filter_map(of_rule).collect(),
        contract,
    }
}
