//! The tests of dbt itself and of dbt_utils.

use super::freshness;
use super::names::{Subject, contract_of, unquoted};
use crate::model::number::parse_share;
use crate::parse_duration;
use crate::read::constraint::End;
use crate::read::expect::texts;
use crate::read::table::{
    Check, Counted, Duplicates, Keys, NullKeys, Reading, Skip, TableDefinition, Threshold, ValueTest, pasted_values,
    skip,
};
use crate::read::{Loader, YamlNode, expectations, quoted};

/// The ways to write a `fail_calc` that adds up the rows behind each failing value.
const COUNTS_OF_ROWS: [&str; 3] =
    ["sum(n_records)", "coalesce(sum(n_records),0)", "casewhencount(*)>0thensum(n_records)else0end"];

pub(super) struct GenericTest<'t> {
    pub table: &'t mut TableDefinition,
    pub check: Check,
    pub keys: &'t Keys,
    pub loader: &'t Loader,
}

impl GenericTest<'_> {
    pub fn add(mut self, kind: &str, subject: Option<&Subject>) -> Result<(), Skip> {
        self.keys.harmless("fail_calc", &["count(*)", "count(1)"]);
        match (kind, subject) {
            ("unique", Some(subject)) => self.unique(subject),
            ("not_null", Some(Subject::Expression(sql))) => self.condition(&format!("({sql}) IS NOT NULL")),
            ("expression_is_true", subject) => {
                let start = match subject {
                    Some(Subject::Column(name)) => self.table.column(name)?,
                    other => other.map(Subject::name).unwrap_or_default().into(),
                };
                self.table.filter(&mut self.check, self.keys.text("condition"))?;
                self.condition(&format!("{start} {}", self.keys.text("expression").unwrap_or_default()))
            }
            ("unique_combination_of_columns", _) => {
                self.keys.descriptive(&["quote_columns"]);
                let listed = texts(self.keys.get("combination_of_columns"));
                let subjects: Vec<_> = listed.iter().map(|name| Subject::of(name, false)).collect();
                let how = Duplicates { nulls: NullKeys::Compared, counted: Counted::Keys, ..Duplicates::default() };
                self.duplicates(&subjects, how)
            }
            ("recency", _) => self.recency(),
            (_, Some(Subject::Expression(sql))) => {
                skip(format!("{} is an expression or a nested field, and no column", quoted(sql)))
            }
            (_, column) if kind.starts_with("expect_") => {
                expectations::add_of_dbt(self.table, self.check, kind, self.keys, column.map(Subject::name))
            }
            (_, Some(Subject::Column(column))) => self.of_column(kind, column),
            (_, None) => skip(format!("{} is a test that only dbt can run", quoted(kind))),
        }
    }

    fn condition(&mut self, sql: &str) -> Result<(), Skip> {
        let passes = self.table.expression(sql, None)?;
        self.table.rows(&self.check, &passes)
    }

    /// Whether a test that gives a row for each failing value is told to count the rows that have those values.
    fn counts_rows(&self) -> bool {
        let is_known = |calc: &YamlNode| {
            let squeezed = calc.text()?.to_lowercase().replace(char::is_whitespace, "");
            COUNTS_OF_ROWS.contains(&squeezed.as_str()).then_some(())
        };
        self.check.threshold.limit.is_none() && self.keys.take("fail_calc", is_known).is_some()
    }

    fn unique(&mut self, subject: &Subject) -> Result<(), Skip> {
        let counted = if self.counts_rows() { Counted::Rows } else { Counted::Keys };
        self.duplicates(std::slice::from_ref(subject), Duplicates { counted, ..Duplicates::default() })
    }

    fn duplicates(&mut self, subjects: &[Subject], how: Duplicates) -> Result<(), Skip> {
        if subjects.iter().all(|subject| matches!(subject, Subject::Column(_))) {
            let columns: Vec<_> = subjects.iter().map(|subject| subject.name().to_owned()).collect();
            return self.table.duplicates_as(&self.check, &columns, how);
        }
        let keys = subjects.iter().map(|subject| match subject {
            Subject::Column(name) => self.table.read_as(name, Reading::Key),
            Subject::Expression(sql) => Ok(format!("({})", self.table.expression_as(sql, None, Reading::Key)?)),
        });
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        self.table.repeated_values(&self.check, &keys, how);
        Ok(())
    }

    fn recency(&mut self) -> Result<(), Skip> {
        self.check.judged_whole()?;
        self.keys.harmless("ignore_time_component", &["false"]);
        let interval = self.keys.text("interval").unwrap_or_default();
        let max = parse_duration(&format!("{interval} {}", self.keys.text("datepart").unwrap_or_default()))?;
        match Subject::of(self.keys.needed("field")?.text().unwrap_or_default(), false) {
            Subject::Column(column) => self.table.freshness_of_either(&self.check, &column, max),
            Subject::Expression(sql) => freshness::of_expression(self.table, &self.check, &sql, max),
        }
    }

    fn of_column(&mut self, kind: &str, column: &str) -> Result<(), Skip> {
        let keys = self.keys;
        match kind {
            "not_null" => self.table.values(&self.check, column, &[ValueTest::Present]),
            "relationships" => {
                let to = contract_of(keys.text("to").unwrap_or_default(), self.loader);
                let field = keys.text("field").map(|field| unquoted(field).to_owned());
                self.table.references(&self.check, &[column.into()], &to, field.as_slice())
            }
            "accepted_values" | "not_accepted_values" => {
                let listed = keys.take("values", |values| values.is_list().then(|| values.items()));
                let listed = listed.ok_or_else(|| Skip("its `values` is no list".into()))?;
                let listed = if keys.flag("quote") == Some(false) { pasted_values(listed)? } else { listed.to_vec() };
                if !self.counts_rows() && !self.check.threshold.allows_no_row() {
                    self.check.distinct = Some(self.table.read_as(column, Reading::Key)?);
                }
                let test = if kind == "accepted_values" { ValueTest::OneOf(listed) } else { ValueTest::NoneOf(listed) };
                self.table.values(&self.check, column, &[test])
            }
            "accepted_range" => {
                let is_inclusive = keys.flag("inclusive") != Some(false);
                let ends = if is_inclusive { [End::AtLeast, End::AtMost] } else { [End::Above, End::Below] };
                let mut tests = Vec::new();
                for (end, key) in ends.into_iter().zip(["min_value", "max_value"]) {
                    tests.extend(keys.get(key).map(|bound| self.table.pasted_bound(column, end, bound)).transpose()?);
                }
                self.table.values(&self.check, column, &tests)
            }
            "not_empty_string" => {
                let text = self.table.read_as(column, Reading::Text)?;
                let trimmed = if keys.flag("trim_whitespace") == Some(false) { text } else { format!("btrim({text})") };
                self.table.rows(&self.check, &format!("{trimmed} <> ''"))
            }
            "not_null_proportion" => self.not_null_proportion(column),
            "at_least_one" => {
                let holds = format!("count({}) > 0", self.table.column(column)?);
                self.of_groups(holds)
            }
            "not_constant" => {
                let holds = format!("count(DISTINCT {}) <> 1", self.table.read_as(column, Reading::Key)?);
                self.of_groups(holds)
            }
            _ => skip(format!("{} is a test that only dbt can run", quoted(kind))),
        }
    }

    fn not_null_proportion(&mut self, column: &str) -> Result<(), Skip> {
        let least = self.keys.needed("at_least")?;
        let most = self.keys.get("at_most");
        if most.is_none() && !self.keys.has("group_by_columns") {
            self.check.judged_whole()?;
            self.check.threshold = Threshold::of_passing(parse_share(least.text().unwrap_or_default())?);
            return self.table.values(&self.check, column, &[ValueTest::Present]);
        }
        let mut bounds = Threshold::default();
        bounds.and_node(">=", least)?;
        if let Some(most) = most {
            bounds.and_node("<=", most)?;
        }
        let share = format!("CAST(count({}) AS DOUBLE) / nullif(count(*), 0)", self.table.column(column)?);
        self.of_groups(bounds.sql(&share))
    }

    /// A condition on aggregates, for all rows or for each group of them.
    fn of_groups(&mut self, holds: String) -> Result<(), Skip> {
        self.check.judged_whole()?;
        self.table.group(&mut self.check, &texts(self.keys.get("group_by_columns")))?;
        self.table.add_check(&self.check, holds, None);
        Ok(())
    }
}
