use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use super::*;

fn runs(budget_bytes: usize) -> SortedRuns {
    SortedRuns::new(RunTarget { storage: Storage::temporary(budget_bytes), time: None })
}

fn contents(runs: &SortedRuns) -> Result<Vec<(Vec<u8>, i64)>, SegmentError> {
    let mut rows = MergedRows::of(runs.runs())?;
    let mut all = Vec::new();
    while let Some((row, weight)) = rows.next_row()? {
        all.push((row.to_vec(), weight));
    }
    Ok(all)
}

fn finish_merges(runs: &mut SortedRuns) {
    while !runs.merges.is_empty() || runs.next_merge().is_some() {
        std::thread::yield_now();
        runs.seal();
    }
}

#[test]
fn it_agrees_with_a_map_under_any_budget_and_a_copy_never_changes() {
    for budget_bytes in [0, 20_000, 1 << 20, 1 << 30] {
        let mut random = fastrand::Rng::with_seed(budget_bytes as u64);
        let mut runs = runs(budget_bytes);
        let mut map = BTreeMap::<Vec<u8>, i64>::new();
        let mut copies = Vec::new();
        for round in 0..200 {
            for _ in 0..random.usize(..300) {
                let number = random.usize(..5_000);
                let row = number.to_string().repeat([0, 1, 1, 40][number % 4]).into_bytes();
                let held = map.entry(row.clone()).or_default();
                let weight = if *held > 0 && random.bool() { -*held } else { random.i64(1..3) };
                *held += weight;
                runs.push(weight, |out| out.extend(row));
            }
            runs.seal();
            if round % 20 == 0 {
                map.retain(|_, weight| *weight != 0);
                copies.push((runs.clone(), Vec::from_iter(map.clone())));
            }
        }
        finish_merges(&mut runs);
        assert!(runs.runs.len() < 30);
        assert_eq!(runs.footprint().disk_bytes > 0, budget_bytes <= 1 << 20);
        for (copy, expected) in copies {
            assert_eq!(contents(&copy).unwrap(), expected);
        }
    }
}

#[test]
fn rows_that_were_retracted_leave() {
    let mut runs = runs(100_000);
    for number in 0..100_000_u32 {
        runs.push(1, |out| out.extend(number.to_be_bytes()));
        if let Some(old) = number.checked_sub(5_000) {
            runs.push(-1, |out| out.extend(old.to_be_bytes()));
        }
        if number % 100 == 99 {
            runs.seal();
            finish_merges(&mut runs);
            assert!(runs.runs().map(|run| run.len).sum::<usize>() <= 10_000);
        }
    }
}

#[test]
fn a_damaged_chunk_is_an_error_and_never_fewer_rows() {
    let mut runs = runs(0);
    let add = |runs: &mut SortedRuns, weight| {
        (0..1_000_u32).for_each(|number| _ = runs.push(weight, |out| out.extend(number.to_be_bytes())));
        runs.seal();
    };
    add(&mut runs, 1);
    runs.runs[0].chunks[0].packed().unwrap().pack.file.file.write_all_at(b"damage", 100).unwrap();
    assert!(contents(&runs).is_err());
    add(&mut runs, -1);
    while runs.damage.is_none() {
        runs.seal();
    }
    assert!(contents(&runs).is_err());
}
