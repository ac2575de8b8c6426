//! A contract as a job for Apache Flink, and as views over what that job reports.
//!
//! Flink's JSON format coerces, and its arithmetic wraps around or fails the job. So the job's SQL reads, looks for
//! repeats, counts and writes, and leaves each message's verdict to the functions of `deploy/flink`, which are given
//! the contract as a plan in JSON. Both are made from the compiled rules, so that none can be forgotten.

mod expression;
mod functions;
mod pattern;
mod plan;
mod reports;
mod script;
mod term;

use super::{Compiled, CompiledRule, Horizon, compile};
use crate::{CheckKind, Contract, DeclaredFormat, Envelope, ExportedContract, Mistake, Mode, Observed, Origin};

const NEEDS_MESSAGES: &str = "it needs the messages themselves, which stay in Flink";

/// A contract whose messages are judged on Apache Flink.
#[derive(Clone, Debug)]
pub struct FlinkJob {
    contract: Contract,
    compiled: Compiled,
    plan: plan::JobPlan,
    /// The names of its topics start so.
    stem: String,
    reports: Contract,
}

impl FlinkJob {
    /// Its topics are named `topic_prefix`, the contract's name, and `.counts` or `.violations`. Fails with all that
    /// cannot be translated.
    pub fn new(contract: &Contract, topic_prefix: &str) -> Result<Self, Vec<Mistake>> {
        let mut compiled = compile(contract, &[], Horizon::default());
        for objective in &mut compiled.objectives {
            if objective.learning.as_ref().is_some_and(|learning| matches!(learning.observed, Observed::Nulls { .. })) {
                objective.skipped = Some(NEEDS_MESSAGES.into());
            }
        }
        let stem = format!("{topic_prefix}{}", contract.name);
        let refuse = |what| Mistake::error(&contract.place, format!("Flink cannot run `{}`: {what}", contract.name));
        let mut mistakes: Vec<_> = obstacles(contract, &stem).map(refuse).collect();
        match plan::JobPlan::new(contract, &compiled) {
            Ok(plan) if mistakes.is_empty() => {
                Ok(Self { contract: contract.clone(), compiled, plan, reports: reports::stream(contract, &stem), stem })
            }
            planned => {
                mistakes.extend(planned.err().into_iter().flatten());
                Err(mistakes)
            }
        }
    }

    /// The job in Flink SQL, and the rules and objectives that it leaves out.
    pub fn write(&self, brokers: &str) -> ExportedContract {
        let Compiled { rules, objectives, .. } = &self.compiled;
        let levels = objectives.iter().filter(|objective| rules.iter().all(|rule| rule.id != objective.slo));
        let levels = levels.filter_map(|objective| Some((&objective.slo, objective.skipped.as_deref()?)));
        let all = rules.iter().filter_map(|rule| Some((&rule.id, left_out(rule)?))).chain(levels);
        ExportedContract {
            text: script::write(self, brokers),
            left_out: all.map(|(id, why)| format!("{id}: {why}")).collect(),
        }
    }

    /// The stream of what the job writes, which is read in the place of the contract's own.
    pub fn reports(&self) -> &Contract {
        &self.reports
    }

    /// The job reports it. It differs when the job would give other verdicts or counts.
    pub fn fingerprint(&self) -> &str {
        &self.plan.fingerprint
    }
}

/// Why the job does not judge a rule, if it does not.
fn left_out(rule: &CompiledRule) -> Option<&str> {
    match rule.kind {
        CheckKind::References => Some("it needs the messages of two topics, and a Flink job reads one"),
        CheckKind::Window | CheckKind::Query | CheckKind::Distribution | CheckKind::Learned => Some(NEEDS_MESSAGES),
        _ => rule.skipped.as_deref(),
    }
}

fn obstacles(contract: &Contract, stem: &str) -> impl Iterator<Item = &'static str> {
    let is_json = match contract.source.format {
        Some(format) => format == DeclaredFormat::Json,
        None => !matches!(contract.origin, Origin::Avro(_) | Origin::Protobuf { .. }),
    };
    let is_text = contract.source.format == Some(DeclaredFormat::Text);
    let writes_violations = contract.quarantine.as_ref().is_some_and(|topics| topics.violations.is_some());
    let all = [
        (is_text, "its messages are text, and the job reads only JSON"),
        (!is_json && !is_text, "its messages are Avro or Protobuf, and the job reads only JSON"),
        (contract.source.envelope != Envelope::None, "it has a `source.envelope`"),
        (contract.topic().starts_with('^'), "its `source.topic` is a pattern"),
        (contract.mode == Mode::Enforce, "it has `mode: enforce`"),
        (writes_violations, "it has `quarantine.violations`, and the job has a topic of its own for those"),
        (
            !crate::read::is_topic(&format!("{stem}.violations")),
            "its name, after `flink.topic_prefix`, cannot be part of the name of a topic",
        ),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, what)| what)
}
