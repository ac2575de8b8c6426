//! Against librdkafka's mock cluster, which cannot look up times. `tests/system/test_learn.py` has a real broker.

use stipule_decode::{Limits, Micros};

use super::slots::HOUR;
use super::*;
use crate::kafka::tests::Cluster;

fn archive(cluster: &Cluster) -> Archive {
    Archive::connect(cluster.settings(&[]), &Limits::default(), || true).unwrap()
}

#[test]
fn a_sample_is_spread_over_all_that_a_topic_holds_and_a_missing_topic_harms_no_other() {
    let cluster = Cluster::with(&[("large", 2), ("small", 1), ("empty", 1)]);
    cluster.send("large", 0, "{}", (1..=9_000).map(|second| second * 1_000_000));
    cluster.send("large", 1, "{}", (1..=1_000).map(|second| second * 1_000_000));
    cluster.send("small", 0, "{}", [1_000, 2_000, 3_000]);
    let size = SampleSize { messages: 1_000, bytes: 1 << 20, since: None };
    let samples = archive(&cluster).samples(&["large", "gone", "small", "empty"].map(Arc::from), size).unwrap();
    let [Ok(large), Err(TopicError::Missing), Ok(small), Ok(empty)] = &samples[..] else { panic!("{samples:?}") };
    let offsets = &large.batch.as_ref().unwrap().offsets;
    assert_eq!((offsets.len(), large.holding.offsets()), (1_000, 10_000));
    assert!((0..9).all(|thousand| offsets.iter().any(|offset| offset / 1_000 == thousand)));
    assert_eq!(large.times(), Some((1_000_000, 9_000_000_000)));
    assert_eq!(small.batch.as_ref().unwrap().offsets, [0, 1, 2]);
    assert!(empty.batch.is_none());
}

#[test]
fn a_small_past_is_read_whole_with_late_messages_at_their_place_in_the_log() {
    let cluster = Cluster::with(&[("a.1", 1), ("a.2", 1)]);
    let from: Micros = 480_000 * HOUR;
    let minutes = |minutes: &[Micros]| minutes.iter().map(|minute| from + minute * 60_000_000).collect::<Vec<_>>();
    cluster.send("a.1", 0, "{}", minutes(&[1, 1, 1, 1, 1, 1, 1, 1, 11, -900, 21]));
    cluster.send("a.2", 0, "{}", minutes(&[2, 16]));
    let request = |name: &str| PastRequest { subscription: name.into(), from, until: from + HOUR / 3, slot: HOUR / 12 };
    let mut taken = [0; 3];
    let pasts = archive(&cluster).pasts(&["^a", "a.2", "b"].map(request), &mut |place, messages| match messages {
        PastMessages::Batch(batch) => taken[place] += batch.len(),
        PastMessages::StartOver => panic!("past {place} is small"),
    });
    let counts: Vec<_> = pasts.unwrap().into_iter().map(|past| past.unwrap().counts).collect();
    assert_eq!(counts, [[9, 0, 2, 1], [1, 0, 0, 1], [0; 4]]);
    assert_eq!(taken, [13, 2, 0]);
}

#[test]
fn a_past_that_is_far_larger_than_its_newest_messages_suggest_is_not_read_whole() {
    let cluster = Cluster::with(&[("shrunk", 1), ("small", 1)]);
    let from: Micros = 480_000 * HOUR;
    cluster.send("shrunk", 0, &"x".repeat(952), vec![from; 1_000]);
    cluster.send("shrunk", 0, "{}", vec![from; 20]);
    cluster.send("small", 0, "{}", vec![from; 20]);
    let mut archive = archive(&cluster);
    archive.past_bytes = 100_000;
    let request = |name: &str| PastRequest { subscription: name.into(), from, until: from + HOUR, slot: HOUR };
    let mut kept = [0; 2];
    let mut forgotten = [0; 2];
    let pasts = archive.pasts(&["shrunk", "small"].map(request), &mut |place, messages| match messages {
        PastMessages::Batch(batch) => kept[place] += batch.len(),
        PastMessages::StartOver => forgotten[place] = std::mem::take(&mut kept[place]),
    });
    // This broker cannot count by offsets, so no sample follows.
    let counts: Vec<_> = pasts.unwrap().into_iter().map(|past| past.unwrap().counts).collect();
    assert_eq!(counts, [vec![], vec![20]]);
    assert_eq!((kept, forgotten), ([0, 20], [200, 0]));
}
