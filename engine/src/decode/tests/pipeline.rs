//! What the engine makes of the decoder's changes, and of its waiting.

use std::ops::ControlFlow;

use parking_lot::Mutex;

use super::*;
use crate::{Builder, Engine, Envelope, Name, Reading, Source, SourceError, ViewSpec};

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
        step.batches.iter_mut().for_each(|batch| engine.lock().push(batch));
        ControlFlow::Continue(())
    };
    intake.read(&mut source(batches), 2, &sink).unwrap();
    let rows = engine.lock().snapshot().find(&Name::new("public", "v")).unwrap().rows();
    let cell = |column: &arrow::array::ArrayRef| arrow::util::display::array_value_to_string(column, 0).unwrap();
    assert_eq!(rows[0].columns().iter().map(cell).collect::<Vec<_>>(), ["2", "5", "b"]);
}

#[test]
fn reading_waits_for_the_registry_and_can_be_stopped() {
    let schemas = Some(Schemas::new(Memory { is_down: true, ..Memory::default() }).into());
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
