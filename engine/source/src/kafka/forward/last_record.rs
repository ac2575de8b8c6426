//! Tells whether a transaction was committed by looking for one of its records.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stipule_decode::Limits;

use super::error::ForwardError;
use crate::kafka::queue::ForwardQueue;
use crate::kafka::{KafkaSettings, KafkaSource, Subscription};
use crate::{PartitionProgress, Source, TopicState};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Where the last record of a transaction was written. A reader of committed messages sees it or does not.
#[derive(Serialize, Deserialize)]
pub(super) struct LastRecord {
    pub topic: String,
    pub topic_id: Option<String>,
    pub partition: i32,
    pub offset: i64,
}

impl LastRecord {
    /// If the record is gone or may not be read, the answer is no, since a repeat is better than a loss.
    pub fn was_committed(&self, connection: &KafkaSettings, queue: &ForwardQueue) -> Result<bool, ForwardError> {
        let Self { topic, partition, offset, .. } = self;
        let settings = KafkaSettings {
            subscriptions: vec![Subscription::new(topic, false)],
            resume: vec![self.progress_at(*offset)],
            stop_at: vec![self.progress_at(offset.saturating_add(1))],
            ..connection.clone()
        };
        let mut source = KafkaSource::connect(settings, &Limits::default())?;
        let began = Instant::now();
        while let Some(reading) = source.read()? {
            if !reading.batches.is_empty() {
                return Ok(true);
            }
            for progress in &reading.progress {
                let is_gone = progress.partitions.iter().any(|partition| partition.gap_until.is_some());
                if is_gone || matches!(progress.state, TopicState::Missing | TopicState::Denied) {
                    tracing::warn!(
                        "offset {offset} in partition {partition} of {topic} is gone or may not be read, so the \
                         transaction that wrote it is written again, though it may have been committed"
                    );
                    return Ok(false);
                }
            }
            if began.elapsed() > TIMEOUT || queue.is_closed() {
                return Err(ForwardError::InDoubt { topic: topic.clone(), partition: *partition, offset: *offset });
            }
        }
        Ok(false)
    }

    fn progress_at(&self, next_offset: i64) -> PartitionProgress {
        PartitionProgress {
            topic: self.topic.clone(),
            topic_id: self.topic_id.clone(),
            partition: self.partition,
            next_offset,
            ..PartitionProgress::default()
        }
    }
}
