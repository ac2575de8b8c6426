//! Expectations of one figure for a whole column.

use super::arguments::{Expectation, Tool};
use crate::parse_duration;
use crate::read::table::{Rank, Reading, Skip, Threshold, ValueTest, skip};

const FUNCTIONS: [(&str, &str); 6] =
    [("min", "min"), ("max", "max"), ("sum", "sum"), ("median", "median"), ("mean", "avg"), ("stdev", "stddev")];

/// `None` if the expectation is of another kind.
pub(super) fn add(it: &mut Expectation<'_>, name: &str, column: &str) -> Option<Result<(), Skip>> {
    let measure = name.strip_suffix("_to_be_between").unwrap_or(name);
    if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == measure) {
        return Some(it.bound_aggregate().and_then(|()| it.table.measure_numbers(&it.check, function, column)));
    }
    Some(match measure {
        "unique_value_count" | "proportion_of_unique_values" | "proportion_of_non_null_values" => {
            it.bound_aggregate().and_then(|()| counts(it, measure, column))
        }
        "distinct_count_to_equal" => distinct_count(it, "=", column),
        "distinct_count_to_be_greater_than" => distinct_count(it, ">", column),
        "distinct_count_to_be_less_than" => distinct_count(it, "<", column),
        "distinct_values_to_contain_set" => distinct_values(it, column, false),
        "distinct_values_to_equal_set" => distinct_values(it, column, true),
        "quantile_values" => quantiles(it, column),
        "row_values_to_have_recent_data" => recent(it, column),
        _ => return None,
    })
}

fn counts(it: &mut Expectation<'_>, measure: &str, column: &str) -> Result<(), Skip> {
    let any = it.table.column(column)?;
    let aggregate = match measure {
        "proportion_of_non_null_values" => format!("CAST(count({any}) AS DOUBLE) / nullif(count(*), 0)"),
        "proportion_of_unique_values" => {
            let key = it.table.read_as(column, Reading::Key)?;
            format!("CAST(count(DISTINCT {key}) AS DOUBLE) / nullif(count({any}), 0)")
        }
        _ => format!("count(DISTINCT {})", it.table.read_as(column, Reading::Key)?),
    };
    it.table.measure(&it.check, &aggregate)
}

fn distinct_count(it: &mut Expectation<'_>, operator: &str, column: &str) -> Result<(), Skip> {
    it.judge_whole()?;
    it.check.threshold = Threshold::default();
    it.check.threshold.and_node(operator, it.keys.needed("value")?)?;
    counts(it, "unique_value_count", column)
}

/// Each listed value occurs, and if the set is `is_exact`, no other.
fn distinct_values(it: &mut Expectation<'_>, column: &str, is_exact: bool) -> Result<(), Skip> {
    it.judge_whole()?;
    let mut listed = it.value_set()?;
    let mut seen = std::collections::HashSet::new();
    listed.retain(|value| !value.is_null() && seen.insert(value.text().map(String::from)));
    let count = listed.len();
    let is_listed = it.table.condition(column, &[ValueTest::OneOf(listed)])?;
    let key = it.table.read_as(column, Reading::Key)?;
    let mut holds = format!("count(DISTINCT {key}) FILTER (WHERE {is_listed}) >= {count}");
    if is_exact {
        holds += &format!(" AND count(*) FILTER (WHERE NOT ({is_listed})) = 0");
    }
    it.table.add_check(&it.check, holds, None);
    Ok(())
}

fn quantiles(it: &mut Expectation<'_>, column: &str) -> Result<(), Skip> {
    if it.tool == Tool::Dbt {
        it.bound_aggregate()?;
        return it.table.quantile(&it.check, column, it.keys.text("quantile").unwrap_or_default(), Rank::Between);
    }
    it.judge_whole()?;
    let methods = [
        ("false", Rank::Nearest),
        ("nearest", Rank::Nearest),
        ("lower", Rank::Lower),
        ("higher", Rank::Higher),
        ("linear", Rank::Between),
    ];
    let rank = it.keys.word("allow_relative_error", &methods).unwrap_or(Rank::Nearest);
    let ranges = it.keys.within("quantile_ranges");
    let shares = ranges.needed("quantiles")?.items();
    let ends = ranges.needed("value_ranges")?.items();
    if shares.is_empty() || shares.len() != ends.len() {
        return skip("it does not give one range for each quantile");
    }
    for (share, ends) in shares.iter().zip(ends) {
        it.check.threshold = Threshold::default();
        for (end, operator) in ends.items().iter().zip([">=", "<="]).filter(|(end, _)| !end.is_null()) {
            it.check.threshold.and_node(operator, end)?;
        }
        if it.check.threshold.is_stated() {
            it.table.quantile(&it.check, column, share.text().unwrap_or_default(), rank)?;
        }
    }
    Ok(())
}

fn recent(it: &mut Expectation<'_>, column: &str) -> Result<(), Skip> {
    it.check.judged_whole()?;
    let interval = it.keys.text("interval").unwrap_or_default();
    let max = parse_duration(&format!("{interval} {}", it.keys.text("datepart").unwrap_or_default()))?;
    it.table.freshness_of_either(&it.check, column, max)
}
