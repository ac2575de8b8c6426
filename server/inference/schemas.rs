//! The schemas that a sample was written with.

use stipule_decode::raw::Origin;
use stipule_decode::{FetchError, MessagePart, RawBatch};
use stipule_engine::DecodedSample;
use stipule_rules::{StatedSchema, SubjectSchema};

use crate::config::Config;

/// The newest come first. It fails if messages name schemas and the registry does not answer, since the contract would
/// then lack the tags that say what is PII.
pub(super) fn stated(
    topic: &str,
    batches: &[RawBatch],
    sample: &DecodedSample,
    config: &Config,
    notes: &mut Vec<String>,
) -> anyhow::Result<Vec<StatedSchema>> {
    let mut schemas = Vec::new();
    if let Some(registry) = &config.registry_connection {
        let subject = MessagePart::Value.subject(topic);
        match registry.subjects.schema(&subject, None) {
            Ok(schema) => schemas.push(schema),
            Err(error) => match error.downcast_ref::<FetchError>() {
                Some(FetchError::Unavailable(cause)) if !sample.schema_ids.is_empty() => {
                    anyhow::bail!("cannot read the subject {subject}: {cause}")
                }
                Some(cause) => notes.push(format!("the subject {subject} and its tags are not used: {cause}")),
                None => {}
            },
        }
        for id in sample.schema_ids.iter().rev() {
            let found = registry.schemas.fetch(*id, &subject)?;
            let found = found.filter(|found| schemas.iter().all(|known| known.text != found.text));
            schemas.extend(found.map(|it| SubjectSchema { references: it.references, ..SubjectSchema::new(it.text) }));
        }
    }
    if let Some(Origin::Avro(schema)) = batches.first().map(|raw| &raw.origin) {
        schemas.insert(0, SubjectSchema::new(&schema.text));
    }
    let of_connect = sample.connect_schemas.iter().rev().cloned().map(StatedSchema::Connect);
    Ok(schemas.into_iter().map(StatedSchema::Text).chain(of_connect).collect())
}
