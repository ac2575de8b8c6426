//! Checks for duplicates, which each tool counts in its own way.

use super::{Check, Reading, Skip, TableDefinition, skip};
use crate::RuleKind;
use crate::read::constraint::UNIQUE_WITHIN;

/// What becomes of a key in which a column is NULL.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum NullKeys {
    #[default]
    Ignored,
    IgnoredIfAllNull,
    Compared,
}

/// What a key that occurs three times counts as.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Counted {
    /// Two.
    #[default]
    SurplusRows,
    /// One.
    Keys,
    /// Three.
    Rows,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Duplicates {
    pub nulls: NullKeys,
    pub counted: Counted,
    /// A percentage is of the rows that are not ignored, and not of all.
    pub is_share_of_compared: bool,
}

fn each(keys: &[String], test: &str, joint: &str) -> String {
    keys.iter().map(|key| format!("{key} {test}")).collect::<Vec<_>>().join(joint)
}

impl TableDefinition {
    /// Counts the rows that repeat an earlier one in these columns, none of which is NULL.
    pub fn duplicates(&mut self, check: &Check, columns: &[String]) -> Result<(), Skip> {
        self.duplicates_as(check, columns, Duplicates::default())
    }

    pub fn duplicates_as(&mut self, check: &Check, columns: &[String], how: Duplicates) -> Result<(), Skip> {
        let fields = columns.iter().map(|column| self.key_path(column)).collect::<Result<Vec<_>, _>>()?;
        match &fields[..] {
            [] => return skip("it names no field"),
            _ if !check.is_absolute() => {
                let keys = self.keys(&fields)?;
                self.repeated_values(check, &keys, how);
                return Ok(());
            }
            [path] if !check.is_named && self.declared(path)?.unique.is_none() => {
                self.field(path, None)?.unique = Some(UNIQUE_WITHIN);
                self.set_alerting(&format!("{path}.unique"), check);
            }
            [path] if !check.is_named && self.alerts_as(&format!("{path}.unique"), check) => {}
            _ => {
                // The constraint has the id that such a check would get.
                if let [path] = &fields[..]
                    && self.declared(path)?.unique.is_some()
                {
                    self.count_id(&format!("{path}.unique"), 1);
                }
                let kind = RuleKind::Unique { fields: fields.clone(), within: UNIQUE_WITHIN };
                self.add_rule(check, kind, check.threshold.passing_share());
            }
        }
        // `unique` passes over a key with a NULL in it.
        if how.nulls == NullKeys::Compared || how.nulls == NullKeys::IgnoredIfAllNull && fields.len() > 1 {
            let keys = self.keys(&fields)?;
            let filter = Some(each(&keys, "IS NULL", " OR "));
            self.repeated_values(&Check { id: format!("{}_with_null", check.id), filter, ..check.clone() }, &keys, how);
        }
        Ok(())
    }

    fn keys(&mut self, fields: &[String]) -> Result<Vec<String>, Skip> {
        fields.iter().map(|path| self.read_as(path, Reading::Key)).collect()
    }

    /// Counts the duplicates of some expressions that are ready to run, within the window.
    pub fn repeated_values(&mut self, check: &Check, keys: &[String], how: Duplicates) {
        if let [key] = keys
            && how.nulls != NullKeys::Compared
            && (how.counted == Counted::SurplusRows || check.threshold.allows_no_row())
        {
            let all = if how.is_share_of_compared { format!("count({key})") } else { "count(*)".into() };
            let surplus = format!("count({key}) - count(DISTINCT {key})");
            return self.add_check(check, check.holds_of(&surplus, &all), None);
        }
        let compared = match how.nulls {
            NullKeys::Ignored => each(keys, "IS NOT NULL", " AND "),
            NullKeys::IgnoredIfAllNull => each(keys, "IS NOT NULL", " OR "),
            NullKeys::Compared => "true".into(),
        };
        let count = match how.counted {
            Counted::SurplusRows => "sum(CASE WHEN whole THEN n - 1 ELSE 0 END)",
            Counted::Keys => "sum(CASE WHEN whole AND n > 1 THEN 1 ELSE 0 END)",
            Counted::Rows => "sum(CASE WHEN whole AND n > 1 THEN n ELSE 0 END)",
        };
        let all = if how.is_share_of_compared { "sum(CASE WHEN whole THEN n ELSE 0 END)" } else { "sum(n)" };
        let from = format!("{}{}", self.relation(), check.where_clause());
        let groups = format!("SELECT count(*) AS n, {compared} AS whole FROM {from} GROUP BY {}", keys.join(", "));
        let holds = check.holds_of(count, all);
        let query = format!("SELECT {count} AS duplicates FROM ({groups}) AS keyed HAVING NOT ({holds})");
        self.add_rule(check, RuleKind::Query { query, windowed: true }, None);
    }
}
