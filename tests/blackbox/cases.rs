//! Runs each file of `tests/cases`. A new test of a command is a new file there.
//!
//! A case is a list of sections, each opened by a line `--- NAME`:
//!
//! - `FILE.ext`: a file, written to an empty folder.
//! - `messages`: lines `RULES | MESSAGE`, which become `messages.jsonl` and are checked against `contract.*`. `RULES` is
//!   `ok`, or every rule that the message breaks.
//! - `run`: a command line without the program, and then what it must show, one on each line: `exit N`, `says TEXT`,
//!   `never TEXT`, `absent FILE`, `slo ID STATUS`, or `rows JSON` (lists of values, in any order).

use std::path::Path;
use std::process::Output;

use serde_json::Value;

use crate::harness::{Folder, project, said};

fn sections(text: &str) -> Vec<(&str, String)> {
    let mut sections: Vec<(&str, String)> = Vec::new();
    for line in text.split_inclusive('\n') {
        match (line.strip_prefix("--- "), sections.last_mut()) {
            (Some(title), _) => sections.push((title.trim_end(), String::new())),
            (None, Some((_, body))) => body.push_str(line),
            (None, None) => {}
        }
    }
    sections
}

fn check_messages(folder: &Folder, body: &str, faults: &mut Vec<String>) {
    let lines: Vec<_> = body.split('\n').filter_map(|line| line.split_once(" | ")).collect();
    folder.write("messages.jsonl", lines.iter().flat_map(|(_, message)| [message, "\n"]).collect::<String>());
    let names = folder.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let contract = names.filter(|name| name.starts_with("contract.")).min().unwrap();
    let output = folder.run(&["check", &contract, "--input", "messages.jsonl", "--violations", "found.jsonl"]);
    if !matches!(output.status.code(), Some(0 | 1)) {
        return faults.push(format!("check ended with {}: {}", output.status, said(&output)));
    }
    let found = std::fs::read_to_string(folder.path("found.jsonl")).unwrap();
    let found: Vec<Value> = found.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (number, (rules, message)) in (1..).zip(&lines) {
        let mut expected: Vec<_> = rules.split_whitespace().filter(|rule| *rule != "ok").collect();
        let mut broken: Vec<_> =
            found.iter().filter(|row| row["kafka_offset"] == number).map(|row| row["rule"].as_str().unwrap()).collect();
        expected.sort_unstable();
        broken.sort_unstable();
        if expected != broken {
            faults.push(format!("{message}: expected {expected:?}, got {broken:?}"));
        }
    }
}

/// Rows in a form in which their order does not count, and 3 equals 3.00.
fn bag(rows: impl Iterator<Item = Vec<Value>>) -> Vec<Vec<String>> {
    let text = |value: &Value| match value.to_string() {
        digits if value.is_number() && digits.contains('.') && !digits.contains('e') => {
            digits.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        other => other,
    };
    let mut rows: Vec<Vec<_>> = rows.map(|row| row.iter().map(text).collect()).collect();
    rows.sort();
    rows
}

fn holds(expectation: &str, output: &Output, folder: &Folder) -> Option<bool> {
    let (word, expected) = expectation.split_once(' ').unwrap();
    let json = || serde_json::from_slice::<Value>(&output.stdout).ok();
    Some(match word {
        "exit" => output.status.code() == expected.parse().ok(),
        "says" | "never" => said(output).to_lowercase().contains(&expected.to_lowercase()) == (word == "says"),
        "absent" => !folder.path(expected).exists(),
        "slo" => {
            let (id, status) = expected.rsplit_once(' ').unwrap();
            json()?["contracts"][0]["slos"].as_array()?.iter().any(|slo| slo["slo"] == id && slo["status"] == status)
        }
        "rows" => {
            let answer = json()?;
            let rows =
                answer["rows"].as_array()?.iter().map(|row| row.as_object().unwrap().values().cloned().collect());
            output.status.success()
                && bag(rows) == bag(serde_json::from_str::<Vec<Vec<Value>>>(expected).unwrap().into_iter())
        }
        _ => panic!("unknown expectation: {expectation}"),
    })
}

/// The words of a command line, in which either kind of quotes holds spaces together.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in line.chars() {
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            (' ', None) => words.push(String::new()),
            _ => words.last_mut().unwrap().push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn check_run(folder: &Folder, body: &str, faults: &mut Vec<String>) {
    let mut lines = body.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let command = lines.next().unwrap();
    let output = folder.run(&words(command).iter().map(String::as_str).collect::<Vec<_>>());
    for expectation in lines.filter(|expectation| holds(expectation, &output, folder) != Some(true)) {
        faults.push(format!(
            "{command}: expected `{expectation}`; {}:\n{}",
            output.status,
            said(&output).chars().take(1_500).collect::<String>()
        ));
    }
}

fn faults(case: &Path) -> Vec<String> {
    let (text, folder, mut faults) = (std::fs::read_to_string(case).unwrap(), Folder::new(), Vec::new());
    let sections = sections(&text);
    assert!(
        sections.iter().any(|(title, _)| matches!(*title, "messages" | "run")),
        "{} checks nothing",
        case.display()
    );
    for (title, body) in sections {
        match title {
            "messages" => check_messages(&folder, &body, &mut faults),
            "run" => check_run(&folder, &body, &mut faults),
            file => folder.write(file, body),
        }
    }
    faults.into_iter().map(|fault| format!("{}: {fault}", case.display())).collect()
}

/// `STIPULE_CASE` picks the cases whose path holds it.
#[test]
fn every_case_holds() {
    let entries =
        |folder: std::path::PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let picked = std::env::var("STIPULE_CASE").unwrap_or_default();
    let is_picked = |path: &std::path::PathBuf| {
        path.extension().is_some_and(|kind| kind == "case") && path.to_string_lossy().contains(&picked)
    };
    let cases: Vec<_> = entries(project("tests/cases")).flat_map(entries).filter(is_picked).collect();
    assert!(!cases.is_empty());
    let faults: Vec<_> = cases.iter().flat_map(|case| faults(case)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
