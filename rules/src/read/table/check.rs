//! The kinds of check that the formats for tables have in common.

use super::{Skip, TableDefinition, Threshold, implied_type, skip};
use crate::read::YamlNode;
use crate::read::constraint::{UNIQUE_WITHIN, values_of_type};
use crate::{Alerting, CheckKind, Field, Place, Rule, RuleKind, Severity, Share};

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

    fn where_clause(&self) -> String {
        self.filter.as_ref().map_or_else(String::new, |filter| format!(" WHERE {filter}"))
    }

    /// The comparison of a count of rows with the threshold.
    fn holds_of(&self, count: &str, all: &str) -> String {
        match self.threshold.percent {
            true => self.threshold.sql(&format!("100 * CAST({count} AS DOUBLE) / nullif({all}, 0)")),
            false => self.threshold.sql(count),
        }
    }
}

impl TableDefinition {
    /// Holds a column to the constraints of `probe` and to a `further` condition in SQL.
    pub fn values(&mut self, check: &Check, column: &str, probe: Field, further: Option<String>) -> Result<(), Skip> {
        if let [constraint] = Vec::from_iter(probe.constraints())[..]
            && further.is_none()
            && check.is_absolute()
            && !check.is_named
            && adopt(self.field(column, None)?, &probe, constraint)
        {
            let id = format!("{}.{constraint}", self.path(column)?);
            self.set_severity(&id, check);
            return Ok(());
        }
        let passes = self.condition(column, &probe, further)?;
        self.rows(check, &passes)
    }

    /// Counts the rows in which a column is NULL, has one of the `listed` values, or breaks a `further` condition.
    pub fn missing(
        &mut self,
        check: &Check,
        column: &str,
        listed: &[YamlNode],
        further: Option<String>,
    ) -> Result<(), Skip> {
        let mut probe = self.probe(column, implied_type(listed))?;
        probe.required = true;
        probe.forbidden = values_of_type(&probe, listed);
        self.values(check, column, probe, further)
    }

    /// Counts the rows for which `passes` is false.
    pub fn rows(&mut self, check: &Check, passes: &str) -> Result<(), Skip> {
        match check.threshold.passing_share() {
            _ if check.threshold.allows_no_row() => self.add_check(check, passes.into(), None),
            Some(share) => self.add_check(check, passes.into(), Some(share)),
            None => {
                let failing = format!("count(*) FILTER (WHERE NOT ({passes}))");
                self.add_check(check, check.holds_of(&failing, "count(*)"), None);
            }
        }
        Ok(())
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
        } else if check.threshold.allows_zero() {
            return self.measure(check, "count(*)");
        }
        // A window rule does not judge a window that is empty, and this one must.
        let query = format!("SELECT count(*) FROM {}{}", self.relation(), check.where_clause());
        self.measure_query(check, &query);
        Ok(())
    }

    /// Counts the rows that repeat an earlier one in these columns, none of which is NULL.
    pub fn duplicates(&mut self, check: &Check, columns: &[String]) -> Result<(), Skip> {
        let fields = columns.iter().map(|column| self.key_path(column)).collect::<Result<Vec<_>, _>>()?;
        let keys = fields.iter().map(|path| self.column(path, None)).collect::<Result<Vec<_>, _>>()?;
        match (&fields[..], &keys[..]) {
            ([], _) => return skip("it names no field"),
            ([path], _) if check.is_absolute() && !check.is_named => {
                self.field(path, None)?.unique = Some(UNIQUE_WITHIN);
                self.set_severity(&format!("{path}.unique"), check);
            }
            _ if check.is_absolute() => self.add_rule(check, RuleKind::Unique { fields, within: UNIQUE_WITHIN }, None),
            (_, [key]) => {
                let surplus = format!("count({key}) - count(DISTINCT {key})");
                self.add_check(check, check.holds_of(&surplus, "count(*)"), None);
            }
            _ => {
                let whole = keys.iter().map(|key| format!("{key} IS NOT NULL")).collect::<Vec<_>>().join(" AND ");
                let from = format!("{}{}", self.relation(), check.where_clause());
                let keys = keys.join(", ");
                let groups = format!("SELECT count(*) AS n, {whole} AS whole FROM {from} GROUP BY {keys}");
                let holds = check.holds_of("sum(CASE WHEN whole THEN n - 1 ELSE 0 END)", "sum(n)");
                let query = format!("SELECT sum(n) AS messages FROM ({groups}) AS keyed HAVING NOT ({holds})");
                self.add_rule(check, RuleKind::Query { query, windowed: true }, None);
            }
        }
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
        let kind =
            RuleKind::Check { check: sql, filter: check.filter.clone(), by: Vec::new(), window: None, min_rows: None };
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

    /// Gives a constraint the severity of the first check that asks for it with one.
    pub(super) fn set_severity(&mut self, id: &str, check: &Check) {
        if check.severity.is_some() && self.ids.insert(id.into(), 1).is_none() {
            let alerting = Alerting { severity: check.severity, ..Alerting::default() };
            self.contract.overrides.push((id.into(), alerting, check.place.clone()));
        }
    }
}

/// Gives the field the probe's constraint, unless it has another of that kind.
fn adopt(field: &mut Field, probe: &Field, constraint: CheckKind) -> bool {
    if field.constraints().any(|taken| taken == constraint) {
        return constraint == CheckKind::Required;
    }
    match constraint {
        CheckKind::Required => field.required = true,
        CheckKind::Enum => field.allowed.clone_from(&probe.allowed),
        CheckKind::Forbidden => field.forbidden.clone_from(&probe.forbidden),
        CheckKind::Range => {
            field.minimum.clone_from(&probe.minimum);
            field.maximum.clone_from(&probe.maximum);
        }
        CheckKind::Length => {
            field.min_length = probe.min_length;
            field.max_length = probe.max_length;
        }
        CheckKind::Pattern => field.pattern.clone_from(&probe.pattern),
        CheckKind::Format => field.format.clone_from(&probe.format),
        _ => return false,
    }
    true
}
