//! Reads given stretches of many partitions, each partition's in order.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Archive;
use super::holding::TopicError;
use crate::SourceError;
use crate::kafka::client;
use crate::kafka::fetch::{Event, Fetcher};
use crate::kafka::message::Message;
use crate::kafka::position::PartitionName;

/// How many partitions are fetched at a time.
const ACTIVE_PARTITIONS: usize = 64;
/// The partitions that are being fetched fail when none of them has sent anything for this long.
const STALLED_AFTER: Duration = Duration::from_secs(10);
const WAIT: Duration = Duration::from_millis(20);
/// It is quicker to read over this many offsets than to ask again for those after them.
const NEAR_OFFSETS: i64 = 200;

/// Answers are small, since most of one may be dropped, and never wait for new messages.
const FETCH_BYTES: usize = 512 << 10;
const FETCH_DEFAULTS: &[(&str, &str)] = &[
    ("fetch.wait.max.ms", "5"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "20000"),
    ("fetch.queue.backoff.ms", "2"),
    ("receive.message.max.bytes", "1000000000"),
];

/// The first messages of some offsets.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    /// Once it has been read, these end where its reading did.
    pub offsets: Range<i64>,
    /// It ends with the message that reaches either.
    pub most_messages: u64,
    pub most_bytes: usize,
    /// What has been read of it.
    pub messages: u64,
    pub bytes: usize,
}

/// What to read of one partition.
pub(super) struct Extract {
    pub partition: PartitionName,
    /// In order, none empty and none overlapping another.
    pub stretches: Vec<Stretch>,
    pub error: Option<TopicError>,
    /// How many more bytes it may read, together with the extracts that share this. At zero they all end.
    pub allowance: Rc<Cell<usize>>,
    /// The stretch that is being read.
    current: usize,
    /// The next offset that the fetcher will give.
    position: i64,
}

impl Stretch {
    pub fn new(offsets: Range<i64>, most_messages: u64, most_bytes: usize) -> Self {
        Self { offsets, most_messages, most_bytes, messages: 0, bytes: 0 }
    }

    pub fn whole(offsets: Range<i64>) -> Self {
        Self::new(offsets, u64::MAX, usize::MAX)
    }
}

impl Extract {
    pub fn new(partition: PartitionName, mut stretches: Vec<Stretch>) -> Self {
        stretches.retain(|stretch| !stretch.offsets.is_empty());
        Self { partition, stretches, error: None, allowance: Rc::new(Cell::new(usize::MAX)), current: 0, position: 0 }
    }

    /// The next offset that it wants, unless it is done.
    fn wanted(&self) -> Option<i64> {
        let goes_on = self.error.is_none() && self.allowance.get() > 0;
        self.stretches.get(self.current).filter(|_| goes_on).map(|stretch| stretch.offsets.start)
    }

    /// Says whether the message is one of a stretch.
    fn accept(&mut self, message: &Message) -> bool {
        if self.allowance.get() == 0 {
            return false;
        }
        self.position = message.offset + 1;
        while self.stretches.get(self.current).is_some_and(|stretch| stretch.offsets.end <= message.offset) {
            self.current += 1;
        }
        let Some(stretch) = self.stretches.get_mut(self.current).filter(|it| it.offsets.start <= message.offset) else {
            return false;
        };
        stretch.messages += 1;
        stretch.bytes += message.weight();
        self.allowance.set(self.allowance.get().saturating_sub(message.weight()));
        if stretch.messages >= stretch.most_messages || stretch.bytes >= stretch.most_bytes {
            stretch.offsets.end = self.position;
        }
        self.current += usize::from(stretch.offsets.end == self.position);
        true
    }

    fn start(&mut self, fetcher: &mut Fetcher, topic: usize, offset: i64) {
        let (name, partition) = &self.partition;
        self.position = offset;
        if let Err(error) = fetcher.start(topic, name, *partition, offset, None) {
            self.error = Some(TopicError::Failed(error.0));
        }
    }
}

impl Archive {
    /// Hands each message of the stretches to `take`, with the place of its extract. What cannot be read is left as the
    /// `error` of its extract.
    pub(super) fn extract(
        &mut self,
        extracts: &mut [Extract],
        take: &mut dyn FnMut(usize, &Message),
    ) -> Result<(), SourceError> {
        let mut waiting: Vec<_> =
            (0..extracts.len()).rev().filter(|&place| extracts[place].wanted().is_some()).collect();
        if waiting.is_empty() {
            return Ok(());
        }
        let topics: Vec<_> = extracts.iter().map(|extract| self.number_of(&extract.partition.0)).collect();
        let mut fetcher = self.fetcher.take().map_or_else(|| self.connect_fetcher(), Ok)?;
        // By the fetcher's names for them. An extract waits while another of the same partition is active.
        let mut active = HashMap::<(usize, i32), usize>::default();
        let mut complaint = None;
        let mut heard_at = Instant::now();
        while !(waiting.is_empty() && active.is_empty()) {
            if !(self.admin.keep_waiting)() {
                return Err(SourceError("reading was stopped".into()));
            }
            while active.len() < ACTIVE_PARTITIONS
                && let Some(&place) = waiting.last()
                && let name = (topics[place], extracts[place].partition.1)
                && !active.contains_key(&name)
            {
                waiting.pop();
                active.insert(name, place);
                let offset = extracts[place].stretches[0].offsets.start;
                extracts[place].start(&mut fetcher, name.0, offset);
                heard_at = Instant::now();
            }
            client::serve_events(fetcher.consumer());
            fetcher.wait(WAIT);
            // All that has come is looked at before any fetch is moved, since it may reach into the next stretch.
            for _ in 0..=fetcher.waiting() {
                let Some((topic, fetched)) = fetcher.next() else { break };
                let Some(&place) = active.get(&(topic, fetched.partition())) else { continue };
                let extract = &mut extracts[place];
                match fetched.event() {
                    Event::Message(message) => {
                        if extract.accept(&message) {
                            take(place, &message);
                        }
                        heard_at = Instant::now();
                    }
                    Event::End(_) => extract.current = extract.stretches.len(),
                    _ if extract.wanted().is_none() => {}
                    Event::Denied => extract.error = Some(TopicError::Denied),
                    Event::OutOfRange | Event::Truncated(_) => {
                        extract.error = Some(TopicError::Failed("messages were removed while they were read".into()));
                    }
                    Event::Failed(cause) => complaint = Some(cause),
                }
            }
            let is_stalled = heard_at.elapsed() > STALLED_AFTER;
            active.retain(|&(topic, partition), &mut place| {
                let extract = &mut extracts[place];
                if is_stalled && extract.wanted().is_some() {
                    let cause = complaint.as_deref().unwrap_or("the broker sent nothing");
                    extract.error = Some(TopicError::Failed(format!("partition {partition} cannot be read: {cause}")));
                }
                match extract.wanted() {
                    Some(offset) if offset > extract.position + NEAR_OFFSETS => {
                        extract.start(&mut fetcher, topic, offset)
                    }
                    Some(_) => {}
                    None => {
                        fetcher.stop(topic, partition);
                        return false;
                    }
                }
                true
            });
        }
        self.fetcher = Some(fetcher);
        Ok(())
    }

    fn number_of(&mut self, topic: &Arc<str>) -> usize {
        self.fetched_topics.iter().rposition(|known| known == topic).unwrap_or_else(|| {
            self.fetched_topics.push(topic.clone());
            self.fetched_topics.len() - 1
        })
    }

    fn connect_fetcher(&self) -> Result<Fetcher, SourceError> {
        Fetcher::connect(&self.settings, &client::configure(&self.settings, FETCH_DEFAULTS)?, FETCH_BYTES)
    }
}
