//! What kind of topic a sample is of.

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TopicKind {
    /// Messages keep coming, and each stands for itself.
    Events,
    /// Rows that were loaded once.
    Table,
    /// Each message replaces or deletes the row with its key.
    Changes,
    /// Text or bytes without fields.
    Text,
}
