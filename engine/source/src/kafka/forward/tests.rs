//! The mock cluster keeps no offsets of transactions and hides no aborted messages, so crashes are left to `tests/system`.

use std::time::Instant;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use stipule_decode::RawBatch;

use super::*;
use crate::TopicState;
use crate::kafka::position::{Position, Positions};
use crate::kafka::tests::{Cluster, DEADLINE, Reader};
use crate::kafka::{Until, now};

fn read(cluster: &Cluster, topic: &str) -> Vec<RawBatch> {
    Reader::new(KafkaSettings { until: Some(Until::Now), ..cluster.settings(&[topic]) }).read_to_end().unwrap().batches
}

/// Each message as text, with all that forwarding keeps.
fn described(batches: &[RawBatch]) -> Vec<String> {
    let mut lines = Vec::new();
    for batch in batches {
        let mut outgoing = ForwardBatch::new(batch);
        (0..batch.len()).for_each(|message| outgoing.copy(message, 0, usize::MAX, Vec::new()));
        for it in outgoing.records.iter().filter_map(|record| outgoing.outgoing(record)) {
            lines.push(format!("{:?}", (it.partition, it.timestamp, it.key, it.headers, it.payload)));
        }
    }
    lines
}

#[test]
fn messages_are_copied_byte_for_byte() {
    let cluster = Cluster::with(&[("in", 2), ("out", 2), ("notes", 1)]);
    let producer = cluster.producer(&[]);
    let headers = OwnedHeaders::new()
        .insert(Header { key: "a", value: Some("") })
        .insert(Header::<&str> { key: "a", value: None });
    producer
        .send(BaseRecord::to("in").partition(1).key("k").payload(&b"\xff"[..]).headers(headers).timestamp(5))
        .unwrap();
    producer.send(BaseRecord::<_, ()>::to("in").partition(1).key("")).unwrap();
    for payload in ["x".repeat(100_001), String::new()] {
        producer.send(BaseRecord::<(), _>::to("in").partition(1).payload(&payload)).unwrap();
    }
    producer.flush(DEADLINE).unwrap();

    let forwarder =
        Forwarder::start(&cluster.settings(&[]), "test", vec![Some("out".into()), Some("notes".into())], None).unwrap();
    let batches = read(&cluster, "in");
    for batch in &batches {
        let mut outgoing = ForwardBatch::new(batch);
        (0..batch.len()).for_each(|message| outgoing.copy(message, 0, usize::MAX, Vec::new()));
        if batch.offsets[0] == 0 {
            outgoing.copy(0, 1, 1, vec![("b", "added".into())]);
        }
        forwarder.forward(outgoing);
    }
    forwarder.flush(DEADLINE).unwrap();

    let copies = described(&read(&cluster, "out"));
    assert!(copies == described(&batches) && copies.len() == 4);
    assert!(copies[2].ends_with(&format!("{:?}))", [b'x'; 100_001])), "one that is too large to judge");
    let notes = read(&cluster, "notes");
    assert_eq!(notes[0].headers(0).collect::<Vec<_>>(), [(&b"a"[..], Some(&b""[..])), (b"b", Some(b"added"))]);
}

#[test]
fn a_missing_target_stalls_its_subscription_alone() {
    let cluster = Cluster::with(&[("in", 1), ("other", 1)]);
    cluster.send("in", 0, "m", [now()]);
    let mut settings = cluster.settings(&["in", "other"]);
    // As a new cluster answers at first.
    cluster.mock.request_errors(RDKafkaApiKey::OffsetFetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR]);
    let forwarder = Forwarder::start(&settings, "test", vec![Some("out".into())], None).unwrap();
    forwarder.attach(&mut settings, "in");
    let mut reader = Reader::new(settings);
    reader.catch_up("other");
    let reason = "stipule.test cannot forward messages: topic out does not exist; create it";
    reader.until(|reader| reader.state("in") == Some(&TopicState::Stalled(reason.into())));
    forwarder.aim(vec![Some("other".into())]).unwrap();
    reader.catch_up("in");
    assert_eq!(reader.batches.len(), 1);
}

#[test]
fn all_that_was_forwarded_is_read_again_before_anything_that_was_not() {
    let cluster = Cluster::with(&[("in", 3)]);
    (0..3).for_each(|partition| cluster.send("in", partition, "m", [now(); 50]));
    let topic_id = read(&cluster, "in")[0].kafka.as_ref().unwrap().topic_id.clone();
    let cut = [40, 0, 10];
    let queue = ForwardQueue::default();
    let mut settings = cluster.settings(&["in"]);
    let position = |(partition, offset)| {
        (("in".into(), partition), Position { topic_id: topic_id.clone(), offset, leader_epoch: None })
    };
    queue.settle(0, &Positions::default(), &(0..).zip(cut).map(position).collect());
    settings.queues.push(("in".into(), queue));
    let mut reader = Reader::new(settings);
    reader.catch_up("in");
    let places =
        reader.batches.iter().flat_map(|batch| batch.kafka.as_ref().unwrap().partitions.iter().zip(&batch.offsets));
    let is_new: Vec<_> = places.map(|(partition, offset)| *offset >= cut[*partition as usize]).collect();
    assert_eq!(is_new, [&[false; 50][..], &[true; 100]].concat());
}

/// Gives each batch to the forwarder, to be copied with one more header.
fn copy_all(forwarder: &Forwarder, batches: &[RawBatch]) {
    for batch in batches {
        let mut outgoing = ForwardBatch::new(batch);
        for message in 0..batch.len() {
            outgoing.copy(message, 0, usize::MAX, vec![("added", "1".into())]);
        }
        forwarder.forward(outgoing);
    }
}

fn start_in(folder: &Path, cluster: &Cluster, target: &str) -> Forwarder {
    Forwarder::start(&cluster.settings(&[]), "test", vec![Some(target.into())], Some(folder)).unwrap()
}

#[test]
fn what_was_spooled_is_written_once_though_the_source_reads_it_again() {
    let cluster = Cluster::with(&[("in", 2), ("direct", 2), ("out", 2)]);
    let producer = cluster.producer(&[]);
    let headers = OwnedHeaders::new().insert(Header::<&str> { key: "a", value: None });
    producer.send(BaseRecord::<_, ()>::to("in").partition(1).key("k").headers(headers)).unwrap();
    producer.send(BaseRecord::<(), _>::to("in").partition(1).payload(&"x".repeat(100_001))).unwrap();
    producer.flush(DEADLINE).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let stuck = start_in(folder.path(), &cluster, "absent");
    copy_all(&stuck, &read(&cluster, "in"));
    stuck.commit_or_spool(DEADLINE).unwrap();
    drop(stuck);
    assert!(Forwarder::has_spool(folder.path()));

    cluster.send("in", 1, "later", [now()]);
    let batches = read(&cluster, "in");
    // The mock forgets offsets at once, so only the journal keeps the second from writing them again.
    for _ in 0..2 {
        let forwarder = start_in(folder.path(), &cluster, "out");
        copy_all(&forwarder, &batches);
        forwarder.flush(DEADLINE).unwrap();
    }
    assert!(!Forwarder::has_spool(folder.path()));

    let direct = Forwarder::start(&cluster.settings(&[]), "direct", vec![Some("direct".into())], None).unwrap();
    copy_all(&direct, &batches);
    direct.flush(DEADLINE).unwrap();
    let copies = described(&read(&cluster, "out"));
    assert_eq!(copies.len(), 3);
    assert!(copies == described(&read(&cluster, "direct")));
}

#[test]
fn a_forwarder_that_is_known_to_be_behind_is_not_waited_for() {
    let cluster = Cluster::with(&[("in", 1), ("out", 1)]);
    cluster.send("in", 0, "m", [now()]);
    let batches = read(&cluster, "in");
    cluster.mock.broker_down(1).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let forwarder = start_in(folder.path(), &cluster, "out");
    copy_all(&forwarder, &batches);
    forwarder.commit_or_spool(Duration::ZERO).unwrap();
    copy_all(&forwarder, &batches);
    let began = Instant::now();
    forwarder.commit_or_spool(DEADLINE).unwrap();
    assert!(began.elapsed() < Duration::from_secs(3));
    assert_eq!(Spool::new(folder.path()).read(0).unwrap().len(), 2);
}

#[test]
fn a_damaged_spool_stops_its_forwarder_and_is_kept() {
    let cluster = Cluster::with(&[("in", 1), ("out", 1)]);
    cluster.send("in", 0, "m", [now()]);
    let batches = read(&cluster, "in");
    let folder = tempfile::tempdir().unwrap();
    let damaged = folder.path().join("spool-000000000007");
    std::fs::write(&damaged, "STIPULE SPOOL 1\ncut short").unwrap();
    let forwarder = start_in(folder.path(), &cluster, "out");
    copy_all(&forwarder, &batches);
    forwarder.commit_or_spool(DEADLINE).unwrap();
    let error = forwarder.flush(DEADLINE).unwrap_err().to_string();
    assert!(error.contains("spool-000000000007 is damaged"), "{error}");
    drop(forwarder);

    std::fs::remove_file(damaged).unwrap();
    start_in(folder.path(), &cluster, "out").flush(DEADLINE).unwrap();
    assert_eq!(described(&read(&cluster, "out")).len(), 1);
}

#[test]
fn a_later_epoch_is_new_at_any_offset() {
    let at = |leader_epoch, offset| Position { topic_id: None, offset, leader_epoch };
    assert!(at(Some(1), 10).covers(&at(Some(1), 10)));
    assert!(!at(Some(1), 10).covers(&at(Some(1), 11)));
    assert!(!at(Some(1), 10).covers(&at(Some(2), 5)));
    assert!(at(Some(2), 5).covers(&at(Some(1), 10)));
    assert!(at(None, 10).covers(&at(Some(2), 5)), "as an earlier release committed it");
    assert!(!at(None, 10).covers(&Position { topic_id: Some("another".into()), ..at(None, 5) }));
}
