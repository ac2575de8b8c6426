//! Turns a sample of a topic into a contract, for `infer` and for `serve --learn`.

mod schemas;
mod topics;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use stipule_decode::{Decoder, RawBatch, StreamSpec};
use stipule_engine::Sampled;
use stipule_monitor::contracts::{RunOptions, stream_spec};
use stipule_rules::{
    CheckKind, Draft, Envelope, Inferred, MessageContent, Purpose, Sample, SampledMessage, StatedSchema, TopicFacts,
};

use crate::config::Config;
pub use schemas::{Lookups, SchemaGap};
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
pub fn infer(sample: &TopicSample, config: &Config, purpose: Purpose) -> anyhow::Result<Option<Inferred>> {
    let opened = OpenedSample::open(sample, config)?;
    Ok(opened.draft(opened.messages(), purpose)?.map(Draft::finish))
}

/// A sample that has been decoded, with its schemas.
pub struct OpenedSample<'a> {
    sample: &'a TopicSample,
    config: &'a Config,
    /// In the order of their arrival.
    messages: Vec<SampledMessage>,
    /// For each of them, the index of its batch and its index there.
    places: Vec<(usize, usize)>,
    schemas: Vec<StatedSchema>,
    notes: Vec<String>,
    pub gap: Option<SchemaGap>,
}

impl<'a> OpenedSample<'a> {
    pub fn open(sample: &'a TopicSample, config: &'a Config) -> anyhow::Result<Self> {
        Self::open_among(sample, config, &mut Lookups::default())
    }

    /// As one of several that share their look-ups.
    pub fn open_among(sample: &'a TopicSample, config: &'a Config, lookups: &mut Lookups) -> anyhow::Result<Self> {
        let stream = StreamSpec { topic: sample.topic.clone(), schemas: config.schemas(), ..StreamSpec::default() };
        let decoded = stipule_engine::sample(&sample.batches, stream, &config.limits)?;
        let mut notes = Vec::new();
        let (schemas, gap) = schemas::stated(&sample.topic, &sample.batches, &decoded, config, lookups, &mut notes)?;
        let places = decoded.messages.iter().map(|message| message.place).collect();
        let messages = decoded.messages.into_iter().map(message).collect();
        Ok(Self { sample, config, messages, places, schemas, notes, gap })
    }

    pub fn messages(&self) -> usize {
        self.messages.len()
    }

    /// From the first `count` messages.
    pub fn draft(&self, count: usize, purpose: Purpose) -> anyhow::Result<Option<Draft>> {
        let TopicSample { topic, facts, .. } = self.sample;
        let sample = Sample { topic, messages: &self.messages[..count], schemas: &self.schemas, facts: *facts };
        let Some(mut draft) = stipule_rules::infer(&sample, purpose) else { return Ok(None) };
        for note in &self.notes {
            draft.note(note);
        }
        if let Some(zone) = self.config.timezone {
            draft.default_to_zone(zone);
        }
        self.fit(&mut draft, count)?;
        Ok(Some(draft))
    }

    /// Decodes the first `count` messages as the contract will, so that what they hold does not breach it for good.
    fn fit(&self, draft: &mut Draft, count: usize) -> anyhow::Result<()> {
        let run = RunOptions { schemas: self.config.schemas(), ..RunOptions::default() };
        let stream = stream_spec(draft.contract(), &Arc::default(), &run);
        let decoder = Decoder::new(Arc::new(stream), &self.config.limits)?;
        let learned: HashSet<_> = self.places[..count].iter().collect();
        let mut found = BTreeMap::<_, usize>::new();
        for (place, raw) in self.sample.batches.iter().enumerate() {
            let findings = decoder.decode(raw)?.findings;
            for ((message, kind), path) in findings.messages.iter().zip(&findings.kinds).zip(&findings.fields) {
                if let Some(kind @ ("decode" | "type" | "required")) = kind
                    && learned.contains(&(place, *message as usize))
                {
                    *found.entry((path.unwrap_or_default().to_owned(), kind.to_owned())).or_default() += 1;
                }
            }
        }
        // Inner fields go first, since the object around them may give way to `json`.
        for ((path, kind), messages) in found.into_iter().rev() {
            draft.make_room(kind.parse::<CheckKind>()?, &path, messages);
        }
        Ok(())
    }
}

fn message(sampled: Sampled) -> SampledMessage {
    let envelope = match sampled.envelope {
        stipule_decode::Envelope::Debezium => Envelope::Debezium,
        stipule_decode::Envelope::DebeziumUnwrapped => Envelope::DebeziumUnwrapped,
        stipule_decode::Envelope::None | stipule_decode::Envelope::Upsert => Envelope::None,
    };
    let content = match sampled.row {
        None => MessageContent::Undecodable,
        Some(serde_json::Value::Null) => MessageContent::Deletion,
        Some(row) => MessageContent::Row(row, envelope),
    };
    SampledMessage { content, key: sampled.key, at: sampled.at }
}
