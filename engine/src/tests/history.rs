//! A long window of short groups, most of which are cold.

use std::collections::BTreeMap;

use super::rig::{Rig, SECOND, on_deep_stack, stream, texts, view};
use crate::Name;

const MINUTE: i64 = 60 * SECOND;
const MINUTES: &str =
    "SELECT date_bin(INTERVAL '1 minute', at) AS minute, kind, count(*) AS n, max(size) AS most FROM s
    WHERE date_bin(INTERVAL '1 minute', at) > now() - INTERVAL '1500 minutes' GROUP BY 1, 2";

#[test]
fn cold_groups_take_late_rows_leave_on_time_and_are_small() {
    on_deep_stack(|| {
        let mut rig = Rig::default();
        rig.streams.push(stream("s", "at timestamp, kind int, size int"));
        rig.views.push(view("minutes", MINUTES));
        assert!(rig.start().is_empty());
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = BTreeMap::<(i64, i32), (i32, i32)>::new();
        let mut least_bytes = usize::MAX;
        for now in (20..=4_000).step_by(20) {
            let late = (now % 200 == 0).then(|| random.i64(0..now));
            let mut messages = Vec::new();
            for minute in (now - 20..now).chain(late) {
                let (kind, size) = (random.i32(0..2), random.i32(0..100));
                let at = chrono::DateTime::from_timestamp_micros(minute * MINUTE).unwrap().to_rfc3339();
                messages.push((now * MINUTE, format!(r#"{{"at": "{at}", "kind": {kind}, "size": {size}}}"#)));
                let group = expected.entry((minute, kind)).or_default();
                *group = (group.0 + 1, group.1.max(size));
            }
            rig.send("s", &messages);
            rig.advance(None, now * MINUTE);
            let snapshot = rig.engine().snapshot();
            expected.retain(|(minute, _), _| *minute > now - 1_500);
            if now > 1_500 {
                let bytes = snapshot.find(&Name::new("public", "minutes")).unwrap().frozen().node_bytes.iter().sum();
                least_bytes = least_bytes.min(bytes);
            }
            if now % 340 == 0 {
                assert_eq!(rig.restart(), []);
                let rows =
                    texts(&rig.query("SELECT kind, n, most FROM minutes ORDER BY minute, kind").unwrap().batches);
                let row =
                    |((_, kind), (n, most)): (&(_, i32), &(i32, i32))| [kind, n, most].map(i32::to_string).to_vec();
                assert_eq!(rows, expected.iter().map(row).collect::<Vec<_>>(), "at minute {now}");
                let recent = rig.query("SELECT count(*) FROM minutes WHERE minute > now() - INTERVAL '700 minutes'");
                let count = expected.keys().filter(|(minute, _)| *minute > now - 700).count();
                assert_eq!(texts(&recent.unwrap().batches), [[count.to_string()]], "at minute {now}");
            }
        }
        assert!(least_bytes < 1_500 * 150, "{least_bytes}");
    });
}

#[test]
fn over_ninety_days_memory_and_disk_stay_flat() {
    on_deep_stack(|| {
        let mut rig = Rig::default();
        rig.streams.push(stream("s", "at timestamp, kind int, size int"));
        rig.views.push(view("hours", &MINUTES.replace("'1 minute'", "'1 hour'").replace("1500 minutes", "20 days")));
        let recent = "SELECT kind, size FROM s WHERE _arrived_at > now() - INTERVAL '10 days'";
        rig.views.push(view("pairs", &format!("SELECT a.kind FROM ({recent}) a JOIN ({recent}) b ON a.size = b.size")));
        rig.limits.stream_rows = 100;
        assert!(rig.start().is_empty());
        let mut sizes = Vec::new();
        for day in 0..90 {
            let message = |hour: i64| {
                let at = chrono::DateTime::from_timestamp_micros(hour * 60 * MINUTE).unwrap().to_rfc3339();
                (hour * 60 * MINUTE, format!(r#"{{"at": "{at}", "kind": 1, "size": {hour}}}"#))
            };
            rig.send("s", &(day * 24..day * 24 + 24).map(message).collect::<Vec<_>>());
            rig.advance(None, (day + 1) * 1_440 * MINUTE);
            rig.checkpoint();
            let memory: usize = rig.engine().snapshot().relations().map(|view| view.state_bytes()).sum();
            sizes.push([memory as u64, rig.folder().disk_space().unwrap().state_bytes]);
        }
        for kind in 0..2 {
            let sum = |days: &[[u64; 2]]| days.iter().map(|sizes| sizes[kind]).sum::<u64>();
            assert!(sum(&sizes[60..90]) < sum(&sizes[30..60]) * 5 / 4, "{sizes:?}");
        }
    });
}

#[test]
fn a_filter_on_a_masked_time_tells_nothing_of_its_value() {
    on_deep_stack(|| {
        let mut rig = Rig::default();
        rig.streams.push(stream("s", "id int, born timestamp pii"));
        rig.views.push(view("people", "SELECT id, born, count(*) AS n FROM s GROUP BY 1, 2"));
        assert!(rig.start().is_empty());
        rig.send("s", &[(0, r#"{"id": 5, "born": "1990-01-01T00:00:00Z"}"#)]);
        let mut fails = |year| {
            rig.query(&format!("SELECT * FROM people WHERE 1 / (id - 5) = 1 AND born > TIMESTAMP '{year}-01-01'"))
                .is_err()
        };
        assert_eq!(fails(1980), fails(2000));
    });
}
