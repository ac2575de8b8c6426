//! The metrics that all of Soda's languages share.

use crate::read::constraint::{self, End};
use crate::read::expect::one_or_many;
use crate::read::table::{Check, Skip, TableDefinition, implied_by_bound, implied_type, skip};
use crate::read::{YamlNode, quoted};
use crate::sql::quote_text;
use crate::{Field, FieldType, parse_duration};

const VALIDITY_KEYS: [&str; 15] = [
    "valid_values",
    "invalid_values",
    "valid_regex",
    "invalid_regex",
    "valid_format",
    "invalid_format",
    "valid_length",
    "valid_min_length",
    "valid_max_length",
    "valid_min",
    "valid_max",
    "valid_reference_data",
    "valid_values_reference_data",
    "missing_values",
    "missing_regex",
];

/// The keys that any check may have. Most say only how Soda reports it.
const ANYWHERE: [&str; 10] = [
    "name",
    "filter",
    "attributes",
    "qualifier",
    "identity",
    "missing_format",
    "store_failed_rows",
    "collect_failed_rows",
    "failed_rows_query",
    "rows_tested_query",
];

/// The keys of a check, which are spelled `valid regex`, `valid_regex` or `valid_regex_sql`.
pub(super) struct CheckKeys<'n>(Vec<(String, &'n YamlNode)>);

impl<'n> CheckKeys<'n> {
    /// The keys of each map, those of the first before all others.
    pub fn of(maps: impl IntoIterator<Item = &'n YamlNode>) -> Self {
        let entries = maps.into_iter().flat_map(YamlNode::entries).filter(|(.., value)| !value.is_null());
        Self(entries.map(|(key, _, value)| (key.replace(' ', "_").trim_end_matches("_sql").into(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&'n YamlNode> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| *value)
    }

    pub fn text(&self, key: &str) -> Option<&'n str> {
        self.get(key)?.text()
    }

    /// Refuses a key that might change what the check means.
    pub fn only(&self, is_known: impl Fn(&str) -> bool) -> Result<(), Skip> {
        let is_known = |key: &str| is_known(key) || ANYWHERE.contains(&key) || VALIDITY_KEYS.contains(&key);
        if VALIDITY_KEYS.iter().filter_map(|key| self.get(key)).any(|value| value.mentions("${")) {
            return skip("its values are variables, which stipule does not have");
        }
        match self.0.iter().find(|(key, _)| !is_known(key) && !key.starts_with("samples_")) {
            Some((key, _)) => skip(format!("its key {} is not understood", quoted(key))),
            None => Ok(()),
        }
    }
}

/// Holds one metric of some columns to the check's threshold.
pub(super) fn metric(
    table: &mut TableDefinition,
    check: &Check,
    name: &str,
    columns: &[String],
    settings: &CheckKeys<'_>,
) -> Result<(), Skip> {
    let mut check = check.clone();
    check.threshold.percent |= name.ends_with("_percent");
    let kind = name
        .trim_start_matches("no_")
        .trim_end_matches("_percent")
        .trim_end_matches("_count")
        .trim_end_matches("_values");
    match (kind, columns) {
        ("row", _) => table.row_count(&check),
        ("duplicate", _) => table.duplicates(&check, columns),
        ("missing", [column]) => {
            let refused = text_test(table, column, settings, "missing")?.map(|test| format!("NOT {test}"));
            table.missing(&check, column, one_or_many(settings.get("missing_values")), refused)
        }
        ("invalid", [column]) => invalid(table, &check, column, settings),
        ("percentile", [column, share]) if share.parse::<f64>().is_ok_and(|share| (0.0..=1.0).contains(&share)) => {
            let column = table.number(column)?;
            table.measure(&check, &format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {column})"))
        }
        (
            "avg" | "sum" | "min" | "max" | "stddev" | "stddev_pop" | "stddev_samp" | "variance" | "var_pop"
            | "var_samp",
            [column],
        ) => {
            let column = table.number(column)?;
            table.measure(&check, &format!("{}({column})", if kind == "variance" { "var_samp" } else { kind }))
        }
        ("avg_length" | "min_length" | "max_length" | "avgLength" | "minLength" | "maxLength", [column]) => {
            let column = table.text(column)?;
            table.measure(&check, &format!("{}(character_length({column}))", &kind[..3]))
        }
        _ => skip(format!("{} is not a metric that stipule measures, or lacks its column", quoted(name))),
    }
}

/// The threshold is a number of these units.
pub(super) fn freshness(
    table: &mut TableDefinition,
    check: &Check,
    column: Option<&str>,
    unit: &str,
) -> Result<(), Skip> {
    let Some(most) = check.threshold.ceiling() else { return skip("freshness takes only an upper bound") };
    table.freshness(check, column, parse_duration(&format!("{most} {unit}"))?)
}

/// The rows for which a condition is true, or those of a query.
pub(super) fn failed_rows(
    table: &mut TableDefinition,
    check: &Check,
    condition: Option<&str>,
    query: Option<&str>,
) -> Result<(), Skip> {
    match (condition, query) {
        (Some(condition), _) => {
            let fails = table.expression(condition, None)?;
            table.failing_rows(check, &fails)
        }
        (_, Some(query)) => table.query_rows(check, query),
        _ => skip("it has neither a condition nor a query"),
    }
}

/// An aggregate, or the one value of a query.
pub(super) fn own_metric(
    table: &mut TableDefinition,
    check: &Check,
    expression: Option<&str>,
    query: Option<&str>,
) -> Result<(), Skip> {
    match (expression, query) {
        (Some(expression), _) => {
            let aggregate = table.expression(expression, None)?;
            table.measure(check, &format!("({aggregate})"))
        }
        (_, Some(query)) => table.query_value(check, query, None),
        _ => skip("it has neither an expression nor a query"),
    }
}

fn invalid(table: &mut TableDefinition, check: &Check, column: &str, settings: &CheckKeys<'_>) -> Result<(), Skip> {
    if let Some(reference) = settings.get("valid_reference_data").or(settings.get("valid_values_reference_data")) {
        let dataset = reference.text_of("dataset").unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let outcome = table.references(check, &[column.into()], dataset, reference.string_of("column").as_slice());
        if !VALIDITY_KEYS[..11].iter().any(|key| settings.get(key).is_some()) {
            return outcome;
        }
        table.settle(&format!("{column}.references"), &check.place, outcome);
    }
    let refused = text_test(table, column, settings, "invalid")?.map(|test| format!("NOT {test}"));
    let probe = validity(table, column, settings)?;
    // A value that counts as missing is never invalid.
    let listed = constraint::values_of_type(&probe, one_or_many(settings.get("missing_values")));
    let excused = text_test(table, column, settings, "missing")?.into_iter().chain(table.among(column, &listed)?);
    match excused.reduce(|one, other| format!("{one} OR {other}")) {
        Some(excused) => {
            let valid = table.condition(column, &probe, refused)?;
            table.rows(check, &format!("{excused} OR {valid}"))
        }
        None => table.values(check, column, probe, refused),
    }
}

fn validity(table: &mut TableDefinition, column: &str, settings: &CheckKeys<'_>) -> Result<Field, Skip> {
    let valid = settings.get("valid_values");
    let invalid = one_or_many(settings.get("invalid_values"));
    let least = settings.get("valid_min");
    let most = settings.get("valid_max");
    let implied = implied_type(one_or_many(valid)).or(implied_type(invalid)).or(least.or(most).map(implied_by_bound));
    let mut probe = table.probe(column, implied.or(Some(FieldType::String)))?;
    if let Some(valid) = valid {
        constraint::set_allowed(&mut probe, one_or_many(Some(valid)), &valid.place)?;
    }
    probe.forbidden = constraint::values_of_type(&probe, invalid);
    constraint::set_bound(&mut probe, End::AtLeast, least)?;
    constraint::set_bound(&mut probe, End::AtMost, most)?;
    let exact = settings.get("valid_length");
    constraint::set_length(
        &mut probe,
        settings.get("valid_min_length").or(exact),
        settings.get("valid_max_length").or(exact),
    )?;
    match text_form(settings, "valid")? {
        Some(TextForm::Pattern(pattern)) => constraint::set_pattern(&mut probe, &pattern)?,
        Some(TextForm::Format(format, node)) => constraint::set_format(&mut probe, format, &node.place)?,
        None => {}
    }
    Ok(probe)
}

enum TextForm<'n> {
    Pattern(YamlNode),
    Format(&'static str, &'n YamlNode),
}

/// What `PREFIX_regex` or `PREFIX_format` asks of a text.
fn text_form<'n>(settings: &CheckKeys<'n>, prefix: &str) -> Result<Option<TextForm<'n>>, Skip> {
    let format = settings.get(&format!("{prefix}_format"));
    match (settings.get(&format!("{prefix}_regex")), format) {
        (Some(_), Some(_)) => skip("it has both a regex and a format"),
        (Some(pattern), None) => Ok(Some(TextForm::Pattern(constraint::ecma_pattern(pattern)))),
        (None, Some(format)) => Ok(Some(match (format.get("regex"), format.text().unwrap_or_default()) {
            (Some(pattern), _) => TextForm::Pattern(constraint::ecma_pattern(pattern)),
            (_, "email") => TextForm::Format("email", format),
            (_, "uuid") => TextForm::Format("uuid", format),
            (_, "ip address" | "ipv4 address") => TextForm::Format("ipv4", format),
            (_, "ipv6 address") => TextForm::Format("ipv6", format),
            _ => return skip(format!("the format {} is Soda's own: give a regex in its place", format.described())),
        })),
        (None, None) => Ok(None),
    }
}

/// SQL that is true of a text in the form that the settings give under `prefix`.
fn text_test(
    table: &mut TableDefinition,
    column: &str,
    settings: &CheckKeys<'_>,
    prefix: &str,
) -> Result<Option<String>, Skip> {
    Ok(match text_form(settings, prefix)? {
        Some(TextForm::Pattern(pattern)) => Some(table.matches(column, &pattern)?),
        Some(TextForm::Format(format, _)) => {
            Some(format!("has_format({}, {})", table.text(column)?, quote_text(format)))
        }
        None => None,
    })
}
