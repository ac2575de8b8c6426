//! `row_condition`: an object since version 1.9, and before that a text in the suite's own notation, in that of
//! pandas, or in Spark's SQL.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::read::node::Value;
use crate::read::table::{Check, Keys, Skip, TableDefinition, ValueTest, skip};
use crate::read::{YamlNode, quoted};

const VALUE: &str = r#"(?:"[^"\\]*"|'[^'\\]*'|[-+]?[\d.]+(?:e[-+]?\d+)?|True|False)"#;

static VALUES: LazyLock<Regex> = LazyLock::new(|| Regex::new(VALUE).expect("the pattern is valid"));

/// A word or a bracket that joins tests, or one test of a column.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let list = format!(r"[\[(]\s*(?:{VALUE}\s*,?\s*)+[\])]");
    let column = r#"col\("(?<called>[^"]+)"\)|`(?<ticked>[^`]+)`|(?<bare>[\p{L}_]\w*)"#;
    let test = format!(
        r#"\.(?<nullity>(?i:notnull|notna|isnull|isna))\(\)|\.isin\((?<isin>{list})\)|\s+(?<not>not\s+)?in\s*(?<list>{list})|\s*(?<operator>[=!<>]=|[<>])\s*(?:date\((?<date>{VALUE})\)|(?<value>{VALUE}))"#
    );
    Regex::new(&format!(r"^\s*(?:(?<joint>(?:and|or|not)\b|[&|~()])|(?:{column})(?:{test}))"))
        .expect("the pattern is valid")
});

/// Narrows the check to the rows that meet its `row_condition`.
pub(super) fn narrow(table: &mut TableDefinition, check: &mut Check, keys: &Keys) -> Result<(), Skip> {
    let parser = keys.text("condition_parser").unwrap_or_default();
    let condition = match keys.take("row_condition", |node| node.text().map(|_| node)) {
        Some(text) if text.text().is_some_and(|text| text.trim().is_empty()) => return Ok(()),
        Some(text) => of_text(table, text, parser)?,
        None if keys.has("row_condition") => of_object(table, &keys.within("row_condition"), parser)?,
        None => return Ok(()),
    };
    check.only_where(condition);
    Ok(())
}

fn of_object(table: &mut TableDefinition, keys: &Keys, parser: &str) -> Result<String, Skip> {
    let column = keys.within("column");
    let column = column.text("name").unwrap_or_default();
    match keys.text("type").unwrap_or_default() {
        "nullity" => {
            let test = if keys.flag("is_null") == Some(true) { "IS NULL" } else { "IS NOT NULL" };
            Ok(format!("{} {test}", table.column(column)?))
        }
        "comparison" => {
            let parameter = keys.needed("parameter")?;
            match keys.text("operator").unwrap_or_default() {
                "IN" => table.condition(column, &[ValueTest::OneOf(parameter.items().to_vec())]),
                "NOT_IN" => table.condition(column, &[ValueTest::NoneOf(parameter.items().to_vec())]),
                operator => table.comparison(column, sql_operator(operator)?, parameter),
            }
        }
        joint @ ("and" | "or") => {
            let parts = keys.needed("conditions")?.items().iter();
            let parts = parts.map(|part| Ok(format!("({})", of_object(table, &keys.beside(Some(part)), parser)?)));
            Ok(parts.collect::<Result<Vec<_>, Skip>>()?.join(&format!(" {} ", joint.to_uppercase())))
        }
        "pass_through" => {
            let filter = keys.needed("pass_through_filter")?;
            match parser {
                "" => {
                    table.attempt(|table| of_text(table, filter, "pandas")).or_else(|_| of_text(table, filter, "spark"))
                }
                parser => of_text(table, filter, parser),
            }
        }
        other => skip(format!("its `row_condition` is of the unknown type {}", quoted(other))),
    }
}

fn sql_operator(operator: &str) -> Result<&'static str, Skip> {
    let known = [("==", "="), ("!=", "<>"), ("<", "<"), ("<=", "<="), (">", ">"), (">=", ">=")];
    let found = known.into_iter().find(|(written, _)| *written == operator).map(|(_, sql)| sql);
    found.ok_or_else(|| Skip(format!("{} is not a comparison", quoted(operator))))
}

fn of_text(table: &mut TableDefinition, node: &YamlNode, parser: &str) -> Result<String, Skip> {
    let mut rest = node.text().unwrap_or_default().trim();
    if parser == "spark" {
        return table.expression(rest, None);
    }
    let mut parts = Vec::new();
    let mut has_negation = false;
    while !rest.is_empty() {
        let Some(token) = TOKEN.captures(rest) else {
            return skip("its `row_condition` is more than comparisons of columns with values");
        };
        rest = &rest[token[0].len()..];
        parts.push(match token.name("joint").map(|joint| joint.as_str()) {
            Some("and" | "&") => "AND".into(),
            Some("or" | "|") => "OR".into(),
            Some("not" | "~") => {
                has_negation = true;
                "NOT".into()
            }
            Some(bracket) => bracket.into(),
            // In pandas a test of a missing value is false, so its opposite is true.
            None if has_negation => format!("coalesce({}, false)", of_test(table, &token, node)?),
            None => of_test(table, &token, node)?,
        });
    }
    Ok(parts.join(" "))
}

fn of_test(table: &mut TableDefinition, token: &Captures<'_>, condition: &YamlNode) -> Result<String, Skip> {
    let part = |names: &[&str]| names.iter().find_map(|name| token.name(name)).map(|found| found.as_str());
    let value = |text: &str| {
        let value = match text.starts_with(['"', '\'']) {
            true => Value::Quoted(text[1..text.len() - 1].into()),
            false => Value::Plain(text.into()),
        };
        YamlNode { value, place: condition.place.clone() }
    };
    let name = part(&["called", "ticked", "bare"]).unwrap_or_default();
    let column = table.column(name)?;
    if let Some(nullity) = part(&["nullity"]) {
        let is_present = nullity.to_lowercase().starts_with("not");
        return Ok(format!("{column} IS {}NULL", if is_present { "NOT " } else { "" }));
    }
    let (test, is_negative) = match part(&["isin", "list"]) {
        Some(list) => {
            let listed = VALUES.find_iter(list).map(|found| value(found.as_str())).collect();
            let is_negative = part(&["not"]).is_some();
            let test = if is_negative { ValueTest::NoneOf(listed) } else { ValueTest::OneOf(listed) };
            (table.condition(name, &[test])?, is_negative)
        }
        None => {
            let operator = sql_operator(part(&["operator"]).unwrap_or_default())?;
            (table.comparison(name, operator, &value(part(&["date", "value"]).unwrap_or_default()))?, operator == "<>")
        }
    };
    // In pandas a missing value differs from every value.
    Ok(if is_negative && part(&["called"]).is_none() { format!("({column} IS NULL OR {test})") } else { test })
}
