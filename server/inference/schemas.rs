//! The schemas that a sample was written with.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stipule_decode::raw::Origin;
use stipule_decode::{FetchError, MessagePart, RawBatch};
use stipule_engine::DecodedSample;
use stipule_rules::{StatedSchema, SubjectSchema};

use crate::config::{Config, RegistryConnection};

/// A failure that comes sooner may be about one subject only, and holds nothing up.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

/// Why a contract was inferred without the schemas of its messages. The names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum SchemaGap {
    #[error("the messages seem to name a schema, but no `registry` is configured")]
    NoRegistry,
    #[error("the messages seem to name a schema, but the registry does not know it")]
    UnknownSchema,
    #[error("the registry did not answer, so the topic's subject and its tags are not used")]
    NoAnswer,
}

/// The look-ups of one pass over some topics. Once the registry has hung, the rest fail at once.
#[derive(Default)]
pub struct Lookups {
    outage: Option<FetchError>,
}

impl Lookups {
    fn ask<T>(&mut self, ask: impl FnOnce() -> Result<T, FetchError>) -> Result<T, FetchError> {
        if let Some(outage) = &self.outage {
            return Err(outage.clone());
        }
        let began = Instant::now();
        let answer = ask();
        if let Err(error @ FetchError::Unavailable(_)) = &answer
            && began.elapsed() >= SLOW_FAILURE
        {
            self.outage = Some(error.clone());
        }
        answer
    }

    pub fn has_hung(&self) -> bool {
        self.outage.is_some()
    }

    /// The latest schema of a topic's values, if it has a subject.
    pub fn subject(&mut self, topic: &str, registry: &RegistryConnection) -> Result<Option<SubjectSchema>, FetchError> {
        self.ask(|| match registry.subjects.schema(&MessagePart::Value.subject(topic), None) {
            Ok(schema) => Ok(Some(schema)),
            Err(error) => error.downcast::<FetchError>().map_or(Ok(None), |error| Err(*error)),
        })
    }
}

/// The newest come first. It fails if messages name schemas and the registry does not answer, since the contract would
/// then lack the tags that say what is PII.
pub(super) fn stated(
    topic: &str,
    batches: &[RawBatch],
    sample: &DecodedSample,
    config: &Config,
    lookups: &mut Lookups,
    notes: &mut Vec<String>,
) -> anyhow::Result<(Vec<StatedSchema>, Option<SchemaGap>)> {
    let mut gap = None;
    let mut schemas = Vec::new();
    if let Some(registry) = &config.registry_connection {
        let subject = MessagePart::Value.subject(topic);
        match lookups.subject(topic, registry) {
            Ok(schema) => schemas.extend(schema),
            Err(FetchError::Unavailable(cause)) if !sample.schema_ids.is_empty() => {
                anyhow::bail!("cannot read the subject {subject}: {cause}")
            }
            Err(cause) => {
                gap = matches!(cause, FetchError::Unavailable(_)).then_some(SchemaGap::NoAnswer);
                notes.push(format!("the subject {subject} and its tags are not used: {cause}"));
            }
        }
        for id in sample.schema_ids.iter().rev() {
            let found = lookups.ask(|| registry.schemas.fetch(*id, &subject))?;
            let found = found.filter(|found| schemas.iter().all(|known| known.text != found.text));
            schemas.extend(found.map(|it| SubjectSchema { references: it.references, ..SubjectSchema::new(it.text) }));
        }
    }
    if sample.unknown_frames * 2 > sample.messages.len() {
        let why = if config.registry.is_some() { SchemaGap::UnknownSchema } else { SchemaGap::NoRegistry };
        notes.push(why.to_string());
        gap = Some(why);
    }
    if let Some(Origin::Avro(schema)) = batches.first().map(|raw| &raw.origin) {
        schemas.insert(0, SubjectSchema::new(&schema.text));
    }
    let of_connect = sample.connect_schemas.iter().rev().cloned().map(StatedSchema::Connect);
    Ok((schemas.into_iter().map(StatedSchema::Text).chain(of_connect).collect(), gap))
}
