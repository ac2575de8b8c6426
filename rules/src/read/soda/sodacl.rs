//! The checks of SodaCL, which are short sentences.

use super::metric::{DESCRIPTIVE, Metric};
use super::validity::{Language, spelling};
use crate::read::expect::texts;
use crate::read::node::Value;
use crate::read::table::{Check, Keys, Skip, TableDefinition, Threshold, skip};
use crate::read::{YamlNode, quoted};
use crate::{Severity, parse_duration};

const LEVELS: [(&str, Severity); 2] = [("fail", Severity::Critical), ("warn", Severity::Warning)];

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

pub(super) fn states_type(node: &YamlNode) -> bool {
    let text = node.text().or(node.entries().next().map(|(text, ..)| text)).unwrap_or_default();
    matches!(Sentence::parse(text).metric, "schema" | "freshness")
}

/// Whether Soda applies a setting that stands under `configurations for`.
pub(super) fn is_shared(setting: &str) -> bool {
    setting.starts_with("missing") || setting.starts_with("valid")
}

/// The settings of one column among those of a table, each of which is written `SETTING for COLUMN`.
fn settings_of(column: &str, settings: &YamlNode) -> YamlNode {
    let own = settings.entries().filter_map(|(name, key, value)| {
        let (setting, _) = name.split_once(" for ").filter(|(it, name)| name.trim() == column && is_shared(it))?;
        Some((YamlNode { value: Value::Plain(setting.trim().into()), place: key.place.clone() }, value.clone()))
    });
    YamlNode { value: Value::Map(own.collect()), place: settings.place.clone() }
}

/// Adds one check, which is a sentence alone or with a map of keys. `settings` are those of its table's columns.
pub(super) fn add(table: &mut TableDefinition, node: &YamlNode, outer: &Check, settings: Option<&YamlNode>) {
    let (text, mut keys) = Keys::of_check(node, "", spelling);
    let sentence = Sentence::parse(text);
    let column = sentence.columns.first().map(String::as_str);
    if let Some((column, settings)) = column.zip(settings) {
        keys = keys.or_shared(&settings_of(column, settings));
    }
    keys.descriptive(DESCRIPTIVE);
    let kind = match sentence.metric {
        "failed" => "failed_rows",
        "values" => "reference",
        "" => "check",
        metric => metric,
    };
    let check = outer.inner(column, kind, keys.text("name"), &node.place);
    let stated = LEVELS.iter().filter(|(key, _)| keys.get(key).is_some());
    let mut levels: Vec<_> = stated.map(|(_, severity)| Check { severity: Some(*severity), ..check.clone() }).collect();
    if levels.is_empty() {
        levels.push(check);
    }
    table.enforce(levels, &keys, |table, check| {
        let when = LEVELS.iter().find(|(_, severity)| check.severity == Some(*severity));
        let when = when.and_then(|(key, _)| keys.get(key));
        enforce(Metric { table, check, keys: &keys, language: Language::SodaCl }, &sentence, when)
    });
}

/// `when` says what breaks the check, where the sentence does not say what meets it.
fn enforce(mut it: Metric<'_>, sentence: &Sentence<'_>, when: Option<&YamlNode>) -> Result<(), Skip> {
    if sentence.metric == "schema" {
        return schema(it.table, &it.check, when);
    }
    let breaks = when.map(|when| when.text().unwrap_or_default().trim().trim_start_matches("when").trim());
    let threshold =
        |stated: &str| breaks.map_or_else(|| comparison(stated), |breaks| comparison(breaks).map(Threshold::negated));
    match sentence.metric {
        "failed" => {
            it.check.threshold = threshold("= 0")?;
            it.check.threshold.percent = false;
            it.failed_rows(["fail_condition", "fail_query"])
        }
        "values" => {
            let parts = sentence.rest.strip_prefix("in").and_then(|rest| rest.split_once(" must exist in "));
            let Some((from, (other, to))) =
                parts.and_then(|(from, to)| Some((from, to.trim().split_once(['(', ' '])?)))
            else {
                return skip("only `values in (a) must exist in TABLE (b)` is checked");
            };
            it.check.threshold = threshold("= 0")?;
            it.table.references(&it.check, &names(from), other.trim(), &names(to))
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
            let max = parse_duration(&format!("{}{unit}", most.trim_start_matches('=')))?;
            it.table.filter(&mut it.check, it.keys.text("filter"))?;
            it.table.freshness_of_either(&it.check, column, max)
        }
        "anomaly" | "change" | "distribution_difference" => skip("it needs the history that Soda Cloud keeps"),
        "group" => skip("it judges the groups of a query"),
        metric => {
            if breaks.is_some() && !sentence.rest.is_empty() {
                return skip("it has a threshold both in its first line and under `warn` or `fail`");
            }
            it.check.threshold = threshold(sentence.rest)?;
            let [expression, query] = ["expression", "query"].map(|suffix| format!("{metric}_{suffix}"));
            match it.keys.has(&expression) || it.keys.has(&query) {
                true => it.of_sql([&expression, &query]),
                false => it.add(metric, &sentence.columns),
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

/// Each rule of a `schema` check is honoured or skipped by itself. Such a check looks at no rows, so no filter counts.
fn schema(table: &mut TableDefinition, check: &Check, rules: Option<&YamlNode>) -> Result<(), Skip> {
    let Some(rules) = rules.filter(|rules| rules.is_map()) else {
        return skip("it has no rule under `warn` or `fail`");
    };
    let check = &Check { filter: None, ..check.clone() };
    for (rule, _, columns) in rules.entries() {
        let listed = texts(Some(columns));
        let outcome = table.attempt(|table| match rule {
            "when required column missing" => table.expect_columns(check, &listed),
            "when wrong column type" => {
                for (name, _, kind) in columns.entries() {
                    let outcome = table.attempt(|table| table.state_type(check, name, kind.text().as_slice()));
                    table.settle(&format!("{name}.declared_type"), &kind.place, outcome);
                }
                Ok(())
            }
            "when forbidden column present" if !listed.iter().any(|name| name.contains(['*', '%'])) => {
                listed.iter().try_for_each(|name| {
                    let column = table.column(name)?;
                    table.rows(&Check { id: format!("{name}.absent"), ..check.clone() }, &format!("{column} IS NULL"))
                })
            }
            _ => skip(format!("{} is not something that a message shows", quoted(rule))),
        });
        table.settle(&check.id, &columns.place, outcome);
    }
    Ok(())
}
