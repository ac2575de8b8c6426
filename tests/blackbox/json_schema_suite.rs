//! Every required case of the JSON Schema Test Suite, through `stipule check`.
//!
//! Each instance is judged as the field `value` of a message. One that is an object is also judged as a message.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Folder, said};

const DRAFTS: [(&str, &str); 5] = [
    ("draft4", "http://json-schema.org/draft-04/schema#"),
    ("draft6", "http://json-schema.org/draft-06/schema#"),
    ("draft7", "http://json-schema.org/draft-07/schema#"),
    ("draft2019-09", "https://json-schema.org/draft/2019-09/schema"),
    ("draft2020-12", "https://json-schema.org/draft/2020-12/schema"),
];

/// A contract, and for each of its messages the name of the case and the right verdict.
struct Trial {
    name: String,
    cases: Vec<(String, bool)>,
}

fn sorted_entries(folder: &Path) -> BTreeSet<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The suite's remote schemas are found under the contracts' folder, at the paths of their URLs.
fn copy_remotes(from: &Path, to: &str, folder: &Folder) {
    for path in sorted_entries(from) {
        let name = format!("{to}{}", path.file_name().unwrap().to_str().unwrap());
        if path.is_dir() {
            copy_remotes(&path, &format!("{name}/"), folder)
        } else {
            folder.write(&name, std::fs::read(path).unwrap())
        }
    }
}

/// Writes the contracts and messages for one group of cases.
fn write_group(folder: &Folder, index: usize, file: &str, group: &Value, draft: &str) -> Vec<Trial> {
    let mut schema = group["schema"].clone();
    if let Value::Object(keywords) = &mut schema {
        keywords.entry("$schema").or_insert(draft.into());
    }
    folder.write(&format!("inner{index}.json"), schema.to_string());
    let inner = json!({"$ref": format!("inner{index}.json")});
    let wrapped = json!({"$schema": draft, "type": "object", "required": ["value"], "properties": {"value": inner}});
    let tests = group["tests"].as_array().unwrap();
    // A schema that no object can keep is refused as a contract, so one that has no valid object is only wrapped.
    let takes_objects =
        schema.is_object() && tests.iter().any(|test| test["data"].is_object() && test["valid"] == true);
    let ways = [Some(("field", wrapped)), takes_objects.then_some(("message", schema))];
    let trial = |(way, mut contract): (&str, Value)| {
        let name = format!("{way}{index}");
        let tests = tests.iter().filter(|test| way == "field" || test["data"].is_object());
        let message = |test: &Value| if way == "field" { json!({"value": test["data"]}) } else { test["data"].clone() };
        contract["title"] = name.as_str().into();
        folder.write(&format!("{name}.json"), contract.to_string());
        folder.write(
            &format!("{name}.jsonl"),
            tests.clone().map(|test| format!("{}\n", message(test))).collect::<String>(),
        );
        let about = |of: &Value| of["description"].as_str().unwrap().to_owned();
        Trial {
            name,
            cases: tests
                .map(|test| (format!("{file}: {}: {}", about(group), about(test)), test["valid"] == true))
                .collect(),
        }
    };
    ways.into_iter().flatten().map(trial).collect()
}

/// The cases that get the wrong verdict.
fn misses(folder: &Folder, trials: &[Trial]) -> BTreeSet<String> {
    let arguments =
        trials.iter().flat_map(|Trial { name, .. }| [format!("{name}.json"), format!("--input={name}={name}.jsonl")]);
    let output =
        folder.command(&["check", "--violations", "found.jsonl", "--threads", "1"]).args(arguments).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", said(&output));
    let found = std::fs::read_to_string(folder.path("found.jsonl")).unwrap();
    let rows = found.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let invalid: HashSet<_> =
        rows.map(|row| (row["contract"].as_str().unwrap().to_owned(), row["kafka_offset"].as_u64().unwrap())).collect();
    let cases =
        trials.iter().flat_map(|trial| (1..).zip(&trial.cases).map(|(line, case)| ((trial.name.clone(), line), case)));
    cases
        .filter(|(message, (_, valid))| invalid.contains(message) == *valid)
        .map(|(_, (case, _))| case.clone())
        .collect()
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn each_required_case_gets_the_suites_verdict() {
    let suite = PathBuf::from(std::env::var_os("STIPULE_CORPORA").unwrap()).join("json-schema-test-suite");
    let mut unexplained = Vec::new();
    let present: Vec<_> = DRAFTS.into_iter().filter(|(name, _)| suite.join("tests").join(name).is_dir()).collect();
    assert!(present.len() >= 2, "the suite's drafts are missing");
    for (name, draft) in present {
        let (folder, mut groups) = (Folder::new(), Vec::new());
        copy_remotes(&suite.join("remotes"), "", &folder);
        for path in sorted_entries(&suite.join("tests").join(name)).into_iter().filter(|path| path.is_file()) {
            let in_file: Vec<Value> = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            groups.extend(
                in_file.into_iter().map(|group| (path.file_name().unwrap().to_str().unwrap().to_owned(), group)),
            );
        }
        let trials = groups
            .iter()
            .enumerate()
            .flat_map(|(index, (file, group))| write_group(&folder, index, file, group, draft));
        let missed = misses(&folder, &trials.collect::<Vec<_>>());
        // These expect `format` to assert nothing, which is the draft's default and not stipule's.
        let (by_design, others): (Vec<_>, Vec<_>) = missed
            .into_iter()
            .partition(|case| case.starts_with("format.json") && case.ends_with("only an annotation by default"));
        let cases: usize = groups.iter().map(|(_, group)| group["tests"].as_array().unwrap().len()).sum();
        let right = cases - by_design.len() - others.len();
        println!("{name}: {right} of {cases} cases; {} differ because `format` is asserted", by_design.len());
        assert!(cases > 600);
        unexplained.extend(others.into_iter().map(|case| format!("{name}/{case}")));
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
}
