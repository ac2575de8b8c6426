//! Soda's contracts. A check is `{type: KIND, ...}` in version 3, and `{KIND: {...}}` in version 4.

use super::check::{self, CheckKeys};
use crate::read::expect::{parse_flag, texts};
use crate::read::table::{Check, Skip, TableDefinition, Threshold, severity, skip};
use crate::read::{Loader, YamlNode};
use crate::{Contract, FieldType, UnknownFields};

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
];
const CHECK_KEYS: &[&str] = &[
    "type",
    "threshold",
    "column",
    "columns",
    "function",
    "expression",
    "query",
    "metric",
    "unit",
    "allow_extra_columns",
    "allow_other_column_order",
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

pub(super) fn read(root: &YamlNode, loader: &mut Loader) -> Option<Contract> {
    loader.known_keys(root, "the contract", KEYS, false);
    let dataset = loader.needed(root, "the contract", "dataset")?;
    let mut table = TableDefinition::open(loader.text(dataset)?.rsplit('/').next().unwrap_or_default(), &dataset.place);
    table.contract.owner = root.string_of("owner");
    table.contract.description = root.string_of("description");
    let mut columns = Vec::new();
    for node in loader.list(root.get("columns")) {
        let Some(name) = loader.needed_text(node, "this column", "name") else { continue };
        let field = table.add_column(&name, data_type(node).as_deref(), &node.place);
        field.description = node.string_of("description");
        if field.kind == FieldType::String {
            field.max_length = loader.count(node.get("character_maximum_length")).or(field.max_length);
        }
        columns.push((name, node));
    }
    let filter = root.text_of("filter").or(root.text_of("filter_sql")).map(|filter| table.expression(filter, None));
    let outer = match filter.transpose() {
        Ok(filter) => Check { filter, ..Check::default() },
        Err(Skip(reason)) => {
            table.skip("checks", format!("the filter of all checks cannot be applied: {reason}"), &root.place);
            return Some(table.finish(None, loader));
        }
    };
    for (name, column) in columns {
        let outcome = CheckKeys::of([column]).only(|key| COLUMN_KEYS.contains(&key));
        if outcome.is_ok() {
            for node in loader.list(column.get("checks")) {
                add(&mut table, node, Some(column), Some(&name), &outer);
            }
        }
        table.settle(&format!("{name}.checks"), &column.place, outcome);
    }
    for node in loader.list(root.get("checks")) {
        add(&mut table, node, None, None, &outer);
    }
    Some(table.finish(None, loader))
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
    let (kind, body) = node.kind_and_body("type", "check");
    let settings = CheckKeys::of([body].into_iter().chain(declared));
    let column = column.or(body.text_of("column"));
    let mut check = outer.inner(column, kind, body.text_of("name"), &node.place);
    let threshold = body.get("threshold").unwrap_or(body);
    check.severity = severity(threshold.text_of("level")).or(check.severity);
    let outcome = CheckKeys::of([body])
        .only(|key| CHECK_KEYS.contains(&key) || key.starts_with("must_"))
        .and_then(|()| table.filter(&mut check, settings.text("filter")))
        .and_then(|()| read_threshold(threshold))
        .and_then(|read| {
            check.threshold = read;
            check.threshold.percent |= threshold.text_of("metric") == Some("percent");
            enforce(table, &mut check, kind, column, &settings)
        });
    table.settle_check(&check, outcome);
    if let Some(additional) = threshold.get("additional") {
        let mut second = Check { severity: severity(additional.text_of("level").or(Some("fail"))), ..check.clone() };
        let outcome = read_threshold(additional).and_then(|read| {
            second.threshold = read;
            second.threshold.percent = check.threshold.percent;
            enforce(table, &mut second, kind, column, &settings)
        });
        table.settle(&second.id, &additional.place, outcome);
    }
}

fn enforce(
    table: &mut TableDefinition,
    check: &mut Check,
    kind: &str,
    column: Option<&str>,
    settings: &CheckKeys<'_>,
) -> Result<(), Skip> {
    let listed = settings.get("columns");
    let columns = if listed.is_some() { texts(listed) } else { Vec::from_iter(column.map(String::from)) };
    let expression = settings.text("expression");
    let query = settings.text("query");
    match kind {
        "schema" if settings.text("allow_extra_columns").and_then(parse_flag) == Some(true) => Ok(()),
        "schema" => {
            table.contract.unknown_fields = UnknownFields::Forbid;
            Ok(())
        }
        "row_count" | "rows_exist" => {
            if !check.threshold.is_stated() {
                check.threshold.and(">", "0")?;
            }
            table.row_count(check)
        }
        "freshness" => {
            let unit = settings.get("threshold").and_then(|threshold| threshold.text_of("unit"));
            check::freshness(table, check, column, unit.unwrap_or("hour"))
        }
        "failed_rows" | "failed_rows_expression" | "failed_rows_query" => {
            check::failed_rows(table, check, expression, query)
        }
        "metric" | "metric_expression" | "metric_query" => check::own_metric(table, check, expression, query),
        "aggregate" => check::metric(table, check, settings.text("function").unwrap_or(kind), &columns, settings),
        _ => match kind.strip_prefix("freshness_in_") {
            Some(unit) => check::freshness(table, check, column, unit),
            None => check::metric(table, check, kind, &columns, settings),
        },
    }
}

fn read_threshold(node: &YamlNode) -> Result<Threshold, Skip> {
    match (node.get("must_be_between"), node.get("must_be_not_between")) {
        (Some(ends), _) if ends.is_list() => Threshold::between(ends),
        (_, Some(ends)) if ends.is_list() => Threshold::between(ends).map(Threshold::negated),
        (Some(ends), _) => comparisons(ends),
        (_, Some(ends)) => comparisons(ends).map(Threshold::either),
        _ => comparisons(node),
    }
}

fn comparisons(node: &YamlNode) -> Result<Threshold, Skip> {
    let mut threshold = Threshold::default();
    for (key, _, number) in node.entries() {
        match COMPARISONS.iter().find(|(name, _)| *name == key || key.strip_prefix("must_be_") == Some(name)) {
            Some((_, operator)) => threshold.and_node(operator, number)?,
            None if key.starts_with("must_") => return skip(format!("`{key}` is not a comparison")),
            None => {}
        }
    }
    Ok(threshold)
}
