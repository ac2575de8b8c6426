use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::*;

fn store(budget_bytes: usize, lifetime: Option<Micros>) -> KeyStore {
    let mut store = KeyStore::new(lifetime);
    store.use_storage(&Storage::temporary(budget_bytes), usize::MAX);
    store
}

fn keys(numbers: impl IntoIterator<Item = u64>) -> EncodedRows {
    let mut keys = EncodedRows::default();
    numbers.into_iter().for_each(|number| keys.push(&number.to_be_bytes(), 1));
    keys
}

/// Gives every key a value, and says how many had one.
fn insert(store: &mut KeyStore, keys: &EncodedRows, time: Micros) -> Result<usize, SegmentError> {
    let mut repeats = 0;
    store.update(keys, |_, old, value| {
        repeats += usize::from(old.is_some());
        value.push(1);
        Some(time)
    })?;
    Ok(repeats)
}

#[test]
fn it_agrees_with_a_map_under_any_budget() {
    for budget_bytes in [0, 20_000, 1 << 20, 1 << 30] {
        let mut random = fastrand::Rng::with_seed(budget_bytes as u64);
        let mut store = store(budget_bytes, None);
        let mut map = HashMap::<Vec<u8>, Vec<u8>>::new();
        for round in 0..150 {
            let mut keys = EncodedRows::default();
            for _ in 0..random.usize(..600) {
                let number = random.u32(..20_000);
                keys.push(&number.to_string().repeat([0, 1, 1, 1, 40][number as usize % 5]).into_bytes(), 1);
            }
            let update = |number: usize, old: Option<&[u8]>, value: &mut Vec<u8>| {
                assert_eq!(old, map.get(keys.get(number)).map(Vec::as_slice));
                value.resize([0, 9, 9, 200][random.usize(..4)], random.u8(..));
                let is_written = random.u8(..4) > 0;
                is_written.then(|| map.insert(keys.get(number).into(), value.clone())).map(|_| 0)
            };
            store.update(&keys, update).unwrap();
            if round % 7 == 0 {
                let saved = store.save();
                saved.runs.iter().for_each(|run| drop(run.segment().unwrap()));
                store.clear();
                store.restore(&saved);
            }
        }
        while !store.merges.is_empty() {
            std::thread::yield_now();
            store.settle(0).unwrap();
        }
        assert!(store.runs.len() < 40, "{}", store.runs.len());
        assert!(store.footprint().disk_bytes > 0);
    }
}

#[test]
fn keys_whose_hashes_collide_are_told_apart() {
    let storage = Storage::in_memory();
    let mut table = Memtable::new(&storage);
    let mut writer = writer::SegmentWriter::new(&storage, 3_000);
    let hash = |key: &[u8]| u64::MAX - u64::from(key[7] % 3);
    let all = keys(0..3_000);
    all.iter().for_each(|(key, _)| table.put(hash(key), key, key, 0));
    table.sorted(hash).for_each(|(hash, entry)| writer.push(hash, entry).unwrap());
    let segment = writer.finish(TimeRange::EMPTY, 0).unwrap();
    for (key, _) in keys(0..3_100).iter() {
        let expected = (key < &3_000_u64.to_be_bytes()[..]).then_some(key);
        assert_eq!(table.get(hash(key), key), expected);
        assert_eq!(segment.get(hash(key), key, &mut Vec::new()).unwrap(), expected);
    }
}

#[test]
fn over_ninety_days_keys_stay_for_their_lifetime_and_memory_and_disk_stay_flat() {
    const HOUR: Micros = 3_600_000_000;
    let mut store = store(100_000, Some(48 * HOUR));
    let mut sizes = Vec::new();
    for hour in 0..90 * 24 {
        let of_hour = |hour: Micros| keys((0..100).map(|key| hour.cast_unsigned() * 100 + key));
        assert_eq!(insert(&mut store, &of_hour(hour), hour * HOUR).unwrap(), 0);
        store.settle(hour * HOUR).unwrap();
        for (age, is_kept) in [(48, true), (80, false)].into_iter().filter(|(age, _)| hour >= *age) {
            store
                .update(&of_hour(hour - age), |_, old, _| {
                    assert_eq!(old.is_some(), is_kept, "{age} hours after hour {}", hour - age);
                    None
                })
                .unwrap();
        }
        sizes.push((store.storage.used_bytes(), store.footprint().disk_bytes));
    }
    let most = |days: Range<usize>| {
        let sizes = &sizes[days.start * 24..days.end * 24];
        (sizes.iter().map(|size| size.0).max().unwrap(), sizes.iter().map(|size| size.1).max().unwrap())
    };
    let (early, late) = (most(0..10), most(80..90));
    // Which blocks are cached depends on the hashes, and so on the seed.
    assert!(late.0 <= early.0 * 3 / 2 && late.1 <= early.1, "{early:?} {late:?}");
    assert!(late.1 > 0);
}

#[test]
fn a_damaged_block_is_an_error_and_never_fewer_keys() {
    for cut_short in [false, true] {
        let mut store = store(1 << 20, None);
        insert(&mut store, &keys(0..3_000), 0).unwrap();
        let segment = store.save().runs[0].segment().unwrap();
        let SegmentBytes::File(file) = &segment.bytes else { panic!("it is in memory") };
        if cut_short { file.file.set_len(20_000) } else { file.file.write_all_at(b"damage", 20_000) }.unwrap();
        store.settle(0).unwrap();
        assert!(matches!(insert(&mut store, &keys(0..3_000), 0), Err(SegmentError::Unreadable { .. })));
    }
}

#[test]
fn keys_that_cannot_be_written_stay_in_memory_until_they_can() {
    let folder = tempfile::tempdir().unwrap();
    let segments = folder.path().join("segments");
    let mut store = KeyStore::new(None);
    store.use_storage(&Storage::in_folder(segments.clone(), 100_000).unwrap(), usize::MAX);
    std::fs::write(&segments, "a file, where the folder should be").unwrap();
    assert_eq!(insert(&mut store, &keys(0..5_000), 0).unwrap(), 0);
    assert_eq!(store.footprint().disk_bytes, 0);
    std::fs::remove_file(&segments).unwrap();
    assert_eq!(insert(&mut store, &keys(0..6_000), 0).unwrap(), 5_000);
    assert_eq!(insert(&mut store, &keys(6_000..6_500), 0).unwrap(), 0);
    let started = std::time::Instant::now();
    while store.pinned_bytes() >= 70_000 {
        assert!(started.elapsed().as_secs() < 60, "{}", store.pinned_bytes());
        std::thread::yield_now();
        store.settle(0).unwrap();
    }
}

#[test]
fn large_segments_are_written_and_merged_beside_the_reading() {
    let mut store = store(8 << 20, None);
    for batch in 0..40 {
        let first = batch * 9_000;
        assert_eq!(insert(&mut store, &keys(first..first + 10_000), 0).unwrap(), if batch == 0 { 0 } else { 1_000 });
    }
    while !store.merges.is_empty() {
        std::thread::yield_now();
        store.settle(0).unwrap();
    }
    assert!(store.runs.len() < 17, "{}", store.runs.len());
    assert_eq!(insert(&mut store, &keys((0..1_000).map(|key| key * 1_000)), 0).unwrap(), 361);
}

#[test]
fn the_hash_is_the_one_that_stored_segments_were_sorted_by() {
    assert_eq!(KeyHasher(0).hash(b""), 0x2D06_8005_38D3_94C2);
}

#[test]
fn filters_shrink_to_keep_to_the_budget() {
    const BUDGET_BYTES: usize = 200_000;
    let mut store = store(BUDGET_BYTES, None);
    for batch in 0..150 {
        assert_eq!(insert(&mut store, &keys(batch * 1_000..(batch + 1) * 1_000), 0).unwrap(), 0);
        while !store.merges.is_empty() {
            std::thread::yield_now();
            store.settle(0).unwrap();
        }
        assert!(store.storage.used_bytes() < BUDGET_BYTES * 5 / 4, "{}", store.storage.used_bytes());
    }
    assert_eq!(insert(&mut store, &keys((0..200).map(|key| key * 1_000)), 0).unwrap(), 150);
}

#[test]
fn runs_stay_few_when_checkpoints_fail_and_times_are_far_apart() {
    let mut store = store(1 << 30, Some(1_000));
    for round in 0..500 {
        insert(&mut store, &keys([round]), (round * 10_000).cast_signed()).unwrap();
        store.save();
    }
    assert!(store.runs.len() < 76, "{}", store.runs.len());
}

#[test]
fn deleted_and_outdated_entries_leave() {
    let mut store = KeyStore::of_table();
    store.use_storage(&Storage::temporary(100_000), usize::MAX);
    let mut most_entries = 0;
    for round in 0..500 {
        assert_eq!(insert(&mut store, &keys(round * 100..round * 100 + 200), 0).unwrap(), round.min(1) as usize * 100);
        if let Some(old) = round.checked_sub(20) {
            store.update(&keys(old * 100..old * 100 + 100), |_, _, _| Some(0)).unwrap();
        }
        while !store.merges.is_empty() {
            store.settle(0).unwrap();
        }
        most_entries = most_entries.max(store.runs.iter().map(|run| run.segment().unwrap().summary.keys).sum());
    }
    let mut present = 0;
    store.save().each_newest(|_, value| present += value.len()).unwrap();
    assert_eq!(present, 2_100);
    assert!(most_entries < 10_000, "{most_entries}");
}
