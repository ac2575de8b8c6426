//! Sees to it that a target topic has the subject of a schema before the first message with that schema reaches it.
//!
//! Forwarding goes on if it fails. What the registry refuses is logged once, and tried again each minute.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stipule_decode::{Framing, MessagePart, RawBatch, SchemaId, named_schema};

use crate::clients::registry::{Copied, CopyError, ForwardedSchema, SubjectCopier};
use crate::config::Config;

const ROUND: Duration = Duration::from_mins(1);
/// Bytes with no frame can look like any number of ids. After so many in a round, keys or values wait for the next.
const MISSES_IN_A_ROUND: usize = 10;
/// No further retry of a round starts after this, since messages wait meanwhile.
const RETRY_TIME: Duration = Duration::from_millis(250);
const MAX_SETTLED: usize = 100_000;
const MAX_FAILED: usize = 1_000;

/// A schema, with the topics that it goes from and to.
type Named<'a> = (&'a str, &'a str, MessagePart, SchemaId);

/// The schemas that the messages of one batch name.
#[derive(Default)]
pub struct NamedSchemas<'a> {
    all: HashSet<Named<'a>>,
    /// Of the keys and of the values. Most messages name what the one before did.
    last: [Option<Named<'a>>; 2],
}

impl<'a> NamedSchemas<'a> {
    pub fn note(&mut self, raw: &RawBatch, message: usize, source: &'a str, target: &'a str) {
        for (part, last) in [MessagePart::Key, MessagePart::Value].into_iter().zip(&mut self.last) {
            let named = named_schema(raw, message, part, Framing::Confluent).map(|id| (source, target, part, id));
            if named != *last {
                self.all.extend(named);
                *last = named;
            }
        }
    }
}

pub struct TargetSubjects {
    copier: SubjectCopier,
    progress: Mutex<Progress>,
}

struct Progress {
    settled: HashSet<ForwardedSchema>,
    /// Each has been logged.
    failed: HashSet<ForwardedSchema>,
    round_began: Instant,
    /// The ids of this round that the registry did not have.
    misses: Vec<ForwardedSchema>,
    /// The registry has not answered in this round, and is not waited for again.
    is_down: bool,
}

impl Progress {
    /// Gives what is to be tried again, if a new round is due.
    fn begin_round(&mut self) -> Vec<ForwardedSchema> {
        if self.round_began.elapsed() < ROUND {
            return Vec::new();
        }
        self.round_began = Instant::now();
        self.misses.clear();
        self.is_down = false;
        let mut failed: Vec<_> = self.failed.iter().cloned().collect();
        // There may be no time for all of them.
        fastrand::shuffle(&mut failed);
        failed
    }

    fn is_new(&self, schema: &ForwardedSchema) -> bool {
        let alike = self.misses.iter().filter(|miss| miss.source == schema.source && miss.part == schema.part);
        !self.settled.contains(schema) && !self.failed.contains(schema) && alike.count() < MISSES_IN_A_ROUND
    }

    fn fail(&mut self, schema: ForwardedSchema, cause: &dyn std::fmt::Display) {
        if self.failed.len() < MAX_FAILED && !self.failed.contains(&schema) {
            let ForwardedSchema { target, part, id, .. } = &schema;
            tracing::warn!(
                "cannot register schema {id} for the {}s of {target}, so Kafka Connect cannot read them; forwarding goes on: {cause}",
                part.name()
            );
            self.failed.insert(schema);
        }
    }

    fn settle(&mut self, schema: ForwardedSchema) {
        if self.settled.len() >= MAX_SETTLED {
            self.settled.clear();
        }
        self.failed.remove(&schema);
        self.settled.insert(schema);
    }
}

impl TargetSubjects {
    /// None if there is no registry that needs it.
    pub fn new(config: &Config) -> anyhow::Result<Option<Self>> {
        let copier = config.registry.as_ref().map(SubjectCopier::new).transpose()?.flatten();
        let progress = Progress {
            settled: HashSet::new(),
            failed: HashSet::new(),
            round_began: Instant::now(),
            misses: Vec::new(),
            is_down: false,
        };
        Ok(copier.map(|copier| Self { copier, progress: Mutex::new(progress) }))
    }

    /// Waits for the registry only for a schema that is new to its target.
    pub fn register(&self, named: NamedSchemas<'_>) {
        let again = self.progress.lock().begin_round();
        let began = Instant::now();
        for schema in again.into_iter().take_while(|_| began.elapsed() < RETRY_TIME) {
            self.copy(schema);
        }
        for (source, target, part, id) in named.all {
            let schema = ForwardedSchema { source: source.to_owned(), target: target.to_owned(), part, id };
            let is_new = self.progress.lock().is_new(&schema);
            if is_new {
                self.copy(schema);
            }
        }
    }

    fn copy(&self, schema: ForwardedSchema) {
        let is_down = self.progress.lock().is_down;
        if is_down {
            return self.progress.lock().fail(schema, &"the schema registry has just failed");
        }
        let outcome = self.copier.copy(&schema);
        let mut progress = self.progress.lock();
        match outcome {
            Ok(Copied::Done) => progress.settle(schema),
            Ok(Copied::NotFound) => {
                progress.misses.push(schema.clone());
                progress.settle(schema);
            }
            Err(error) => {
                progress.is_down |= matches!(error, CopyError::Unavailable(_));
                progress.fail(schema, &error);
            }
        }
    }
}
