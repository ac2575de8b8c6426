//! Suites of Great Expectations, as its versions 0.x and 1.x save them, and dbt's port of them.

mod aggregate;
mod arguments;
mod column;
mod condition;
mod rows;

use self::arguments::{Expectation, Tool};
use super::expect::one_or_many;
use super::table::{Check, Keys, Skip, TableDefinition, severity, skip};
use super::{File, Loader, YamlNode, native};
use crate::Contract;

/// These say how a result is reported, or where the expectation came from.
const DESCRIPTIVE: &[&str] = &[
    "type",
    "expectation_type",
    "id",
    "ge_cloud_id",
    "meta",
    "notes",
    "rendered_content",
    "expectation_context",
    "success_on_last_run",
    "result_format",
    "catch_exceptions",
    "include_config",
    "batch_id",
    "output_strftime_format",
];

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    root.get("expectations").is_some_and(YamlNode::is_list)
        || root.items().first().is_some_and(|first| kind_of(first).is_some())
}

fn kind_of(node: &YamlNode) -> Option<&str> {
    node.text_of("type").or(node.text_of("expectation_type")).filter(|_| node.has("kwargs"))
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let stated = root.get("name").or(root.get("expectation_suite_name"));
    let name = loader.text(stated).unwrap_or_else(|| file.stem());
    let mut table = TableDefinition::in_file(&name, file, &stated.unwrap_or(root).place, loader);
    let outcome = embedded(&mut table, &Check::default(), root, None);
    table.settle("expectations", &root.place, outcome);
    vec![native::finish_table(table, root.get("meta").and_then(|meta| meta.get("stipule")), loader)]
}

/// A suite, a list of expectations or a single one, where `outer` is the rule of another format that holds it.
pub(super) fn embedded(
    table: &mut TableDefinition,
    outer: &Check,
    node: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    let mut all: Vec<_> = one_or_many(Some(node.get("expectations").unwrap_or(node))).iter().collect();
    all.sort_by_key(|node| !kind_of(node).is_some_and(states_type));
    for node in all {
        let Some(kind) = kind_of(node) else {
            table.skip("expectation", "it has no `type` and `kwargs`", &node.place);
            continue;
        };
        let own = Keys::of(node);
        let keys = own.within("kwargs").or(&own);
        keys.descriptive(DESCRIPTIVE);
        let column = keys.text("column").or(column);
        let mut check = outer.inner(column, short_name(kind), None, &node.place);
        check.severity = keys.take("severity", |word| severity(word.text())).or(check.severity);
        check.description = keys.text("description").map(String::from).or(check.description);
        table.enforce([check], &keys, |table, mut check| {
            if node.get("kwargs").is_some_and(|kwargs| kwargs.entries().any(|(.., value)| value.has("$PARAMETER"))) {
                return skip("it takes a parameter, which is given only when the suite is run");
            }
            condition::narrow(table, &mut check, &keys)?;
            add(Expectation { table, check, keys: &keys, tool: Tool::GreatExpectations }, kind, column)
        });
    }
    Ok(())
}

/// Adds a test of dbt_expectations.
pub(super) fn add_of_dbt(
    table: &mut TableDefinition,
    mut check: Check,
    kind: &str,
    keys: &Keys,
    column: Option<&str>,
) -> Result<(), Skip> {
    table.filter(&mut check, keys.text("row_condition"))?;
    add(Expectation { table, check, keys, tool: Tool::Dbt }, kind, column)
}

fn add(mut expectation: Expectation<'_>, kind: &str, column: Option<&str>) -> Result<(), Skip> {
    let name = short_name(kind).to_lowercase();
    let is_of_rows = !kind.starts_with("expect_column_") || name.starts_with("pair");
    match column {
        Some(column) if !is_of_rows || name == "row_values_to_have_recent_data" => {
            match aggregate::add(&mut expectation, &name, column) {
                Some(outcome) => outcome,
                None => column::add(&mut expectation, &name, column),
            }
        }
        _ => rows::add(&mut expectation, &name),
    }
}

/// A stated type must be read before any expectation reads its column.
pub(super) fn states_type(kind: &str) -> bool {
    kind.contains("_type") || kind.ends_with("strftime_format")
}

pub(super) fn short_name(kind: &str) -> &str {
    let kind = kind.trim_start_matches("expect_");
    ["column_values_to_", "column_", "table_"].iter().find_map(|start| kind.strip_prefix(start)).unwrap_or(kind)
}
