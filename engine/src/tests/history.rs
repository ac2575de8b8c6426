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
            }
        }
        assert!(least_bytes < 1_500 * 250, "{least_bytes}");
    });
}
