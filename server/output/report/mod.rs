//! What `check` tells: for each contract, breaches first, each with its count, its share and some examples.

pub mod ci;
mod examples;
mod findings;
mod text;
mod violations;

use std::io::Write;

use serde_json::{Value, json};
use stipule_decode::Micros;
use stipule_rules::{CompiledRule, Severity, counters};

use super::{ExitStatus, GateFormat};
use crate::alerts::{Cause, Drift, Evidence, Example};
use crate::monitor::{ContractCounts, Monitor, StatusSnapshot, examples_of};
use crate::status::standing::{ContractStatus, ObjectiveStatus, Status};
pub use examples::Examples;
pub use violations::ViolationsFile;

pub struct Report<'a> {
    contracts: Vec<ContractReport<'a>>,
    /// What a reader should know beside the objectives, such as that a view has failed.
    notices: Vec<String>,
    /// An offset is a line, and not Kafka's.
    of_files: bool,
}

struct ContractReport<'a> {
    contract_counts: &'a ContractCounts,
    standing: &'a ContractStatus,
    rules: Vec<RuleReport<'a>>,
    /// Each objective, worst first, with what sets its failing messages apart.
    objectives: Vec<(&'a ObjectiveStatus, Vec<Cause>)>,
    drift: Vec<Drift>,
}

struct RuleReport<'a> {
    rule: &'a CompiledRule,
    checked: u64,
    violations: u64,
    examples: Vec<Example>,
}

impl<'a> Report<'a> {
    pub fn new(status_snapshot: &'a StatusSnapshot, monitor: &Monitor, examples: &Examples, of_files: bool) -> Self {
        let evidence = monitor.evidence();
        let drift = evidence.as_ref().map(Evidence::drift).unwrap_or_default();
        let contract = |(contract_counts, standing): (&'a ContractCounts, &'a ContractStatus)| {
            let name = &standing.contract.name;
            let rule = |rule: &'a CompiledRule| RuleReport {
                rule,
                checked: standing.checked_by(rule, contract_counts),
                violations: contract_counts.violations(rule),
                examples: examples.of(name, &rule.id).unwrap_or_else(|| {
                    examples_of(&status_snapshot.snapshot, &contract_counts.loaded, &rule.id, Micros::MIN)
                }),
            };
            let blame = |of: &ObjectiveStatus| {
                Some(evidence.as_ref().filter(|_| of.status == Status::Breached)?.blame(
                    name,
                    &of.objective.rules,
                    Micros::MIN,
                ))
            };
            let mut objectives: Vec<_> =
                standing.objectives.iter().map(|of| (of, blame(of).unwrap_or_default())).collect();
            objectives.sort_by_key(|(of, _)| {
                std::cmp::Reverse((
                    of.status == Status::Breached,
                    of.status == Status::Unknown,
                    of.objective.severity,
                    of.failed,
                ))
            });
            let drift = drift.iter().filter(|drift| drift.contract == *name).cloned().collect();
            ContractReport {
                contract_counts,
                standing,
                rules: contract_counts.loaded.rules.iter().map(rule).collect(),
                objectives,
                drift,
            }
        };
        let mut contracts: Vec<_> = status_snapshot.each_contract().map(contract).collect();
        contracts.sort_by_key(|contract| std::cmp::Reverse(contract.standing.status()));
        let views = status_snapshot.snapshot.relations().filter(|view| view.name().schema == "public");
        let notices = views.filter_map(|view| match (view.status(), view.errors()) {
            (stipule_engine::ViewStatus::Failed(why), _) => Some(format!("the view {} has failed: {why}", view.name())),
            (_, (rows, Some(why))) => Some(format!(
                "the view {} left out {}, the last because: {why}",
                view.name(),
                crate::text::counted(rows, "row")
            )),
            _ => None,
        });
        Self { contracts, notices: notices.collect(), of_files }
    }

    fn status(&self) -> Status {
        self.contracts.iter().map(|contract| contract.standing.status()).max().unwrap_or(Status::Skipped)
    }

    pub fn verdict(&self, fail_on: Severity) -> ExitStatus {
        let all = self.contracts.iter().flat_map(|contract| &contract.standing.objectives);
        ExitStatus::of(all.filter(|standing| standing.objective.severity >= fail_on).map(|standing| standing.status))
    }

    pub fn print(&self, format: GateFormat, fail_on: Severity) -> std::io::Result<()> {
        match format {
            GateFormat::Json => writeln!(std::io::stdout(), "{:#}", self.as_json()),
            GateFormat::Text => self.write_text(&mut anstream::stdout().lock()),
            format => ci::print(format, "check", &self.sections(fail_on)),
        }
    }

    fn as_json(&self) -> Value {
        let rule = |RuleReport { rule, checked, violations, examples }: &RuleReport<'_>| json!({"rule": rule.id, "checked": checked, "violations": violations, "examples": examples});
        let slo = |(standing, blame): &(&ObjectiveStatus, Vec<Cause>)| {
            let objective = &standing.objective;
            json!({
                "slo": objective.slo, "severity": objective.severity, "status": standing.status, "value": standing.value, "target": objective.target,
                "reason": standing.reason, "budget_remaining": standing.budget_remaining, "blame": blame.iter().map(Cause::to_string).collect::<Vec<_>>(),
            })
        };
        let contract = |ContractReport { contract_counts, standing, rules, objectives, drift }: &ContractReport<'_>| {
            let drift = drift.iter().map(
                |drift| json!({"field": drift.field, "change": drift.change, "observed_type": drift.observed_type}),
            );
            json!({
                "contract": standing.contract.name, "version": standing.contract.version, "status": standing.status(),
                "messages": contract_counts.messages(), "invalid_messages": contract_counts.count(counters::INVALID), "tombstones": contract_counts.count(counters::TOMBSTONES),
                "rules": Value::from_iter(rules.iter().map(rule)), "slos": Value::from_iter(objectives.iter().map(slo)), "drift": Value::from_iter(drift),
            })
        };
        json!({"status": self.status(), "contracts": Value::from_iter(self.contracts.iter().map(contract)), "notices": self.notices})
    }
}
