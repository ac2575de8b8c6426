//! Expectations of each value in a column.

use super::arguments::{Expectation, NO_COUNTERPART, Tool};
use crate::FieldType;
use crate::read::expect::one_or_many;
use crate::read::table::{Counted, Duplicates, Reading, RegexDialect, Skip, ValueTest, ecma_pattern, skip};
use crate::read::{YamlNode, constraint};
use crate::sql::quote_text;

pub(super) fn add(it: &mut Expectation<'_>, name: &str, column: &str) -> Result<(), Skip> {
    if name == "to_exist" {
        it.keys.descriptive(&["column_index", "transform"]);
        return it.table.expect_columns(&it.check, &[column.into()]);
    }
    it.tolerate()?;
    let tests = match name {
        "be_of_type" | "be_in_type_list" => return of_type(it, column),
        "match_strftime_format" => return of_time_format(it, column),
        "be_unique" => {
            let counted = if it.tool == Tool::Dbt { Counted::Keys } else { Counted::Rows };
            let how = Duplicates { counted, is_share_of_compared: true, ..Duplicates::default() };
            return it.table.duplicates_as(&it.check, &[column.into()], how);
        }
        "not_be_null" => return it.table.values(&it.check, column, &[ValueTest::Present]),
        "be_null" => {
            let passes = format!("{} IS NULL", it.table.column(column)?);
            return it.table.rows(&it.check, &passes);
        }
        // The port joins the column to the set, so it finds NULL to be no member.
        "be_in_set" if it.tool == Tool::Dbt => {
            let listed = ValueTest::OneOf(it.value_set()?);
            if !it.check.is_absolute() || it.check.is_named {
                return it.table.values(&it.check, column, &[ValueTest::Present, listed]);
            }
            it.table.values(&it.check, column, &[ValueTest::Present])?;
            vec![listed]
        }
        "be_in_set" | "distinct_values_to_be_in_set" => vec![ValueTest::OneOf(it.value_set()?)],
        "not_be_in_set" => vec![ValueTest::NoneOf(it.value_set()?)],
        "be_between" => bounds(it, column)?,
        "value_lengths_to_be_between" | "value_lengths_to_equal" => {
            it.ends().into_iter().map(|(end, length)| ValueTest::Length(end, length.clone())).collect()
        }
        "match_regex" => vec![regex(it, it.argument(&["regex"])?)?],
        _ if name.contains("match_regex") || name.contains("match_like") => vec![patterns(it, name, column)?],
        _ => return skip(NO_COUNTERPART),
    };
    // `mostly` is a share of the values that are there.
    if it.check.threshold.percent && !it.check.threshold.allows_no_row() {
        it.check.only_where(format!("{} IS NOT NULL", it.table.column(column)?));
    }
    it.keys.harmless("parse_strings_as_datetimes", &["false"]);
    it.keys.harmless("allow_cross_type_comparisons", &["false"]);
    it.table.values(&it.check, column, &tests)
}

fn bounds(it: &mut Expectation<'_>, column: &str) -> Result<Vec<ValueTest>, Skip> {
    // Texts that are times are compared as times in any case.
    it.keys.flag("parse_strings_as_datetimes");
    let ends = it.ends().into_iter().map(|(end, bound)| match it.tool {
        Tool::Dbt => it.table.pasted_bound(column, end, bound),
        Tool::GreatExpectations => Ok(ValueTest::Bound(end, bound.clone())),
    });
    ends.collect()
}

fn of_type(it: &mut Expectation<'_>, column: &str) -> Result<(), Skip> {
    let names = it.texts(&["type_", "type_list", "column_type", "column_type_list"])?;
    if names.iter().any(|name| matches!(name.as_str(), "object" | "object_" | "O")) {
        return skip("a column of the type `object` may hold any value");
    }
    // Spark says `IntegerType`.
    let spelled = names.iter().map(|name| match name.trim_end_matches("Type") {
        "str_" | "unicode" => "string",
        name if name.starts_with("datetime64") => "timestamp",
        name => name,
    });
    it.table.state_type(&it.check, column, &Vec::from_iter(spelled))
}

fn of_time_format(it: &mut Expectation<'_>, column: &str) -> Result<(), Skip> {
    let format = it.argument(&["strftime_format"])?;
    // Python's `%z` takes `Z` too, and `%%z` is no offset.
    let parts = format.text().unwrap_or_default().split("%%");
    let text = Vec::from_iter(parts.map(|part| part.replace(".%f", "%.f").replace("%z", "%#z"))).join("%%");
    let has = |letters: &str| letters.chars().any(|letter| text.contains(&format!("%{letter}")));
    let kind = match (has("Yy") && (has("mbB") && has("d") || has("j")), has("HI"), has("M")) {
        _ if !it.check.is_absolute() => return skip("a field has one format, in all messages"),
        (true, true, true) => FieldType::Timestamp,
        (true, false, false) => FieldType::Date,
        (false, true, true) if !has("YymbBdj") => FieldType::Time,
        _ => return skip("its format is that of neither a whole date nor a whole time"),
    };
    let field = it.table.field(column, Some(kind.clone()))?;
    if field.kind != kind {
        return skip(format!("the column is declared as `{}`", field.kind));
    }
    constraint::set_format(field, &text, &format.place)?;
    it.table.alert_on_type(&it.check, column)
}

fn regex(it: &Expectation<'_>, node: &YamlNode) -> Result<ValueTest, Skip> {
    let pattern = match it.tool {
        Tool::GreatExpectations => ecma_pattern(node, RegexDialect::Python, "")?,
        Tool::Dbt if !it.is_on("is_raw") && node.mentions(r"\\") => {
            return skip(r"`\\` in its regex is one backslash in some databases and two in others");
        }
        Tool::Dbt => ecma_pattern(node, RegexDialect::Database, it.keys.text("flags").unwrap_or_default())?,
    };
    Ok(ValueTest::Pattern(pattern))
}

fn patterns(it: &mut Expectation<'_>, name: &str, column: &str) -> Result<ValueTest, Skip> {
    let is_like = name.contains("like");
    let names = if is_like { ["like_pattern", "like_pattern_list"] } else { ["regex", "regex_list"] };
    let mut matches = Vec::new();
    for pattern in one_or_many(Some(it.argument(&names)?)) {
        matches.push(if is_like {
            let text = it.table.read_as(column, Reading::Text)?;
            format!("{text} LIKE {}", quote_text(pattern.text().unwrap_or_default()))
        } else {
            let test = regex(it, pattern)?;
            it.table.condition(column, &[test])?
        });
    }
    let is_negated = name.starts_with("not_");
    // A value must match none of the patterns, but the port by default lets it pass if it misses any one.
    let of_all = match it.tool {
        Tool::GreatExpectations if is_negated => true,
        _ => it.keys.word("match_on", &[("any", false), ("all", true)]).unwrap_or(false),
    };
    let joint = if of_all == is_negated { " OR " } else { " AND " };
    match matches.join(joint) {
        _ if matches.is_empty() => skip("it lists no pattern"),
        joined if is_negated => Ok(ValueTest::Sql(format!("NOT ({joined})"))),
        joined => Ok(ValueTest::Sql(joined)),
    }
}
