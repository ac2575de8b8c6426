//! Files of SQL: each `CREATE MATERIALIZED VIEW` is a view, and each `CREATE TABLE` a contract.

mod key;
mod script;
mod statement;
mod table;

use self::statement::Statement;
use self::table::SqlTables;
use super::{File, Loader, quoted};
use crate::{Contract, Mistake, View};

/// Statements that promise nothing about rows.
const HOUSEKEEPING: [&str; 15] = [
    "SET",
    "USE",
    "BEGIN",
    "COMMIT",
    "DROP",
    "GRANT",
    "REVOKE",
    "COMMENT ON",
    "CREATE INDEX",
    "CREATE SCHEMA",
    "CREATE DATABASE",
    "CREATE EXTENSION",
    "CREATE SEQUENCE",
    "ALTER SEQUENCE",
    "SELECT pg_catalog",
];

/// Those that fill and tune the tables of a dump. With no table beside them, they are a mistake.
const UPKEEP: [&str; 10] = [
    "INSERT",
    "UPDATE",
    "DELETE",
    "LOCK",
    "UNLOCK",
    "PRAGMA",
    "START TRANSACTION",
    "CREATE CLUSTERED",
    "CREATE NONCLUSTERED",
    "CREATE FULLTEXT",
];
/// What follows the name of a table that takes its columns from elsewhere.
const DERIVED: [&str; 4] = ["AS", "LIKE", "CLONE", "PARTITION"];

pub(super) fn recognises(file: &File) -> bool {
    let mut lines = file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    let first = lines.next().and_then(|line| line.split_whitespace().next());
    file.has_extension("sql")
        || file.has_extension("ddl")
        || first.is_some_and(|word| word.eq_ignore_ascii_case("create"))
}

pub(super) fn read(file: &File, loader: &mut Loader) -> Vec<Contract> {
    let sql = script::plain_sql(&file.text);
    let statements = loader.report(statement::split(file, &sql)).unwrap_or_default();
    let mut tables = SqlTables::default();
    let mut others = Vec::new();
    for statement in &statements {
        match statement.creates() {
            Some(("VIEW", name_at)) => {
                let view = view(statement, name_at, loader);
                loader.views.extend(view);
            }
            Some((_, name_at)) if statement.has_any(statement.name(name_at).1, &DERIVED) => {
                others.push(statement);
            }
            Some((_, name_at)) => tables.create(statement, name_at, loader),
            None if tables.amend(statement, loader) => {}
            None if statement.has_any(0, &HOUSEKEEPING) => {}
            None => others.push(statement),
        }
    }
    for statement in others.into_iter().filter(|statement| tables.is_empty() || !statement.has_any(0, &UPKEEP)) {
        let message = match statement.creates() {
            Some(_) => "this table does not list its columns".into(),
            None => format!("{} is not a statement that stipule runs", quoted(&statement.opening())),
        };
        // A dump holds much besides its tables.
        let level = if tables.is_empty() { Mistake::error } else { Mistake::warning };
        let hint = "write `CREATE MATERIALIZED VIEW name AS SELECT ...` or `CREATE TABLE name (...)`";
        loader.mistakes.push(level(&statement.place(0), message).with_hint(hint));
    }
    tables.finish(loader)
}

/// The query stays as it was typed. The engine parses it.
fn view(statement: &Statement<'_>, name_at: usize, loader: &mut Loader) -> Option<View> {
    let (parts, mut at) = statement.name(name_at);
    let name = match &parts[..] {
        [name] => Some(name),
        [schema, name] if schema.eq_ignore_ascii_case("public") => Some(name),
        _ => None,
    };
    let Some(name) = name.filter(|name| !name.is_empty() && !name.contains(char::is_control)) else {
        loader.error(&statement.place(name_at), "expected the name of a view", "views live in the schema `public`");
        return None;
    };
    let columns = statement.bracketed(at).map(|end| statement.text(std::mem::replace(&mut at, end)..end));
    if !statement.is_word(at, "AS") || at + 1 == statement.len() {
        loader.error(
            &statement.place(at),
            "expected `AS` and a query",
            "write `CREATE MATERIALIZED VIEW name AS SELECT ...`",
        );
        return None;
    }
    let query = statement.text(at + 1..statement.len());
    let sql = columns.map_or_else(|| query.into(), |columns| format!("SELECT * FROM ({query}) AS renamed {columns}"));
    Some(View { name: name.clone(), sql, metric: None, place: statement.place(at + 1) })
}
