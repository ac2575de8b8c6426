//! The contracts and queries of the manual work, its links lead somewhere, and its limits are those of the code.

use serde_json::Value;

use crate::harness::{Folder, project, said};

fn page(name: &str) -> String {
    std::fs::read_to_string(project(name)).unwrap()
}

fn pages() -> Vec<String> {
    let names =
        project("docs").read_dir().unwrap().map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    names
        .filter(|name| name.ends_with(".md"))
        .chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(String::from))
        .collect()
}

fn blocks(name: &str, language: &str) -> Vec<String> {
    page(name)
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// Runs `check` on one order, with a clock.
fn check(contract: &str, more: &[&str]) -> std::process::Output {
    let folder = Folder::new();
    folder.write("orders.yaml", contract);
    folder.write(
        "orders.jsonl",
        r#"{"order_id": 1, "amount": 5, "status": "paid", "created_at": "2026-03-01T10:00:00Z"}"#,
    );
    folder.run(&[&["check", "orders.yaml", "--input", "orders.jsonl", "--now", "2026-03-01T10:01:00Z"], more].concat())
}

#[test]
fn every_whole_contract_loads() {
    let contracts = pages()
        .into_iter()
        .flat_map(|name| blocks(&name, "yaml"))
        .filter(|block| block.starts_with("name:") && block.contains("\nschema:\n"));
    let contracts: Vec<_> = contracts.collect();
    assert!(contracts.len() >= 4);
    for contract in contracts {
        let folder = Folder::new();
        folder.write("contract.yaml", &contract);
        let output = folder.run(&["lint", "contract.yaml"]);
        assert!(output.status.success(), "{contract}\n{}", said(&output));
    }
}

#[test]
fn every_rule_of_the_cookbook_runs_with_bounded_state() {
    let recipes = blocks("docs/cookbook.md", "yaml");
    assert_eq!(recipes.len(), 22);
    let (levels, rules): (Vec<_>, Vec<_>) =
        recipes[1..].iter().map(String::as_str).partition(|recipe| recipe.starts_with("sla:"));
    // The recipes for volume exclude each other. The first is learned.
    let contract = format!("{}{}rules:\n{}", recipes[0], levels[0], rules.concat().replace("rules:\n", ""));
    let folder = Folder::new();
    folder.write("orders.yaml", &contract);
    let linted = said(&folder.run(&["lint", "orders.yaml"]));
    assert!(linted.ends_with("0 errors, 0 warnings\n"), "{linted}");
    let unmet =
        said(&check(&contract, &["--format", "json", "--sql", "SELECT slo FROM slos WHERE status <> 'ok' ORDER BY 1"]));
    let unmet: Vec<_> = serde_json::from_str::<Value>(&unmet).unwrap()["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["slo"].clone())
        .collect();
    assert_eq!(unmet, ["keyed_by_id", "one_contact", "sla.volume", "status.distribution", "traced"]);
}

#[test]
fn every_recipe_of_the_cookbook_is_in_a_case() {
    let files = project("tests/cases/cookbook").read_dir().unwrap();
    let cases: Vec<_> = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let recipes = blocks("docs/cookbook.md", "yaml");
    for recipe in &recipes[1..] {
        let recipe = recipe.strip_prefix("rules:\n").unwrap_or(recipe);
        assert!(cases.iter().any(|case| case.contains(&recipes[0]) && case.contains(recipe)), "{recipe}");
    }
}

#[test]
fn every_query_runs() {
    let queries = pages().into_iter().filter(|name| name != "docs/postgres.md").flat_map(|name| blocks(&name, "sql"));
    let queries: Vec<_> = queries.filter(|query| query.starts_with("SELECT")).collect();
    assert!(queries.len() >= 5);
    for query in queries {
        let output = check(&blocks("docs/cookbook.md", "yaml")[0], &["--sql", &query]);
        assert!(output.status.success(), "{query}\n{}", said(&output));
    }
}

#[test]
fn every_link_leads_to_a_file() {
    for name in pages() {
        for target in page(&name).split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap().to_owned()) {
            assert!(
                target.contains("://") || project(&name).parent().unwrap().join(&target).exists(),
                "{name} links to {target}"
            );
        }
    }
}

#[test]
fn the_page_of_limits_has_each_with_its_default() {
    let (page, limits) = (page("docs/limits.md"), serde_json::to_value(stipule_decode::Limits::default()).unwrap());
    let stated = page.lines().filter_map(|line| {
        let mut cells = line.strip_prefix("| `")?.split(" | ");
        let (name, (number, unit)) =
            (cells.next()?.trim_end_matches('`'), cells.next().map(|size| size.split_once(' ').unwrap_or((size, "")))?);
        let shift = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit)? * 10;
        Some((name.to_owned(), Value::from(number.replace(',', "").parse::<u64>().ok()? << shift)))
    });
    assert_eq!(Value::Object(stated.collect()), limits);
}
