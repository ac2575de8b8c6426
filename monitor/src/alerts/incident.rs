//! An incident, as the API, the webhook and checkpoints hold it.

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_rules::{Measure, Severity};

use super::{Cause, Evidence, condition, fields, operator};
use crate::status::rows::Row;
use crate::status::{ContractStatus, ObjectiveStatus};
use crate::{text, time};

const MAX_EXAMPLES: usize = 3;
pub(super) const ONE_FAULT_WITHIN: Micros = 3_600 * time::SECOND;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: u64,
    /// Empty for what concerns the whole process, such as a broker outage.
    pub contract: String,
    pub slo: String,
    /// The highest that it has reached. In a notification: that at which it is told.
    pub severity: Severity,
    pub summary: String,
    pub promise: String,
    /// As last seen while it was breached.
    pub value: Option<f64>,
    pub target: Option<f64>,
    /// The value and the target, for people.
    pub reading: Option<String>,
    #[serde(with = "time")]
    pub started_at: Micros,
    #[serde(with = "time")]
    pub opened_at: Micros,
    #[serde(with = "time::optional")]
    pub escalated_at: Option<Micros>,
    #[serde(with = "time::optional")]
    pub acknowledged_at: Option<Micros>,
    pub acknowledged_by: Option<String>,
    /// Its objective is learned, and can be told that this is normal.
    #[serde(default)]
    pub is_learned: bool,
    /// When someone did.
    #[serde(default, with = "time::optional")]
    pub called_normal_at: Option<Micros>,
    #[serde(with = "time::optional")]
    pub resolved_at: Option<Micros>,
    /// Since when its objective has been met again, while it is.
    #[serde(default, with = "time::optional")]
    pub met_at: Option<Micros>,
    /// It ended while still breached, because the schedule of its objective closed.
    #[serde(default)]
    pub ended_by_schedule: bool,
    /// It was found in a backlog, and has not been seen to last into the present.
    pub in_backlog: bool,
    pub examples: Vec<Violation>,
    pub blame: Vec<Cause>,
    /// Enough messages were compared, so that no blame means that nothing sets the failing ones apart.
    #[serde(default)]
    pub blame_is_conclusive: bool,
    /// The names of those that read what is affected.
    pub consumers: Vec<String>,
    pub runbook: Option<String>,
    pub link: Option<String>,
}

/// A violation, already masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub rule: String,
    pub field: Option<String>,
    pub observed: Option<String>,
    pub message: String,
    pub kafka_partition: Option<i32>,
    pub kafka_offset: Option<i64>,
}

impl Incident {
    pub fn new(id: u64, contract: &str, slo: &str, severity: Severity, at: Micros) -> Self {
        Self {
            id,
            contract: contract.to_owned(),
            slo: slo.to_owned(),
            severity,
            started_at: at,
            opened_at: at,
            ..Self::default()
        }
    }

    /// What to call its contract.
    pub fn subject(&self) -> &str {
        operator::subject(&self.contract, self.slo == operator::READABLE)
    }

    pub fn as_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self);
        json["status"] = self.status().into();
        json
    }

    pub fn status(&self) -> &'static str {
        match (self.resolved_at, self.acknowledged_at) {
            (Some(_), _) => "resolved",
            (None, Some(_)) => "acknowledged",
            (None, None) => "open",
        }
    }

    /// Whether two incidents of a contract are plainly one fault: a stream that has stopped, or the same blame.
    pub(super) fn shares_cause_with(&self, other: &Self) -> bool {
        let is_absence = |incident: &Self| matches!(incident.slo.as_str(), "sla.freshness" | "sla.volume");
        self.opened_at.abs_diff(other.opened_at) <= ONE_FAULT_WITHIN.unsigned_abs()
            && ((is_absence(self) && is_absence(other))
                || self.proven_cause().zip(other.proven_cause()).is_some_and(|(a, b)| a.is_same_as(b)))
    }

    fn proven_cause(&self) -> Option<&Cause> {
        self.blame.first().filter(|cause| !cause.is_tentative)
    }

    /// Brings it up to date with a status that fires.
    pub(super) fn describe(&mut self, of: &ContractStatus, slo_status: &ObjectiveStatus, evidence: &dyn Evidence) {
        let objective = &slo_status.objective;
        let companions = self.companion_fields(of);
        let mut summary = condition::summary(slo_status);
        if !companions.is_empty() {
            summary += &format!("; NULLs rose with it in {}", companions.join(", "));
        }
        self.summary = text::cut(summary, 1_000);
        self.promise.clone_from(&objective.promise);
        self.value = slo_status.value.filter(|value| value.is_finite());
        self.target = objective.target;
        self.is_learned = objective.learning.is_some();
        self.reading = self.value.map(|value| match self.target {
            Some(target) => format!("{} (target {})", show(value, objective.measure), show(target, objective.measure)),
            None => show(value, objective.measure),
        });
        self.runbook = objective.runbook.clone().or_else(|| of.contract.runbook.clone());
        let mut affected = [objective.fields.clone(), companions].concat();
        if !objective.rules.is_empty() {
            let examples = evidence.examples(&self.contract, &objective.rules, self.started_at);
            // A stated share covers many fields, of which only those that fail are affected.
            let failing: Option<Vec<_>> = examples.iter().map(|example| example.field.clone()).collect();
            if objective.rules.len() > 1 && !examples.is_empty() {
                affected = failing.unwrap_or_default();
            }
            if !examples.is_empty() {
                self.examples = varied(examples);
            }
        }
        if !objective.rules.is_empty() || matches!(objective.measure, Measure::NullShare | Measure::Messages) {
            let mut blame = evidence.blame(of, slo_status, self.started_at);
            for cause in &mut blame {
                cause.keep_first_of(&self.blame);
            }
            // What was proven at the start stays true once the samples no longer show it.
            if blame.first().is_some_and(|cause| !cause.is_tentative) || self.proven_cause().is_none() {
                self.blame = blame;
            }
            self.blame_is_conclusive |= evidence.can_blame(of, slo_status, self.started_at);
        }
        // A monitor that cannot read says nothing about the data.
        for consumer in of.contract.consumers.iter().filter(|_| self.slo != operator::READABLE) {
            if fields::consumer_reads(consumer, &affected) && !self.consumers.contains(&consumer.name) {
                self.consumers.push(consumer.name.clone());
            }
        }
    }

    /// What a person needs to act, as labelled lines that are safe to show.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("Problem", self.summary.clone()), ("Promise", self.promise.clone())];
        lines.extend(self.reading.clone().map(|reading| ("Value", reading)));
        lines.push(("Since", time::for_people(self.started_at)));
        if let Some(at) = self.resolved_at {
            let lasted = time::span(at.saturating_sub(self.started_at));
            lines.push(("Resolved", format!("{}, after {lasted}", time::for_people(at))));
        } else if let Some(at) = self.met_at {
            lines.push(("Met again", time::for_people(at)));
        } else if let Some(at) = self.escalated_at {
            lines.push(("Escalated", format!("unacknowledged for {}", time::span(at.saturating_sub(self.opened_at)))));
        }
        lines.extend(self.blame.iter().map(|cause| ("Blame", cause.to_string())));
        if self.resolved_at.is_none() {
            lines.extend(self.examples.iter().map(|example| ("Example", example.to_string())));
        }
        lines.push(("Consumers", self.consumers.join(", ")));
        lines.extend(self.runbook.clone().map(|runbook| ("Runbook", runbook)));
        lines.extend(self.link.clone().map(|link| ("Link", link)));
        lines.retain(|(_, line)| !line.is_empty());
        lines.into_iter().map(|(label, line)| (label, text::one_line(&line, 600))).collect()
    }
}

impl Violation {
    /// From a row of `monitor.violations`.
    pub fn of_row(row: Row<'_>) -> Self {
        let text = |name| row.text(name).map(str::to_owned);
        Self {
            rule: text("rule").unwrap_or_default(),
            field: text("field"),
            observed: text("observed"),
            message: text("message").unwrap_or_default(),
            kafka_partition: row.integer("kafka_partition").and_then(|partition| partition.try_into().ok()),
            kafka_offset: row.integer("kafka_offset"),
        }
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let (Some(partition), Some(offset)) = (self.kafka_partition, self.kafka_offset) {
            write!(f, "partition {partition}, offset {}: ", text::count(offset))?;
        }
        write!(f, "{}", self.message)?;
        match &self.observed {
            Some(observed) if !self.message.contains(observed) => write!(f, " (got {observed})"),
            _ => Ok(()),
        }
    }
}

/// A few examples of bounded size, from as many rules as there are.
fn varied(examples: Vec<Violation>) -> Vec<Violation> {
    let mut rules = std::collections::HashSet::new();
    let (first, rest): (Vec<_>, Vec<_>) = examples.into_iter().partition(|example| rules.insert(example.rule.clone()));
    let bounded = |example: Violation| Violation {
        observed: example.observed.map(|observed| text::cut(observed, 200)),
        message: text::cut(example.message, 300),
        ..example
    };
    first.into_iter().chain(rest).take(MAX_EXAMPLES).map(bounded).collect()
}

fn show(value: f64, measure: Measure) -> String {
    match measure {
        Measure::PassingShare | Measure::NullShare => text::percent(value),
        Measure::Age | Measure::Lag => time::span((value * 1e6) as Micros),
        Measure::Messages | Measure::Rows => text::count(value.round() as i64),
        Measure::Aggregate => text::number(value),
        _ => format!("{value:.3}"),
    }
}
