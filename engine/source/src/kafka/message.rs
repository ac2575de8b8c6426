//! One Kafka message, and many of them as columns.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{BinaryBuilder, Int64Builder};
use arrow::buffer::Buffer;
use stipule_decode::Micros;
use stipule_decode::raw::{KafkaColumns, LeaderEpochs, Payload, RawBatch};

use crate::LogEntry;

pub(super) type Header<'a> = (Cow<'a, [u8]>, Option<Cow<'a, [u8]>>);

/// Borrows from librdkafka's buffers, unless it has had to wait.
#[derive(Debug, Default)]
pub(super) struct Message<'a> {
    pub offset: i64,
    /// Brokers before Kafka 0.11 give none.
    pub leader_epoch: Option<i32>,
    pub timestamp: Option<Micros>,
    pub key: Option<Cow<'a, [u8]>>,
    pub payload: Option<Cow<'a, [u8]>>,
    pub headers: Vec<Header<'a>>,
}

impl Message<'_> {
    /// Roughly the memory that it takes, so that empty messages fill a batch too.
    pub fn weight(&self) -> usize {
        let length = |bytes: &Option<Cow<[u8]>>| bytes.as_ref().map_or(0, |bytes| bytes.len());
        let headers: usize = self.headers.iter().map(|(name, value)| 8 + name.len() + length(value)).sum();
        48 + length(&self.key) + length(&self.payload) + headers
    }

    pub fn entry(&self) -> Option<LogEntry> {
        Some(LogEntry { offset: self.offset, leader_epoch: self.leader_epoch? })
    }

    pub fn into_owned(self) -> Message<'static> {
        let own = |bytes: Cow<[u8]>| Cow::Owned(bytes.into_owned());
        Message {
            offset: self.offset,
            leader_epoch: self.leader_epoch,
            timestamp: self.timestamp,
            key: self.key.map(own),
            payload: self.payload.map(own),
            headers: self.headers.into_iter().map(|(name, value)| (own(name), value.map(own))).collect(),
        }
    }
}

/// Gathers the messages of one topic. It takes no memory while it is empty.
pub(super) struct BatchBuilder {
    message_bytes: usize,
    /// The messages and bytes of the batch before, which is the best guess at the size of the next.
    last_size: (usize, usize),
    columns: Option<Box<Columns>>,
}

struct Columns {
    bytes: Vec<u8>,
    payloads: Vec<Payload>,
    offsets: Vec<i64>,
    partitions: Vec<i32>,
    epochs: LeaderEpochs,
    timestamps: Int64Builder,
    keys: BinaryBuilder,
    header_ends: Vec<i32>,
    header_names: BinaryBuilder,
    header_values: BinaryBuilder,
}

impl Columns {
    fn with_room_for((messages, bytes): (usize, usize)) -> Box<Self> {
        let messages = messages + messages / 8;
        let mut header_ends = Vec::with_capacity(messages + 1);
        header_ends.push(0);
        Box::new(Self {
            bytes: Vec::with_capacity(bytes + bytes / 8),
            payloads: Vec::with_capacity(messages),
            offsets: Vec::with_capacity(messages),
            partitions: Vec::with_capacity(messages),
            epochs: LeaderEpochs::default(),
            timestamps: Int64Builder::with_capacity(messages),
            keys: BinaryBuilder::with_capacity(messages, 0),
            header_ends,
            header_names: BinaryBuilder::with_capacity(0, 0),
            header_values: BinaryBuilder::with_capacity(0, 0),
        })
    }
}

impl BatchBuilder {
    pub fn new(message_bytes: usize) -> Self {
        Self { message_bytes, last_size: (0, 0), columns: None }
    }

    pub fn push(&mut self, partition: i32, message: &Message) {
        let columns = self.columns.get_or_insert_with(|| Columns::with_room_for(self.last_size));
        // Payloads lie end to end. One that is too large to judge is there too, since it still has to be forwarded.
        let start = columns.bytes.len() as u32;
        columns.bytes.extend_from_slice(message.payload.as_deref().unwrap_or_default());
        columns.payloads.push(match &message.payload {
            None => Payload::Tombstone,
            Some(payload) if payload.len() > self.message_bytes => Payload::TooLarge(payload.len() as u64),
            Some(_) => Payload::At(start..columns.bytes.len() as u32),
        });
        columns.epochs.push(columns.offsets.len(), message.leader_epoch);
        columns.offsets.push(message.offset);
        columns.partitions.push(partition);
        columns.timestamps.append_option(message.timestamp);
        columns.keys.append_option(message.key.as_deref());
        for (name, value) in &message.headers {
            columns.header_names.append_value(name);
            columns.header_values.append_option(value.as_deref());
        }
        columns.header_ends.push(columns.header_names.offsets_slice().len() as i32 - 1);
    }

    /// The messages so far, if any. They have no subscription and no arrivals until [`address`] gives them those.
    pub fn finish(&mut self, topic: &Arc<str>, topic_id: Option<&Arc<str>>, earlier: bool) -> Option<RawBatch> {
        let mut columns = *self.columns.take()?;
        self.last_size = (columns.payloads.len(), columns.bytes.len().min(super::BATCH_BYTES));
        if columns.bytes.capacity() > 2 * columns.bytes.len() {
            columns.bytes.shrink_to_fit();
        }
        let kafka = KafkaColumns {
            topic_id: topic_id.cloned(),
            partitions: columns.partitions,
            epochs: columns.epochs,
            timestamps: columns.timestamps.finish(),
            arrivals: Vec::new(),
            keys: columns.keys.finish(),
            header_ends: columns.header_ends,
            header_names: columns.header_names.finish(),
            header_values: columns.header_values.finish(),
        };
        Some(RawBatch {
            topic: topic.clone(),
            bytes: Buffer::from_vec(columns.bytes),
            payloads: columns.payloads,
            offsets: columns.offsets,
            kafka: Some(kafka),
            earlier,
            ..RawBatch::default()
        })
    }
}

/// Gives a batch to a subscription that has reported `frontier`.
pub(super) fn address(mut batch: RawBatch, subscription: &Arc<str>, frontier: Option<Micros>, now: Micros) -> RawBatch {
    batch.subscription = subscription.clone();
    let frontier = frontier.filter(|_| !batch.earlier);
    if let Some(kafka) = &mut batch.kafka {
        kafka.arrivals = kafka.timestamps.iter().map(|time| super::frontier::arrival(time, frontier, now)).collect();
    }
    batch
}
