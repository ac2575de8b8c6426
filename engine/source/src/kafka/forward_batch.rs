//! A batch of the source, and what is to be written on account of its messages.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::Array;
use stipule_decode::Micros;
use stipule_decode::raw::{KafkaColumns, RawBatch, bytes_at};

use super::message::Message;
use super::position::{PartitionName, Position};

/// What one batch leads to. Its messages count as forwarded once it is committed, also those that led to nothing.
///
/// Messages are named by their place in the batch, and topics by their place among the forwarder's targets. What comes
/// of partition *p* goes to partition *p*, modulo the number that the target has, and keeps its order.
#[derive(Debug)]
pub struct ForwardBatch {
    pub(super) raw: RawBatch,
    /// Its place among all that its forwarder has been given, also by earlier processes.
    pub(super) number: u64,
    /// It was read from the spool, so the source may hand out its messages again.
    pub(super) is_restored: bool,
    pub(super) records: Vec<Record>,
    payloads: Vec<Range<usize>>,
    weight: usize,
}

#[derive(Debug)]
pub(super) struct Record {
    /// Without one, it is written again after a crash.
    pub message: Option<usize>,
    pub target: usize,
    pub body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    Copy { kept_headers: usize, added_headers: Vec<(Cow<'static, str>, String)> },
    New { key: String, payload: String },
}

/// A record as it is sent.
pub(super) struct Outgoing<'a> {
    pub partition: i32,
    pub timestamp: Option<Micros>,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

impl ForwardBatch {
    pub fn new(batch: &RawBatch) -> Self {
        let beside = |it: &KafkaColumns| it.keys.value_data().len() + it.header_values.value_data().len();
        let weight = 256 + batch.bytes.len() + 64 * batch.len() + batch.kafka.as_ref().map_or(0, beside);
        Self {
            raw: batch.clone(),
            number: 0,
            is_restored: false,
            records: Vec::new(),
            payloads: batch.payload_ranges(),
            weight,
        }
    }

    /// Copies a message byte for byte, with its key, its timestamp, its first `kept_headers` and then `added_headers`.
    pub fn copy(
        &mut self,
        message: usize,
        target: usize,
        kept_headers: usize,
        added_headers: Vec<(&'static str, String)>,
    ) {
        let added_headers = added_headers.into_iter().map(|(name, value)| (name.into(), value)).collect();
        self.add(Record { message: Some(message), target, body: Body::Copy { kept_headers, added_headers } });
    }

    /// Writes a new message: exactly once if it is `about` one of the batch, and else at least once.
    pub fn write(&mut self, about: Option<usize>, target: usize, key: String, payload: String) {
        self.add(Record { message: about, target, body: Body::New { key, payload } });
    }

    pub(super) fn add(&mut self, record: Record) {
        let bytes = match &record.body {
            Body::Copy { added_headers, .. } => added_headers.iter().map(|(_, value)| 48 + value.len()).sum(),
            Body::New { key, payload } => key.len() + payload.len(),
        };
        self.weight += 64 + bytes;
        self.records.push(record);
    }

    /// The stretches of its messages that are of one partition. Messages from before reading began are in none.
    pub(super) fn runs(&self) -> Vec<(PartitionName, Range<usize>)> {
        let mut runs = Vec::new();
        let Some(kafka) = self.raw.kafka.as_ref().filter(|_| !self.raw.earlier) else { return runs };
        let mut start = 0;
        for run in kafka.partitions.chunk_by(|one, next| one == next) {
            runs.push(((self.raw.topic.clone(), run[0]), start..start + run.len()));
            start += run.len();
        }
        runs
    }

    pub(super) fn position_after(&self, message: usize) -> Position {
        Position {
            topic_id: self.raw.kafka.as_ref().and_then(|kafka| kafka.topic_id.clone()),
            offset: self.raw.offsets[message].saturating_add(1),
            leader_epoch: self.raw.kafka.as_ref().and_then(|kafka| kafka.epochs.of(message)),
        }
    }

    fn payload(&self, message: usize) -> Option<&[u8]> {
        (!self.raw.is_tombstone(message)).then(|| &self.raw.bytes[self.payloads[message].clone()])
    }

    /// A message of a Kafka batch as it was fetched, with its partition.
    pub(super) fn message(&self, message: usize) -> Option<(i32, Message<'_>)> {
        let kafka = self.raw.kafka.as_ref()?;
        let fetched = Message {
            offset: self.raw.offsets[message],
            leader_epoch: kafka.epochs.of(message),
            timestamp: kafka.timestamps.is_valid(message).then(|| kafka.timestamps.value(message)),
            key: bytes_at(&kafka.keys, message).map(Cow::Borrowed),
            payload: self.payload(message).map(Cow::Borrowed),
            headers: self.raw.headers(message).map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
        };
        Some((kafka.partitions[message], fetched))
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn outgoing<'a>(&'a self, record: &'a Record) -> Option<Outgoing<'a>> {
        let source = self.raw.kafka.as_ref().zip(record.message);
        let partition = source.map_or(0, |(kafka, message)| kafka.partitions[message]);
        match &record.body {
            Body::New { key, payload } => {
                let key = Some(key.as_bytes());
                let payload = Some(payload.as_bytes());
                Some(Outgoing { partition, timestamp: None, key, payload, headers: Vec::new() })
            }
            Body::Copy { kept_headers, added_headers } => {
                let (kafka, message) = source?;
                let added = added_headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
                Some(Outgoing {
                    partition,
                    timestamp: kafka.timestamps.is_valid(message).then(|| kafka.timestamps.value(message)),
                    key: bytes_at(&kafka.keys, message),
                    payload: self.payload(message),
                    headers: self.raw.headers(message).take(*kept_headers).chain(added).collect(),
                })
            }
        }
    }
}
