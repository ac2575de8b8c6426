//! Turns a sample of a topic into a contract, for `infer` and for `serve --learn`.

mod topics;

use stipule_decode::{RawBatch, StreamSpec};
use stipule_rules::{Inferred, Purpose, TaggedFields, TopicFacts};

use crate::config::Config;
pub use topics::reason_to_leave_out;

/// Some of the messages of one topic or file.
#[derive(Clone, Debug, Default)]
pub struct TopicSample {
    pub topic: String,
    /// In any order, with their tombstones. They are not masked.
    pub batches: Vec<RawBatch>,
    pub facts: TopicFacts,
}

/// Gives `None` if the sample has no message to learn from. It may wait for the registry, and fails if that cannot be
/// read. Call it on a thread with a stack of [`stipule_decode::STACK_BYTES`].
pub fn infer(sample: &TopicSample, config: &Config, _purpose: Purpose) -> anyhow::Result<Option<Inferred>> {
    let stream = StreamSpec { topic: sample.topic.clone(), schemas: config.schemas(), ..StreamSpec::default() };
    let messages = stipule_engine::sample(&sample.batches, stream, &config.limits)?;
    if messages.iter().all(|(message, _)| message.is_none()) {
        return Ok(None);
    }
    let registry = config.registry_connection.as_ref();
    let tagged = registry.map(|registry| TaggedFields::of_topic(&sample.topic, registry.subjects.clone()));
    Ok(Some(stipule_rules::infer(&sample.topic, &messages, &tagged.unwrap_or_default())))
}
