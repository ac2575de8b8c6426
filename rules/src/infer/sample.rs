//! What a contract is inferred from.

use serde_json::Value;

use crate::{Envelope, SubjectSchema};

/// Some messages of one topic or file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    pub topic: &'a str,
    /// In the order of their arrival.
    pub messages: &'a [SampledMessage],
    /// Those that the messages may have been written with. Where they differ, the first counts.
    pub schemas: &'a [StatedSchema],
    pub facts: TopicFacts,
}

#[derive(Clone, Debug)]
pub struct SampledMessage {
    pub content: MessageContent,
    /// Its Kafka key, which is null if it cannot be read.
    pub key: Option<Value>,
    /// Its Kafka timestamp, in microseconds.
    pub at: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum MessageContent {
    /// An object without its wrappers, and the envelope that it came in.
    Row(Value, Envelope),
    /// A tombstone, or a change event that has no row.
    Deletion,
    /// Text, bytes, or JSON that is no object.
    Undecodable,
}

/// What a producer says of its messages.
#[derive(Clone, Debug)]
pub enum StatedSchema {
    /// From a registry, or from the header of a file.
    Text(SubjectSchema),
    /// Kafka Connect's, of a row.
    Connect(Value),
}

/// What is known of a topic beside its sample. Times are Kafka's, in microseconds. Of a file nothing is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicFacts {
    /// Its `cleanup.policy` includes `compact`.
    pub is_compacted: bool,
    /// Of the oldest message that it holds.
    pub first_at: Option<i64>,
    /// Of the newest.
    pub last_at: Option<i64>,
    /// How many it holds, by its offsets.
    pub messages: Option<u64>,
    /// When the sample was taken.
    pub sampled_at: Option<i64>,
    /// It was found to be a table before, and has not been written to like a stream since.
    pub is_known_table: bool,
}

/// Who a contract is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Nobody reads it before it runs, so it holds nothing that healthy data could break.
    Watch,
    /// A person reviews it, so it also guesses constraints.
    Review,
}

/// What at most one in this many values shows is rare.
pub(super) const RARE: usize = 200;

pub(super) fn is_rare(count: usize, of: usize) -> bool {
    count * RARE <= of
}

impl SampledMessage {
    pub(super) fn row(&self) -> Option<&Value> {
        if let MessageContent::Row(row, _) = &self.content { Some(row) } else { None }
    }
}

impl<'a> Sample<'a> {
    pub(super) fn rows(&self) -> Vec<&'a Value> {
        self.messages.iter().filter_map(SampledMessage::row).collect()
    }

    pub(super) fn is_of_file(&self) -> bool {
        self.messages.iter().all(|message| message.at.is_none())
    }
}
