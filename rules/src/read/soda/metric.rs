//! The metrics that all of Soda's languages share.

use super::validity::{Language, MISSING_KEYS, VALIDITY_KEYS, Validity};
use crate::read::quoted;
use crate::read::table::{
    Check, Counted, Duplicates, Keys, NullKeys, Rank, Reading, Skip, TableDefinition, ValueTest, skip,
};

/// These say only how Soda reports a check.
pub(super) const DESCRIPTIVE: &[&str] = &[
    "attributes",
    "qualifier",
    "identity",
    "description",
    "store_failed_rows",
    "collect_failed_rows",
    "failed_rows_query",
    "samples_limit",
    "samples_columns",
];
const OF_NUMBERS: [&str; 10] =
    ["avg", "sum", "min", "max", "stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"];

pub(super) struct Metric<'m> {
    pub table: &'m mut TableDefinition,
    pub check: Check,
    pub keys: &'m Keys,
    pub language: Language,
}

impl Metric<'_> {
    /// Holds one metric of some columns to the check's threshold.
    pub fn add(&mut self, name: &str, columns: &[String]) -> Result<(), Skip> {
        self.table.filter(&mut self.check, self.keys.text("filter"))?;
        let is_share = name.ends_with("_percent");
        match self.language {
            // SodaCL passes over a `%` in a threshold.
            Language::SodaCl => {
                self.check.threshold.percent = is_share;
                self.check.threshold.is_rounded = true;
            }
            Language::Version4 => self.check.threshold.percent |= is_share,
        }
        let kind = name
            .trim_start_matches("no_")
            .trim_end_matches("_percent")
            .trim_end_matches("_count")
            .trim_end_matches("_values");
        match (kind, columns) {
            ("row", _) => self.table.row_count(&self.check),
            ("duplicate", _) => self.duplicates(columns),
            ("missing", [column]) => {
                // What is valid has no bearing on what is missing.
                self.keys.descriptive(&VALIDITY_KEYS);
                let mut tests = vec![ValueTest::Present];
                tests.extend(self.validity(column).not_missing()?);
                self.table.values(&self.check, column, &tests)
            }
            ("invalid", [column]) => self.invalid(column),
            ("percentile" | "percentile_disc", [column, share]) => {
                self.leave_out_bad_values(column)?;
                self.table.quantile(&self.check, column, share, Rank::Cumulative)
            }
            (_, [column]) if OF_NUMBERS.contains(&kind) => {
                if self.validity(column).has_named_format() {
                    return skip("it reads numbers out of texts in one of Soda's formats");
                }
                self.leave_out_bad_values(column)?;
                self.table.measure_numbers(&self.check, if kind == "variance" { "var_samp" } else { kind }, column)
            }
            ("avg_length" | "min_length" | "max_length" | "avgLength" | "minLength" | "maxLength", [column]) => {
                self.leave_out_bad_values(column)?;
                let text = self.table.read_as(column, Reading::Text)?;
                self.table.measure(&self.check, &format!("{}(character_length({text}))", &kind[..3]))
            }
            _ => skip(format!("{} is not a metric that stipule measures, or lacks its column", quoted(name))),
        }
    }

    fn validity<'v>(&'v mut self, column: &'v str) -> Validity<'v> {
        Validity { table: self.table, column, keys: self.keys, language: self.language }
    }

    /// An aggregate is of the values that are not missing, and in SodaCL also valid.
    fn leave_out_bad_values(&mut self, column: &str) -> Result<(), Skip> {
        let mut tests = self.validity(column).not_missing()?;
        if self.language == Language::SodaCl {
            tests.extend(self.validity(column).valid()?);
        }
        self.keep_only(column, &tests)
    }

    fn keep_only(&mut self, column: &str, tests: &[ValueTest]) -> Result<(), Skip> {
        if !tests.is_empty() {
            self.check.only_where(self.table.condition(column, tests)?);
        }
        Ok(())
    }

    fn duplicates(&mut self, columns: &[String]) -> Result<(), Skip> {
        let how = match (self.language, columns) {
            (Language::SodaCl, _) => {
                // SodaCL takes these keys here too, and compares all values nonetheless.
                self.keys.descriptive(&MISSING_KEYS);
                self.keys.descriptive(&VALIDITY_KEYS);
                Duplicates { counted: Counted::Keys, ..Duplicates::default() }
            }
            (Language::Version4, [column]) => {
                let tests = self.validity(column).not_missing()?;
                self.keep_only(column, &tests)?;
                Duplicates { is_share_of_compared: true, ..Duplicates::default() }
            }
            (Language::Version4, _) => Duplicates { nulls: NullKeys::Compared, ..Duplicates::default() },
        };
        self.table.duplicates_as(&self.check, columns, how)
    }

    fn invalid(&mut self, column: &str) -> Result<(), Skip> {
        let mut tests = self.validity(column).valid()?;
        let not_missing = self.validity(column).not_missing()?;
        if let Some(key) = ["valid_reference_data", "valid_values_reference_data"].iter().find(|key| self.keys.has(key))
        {
            if !not_missing.is_empty() {
                return skip("a reference cannot pass over values that count as missing");
            }
            let reference = self.keys.within(key);
            let dataset = reference.text("dataset").unwrap_or_default().rsplit('/').next().unwrap_or_default();
            let to = reference.text("column").map(String::from);
            self.table.references(&self.check, &[column.into()], dataset, to.as_slice())?;
            if tests.is_empty() {
                return Ok(());
            }
        }
        let includes_null = self.keys.flag("include_null") == Some(true);
        if tests.is_empty() {
            // A mistyped key is the likelier cause, and the better reason to give.
            self.keys.all_taken()?;
        }
        // A value that counts as missing is never invalid.
        if !not_missing.is_empty() {
            let is_there = self.table.condition(column, &not_missing)?;
            let is_valid = self.table.condition(column, &tests)?;
            tests = vec![ValueTest::Sql(format!("(CASE WHEN {is_there} THEN {is_valid} END)"))];
        }
        if includes_null {
            tests.push(ValueTest::Present);
        }
        self.table.values(&self.check, column, &tests)
    }

    /// The rows for which a condition is true, or those of a query.
    pub fn failed_rows(&mut self, [condition, query]: [&str; 2]) -> Result<(), Skip> {
        if let Some(condition) = self.keys.text(condition) {
            self.table.filter(&mut self.check, self.keys.text("filter"))?;
            let fails = self.table.expression(condition, None)?;
            return self.table.failing_rows(&self.check, &fails);
        }
        // This says only what a percentage is of, and the rows of a query are taken as none.
        if !self.check.threshold.percent {
            self.keys.descriptive(&["rows_tested_query"]);
        }
        match self.keys.text(query) {
            Some(query) => self.table.query_rows(&self.check, query),
            None => skip("it has neither a condition nor a query"),
        }
    }

    /// An aggregate, or the one value of a query.
    pub fn of_sql(&mut self, [expression, query]: [&str; 2]) -> Result<(), Skip> {
        if let Some(expression) = self.keys.text(expression) {
            self.table.filter(&mut self.check, self.keys.text("filter"))?;
            let aggregate = self.table.expression_as(expression, None, Reading::Exact)?;
            return self.table.measure(&self.check, &format!("({aggregate})"));
        }
        match self.keys.text(query) {
            Some(query) => self.table.query_value(&self.check, query, None),
            None => skip("it has neither an expression nor a query"),
        }
    }
}
