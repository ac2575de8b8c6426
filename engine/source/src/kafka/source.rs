//! The source that reads Kafka: which topics it has, and the steps of each reading.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use stipule_decode::{Limits, Micros};

use super::admin::no_broker;
use super::feed::Feed;
use super::fetch::Fetcher;
use super::fetch_size::{FetchSize, Supply};
use super::partition::{LEAD, Origin, Partition, ReaderState};
use super::settings::KafkaSettings;
use super::survey::{Survey, Surveyor};
use super::topic::Topic;
use super::{BATCH_BYTES, client, cut, message, now};
use crate::subscription::{Selector, Start, Subscription, Until};
use crate::{Reading, Source, SourceError, TopicProgress, TopicState};

/// The pause after a reading that is under half full. Each batch pays for every view, however few messages it has.
const GATHER: Duration = Duration::from_millis(10);
const IDLE_WAIT: Duration = Duration::from_millis(40);
/// How long a source with an end bears an outage or a stall, on top of the time that it takes to notice one.
const GIVE_UP_AFTER: Micros = 4_000_000;

/// Fewer messages are no backlog.
const BACKLOG_MESSAGES: i64 = 2_000;

/// Prefetching is kept to some tens of megabytes, and resumes as soon as there is room.
const FETCH_DEFAULTS: &[(&str, &str)] = &[
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "40000"),
    ("fetch.queue.backoff.ms", "5"),
    ("receive.message.max.bytes", "1000000000"),
];

/// A [`Source`] of Kafka messages.
pub struct KafkaSource {
    surveyor: Surveyor,
    fetcher: Fetcher,
    fetch_size: FetchSize,
    /// The fetcher knows a topic that has since been recreated, or asks for the wrong size.
    is_fetcher_stale: bool,
    settings: KafkaSettings,
    config: ClientConfig,
    feeds: Vec<Feed>,
    topics: Vec<Topic>,
    places: HashMap<Arc<str>, usize>,
    /// The topics to which something has happened in this reading.
    touched: BTreeSet<usize>,
    pub(super) state: ReaderState,
    message_bytes: usize,
    /// Why no broker is reachable, while none does.
    outage: Option<String>,
    /// Some partition is so far behind that others may have to wait.
    is_uneven: bool,
    /// Some messages that were forwarded before a crash have yet to be read again.
    is_recovering: bool,
    troubled_since: Option<Micros>,
    /// The next reading begins no sooner.
    gathers_until: Instant,
}

impl KafkaSource {
    /// Checks the settings and starts to connect, without waiting for a broker.
    pub fn connect(settings: KafkaSettings, limits: &Limits) -> Result<Self, SourceError> {
        let mut feeds: Vec<Feed> = Vec::new();
        for Subscription { topic, from_beginning, from } in &settings.subscriptions {
            let from = from.unwrap_or(settings.from);
            match feeds.iter_mut().find(|feed| *feed.subscription == **topic) {
                Some(feed) => {
                    feed.from_beginning |= from_beginning;
                    feed.from = feed.from.earliest(from);
                }
                None => feeds.push(Feed::new(topic, Selector::parse(topic)?, *from_beginning, from)),
            }
        }
        for (subscription, queue) in &settings.queues {
            if let Some(feed) = feeds.iter_mut().find(|feed| *feed.subscription == **subscription) {
                feed.queues.push(queue.clone());
            }
        }
        // A broker answers as soon as it has a message. This is only how soon a change to the fetch takes hold,
        // which is paid for with a request that lists every partition.
        let fetch_wait = [("fetch.wait.max.ms", if feeds.len() <= 50 { "100" } else { "500" })];
        let config = client::configure(&settings, &[FETCH_DEFAULTS, &fetch_wait].concat())?;
        let fetch_size = FetchSize::least();
        let fetcher = Fetcher::connect(&settings, &config, fetch_size.bytes)?;
        let selectors = feeds.iter().map(|feed| feed.selector.clone()).collect();
        let surveyor = Surveyor::spawn(client::create(&settings, &config)?, fetcher.consumer().clone(), selectors)
            .map_err(|error| SourceError(format!("cannot start a thread to watch Kafka: {error}")))?;
        let mut source = Self {
            surveyor,
            fetcher,
            fetch_size,
            is_fetcher_stale: false,
            settings: settings.clone(),
            config,
            feeds,
            topics: Vec::new(),
            places: HashMap::default(),
            touched: BTreeSet::new(),
            state: ReaderState {
                until: settings.until,
                has_stops: !settings.stop_at.is_empty(),
                ..ReaderState::default()
            },
            message_bytes: limits.message_bytes,
            outage: None,
            is_uneven: false,
            is_recovering: false,
            troubled_since: None,
            gathers_until: Instant::now(),
        };
        for Subscription { topic, .. } in settings.subscriptions.iter().filter(|it| !it.topic.starts_with('^')) {
            source.place_of(topic);
        }
        for stop in &settings.stop_at {
            source.place_of(&stop.topic);
        }
        for saved in &settings.resume {
            if let Some(place) = source.place_of(&saved.topic) {
                source.topics[place].resume(saved, &source.state);
            }
        }
        for topic in source.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            for &feed in &topic.feeds {
                source.feeds[feed].is_known = true;
            }
        }
        Ok(source)
    }

    /// Finds or adds a topic, unless no subscription wants it.
    fn place_of(&mut self, name: &str) -> Option<usize> {
        if let Some(&place) = self.places.get(name) {
            return Some(place);
        }
        let feeds: Vec<_> = (0..self.feeds.len()).filter(|&feed| self.feeds[feed].selector.matches(name)).collect();
        let stops: Vec<_> = self.settings.stop_at.iter().filter(|stop| stop.topic == name).cloned().collect();
        let from = feeds.iter().map(|&feed| self.feeds[feed].from).reduce(Start::earliest)?;
        if self.state.has_stops && stops.is_empty() {
            return None;
        }
        let place = self.topics.len();
        let name = Arc::<str>::from(name);
        let is_whole = feeds.iter().any(|&feed| self.feeds[feed].from_beginning || self.feeds[feed].is_known);
        let origin = if is_whole { Origin::Beginning } else { Origin::From(from) };
        for &feed in &feeds {
            self.feeds[feed].topics.push(place);
        }
        let queues = feeds.iter().flat_map(|&feed| self.feeds[feed].queues.clone()).collect();
        self.topics.push(Topic::new(name.clone(), feeds, queues, origin, stops, self.message_bytes));
        self.places.insert(name, place);
        self.touched.insert(place);
        Some(place)
    }

    fn observe(&mut self, Survey { asked_at, topics }: Survey) {
        self.outage = topics.as_ref().err().map(ToString::to_string);
        if let Ok(topics) = topics {
            let mut surveys: HashMap<_, _> =
                topics.into_iter().filter_map(|(name, survey)| Some((self.place_of(&name)?, survey))).collect();
            for (place, topic) in self.topics.iter_mut().enumerate() {
                let survey = surveys.remove(&place).unwrap_or(Err(RDKafkaErrorCode::UnknownTopicOrPartition));
                let had_partitions = !topic.partitions.is_empty();
                topic.observe(survey, asked_at, &mut self.state);
                self.is_fetcher_stale |= std::mem::take(&mut topic.was_recreated) && self.fetcher.has_fetched(place);
                if topic.needs_bounds(&self.state) {
                    self.surveyor.ask(&topic.name, topic.start_time, !had_partitions);
                }
            }
            for feed in &mut self.feeds {
                feed.is_known = true;
                feed.is_surveyed = true;
            }
        }
        if self.is_fetcher_stale {
            self.replace_fetcher();
        }
        self.touched.extend(0..self.topics.len());
        self.is_uneven = true;
    }

    /// librdkafka keeps a partition's leader epoch when its topic is recreated. The new topic's epochs start again at
    /// 0, so it would take them for out of date and never fetch again. Only a new consumer forgets them.
    fn replace_fetcher(&mut self) {
        match Fetcher::connect(&self.settings, &self.config, self.fetch_size.bytes) {
            Ok(fetcher) => {
                self.surveyor.serve(fetcher.consumer().clone());
                self.fetcher = fetcher;
                self.is_fetcher_stale = false;
                for topic in &mut self.topics {
                    topic.forget_fetches();
                }
            }
            Err(error) => self.outage = Some(error.0),
        }
    }

    /// Sets how far each topic may be read. A source with an `until` keeps all its subscriptions abreast, for the sake
    /// of a virtual clock; otherwise a backlog in one does not delay the others.
    fn set_horizons(&mut self) {
        let paces: Vec<_> = self.topics.iter().map(|topic| topic.pace(&self.state)).collect();
        let overall = paces.iter().flatten().min().copied();
        let of_feed = |feed: &Feed| feed.topics.iter().filter_map(|&place| paces[place]).min();
        let of_feeds: Vec<_> = self.feeds.iter().map(of_feed).collect();
        self.is_uneven = overall.is_some_and(|pace| pace < Some(self.state.now - LEAD / 2));
        for topic in &mut self.topics {
            let own = topic.feeds.iter().filter_map(|&feed| of_feeds[feed]).min();
            let pace = if self.state.until.is_some() { overall } else { own };
            let horizon = pace.filter(|_| self.is_uneven).map(|pace| pace.map(|time| time.saturating_add(LEAD)));
            topic.outlet.horizon = horizon.unwrap_or(Some(Micros::MAX));
        }
    }

    /// Hands out what partitions held while they were ahead, for as long as that lets the others move up.
    fn release(&mut self) {
        let mut has_released = true;
        while (self.is_uneven || self.state.held_bytes > 0) && std::mem::take(&mut has_released) {
            self.set_horizons();
            for (place, topic) in self.topics.iter_mut().enumerate() {
                for partition in &mut topic.partitions {
                    if partition.release(&mut topic.outlet, &mut self.state) {
                        self.touched.insert(place);
                        has_released = true;
                    }
                }
            }
        }
    }

    /// Takes in what has been fetched, until the reading is full or nothing more waits. Gives how many messages that was.
    fn drain(&mut self) -> usize {
        let mut last = None;
        let mut taken = 0;
        while taken < BATCH_BYTES / 32 && self.state.weight < BATCH_BYTES {
            let next = self.fetcher.next();
            while let Some((name, id)) = self.fetcher.next_id_change() {
                if let Some(&place) = self.places.get(&*name) {
                    self.topics[place].set_fetched_id(id);
                }
            }
            let Some((place, fetched)) = next else { break };
            if last.replace(place) != Some(place) {
                self.touched.insert(place);
            }
            self.topics[place].accept(fetched.partition(), fetched.event(), &mut self.state);
            taken += 1;
        }
        taken
    }

    /// The fetcher is replaced at the next survey if the size of its fetches is to change.
    fn adjust_fetch_size(&mut self, taken: usize) {
        let partitions = self.topics.iter().flat_map(|topic| &topic.partitions);
        let supply = match self.state.weight {
            _ if partitions.map(Partition::unfetched).sum::<i64>() < BACKLOG_MESSAGES => Supply::CaughtUp,
            _ if taken == 0 => Supply::Nothing,
            weight if weight < BATCH_BYTES / 2 => Supply::Thin,
            weight => Supply::Ample(self.fetcher.waiting() * (weight / taken)),
        };
        if !self.is_fetcher_stale && !self.settings.properties.contains_key("fetch.max.bytes") {
            self.is_fetcher_stale = self.fetch_size.observe(supply, self.state.now);
        }
    }

    /// Closes the reading. With `has_news`, also subscriptions without any topic are reported.
    fn close(&mut self, has_news: bool) -> Reading {
        let now = now();
        let mut reading = Reading::default();
        let mut changed: BTreeSet<_> = if has_news { (0..self.feeds.len()).collect() } else { BTreeSet::new() };
        for place in std::mem::take(&mut self.touched) {
            let topic = &mut self.topics[place];
            topic.direct(place, &mut self.fetcher, &mut self.state);
            changed.extend(&topic.feeds);
            for batch in topic.batches() {
                for (batch, &feed) in std::iter::repeat_n(batch, topic.feeds.len()).zip(&topic.feeds) {
                    let Feed { subscription, frontier, .. } = &self.feeds[feed];
                    reading.batches.push(message::address(batch, subscription, *frontier, now));
                }
            }
        }
        let ceiling = if let Some(Until::At(time)) = self.state.until { time } else { Micros::MAX };
        let report = |feed: usize| self.feeds[feed].report(&self.topics, self.outage.as_deref(), ceiling, &self.state);
        reading.progress = changed.into_iter().map(report).collect();
        reading
    }

    /// For a source with an end, given the progress of all subscriptions: the error, if waiting is of no use.
    fn give_up(&mut self, progress: &[TopicProgress]) -> Option<SourceError> {
        let is_well = |it: &&TopicProgress| {
            matches!(it.state, TopicState::Connecting | TopicState::Readable | TopicState::OpenTransaction(_))
        };
        let Some(TopicProgress { subscription, state, .. }) = progress.iter().find(|it| !is_well(it)) else {
            self.troubled_since = None;
            return None;
        };
        let is_overdue = self.state.now - *self.troubled_since.get_or_insert(self.state.now) >= GIVE_UP_AFTER;
        let brokers = client::brokers(&self.settings);
        Some(SourceError(match state {
            TopicState::Missing if subscription.starts_with('^') => {
                format!("no topic at {brokers} matches {subscription}")
            }
            TopicState::Missing => format!("topic {subscription} does not exist at {brokers}"),
            TopicState::Denied => format!("reading topic {subscription} is denied at {brokers}"),
            TopicState::NoBroker(cause) if is_overdue => return Some(no_broker(brokers, cause)),
            TopicState::Stalled(reason) if is_overdue => reason.clone(),
            _ => return None,
        }))
    }

    fn has_ended(&self) -> bool {
        self.state.has_end() && self.feeds.iter().all(|feed| feed.is_finished)
    }
}

impl Source for KafkaSource {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        if self.has_ended() {
            return Ok(None);
        }
        std::thread::sleep(self.gathers_until.saturating_duration_since(Instant::now()));
        self.state.now = now();
        self.state.weight = 0;
        let survey = self.surveyor.take();
        let has_news = survey.is_some();
        if let Some(survey) = survey {
            self.observe(survey);
        }
        for topic in &mut self.topics {
            let is_paused = topic.feeds.iter().any(|&feed| self.feeds[feed].is_paused);
            topic.set_outlet(is_paused);
        }
        if has_news || self.is_recovering {
            self.is_recovering = cut::stop_at_cuts(&self.feeds, &mut self.topics);
            self.is_uneven |= self.is_recovering;
        }
        self.release();
        let mut taken = self.drain();
        if self.touched.is_empty() && !has_news {
            let began = Instant::now();
            self.fetcher.wait(IDLE_WAIT);
            self.state.waited += began.elapsed().min(2 * IDLE_WAIT).as_micros() as Micros;
            taken += self.drain();
        }
        self.adjust_fetch_size(taken);
        if (1..BATCH_BYTES / 2).contains(&self.state.weight) {
            self.gathers_until = Instant::now() + GATHER;
        }
        let reading = self.close(has_news);
        if has_news
            && self.state.until.is_some()
            && let Some(error) = self.give_up(&reading.progress)
        {
            return Err(error);
        }
        Ok(Some(reading))
    }

    fn is_recovering(&self) -> bool {
        self.is_recovering
    }

    /// A source with an `until` keeps its subscriptions abreast, so it pauses none.
    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        let subscriptions: foldhash::HashSet<_> = subscriptions.iter().collect();
        for feed in &mut self.feeds {
            feed.is_paused = subscriptions.contains(&feed.subscription);
        }
        self.state.until.is_none()
    }
}
