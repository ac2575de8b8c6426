//! Keeps learned contracts in step with the registry: its new PII tags, and the schemas that it could not give before.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stipule_decode::FetchError;
use stipule_monitor::alerts::Drift;
use stipule_rules::{SubjectSchema, tagged_as_pii};

use super::contract::LearnedContract;
use super::store::LearnedContracts;
use crate::config::RegistryConnection;
use crate::inference::{Lookups, SchemaGap};

const CHECK_EVERY: Duration = Duration::from_mins(5);
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// The subjects that one pass has not reached in this time wait for the next.
const LONGEST_PASS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct SubjectChecks {
    /// When to read the subject of each topic again. The others are read at once.
    due_at: HashMap<String, Instant>,
    paused_until: Option<Instant>,
    /// The topics whose unknown schemas have been looked for since the start.
    retried: HashSet<String>,
    /// The topics with an incomplete contract that can now be learned again.
    pub mendable: HashSet<String>,
}

impl SubjectChecks {
    /// Its subject has just been asked for.
    pub fn note_learned(&mut self, topic: &str, gap: Option<SchemaGap>) {
        let pause = if gap == Some(SchemaGap::NoAnswer) { RETRY_AFTER } else { CHECK_EVERY };
        self.due_at.insert(topic.to_owned(), Instant::now() + pause);
        self.retried.insert(topic.to_owned());
        self.mendable.remove(topic);
    }

    /// Reads the subjects that are due, and gives the fields that it has marked as PII.
    pub fn run(
        &mut self,
        store: &Mutex<LearnedContracts>,
        registry: &RegistryConnection,
        lookups: &mut Lookups,
    ) -> Vec<Drift> {
        let began = Instant::now();
        let mut marked = Vec::new();
        if self.paused_until.is_some_and(|until| began < until) {
            return marked;
        }
        let mut topics: Vec<_> = store.lock().by_topic().keys().cloned().collect();
        self.due_at.retain(|topic, _| topics.binary_search(topic).is_ok());
        self.retried.retain(|topic| topics.binary_search(topic).is_ok());
        self.mendable.retain(|topic| topics.binary_search(topic).is_ok());
        topics.retain(|topic| self.due_at.get(topic).is_none_or(|at| *at <= began));
        topics.sort_by_key(|topic| self.due_at.get(topic).copied());
        for topic in topics {
            let answer = lookups.subject(&topic, registry);
            let is_unanswered = matches!(answer, Err(FetchError::Unavailable(_)));
            self.due_at.insert(topic.clone(), Instant::now() + if is_unanswered { RETRY_AFTER } else { CHECK_EVERY });
            if !is_unanswered {
                marked.extend(self.apply(&topic, answer.ok().flatten().as_ref(), &mut store.lock()));
            }
            if lookups.has_hung() {
                self.paused_until = Some(Instant::now() + RETRY_AFTER);
            }
            if lookups.has_hung() || began.elapsed() >= LONGEST_PASS {
                break;
            }
        }
        marked
    }

    pub(super) fn apply(
        &mut self,
        topic: &str,
        schema: Option<&SubjectSchema>,
        store: &mut LearnedContracts,
    ) -> Vec<Drift> {
        let Some(mut learned) = store.by_topic().get(topic).cloned() else { return Vec::new() };
        match learned.stored.incomplete {
            None => {}
            Some(SchemaGap::NoAnswer) if schema.is_none() => {
                learned.stored.incomplete = None;
                store.insert(learned.clone());
            }
            // Its schemas may be under other subjects. But bytes that only seem to name one are not sampled again and again.
            Some(_) => {
                let is_first_try = self.retried.insert(topic.to_owned());
                if is_first_try || schema.is_some() {
                    self.mendable.insert(topic.to_owned());
                }
            }
        }
        schema.map(|schema| mark_tagged(&learned, schema, store)).unwrap_or_default()
    }
}

fn mark_tagged(learned: &LearnedContract, schema: &SubjectSchema, store: &mut LearnedContracts) -> Vec<Drift> {
    let contract = &learned.contract;
    let before: HashSet<_> = learned.pii_paths().collect();
    match learned.marked(tagged_as_pii(schema, contract)) {
        Ok(marked) => {
            let added = marked.pii_paths().filter(|path| !before.contains(path));
            let drift: Vec<_> = added.map(|path| Drift::of_pii(&contract.name, &path)).collect();
            if !drift.is_empty() {
                store.insert(marked);
            }
            drift
        }
        Err(error) => {
            tracing::error!("{} is learned anew, since a field cannot be marked as PII: {error}", contract.name);
            store.remove(contract.topic());
            Vec::new()
        }
    }
}
