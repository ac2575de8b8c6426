//! The formats that were made for tables, shown as the native contracts that they amount to.

use std::path::Path;

use stipule_rules::{Contract, LoadOptions, Origin, Target, load, write};

use super::{load_first, rendered};
use crate::expected::{assert_cases, corpus, files_under};

/// The contract in the native format, which must read back as the same.
#[track_caller]
fn as_native(contract: &Contract) -> String {
    let text = write(contract, Target::named("stipule").unwrap()).text;
    let again = load_first(&[("again.yaml", text.as_str())]);
    let mut expected = contract.clone();
    expected.origin = Origin::Fields;
    expected.rules.iter_mut().for_each(|rule| rule.is_foreign = false);
    assert!(again.contracts == [expected], "{} differs:\n{}{text}", contract.place, rendered(&again));
    text
}

fn outcome(files: &[(&str, &str)]) -> String {
    let loaded = load_first(files);
    let mistakes = loaded.mistakes.iter().map(|one| format!("{} {}: {}\n", one.level.name(), one.place, one.message));
    mistakes.chain(loaded.contracts.iter().map(as_native)).collect::<Vec<_>>().join("").replace("\n\n", "\n")
}

#[test]
fn odcs_and_data_contracts_are_read() {
    assert_cases("read/odcs.txt", outcome);
}

#[test]
fn tables_in_sql_are_read() {
    assert_cases("read/ddl.txt", outcome);
}

#[test]
fn dbt_soda_and_great_expectations_are_read() {
    assert_cases("read/checks.txt", outcome);
}

#[test]
fn every_native_key_is_written_back() {
    for text in [include_str!("every_key.yaml"), include_str!("../write/awkward.yaml")] {
        as_native(&super::contract("a.yaml", text));
    }
}

/// Whether the file's own project holds it to be invalid.
fn is_invalid(path: &Path) -> bool {
    let name = path.to_string_lossy();
    ["negative-tests/", "lint/invalid", "lint/odcs_with_extra_top_level.yaml"].iter().any(|part| name.contains(part))
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn public_contracts_load_unless_they_are_invalid() {
    let mut faults = Vec::new();
    for folder in ["odcs", "datacontract", "dbt"] {
        let paths = [".yaml", ".yml", "datacontract.json"].map(|ending| files_under(&corpus(folder), ending)).concat();
        let (mut valid, mut refused, mut contracts, mut skipped) = (0, 0, 0, 0);
        for path in paths {
            let loaded = load(std::slice::from_ref(&path), &LoadOptions::default());
            if loaded.has_errors() != is_invalid(&path) {
                faults.push(format!("{}\n{}", path.display(), rendered(&loaded)));
            }
            *(if loaded.has_errors() { &mut refused } else { &mut valid }) += 1;
            contracts += loaded.contracts.iter().inspect(|contract| drop(as_native(contract))).count();
            skipped += loaded.contracts.iter().map(|contract| contract.skipped.len()).sum::<usize>();
        }
        assert!(valid > 0);
        println!(
            "{folder}: {valid} files load ({contracts} contracts, {skipped} skipped objectives), {refused} are refused"
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn public_schemas_survive_conversion() {
    let paths = [".avsc", ".proto", "schema.json"].map(|ending| files_under(&corpus(""), ending)).concat();
    let contracts = paths.into_iter().flat_map(|path| load(&[path], &LoadOptions::default()).contracts);
    let converted = contracts.inspect(|contract| drop(as_native(contract))).count();
    println!("{converted} schemas read back the same");
    assert!(converted > 0);
}
