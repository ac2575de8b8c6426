//! A folder imports only from those before it in its crate's list. Cargo holds the crates to their order.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::harness::project;

const LAYERS: [(&str, &[&str]); 4] = [
    ("rules/src", &["model", "read", "write", "diff", "infer", "compile"]),
    ("engine/source/src", &["stray", "memory", "file", "kafka"]),
    ("engine/src", &["data", "state", "expr", "sql", "operator", "plan", "graph", "runtime", "driver", "query"]),
    (
        "server",
        &["text", "time", "config", "clients", "status", "alerts", "monitor", "output", "service", "api", "cli"],
    ),
];

/// The Rust files at or below a path, without tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        Vec::new()
    } else if path.is_dir() {
        path.read_dir().unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect()
    } else {
        path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()).into_iter().collect()
    }
}

/// The first names of the paths in a text that start at `crate`.
fn imported(text: &str) -> Vec<String> {
    let code = Regex::new(r"//.*").unwrap().replace_all(text, "");
    let paths = Regex::new(r"crate::(\{[^;]*|\w+)").unwrap();
    let first_names = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let names = |path: &str| first_names.captures_iter(path).map(|name| name[1].to_owned()).collect::<Vec<_>>();
    paths.captures_iter(&code).flat_map(|path| names(&path[1])).collect()
}

/// Each name that a crate's root passes on, with the folder that it is from.
fn passed_on(root: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let uses = Regex::new(r"use (\w+)::([^;]*);").unwrap();
    let names = Regex::new(r"(\w+)\s*(?:[,}]|$)").unwrap();
    let mut all = Vec::new();
    for found in uses.captures_iter(&text) {
        all.extend(names.captures_iter(&found[2]).map(|name| (name[1].to_owned(), found[1].to_owned())));
    }
    all
}

#[test]
fn no_folder_imports_from_a_later_one() {
    let mut faults = Vec::new();
    for (root, layers) in LAYERS {
        let root = project(root);
        let passed_on = passed_on(&root);
        for file in sources(&root) {
            let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
            let top = top.trim_end_matches(".rs");
            if ["lib", "main"].contains(&top) {
                continue;
            }
            let place = layers.iter().position(|layer| *layer == top).unwrap_or_else(|| panic!("{top} has no layer"));
            for name in imported(&std::fs::read_to_string(&file).unwrap()) {
                let from = passed_on.iter().find(|(passed, _)| *passed == name).map_or(&name, |(_, from)| from);
                if layers[place + 1..].contains(&from.as_str()) {
                    faults.push(format!("{} imports {name} from {from}", file.display()));
                }
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
