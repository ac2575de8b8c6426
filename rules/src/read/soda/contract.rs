//! Soda's contracts. A check is `{type: KIND, ...}` in version 3, and `{KIND: {...}}` in version 4.

use super::metric::{DESCRIPTIVE, Metric};
use super::validity::{Language, MISSING_KEYS, VALIDITY_KEYS, spelling};
use crate::read::expect::texts;
use crate::read::table::{Check, Keys, Skip, TableDefinition, Threshold, severity, skip};
use crate::read::{File, Loader, YamlNode};
use crate::{Contract, FieldType, UnknownFields, parse_duration};

const KEYS: &[&str] = &[
    "dataset",
    "columns",
    "checks",
    "filter",
    "filter_sql",
    "variables",
    "owner",
    "description",
    "data_source",
    "database",
    "schema",
    "check_attributes",
    "soda_runner",
    "soda_agent",
    "checks_schedule",
];
const COLUMN_KEYS: &[&str] = &[
    "name",
    "data_type",
    "checks",
    "optional",
    "description",
    "character_maximum_length",
    "numeric_precision",
    "numeric_scale",
    "datetime_precision",
    "valid_reference_data",
];
const COMPARISONS: &[(&str, &str)] = &[
    ("must_be", "="),
    ("must_not_be", "<>"),
    ("must_be_not", "<>"),
    ("greater_than", ">"),
    ("greater_than_or_equal", ">="),
    ("greater_than_or_equal_to", ">="),
    ("less_than", "<"),
    ("less_than_or_equal", "<="),
    ("less_than_or_equal_to", "<="),
];

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Option<Contract> {
    loader.known_keys(root, "the contract", KEYS, false);
    let dataset = loader.needed(root, "the contract", "dataset")?;
    let path = loader.text(dataset)?;
    let mut steps = path.rsplit('/');
    let name = steps.next().unwrap_or_default();
    let mut table = match steps.next().or(root.text_of("schema")) {
        Some(schema) => TableDefinition::in_schema(name, schema, &dataset.place, loader),
        None => TableDefinition::in_file(name, file, &dataset.place, loader),
    };
    table.folds_names = true;
    table.contract.owner = root.string_of("owner");
    table.contract.description = root.string_of("description");
    let mut checks = Vec::new();
    for node in loader.list(root.get("columns")) {
        let Some(name) = loader.needed_text(node, "this column", "name") else { continue };
        if let Ok(field) = table.declare_column(&name, data_type(node).as_deref(), &node.place) {
            field.description = node.string_of("description");
            if field.kind == FieldType::String {
                field.max_length = loader.count(node.get("character_maximum_length")).or(field.max_length);
            }
        }
        // What a column says of missing and valid values is for its checks to take.
        let keys = Keys::spelled(node, spelling);
        keys.descriptive(&[COLUMN_KEYS, &MISSING_KEYS, &VALIDITY_KEYS].concat());
        let outcome = keys.all_taken();
        if outcome.is_ok() {
            checks.extend(loader.list(node.get("checks")).iter().map(|check| (check, Some((name.clone(), node)))));
        }
        table.settle(&format!("{name}.checks"), &node.place, outcome);
    }
    checks.extend(loader.list(root.get("checks")).iter().map(|check| (check, None)));
    // Freshness gives its column a type, before any other check reads that column as it is.
    checks.sort_by_key(|(check, _)| !Keys::of_check(check, "type", spelling).0.starts_with("freshness"));
    let mut outer = Check::default();
    match table.attempt(|table| table.filter(&mut outer, root.text_of("filter").or(root.text_of("filter_sql")))) {
        Ok(()) => {
            for (check, column) in &checks {
                let (name, declared) = column.as_ref().map(|(name, declared)| (name.as_str(), *declared)).unzip();
                add(&mut table, check, declared, name, &outer);
            }
        }
        Err(Skip(reason)) => {
            table.skip("checks", format!("the filter of all checks cannot be applied: {reason}"), &root.place);
        }
    }
    Some(table.finish(loader))
}

fn data_type(column: &YamlNode) -> Option<String> {
    let kind = column.text_of("data_type")?;
    Some(match (column.text_of("numeric_precision"), column.text_of("numeric_scale")) {
        (Some(precision), Some(scale)) => format!("decimal({precision},{scale})"),
        _ => kind.into(),
    })
}

/// Adds one check. `declared` is its column's own map, whose settings hold for all the column's checks.
pub(super) fn add(
    table: &mut TableDefinition,
    node: &YamlNode,
    declared: Option<&YamlNode>,
    column: Option<&str>,
    outer: &Check,
) {
    let language = if node.has("type") { Language::SodaCl } else { Language::Version4 };
    let (kind, own) = Keys::of_check(node, "type", spelling);
    own.descriptive(DESCRIPTIVE);
    let column = column.or_else(|| own.text("column"));
    let check = outer.inner(column, kind, own.text("name"), &node.place);
    let threshold = if own.has("threshold") { own.within("threshold") } else { own.clone() };
    let unit = kind.starts_with("freshness").then(|| threshold.text("unit")).flatten();
    let keys = declared.into_iter().fold(own.clone(), Keys::or_shared);
    match levels(&check, &threshold, language) {
        Ok(levels) => table.enforce(levels, &keys, |table, check| {
            enforce(Metric { table, check, keys: &keys, language }, kind, column, unit)
        }),
        Err(refusal) => table.settle_check(&check, Err(refusal)),
    }
}

/// The check with its threshold, and again with an `additional` one.
fn levels(check: &Check, threshold: &Keys, language: Language) -> Result<Vec<Check>, Skip> {
    let is_share = match language {
        Language::Version4 => threshold.word("metric", &[("percent", true), ("count", false)]) == Some(true),
        // There it is the name of a user's metric.
        Language::SodaCl => {
            threshold.descriptive(&["metric"]);
            false
        }
    };
    let level = |keys: &Keys, default| -> Result<Check, Skip> {
        let mut threshold = read_threshold(keys)?;
        threshold.percent |= is_share;
        let severity = keys.take("level", |level| severity(level.text())).or(default);
        Ok(Check { threshold, severity, ..check.clone() })
    };
    let mut levels = vec![level(threshold, check.severity)?];
    if threshold.has("additional") {
        levels.push(level(&threshold.within("additional"), severity(Some("fail")))?);
    }
    Ok(levels)
}

fn enforce(mut it: Metric<'_>, kind: &str, column: Option<&str>, unit: Option<&str>) -> Result<(), Skip> {
    let keys = it.keys;
    let columns = || keys.get("columns").map_or_else(|| Vec::from_iter(column.map(String::from)), |it| texts(Some(it)));
    match kind {
        "schema" => {
            keys.descriptive(&["allow_other_column_order"]);
            if keys.flag("allow_extra_columns") != Some(true) {
                it.table.contract.unknown_fields = UnknownFields::Forbid;
            }
            it.table.expect_columns(&it.check, &[])
        }
        "row_count" | "rows_exist" => {
            if !it.check.threshold.is_stated() {
                it.check.threshold.and(">", "0")?;
            }
            it.add("row_count", &[])
        }
        "failed_rows" | "failed_rows_expression" | "failed_rows_query" => it.failed_rows(["expression", "query"]),
        "metric" | "metric_expression" | "metric_query" => it.of_sql(["expression", "query"]),
        "aggregate" => it.add(keys.text("function").unwrap_or(kind), &columns()),
        _ if kind.starts_with("freshness") => {
            let unit = kind.strip_prefix("freshness_in_").or(unit).unwrap_or("hour");
            let Some((most, column)) = it.check.threshold.ceiling().zip(column) else {
                return skip("freshness takes a column and an upper bound");
            };
            let max = parse_duration(&format!("{most} {unit}"))?;
            it.table.filter(&mut it.check, keys.text("filter"))?;
            it.table.freshness_of_either(&it.check, column, max)
        }
        _ => it.add(kind, &columns()),
    }
}

fn read_threshold(keys: &Keys) -> Result<Threshold, Skip> {
    let listed = |key| keys.take(key, |ends| ends.is_list().then_some(ends));
    match (listed("must_be_between"), listed("must_be_not_between")) {
        (Some(ends), None) => Threshold::between(ends, [">=", "<="]),
        (None, Some(ends)) => Threshold::between(ends, [">=", "<="]).map(Threshold::negated),
        (Some(_), Some(_)) => skip("it has two ranges"),
        _ if keys.has("must_be_between") => comparisons(&keys.within("must_be_between")),
        _ if keys.has("must_be_not_between") => comparisons(&keys.within("must_be_not_between")).map(Threshold::either),
        _ => comparisons(keys),
    }
}

fn comparisons(keys: &Keys) -> Result<Threshold, Skip> {
    let mut threshold = Threshold::default();
    for (name, operator) in COMPARISONS {
        if let Some(number) = keys.get(name).or_else(|| keys.get(&format!("must_be_{name}"))) {
            threshold.and_node(operator, number)?;
        }
    }
    Ok(threshold)
}
