//! Agreement with the verdicts of Apicurio Registry, buf and datacontract-cli on their own test files.

use std::path::Path;

use serde_json::{Value, json};
use stipule_rules::{Change, ChangeClass, Compatibility, Contract, Level, LoadOptions, compare, load};

use super::{TODAY, side};
use crate::expected::{corpus, files_under};
use crate::read::{options_for, rendered};

fn changes(old: &[Contract], new: &[Contract], compatibility: Compatibility) -> Vec<Change> {
    compare(old, new, Some(compatibility), TODAY).into_iter().flat_map(|comparison| comparison.changes).collect()
}

fn breaks(change: &Change) -> bool {
    change.class == ChangeClass::Breaking
}

/// Holds each direction of each case against Apicurio's verdict, and gives those in which the format's rules differ.
fn apicurio(folder: &str, side_of: impl Fn(&Value, &str) -> Vec<Contract>) -> Vec<String> {
    let text = std::fs::read_to_string(corpus("compatibility").join(folder).join("compatibility-test-data.json"));
    let cases: Value = serde_json::from_str(&text.unwrap()).unwrap();
    let (mut verdicts, mut stricter, mut differences) = (0, 0, Vec::new());
    for case in cases["tests"].as_array().unwrap() {
        let (old, new) = (side_of(&case["original"], "old"), side_of(&case["updated"], "new"));
        let verdict = &case["compatibility"];
        for (compatibility, safe) in
            [(Compatibility::Backward, verdict != "none"), (Compatibility::Forward, verdict == "both")]
        {
            let changes = changes(&old, &new, compatibility);
            let of_format = |change: &Change| change.message.contains(" compatible in ");
            let is_noted = compatibility == Compatibility::Backward
                && changes.iter().any(|one| one.message.contains("a registry will"));
            let format_allows = !is_noted && !changes.iter().any(|change| breaks(change) && of_format(change));
            verdicts += 1;
            stricter += usize::from(safe && format_allows && changes.iter().any(breaks));
            if format_allows != safe {
                let called = if safe {
                    "unsafe"
                } else if changes.iter().any(breaks) {
                    "unsafe by the contract"
                } else {
                    "safe"
                };
                differences.push(format!("{} ({compatibility:?}): {called}", case["id"].as_str().unwrap().trim()));
            }
        }
    }
    println!(
        "{folder}: {} of {verdicts} verdicts agree; {stricter} more break the contract",
        verdicts - differences.len()
    );
    differences
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn avro_verdicts_are_apicurios() {
    let differences =
        apicurio("apicurio-avro", |schema, name| side(&[(&format!("{name}.avsc"), &schema.to_string())], name));
    assert_eq!(differences, [""; 0]);
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn json_schema_verdicts_are_apicurios_unless_explained() {
    let differences = apicurio("apicurio-json-schema", |schema, name| {
        let wrapper =
            json!({"title": "a", "type": "object", "properties": {"value": {"$ref": "value.json"}}}).to_string();
        side(&[(&format!("{name}.json"), &wrapper), ("value.json", &schema.to_string())], name)
    });
    let explained = include_str!("apicurio.txt").lines().filter_map(|line| line.strip_prefix("- "));
    assert_eq!(differences.join("\n"), explained.collect::<Vec<_>>().join("\n"));
}

/// One contract that imports each file of a buf module.
fn module(folder: &Path) -> Vec<Contract> {
    let read = |path: &Path| {
        (path.file_name().unwrap().to_string_lossy().into_owned(), std::fs::read_to_string(path).unwrap())
    };
    let mut files: Vec<_> = files_under(folder, ".proto").iter().map(|path| read(path)).collect();
    let imports: String = files.iter().map(|(name, _)| format!("import \"{name}\";\n")).collect();
    files.push(("all.proto".into(), format!("syntax = \"proto3\";\n{imports}message All {{ int32 a = 1; }}")));
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let loaded = load(&["all.proto".into()], &options_for(&files));
    assert!(!loaded.has_errors(), "{}", rendered(&loaded));
    loaded.contracts
}

/// The full names of the definitions that span a line, innermost last.
fn definitions_at(folder: &Path, file: &str, line: i32) -> Vec<String> {
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).ok();
    let pool = stipule_protobuf::compile(file, &read(file).unwrap(), &mut |_, import| read(import)).unwrap().pool;
    let info = pool.get_file_by_name(file).unwrap().file_descriptor_proto().source_code_info.clone().unwrap();
    let spans = |path: &[i32]| {
        let mut spans = info.location.iter().filter(|location| location.path == path).map(|location| &location.span);
        spans.any(|span| (span[0]..=if span.len() == 4 { span[2] } else { span[0] }).contains(&(line - 1)))
    };
    let mut all = Vec::new();
    for message in pool.all_messages() {
        all.push((message.parent_file(), message.path().to_vec(), message.full_name().to_owned()));
        all.extend(message.fields().map(|one| (one.parent_file(), one.path().to_vec(), one.full_name().to_owned())));
    }
    all.extend(pool.all_enums().map(|one| (one.parent_file(), one.path().to_vec(), one.full_name().to_owned())));
    all.extend(pool.all_extensions().map(|one| (one.parent_file(), one.path().to_vec(), one.full_name().to_owned())));
    all.retain(|(parent, path, _)| parent.name() == file && spans(path));
    all.sort_by_key(|(_, path, _)| path.len());
    all.into_iter().map(|(.., name)| name).collect()
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn each_finding_of_buf_is_breaking() {
    let root = corpus("compatibility/buf-protobuf");
    let expected = std::fs::read_to_string(root.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<_>> = expected.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let (mut found, mut missed) = (0, Vec::new());
    for findings in rows.chunk_by(|a, b| a[0] == b[0]) {
        let folders = ["previous", "current"].map(|side| root.join(side).join(findings[0][0]));
        let [old, new] = folders.each_ref().map(|folder| module(folder));
        let changes = changes(&old, &new, Compatibility::Full);
        for finding in findings {
            let at = definitions_at(&folders[1], finding[1], finding[2].parse().unwrap()).pop().unwrap_or_default();
            // What was deleted is reported at whatever held it, and an entry of a map at the map.
            let is_about = |change: &Change| match change.subject.strip_prefix(&at) {
                Some(rest) => rest.is_empty() || finding[3].ends_with("_NO_DELETE"),
                None => false,
            };
            if changes.iter().any(|change| breaks(change) && is_about(change)) {
                found += 1;
            } else {
                missed.push(format!("{} {at}", finding.join(" ")));
            }
        }
    }
    println!("buf: {found} of {} findings", rows.len());
    let explained = include_str!("buf.txt").lines().filter_map(|line| line.strip_prefix("- "));
    assert_eq!(missed.join("\n"), explained.collect::<Vec<_>>().join("\n"));
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn the_pairs_of_datacontract_cli_break_where_listed() {
    crate::expected::assert_cases("diff/datacontract.txt", |files| {
        let [old, new] = [files[0].0, files[0].1.trim()]
            .map(|name| load(&[corpus("datacontract").join(name)], &LoadOptions::default()));
        if let Some(error) = old.mistakes.iter().chain(&new.mistakes).find(|mistake| mistake.level == Level::Error) {
            return format!("refused: {}", error.message);
        }
        let line = |change: &Change| format!("{} {}: {}\n", change.class.name(), change.subject, change.message);
        changes(&old.contracts, &new.contracts, Compatibility::Backward).iter().map(line).collect()
    });
}
