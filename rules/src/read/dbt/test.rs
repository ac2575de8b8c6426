//! A generic test, with the settings that say when it fails and when it warns.

use super::generic::GenericTest;
use super::names::Subject;
use crate::Severity;
use crate::model::number::parse_count;
use crate::read::table::{Check, Keys, Skip, TableDefinition, Threshold, skip};
use crate::read::{Loader, YamlNode, expectations, quoted};

/// These say where dbt keeps or runs a test.
const DESCRIPTIVE: &[&str] = &[
    "tags",
    "meta",
    "store_failures",
    "store_failures_as",
    "database",
    "schema",
    "alias",
    "group",
    "docs",
    "sql_header",
    "snowflake_warehouse",
    "static_analysis",
];

/// `unique`, `{accepted_values: {...}}` or `{test_name: unique, ...}`.
pub(super) struct DbtTest<'n> {
    node: &'n YamlNode,
    /// Without its package.
    kind: &'n str,
    /// Its arguments and its settings, which may stand under `arguments` and `config` or beside them.
    keys: Keys,
    subject: Option<Subject>,
}

impl<'n> DbtTest<'n> {
    pub fn new(node: &'n YamlNode, column: Option<Subject>) -> Self {
        let (kind, body) = Keys::of_check(node, "test_name", str::to_owned);
        let keys = body.within("arguments").or(&body.within("config")).or(&body);
        // dbt puts the column that a test stands under in the place of this argument.
        let named = keys.text("column_name").map(|name| Subject::of(name, false));
        Self { node, kind: kind.rsplit('.').next().unwrap_or(kind), subject: column.or(named), keys }
    }

    pub fn states_type(&self) -> bool {
        expectations::states_type(self.kind) || self.kind == "recency" || self.kind.ends_with("recent_data")
    }

    pub fn add(&self, table: &mut TableDefinition, loader: &Loader) {
        let keys = &self.keys;
        if keys.flag("enabled") == Some(false) {
            return;
        }
        keys.descriptive(DESCRIPTIVE);
        let column = self.subject.as_ref().map(Subject::name);
        let mut check = Check::new(column, expectations::short_name(self.kind), keys.text("name"), &self.node.place);
        check.description = keys.text("description").map(String::from);
        // SQL may hold `{{ this }}`, and the name of a table is a call.
        let filter = keys.text("where");
        let to = keys.text("to");
        let expression = keys.has("expression") && self.kind == "expression_is_true";
        let template =
            keys.mentioning("{{").or(keys.mentioning("{%")).filter(|key| !expression || *key != "expression");
        let levels = match template {
            Some(key) => skip(format!("its {} is a template, whose variables stipule does not have", quoted(key))),
            None => self.levels(&check),
        };
        match levels {
            Err(refusal) => table.settle_check(&check, Err(refusal)),
            Ok(levels) => table.enforce(levels, keys, |table, mut check| {
                table.filter(&mut check, filter)?;
                if to.is_some() && self.kind != "relationships" {
                    return skip(format!("{} is a test that only dbt can run", quoted(self.kind)));
                }
                GenericTest { table, check, keys, loader }.add(self.kind, self.subject.as_ref())
            }),
        }
    }

    /// A test fails if its count of failures meets `error_if`, and else warns if that meets `warn_if`.
    fn levels(&self, check: &Check) -> Result<Vec<Check>, Skip> {
        let severity = self.keys.word("severity", &[("error", Severity::Critical), ("warn", Severity::Warning)]);
        let limit = self.keys.take("limit", |limit| parse_count(limit.text()?).filter(|limit| *limit > 0));
        let level = |key, severity| -> Result<Check, Skip> {
            let mut breaks = Threshold::default();
            breaks.and_text(self.keys.text(key).unwrap_or("!= 0"))?;
            let mut threshold = breaks.negated();
            if threshold.percent {
                return skip(format!("its `{key}` is a percentage, which dbt does not take"));
            }
            threshold.limit = limit;
            Ok(Check { threshold, severity, ..check.clone() })
        };
        let warning = level("warn_if", Some(Severity::Warning))?;
        let error = level("error_if", severity)?;
        Ok(match severity {
            Some(Severity::Warning) => vec![warning],
            _ if error.threshold.allows_no_row() && warning.threshold.allows_zero() => vec![error],
            _ if error.threshold.sql("") == warning.threshold.sql("") => vec![error],
            _ => vec![Check { severity: Some(Severity::Critical), ..error }, warning],
        })
    }
}
