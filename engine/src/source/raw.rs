//! Messages as they were read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BinaryArray, Int64Array};
use arrow::buffer::Buffer;

use crate::Micros;

/// Messages of one topic or file, not yet decoded.
#[derive(Clone, Debug, Default)]
pub struct RawBatch {
    /// As in [`crate::StreamSpec::topic`].
    pub(crate) subscription: Arc<str>,
    pub(crate) topic: Arc<str>,
    /// Holds every payload, and may hold other bytes between them.
    pub(crate) bytes: Buffer,
    /// One for each message.
    pub(crate) payloads: Vec<Payload>,
    /// One for each message: Kafka's offset, or the line or record number from 1.
    pub(crate) offsets: Vec<i64>,
    /// What only Kafka knows. A file is partition 0, and its arrivals follow event time.
    pub(crate) kafka: Option<KafkaColumns>,
    /// These are the last messages from before reading began. They set freshness and count for nothing else.
    pub(crate) earlier: bool,
    pub(crate) origin: Origin,
}

/// What the payloads of a batch are.
#[derive(Clone, Debug, Default)]
pub(crate) enum Origin {
    /// Messages as their producers wrote them.
    #[default]
    Messages,
    /// The rows of a CSV file, each as a JSON object of strings; and its headings, each as a JSON key with its colon.
    Cells(Arc<[Vec<u8>]>),
    /// The records of an Avro or Parquet file, each in Avro's single-object encoding.
    Avro(Arc<crate::decode::avro::Schema>),
}

#[derive(Clone, Debug)]
pub(crate) enum Payload {
    /// Within [`RawBatch::bytes`].
    At(Range<u32>),
    Tombstone,
    /// It has this many bytes, which is past the limit. Only a batch of a topic still holds them, to forward them.
    TooLarge(u64),
}

/// One value in each column for each message.
#[derive(Clone, Debug)]
pub(crate) struct KafkaColumns {
    /// The broker's id of the topic, which changes when it is recreated.
    pub topic_id: Option<Arc<str>>,
    pub partitions: Vec<i32>,
    /// Kafka's timestamps in microseconds; NULL where a message has none.
    pub timestamps: Int64Array,
    /// The timestamp, held between the partition's frontier and the clock.
    pub arrivals: Vec<Micros>,
    pub keys: BinaryArray,
    /// Message `i` has the headers `header_ends[i]..header_ends[i + 1]`, in their order and with their repeats.
    pub header_ends: Vec<i32>,
    pub header_names: BinaryArray,
    pub header_values: BinaryArray,
}

impl RawBatch {
    pub(crate) fn len(&self) -> usize {
        self.payloads.len()
    }

    /// The bytes of a message, unless it is a tombstone or is too large.
    pub(crate) fn payload(&self, message: usize) -> Option<&[u8]> {
        match &self.payloads[message] {
            Payload::At(range) => Some(&self.bytes[range.start as usize..range.end as usize]),
            Payload::Tombstone | Payload::TooLarge(_) => None,
        }
    }
}
