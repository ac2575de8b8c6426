//! Samples of topics, spread over what each holds.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use stipule_decode::{Micros, RawBatch};

use super::extract::{Extract, Stretch};
use super::holding::{Holding, TopicError, length};
use super::{Archive, ask};
use crate::SourceError;
use crate::kafka::message::{self, BatchBuilder};

/// Of a topic with more partitions, the largest are sampled.
const MOST_PARTITIONS: usize = 32;
/// A stretch has about this many messages, unless that makes more stretches in a partition than the most.
const STRETCH_MESSAGES: u64 = 100;
const MOST_STRETCHES: u64 = 64;
/// The newest stretch has at least this many offsets, since the last may be those of transaction markers.
const LEAST_OFFSETS: u64 = 4;

/// How much is taken of each topic.
#[derive(Clone, Copy, Debug)]
pub struct SampleSize {
    pub messages: usize,
    /// Each stretch may pass its share of these by one message.
    pub bytes: usize,
    /// Only messages from this time on, if the broker can look up times.
    pub since: Option<Micros>,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub holding: Holding,
    /// None if no message was found. Its subscription is the topic. It is **not masked**.
    pub batch: Option<RawBatch>,
    /// False also if the client may not see the topic's settings.
    pub is_compacted: bool,
}

impl Sample {
    /// The oldest and the newest timestamp among its messages, which include the ends of each partition that was sampled.
    pub fn times(&self) -> Option<(Micros, Micros)> {
        let times = self.batch.as_ref()?.kafka.as_ref()?.timestamps.iter().flatten();
        times
            .fold(None, |ends, time| Some(ends.map_or((time, time), |(first, last)| (time.min(first), time.max(last)))))
    }
}

/// Stretches of `messages` in all, at even distances from the first offset to the last.
pub(super) fn spread(offsets: &Range<i64>, messages: u64, bytes: usize) -> Vec<Stretch> {
    let held = length(offsets);
    let messages = messages.min(held);
    let count = (messages / STRETCH_MESSAGES).clamp(2, MOST_STRETCHES);
    let each = messages.div_ceil(count).max(LEAST_OFFSETS);
    let most_bytes = bytes / count as usize;
    // The last stretch ends with the partition. Each other may read on to the next, over holes that compaction has left.
    let last_start = u128::from(held.saturating_sub(each));
    let start = |place: u64| offsets.start + (last_start * u128::from(place) / u128::from(count - 1)) as i64;
    let end = |place: u64| if place + 1 == count { offsets.end } else { start(place + 1) };
    (0..count).map(|place| Stretch::new(start(place)..end(place), each, most_bytes)).collect()
}

fn extracts(topic: &Arc<str>, partitions: &[Range<i64>], size: SampleSize) -> Vec<Extract> {
    let mut largest: Vec<_> = (0..).zip(partitions).filter(|(_, offsets)| !offsets.is_empty()).collect();
    largest.sort_by_key(|(_, offsets)| Reverse(length(offsets)));
    largest.truncate(MOST_PARTITIONS);
    let total: f64 = largest.iter().map(|(_, offsets)| length(offsets) as f64).sum();
    let extract = |(partition, offsets): (i32, &Range<i64>)| {
        let share = length(offsets) as f64 / total;
        let messages = (size.messages as f64 * share).ceil() as u64;
        Extract::new((topic.clone(), partition), spread(offsets, messages, (size.bytes as f64 * share) as usize))
    };
    largest.into_iter().map(extract).collect()
}

impl Archive {
    /// A sample of each of `topics`, which are distinct. All are in memory at once, so give a few at a time. It fails as
    /// a whole only if no broker answers.
    pub fn samples(
        &mut self,
        topics: &[Arc<str>],
        size: SampleSize,
    ) -> Result<Vec<Result<Sample, TopicError>>, SourceError> {
        let holdings = self.holdings(topics)?;
        let compacted = ask::compacted(&self.admin, topics);
        let mut samples = Vec::new();
        let mut all = Vec::new();
        let mut owners = Vec::new();
        for holding in holdings {
            samples.push(holding.and_then(|holding| {
                all.extend(extracts(&holding.topic, &self.offsets_since(&holding, size.since)?, size));
                let is_compacted = compacted.get(&*holding.topic) == Some(&true);
                Ok(Sample { holding, batch: None, is_compacted })
            }));
            owners.resize(all.len(), samples.len() - 1);
        }
        let partitions: Vec<_> = all.iter().map(|extract| extract.partition.1).collect();
        let mut builders: Vec<_> = topics.iter().map(|_| BatchBuilder::new(self.message_bytes)).collect();
        self.extract(&mut all, &mut |place, message| builders[owners[place]].push(partitions[place], message))?;
        for (extract, owner) in all.into_iter().zip(owners) {
            if let Some(error) = extract.error {
                samples[owner] = Err(error);
            }
        }
        let now = crate::kafka::now();
        for ((sample, builder), topic) in samples.iter_mut().zip(&mut builders).zip(topics) {
            if let Ok(sample) = sample {
                sample.batch =
                    builder.finish(topic, None, false).map(|batch| message::address(batch, topic, None, now));
            }
        }
        Ok(samples)
    }

    fn offsets_since(&self, holding: &Holding, since: Option<Micros>) -> Result<Vec<Range<i64>>, TopicError> {
        let Some(since) = since else { return Ok(holding.partitions.clone()) };
        let starts = self.starts(holding, since)?;
        Ok(starts.into_iter().zip(&holding.partitions).map(|(start, held)| start.offset..held.end).collect())
    }
}
