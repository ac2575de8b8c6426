//! What the engine makes of the decoder's changes, and of its waiting.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use stipule_decode::Envelope;
use stipule_source::{Reading, Source, SourceError, TopicProgress, TopicState};

use super::*;
use crate::{Builder, Engine, Name, ViewSpec};

struct Batches(std::vec::IntoIter<RawBatch>);

impl Source for Batches {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        Ok(self.0.next().map(|raw| Reading { batches: vec![raw], ..Reading::default() }))
    }
}

fn source(batches: &[&[&[u8]]]) -> Batches {
    let batch = |payloads: &&[&[u8]]| {
        kafka_batch(&payloads.iter().map(|payload| (None, None, Some(*payload))).collect::<Vec<_>>())
    };
    Batches(batches.iter().map(batch).collect::<Vec<_>>().into_iter())
}

fn engine(stream: StreamSpec, sql: &str) -> Engine {
    let mut builder = Builder::new(&Limits::default(), None);
    builder.stream(StreamSpec { name: "t".into(), ..stream }).unwrap();
    let view = ViewSpec { name: Name::new("public", "v"), sql: sql.into(), ..ViewSpec::default() };
    assert!(builder.views(&[view]).iter().all(|(_, error)| error.is_none()));
    builder.build(0)
}

#[test]
fn a_view_sees_updates_deletes_and_truncation() {
    let columns = vec![
        column("id", ColumnType::Int),
        column("note", ColumnType::String),
        list("tags", column("", ColumnType::Int)),
    ];
    let spec = StreamSpec { envelope: Envelope::Debezium, key: vec![vec!["id".into()]], ..stream(columns) };
    let engine = Mutex::new(engine(spec, "SELECT count(*) AS n, sum(id) AS ids, max(note) AS note FROM t"));
    let batches: &[&[&[u8]]] = &[
        &[
            br#"{"op": "c", "after": {"id": 50, "note": "z"}}"#,
            br#"{"op": "t"}"#,
            br#"{"op": "c", "after": {"id": 1, "note": "b"}}"#,
        ],
        &[b"{", br#"{"op": "c", "after": {"id": 2, "note": "y"}}"#, br#"{"op": "c", "after": {"id": 4, "note": "a"}}"#],
        &[br#"{"op": "d", "before": {"id": 2}}"#],
        &[br#"{"op": "u", "after": {"id": 1, "note": "__debezium_unavailable_value"}}"#],
    ];
    let intake = engine.lock().intake(0);
    let sink = |mut step: crate::Step| {
        for batch in &mut step.batches {
            engine.lock().push(batch);
        }
        ControlFlow::Continue(())
    };
    intake.read(&mut source(batches), 2, &sink).unwrap();
    let rows = engine.lock().snapshot().find(&Name::new("public", "v")).unwrap().rows().unwrap();
    let cell = |column: &arrow::array::ArrayRef| arrow::util::display::array_value_to_string(column, 0).unwrap();
    assert_eq!(rows[0].columns().iter().map(cell).collect::<Vec<_>>(), ["2", "5", "b"]);
}

#[test]
fn reading_waits_for_the_registry_and_can_be_stopped() {
    let schemas = Some(Schemas::new(Memory { is_down: Arc::new(true.into()), ..Memory::default() }).into());
    let engine = engine(StreamSpec { schemas, ..stream(vec![column("id", ColumnType::Int)]) }, "SELECT id FROM t");
    let steps = Mutex::new(Vec::new());
    let sink = |step: crate::Step| {
        let mut steps = steps.lock();
        steps.push((step.batches.len(), step.waiting));
        if steps.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    engine.intake(0).read(&mut source(&[&[b"{}"], &[b"\0\0\0\0\x01\x02"], &[b"{}"]]), 3, &sink).unwrap();
    assert_eq!(steps.into_inner(), [(1, None), (0, Some("down".into())), (0, Some("down".into()))]);
}

/// Counts its batches, and fails after a hundred.
struct Failing<'a>(&'a AtomicUsize);

impl Source for Failing<'_> {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        if self.0.load(Ordering::SeqCst) == 100 {
            return Err(SourceError("cut short".into()));
        }
        self.0.fetch_add(1, Ordering::SeqCst);
        source(&[&[b"{}"]]).read()
    }
}

#[test]
fn threads_run_a_bounded_way_ahead_and_all_before_a_failure_arrives_in_order() {
    for threads in [2, 5] {
        let engine = engine(stream(vec![column("id", ColumnType::Int)]), "SELECT id FROM t");
        let read = AtomicUsize::new(0);
        let numbers = Mutex::new(Vec::new());
        let sink = |step: crate::Step| {
            let mut numbers = numbers.lock();
            let started = std::time::Instant::now();
            let most = 100.min(numbers.len() + threads + 2);
            while read.load(Ordering::SeqCst) < most && started.elapsed().as_secs() < 60 {
                std::thread::yield_now();
            }
            assert_eq!(read.load(Ordering::SeqCst), most);
            numbers.push(step.batches[0].first_seq);
            ControlFlow::Continue(())
        };
        let failure = engine.intake(0).read(&mut Failing(&read), threads, &sink).unwrap_err();
        let numbers = numbers.into_inner();
        assert_eq!(failure.0, "cut short");
        assert_eq!(numbers, (numbers[0]..).take(100).collect::<Vec<_>>());
    }
}

/// Each reading has the next message of every subscription that is not paused, and its offset as the frontier.
struct Topics {
    /// The subscription, its topic, the payload of its messages and how many it has handed out.
    feeds: Vec<(&'static str, &'static str, &'static [u8], i64)>,
    paused: Vec<Arc<str>>,
}

impl Source for Topics {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        std::thread::sleep(std::time::Duration::from_millis(5));
        let mut reading = Reading::default();
        for (name, topic, payload, count) in &mut self.feeds {
            if !self.paused.contains(&(*name).into()) {
                *count += 1;
                let raw = kafka_batch(&[(None, None, Some(*payload))]);
                reading.batches.push(RawBatch { subscription: (*name).into(), offsets: vec![*count], ..raw });
            }
            let partitions = vec![stipule_source::PartitionProgress { topic: (*topic).into(), ..Default::default() }];
            let progress = TopicProgress::new(name, Some(*count), TopicState::Readable);
            reading.progress.push(TopicProgress { partitions, ..progress });
        }
        Ok(Some(reading))
    }

    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        self.paused = subscriptions.to_vec();
        true
    }
}

#[test]
fn only_the_subscriptions_that_need_the_registry_wait_for_it() {
    let feeds: Vec<(_, _, &[u8], _)> =
        vec![("framed", "a", b"\0\0\0\0\x01{}", 0), ("sharing", "a", b"{}", 0), ("plain", "b", b"{}", 0)];
    let is_down = Arc::new(AtomicBool::new(true));
    let mut builder = Builder::new(&Limits::default(), None);
    let known = vec![RegisteredSchema::new(WireFormat::Json, "{}".into())];
    let schemas = Arc::new(Schemas::new(Memory { is_down: is_down.clone(), schemas: known, ..Memory::default() }));
    for &(name, ..) in &feeds {
        let topic = name.into();
        let schemas = Some(schemas.clone());
        builder.stream(StreamSpec { name: name.into(), topic, schemas, ..stream(Vec::new()) }).unwrap();
    }
    let taken = Mutex::new(std::collections::HashMap::<String, i64>::new());
    let sink = |step: crate::Step| {
        let mut taken = taken.lock();
        for batch in &step.batches {
            let count = taken.entry(batch.stream().into()).or_default();
            *count += 1;
            assert_eq!(batch.raw().0.offsets, [*count], "none is lost, repeated or out of order");
        }
        for progress in &step.progress {
            assert_eq!(progress.frontier, taken.get(&*progress.subscription).copied());
        }
        if is_down.load(Ordering::Relaxed) {
            assert_eq!(step.waiting_subscriptions, ["framed".into(), "sharing".into()]);
            assert_eq!(taken.len(), 1);
            is_down.store(taken["plain"] < 20, Ordering::Relaxed);
        }
        if taken.get("framed") > Some(&10) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    builder.build(0).intake(0).read(&mut Topics { feeds, paused: Vec::new() }, 3, &sink).unwrap();
    let taken = taken.into_inner();
    assert!(taken["sharing"] > 1 && taken["plain"] >= 20, "{taken:?}");
}
