//! A PostgreSQL table that holds the valid messages.

use super::LeftOut;
use crate::sql::SqlDialect::Postgres;
use crate::sql::postgres::{column_type, rule_condition, text};
use crate::sql::quote_name;
use crate::{Contract, NullMeans, RuleKind};

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    let table = quote_name(&contract.name);
    let mut lines = Vec::new();
    let mut comments: Vec<_> =
        contract.description.iter().map(|about| format!("TABLE {table} IS {}", text(about))).collect();
    for field in &contract.fields {
        let column = Postgres.name(&field.name);
        let mut line = format!("{column} {}", column_type(field));
        if field.required && field.null_means != NullMeans::Value {
            line += " NOT NULL";
            left_out.keep_of(&field.name, &["required"]);
        }
        if field.unique.is_some() && contract.primary_key != [field.name.as_str()] {
            line += " UNIQUE";
        }
        left_out.keep_of(&field.name, &["unique"]);
        for (constraint, condition) in Postgres.conditions(field, &column) {
            line += &format!(" CHECK ({condition})");
            left_out.keep_of(&field.name, &[constraint.into()]);
        }
        left_out.note_jsonb(field);
        lines.push(line);
        if let Some(about) = &field.description {
            comments.push(format!("COLUMN {table}.{column} IS {}", text(about)));
        }
    }
    let columns = |paths: &[String]| {
        let is_column = |path: &String| contract.fields.iter().any(|field| field.name == *path);
        (!paths.is_empty() && paths.iter().all(is_column))
            .then(|| paths.iter().map(|path| quote_name(path)).collect::<Vec<_>>().join(", "))
    };
    if let Some(key) = columns(&contract.primary_key) {
        lines.push(format!("PRIMARY KEY ({key})"));
        left_out.keep("primary_key");
    }
    for rule in &contract.rules {
        let constraint = match &rule.kind {
            RuleKind::Unique { fields, .. } => columns(fields).map(|key| format!("UNIQUE ({key})")),
            _ => rule_condition(contract, rule)
                .map(|condition| format!("CONSTRAINT {} CHECK ({condition})", quote_name(&rule.name))),
        };
        // A table cannot let a share of its rows break a constraint.
        if let Some(constraint) = constraint.filter(|_| rule.alerting.allows_no_failure()) {
            lines.push(constraint);
            left_out.keep(&rule.name);
        }
    }
    let comments: String = comments.iter().map(|comment| format!("COMMENT ON {comment};\n")).collect();
    format!("CREATE TABLE {table} (\n  {}\n);\n{comments}", lines.join(",\n  "))
}
