//! Judges a few messages in a monitor of their own, so that no count is touched.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::bail;
use parking_lot::Mutex;
use stipule_rules::{Contract, RuleKind};
use stipule_source::{MemorySource, Message};

use super::{Assembly, Definitions, Monitor, Setting, example, rows};
use crate::alerts::Example;
use crate::config::Config;

pub struct Trial {
    /// For each message.
    pub violations: Vec<Vec<Example>>,
    /// The rules that need more than these messages.
    pub unjudged: Vec<String>,
}

/// `versions` are those of one contract. `unique` and `lag()` see only these messages.
pub fn trial(versions: &[Arc<Contract>], messages: &[Message], config: &Config) -> anyhow::Result<Trial> {
    let mut unjudged = Vec::new();
    let mut by_itself = |contract: &Arc<Contract>| {
        let mut contract = Contract::clone(contract);
        let queries = contract.rules.extract_if(.., |rule| matches!(rule.kind, RuleKind::Query { .. }));
        unjudged.extend(queries.map(|rule| rule.name));
        (contract.views, contract.consumers, contract.examples, contract.overrides) = Default::default();
        Arc::new(contract)
    };
    let definitions =
        Definitions { contracts: versions.iter().map(&mut by_itself).collect(), ..Definitions::default() };
    let assembly =
        Assembly::new(definitions, &config.limits, &Setting { schemas: config.schemas(), ..Setting::default() });
    if let Some(error) = assembly.errors().next() {
        bail!("{}", error.message);
    }
    let (Some(loaded), now) = (assembly.contracts.first().cloned(), crate::time::now()) else {
        bail!("there is no contract")
    };
    unjudged.extend(
        loaded
            .rules
            .iter()
            .filter(|rule| rule.checked.is_empty() || rule.kind == "references")
            .map(|rule| rule.id.clone()),
    );
    let monitor = Monitor::new(assembly, config);
    let (intake, found) = (monitor.intake(now), Mutex::new((monitor, vec![Vec::new(); messages.len()])));
    intake.read(&mut MemorySource::new(loaded.contract.topic(), messages, &config.limits), 1, &|step| {
        let (monitor, by_message) = &mut *found.lock();
        monitor.take(step, now, &mut |_, violations, _| {
            let batches: Vec<_> = violations.iter().map(|found| found.rows()).collect();
            rows::each(&batches).for_each(|row| by_message[row.count("kafka_offset") as usize].push(example(row)));
        });
        ControlFlow::Continue(())
    })?;
    Ok(Trial { violations: found.into_inner().1, unjudged })
}
