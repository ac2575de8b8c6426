//! Which Kafka topics to read, and from where to where.

use std::sync::Arc;

use regex::Regex;
use stipule_decode::Micros;

use crate::SourceError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// A topic's name, or a pattern over names if it starts with `^`.
    pub topic: String,
    /// Read it from its beginning, whatever `from` says.
    pub from_beginning: bool,
    /// Its own start, in place of `KafkaSettings::from`. A topic that several subscriptions share takes the earliest.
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
    /// Whichever of the two starts sooner.
    pub fn earliest(self, other: Self) -> Self {
        match (self, other) {
            (Self::Earliest, _) | (_, Self::Earliest) => Self::Earliest,
            (Self::Latest, start) | (start, Self::Latest) => start,
            (Self::At(one), Self::At(other)) => Self::At(one.min(other)),
        }
    }
}

/// The topics that a subscription stands for.
#[derive(Clone, Debug)]
pub enum Selector {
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

pub fn check_topic_name(topic: &str) -> Result<(), SourceError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&topic.len()) && topic.bytes().all(is_legal) {
        return Ok(());
    }
    Err(SourceError(format!("{topic:?} cannot name a Kafka topic: use 1 to 249 letters, digits, '.', '_' and '-'")))
}

/// Kafka's own topics, such as `__consumer_offsets`, which are read only when named.
pub fn is_internal(topic: &str) -> bool {
    topic.starts_with("__")
}
