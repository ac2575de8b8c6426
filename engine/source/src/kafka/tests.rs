//! The source against librdkafka's mock cluster. What the mock lacks is tested on a real broker, in `tests/system`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use arrow::array::Array;
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;
use stipule_decode::raw::Payload;
use stipule_decode::{Limits, RawBatch};

use super::*;
use crate::{PartitionProgress, Source, SourceError, TopicProgress, TopicState};

const MINUTE: Micros = 60_000_000;
pub(super) const DEADLINE: Duration = Duration::from_secs(40);

pub(super) struct Cluster {
    pub mock: MockCluster<'static, DefaultProducerContext>,
}

impl Cluster {
    pub fn with(topics: &[(&str, i32)]) -> Self {
        let mock = MockCluster::new(1).unwrap();
        topics.iter().for_each(|(topic, partitions)| mock.create_topic(topic, *partitions, 1).unwrap());
        Self { mock }
    }

    pub fn producer(&self, properties: &[(&str, &str)]) -> BaseProducer {
        let mut config = ClientConfig::new();
        for (name, value) in properties {
            config.set(*name, *value);
        }
        config.set("bootstrap.servers", self.mock.bootstrap_servers()).create().unwrap()
    }

    /// One message for each timestamp.
    pub fn send(&self, topic: &str, partition: i32, payload: &str, times: impl IntoIterator<Item = Micros>) {
        let producer = self.producer(&[]);
        for time in times {
            let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(payload).timestamp(time / 1_000);
            producer.send(record).unwrap();
        }
        producer.flush(DEADLINE).unwrap();
    }

    pub fn settings(&self, topics: &[&str]) -> KafkaSettings {
        KafkaSettings {
            properties: [("bootstrap.servers".to_owned(), self.mock.bootstrap_servers())].into(),
            subscriptions: topics.iter().map(|topic| Subscription::new(*topic, false)).collect(),
            ..KafkaSettings::default()
        }
    }
}

/// Reads, and holds the source to its promises at every reading.
pub(super) struct Reader {
    source: KafkaSource,
    pub batches: Vec<RawBatch>,
    earlier: Vec<RawBatch>,
    progress: BTreeMap<String, TopicProgress>,
}

impl Reader {
    pub fn new(settings: KafkaSettings) -> Self {
        let source = KafkaSource::connect(settings, &Limits { message_bytes: 100_000, ..Limits::default() }).unwrap();
        Self { source, batches: Vec::new(), earlier: Vec::new(), progress: BTreeMap::new() }
    }

    fn step(&mut self) -> Result<bool, SourceError> {
        let Some(reading) = self.source.read()? else { return Ok(false) };
        for batch in reading.batches {
            if batch.earlier {
                self.earlier.push(batch);
                continue;
            }
            let kafka = batch.kafka.as_ref().unwrap();
            let reported = self.frontier(&batch.subscription);
            assert!(kafka.arrivals.iter().all(|&arrival| Some(arrival) >= reported && arrival <= now()));
            let progress = reading.progress.iter().find(|it| it.subscription == batch.subscription).unwrap();
            let last: BTreeMap<_, _> = kafka.partitions.iter().zip(&batch.offsets).collect();
            for it in progress.partitions.iter().filter(|it| *it.topic == *batch.topic) {
                assert!(last.get(&it.partition).is_none_or(|&&offset| it.next_offset > offset));
            }
            self.batches.push(batch);
        }
        for progress in reading.progress {
            assert!(progress.frontier >= self.frontier(&progress.subscription));
            self.progress.insert(progress.subscription.to_string(), progress);
        }
        Ok(true)
    }

    #[track_caller]
    pub fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !holds(self) {
            assert!(began.elapsed() < DEADLINE, "{} messages, {:#?}", self.count(), self.progress);
            assert!(self.step().unwrap());
        }
    }

    pub fn read_to_end(mut self) -> Result<Self, SourceError> {
        let began = Instant::now();
        while self.step()? {
            assert!(began.elapsed() < DEADLINE, "{:#?}", self.progress);
        }
        Ok(self)
    }

    #[track_caller]
    pub fn catch_up(&mut self, subscription: &str) {
        let time = now();
        self.until(|reader| reader.frontier(subscription) >= Some(time));
    }

    fn frontier(&self, subscription: &str) -> Option<Micros> {
        self.progress.get(subscription)?.frontier
    }

    pub fn state(&self, subscription: &str) -> Option<&TopicState> {
        self.progress.get(subscription).map(|progress| &progress.state)
    }

    fn partitions(&self, subscription: &str) -> Vec<PartitionProgress> {
        self.progress[subscription].partitions.clone()
    }

    fn count(&self) -> usize {
        self.batches.iter().map(RawBatch::len).sum()
    }
}

fn payloads(batches: &[RawBatch]) -> Vec<&str> {
    let texts = batches.iter().flat_map(|batch| (0..batch.len()).filter_map(|message| batch.payload(message)));
    texts.map(|bytes| str::from_utf8(bytes).unwrap()).collect()
}

#[test]
fn every_codec_is_read() {
    let cluster = Cluster::with(&[("t", 1)]);
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| (codec, codec.repeat(500)));
    for (codec, payload) in &codecs {
        let producer = cluster.producer(&[("compression.codec", codec)]);
        producer.send(BaseRecord::<(), _>::to("t").payload(payload)).unwrap();
        producer.flush(DEADLINE).unwrap();
    }
    let reader =
        Reader::new(KafkaSettings { until: Some(Until::Now), ..cluster.settings(&["t"]) }).read_to_end().unwrap();
    assert_eq!(payloads(&reader.batches), codecs.iter().map(|(_, payload)| payload).collect::<Vec<_>>());
}

#[test]
fn keys_headers_tombstones_and_sizes_are_kept_apart() {
    let cluster = Cluster::with(&[("t", 1)]);
    let producer = cluster.producer(&[("linger.ms", "1000")]);
    let headers = OwnedHeaders::new()
        .insert(Header { key: "a", value: Some("1") })
        .insert(Header::<&str> { key: "a", value: None });
    producer.send(BaseRecord::to("t").key("k").payload("").headers(headers).timestamp(5)).unwrap();
    producer.send(BaseRecord::<_, ()>::to("t").key("")).unwrap();
    producer.send(BaseRecord::<(), _>::to("t").payload(&"x".repeat(100_001))).unwrap();
    producer.flush(DEADLINE).unwrap();
    let reader =
        Reader::new(KafkaSettings { until: Some(Until::Now), ..cluster.settings(&["t"]) }).read_to_end().unwrap();
    let [batch] = &reader.batches[..] else { panic!("{} batches", reader.batches.len()) };
    let kafka = batch.kafka.as_ref().unwrap();
    assert!(matches!(batch.payloads[..], [Payload::At(_), Payload::Tombstone, Payload::TooLarge(100_001)]));
    assert_eq!(kafka.keys.iter().collect::<Vec<_>>(), [Some(&b"k"[..]), Some(b""), None]);
    assert_eq!((kafka.timestamps.value(0), &kafka.header_ends[..]), (5_000, &[0, 2, 2, 2][..]));
    assert_eq!((kafka.header_names.value(1), kafka.header_values.value(0)), (&b"a"[..], &b"1"[..]));
    assert!(kafka.header_values.is_null(1));
}

#[test]
fn idle_partitions_and_wild_timestamps_do_not_hold_the_frontier() {
    let cluster = Cluster::with(&[("t", 3)]);
    let mut reader = Reader::new(cluster.settings(&["t"]));
    reader.catch_up("t");
    cluster.send("t", 1, "m", [1_000, now() + 1_000 * MINUTE]);
    reader.catch_up("t");
    assert_eq!((reader.count(), reader.state("t")), (2, Some(&TopicState::Readable)));
    assert!(reader.frontier("t") <= Some(now()));
    let offsets: Vec<_> = reader.partitions("t").iter().map(|it| (it.next_offset, it.end_offset)).collect();
    assert_eq!(offsets, [(0, 0), (2, 2), (0, 0)]);
}

#[test]
fn a_partition_that_is_far_ahead_waits() {
    let cluster = Cluster::with(&[("t", 2)]);
    let start = now() - 3_000 * MINUTE;
    // Each is more than may be held, so that fetching has to stop and resume.
    cluster.send("t", 0, &"a".repeat(200), (0..20_000).map(|step| start + step * MINUTE / 20));
    cluster.send("t", 1, &"b".repeat(200), (0..20_000).map(|step| start + 900 * MINUTE + step * MINUTE / 20));
    let mut reader = Reader::new(cluster.settings(&["t"]));
    reader.catch_up("t");
    let mut newest = 0;
    let mut next_offsets = [0, 0];
    for batch in &reader.batches {
        let kafka = batch.kafka.as_ref().unwrap();
        assert_eq!(kafka.arrivals, kafka.timestamps.values().to_vec());
        for ((&partition, &offset), &arrival) in kafka.partitions.iter().zip(&batch.offsets).zip(&kafka.arrivals) {
            assert_eq!(offset, next_offsets[partition as usize]);
            next_offsets[partition as usize] += 1;
            // It takes the first few to learn where a partition stands.
            if offset > 8 {
                newest = arrival.max(newest);
                assert!(newest - arrival < 2 * MINUTE, "partition {partition}, offset {offset}");
            }
        }
    }
    assert_eq!(next_offsets, [20_000, 20_000]);
}

#[test]
fn a_first_start_brings_the_last_message_of_each_partition() {
    let cluster = Cluster::with(&[("t", 3), ("whole", 1)]);
    let time = now() - 600 * MINUTE;
    cluster.send("t", 0, "older", [time; 9]);
    cluster.send("t", 0, "last", [time]);
    cluster.send("whole", 0, "kept", [time]);
    for from in [Start::Latest, Start::At(time + MINUTE)] {
        let mut settings = KafkaSettings { from, ..cluster.settings(&["t", "whole"]) };
        settings.subscriptions.push(Subscription::new("whole", true));
        let mut reader = Reader::new(settings);
        reader.until(|reader| reader.frontier("t").is_some());
        assert_eq!(payloads(&reader.earlier), ["last"]);
        reader.catch_up("whole");
        assert_eq!(payloads(&reader.batches), ["kept"]);
    }
}

#[test]
fn a_span_of_time_is_read_also_where_the_broker_cannot_look_it_up() {
    let cluster = Cluster::with(&[("t", 1)]);
    let start = (now() / MINUTE - 600) * MINUTE;
    cluster.send("t", 0, "m", (0..100).map(|minute| start + minute * MINUTE));
    let from = Start::At(start);
    let until = Some(Until::At(start + 30 * MINUTE));
    let reader = Reader::new(KafkaSettings { from, until, ..cluster.settings(&["t"]) }).read_to_end().unwrap();
    assert_eq!((reader.count(), reader.frontier("t")), (30, Some(start + 30 * MINUTE)));
}

#[test]
fn transaction_markers_leave_no_lag() {
    let cluster = Cluster::with(&[("t", 1)]);
    let producer = cluster.producer(&[("transactional.id", "x")]);
    producer.init_transactions(DEADLINE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<(), _>::to("t").payload("m")).unwrap();
    producer.commit_transaction(DEADLINE).unwrap();
    let mut reader = Reader::new(cluster.settings(&["t"]));
    reader.catch_up("t");
    let partition = &reader.partitions("t")[0];
    assert_eq!((reader.count(), partition.next_offset, partition.end_offset), (1, 2, 2));

    let mut late = Reader::new(KafkaSettings { from: Start::Latest, ..cluster.settings(&["t"]) });
    late.catch_up("t");
    assert_eq!((payloads(&late.earlier), late.count()), (vec!["m"], 0));
}

#[test]
fn a_checkpoint_overrides_the_start_and_new_partitions_are_read_whole() {
    let cluster = Cluster::with(&[("t", 2)]);
    cluster.send("t", 0, "read", [now()]);
    let mut reader = Reader::new(cluster.settings(&["t"]));
    reader.catch_up("t");
    let resume = reader.partitions("t")[..1].to_vec();
    cluster.send("t", 0, "a", [now()]);
    cluster.send("t", 1, "a", [now()]);
    let mut reader = Reader::new(KafkaSettings { from: Start::Latest, resume, ..cluster.settings(&["t"]) });
    reader.catch_up("t");
    assert_eq!((payloads(&reader.batches), reader.earlier.len()), (vec!["a", "a"], 0));
}

#[test]
fn losses_are_counted_and_named() {
    let cluster = Cluster::with(&[("evicted", 1), ("recreated", 1), ("cut", 1)]);
    cluster.send("evicted", 0, &"x".repeat(90_000), [now(); 80]);
    cluster.send("recreated", 0, "m", [now(); 3]);
    let saved = |topic: &str, topic_id: Option<&str>| PartitionProgress {
        topic: topic.into(),
        topic_id: topic_id.map(Into::into),
        next_offset: 2,
        end_offset: 7,
        ..PartitionProgress::default()
    };
    let resume = vec![saved("evicted", None), saved("recreated", Some("another")), saved("cut", None)];
    let mut reader = Reader::new(KafkaSettings { resume, ..cluster.settings(&["evicted", "recreated", "cut"]) });
    for (topic, words, total) in [("evicted", "retention", 78), ("recreated", "created again", 8), ("cut", "lost", 0)] {
        reader.catch_up(topic);
        let read: usize = reader.batches.iter().filter(|batch| *batch.topic == *topic).map(RawBatch::len).sum();
        let partition = &reader.partitions(topic)[0];
        assert!(partition.loss.as_ref().is_some_and(|loss| loss.contains(words)), "{partition:?}");
        assert_eq!(read as u64 + partition.skipped_messages, total, "{topic}");
    }
}

#[test]
fn a_late_topic_is_missing_and_then_read_from_its_beginning() {
    let cluster = Cluster::with(&[("other", 1)]);
    let mut reader = Reader::new(KafkaSettings { from: Start::Latest, ..cluster.settings(&["late", "^la.e$"]) });
    reader.until(|reader| ["late", "^la.e$"].iter().all(|it| reader.state(it) == Some(&TopicState::Missing)));
    let archive = Archive::connect(cluster.settings(&[]), &Limits::default(), || true).unwrap();
    assert_eq!(archive.topics().unwrap(), ["other"]);
    cluster.mock.create_topic("late", 1, 1).unwrap();
    cluster.send("late", 0, "m", [now()]);
    reader.catch_up("^la.e$");
    let subscriptions: Vec<_> = reader.batches.iter().map(|batch| &*batch.subscription).collect();
    assert_eq!(subscriptions, ["late", "^la.e$"]);
}

#[test]
fn an_outage_stalls_the_frontier_and_loses_nothing() {
    let cluster = Cluster::with(&[("t", 1)]);
    cluster.send("t", 0, "before", [now()]);
    let mut reader = Reader::new(cluster.settings(&["t"]));
    reader.catch_up("t");
    cluster.mock.broker_down(1).unwrap();
    let down_at = now();
    reader.until(|reader| matches!(reader.state("t"), Some(TopicState::NoBroker(_))));
    assert!(reader.frontier("t") <= Some(down_at));
    cluster.mock.broker_up(1).unwrap();
    cluster.send("t", 0, "after", [now()]);
    reader.catch_up("t");
    assert_eq!((payloads(&reader.batches), reader.state("t")), (vec!["before", "after"], Some(&TopicState::Readable)));
}

#[test]
fn a_source_with_an_end_does_not_wait_for_what_is_not_there() {
    let cluster = Cluster::with(&[("denied", 1)]);
    cluster.mock.topic_error("denied", RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    let error = |topic| {
        let settings = KafkaSettings { until: Some(Until::Now), ..cluster.settings(&[topic]) };
        Reader::new(settings).read_to_end().err().unwrap().to_string()
    };
    assert!(error("absent").starts_with("topic absent does not exist"));
    assert!(error("^absent").contains("matches ^absent"));
    assert!(error("denied").starts_with("reading topic denied is denied"));
    cluster.mock.broker_down(1).unwrap();
    assert!(error("absent").starts_with("no Kafka broker is reachable at 127.0.0.1"));
}

#[test]
fn bad_settings_are_named_and_secrets_are_not() {
    let cluster = Cluster::with(&[]);
    let cases = [
        ("t", "isolation.level", "read_uncommitted", "aborted transactions"),
        ("t", "topic.auto.offset.reset", "latest", "--from"),
        ("t", "sasl.pasword", "hunter2", "\"sasl.pasword\""),
        ("t", "sasl.jaas.config", "hunter2", "\"sasl.jaas.config\""),
        ("t", "sasl.password", "hunter2\0", "\"sasl.password\""),
        ("t", "fetch.wait.max.ms", "soon", "\"fetch.wait.max.ms\""),
        ("t", "bootstrap.servers", " ", "--brokers"),
        ("a b", "client.id", "c", "cannot name a Kafka topic"),
        ("^(", "client.id", "c", "the topic pattern"),
    ];
    for (topic, name, value, words) in cases {
        let mut settings = cluster.settings(&[topic]);
        settings.properties.insert(name.into(), value.into());
        assert!(!format!("{settings:?}").contains("hunter2"));
        let error = KafkaSource::connect(settings, &Limits::default()).err().unwrap().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn each_subscription_may_have_its_own_start_and_a_shared_topic_takes_the_earliest() {
    let cluster = Cluster::with(&[("own", 1), ("shared", 1), ("plain", 1)]);
    let time = now() - 600 * MINUTE;
    for topic in ["own", "shared", "plain"] {
        cluster.send(topic, 0, topic, [time]);
    }
    let mut settings = KafkaSettings { from: Start::Latest, ..cluster.settings(&["own", "shared", "^sh", "plain"]) };
    settings.subscriptions[0].from = Some(Start::At(time - MINUTE));
    settings.subscriptions[2].from = Some(Start::Earliest);
    let mut reader = Reader::new(settings);
    for subscription in ["own", "shared", "plain"] {
        reader.catch_up(subscription);
    }
    let mut read: Vec<_> = reader.batches.iter().map(|batch| &*batch.subscription).collect();
    read.sort();
    assert_eq!(read, ["^sh", "own", "shared"]);
    assert_eq!(payloads(&reader.earlier), ["plain"]);
}

#[test]
fn a_source_with_stops_reads_below_them_and_nothing_else() {
    let cluster = Cluster::with(&[("t", 4), ("replaced", 1), ("other", 1)]);
    for partition in 0..4 {
        cluster.send("t", partition, &partition.to_string(), [now(); 5]);
    }
    cluster.send("replaced", 0, "m", [now()]);
    cluster.send("other", 0, "m", [now()]);
    let at = |topic: &str, partition, next_offset| PartitionProgress {
        topic: topic.into(),
        partition,
        next_offset,
        ..PartitionProgress::default()
    };
    let replaced = PartitionProgress { topic_id: Some("another".into()), ..at("replaced", 0, 1) };
    let stop_at = vec![at("t", 0, 3), at("t", 1, 4), at("t", 2, 0), replaced];
    let settings = cluster.settings(&["t", "replaced", "other", "^absent"]);
    cluster.mock.broker_down(1).unwrap();
    let mut reader = Reader::new(KafkaSettings { stop_at, resume: vec![at("t", 1, 3)], ..settings });
    reader.until(|reader| matches!(reader.state("t"), Some(TopicState::NoBroker(_))));
    assert!(!reader.progress["t"].is_finished);
    cluster.mock.broker_up(1).unwrap();
    let reader = reader.read_to_end().unwrap();
    let mut read = payloads(&reader.batches);
    read.sort();
    assert_eq!(read, ["0", "0", "0", "1"]);
    assert_eq!(reader.progress.values().filter(|progress| progress.is_finished).count(), 4);
    assert!(reader.partitions("replaced")[0].gap_until.is_some());
}

#[test]
fn a_paused_subscription_is_placed_and_hands_out_nothing() {
    let cluster = Cluster::with(&[("t", 2)]);
    cluster.send("t", 0, "before", [now() - 600 * MINUTE; 3]);
    let mut reader = Reader::new(KafkaSettings { from: Start::Latest, ..cluster.settings(&["^t$"]) });
    assert!(reader.source.pause(&["^t$".into()]));
    reader.until(|reader| reader.progress.get("^t$").is_some_and(|progress| progress.is_placed));
    cluster.send("t", 0, "after", [now()]);
    reader.until(|reader| reader.source.state.held_bytes > 0);
    let offsets: Vec<_> = reader.partitions("^t$").iter().map(|it| it.next_offset).collect();
    assert_eq!(offsets, [3, 0]);
    assert_eq!(payloads(&reader.earlier), ["before"]);
    assert_eq!(reader.count(), 0);
    reader.source.pause(&[]);
    reader.until(|reader| reader.count() == 1);
}

#[test]
fn a_gap_ends_at_the_first_message_that_is_left_and_outlives_a_restart() {
    let cluster = Cluster::with(&[("t", 2)]);
    let start = (now() / MINUTE - 600) * MINUTE;
    // The mock keeps 5 MiB of a partition.
    cluster.send("t", 0, &"x".repeat(90_000), (0..80).map(|minute| start + minute * MINUTE));
    cluster.send("t", 1, "whole", [start]);
    for from in [Start::Earliest, Start::At(start)] {
        let mut reader = Reader::new(KafkaSettings { from, ..cluster.settings(&["t"]) });
        reader.catch_up("t");
        let gone = 81 - reader.count() as i64;
        assert!(gone > 0);
        let mut resumed = Reader::new(KafkaSettings { resume: reader.partitions("t"), ..cluster.settings(&["t"]) });
        resumed.catch_up("t");
        let gaps: Vec<_> = resumed.partitions("t").iter().map(|it| it.gap_until).collect();
        assert_eq!(gaps, [Some(start + gone * MINUTE), None]);
    }
}
