use super::*;
use crate::state::saved::SavedPart;
use crate::tests::rig::{Rig, on_deep_stack, stream, texts, view};
use crate::{Name, ViewStatus};

const REPEATS: &str =
    "SELECT count(*) FROM (SELECT lag(_seq) OVER (PARTITION BY id ORDER BY _seq) AS seen FROM s) WHERE seen > 0";

fn started() -> Rig {
    let mut rig = Rig::default();
    rig.streams.push(stream("s", "id bigint"));
    rig.views = vec![view("repeats", REPEATS), view("total", "SELECT count(*) FROM s")];
    assert!(rig.start().is_empty());
    rig
}

fn send(rig: &mut Rig, ids: std::ops::Range<u32>) {
    rig.send("s", &ids.map(|id| (0, format!(r#"{{"id": {id}}}"#))).collect::<Vec<_>>());
}

fn count(rig: &mut Rig, view: &str) -> String {
    texts(&rig.query(&format!("SELECT * FROM {view}")).unwrap().batches).concat().concat()
}

fn segments(rig: &mut Rig) -> Vec<(u64, PathBuf)> {
    numbered_files(&rig.folder().path.join(SEGMENTS), "").unwrap()
}

#[test]
fn a_checkpoint_without_news_writes_only_a_small_manifest() {
    on_deep_stack(|| {
        let mut rig = started();
        send(&mut rig, 0..10_000);
        (0..4).for_each(|_| rig.checkpoint());
        let before = segments(&mut rig);
        rig.checkpoint();
        assert_eq!(segments(&mut rig), before);
        let manifests = numbered_files(rig.folder().path(), PREFIX).unwrap();
        assert_eq!(manifests.len(), 2);
        assert!(manifests[1].1.metadata().unwrap().len() < 20_000);
        assert!(rig.folder().disk_space().unwrap().state_bytes > 250_000);
    });
}

#[test]
fn files_stay_few_and_the_checkpoint_before_the_last_stays_whole() {
    on_deep_stack(|| {
        let mut rig = started();
        for round in 0..100 {
            send(&mut rig, round * 150..round * 150 + 200);
            rig.checkpoint();
            assert!(segments(&mut rig).len() < 50);
        }
        let (_, newest) = numbered_files(rig.folder().path(), PREFIX).unwrap().pop().unwrap();
        fs::remove_file(newest).unwrap();
        assert_eq!(rig.restore(), []);
        send(&mut rig, 0..20_000);
        assert_eq!(count(&mut rig, "repeats"), (98 * 50 + 98 * 150 + 200).to_string());
    });
}

#[test]
fn a_file_that_is_damaged_cut_short_or_missing_is_never_read_as_fewer_keys() {
    on_deep_stack(|| {
        let harms: [fn(&Path, Vec<u8>); 4] = [
            |path, _| fs::remove_file(path).unwrap(),
            |path, bytes| fs::write(path, &bytes[..bytes.len() - 1]).unwrap(),
            |path, bytes| fs::write(path, [&[!bytes[0]], &bytes[1..]].concat()).unwrap(),
            |path, bytes| fs::write(path, [&bytes[..bytes.len() - 1], &[!bytes[bytes.len() - 1]]].concat()).unwrap(),
        ];
        for harm in harms {
            let mut rig = started();
            send(&mut rig, 0..500);
            rig.checkpoint();
            let (_, oldest) = segments(&mut rig).remove(0);
            harm(&oldest, fs::read(&oldest).unwrap());
            let lost = rig.restore();
            send(&mut rig, 0..500);
            let snapshot = rig.engine().snapshot();
            let name = Name::new("public", "repeats");
            let has_failed =
                matches!(snapshot.find(&name).unwrap().status(), ViewStatus::Failed(why) if why.contains("checksum"));
            assert!(lost == [name] || has_failed, "{lost:?}");
            assert_eq!(count(&mut rig, "total"), "1000");
        }
    });
}

#[test]
fn a_lost_pack_is_written_again_while_it_is_open_and_else_costs_only_its_views() {
    on_deep_stack(|| {
        let mut rig = started();
        send(&mut rig, 0..500);
        for is_written_again in [true, false] {
            (0..2).for_each(|_| rig.checkpoint());
            let pack = segments(&mut rig).into_iter().map(|(_, path)| path).max().unwrap();
            fs::remove_file(pack).unwrap();
            if is_written_again {
                rig.checkpoint();
            }
            let lost = rig.restore();
            assert_eq!(lost, Vec::from_iter((!is_written_again).then(|| Name::new("public", "s"))));
            assert_eq!(count(&mut rig, "total"), if is_written_again { "500" } else { "1000" });
            send(&mut rig, 0..500);
        }
    });
}

#[test]
fn damage_to_the_newest_keys_alone_falls_back_and_loses_none() {
    on_deep_stack(|| {
        let mut rig = started();
        send(&mut rig, 0..500);
        rig.checkpoint();
        let before = segments(&mut rig);
        send(&mut rig, 500..600);
        rig.checkpoint();
        segments(&mut rig)
            .iter()
            .filter(|file| !before.contains(file))
            .for_each(|(_, path)| fs::remove_file(path).unwrap());
        assert_eq!(rig.restore(), []);
        send(&mut rig, 0..600);
        assert_eq!(count(&mut rig, "repeats"), "500");
    });
}

#[test]
fn the_keys_that_a_join_only_looks_for_go_to_disk() {
    on_deep_stack(|| {
        for condition in ["", "AND known._arrived_at <= own._arrived_at + INTERVAL '1 minute'"] {
            let mut rig = Rig::default();
            rig.streams = vec![stream("s", "id bigint"), stream("own", "id bigint")];
            let sql = format!(
                "SELECT id FROM own WHERE NOT EXISTS (SELECT 1 FROM s AS known WHERE known.id = own.id {condition})"
            );
            rig.views.push(view("unmatched", &sql));
            assert!(rig.start().is_empty());
            send(&mut rig, 0..500);
            assert_eq!(rig.restart(), []);
            rig.send("own", &[499, 500, 501].map(|id| (0, format!(r#"{{"id": {id}}}"#))));
            send(&mut rig, 501..502);
            assert_eq!(count(&mut rig, "unmatched"), "500");
            assert!(rig.engine().snapshot().find(&Name::new("public", "unmatched")).unwrap().disk_bytes() > 0);
        }
    });
}

const LARGE_VIEWS: [(&str, &str); 4] = [
    ("joined", "SELECT count(*) FROM s a JOIN s b ON a.id = b.id"),
    ("grouped", "SELECT id, count(*) FROM s GROUP BY id"),
    ("distinct_ids", "SELECT count(DISTINCT id) FROM s"),
    ("top", "SELECT * FROM grouped ORDER BY id DESC LIMIT 3"),
];

fn with_large_views() -> Rig {
    let mut rig = Rig::default();
    rig.streams.push(stream("s", "id bigint"));
    rig.views = LARGE_VIEWS.map(|(name, sql)| view(name, sql)).to_vec();
    assert!(rig.start().is_empty());
    send(&mut rig, 0..5_000);
    rig
}

#[test]
fn joins_aggregates_and_tops_are_saved_without_a_copy_of_their_records() {
    on_deep_stack(|| {
        let mut rig = with_large_views();
        rig.checkpoint();
        send(&mut rig, 4_990..5_010);
        let state = rig.engine().save();
        for (name, _) in LARGE_VIEWS {
            let sections = &state.views.iter().find(|view| view.name.name == name).unwrap().sections;
            let records: usize = sections.iter().flat_map(|section| &section.runs).map(|run| run.len).sum();
            let copied = |part: &SavedPart| if let SavedPart::Records(rows) = part { rows.len() } else { 0 };
            let copied: usize = sections.iter().flat_map(|section| &section.parts).map(copied).sum();
            assert!(records >= 5_000 && copied < 5, "{name}");
        }
        assert_eq!(rig.restart(), []);
        send(&mut rig, 5_000..5_020);
        assert_eq!(count(&mut rig, "joined, distinct_ids"), "50805020");
        assert_eq!(count(&mut rig, "top"), "501715018150191");
    });
}

#[test]
fn damaged_rows_of_a_view_fail_the_query_and_the_view() {
    on_deep_stack(|| {
        let mut rig = with_large_views();
        rig.checkpoint();
        for (_, path) in segments(&mut rig) {
            _ = fs::read(&path).and_then(|bytes| fs::write(&path, vec![0; bytes.len()]));
        }
        assert!(rig.query("SELECT count(*) FROM grouped").is_err());
        let snapshot = rig.engine().snapshot();
        let status = snapshot.find(&Name::new("public", "grouped")).unwrap().status();
        assert!(matches!(status, ViewStatus::Failed(why) if why.contains("cannot be read")), "{status:?}");
    });
}
