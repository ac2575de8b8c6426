//! SodaCL, whose checks are short sentences under `checks for TABLE`.

use std::collections::BTreeMap;

use super::check::{self, CheckKeys};
use crate::read::table::{Check, Skip, TableDefinition, Threshold, database_type, skip};
use crate::read::{Loader, YamlNode, quoted};
use crate::{Contract, Severity, parse_duration};

pub(super) fn recognises(root: &YamlNode) -> bool {
    root.entries().any(|(key, ..)| section(key, "checks for ").is_some())
}

/// The table and the partition of a key such as `checks for orders [daily]`.
fn section<'k>(key: &'k str, opening: &str) -> Option<(&'k str, Option<&'k str>)> {
    let rest = key.strip_prefix(opening)?;
    let (table, partition) = rest.split_once('[').map_or((rest, None), |(table, partition)| (table, Some(partition)));
    Some((table.trim().trim_matches('"'), partition))
}

pub(super) fn read(root: &YamlNode, loader: &mut Loader) -> Vec<Contract> {
    let mut tables = BTreeMap::new();
    let sections: Vec<_> = root.entries().collect();
    for &(name, key, checks) in loader.few(&sections, "sections", &root.place) {
        match section(name, "checks for ") {
            Some((table, _)) => {
                loader.list(checks);
                tables.entry(table).or_insert(&key.place);
            }
            None if name.starts_with("filter ") => {}
            None => {
                loader.warn(&key.place, format!("{} is not read", quoted(name)), "put checks under `checks for TABLE`")
            }
        }
    }
    let contracts = tables.into_iter().map(|(name, place)| {
        let mut table = TableDefinition::open(name, place);
        add_own(&mut table, root, &Check::default());
        table.finish(None, loader)
    });
    contracts.collect()
}

/// Adds the checks that are for this table.
pub(super) fn add_own(table: &mut TableDefinition, root: &YamlNode, outer: &Check) {
    for (name, key, checks) in root.entries() {
        let Some(own @ (_, partition)) = section(name, "checks for ").filter(|(name, _)| table.is_called(name)) else {
            continue;
        };
        let mut outer = outer.clone();
        let filter = partition.and_then(|_| root.entries().find(|(name, ..)| section(name, "filter ") == Some(own)));
        let outcome = match filter.and_then(|(.., filter)| filter.text_of("where")) {
            None if partition.is_some() => skip("its filter is not in this file"),
            filter => table.filter(&mut outer, filter),
        };
        if outcome.is_ok() {
            // Stated types come before those that other checks would imply.
            let (schemas, others): (Vec<_>, Vec<_>) = checks.items().iter().partition(|check| check.has("schema"));
            for check in schemas.into_iter().chain(others) {
                add(table, check, &outer);
            }
        }
        table.settle("checks", &key.place, outcome);
    }
}

/// The start of a check, as in `missing_count(email) < 5`.
struct Sentence<'s> {
    metric: &'s str,
    columns: Vec<String>,
    rest: &'s str,
}

impl<'s> Sentence<'s> {
    fn parse(text: &'s str) -> Self {
        let text = text.trim();
        let (metric, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        if let Some((column, rest)) = rest.strip_prefix(" using ").and_then(|rest| rest.split_once(' ')) {
            return Self { metric, columns: names(column), rest: rest.trim() };
        }
        match rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((columns, rest)) => Self { metric, columns: names(columns), rest: rest.trim() },
            None => Self { metric, columns: Vec::new(), rest: rest.trim() },
        }
    }
}

fn names(list: &str) -> Vec<String> {
    list.trim()
        .trim_matches(['(', ')'])
        .split(',')
        .map(|name| name.trim().trim_matches(['"', '`', '[', ']']).into())
        .collect()
}

/// Adds one check, which is a sentence alone or with a map of settings.
pub(super) fn add(table: &mut TableDefinition, node: &YamlNode, outer: &Check) {
    let (text, body) =
        node.entries().next().map_or((node.text().unwrap_or_default(), node), |(text, _, body)| (text, body));
    let sentence = Sentence::parse(text);
    let settings = CheckKeys::of([body]);
    let kind = match sentence.metric {
        "failed" => "failed_rows",
        "values" => "reference",
        "" => "check",
        metric => metric,
    };
    let mut check = outer.inner(sentence.columns.first().map(String::as_str), kind, settings.text("name"), &node.place);
    let is_known = |key: &str| {
        matches!(key, "warn" | "fail" | "fail_condition" | "fail_query")
            || key.strip_prefix(sentence.metric).is_some_and(|rest| matches!(rest, "_expression" | "_query"))
    };
    let ready = settings.only(is_known).and_then(|()| table.filter(&mut check, settings.text("filter")));
    if ready.is_err() {
        return table.settle_check(&check, ready);
    }
    let levels = [("fail", Severity::Critical), ("warn", Severity::Warning)];
    let mut levels: Vec<_> =
        levels.iter().filter_map(|(key, severity)| Some((Some(settings.get(key)?), Some(*severity)))).collect();
    if levels.is_empty() {
        levels.push((None, check.severity));
    }
    for (when, severity) in levels {
        let outcome = enforce(table, Check { severity, ..check.clone() }, &sentence, when, &settings);
        table.settle_check(&check, outcome);
    }
}

/// `when` says what breaks the check, where the sentence does not say what meets it.
fn enforce(
    table: &mut TableDefinition,
    mut check: Check,
    sentence: &Sentence<'_>,
    when: Option<&YamlNode>,
    settings: &CheckKeys<'_>,
) -> Result<(), Skip> {
    let breaks = when.and_then(YamlNode::text).map(|when| when.trim().trim_start_matches("when").trim());
    let threshold =
        |stated: &str| breaks.map_or_else(|| comparison(stated), |breaks| comparison(breaks).map(Threshold::negated));
    let own = |suffix: &str| settings.text(&format!("{}_{suffix}", sentence.metric));
    match sentence.metric {
        "schema" => when.iter().flat_map(|when| when.entries()).try_for_each(|(rule, _, columns)| {
            let outcome = schema(table, &check, rule, columns);
            table.settle(&check.id, &columns.place, outcome);
            Ok(())
        }),
        "failed" => {
            check.threshold = threshold("= 0")?;
            check::failed_rows(table, &check, settings.text("fail_condition"), settings.text("fail_query"))
        }
        "values" => {
            let parts = sentence.rest.strip_prefix("in").and_then(|rest| rest.split_once(" must exist in "));
            let Some((from, (other, to))) =
                parts.and_then(|(from, to)| Some((from, to.trim().split_once(['(', ' '])?)))
            else {
                return skip("only `values in (a) must exist in TABLE (b)` is checked");
            };
            table.references(&check, &names(from), other.trim(), &names(to))
        }
        "freshness" => {
            let most = breaks.map_or(sentence.rest.strip_prefix('<'), |breaks| breaks.strip_prefix('>'));
            let (Some(most), [column]) = (most, &sentence.columns[..]) else {
                return skip("only `freshness(COLUMN) < TIME` is checked");
            };
            // The last number may leave out its unit, as in `1h30`.
            let unit = match most.trim().trim_end_matches(|c: char| c.is_ascii_digit()) {
                rest if rest.len() == most.trim().len() => "",
                rest if rest.ends_with('d') => "h",
                _ => "m",
            };
            table.freshness(&check, Some(column), parse_duration(&format!("{}{unit}", most.trim_start_matches('=')))?)
        }
        "anomaly" | "change" | "distribution_difference" | "group" => {
            skip("it needs the history that Soda Cloud keeps")
        }
        metric => {
            check.threshold = threshold(sentence.rest)?;
            match (own("expression"), own("query")) {
                (None, None) => check::metric(table, &check, metric, &sentence.columns, settings),
                (expression, query) => check::own_metric(table, &check, expression, query),
            }
        }
    }
}

/// `> 10`, `between 1 and 9` or `not between (1 and 9]`, where a round bracket leaves its end out.
fn comparison(text: &str) -> Result<Threshold, Skip> {
    let (is_negated, range) = text.strip_prefix("not ").map_or((false, text), |range| (true, range.trim()));
    let mut threshold = Threshold::default();
    match range.strip_prefix("between").and_then(|ends| ends.split_once(" and ")) {
        Some((least, most)) => {
            let least = least.trim();
            let most = most.trim();
            threshold.and(if least.starts_with('(') { ">" } else { ">=" }, least.trim_start_matches(['(', '[']))?;
            threshold.and(if most.ends_with(')') { "<" } else { "<=" }, most.trim_end_matches([')', ']']))?;
        }
        None if range.starts_with(['<', '>', '=', '!']) => threshold.and_text(range)?,
        None => return skip(format!("{} is not a comparison with a number", quoted(text))),
    }
    Ok(if is_negated { threshold.negated() } else { threshold })
}

/// A column of a table may hold NULL, so one that is required is only declared.
fn schema(table: &mut TableDefinition, check: &Check, rule: &str, columns: &YamlNode) -> Result<(), Skip> {
    let listed = || columns.items().iter().filter_map(YamlNode::text);
    match rule {
        "when required column missing" => table.expect_columns(listed()),
        "when wrong column type" => columns.entries().try_for_each(|(name, _, kind)| {
            let stated = database_type(kind.text().unwrap_or_default(), &kind.place)?.kind;
            table.set_type(name, stated)
        }),
        "when forbidden column present" if !listed().any(|name| name.contains(['*', '%'])) => {
            listed().try_for_each(|name| {
                let column = table.column(name, None)?;
                table.rows(&Check { id: format!("{name}.absent"), ..check.clone() }, &format!("{column} IS NULL"))
            })
        }
        _ => skip(format!("{} is not something that a message shows", quoted(rule))),
    }
}
