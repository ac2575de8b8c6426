//! Suites of Great Expectations, as its versions 0.x and 1.x save them. dbt's port of them reads the same.

use super::constraint::{self, End};
use super::expect::{one_or_many, parse_flag, texts};
use super::table::{
    Check, Skip, TableDefinition, Threshold, database_type, implied_by_bound, implied_type, severity, skip,
};
use super::{File, Loader, YamlNode, quoted};
use crate::model::number::parse_share;
use crate::sql::{quote_name, quote_text};
use crate::{Contract, Field, FieldType, UnknownFields};

/// The arguments of any expectation below. Another might change its meaning.
const ARGUMENTS: &[&str] = &[
    "column",
    "mostly",
    "row_condition",
    "condition_parser",
    "result_format",
    "catch_exceptions",
    "include_config",
    "batch_id",
    "meta",
    "value_set",
    "min_value",
    "max_value",
    "minValue",
    "maxValue",
    "strict_min",
    "strict_max",
    "strictly",
    "value",
    "regex",
    "regex_list",
    "match_on",
    "like_pattern",
    "like_pattern_list",
    "type_",
    "type_list",
    "column_type",
    "column_type_list",
    "column_A",
    "column_B",
    "or_equal",
    "column_list",
    "column_set",
    "exact_match",
    "sum_total",
    "quantile_ranges",
    "allow_relative_error",
    "unexpected_rows_query",
    "strftime_format",
    "quote_values",
    "is_raw",
    "ignore_row_if",
    "parse_strings_as_datetimes",
];

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    root.get("expectations").is_some_and(YamlNode::is_list)
        || root.items().first().is_some_and(|first| kind_of(first).is_some())
}

fn kind_of(node: &YamlNode) -> Option<&str> {
    node.text_of("type").or(node.text_of("expectation_type")).filter(|_| node.has("kwargs"))
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let name = root.get("name").or(root.get("expectation_suite_name"));
    let mut table =
        TableDefinition::open(&loader.text(name).unwrap_or_else(|| file.stem()), &name.unwrap_or(root).place);
    let outcome = embedded(&mut table, &Check::default(), root, None);
    table.settle("expectations", &root.place, outcome);
    vec![table.finish(root.get("meta").and_then(|meta| meta.get("stipule")), loader)]
}

/// A suite, a list of expectations or a single one, where `outer` is the rule of another format that holds it.
pub(super) fn embedded(
    table: &mut TableDefinition,
    outer: &Check,
    node: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    let mut all: Vec<_> = one_or_many(Some(node.get("expectations").unwrap_or(node))).iter().collect();
    all.sort_by_key(|node| !kind_of(node).is_some_and(states_type));
    for node in all {
        let (Some(kind), Some(arguments)) = (kind_of(node), node.entry("kwargs")) else {
            table.skip("expectation", "it has no `type` and `kwargs`", &node.place);
            continue;
        };
        let column = arguments.text_of("column").or(column);
        let mut check = outer.inner(column, short_name(kind), None, &node.place);
        check.severity = severity(node.text_of("severity")).or(check.severity);
        check.description = node.string_of("description").or(check.description);
        let outcome =
            filter(table, &mut check, arguments).and_then(|()| add(table, check.clone(), kind, arguments, column));
        table.settle_check(&check, outcome);
    }
    Ok(())
}

/// A stated type must be read before any that another expectation would imply.
pub(super) fn states_type(kind: &str) -> bool {
    kind.contains("_type") || kind.ends_with("strftime_format")
}

pub(super) fn short_name(kind: &str) -> &str {
    let kind = kind.trim_start_matches("expect_");
    ["column_values_to_", "column_", "table_"].iter().find_map(|start| kind.strip_prefix(start)).unwrap_or(kind)
}

/// Narrows the check to its `row_condition`: Spark's SQL, or one comparison in the suite's own notation or in pandas'.
fn filter(table: &mut TableDefinition, check: &mut Check, arguments: &YamlNode) -> Result<(), Skip> {
    let Some(node) = arguments.get("row_condition") else { return Ok(()) };
    let text = node.text().unwrap_or_default().trim();
    if arguments.text_of("condition_parser") == Some("spark") {
        return table.filter(check, Some(text));
    }
    let (column, rest) = match text.strip_prefix("col(\"").and_then(|rest| rest.split_once("\")")) {
        Some(parts) => parts,
        None => text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0)),
    };
    let value = rest.trim().trim_start_matches(['<', '>', '=', '!']);
    let operator = rest.trim().strip_suffix(value).unwrap_or_default().replace("==", "=");
    let is_text = |quote| {
        value.trim().strip_prefix(quote)?.strip_suffix(quote).filter(|text: &&str| !text.contains(['"', '\'', '\\']))
    };
    let test = match (value.trim(), is_text('"').or(is_text('\''))) {
        (".notnull()" | ".notNull()", _) => "IS NOT NULL".into(),
        (_, Some(text)) => format!("{operator} {}", quote_text(text)),
        (value, _) if value.parse::<f64>().is_ok() || matches!(value, "True" | "False") => {
            format!("{operator} {value}")
        }
        _ => return skip("its `row_condition` is more than one comparison of a column with a value"),
    };
    table.filter(check, Some(&format!("{} {test}", quote_name(column))))
}

/// Adds one expectation, whose `row_condition` is already in the check.
pub(super) fn add(
    table: &mut TableDefinition,
    mut check: Check,
    kind: &str,
    arguments: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    let is_set = |value: &YamlNode| !value.is_null() && value.text().and_then(parse_flag) != Some(false);
    if let Some((key, ..)) = arguments.entries().find(|(key, _, value)| !ARGUMENTS.contains(key) && is_set(value)) {
        return skip(format!("its argument {} is not understood", quoted(key)));
    }
    if arguments.entries().any(|(.., value)| value.has("$PARAMETER")) {
        return skip("it takes a parameter, which is given only when the suite is run");
    }
    if let Some(mostly) = arguments.text_of("mostly") {
        check.threshold = Threshold::of_passing(parse_share(mostly)?);
    }
    let mut expectation = Expectation { table, check, arguments };
    match (short_name(kind), column) {
        (name, Some(column)) if !kind.starts_with("expect_table") && !name.starts_with("pair") => {
            expectation.of_column(name, column)
        }
        (name, _) => expectation.of_table(name),
    }
}

struct Expectation<'e> {
    table: &'e mut TableDefinition,
    check: Check,
    arguments: &'e YamlNode,
}

impl<'e> Expectation<'e> {
    fn argument(&self, keys: &[&str]) -> Result<&'e YamlNode, Skip> {
        keys.iter().find_map(|key| self.arguments.get(key)).ok_or_else(|| Skip(format!("it has no `{}`", keys[0])))
    }

    fn texts(&self, keys: &[&str]) -> Result<Vec<String>, Skip> {
        Ok(texts(Some(self.argument(keys)?)))
    }

    fn is_on(&self, key: &str) -> bool {
        self.arguments.text_of(key).and_then(parse_flag) == Some(true)
    }

    /// Each end that is given, and whether it is left out.
    fn ends(&self) -> [Option<(&'e YamlNode, bool)>; 2] {
        // The example in ODCS spells them in camel case.
        [["min_value", "minValue", "strict_min"], ["max_value", "maxValue", "strict_max"]].map(
            |[key, camel, strict]| {
                Some((self.argument(&[key, camel, "value"]).ok()?, self.is_on(strict) || self.is_on("strictly")))
            },
        )
    }

    fn set_threshold(&mut self) -> Result<(), Skip> {
        self.check.threshold = Threshold::default();
        for (end, [strict, loose]) in self.ends().into_iter().zip([[">", ">="], ["<", "<="]]) {
            if let Some((number, is_strict)) = end {
                self.check.threshold.and_node(if is_strict { strict } else { loose }, number)?;
            }
        }
        Ok(())
    }

    fn of_column(&mut self, name: &str, column: &str) -> Result<(), Skip> {
        match name {
            "to_exist" => self.table.expect_columns([column]),
            "be_of_type" | "be_in_type_list" => self.of_type(column),
            "match_strftime_format" if self.check.is_absolute() => {
                let format = self.argument(&["strftime_format"])?;
                let text = format.text().unwrap_or_default().replace(".%f", "%.f");
                let kind =
                    if text.contains("%H") || text.contains("%I") { FieldType::Timestamp } else { FieldType::Date };
                Ok(constraint::set_format(self.table.field(column, Some(kind))?, &text, &format.place)?)
            }
            "be_unique" => self.table.duplicates(&self.check, &[column.into()]),
            "not_be_null" => self.table.values(&self.check, column, Field { required: true, ..Field::default() }, None),
            "be_null" => {
                let column = self.table.column(column, None)?;
                self.table.rows(&self.check, &format!("{column} IS NULL"))
            }
            "quantile_values_to_be_between" => self.quantiles(column),
            _ => match self.aggregate(name, column)? {
                Some(aggregate) => self.set_threshold().and_then(|()| self.table.measure(&self.check, &aggregate)),
                None => self.of_values(name, column),
            },
        }
    }

    fn of_type(&mut self, column: &str) -> Result<(), Skip> {
        let names = self.texts(&["type_", "type_list", "column_type", "column_type_list"])?;
        // Spark says `IntegerType`, and pandas `object` for text.
        let spelled = |name: &String| match name.trim_end_matches("Type") {
            "object" | "str_" | "unicode" => "string".into(),
            "int" => "bigint".into(),
            name if name.starts_with("datetime64") => "timestamp".into(),
            name => name.to_owned(),
        };
        let kinds = names.iter().filter_map(|name| database_type(&spelled(name), &self.check.place).ok());
        let rank = |kind: &FieldType| {
            [FieldType::Int, FieldType::Bigint, FieldType::Double].iter().position(|number| number == kind)
        };
        let widest = kinds.map(|field| Some(field.kind)).reduce(|one, other| match (one?, other?) {
            (one, other) if one == other => Some(one),
            (one, other) => Some(if rank(&one)? > rank(&other)? { one } else { other }),
        });
        match widest.flatten().filter(|_| self.check.is_absolute()) {
            Some(kind) => self.table.set_type(column, kind),
            None => skip("a field has one type that stipule knows, in all messages"),
        }
    }

    fn aggregate(&mut self, name: &str, column: &str) -> Result<Option<String>, Skip> {
        let Some(measure) = name.strip_suffix("_to_be_between").filter(|measure| *measure != "value_lengths") else {
            return Ok(None);
        };
        let any = self.table.column(column, None)?;
        Ok(Some(match measure {
            "min" | "max" | "sum" | "median" => format!("{measure}({})", self.table.number(column)?),
            "mean" => format!("avg({})", self.table.number(column)?),
            "stdev" => format!("stddev({})", self.table.number(column)?),
            "unique_value_count" => format!("count(DISTINCT {any})"),
            "proportion_of_unique_values" => format!("CAST(count(DISTINCT {any}) AS DOUBLE) / nullif(count({any}), 0)"),
            "proportion_of_non_null_values" => format!("CAST(count({any}) AS DOUBLE) / nullif(count(*), 0)"),
            _ => return Ok(None),
        }))
    }

    fn quantiles(&mut self, column: &str) -> Result<(), Skip> {
        let ranges = self.argument(&["quantile_ranges"])?;
        let column = self.table.number(column)?;
        for (quantile, ends) in ranges.items_of("quantiles").iter().zip(ranges.items_of("value_ranges")) {
            let share = parse_share(quantile.text().unwrap_or_default())?.ratio();
            self.check.threshold = Threshold::default();
            for (end, operator) in ends.items().iter().zip([">=", "<="]).filter(|(end, _)| !end.is_null()) {
                self.check.threshold.and_node(operator, end)?;
            }
            self.table.measure(&self.check, &format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {column})"))?;
        }
        Ok(())
    }

    fn of_values(&mut self, name: &str, column: &str) -> Result<(), Skip> {
        let (probe, further) = self.constraints(name, column)?;
        // `mostly` is a share of the values that are there.
        if !self.check.threshold.allows_no_row() {
            self.check.only_where(format!("{} IS NOT NULL", self.table.column(column, None)?));
        }
        self.table.values(&self.check, column, probe, further)
    }

    /// The constraints that the expectation amounts to, or else its SQL.
    fn constraints(&mut self, name: &str, column: &str) -> Result<(Field, Option<String>), Skip> {
        let ends = self.ends();
        let listed = self.arguments.items_of("value_set");
        let implied = match name {
            "be_between" => ends.iter().flatten().map(|(end, _)| implied_by_bound(end)).next(),
            _ if name.contains("match_") || name.contains("lengths") => Some(FieldType::String),
            _ => implied_type(listed),
        };
        let mut probe = self.table.probe(column, implied)?;
        match name {
            "be_in_set" | "distinct_values_to_be_in_set" => {
                constraint::set_allowed(&mut probe, listed, &self.check.place)?
            }
            "not_be_in_set" => probe.forbidden = constraint::values_of_type(&probe, listed),
            "be_between" => {
                for (end, [strict, loose]) in
                    ends.into_iter().zip([[End::Above, End::AtLeast], [End::Below, End::AtMost]])
                {
                    if let Some((bound, is_strict)) = end {
                        constraint::set_bound(&mut probe, if is_strict { strict } else { loose }, bound)?;
                    }
                }
            }
            "value_lengths_to_be_between" | "value_lengths_to_equal"
                if !ends.iter().flatten().any(|(_, is_strict)| *is_strict) =>
            {
                let [least, most] = ends.map(|end| end.map(|(length, _)| length));
                constraint::set_length(&mut probe, least, most)?;
            }
            "match_regex" => {
                constraint::set_pattern(&mut probe, &constraint::ecma_pattern(self.argument(&["regex"])?))?
            }
            _ if name.contains("match_regex") || name.contains("match_like") => {
                return Ok((probe, Some(self.patterns(name, column)?)));
            }
            _ => return skip("stipule has no counterpart of this expectation"),
        }
        Ok((probe, None))
    }

    fn patterns(&mut self, name: &str, column: &str) -> Result<String, Skip> {
        let patterns =
            one_or_many(Some(self.argument(&["regex", "regex_list", "like_pattern", "like_pattern_list"])?));
        let tests = patterns.iter().map(|pattern| match name.contains("regex") {
            true => self.table.matches(column, &constraint::ecma_pattern(pattern)),
            false => {
                Ok(format!("{} LIKE {}", self.table.text(column)?, quote_text(pattern.text().unwrap_or_default())))
            }
        });
        let tests = tests.collect::<Result<Vec<_>, Skip>>()?;
        match (name.starts_with("not_"), self.arguments.text_of("match_on")) {
            _ if tests.is_empty() => skip("it lists no pattern"),
            (true, _) => Ok(format!("NOT ({})", tests.join(" OR "))),
            (_, Some("all")) => Ok(tests.join(" AND ")),
            _ => Ok(tests.join(" OR ")),
        }
    }

    fn of_table(&mut self, name: &str) -> Result<(), Skip> {
        match name {
            "row_count_to_be_between" | "row_count_to_equal" => {
                self.set_threshold().and_then(|()| self.table.row_count(&self.check))
            }
            "columns_to_match_set" | "columns_to_match_ordered_list" | "columns_to_contain_set" => {
                self.table.expect_columns(self.texts(&["column_set", "column_list"])?)?;
                if name != "columns_to_contain_set"
                    && (self.is_on("exact_match") || self.arguments.get("exact_match").is_none())
                {
                    self.table.contract.unknown_fields = UnknownFields::Forbid;
                }
                Ok(())
            }
            "compound_columns_to_be_unique" => self.table.duplicates(&self.check, &self.texts(&["column_list"])?),
            "multicolumn_sum_to_equal" => {
                let columns = self
                    .texts(&["column_list"])?
                    .iter()
                    .map(|column| self.table.number(column))
                    .collect::<Result<Vec<_>, _>>()?;
                let mut total = Threshold::default();
                total.and_node("=", self.argument(&["sum_total"])?)?;
                if columns.is_empty() {
                    skip("it names no column")
                } else {
                    self.table.rows(&self.check, &total.sql(&columns.join(" + ")))
                }
            }
            "pair_values_to_be_equal" => self.pair("IS NOT DISTINCT FROM"),
            _ if name.eq_ignore_ascii_case("pair_values_a_to_be_greater_than_b") => {
                self.pair(if self.is_on("or_equal") { ">=" } else { ">" })
            }
            "unexpected_rows_expectation" => {
                let query = self.argument(&["unexpected_rows_query"])?.text().unwrap_or_default();
                self.table.query_rows(&self.check, query)
            }
            _ => skip("stipule has no counterpart of this expectation"),
        }
    }

    fn pair(&mut self, operator: &str) -> Result<(), Skip> {
        let [a, b] =
            [self.argument(&["column_A"])?, self.argument(&["column_B"])?].map(|name| name.text().unwrap_or_default());
        let kinds = [self.table.field(a, None)?.kind.clone(), self.table.field(b, None)?.kind.clone()];
        let implied = kinds.into_iter().find(|kind| *kind != FieldType::Json);
        if implied.is_none() && operator.starts_with('>') {
            return skip("neither column has a stated type, so their order is not known");
        }
        let a = self.table.column(a, implied.clone())?;
        let b = self.table.column(b, implied)?;
        let operator = match self.arguments.text_of("ignore_row_if") {
            Some("either_value_is_missing") if !operator.starts_with('>') => "=",
            _ => operator,
        };
        self.table.rows(&self.check, &format!("{a} {operator} {b}"))
    }
}
