//! A batch whose messages wait to be handed on in the order of their arrival.

use std::ops::Range;

use foldhash::HashMap;
use stipule_decode::raw::Part;
use stipule_decode::{Micros, RawBatch};
use stipule_source::LogEntry;

/// A batch, of which the messages `order[next..]` are still to be handed on.
pub(super) struct WaitingBatch {
    pub batch: RawBatch,
    /// By arrival.
    order: Vec<u32>,
    next: usize,
    payloads: Vec<Range<usize>>,
    /// The messages of each partition, in order. Their arrivals never go back.
    partitions: HashMap<i32, Vec<u32>>,
}

impl WaitingBatch {
    pub fn new(batch: RawBatch) -> Self {
        let payloads = batch.payload_ranges();
        let mut held = Self { batch, order: Vec::new(), next: 0, payloads, partitions: HashMap::default() };
        let mut order: Vec<_> = (0..held.batch.len() as u32).collect();
        for message in &order {
            held.partitions.entry(held.partition(*message)).or_default().push(*message);
        }
        order.sort_by_key(|message| held.arrival(*message));
        held.order = order;
        held
    }

    pub fn part(&self, message: u32) -> Part<'_> {
        (&self.batch, message as usize, self.payloads[message as usize].clone())
    }

    /// Of each partition that has messages left.
    pub fn first_offsets(&self) -> impl Iterator<Item = (i32, i64)> {
        let earliest = self.first_arrival().unwrap_or(Micros::MAX);
        self.partitions.iter().filter_map(move |(partition, messages)| {
            let first = messages.get(messages.partition_point(|message| self.arrival(*message) < earliest))?;
            Some((*partition, self.batch.offsets[*first as usize]))
        })
    }

    /// The last message of each partition that [`Self::take_until`] would give.
    pub fn last_entries_by(&self, stop: Micros) -> impl Iterator<Item = (i32, Option<LogEntry>)> {
        let earliest = self.first_arrival().unwrap_or(Micros::MAX);
        self.partitions.iter().filter_map(move |(partition, messages)| {
            let last = *messages[..messages.partition_point(|message| self.arrival(*message) <= stop)].last()?;
            (self.arrival(last) >= earliest).then(|| (*partition, self.entry(last)))
        })
    }

    /// Hands on the messages that have arrived by `stop`.
    pub fn take_until(&mut self, stop: Micros) -> &[u32] {
        let start = self.next;
        self.next += self.order[start..].partition_point(|message| self.arrival(*message) <= stop);
        &self.order[start..self.next]
    }

    /// The messages that are left, in the order of reading.
    pub fn into_rest(mut self) -> RawBatch {
        if self.next == 0 {
            return self.batch;
        }
        self.order[self.next..].sort_unstable();
        RawBatch::gather(&self.order[self.next..].iter().map(|message| self.part(*message)).collect::<Vec<_>>())
    }

    /// Of the messages that are left.
    pub fn first_arrival(&self) -> Option<Micros> {
        Some(self.arrival(*self.order.get(self.next)?))
    }

    pub fn arrival(&self, message: u32) -> Micros {
        self.batch.kafka.as_ref().map_or(0, |kafka| kafka.arrivals[message as usize])
    }

    pub fn partition(&self, message: u32) -> i32 {
        self.batch.kafka.as_ref().map_or(0, |kafka| kafka.partitions[message as usize])
    }

    fn entry(&self, message: u32) -> Option<LogEntry> {
        let leader_epoch = self.batch.kafka.as_ref()?.epochs.of(message as usize)?;
        Some(LogEntry { offset: self.batch.offsets[message as usize], leader_epoch })
    }
}
