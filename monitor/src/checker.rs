//! Judges messages against one contract, and remembers nothing.

use std::sync::Arc;

use stipule_decode::{Limits, Micros, Schemas};
use stipule_engine::{Engine, RelationId, ViewStatus};
use stipule_rules::{CheckKind, Contract, Counter, Envelope, Mistake, Role, RuleKind};
use stipule_source::{MemorySource, Message, SourceError};

use crate::alerts::Violation;
use crate::assembly::Assembly;
use crate::contracts::{Definitions, RunOptions};
use crate::status::rows;

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error("there is no contract")]
    NoContract,
    #[error("{}", .0.message)]
    Mistake(Mistake),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("a check has stopped: {0}")]
    Stopped(String),
    #[error("stipule cannot read a message: its schema is unreadable, or a value is ambiguous")]
    Unreadable,
}

/// A contract that has been planned once, for any number of calls of [`Self::check`].
///
/// It works on the calling thread, which needs a stack of [`stipule_decode::STACK_BYTES`].
pub struct Checker {
    engine: Engine,
    topic: String,
    limits: Limits,
    unjudged: Vec<String>,
    /// The view of the counters, if a message may be unreadable: one with a registry's schema, or one of Debezium.
    totals: Option<RelationId>,
}

impl Checker {
    /// `versions` are those of one contract. The schemas that messages name are looked up in `schemas`.
    pub fn new(versions: &[Arc<Contract>], limits: &Limits, schemas: Option<Arc<Schemas>>) -> Result<Self, CheckError> {
        if versions.is_empty() {
            return Err(CheckError::NoContract);
        }
        let mut unjudged = Vec::new();
        let mut definitions = Definitions::default();
        for version in versions {
            let mut contract = Contract::clone(version);
            let queries = contract
                .rules
                .extract_if(.., |rule| matches!(rule.kind, RuleKind::Query { .. }) || version.needs_kafka_for(rule));
            unjudged.extend(queries.map(|rule| rule.name));
            contract.views.clear();
            contract.consumers.clear();
            contract.examples.clear();
            contract.overrides.clear();
            definitions.contracts.push(Arc::new(contract));
        }
        let run = RunOptions { schemas, ..RunOptions::default() };
        let assembly = Assembly::new(definitions, limits, &run, 0);
        if let Some(error) = assembly.errors().next() {
            return Err(CheckError::Mistake(error.clone()));
        }
        let loaded = assembly.contracts.first().ok_or(CheckError::NoContract)?;
        let needs_more =
            loaded.rules.iter().filter(|rule| rule.checked.is_empty() || rule.kind == CheckKind::References);
        unjudged.extend(needs_more.map(|rule| rule.id.clone()));
        let topic = loaded.contract.topic().to_owned();
        let totals = loaded
            .view(&Role::Totals)
            .filter(|_| run.schemas.is_some() || loaded.contract.source.envelope != Envelope::None);
        Ok(Self { engine: assembly.engine, topic, limits: limits.clone(), unjudged, totals })
    }

    /// The rules that need more than the messages of one call.
    pub fn unjudged(&self) -> &[String] {
        &self.unjudged
    }

    /// Gives the violations of each payload, as if all had arrived at `now`. `unique` and `lag()` see only these.
    pub fn check(&mut self, payloads: &[&[u8]], now: Micros) -> Result<Vec<Vec<Violation>>, CheckError> {
        let message = |payload: &&[u8]| Message { payload: Some(payload.to_vec()), at: now, ..Message::default() };
        let messages: Vec<_> = payloads.iter().map(message).collect();
        self.engine.reset();
        self.engine.read_all(&mut MemorySource::new(&self.topic, &messages, &self.limits), now)?;
        if let Some(view) = self.engine.failed().first().copied()
            && let ViewStatus::Failed(why) = self.engine.snapshot().get(view).status()
        {
            return Err(CheckError::Stopped(why.clone()));
        }
        let found: Vec<_> = self.engine.take_watched().iter().map(|violations| violations.rows()).collect();
        if let Some(totals) = self.totals {
            let totals = self.engine.snapshot().get(totals).rows().unwrap_or_default();
            if rows::each(&totals).any(|row| row.text("counter").map(Counter::parse) == Some(Counter::Unreadable)) {
                return Err(CheckError::Unreadable);
            }
        }
        let mut by_message = vec![Vec::new(); payloads.len()];
        for row in rows::each(&found) {
            by_message[row.count("kafka_offset") as usize].push(Violation::of_row(row));
        }
        Ok(by_message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTRACT: &str = "
name: orders
schema:
  - {name: id, type: bigint, nullable: false, unique: true}
  - {name: amount, type: int, range: [0, 1000]}
rules:
  - {name: never_falls, check: amount >= lag(amount) OVER (PARTITION BY id ORDER BY _seq)}
  - {name: few, query: 'SELECT * FROM orders WHERE amount > 100'}
";

    fn checker(limits: &Limits) -> Checker {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("orders.yaml");
        std::fs::write(&path, CONTRACT).unwrap();
        let loaded = Definitions::of(stipule_rules::load(&[path], &Default::default()));
        assert_eq!(
            loaded.mistakes.iter().find(|it| it.level == stipule_rules::Level::Error).map(|it| &it.message),
            None
        );
        Checker::new(&loaded.contracts, limits, None).unwrap()
    }

    fn broken(checker: &mut Checker, payloads: &[&str]) -> Vec<String> {
        let payloads: Vec<_> = payloads.iter().map(|payload| payload.as_bytes()).collect();
        let rules = |found: Vec<Violation>| {
            let mut rules: Vec<_> = found.into_iter().map(|violation| violation.rule).collect();
            rules.sort();
            rules.join(" ")
        };
        checker.check(&payloads, 1_772_359_200_000_000).unwrap().into_iter().map(rules).collect()
    }

    #[test]
    fn each_call_sees_only_its_own_messages() {
        let mut checker = checker(&Limits::default());
        assert_eq!(checker.unjudged(), ["few"]);
        for _ in 0..3 {
            let payloads = [r#"{"id": 1, "amount": 5}"#, "{", r#"{"id": 1, "amount": -1}"#, "{}"];
            let expected = ["", "decode", "amount.range id.unique never_falls", "id.required"];
            assert_eq!(broken(&mut checker, &payloads), expected);
            assert_eq!(broken(&mut checker, &[r#"{"id": 1, "amount": 0}"#]), [""]);
        }
    }

    #[test]
    fn a_check_that_stops_is_an_error_and_runs_again_in_the_next_call() {
        let limits = Limits { view_state_bytes: 100_000, ..Limits::default() };
        let mut checker = checker(&limits);
        let many: Vec<_> = (0..10_000).map(|id| format!(r#"{{"id": {id}, "amount": 1}}"#)).collect();
        let many: Vec<_> = many.iter().map(|payload| payload.as_bytes()).collect();
        assert!(matches!(checker.check(&many, 0), Err(CheckError::Stopped(_))));
        assert_eq!(broken(&mut checker, &[r#"{"id": 1}"#, r#"{"id": 1}"#]), ["", "id.unique"]);
    }
}
