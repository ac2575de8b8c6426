//! What every source hands out and reports.

use std::sync::Arc;

use stipule_decode::{Micros, RawBatch};

/// A supply of messages. The reader threads take turns to call it.
pub trait Source: Send {
    /// What has been read since the last call, or `None` at the end of the input. A source without an end returns
    /// within about 50 ms even if it has nothing, and within about 10 ms when it has something.
    fn read(&mut self) -> Result<Option<Reading>, SourceError>;

    /// Hands out no more messages of these subscriptions, and goes on with all others. False if it cannot, and then it
    /// is not read while any wait.
    fn pause(&mut self, _subscriptions: &[Arc<str>]) -> bool {
        false
    }

    /// Whether its last reading was made while messages that were forwarded before a crash were yet to be read again.
    fn is_recovering(&self) -> bool {
        false
    }
}

/// The input cannot be read any further. The text names the input, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SourceError(pub String);

#[derive(Debug, Default)]
pub struct Reading {
    /// Each holds messages of one topic, those of a partition in order.
    pub batches: Vec<RawBatch>,
    /// The subscriptions whose progress has changed, as it stands once `batches` have been taken in.
    pub progress: Vec<TopicProgress>,
}

/// How far one subscription (a topic, or a pattern over topics) has been read.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicProgress {
    /// As in [`stipule_decode::StreamSpec::topic`].
    pub subscription: Arc<str>,
    /// The least frontier of its partitions. It never goes back, and no later message arrives before it.
    pub frontier: Option<Micros>,
    pub state: TopicState,
    pub partitions: Vec<PartitionProgress>,
    /// Every partition is in `partitions`, and where it starts is final. That also comes about while the subscription
    /// is paused. A topic that does not exist counts as placed, since it will be read from its beginning.
    pub is_placed: bool,
    /// The source has an end, and has handed out all that it will of this subscription.
    pub is_finished: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TopicState {
    /// Nothing has been heard yet.
    Connecting,
    Readable,
    /// No broker answers; the text is the client's last error.
    NoBroker(String),
    Missing,
    Denied,
    /// All that is committed in a partition has been read, and an open transaction holds its frontier. The text names
    /// the partition and the offset. Any trouble is reported in its place.
    OpenTransaction(String),
    /// Anything else that stalls the frontier, said as an operator needs to hear it.
    Stalled(String),
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PartitionProgress {
    pub topic: String,
    pub partition: i32,
    /// The broker's id of the topic, which changes when it is recreated.
    pub topic_id: Option<String>,
    pub next_offset: i64,
    pub end_offset: i64,
    pub frontier: Option<Micros>,
    /// Offsets that retention removed before they were read. For a topic that is read from its beginning, those that
    /// were gone at the first start count too.
    pub skipped_messages: u64,
    /// The last loss, as an operator needs to hear it: to retention, to a recreated topic, or to a log that was cut.
    pub loss: Option<String>,
    /// Messages that arrived before this time may be missing from what was read. It is the timestamp of the first
    /// message after the gap. Until that is fetched, or if there is none, it is the time at which the gap was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_until: Option<Micros>,
    /// The broker is asked whether it still has this message before reading goes on after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_message: Option<LogEntry>,
}

/// A place in a partition's log. After an unclean leader election an offset can be written again, in a later epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct LogEntry {
    pub offset: i64,
    pub leader_epoch: i32,
}

impl TopicProgress {
    /// With no partitions.
    pub fn new(subscription: &str, frontier: Option<Micros>, state: TopicState) -> Self {
        let subscription = subscription.into();
        Self { subscription, frontier, state, partitions: Vec::new(), is_placed: false, is_finished: false }
    }
}
