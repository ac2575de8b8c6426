//! Files of SQL: each `CREATE TABLE` is a contract, and each `CREATE MATERIALIZED VIEW` a view.
//!
//! A `script` is cut into statements, which `run` against a `catalog` as they would in the database. Only then does
//! each table that is wanted become a `contract`, so a fault in any other refuses nothing.

mod alter;
mod catalog;
mod change;
mod column;
mod column_type;
mod condition;
mod constraint;
mod contract;
mod create;
mod definition;
mod dialect;
mod expression;
mod field;
mod flink;
mod ksql;
mod layout;
mod naming;
mod opening;
mod qualified_name;
mod run;
mod script;
mod statement;
mod translation;
mod user_type;
mod view;

use self::definition::TableKind;
pub(crate) use self::dialect::Dialect;
use self::naming::Naming;
use self::run::Definitions;
use self::script::Script;
use self::statement::Context;
use self::view::ViewDefinition;
use super::{File, Loader, quoted};
use crate::{Contract, Level, Mistake, Place, View};

const HINT: &str = "write `CREATE MATERIALIZED VIEW name AS SELECT ...` or `CREATE TABLE name (...)`";

/// What a native contract asks of the file that is its schema.
#[derive(Default)]
pub(super) struct Request {
    pub wanted: Wanted,
    /// Debezium's `topic.prefix`.
    pub topic_prefix: Option<(String, Place)>,
    /// The messages are what Debezium captured from these tables.
    pub is_change_stream: bool,
}

#[derive(Default)]
pub(super) enum Wanted {
    #[default]
    Every,
    Listed(Vec<TableName>),
    One {
        table: TableName,
        contract_name: Option<String>,
        /// The only table of a file will do, whatever its name.
        takes_only_table: bool,
    },
}

/// A table as a native contract names it: `orders` or `public.orders`.
pub(super) struct TableName {
    pub text: String,
    pub place: Place,
}

pub(super) fn recognises(file: &File) -> bool {
    let mut lines = file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    let first = lines.next().and_then(|line| line.split_whitespace().next());
    ["sql", "ddl", "ksql", "hql"].iter().any(|extension| file.has_extension(extension))
        || first.is_some_and(|word| word.eq_ignore_ascii_case("create"))
        || Dialect::of_dump(&file.text).is_some()
}

pub(super) fn read(file: &File, loader: &mut Loader) -> Vec<Contract> {
    read_tables(file, &Request::default(), loader)
}

pub(super) fn read_tables(file: &File, request: &Request, loader: &mut Loader) -> Vec<Contract> {
    if is_template(&file.text) {
        return Vec::new();
    }
    let dialect = dialect_of(file, request);
    let script = Script::new(&file.text, dialect);
    let context = Context { file, sql: &script.sql, dialect, folds_names: request.is_change_stream };
    let Definitions { catalog, views, row_statements, mut mistakes } = run::run(context, &script);
    let is_dump = Dialect::of_dump(&file.text).is_some();
    let shared_names = loader.shared_names.clone();
    let mut naming = Naming::new(&catalog, request, &shared_names, is_dump);
    if let Some(at) = script.unclosed {
        let hides_definition = file.text[at..].to_ascii_lowercase().contains("create ") || !catalog.tables.is_empty();
        let level = if hides_definition { Mistake::error } else { Mistake::warning };
        mistakes.push(level(&file.place_of(at), "this quote or comment is never closed").with_hint("close it"));
    }

    let derived = catalog.tables.iter().filter(|table| table.kind == TableKind::Derived && !table.is_dropped);
    let is_of_database = naming.has_tables() || derived.clone().next().is_some();
    if !is_dump {
        keep_views(views, is_of_database, &row_statements, &mut mistakes, loader);
    }
    if matches!(request.wanted, Wanted::Every) {
        for table in derived {
            let message = format!("{} does not list its columns, so it is left out", quoted(&table.name.name));
            mistakes.push(
                Mistake::warning(&table.place, message).with_hint("write `CREATE TABLE name (column TYPE, ...)`"),
            );
        }
    }
    let mut contracts = Vec::new();
    for at in naming.select(&mut mistakes) {
        let mut contract = contract::contract(at, &naming, loader);
        if let Some((prefix, place)) = &request.topic_prefix {
            contract.source.topic = loader.report(naming.topic(at, prefix, place));
        }
        contracts.push(contract);
    }
    loader.has_tables |= !contracts.is_empty();
    loader.mistakes.append(&mut mistakes);
    contracts
}

/// Whether it is a model or a macro of dbt, which is a query in Jinja.
fn is_template(text: &str) -> bool {
    let starts_definition =
        |line: &str| line.trim_start().get(..7).is_some_and(|it| it.eq_ignore_ascii_case("create "));
    text.contains("{% macro")
        || text.contains("{%- macro")
        || (text.contains("{{") || text.contains("{%")) && !text.lines().any(starts_definition)
}

/// Under a topic prefix, plain SQL is taken for PostgreSQL's, unless it has MySQL's `USE`.
fn dialect_of(file: &File, request: &Request) -> Dialect {
    let is_use = |line: &str| line.trim_start().get(..4).is_some_and(|word| word.eq_ignore_ascii_case("use "));
    match Dialect::detect(&file.text) {
        Dialect::Other if request.topic_prefix.is_none() => Dialect::Other,
        Dialect::Other if file.text.lines().any(is_use) => Dialect::MySql,
        Dialect::Other => Dialect::PostgreSql,
        found => found,
    }
}

/// A materialized view in a file of views is stipule's, and must run. Any other view may be a database's.
fn keep_views(
    views: Vec<ViewDefinition>,
    is_of_database: bool,
    row_statements: &[(String, Place)],
    mistakes: &mut Vec<Mistake>,
    loader: &mut Loader,
) {
    let mut has_own_view = false;
    let defines_nothing = views.is_empty() && !is_of_database;
    for ViewDefinition { is_materialized, view, place } in views {
        let is_foreign = is_of_database || !is_materialized;
        match view {
            // It promises nothing about rows, and keeping it up to date has a cost.
            _ if is_of_database && !is_materialized => {}
            Some(Ok(view)) => loader.views.push(View { is_foreign, ..view }),
            Some(Err(mistake)) if !is_foreign => mistakes.push(mistake),
            Some(Err(_)) | None => {
                let warning = Mistake::warning(&place, "this view is a database's, so it is left out");
                mistakes.push(warning.with_hint("a view for stipule is `CREATE MATERIALIZED VIEW name AS SELECT ...`"));
                continue;
            }
        }
        has_own_view |= !is_foreign;
    }
    let (level, count) = match has_own_view {
        true => (Level::Error, row_statements.len()),
        false => (Level::Warning, usize::from(defines_nothing)),
    };
    for (opening, place) in row_statements.iter().take(count) {
        let message = format!("{} is not a statement that stipule runs", quoted(opening));
        mistakes.push(Mistake { level, ..Mistake::error(place, message).with_hint(HINT) });
    }
}
