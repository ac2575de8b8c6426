//! The traffic that topics have had, slot by slot, with their messages or a sample of them.
//!
//! A past of few bytes is read whole. Any other is counted by offsets, and one stretch of each hour is read.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use stipule_decode::{Micros, RawBatch};

use super::edges::Edges;
use super::extract::{Extract, Stretch};
use super::holding::{Holding, TimedStart, TopicError, length};
use super::slots::{Compaction, DAY, Remainder, Slots};
use super::{Archive, ask};
use crate::SourceError;
use crate::kafka::BATCH_BYTES;
use crate::kafka::frontier::{self, Frontier};
use crate::kafka::message::{BatchBuilder, Message};
use crate::kafka::position::PartitionName;
use crate::outlier::FAR_AHEAD;
use crate::subscription::Selector;

/// How much is read of one past. One that was estimated to fit is given up at twice as much.
pub(super) const PAST_BYTES: usize = 32 << 20;
/// The newest of these many offsets tell how large the messages are.
const PROBED_OFFSETS: i64 = 20;
/// How many times a broker is asked for an offset for one past, unless that covers fewer days than the least.
const LOOKUPS: i64 = 15_000;
const LEAST_DAYS: i64 = 8;
const MESSAGES_AN_HOUR: u64 = 200;

#[derive(Clone, Debug)]
pub struct PastRequest {
    /// A topic, or a pattern over topics.
    pub subscription: Arc<str>,
    /// Both are the start of a slot, whose length divides an hour.
    pub from: Micros,
    pub until: Micros,
    pub slot: Micros,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Past {
    /// The start of the first slot whose count can be believed.
    pub from: Micros,
    /// The messages of each slot from then on.
    pub counts: Vec<u64>,
    /// Only some of the messages were handed out.
    pub is_sampled: bool,
}

/// What is handed out of one past while it is read.
pub enum PastMessages {
    Batch(Box<RawBatch>),
    /// It has turned out too large to read whole. Forget its batches so far, since a sample of it follows.
    StartOver,
}

/// The reading of one past.
struct Job {
    subscription: Arc<str>,
    parts: Vec<Part>,
    compaction: Compaction,
    slots: Slots,
    /// Unless it is read whole.
    edges: Option<Edges>,
    /// How many more bytes may be read of it whole.
    allowance: Rc<Cell<usize>>,
}

/// One partition of it.
struct Part {
    name: PartitionName,
    held: Range<i64>,
    start: TimedStart,
    /// The hour of each of its stretches, with its offsets.
    hours: Vec<(usize, Range<i64>)>,
    last_offset: Option<i64>,
    frontier: Frontier,
    batch: BatchBuilder,
    arrivals: Vec<Micros>,
    batch_bytes: usize,
}

impl Part {
    fn offsets(&self) -> Range<i64> {
        self.start.offset.min(self.held.end)..self.held.end
    }

    fn remainder(&self) -> Option<Remainder> {
        let removed = if self.start.offset <= self.held.start { self.held.start.unsigned_abs() } else { 0 };
        Some(Remainder { first_at: self.start.timestamp?, offsets: length(&self.offsets()), removed })
    }

    fn finish_batch(&mut self, subscription: &Arc<str>) -> Option<RawBatch> {
        self.batch_bytes = 0;
        let mut batch = self.batch.finish(&self.name.0, None, false)?;
        batch.subscription = subscription.clone();
        batch.kafka.as_mut()?.arrivals = std::mem::take(&mut self.arrivals);
        Some(batch)
    }
}

impl Job {
    /// Gives a batch when one is full.
    fn take(&mut self, place: usize, message: &Message, now: Micros) -> Option<RawBatch> {
        let part = &mut self.parts[place];
        let arrival = if let Some(edges) = &self.edges {
            let (hour, _) = part.hours[part.hours.partition_point(|(_, offsets)| offsets.end <= message.offset)];
            let per_hour = self.slots.per_hour();
            let start = self.slots.start_of(hour * per_hour);
            // One timestamp that was far ahead hides the slots up to it, and their offsets all fall into its hour.
            let hour_before = edges.within(place, hour.saturating_sub(1) * per_hour..hour * per_hour);
            let is_early = message.timestamp.is_some_and(|time| time < start - FAR_AHEAD);
            self.slots.hours[hour].misplaced += u64::from(is_early && hour_before.is_empty());
            message.timestamp.unwrap_or(start).clamp(start, self.slots.start_of((hour + 1) * per_hour) - 1)
        } else {
            let arrival = frontier::arrival(message.timestamp.or(part.frontier.time()), part.frontier.time(), now);
            if let Some(timestamp) = message.timestamp {
                part.frontier.follow(timestamp);
            }
            part.start.timestamp.get_or_insert(arrival);
            let before = part.last_offset.replace(message.offset).unwrap_or(message.offset - 1);
            self.slots.add(arrival, length(&(before..message.offset)));
            arrival
        };
        part.batch.push(part.name.1, message);
        part.arrivals.push(arrival);
        part.batch_bytes += message.weight();
        if part.batch_bytes < BATCH_BYTES / 4 { None } else { part.finish_batch(&self.subscription) }
    }

    fn finish(mut self, now: Micros) -> Past {
        let remainders: Vec<_> = self.parts.iter().filter_map(Part::remainder).collect();
        let first = self.slots.first_whole(&remainders, self.compaction, now);
        if self.edges.is_some() {
            self.slots.discount_markers();
        }
        let from = self.slots.start_of(first);
        Past { from, counts: self.slots.counts.split_off(first), is_sampled: self.edges.is_some() }
    }
}

impl Archive {
    /// The past of each request. Its messages go to `take` with the place of the request, in no order and **not masked**.
    /// A topic that does not exist has an empty past. It fails as a whole only if no broker answers.
    pub fn pasts(
        &mut self,
        requests: &[PastRequest],
        take: &mut dyn FnMut(usize, PastMessages),
    ) -> Result<Vec<Result<Past, TopicError>>, SourceError> {
        let now = crate::kafka::now();
        let mut jobs = self.jobs(requests, now)?;
        let sizes = self.message_sizes(&jobs)?;
        self.read_jobs(&mut jobs, sizes, now, &mut |place, batch| take(place, PastMessages::Batch(batch.into())))?;
        for (place, job) in jobs.iter_mut().enumerate() {
            if job.as_ref().is_ok_and(|job| job.allowance.get() == 0) {
                take(place, PastMessages::StartOver);
                let mut again = self.jobs(&requests[place..=place], now)?;
                // With messages of this size, no past is read whole.
                let sizes = vec![usize::MAX];
                self.read_jobs(&mut again, sizes, now, &mut |_, batch| take(place, PastMessages::Batch(batch.into())))?;
                *job = again.remove(0);
            }
        }
        Ok(jobs.into_iter().map(|job| Ok(job?.finish(now))).collect())
    }

    /// `sizes` are the bytes of a message of each job.
    fn read_jobs(
        &mut self,
        jobs: &mut [Result<Job, TopicError>],
        sizes: Vec<usize>,
        now: Micros,
        take: &mut dyn FnMut(usize, RawBatch),
    ) -> Result<(), SourceError> {
        let mut extracts = Vec::new();
        let mut owners = Vec::new();
        for (owner, size) in sizes.into_iter().enumerate() {
            let Ok(job) = &mut jobs[owner] else { continue };
            match self.plan(job, size, now) {
                Ok(planned) => {
                    owners.extend((0..planned.len()).map(|part| (owner, part)));
                    extracts.extend(planned);
                }
                Err(error) => jobs[owner] = Err(error),
            }
        }
        self.extract(&mut extracts, &mut |place, message| {
            let (owner, part) = owners[place];
            if let Some(batch) = jobs[owner].as_mut().ok().and_then(|job| job.take(part, message, now)) {
                take(owner, batch);
            }
        })?;
        for (extract, (owner, part)) in extracts.into_iter().zip(owners) {
            let Ok(job) = &mut jobs[owner] else { continue };
            if let Some(batch) = job.parts[part].finish_batch(&job.subscription) {
                take(owner, batch);
            }
            for ((hour, _), stretch) in job.parts[part].hours.iter().zip(&extract.stretches) {
                job.slots.hours[*hour].messages += stretch.messages;
                job.slots.hours[*hour].offsets += length(&stretch.offsets);
            }
            if let Some(error) = extract.error {
                jobs[owner] = Err(error);
            }
        }
        Ok(())
    }

    fn jobs(&self, requests: &[PastRequest], now: Micros) -> Result<Vec<Result<Job, TopicError>>, SourceError> {
        let selectors = requests.iter().map(|request| Selector::parse(&request.subscription));
        let selectors = selectors.collect::<Result<Vec<_>, _>>()?;
        let has_patterns = selectors.iter().any(|selector| matches!(selector, Selector::Pattern(_)));
        let listed = if has_patterns { self.topics()? } else { Vec::new() };
        let topics_of = |selector: &Selector| match selector {
            Selector::Name(name) => vec![name.clone()],
            Selector::Pattern(_) => {
                listed.iter().filter(|name| selector.matches(name)).map(|name| name[..].into()).collect()
            }
        };
        let all = Vec::from_iter(selectors.iter().flat_map(topics_of).collect::<BTreeSet<_>>());
        let holdings: HashMap<_, _> = all.iter().zip(self.holdings(&all)?).collect();
        let compacted = ask::compacted(&self.admin, &all);
        let job = |(request, selector): (&PastRequest, &Selector)| {
            let slots = Slots::new(request.from, request.until, request.slot);
            let subscription = request.subscription.clone();
            let allowance = Rc::new(Cell::new(2 * self.past_bytes));
            let mut job =
                Job { subscription, parts: Vec::new(), compaction: Compaction::Off, slots, edges: None, allowance };
            for topic in topics_of(selector) {
                match &holdings[&topic] {
                    Ok(holding) => job.parts.extend(self.parts(holding, request.from, now)?),
                    Err(TopicError::Missing) => continue,
                    Err(error) => return Err(error.clone()),
                }
                job.compaction = job.compaction.max(match compacted.get(&*topic) {
                    Some(true) => Compaction::On,
                    Some(false) => Compaction::Off,
                    None => Compaction::Unknown,
                });
            }
            Ok(job)
        };
        Ok(requests.iter().zip(&selectors).map(job).collect())
    }

    fn parts(&self, holding: &Holding, from: Micros, now: Micros) -> Result<Vec<Part>, TopicError> {
        let mut parts = Vec::new();
        for ((number, held), start) in (0..).zip(&holding.partitions).zip(self.starts(holding, from)?) {
            let mut frontier = Frontier::default();
            frontier.mark(held.end, now);
            parts.push(Part {
                name: (holding.topic.clone(), number),
                held: held.clone(),
                start,
                hours: Vec::new(),
                last_offset: None,
                frontier,
                batch: BatchBuilder::new(self.message_bytes),
                arrivals: Vec::new(),
                batch_bytes: 0,
            });
        }
        parts.retain(|part| !part.offsets().is_empty());
        Ok(parts)
    }

    /// The bytes of a message of each job, by the newest of its largest partition.
    fn message_sizes(&mut self, jobs: &[Result<Job, TopicError>]) -> Result<Vec<usize>, SourceError> {
        const USUAL_BYTES: usize = 500;
        let probe = |job: &Result<Job, TopicError>| {
            let part = job.as_ref().ok()?.parts.iter().max_by_key(|part| length(&part.offsets()))?;
            let Range { start, end } = part.offsets();
            Some(Extract::new(part.name.clone(), vec![Stretch::whole(start.max(end - PROBED_OFFSETS)..end)]))
        };
        let (owners, mut probes): (Vec<usize>, Vec<_>) =
            jobs.iter().enumerate().filter_map(|(owner, job)| Some((owner, probe(job)?))).unzip();
        self.extract(&mut probes, &mut |_, _| {})?;
        let mut sizes = vec![USUAL_BYTES; jobs.len()];
        for (owner, probe) in owners.into_iter().zip(&probes) {
            let Stretch { bytes, messages, .. } = probe.stretches[0];
            sizes[owner] = bytes.checked_div(messages as usize).unwrap_or(USUAL_BYTES);
        }
        Ok(sizes)
    }

    /// What to read of each of its parts. A past that cannot be had is made empty.
    fn plan(&mut self, job: &mut Job, message_bytes: usize, now: Micros) -> Result<Vec<Extract>, TopicError> {
        let offsets: u64 = job.parts.iter().map(|part| length(&part.offsets())).sum();
        if offsets.saturating_mul(message_bytes as u64) <= self.past_bytes as u64 {
            let whole = |part: &Part| {
                let mut extract = Extract::new(part.name.clone(), vec![Stretch::whole(part.offsets())]);
                extract.allowance = job.allowance.clone();
                extract
            };
            return Ok(job.parts.iter().map(whole).collect());
        }
        let Slots { from, length: slot, .. } = job.slots;
        let until = job.slots.start_of(job.slots.counts.len());
        let days = (LOOKUPS / (DAY / slot) / job.parts.len() as i64).max(LEAST_DAYS);
        job.slots = Slots::new(from.max(until - days * DAY), until, slot);
        let partitions: Vec<_> = job.parts.iter().map(|part| (part.name.clone(), part.offsets())).collect();
        let is_timeless = job.parts.iter().any(|part| part.start.is_timeless);
        let ask = |questions: &[_]| ask::offsets_at(&self.admin, questions);
        let edges = if is_timeless { None } else { Edges::look_up(&partitions, &job.slots, now, ask)? };
        let hides_slots = edges.as_ref().map(|edges| self.hides_last_slots(job, edges)).transpose()?;
        let Some(edges) = edges.filter(|_| hides_slots == Some(false)) else {
            let cause =
                if is_timeless { "the broker cannot look up its times" } else { "its timestamps are out of order" };
            tracing::warn!("the past of {} is too large to read and cannot be counted: {cause}", job.subscription);
            job.slots = Slots::new(until, until, slot);
            return Ok(Vec::new());
        };
        edges.count(&mut job.slots);
        let busy_hours = job.slots.counts.chunks(job.slots.per_hour()).filter(|hour| hour.iter().any(|it| *it > 0));
        let stretches = edges.stretches(&job.slots, MESSAGES_AN_HOUR, self.past_bytes / busy_hours.count().max(1));
        job.edges = Some(edges);
        let extract = |(part, stretches): (&mut Part, Vec<(usize, Stretch)>)| {
            part.hours = stretches.iter().map(|(hour, stretch)| (*hour, stretch.offsets.clone())).collect();
            Extract::new(part.name.clone(), stretches.into_iter().map(|(_, stretch)| stretch).collect())
        };
        Ok(job.parts.iter_mut().zip(stretches).map(extract).collect())
    }

    /// Whether a partition only seems to be silent at the end of the past. One timestamp that was far ahead, which may be
    /// that of a transaction's marker, hides all that follow it from the broker's index.
    fn hides_last_slots(&mut self, job: &Job, edges: &Edges) -> Result<bool, TopicError> {
        let count = job.slots.counts.len();
        let mut probes = Vec::new();
        for (place, part) in job.parts.iter().enumerate() {
            let last_hour = edges.within(place, count.saturating_sub(job.slots.per_hour())..count);
            if last_hour.is_empty() {
                let next = Stretch::new(last_hour.end..part.held.end, PROBED_OFFSETS.unsigned_abs(), BATCH_BYTES);
                probes.push(Extract::new(part.name.clone(), vec![next]));
            }
        }
        let long_before = job.slots.start_of(count) - FAR_AHEAD;
        let mut early = vec![0; probes.len()];
        let mut count_early = |place: usize, message: &Message| {
            early[place] += u64::from(message.timestamp.is_some_and(|time| time < long_before));
        };
        self.extract(&mut probes, &mut count_early).map_err(|error| TopicError::Failed(error.0))?;
        if let Some(error) = probes.iter().find_map(|probe| probe.error.clone()) {
            return Err(error);
        }
        Ok(probes.iter().zip(early).any(|(probe, early)| probe.stretches.iter().any(|read| 2 * early > read.messages)))
    }
}
