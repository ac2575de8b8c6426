//! Expectations of several columns in each row, and of the whole table.

use super::arguments::{Expectation, NO_COUNTERPART, Tool};
use crate::UnknownFields;
use crate::read::table::{Counted, Duplicates, NullKeys, Reading, Skip, Threshold, ValueTest, skip};

pub(super) fn add(it: &mut Expectation<'_>, name: &str) -> Result<(), Skip> {
    // Whether names are written in quotes does not matter here.
    it.keys.descriptive(&["quote_columns"]);
    match name {
        "row_count_to_be_between" | "row_count_to_equal" => {
            it.bound_aggregate()?;
            match it.check.threshold.is_stated() {
                true => it.table.row_count(&it.check),
                false => skip("it has no threshold"),
            }
        }
        "columns_to_match_set" | "columns_to_match_ordered_list" | "columns_to_contain_set" => {
            it.keys.descriptive(&["transform"]);
            if name != "columns_to_contain_set" && it.keys.flag("exact_match") != Some(false) {
                it.table.contract.unknown_fields = UnknownFields::Forbid;
            }
            it.table.expect_columns(&it.check, &it.texts(&["column_set", "column_list"])?)
        }
        "compound_columns_to_be_unique" => {
            it.tolerate()?;
            let counted = if it.tool == Tool::Dbt { Counted::Keys } else { Counted::Rows };
            let how = Duplicates { nulls: it.ignored_rows(), counted, is_share_of_compared: true };
            it.table.duplicates_as(&it.check, &it.texts(&["column_list"])?, how)
        }
        // The port adds up all rows, in a way that depends on its version.
        "multicolumn_sum_to_equal" if it.tool == Tool::GreatExpectations => sum(it),
        "select_column_values_to_be_unique_within_record" if it.tool == Tool::GreatExpectations => within_record(it),
        "pair_values_to_be_equal" => pair(it, "="),
        "pair_values_a_to_be_greater_than_b" => {
            let operator = if it.is_on("or_equal") { ">=" } else { ">" };
            pair(it, operator)
        }
        "pair_values_to_be_in_set" => pair_in_set(it),
        "unexpected_rows_expectation" => {
            let query = it.argument(&["unexpected_rows_query"])?.text().unwrap_or_default();
            match it.check.filter {
                Some(_) => skip("its query has a `row_condition` beside it"),
                None => it.table.query_rows(&it.check, query),
            }
        }
        _ => skip(NO_COUNTERPART),
    }
}

/// Adds a condition on some columns. A row that is not passed over fails if a missing value leaves the condition
/// open, except in the port.
fn of_each_row(it: &mut Expectation<'_>, columns: &[String], passes: &str) -> Result<(), Skip> {
    if it.tool == Tool::Dbt {
        return it.table.rows(&it.check, passes);
    }
    it.tolerate()?;
    let present = columns.iter().map(|column| Ok(format!("{} IS NOT NULL", it.table.column(column)?)));
    let present = present.collect::<Result<Vec<_>, Skip>>()?;
    match it.ignored_rows() {
        NullKeys::Ignored => it.check.only_where(present.join(" AND ")),
        NullKeys::IgnoredIfAllNull => it.check.only_where(present.join(" OR ")),
        NullKeys::Compared => {}
    }
    it.table.rows(&it.check, &format!("({passes}) IS TRUE"))
}

fn pair_of(it: &Expectation<'_>) -> Result<[String; 2], Skip> {
    let names = [it.argument(&["column_A"])?, it.argument(&["column_B"])?];
    Ok(names.map(|name| name.text().unwrap_or_default().to_owned()))
}

fn pair(it: &mut Expectation<'_>, operator: &str) -> Result<(), Skip> {
    it.keys.flag("parse_strings_as_datetimes");
    it.keys.harmless("allow_cross_type_comparisons", &["false"]);
    let columns = pair_of(it)?;
    let passes = it.table.columns_compared(&columns[0], operator, &columns[1])?;
    of_each_row(it, &columns, &passes)
}

fn pair_in_set(it: &mut Expectation<'_>) -> Result<(), Skip> {
    let columns = pair_of(it)?;
    let mut alternatives = Vec::new();
    for pair in it.argument(&["value_pairs_set"])?.items() {
        let [_, _] = pair.items() else { return skip("its `value_pairs_set` holds something that is no pair") };
        let sides = columns.iter().zip(pair.items()).map(|(column, value)| match value.is_null() {
            true => Ok(format!("{} IS NULL", it.table.column(column)?)),
            false => it.table.condition(column, &[ValueTest::OneOf(vec![value.clone()])]),
        });
        alternatives.push(sides.collect::<Result<Vec<_>, Skip>>()?.join(" AND "));
    }
    if alternatives.is_empty() {
        return skip("it lists no pair");
    }
    of_each_row(it, &columns, &alternatives.join(" OR "))
}

fn sum(it: &mut Expectation<'_>) -> Result<(), Skip> {
    let columns = it.texts(&["column_list"])?;
    let terms = columns.iter().map(|column| it.table.read_as(column, Reading::Exact)).collect::<Result<Vec<_>, _>>()?;
    if terms.is_empty() {
        return skip("it names no column");
    }
    let mut total = Threshold::default();
    total.and_node("=", it.argument(&["sum_total"])?)?;
    of_each_row(it, &columns, &total.sql(&terms.join(" + ")))
}

/// No two of the columns have the same value, or are both missing.
fn within_record(it: &mut Expectation<'_>) -> Result<(), Skip> {
    const MAX_COLUMNS: usize = 12;
    let columns = it.texts(&["column_list"])?;
    if !(2..=MAX_COLUMNS).contains(&columns.len()) {
        return skip(format!("only 2 to {MAX_COLUMNS} columns are compared"));
    }
    let mut differences = Vec::new();
    for (at, left) in columns.iter().enumerate() {
        for right in &columns[at + 1..] {
            let differs = it.table.columns_compared(left, "<>", right)?;
            let either = format!("{} IS NOT NULL OR {} IS NOT NULL", it.table.column(left)?, it.table.column(right)?);
            differences.push(format!("coalesce({differs}, {either})"));
        }
    }
    of_each_row(it, &columns, &differences.join(" AND "))
}
