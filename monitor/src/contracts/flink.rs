//! Contracts that are judged on Apache Flink: which they are, and how far their jobs say that they have read.

use std::collections::HashMap;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_engine::{Batch, SqlError, SqlErrorKind};
use stipule_rules::{Contract, Counter, FlinkJob, Mistake, Pii};

use super::{Definitions, FlinkSettings};
use crate::status::rows;

/// By the name of their contracts.
pub type Jobs = HashMap<String, Arc<FlinkJob>>;

/// The job of a contract, or all that stands in its way.
pub fn job(definitions: &Definitions, contract: &Contract, settings: &FlinkSettings) -> Result<FlinkJob, Vec<Mistake>> {
    if definitions.contracts.iter().filter(|other| other.name == contract.name).count() > 1 {
        let message = format!("Flink cannot run `{}`: several of its versions are loaded", contract.name);
        return Err(vec![Mistake::error(&contract.place, message).with_hint("load one version")]);
    }
    let pii = Pii::of(contract, definitions.contracts.iter().map(Arc::as_ref));
    FlinkJob::new(&pii.marked(contract), &settings.topic_prefix)
}

pub fn jobs(definitions: &Definitions, settings: &FlinkSettings, mistakes: &mut Vec<Mistake>) -> Jobs {
    let mut jobs = Jobs::new();
    for name in &settings.contracts {
        match definitions.newest().find(|loaded| loaded.name == *name).map(|found| job(definitions, found, settings)) {
            Some(Ok(job)) => {
                jobs.insert(name.clone(), Arc::new(job));
            }
            Some(Err(refusals)) => mistakes.extend(refusals),
            // Processes that split contracts by folder may share one config.
            None => tracing::warn!("`flink.contracts` names {name:?}, which is not loaded"),
        }
    }
    jobs
}

/// Says why SQL cannot find the stream of a contract that runs on Flink.
pub fn explain(jobs: &Jobs, mut error: SqlError) -> SqlError {
    if error.kind == SqlErrorKind::UnknownRelation
        && let Some(name) = &error.unknown_name
        && jobs.contains_key(name)
    {
        error.hint = Some(format!("`{name}` runs on Flink, so its messages are not here for SQL to read"));
    }
    error
}

/// What a job has said of itself.
#[derive(Clone, Default)]
pub struct JobProgress {
    /// The time up to which it has read the contract's topic.
    pub read_to: Option<Micros>,
    pub problem: Option<String>,
    /// It judges by other rules than those that are loaded.
    pub differs: bool,
}

impl JobProgress {
    pub fn take(&mut self, batch: &Batch, job: &FlinkJob) {
        if batch.stream() != job.reports().name {
            return;
        }
        for row in rows::each(&[batch.messages()])
            .filter(|row| row.text("counter").map(Counter::parse) == Some(Counter::Progress))
        {
            self.differs = row.text("fingerprint") != Some(job.fingerprint());
            if self.differs {
                self.problem = Some("the Flink job was compiled from other rules than those that are loaded".into());
            } else {
                self.read_to = self.read_to.max(row.time("read_to"));
                self.problem = row.text("problem").map(|problem| format!("the Flink job says: {problem}"));
            }
        }
    }
}
