//! Streams that share nothing go on apart.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stipule_decode::RawBatch;
use stipule_source::{Reading, Source, SourceError};

use super::rig::{Rig, batch, on_deep_stack, stream, texts, view};
use crate::{LaneId, Name, Step, ViewStatus};

fn started(views: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::default();
    rig.streams = ["a", "b", "c"].map(|name| stream(name, "id bigint")).to_vec();
    rig.views = views.iter().map(|(name, sql)| view(name, sql)).collect();
    rig
}

fn lane_of(rig: &mut Rig, name: &str) -> LaneId {
    LaneId(rig.engine().snapshot().find(&Name::new("public", name)).unwrap().relation().lane)
}

fn ids(numbers: std::ops::Range<u32>) -> Vec<(i64, String)> {
    numbers.map(|id| (0, format!(r#"{{"id": {id}}}"#))).collect()
}

fn value(rig: &mut Rig, sql: &str) -> String {
    texts(&rig.query(sql).unwrap().batches).concat().concat()
}

#[test]
fn a_view_puts_what_it_reads_in_one_lane() {
    on_deep_stack(|| {
        let mut rig = started(&[("both", "SELECT a.id FROM a JOIN c ON a.id = c.id")]);
        assert!(rig.start().is_empty());
        let [a, b, c, both] = ["a", "b", "c", "both"].map(|name| lane_of(&mut rig, name));
        assert!(a == c && a == both && a != b);
    });
}

#[test]
fn a_lane_on_loan_shows_its_last_rows_while_others_go_on() {
    on_deep_stack(|| {
        let mut rig = started(&[("of_a", "SELECT count(*) FROM a"), ("of_b", "SELECT count(*) FROM b")]);
        assert!(rig.start().is_empty());
        rig.send("a", &ids(0..1));
        let lane = lane_of(&mut rig, "a");
        let before = rig.engine().snapshot();
        for round in 0..3 {
            let mut loan = rig.engine().lend(lane);
            loan.push(&mut rig.prepare("a", &ids(0..2)).remove(0));
            loan.settle();
            if round == 0 {
                rig.send("b", &ids(0..5));
                assert_eq!(value(&mut rig, "SELECT * FROM of_a, of_b"), "15");
            }
            rig.engine().give_back(loan);
        }
        let after = rig.engine().snapshot();
        let changes = after.find(&Name::new("public", "of_a")).unwrap().changes_since(&before).unwrap();
        let changes: Vec<_> = changes.iter().map(|it| (texts(&[it.rows()]).concat().concat(), it.weight(0))).collect();
        assert_eq!(changes, [("1".into(), -1), ("7".into(), 1)]);
        assert_eq!(rig.restart(), []);
        assert_eq!(value(&mut rig, "SELECT * FROM of_a, of_b"), "75");
    });
}

#[test]
fn the_largest_view_fails_for_the_limit_on_all_state_also_while_it_is_on_loan() {
    on_deep_stack(|| {
        let mut rig =
            started(&[("of_a", "SELECT count(DISTINCT id) FROM a"), ("of_b", "SELECT count(DISTINCT id) FROM b")]);
        rig.limits.total_state_bytes = 100_000;
        assert!(rig.start().is_empty());
        rig.send("a", &ids(0..1_000));
        let lane = lane_of(&mut rig, "a");
        let loan = rig.engine().lend(lane);
        rig.send("b", &ids(0..600));
        rig.engine().give_back(loan);
        let snapshot = rig.engine().snapshot();
        assert!(matches!(snapshot.find(&Name::new("public", "of_a")).unwrap().status(), ViewStatus::Failed(_)));
        rig.send("b", &ids(600..1_000));
        assert_eq!(value(&mut rig, "SELECT * FROM of_b"), "1000");
    });
}

/// Each reading has a message of every stream that is not paused.
#[derive(Default)]
struct Endless {
    paused: Vec<Arc<str>>,
    handed_out: [usize; 3],
}

impl Source for Endless {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        let mut reading = Reading::default();
        for (name, count) in ["a", "b", "c"].into_iter().zip(&mut self.handed_out) {
            if !self.paused.contains(&name.into()) {
                *count += 1;
                reading.batches.push(RawBatch { subscription: name.into(), ..batch(&["{}"]) });
            }
        }
        Ok(Some(reading))
    }

    fn pause(&mut self, subscriptions: &[Arc<str>]) -> bool {
        self.paused = subscriptions.to_vec();
        true
    }
}

#[test]
fn more_stuck_lanes_than_threads_hold_up_no_other_and_are_paused() {
    on_deep_stack(|| {
        let mut rig = started(&[]);
        assert!(rig.start().is_empty());
        let healthy = lane_of(&mut rig, "b");
        let taken = AtomicUsize::new(0);
        let sink = |step: Step| {
            if step.lane == Some(healthy) && taken.fetch_add(1, Ordering::SeqCst) == 500 {
                return ControlFlow::Break(());
            }
            let started = std::time::Instant::now();
            while step.lane.is_some_and(|lane| lane != healthy) && taken.load(Ordering::SeqCst) <= 500 {
                assert!(started.elapsed().as_secs() < 60, "the healthy lane is held up");
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            ControlFlow::Continue(())
        };
        let mut source = Endless::default();
        rig.engine().intake(0).read_apart(&mut source, 1, &sink).unwrap();
        let [a, b, c] = source.handed_out;
        assert!(a < 10 && b > 500 && c < 10, "{a} {b} {c}");
    });
}
