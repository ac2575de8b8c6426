//! Random queries over random messages, batch cuts, clock steps and restarts: after every step, the view must equal
//! DataFusion's answer over all rows. `STIPULE_QUERIES` sets how many, and `STIPULE_SEED` the seed of the first.

mod batch;
mod compare;
mod queries;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use chrono::DateTime;
use fastrand::Rng;
use serde_json::json;
use stipule_decode::Micros;

use super::rig::{Rig, SECOND, block_on, on_deep_stack, stream, view};
use crate::{Name, ViewStatus};
use batch::Batch;
use compare::{agree, sorted_rows};
use queries::{Queries, STREAM_COLUMNS, STREAMS, View};

const START: Micros = 1_000_000 * SECOND;
const STEPS: usize = 7;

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

fn maybe<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.usize(..6) > 0).then(|| value(random))
}

impl Message {
    fn draw(random: &mut Rng, frontier: Micros, seq: i64) -> Self {
        let arrival = frontier + random.i64(0..5) * SECOND / 2;
        let number = |random: &mut Rng| maybe(random, |random| random.i64(-1..4));
        Self {
            k: maybe(random, |random| ["a", "b", ""][random.usize(..3)]),
            n: number(random),
            x: maybe(random, |random| f64::from(random.i32(-4..12)) / 4.0),
            cents: maybe(random, |random| random.i32(-2..6) * 55),
            t: maybe(random, |random| arrival + random.i64(-12..8) * SECOND / 2),
            l: maybe(random, |random| (0..random.usize(..3)).map(|_| number(random)).collect()),
            arrival,
            seq,
        }
    }

    fn json(&self) -> String {
        let t = self.t.map(|t| DateTime::from_timestamp_micros(t).unwrap().to_rfc3339());
        let m = self.cents.map(|cents| f64::from(cents) / 100.0);
        json!({"k": self.k, "n": self.n, "x": self.x, "m": m, "t": t, "l": self.l}).to_string()
    }
}

/// One query as it runs.
struct Trial {
    random: Rng,
    rig: Rig,
    messages: [Vec<Message>; 2],
    frontiers: [Micros; 2],
    largest_batch: usize,
    /// What has been done, as commands of a transcript.
    log: String,
}

impl Trial {
    fn send(&mut self, stream: usize) {
        let len = if self.random.usize(..8) == 0 { self.largest_batch } else { self.random.usize(1..4) };
        let first = self.messages.iter().map(Vec::len).sum::<usize>() as i64 + 1;
        let draw = |seq| Message::draw(&mut self.random, self.frontiers[stream], seq);
        let mut messages: Vec<_> = (first..first + len as i64).map(draw).collect();
        // An aggregate takes a shorter way where equal keys come together.
        let mut keys: Vec<_> = messages.iter().map(|message| message.k).collect();
        keys.sort_unstable();
        messages.iter_mut().zip(keys).filter(|_| len > 3).for_each(|(message, k)| message.k = k);
        let sent: Vec<_> = messages.iter().map(|message| (message.arrival, message.json())).collect();
        for (arrival, message) in &sent {
            self.log += &format!("send {} {}\n  {message}\n", STREAMS[stream], *arrival as f64 / 1e6);
        }
        self.rig.send(STREAMS[stream], &sent);
        self.messages[stream].extend(messages);
    }

    fn advance(&mut self, stream: usize, by: Micros) {
        self.frontiers[stream] += by;
        self.rig.advance(Some(STREAMS[stream]), self.frontiers[stream]);
        self.log += &format!("clock {} {}\n", self.frontiers[stream] as f64 / 1e6, STREAMS[stream]);
    }

    fn step(&mut self) {
        for _ in 0..self.random.usize(1..6) {
            let stream = self.random.usize(..2);
            let by = self.random.i64(1..8) * SECOND / 2;
            match self.random.usize(..12) {
                0..6 => self.send(stream),
                6 | 7 => self.advance(stream, by),
                8..11 => (0..2).for_each(|stream| self.advance(stream, by)),
                _ => {
                    self.log += "reload\n";
                    assert_eq!(self.rig.restart(), []);
                }
            }
        }
        (0..2).for_each(|stream| self.advance(stream, 0));
    }

    fn rows(&mut self, name: &Name) -> Vec<RecordBatch> {
        self.log += &format!("show {name}\n");
        let snapshot = self.rig.engine().snapshot();
        for relation in snapshot.relations() {
            assert_eq!((relation.status(), relation.errors()), (&ViewStatus::Running, (0, None)));
        }
        snapshot.find(name).unwrap().rows()
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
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

fn compare(trial: &mut Trial, views: &[View], equivalents: &[(String, String)], batch: &Batch) -> Outcome {
    match trial.rig.start().into_iter().find_map(|(_, error)| error) {
        Some(error) if is_refused_by_design(&error.message) => return Outcome::Refused,
        Some(error) => panic!("it was refused: {error}"),
        None => {}
    }
    let name = trial.rig.views[views.len() - 1].name.clone();
    let mut outcome = Outcome::AgreedOnNothing;
    let plan = block_on(batch.plan(views, equivalents));
    for _ in 0..STEPS {
        trial.step();
        let ours = trial.rows(&name);
        let now = trial.frontiers.map(|frontier| frontier - frontier % SECOND);
        let run = || block_on(batch.run(plan.as_ref().ok()?, &trial.messages, now)).ok();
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

fn try_seed(seed: u64, batch: &Batch) -> Outcome {
    let mut random = Rng::with_seed(seed);
    let Queries { views, equivalents, joins, .. } = Queries::draw(&mut random);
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
    let largest_batch = if joins == 0 { 80 } else { 5 };
    let mut trial =
        Trial { random, rig, messages: Default::default(), frontiers: [START; 2], largest_batch, log: log + "start\n" };
    let outcome =
        catch_unwind(AssertUnwindSafe(|| compare(&mut trial, &views, &equivalents, batch))).unwrap_or(Outcome::Wrong);
    if outcome == Outcome::Wrong {
        println!("case STIPULE_SEED={seed}\n{}", trial.log);
    }
    outcome
}

#[test]
fn a_view_equals_its_query_run_from_scratch() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("STIPULE_SEED", 0);
    let count = setting("STIPULE_QUERIES", 100);
    on_deep_stack(move || {
        let batch = Batch::new();
        let mut outcomes = BTreeMap::new();
        (first..first + count).for_each(|seed| *outcomes.entry(try_seed(seed, &batch)).or_insert(0) += 1);
        println!("{outcomes:?}");
        assert!(!outcomes.contains_key(&Outcome::Wrong));
        assert!(count < 100 || outcomes[&Outcome::Agreed] * 4 > count * 3, "too few queries were compared");
    });
}
