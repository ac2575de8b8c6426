//! Random queries over random messages, batch cuts, clock steps and restarts: after every step, the view must equal
//! DataFusion's answer over all rows. `STIPULE_QUERIES` sets how many, and `STIPULE_SEED` the seed of the first.
//!
//! A failure is shrunk to few steps and messages, and printed as a transcript. The query is not shrunk.

mod compare;
mod oracle;
mod queries;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use chrono::DateTime;
use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, prop_compose, prop_oneof};
use proptest::sample::select;
use proptest::test_runner::{TestCaseError, TestError};
use serde_json::json;
use stipule_decode::Micros;

use super::rig::{Rig, SECOND, block_on, on_deep_stack, runner, stream, view};
use crate::{Name, ViewStatus};
use compare::{agree, sorted_rows};
use oracle::Oracle;
use queries::{Queries, STREAM_COLUMNS, STREAMS, View};

const START: Micros = 1_000_000 * SECOND;
const HALF_SECOND: Micros = SECOND / 2;
const STEPS: usize = 8;

/// Until it is sent, its times are counted from the frontier of its stream.
#[derive(Clone, Debug)]
struct Message {
    k: Option<&'static str>,
    n: Option<i64>,
    x: Option<f64>,
    cents: Option<i32>,
    t: Option<Micros>,
    l: Option<Vec<Option<i64>>>,
    arrival: Micros,
    seq: i64,
}

#[derive(Clone, Debug)]
enum Event {
    Send { stream: usize, messages: Vec<Message> },
    Advance { streams: Vec<usize>, by: Micros },
    Restart,
}

fn maybe<S: Strategy>(value: S) -> impl Strategy<Value = Option<S::Value>> {
    proptest::option::weighted(5.0 / 6.0, value)
}

prop_compose! {
    fn message()(
        k in maybe(select(&["a", "b", ""][..])),
        n in maybe(-1..4_i64),
        x in maybe((-4..12).prop_map(|quarters| f64::from(quarters) / 4.0)),
        cents in maybe((-2..6).prop_map(|count| count * 55)),
        ahead in maybe(half_seconds(-12..8)),
        l in maybe(vec(maybe(-1..4_i64), 0..3)),
        arrival in half_seconds(0..5),
    ) -> Message {
        Message { k, n, x, cents, t: ahead.map(|ahead| arrival + ahead), l, arrival, seq: 0 }
    }
}

fn half_seconds(counts: std::ops::Range<i64>) -> impl Strategy<Value = Micros> {
    counts.prop_map(|count| count * HALF_SECOND)
}

fn event(largest_batch: usize) -> impl Strategy<Value = Event> {
    let messages = prop_oneof![7 => vec(message(), 1..4), 1 => vec(message(), 1..=largest_batch)];
    let streams = prop_oneof![3 => Just(vec![0, 1]), 1 => Just(vec![0]), 1 => Just(vec![1])];
    prop_oneof![
        6 => (0..2_usize, messages).prop_map(|(stream, messages)| Event::Send { stream, messages }),
        5 => (streams, half_seconds(1..8)).prop_map(|(streams, by)| Event::Advance { streams, by }),
        1 => Just(Event::Restart),
    ]
}

impl Message {
    fn json(&self) -> String {
        let t = self.t.map(|t| DateTime::from_timestamp_micros(t).unwrap().to_rfc3339());
        let m = self.cents.map(|cents| f64::from(cents) / 100.0);
        json!({"k": self.k, "n": self.n, "x": self.x, "m": m, "t": t, "l": self.l}).to_string()
    }
}

/// One query as it runs.
struct Trial {
    rig: Rig,
    messages: [Vec<Message>; 2],
    frontiers: [Micros; 2],
    /// What has been done, as commands of a transcript.
    log: String,
}

impl Trial {
    fn new(views: &[View]) -> Self {
        let mut rig = Rig::default();
        let mut log = String::new();
        for name in STREAMS {
            rig.streams.push(stream(name, STREAM_COLUMNS));
            log += &format!("stream {name}: {STREAM_COLUMNS}\n");
        }
        for (number, View { sql, .. }) in views.iter().enumerate() {
            rig.views.push(view(&format!("v{number}"), sql));
            log += &format!("view v{number}: {sql}\n");
        }
        Self { rig, messages: Default::default(), frontiers: [START; 2], log: log + "start\n" }
    }

    fn send(&mut self, stream: usize, mut messages: Vec<Message>) {
        // An aggregate takes a shorter way where equal keys come together.
        if messages.len() > 3 {
            messages.sort_by_key(|message| message.k);
        }
        let first = self.messages.iter().map(Vec::len).sum::<usize>() as i64 + 1;
        for (message, seq) in messages.iter_mut().zip(first..) {
            message.seq = seq;
            message.arrival += self.frontiers[stream];
            message.t = message.t.map(|t| t + self.frontiers[stream]);
        }
        let sent: Vec<_> = messages.iter().map(|message| (message.arrival, message.json())).collect();
        for (arrival, message) in &sent {
            self.log += &format!("send {} {}\n  {message}\n", STREAMS[stream], *arrival as f64 / 1e6);
        }
        self.rig.send(STREAMS[stream], &sent);
        self.messages[stream].extend(messages);
    }

    fn advance(&mut self, streams: &[usize], by: Micros) {
        for &stream in streams {
            self.frontiers[stream] += by;
            self.rig.advance(Some(STREAMS[stream]), self.frontiers[stream]);
            self.log += &format!("clock {} {}\n", self.frontiers[stream] as f64 / 1e6, STREAMS[stream]);
        }
    }

    fn step(&mut self, events: Vec<Event>) {
        for event in events {
            match event {
                Event::Send { stream, messages } => self.send(stream, messages),
                Event::Advance { streams, by } => self.advance(&streams, by),
                Event::Restart => {
                    self.log += "reload\n";
                    assert_eq!(self.rig.restart(), []);
                }
            }
        }
        self.advance(&[0, 1], 0);
    }

    fn rows(&mut self, name: &Name) -> Vec<RecordBatch> {
        self.log += &format!("show {name}\n");
        let snapshot = self.rig.engine().snapshot();
        for relation in snapshot.relations() {
            assert_eq!((relation.status(), relation.errors()), (&ViewStatus::Running, (0, None)));
        }
        snapshot.find(name).unwrap().rows().unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Agreed,
    /// They agreed, but never on a row.
    AgreedOnNothing,
    /// It uses `now()` in a way that cannot be maintained.
    Refused,
    DataFusionFailed,
    Wrong,
}

fn is_refused_by_design(message: &str) -> bool {
    ["this use of now()", "now() in this condition of a join"].iter().any(|start| message.starts_with(start))
}

fn compare(trial: &mut Trial, queries: &Queries, steps: Vec<Vec<Event>>, oracle: &Oracle) -> Outcome {
    match trial.rig.start().into_iter().find_map(|(_, error)| error) {
        Some(error) if is_refused_by_design(&error.message) => return Outcome::Refused,
        Some(error) => panic!("it was refused: {error}"),
        None => {}
    }
    let name = trial.rig.views[queries.views.len() - 1].name.clone();
    let mut outcome = Outcome::AgreedOnNothing;
    let plan = block_on(oracle.plan(&queries.views, &queries.equivalents));
    for events in steps.into_iter().filter(|events| !events.is_empty()) {
        trial.step(events);
        let ours = trial.rows(&name);
        let now = trial.frontiers.map(|frontier| frontier - frontier % SECOND);
        let run = || block_on(oracle.run(plan.as_ref().ok()?, &trial.messages, now)).ok();
        let Ok(Some(theirs)) = catch_unwind(AssertUnwindSafe(run)) else { return Outcome::DataFusionFailed };
        if !agree(&ours, &theirs) {
            let rows = |rows| sorted_rows(rows).iter().map(|row| row.join(" | ") + "\n").collect::<String>();
            trial.log += &format!("the view has\n{}DataFusion has\n{}", rows(&ours), rows(&theirs));
            return Outcome::Wrong;
        }
        outcome = if ours.iter().all(|rows| rows.num_rows() == 0) { outcome } else { Outcome::Agreed };
    }
    outcome
}

fn try_seed(seed: u64, oracle: &Oracle) -> Outcome {
    let queries = Queries::draw(Rng::with_seed(seed));
    let largest_batch = if queries.joins == 0 { 160 } else { 9 };
    let outcome = Cell::new(Outcome::Wrong);
    let result = runner(seed).run(&vec(vec(event(largest_batch), 0..=6), STEPS), |steps| {
        let mut trial = Trial::new(&queries.views);
        let compared = catch_unwind(AssertUnwindSafe(|| compare(&mut trial, &queries, steps, oracle)));
        outcome.set(compared.unwrap_or(Outcome::Wrong));
        if outcome.get() == Outcome::Wrong { Err(TestCaseError::fail(trial.log)) } else { Ok(()) }
    });
    match result {
        Ok(()) => outcome.get(),
        Err(TestError::Fail(log, _) | TestError::Abort(log)) => panic!("case STIPULE_SEED={seed}\n{log}"),
    }
}

#[test]
fn a_view_equals_its_query_run_from_scratch() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("STIPULE_SEED", 0);
    let count = setting("STIPULE_QUERIES", 100);
    on_deep_stack(move || {
        let oracle = Oracle::new();
        let mut outcomes = BTreeMap::new();
        for seed in first..first + count {
            *outcomes.entry(try_seed(seed, &oracle)).or_insert(0) += 1;
        }
        println!("{outcomes:?}");
        assert!(count < 100 || outcomes[&Outcome::Agreed] * 4 > count * 3, "too few queries were compared");
    });
}
