//! The kinds of check that the formats for tables have in common.

use super::{Reading, Skip, TableDefinition, Threshold, skip};
use crate::{Alerting, Place, Rule, RuleKind, Severity, Share};

/// What any check may state besides its subject.
#[derive(Clone, Default)]
pub(crate) struct Check {
    /// The user's name for it, or one made from what it checks.
    pub id: String,
    /// The id is the user's, so the check stays a rule of that name.
    pub is_named: bool,
    pub description: Option<String>,
    pub severity: Option<Severity>,
    /// The rows that it looks at, in SQL that is ready to run.
    pub filter: Option<String>,
    pub threshold: Threshold,
    /// Paths or SQL: an aggregate must hold for each group of these.
    pub by: Vec<String>,
    /// In SQL: the threshold counts the distinct values of this among the failing rows, and not the rows.
    pub distinct: Option<String>,
    pub place: Place,
}

impl Check {
    /// A check with the id `COLUMN.KIND`, unless it has a name.
    pub fn new(column: Option<&str>, kind: &str, name: Option<&str>, place: &Place) -> Self {
        let name = name.map(str::trim).filter(|name| !name.is_empty() && !name.starts_with("sla."));
        let made = || column.map_or_else(|| kind.into(), |column| format!("{column}.{kind}"));
        let id = name.map_or_else(made, String::from).replace(char::is_control, " ");
        Self { id, is_named: name.is_some(), place: place.clone(), ..Self::default() }
    }

    /// A check inside this one, which has its name, severity and filter unless it says otherwise.
    pub fn inner(&self, column: Option<&str>, kind: &str, name: Option<&str>, place: &Place) -> Self {
        let Self { id, is_named, place, .. } =
            Self::new(column, kind, name.or(self.is_named.then_some(&self.id)), place);
        Self { id, is_named, place, ..self.clone() }
    }

    pub fn only_where(&mut self, condition: String) {
        self.filter = Some(match self.filter.take() {
            Some(earlier) => format!("({earlier}) AND ({condition})"),
            None => condition,
        });
    }

    /// Every row must pass.
    pub fn is_absolute(&self) -> bool {
        self.filter.is_none() && self.threshold.allows_no_row()
    }

    /// Refuses a count of failures to tolerate, for a check that either holds or does not.
    pub fn judged_whole(&self) -> Result<(), Skip> {
        match self.threshold.allows_no_row() {
            true => Ok(()),
            false => skip("it tolerates some failures, and this check counts no rows"),
        }
    }

    pub(super) fn where_clause(&self) -> String {
        self.filter.as_ref().map_or_else(String::new, |filter| format!(" WHERE {filter}"))
    }

    /// The comparison of a count of rows with the threshold.
    pub(super) fn holds_of(&self, count: &str, all: &str) -> String {
        match self.threshold.percent {
            true => self.threshold.sql(&format!("100 * CAST({count} AS DOUBLE) / nullif({all}, 0)")),
            false => self.threshold.sql(count),
        }
    }

    /// How a constraint that stands for this check alerts.
    fn alerting(&self) -> Alerting {
        Alerting { severity: self.severity, threshold: self.threshold.passing_share(), ..Alerting::default() }
    }
}

impl TableDefinition {
    /// Counts the rows for which `passes` is false.
    pub fn rows(&mut self, check: &Check, passes: &str) -> Result<(), Skip> {
        let share = check.threshold.passing_share();
        if share.is_some() || check.threshold.allows_no_row() {
            self.add_check(check, passes.into(), share);
            return Ok(());
        }
        let counted = check.distinct.as_ref().map_or("*".into(), |value| format!("DISTINCT {value}"));
        let failing = format!("count({counted}) FILTER (WHERE NOT ({passes}))");
        self.add_check(check, check.holds_of(&failing, "count(*)"), None);
        Ok(())
    }

    /// Has an aggregate judged for each group of these columns.
    pub fn group(&mut self, check: &mut Check, columns: &[String]) -> Result<(), Skip> {
        for column in columns {
            let key = match column.contains('(') {
                true => self.expression_as(column, None, Reading::Key)?,
                false => self.path(column)?,
            };
            check.by.push(key);
        }
        Ok(())
    }

    /// Compares an aggregate function of a column's numbers with the threshold.
    pub fn measure_numbers(&mut self, check: &Check, function: &str, column: &str) -> Result<(), Skip> {
        // A double keeps the order of all numbers but those that it cannot tell from the threshold.
        let is_exact = function == "sum" || matches!(function, "min" | "max") && check.threshold.exceeds_a_double();
        let value = self.read_as(column, if is_exact { Reading::Exact } else { Reading::Double })?;
        self.measure(check, &format!("{function}({value})"))
    }

    /// Compares an aggregate with the threshold.
    pub fn measure(&mut self, check: &Check, aggregate: &str) -> Result<(), Skip> {
        if !check.threshold.is_stated() {
            return skip("it has no threshold");
        }
        self.add_check(check, check.threshold.sql(aggregate), None);
        Ok(())
    }

    pub fn row_count(&mut self, check: &Check) -> Result<(), Skip> {
        if check.threshold.percent {
            return skip("a count of all rows is no percentage");
        } else if check.threshold.allows_zero() || !check.by.is_empty() {
            return self.measure(check, "count(*)");
        }
        // A window rule does not judge a window that is empty, and this one must.
        let query = format!("SELECT count(*) FROM {}{}", self.relation(), check.where_clause());
        self.measure_query(check, &query);
        Ok(())
    }

    /// Compares the one value of a query with the threshold.
    pub(super) fn measure_query(&mut self, check: &Check, query: &str) {
        let holds = check.threshold.sql("measured");
        let query = format!("SELECT measured FROM ({query}) AS result (measured) WHERE NOT ({holds})");
        self.add_rule(check, RuleKind::Query { query, windowed: true }, None);
    }

    /// A row rule, or a window rule if the SQL aggregates.
    pub fn add_check(&mut self, check: &Check, sql: String, threshold: Option<Share>) {
        let filter = check.filter.clone();
        let kind = RuleKind::Check { check: sql, filter, by: check.by.clone(), window: None, min_rows: None };
        self.add_rule(check, kind, threshold);
    }

    pub fn add_rule(&mut self, check: &Check, kind: RuleKind, threshold: Option<Share>) {
        let name = self.unused(&check.id);
        let alerting = Alerting { severity: check.severity, threshold, ..Alerting::default() };
        let description = check.description.clone();
        self.contract.rules.push(Rule {
            description,
            alerting,
            is_foreign: true,
            ..Rule::new(name, kind, &check.place)
        });
    }

    /// Gives a constraint the severity and the tolerance of the check that asks for it.
    pub(super) fn set_alerting(&mut self, id: &str, check: &Check) {
        let alerting = check.alerting();
        if alerting != Alerting::default() && !self.ids.contains_key(id) {
            self.count_id(id, 1);
            self.contract.overrides.push((id.into(), alerting, check.place.clone()));
        }
    }

    /// Whether a constraint that is already there alerts as the check would.
    pub(super) fn alerts_as(&self, id: &str, check: &Check) -> bool {
        let own = self.contract.overrides.iter().find(|(overridden, ..)| overridden == id);
        own.map_or_else(Alerting::default, |(_, alerting, _)| alerting.clone()) == check.alerting()
    }
}
