//! Which offsets a topic has.

use std::ops::Range;
use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode as Code;
use stipule_decode::Micros;

use super::{Archive, ask};
use crate::SourceError;
use crate::kafka::admin::{Layout, Which, no_broker};
use crate::kafka::client;

#[derive(Clone, Debug)]
pub struct Holding {
    pub topic: Arc<str>,
    /// For each partition: from its first offset to the end of what is committed.
    pub partitions: Vec<Range<i64>>,
}

/// Where the messages of a partition start that are not before some time.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimedStart {
    pub offset: i64,
    /// Of the message there, if the broker has named one.
    pub timestamp: Option<Micros>,
    /// The broker cannot look up times, as librdkafka's mock cannot, or no message has one. The offset is the first.
    pub is_timeless: bool,
}

/// Why one topic cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error("the topic does not exist")]
    Missing,
    #[error("reading the topic is denied")]
    Denied,
    #[error("{0}")]
    Failed(String),
}

impl From<Code> for TopicError {
    fn from(code: Code) -> Self {
        match code {
            Code::UnknownTopicOrPartition => Self::Missing,
            Code::TopicAuthorizationFailed => Self::Denied,
            code => Self::Failed(format!("the broker answered: {code}")),
        }
    }
}

impl Holding {
    /// How many offsets it has. Transaction markers, aborted messages and compacted ones count too.
    pub fn offsets(&self) -> u64 {
        self.partitions.iter().map(length).sum()
    }

    /// How many offsets it has ever had.
    pub fn written(&self) -> u64 {
        self.partitions.iter().map(|offsets| offsets.end.unsigned_abs()).sum()
    }
}

pub(super) fn length(offsets: &Range<i64>) -> u64 {
    (offsets.end - offsets.start).max(0).unsigned_abs()
}

impl Archive {
    /// What each of `topics`, which are distinct, holds. It fails as a whole only if no broker answers.
    pub fn holdings(&self, topics: &[Arc<str>]) -> Result<Vec<Result<Holding, TopicError>>, SourceError> {
        let layouts =
            self.admin.describe(topics).map_err(|cause| no_broker(client::brokers(&self.settings), &cause))?;
        let partitions_of = |topic: &Arc<str>| match layouts.get(&**topic) {
            Some(Ok(Layout { led, .. })) => match led.iter().position(|is_led| !is_led) {
                Some(partition) => Err(TopicError::Failed(format!("partition {partition} has no leader"))),
                None => Ok(led.len()),
            },
            Some(Err(code)) => Err(TopicError::from(*code)),
            None => Err(TopicError::Missing),
        };
        let mut all = Vec::new();
        for topic in topics {
            all.extend((0..partitions_of(topic).unwrap_or(0) as i32).map(|partition| (topic.clone(), partition)));
        }
        let firsts = self.admin.offsets(&all, Which::First);
        let ends = self.admin.offsets(&all, Which::Stable);
        let mut bounds = firsts.into_iter().zip(ends).map(|(first, end)| Ok(first?..end?.max(first?)));
        let holding = |topic: &Arc<str>| {
            let own: Vec<Result<_, Code>> = bounds.by_ref().take(partitions_of(topic)?).collect();
            Ok(Holding { topic: topic.clone(), partitions: own.into_iter().collect::<Result<_, _>>()? })
        };
        Ok(topics.iter().map(holding).collect())
    }

    /// For each partition.
    pub(super) fn starts(&self, holding: &Holding, since: Micros) -> Result<Vec<TimedStart>, TopicError> {
        let count = holding.partitions.len();
        let at = |time| (0..count as i32).map(move |partition| ((holding.topic.clone(), partition), time));
        let answers = ask::offsets_at(&self.admin, &at(since).chain(at(0)).collect::<Vec<_>>());
        let start = |(partition, held): (usize, &Range<i64>)| {
            Ok(match (answers[partition]?, answers[count + partition]?) {
                (Some(found), _) => {
                    TimedStart { offset: found.offset, timestamp: Some(found.timestamp), is_timeless: false }
                }
                (None, Some(_)) => TimedStart { offset: held.end, timestamp: None, is_timeless: false },
                (None, None) => TimedStart { offset: held.start, timestamp: None, is_timeless: !held.is_empty() },
            })
        };
        holding.partitions.iter().enumerate().map(start).collect()
    }
}
