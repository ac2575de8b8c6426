//! The report of `check` as findings for a CI system.

use stipule_monitor::status::{ObjectiveStatus, Status};
use stipule_monitor::text::{count, counted};
use stipule_rules::{Counter, Severity};

use super::ci::{CaseOutcome, Finding, Section};
use super::{ContractReport, Report};

impl Report<'_> {
    pub(super) fn sections(&self, fail_on: Severity) -> Vec<Section> {
        let section = |report: &ContractReport<'_>| {
            let messages = report.counts.messages();
            let invalid = report.counts.count(&Counter::Invalid);
            let status = report.contract_status.status().name();
            Section {
                title: report.contract_status.contract.name.clone(),
                summary: format!("{status}, {}, {} invalid", counted(messages, "message"), count(invalid)),
                findings: report
                    .objectives
                    .iter()
                    .map(|(contract_status, _)| finding(report, contract_status, fail_on))
                    .collect(),
            }
        };
        self.contracts.iter().map(section).collect()
    }
}

fn finding(report: &ContractReport<'_>, slo_status: &ObjectiveStatus, fail_on: Severity) -> Finding {
    let contract = &report.contract_status.contract;
    let objective = &slo_status.objective;
    let outcome = match slo_status.status {
        Status::Ok => CaseOutcome::Passed,
        Status::Skipped => CaseOutcome::Skipped,
        _ if slo_status.is_learning => CaseOutcome::Skipped,
        _ if slo_status.severity() >= fail_on => CaseOutcome::Failed,
        _ => CaseOutcome::Warned,
    };
    let failing = || format!("{} of {} fail", count(slo_status.failed), count(slo_status.checked));
    let rules = report.rules.iter().filter(|rule| objective.rules.contains(&rule.rule.id));
    let lines = [slo_status.reason.clone().unwrap_or_else(failing), objective.promise.clone()];
    let examples = rules.flat_map(|rule| &rule.examples).map(super::ci::example);
    let of_rule = contract.rules.iter().find(|rule| rule.name == objective.slo).map(|rule| &rule.place);
    let of_field = || Some(&contract.field(objective.fields.first()?)?.place);
    Finding {
        outcome,
        label: slo_status.status.name(),
        subject: objective.slo.clone(),
        lines: lines.into_iter().filter(|line| !line.is_empty()).chain(examples.take(3)).collect(),
        place: (outcome != CaseOutcome::Passed)
            .then(|| of_rule.or_else(of_field))
            .flatten()
            .unwrap_or(&contract.place)
            .clone(),
    }
}
