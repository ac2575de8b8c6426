//! What to read, from where to where, and how to reach the cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use regex::Regex;
use stipule_decode::Micros;

use super::forward::Valve;
use crate::{PartitionProgress, SourceError};

/// Everything that a [`super::KafkaSource`] is told.
#[derive(Clone, Default)]
pub struct KafkaSettings {
    /// `bootstrap.servers` and any other property of librdkafka, except those that exact counts depend on.
    pub properties: BTreeMap<String, String>,
    pub subscriptions: Vec<Subscription>,
    pub from: Start,
    /// With an end, what would otherwise be waited out (no broker, no topic, no permission) is an error.
    pub until: Option<Until>,
    /// If there are any, only these partitions are read, each below its `next_offset`, and then the source ends. It
    /// waits out outages and logs no losses, because it reads again what another source has passed.
    pub stop_at: Vec<PartitionProgress>,
    /// Where a checkpoint left off, which overrides `from` for its topics.
    pub resume: Vec<PartitionProgress>,
    /// Asked on a background thread, at the start and before each token expires.
    pub token: Option<TokenSource>,
    /// By subscription, from [`super::Forwarder::attach`].
    pub(super) valves: Vec<(String, Valve)>,
}

/// Gives a token for SASL OAUTHBEARER, or says why there is none.
pub type TokenSource = Arc<dyn Fn() -> Result<BearerToken, String> + Send + Sync>;

#[derive(Clone)]
pub struct BearerToken {
    pub value: String,
    pub expires_at: Micros,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// A topic's name, or a pattern over names if it starts with `^`.
    pub topic: String,
    /// Read it from its beginning, whatever `from` says.
    pub from_beginning: bool,
    /// Its own start, in place of [`KafkaSettings::from`]. A topic that several subscriptions share takes the earliest.
    pub from: Option<Start>,
}

/// Where reading starts in a topic that no checkpoint knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// At the first message whose Kafka timestamp is this or later.
    At(Micros),
}

/// Where reading ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// After what was committed when reading began.
    Now,
    /// The same, without the messages whose Kafka timestamp is this or later.
    At(Micros),
}

impl BearerToken {
    pub fn new(value: String, expires_at: Micros) -> Self {
        Self { value, expires_at }
    }
}

impl Subscription {
    /// Fails if a source could not be made with it.
    pub fn check(&self) -> Result<(), SourceError> {
        Selector::parse(&self.topic).map(drop)
    }

    pub fn new(topic: impl Into<String>, from_beginning: bool) -> Self {
        Self { topic: topic.into(), from_beginning, from: None }
    }
}

impl Start {
    pub(super) fn earliest(self, other: Self) -> Self {
        match (self, other) {
            (Self::Earliest, _) | (_, Self::Earliest) => Self::Earliest,
            (Self::Latest, start) | (start, Self::Latest) => start,
            (Self::At(one), Self::At(other)) => Self::At(one.min(other)),
        }
    }
}

/// Properties show by name alone, since their values may be secrets.
impl fmt::Debug for KafkaSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSettings")
            .field("properties", &self.properties.keys())
            .field("subscriptions", &self.subscriptions)
            .field("from", &self.from)
            .field("until", &self.until)
            .finish_non_exhaustive()
    }
}

/// The topics that a subscription stands for.
#[derive(Clone, Debug)]
pub(super) enum Selector {
    Name(Arc<str>),
    Pattern(Regex),
}

impl Selector {
    pub fn parse(topic: &str) -> Result<Self, SourceError> {
        if topic.starts_with('^') {
            return Regex::new(topic)
                .map(Self::Pattern)
                .map_err(|error| SourceError(format!("the topic pattern {topic:?} cannot be read: {error}")));
        }
        check_topic_name(topic)?;
        Ok(Self::Name(topic.into()))
    }

    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Name(name) => **name == *topic,
            Self::Pattern(pattern) => !is_internal(topic) && pattern.is_match(topic),
        }
    }
}

pub(super) fn check_topic_name(topic: &str) -> Result<(), SourceError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&topic.len()) && topic.bytes().all(is_legal) {
        return Ok(());
    }
    Err(SourceError(format!("{topic:?} cannot name a Kafka topic: use 1 to 249 letters, digits, '.', '_' and '-'")))
}

/// Kafka's own topics, such as `__consumer_offsets`, which are read only when named.
pub(super) fn is_internal(topic: &str) -> bool {
    topic.starts_with("__")
}
