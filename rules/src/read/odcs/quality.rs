//! Quality rules, which the older Data Contract Specification writes in the same way.

use crate::FieldType;
use crate::read::expect::one_or_many;
use crate::read::table::{Check, Skip, TableDefinition, Threshold, implied_type, severity, skip};
use crate::read::{File, Loader, YamlNode, constraint, expectations, quoted, soda, yaml};

const KEYS: &[&str] = &[
    "type",
    "metric",
    "query",
    "name",
    "id",
    "description",
    "dimension",
    "severity",
    "unit",
    "rule",
    "arguments",
    "validValues",
    "engine",
    "implementation",
    "dialect",
    "method",
    "schedule",
    "scheduler",
    "tags",
    "businessImpact",
    "authoritativeDefinitions",
    "customProperties",
];
const OPERATORS: &[(&str, &str)] = &[
    ("mustBe", "="),
    ("mustNotBe", "<>"),
    ("mustBeGreaterThan", ">"),
    ("mustBeGreaterOrEqualTo", ">="),
    ("mustBeGreaterThanOrEqualTo", ">="),
    ("mustBeLessThan", "<"),
    ("mustBeLessOrEqualTo", "<="),
    ("mustBeLessThanOrEqualTo", "<="),
    ("mustBeBetween", "between"),
    ("mustNotBeBetween", "outside"),
];
const DIMENSIONS: [&str; 7] =
    ["accuracy", "completeness", "conformity", "consistency", "coverage", "timeliness", "uniqueness"];
const METRICS: [&str; 5] = ["nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount"];
const TYPES: [&str; 4] = ["library", "sql", "custom", "text"];

/// The rules under `quality` of an object, or of the property at `column`. Before ODCS 3.1 a rule may hold anything.
pub(in crate::read) fn read_all(
    table: &mut TableDefinition,
    owner: &YamlNode,
    column: Option<&str>,
    is_strict: bool,
    loader: &mut Loader,
) {
    for node in one_or_many(owner.get("quality")) {
        let keys: Vec<_> = KEYS.iter().copied().chain(OPERATORS.iter().map(|(key, _)| *key)).collect();
        if loader.known_keys(node, "a quality rule", &keys, is_strict)
            && let Some((id, outcome)) = read(table, node, column, is_strict, loader)
        {
            table.settle(&id, &node.place, outcome);
        }
    }
}

/// The id of the rule, and whether it could be added. `None` after a mistake.
fn read(
    table: &mut TableDefinition,
    node: &YamlNode,
    column: Option<&str>,
    is_strict: bool,
    loader: &mut Loader,
) -> Option<(String, Result<(), Skip>)> {
    let metric = node.text_of("metric").or(node.text_of("rule"));
    let kind = match node.get("type") {
        Some(kind) => loader.word(kind, "a type of quality rule", &TYPES.map(|kind| (kind, kind)))?,
        None if node.has("query") => "sql",
        None if metric.is_none() && !OPERATORS.iter().any(|(key, _)| node.has(key)) => "text",
        None => "library",
    };
    if is_strict {
        loader.word(node.get("dimension"), "a dimension", &DIMENSIONS.map(|dimension| (dimension, ())));
    }
    let name = node.text_of("id").or(node.text_of("name"));
    let mut check = Check::new(column, metric.filter(|_| kind == "library").unwrap_or(kind), name, &node.place);
    check.description = node.string_of("description");
    check.severity = severity(node.text_of("severity"));
    let outcome = match kind {
        "library" => {
            let given = node
                .get("rule")
                .filter(|_| !node.has("metric"))
                .or_else(|| loader.needed(node, "this rule", "metric"))?;
            if is_strict && node.has("metric") {
                loader.word(given, "a metric", &METRICS.map(|metric| (metric, ())))?;
            }
            let threshold = threshold(node, is_strict, loader)?;
            let arguments = node.get("arguments").unwrap_or(node);
            if metric == Some("invalidValues") && !arguments.has("validValues") && !arguments.has("pattern") {
                let hint = "add `arguments` with `validValues` or `pattern`";
                loader.error(&given.place, "`invalidValues` does not say what is valid", hint);
                return None;
            }
            threshold.and_then(|threshold| {
                library(table, &Check { threshold, ..check.clone() }, metric.unwrap_or_default(), arguments, column)
            })
        }
        "sql" if !is_strict && !node.has("query") => skip("it has no `query`"),
        "sql" => {
            let query = loader.needed(node, "this rule", "query")?;
            let sql = loader.text(query)?;
            let threshold = threshold(node, is_strict, loader)?;
            check.place = query.place.clone();
            threshold.and_then(|threshold| match threshold.is_stated() {
                true => table.query_value(&Check { threshold, ..check.clone() }, &sql, column),
                false => skip("it does not say what the result must be"),
            })
        }
        "custom" => {
            let engine = loader.needed(node, "this rule", "engine");
            let implementation = loader.needed(node, "this rule", "implementation")?;
            custom(table, &check, &loader.text(engine)?, implementation, column)
        }
        _ => skip("it is written for people to read"),
    };
    Some((check.id, outcome))
}

/// None after a mistake.
fn threshold(node: &YamlNode, is_strict: bool, loader: &mut Loader) -> Option<Result<Threshold, Skip>> {
    let given: Vec<_> = OPERATORS.iter().filter_map(|(key, operator)| Some((*operator, node.get(key)?))).collect();
    let is_range = |operator: &str| matches!(operator, "between" | "outside");
    if given.len() != 1 && is_strict || given.len() > 1 && given.iter().any(|(operator, _)| is_range(operator)) {
        let message = if given.is_empty() { "this rule has no operator" } else { "this rule has several operators" };
        loader.error(&node.place, message, "give it exactly one, such as `mustBe: 0` or `mustBeBetween: [1, 9]`");
        return None;
    }
    let mut threshold = Threshold::default();
    let outcome = match given[..] {
        [(operator, ends)] if is_range(operator) && ends.items().len() != 2 => {
            loader.error(&ends.place, "a range takes two numbers", "write it as in `[1, 9]`");
            return None;
        }
        [("between", ends)] => Threshold::between(ends),
        [("outside", ends)] => Threshold::between(ends).map(Threshold::negated),
        _ => given.iter().try_for_each(|(operator, number)| threshold.and_node(operator, number)).map(|()| threshold),
    };
    Some(outcome.map(|mut threshold| {
        threshold.percent |=
            node.text_of("unit").is_some_and(|unit| unit == "%" || unit.to_lowercase().starts_with("percent"));
        threshold
    }))
}

fn library(
    table: &mut TableDefinition,
    check: &Check,
    metric: &str,
    arguments: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    match (metric, column) {
        ("rowCount", _) => table.row_count(check),
        ("duplicateValues" | "duplicateCount", _) => {
            let listed = arguments.items_of("properties").iter().filter_map(YamlNode::text);
            let columns: Vec<_> =
                listed.chain(column.filter(|_| !arguments.has("properties"))).map(String::from).collect();
            table.duplicates(check, &columns)
        }
        ("nullValues" | "nullCheck" | "missingValues", Some(column)) => {
            table.missing(check, column, arguments.items_of("missingValues"), None)
        }
        ("invalidValues" | "validValues", Some(column)) => {
            let listed = arguments.get("validValues");
            let implied = listed.and_then(|listed| implied_type(listed.items())).unwrap_or(FieldType::String);
            let mut probe = table.probe(column, Some(implied))?;
            if let Some(listed) = listed {
                constraint::set_allowed(&mut probe, listed.items(), &listed.place)?;
            }
            if let Some(pattern) = arguments.get("pattern") {
                constraint::set_pattern(&mut probe, pattern)?;
            }
            table.values(check, column, probe, None)
        }
        (metric, None) if METRICS.contains(&metric) => skip("this metric belongs on a property"),
        (metric, _) => skip(format!("{} is not a metric of the standard's library", quoted(metric))),
    }
}

/// A rule for another engine, given as a map or as the text of one.
pub(in crate::read) fn custom(
    table: &mut TableDefinition,
    check: &Check,
    engine: &str,
    implementation: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    let read = match engine.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "soda" | "sodacl" => soda::embedded,
        "greatexpectations" | "gx" => expectations::embedded,
        _ => return skip(format!("it is written for {}", quoted(engine))),
    };
    let Some(text) = implementation.text() else { return read(table, check, implementation, column) };
    let file = File::within(&implementation.place, text);
    let mut mistakes = Vec::new();
    let documents = yaml::parse(&file, &mut mistakes)?;
    match (&documents[..], mistakes.pop()) {
        ([document], None) => read(table, check, document, column),
        (_, Some(mistake)) => Err(mistake.into()),
        _ => skip("its implementation is not one YAML document"),
    }
}
