//! The background thread that keeps asking which topics and partitions there are, and where they end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use stipule_decode::Micros;

use super::admin::{Admin, Layout, Which};
use super::client::{self, Consumer};
use super::native::ClientError;
use super::position::PartitionName;
use crate::subscription::Selector;

/// Up to this many partitions, the cluster is asked more often.
const FEW_PARTITIONS: usize = 100;

/// What the cluster said, or why it said nothing. Each stands alone, so only the newest is kept.
pub(super) struct Survey {
    pub asked_at: Micros,
    pub topics: Result<Topics, ClientError>,
}

type Topics = Vec<(Arc<str>, Result<TopicSurvey, Code>)>;

/// Topics whose bounds a survey is to hold, each with the time that its reading starts from, if it starts from one.
type WantedBounds = BTreeMap<Arc<str>, Option<Micros>>;

pub(super) struct TopicSurvey {
    pub id: Option<String>,
    /// The id was asked for in this survey, just before the offsets, and not taken from an earlier one.
    pub is_id_fresh: bool,
    pub partitions: Vec<Result<Offsets, Code>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    /// After the last message, committed or not.
    pub end: i64,
    /// Only for topics that the reader has asked about.
    pub bounds: Option<Bounds>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub first: i64,
    /// Where the oldest open transaction starts, or else the end.
    pub stable: i64,
    /// The first message at or after the time that reading starts from.
    pub at_start: Option<i64>,
}

/// The reader's end of the thread, which stops when this is dropped.
pub(super) struct Surveyor {
    mailbox: Arc<Mailbox>,
    thread: Option<JoinHandle<()>>,
}

struct Mailbox {
    /// The reader's, whose events are served here.
    consumer: Mutex<Arc<Consumer>>,
    newest: Mutex<Option<Survey>>,
    /// For the next survey.
    asked: Mutex<WantedBounds>,
    is_closed: AtomicBool,
}

struct Worker {
    mailbox: Arc<Mailbox>,
    admin: Admin,
    selectors: Vec<Selector>,
    layouts: BTreeMap<Arc<str>, Result<Layout, Code>>,
    described_at: Option<Instant>,
}

impl Mailbox {
    fn consumer(&self) -> Arc<Consumer> {
        self.consumer.lock().clone()
    }
}

impl Surveyor {
    pub fn spawn(client: Consumer, consumer: Arc<Consumer>, selectors: Vec<Selector>) -> std::io::Result<Self> {
        let mailbox = Arc::new(Mailbox {
            consumer: Mutex::new(consumer),
            newest: Mutex::default(),
            asked: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let watched = mailbox.clone();
        let keep_waiting = Box::new(move || {
            client::serve_events(&watched.consumer());
            !watched.is_closed.load(Ordering::Relaxed)
        });
        let admin = Admin { client, keep_waiting };
        let layouts = BTreeMap::new();
        let worker = Worker { mailbox: mailbox.clone(), admin, selectors, layouts, described_at: None };
        let thread = thread::Builder::new().name("kafka-survey".into()).spawn(|| worker.run())?;
        Ok(Self { mailbox, thread: Some(thread) })
    }

    /// Has it serve this consumer in place of the last.
    pub fn serve(&self, consumer: Arc<Consumer>) {
        *self.mailbox.consumer.lock() = consumer;
    }

    pub fn take(&self) -> Option<Survey> {
        self.mailbox.newest.lock().take()
    }

    /// Has the next survey hold the bounds of a topic, and makes it now if `is_urgent`.
    pub fn ask(&self, topic: &Arc<str>, start_time: Option<Micros>, is_urgent: bool) {
        self.mailbox.asked.lock().insert(topic.clone(), start_time);
        if is_urgent && let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        self.mailbox.is_closed.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}

impl Worker {
    fn run(mut self) {
        let mut asked_before = WantedBounds::new();
        while (self.admin.keep_waiting)() {
            let began = Instant::now();
            let asked = std::mem::take(&mut *self.mailbox.asked.lock());
            let survey = self.survey(&asked);
            // Bounds that the reader has not seen yet are about to be replaced, so they are fetched again.
            if self.mailbox.newest.lock().replace(survey).is_some() {
                self.mailbox.asked.lock().append(&mut asked_before);
            }
            asked_before = asked;
            let interval = Duration::from_millis(if self.is_small() { 250 } else { 1_000 });
            thread::park_timeout(interval.saturating_sub(began.elapsed()));
        }
    }

    fn is_small(&self) -> bool {
        let partitions = |layout: &Result<Layout, Code>| layout.as_ref().map_or(1, |layout| layout.led.len());
        self.layouts.values().map(partitions).sum::<usize>() <= FEW_PARTITIONS
    }

    fn survey(&mut self, asked: &WantedBounds) -> Survey {
        let has_patterns = self.selectors.iter().any(|selector| matches!(selector, Selector::Pattern(_)));
        let lifetime = Duration::from_secs(if self.is_small() && !has_patterns { 1 } else { 3 });
        // Bounds are judged by the topic's id, so they come with a new look at it.
        if asked.is_empty() && self.described_at.is_some_and(|time| time.elapsed() < lifetime) {
            let asked_at = super::now();
            let ends = self.offsets(asked);
            // A failure may mean that a topic or the whole cluster is gone, which only describing tells.
            if ends.values().all(Result::is_ok) {
                return Survey { asked_at, topics: Ok(self.assemble(&ends, false)) };
            }
        }
        let described = self.describe();
        let asked_at = super::now();
        Survey { asked_at, topics: described.map(|()| self.assemble(&self.offsets(asked), true)) }
    }

    fn describe(&mut self) -> Result<(), ClientError> {
        self.described_at = None;
        let mut names = BTreeSet::new();
        let mut listed = None;
        for selector in &self.selectors {
            match selector {
                Selector::Name(name) => _ = names.insert(name.clone()),
                Selector::Pattern(_) => {
                    if listed.is_none() {
                        listed = Some(self.admin.topics()?);
                    }
                    names.extend(
                        listed.iter().flatten().filter(|name| selector.matches(name)).map(|name| name[..].into()),
                    );
                }
            }
        }
        let names: Vec<_> = names.into_iter().collect();
        let mut described = self.admin.describe(&names)?;
        let layouts = names.into_iter().filter_map(|name| Some((name.clone(), described.remove(&*name)?))).collect();
        let before = std::mem::replace(&mut self.layouts, layouts);
        for (name, layout) in &self.layouts {
            // By itself, the consumer would take its time to notice.
            if !before.is_empty() && layout.is_ok() && before.get(name) != Some(layout) && (self.admin.keep_waiting)() {
                let _ = self.mailbox.consumer().fetch_metadata(Some(name), Duration::ZERO);
            }
        }
        self.described_at = Some(Instant::now());
        Ok(())
    }

    /// The offsets of every partition that has a leader.
    fn offsets(&self, asked: &WantedBounds) -> HashMap<PartitionName, Result<Offsets, Code>> {
        let mut all = Vec::new();
        for (name, layout) in &self.layouts {
            let led = layout.iter().flat_map(|layout| (0..).zip(&layout.led)).filter(|(_, led)| **led);
            all.extend(led.map(|(partition, _)| (name.clone(), partition)));
        }
        let some: Vec<_> = all.iter().filter(|(name, _)| asked.contains_key(name)).cloned().collect();
        let start_times: BTreeMap<_, _> =
            asked.iter().filter_map(|(name, time)| Some((name.clone(), (*time)?))).collect();
        let timed: Vec<_> = some.iter().filter(|(name, _)| start_times.contains_key(name)).cloned().collect();
        // In this order, a message that is written meanwhile lies after whichever of them reading starts from.
        let stable = self.admin.offsets(&some, Which::Stable);
        let at_start = self.admin.offsets(&timed, Which::At(&start_times));
        let at_start: HashMap<_, _> = timed.iter().zip(at_start).collect();
        let first = self.admin.offsets(&some, Which::First);
        let ends = self.admin.offsets(&all, Which::End);

        let mut bounds = (0..some.len()).map(|place| -> Result<Bounds, Code> {
            let at_start = at_start.get(&some[place]).copied().transpose()?;
            Ok(Bounds {
                first: first[place]?,
                stable: stable[place]?,
                at_start: at_start.filter(|&offset| offset >= 0),
            })
        });
        let offsets = all.into_iter().zip(ends).map(|(partition, end)| {
            let bounds = if asked.contains_key(&partition.0) { bounds.next() } else { None };
            (partition, end.and_then(|end| Ok(Offsets { end, bounds: bounds.transpose()? })))
        });
        offsets.collect()
    }

    fn assemble(&self, offsets: &HashMap<PartitionName, Result<Offsets, Code>>, is_id_fresh: bool) -> Topics {
        let topic = |name: &Arc<str>, layout: &Layout| {
            let of =
                |partition| offsets.get(&(name.clone(), partition)).copied().unwrap_or(Err(Code::LeaderNotAvailable));
            TopicSurvey {
                id: layout.id.clone(),
                is_id_fresh,
                partitions: (0..layout.led.len() as i32).map(of).collect(),
            }
        };
        let entry = |(name, layout): (&Arc<str>, &Result<Layout, Code>)| {
            (name.clone(), layout.as_ref().map(|layout| topic(name, layout)).map_err(|code| *code))
        };
        self.layouts.iter().map(entry).collect()
    }
}
