//! Comparing versions.

mod corpora;

use std::fmt::Write;
use std::path::PathBuf;

use chrono::NaiveDate;
use stipule_rules::{Contract, compare, load};

use crate::expected::assert_cases;
use crate::read::{options_for, rendered};

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2026, 6, 1).unwrap();

/// The contracts of the files whose names start so.
fn side(files: &[(&str, &str)], start: &str) -> Vec<Contract> {
    let paths: Vec<_> =
        files.iter().filter(|(name, _)| name.starts_with(start)).map(|(name, _)| PathBuf::from(name)).collect();
    let loaded = load(&paths, &options_for(files));
    assert!(!loaded.has_errors(), "{}", rendered(&loaded));
    loaded.contracts
}

fn outcome(files: &[(&str, &str)]) -> String {
    let (old, new) = (side(files, "old"), side(files, "new"));
    assert!(compare(&old, &old, None, TODAY).iter().all(|same| same.changes.is_empty() && same.refusal().is_none()));
    let mut text = String::new();
    for comparison in compare(&old, &new, None, TODAY) {
        let bump = comparison.bump().map_or("no bump", |bump| bump.name());
        let due = comparison.version_due().map(|version| format!(" to {version}")).unwrap_or_default();
        writeln!(text, "{}: {bump}{due}; {}", comparison.contract().name, comparison.refusal().unwrap_or("passes"))
            .unwrap();
        for change in &comparison.changes {
            let hurt = [change.hurts_readers.then_some("readers"), change.hurts_writers.then_some("writers")];
            let hurt: Vec<_> = hurt.into_iter().flatten().chain(change.consumers.iter().map(String::as_str)).collect();
            let notice = change.lacks_notice.as_ref().map(|notice| format!("; {notice}")).unwrap_or_default();
            writeln!(text, "{} {hurt:?} {}: {}{notice}", change.class.name(), change.subject, change.message).unwrap();
        }
    }
    text.replace('"', "")
}

#[test]
fn each_change_to_a_contract_is_classed() {
    assert_cases("diff/changes.txt", outcome);
}

#[test]
fn a_breaking_change_needs_a_major_version_and_notice() {
    assert_cases("diff/gate.txt", outcome);
}

#[test]
fn each_format_has_its_own_rules_too() {
    assert_cases("diff/formats.txt", outcome);
}
