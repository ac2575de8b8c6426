//! Topics in memory, read as Kafka hands them out: a few messages of one partition at a time, in no set order.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stipule_decode::{Limits, Micros};
use stipule_source::kafka::{Start, Subscription};
use stipule_source::{
    MemorySource, Message, PartitionProgress, Reading, Source, SourceError, TopicProgress, TopicState,
};

#[derive(Clone, Default)]
pub struct Log {
    /// Also those that are yet to be written, by their times.
    pub messages: Vec<Message>,
    /// Retention has removed those before.
    pub first: usize,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub topics: BTreeMap<String, Vec<Log>>,
    pub now: Micros,
    /// Nothing of this topic is handed out.
    pub stalled: Option<String>,
    /// No broker answers.
    pub is_down: bool,
}

impl Log {
    fn end(&self, now: Micros) -> usize {
        self.messages.partition_point(|message| message.at <= now)
    }
}

pub struct Reader {
    cluster: Arc<Mutex<Cluster>>,
    rng: fastrand::Rng,
    topics: Vec<(String, Vec<PartitionProgress>)>,
    stop_at: Vec<PartitionProgress>,
    paused: Vec<Arc<str>>,
}

impl Reader {
    pub fn new(
        cluster: &Arc<Mutex<Cluster>>,
        subscriptions: &[Subscription],
        resume: &[PartitionProgress],
        stop_at: Vec<PartitionProgress>,
        seed: u64,
    ) -> Self {
        let all = cluster.lock();
        let place = |subscription: &Subscription, number: i32, log: &Log| {
            let known = resume.iter().find(|it| it.topic == subscription.topic && it.partition == number);
            let mut place = known.cloned().unwrap_or_default();
            place.topic.clone_from(&subscription.topic);
            place.partition = number;
            if let (None, false, Some(Start::At(time))) = (known, subscription.from_beginning, subscription.from) {
                place.next_offset = log.messages.partition_point(|message| message.at < time) as i64;
                place.frontier = Some(time);
            }
            place
        };
        let topic = |subscription: &Subscription| {
            let logs = (0..).zip(&all.topics[&subscription.topic]);
            (subscription.topic.clone(), logs.map(|(number, log)| place(subscription, number, log)).collect())
        };
        let topics = subscriptions.iter().map(topic).collect();
        Self { cluster: cluster.clone(), rng: fastrand::Rng::with_seed(seed), topics, stop_at, paused: Vec::new() }
    }
}

impl Source for Reader {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        let (cluster, mut reading) = (self.cluster.lock(), Reading::default());
        for (name, partitions) in &mut self.topics {
            if cluster.is_down {
                reading.progress.push(TopicProgress::new(name, None, TopicState::NoBroker("refused".into())));
                continue;
            }
            let is_paused =
                self.paused.iter().any(|paused| **paused == **name) || cluster.stalled.as_ref() == Some(name);
            let mut is_finished = !self.stop_at.is_empty();
            let mut order: Vec<_> = partitions.iter_mut().zip(&cluster.topics[name]).collect();
            self.rng.shuffle(&mut order);
            let mut has_fetched = is_paused;
            for (place, log) in order {
                let stop = self.stop_at.iter().find(|it| it.topic == *name && it.partition == place.partition);
                let end = stop.map_or(log.end(cluster.now), |stop| stop.next_offset as usize);
                if (place.next_offset as usize) < log.first {
                    place.skipped_messages += log.first as u64 - place.next_offset as u64;
                    place.gap_until =
                        Some(log.messages.get(log.first).map_or(cluster.now, |it| it.at.min(cluster.now)));
                    place.next_offset = log.first as i64;
                }
                let start = place.next_offset as usize;
                if start < end && !std::mem::replace(&mut has_fetched, true) {
                    let offsets = start..end.min(start + self.rng.usize(1..400));
                    let places: Vec<_> = offsets.clone().map(|offset| (place.partition, offset as i64)).collect();
                    let messages = &log.messages[offsets.clone()];
                    let mut batch = MemorySource::placed(name, messages, &places, &Limits::default());
                    reading.batches.extend(batch.read()?.into_iter().flat_map(|read| read.batches));
                    place.next_offset = offsets.end as i64;
                    place.frontier = place.frontier.max(Some(log.messages[offsets.end - 1].at));
                }
                place.end_offset = end as i64;
                if place.next_offset >= place.end_offset {
                    place.frontier = Some(cluster.now);
                } else {
                    is_finished = false;
                }
            }
            let frontier = partitions.iter().map(|place| place.frontier).min().flatten();
            let mut progress = TopicProgress::new(name, frontier, TopicState::Readable);
            progress.partitions.clone_from(partitions);
            progress.is_placed = true;
            progress.is_finished = is_finished;
            reading.progress.push(progress);
        }
        Ok(Some(reading))
    }

    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        self.paused = subscriptions.to_vec();
        true
    }
}
