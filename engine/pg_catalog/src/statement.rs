//! Tells catalog queries from others, and answers them.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use crate::bind::{Binder, name, name_parts};
use crate::cast::cast;
use crate::catalog::{Catalog, INFORMATION_SCHEMA, PG_CATALOG, system_table};
use crate::database::Database;
use crate::error::{Error, Result};
use crate::functions::SYSTEM_FUNCTIONS;
use crate::run::Runner;
use crate::types::Type;
use crate::value::Value;

/// How deep brackets and subqueries may nest in the parser's own count.
const PARSER_DEPTH: usize = 100;

/// Whether a query with this name or keyword in it may be for the catalog. It spares other queries from being parsed.
pub fn is_catalog_word(word: &str, is_called: bool) -> bool {
    let is_function = || SYSTEM_FUNCTIONS.iter().any(|function| function.names.split_whitespace().any(|it| it == word));
    match word {
        // Queries on data have these too.
        "now" | "current_timestamp" | "age" => false,
        INFORMATION_SCHEMA | "oid" | "quote_ident" | "quote_literal" => true,
        _ if word.starts_with("pg_") => true,
        _ if is_called => is_function(),
        _ => word.starts_with("reg") && Type::of_internal_name(word).is_some(),
    }
}

pub struct Parameter {
    /// Text, an array of texts, or NULL.
    pub value: Value,
    /// Without one, it takes the type that its place in the query needs.
    pub kind: Option<Type>,
}

pub struct Answer {
    pub columns: Vec<(String, Type)>,
    pub parameters: Vec<Type>,
    pub rows: Vec<Vec<Value>>,
}

/// A query that reads only system tables, or no table at all.
pub struct Statement(Box<ast::Query>);

impl Statement {
    /// Gives nothing for text that is no such query. The caller bounds its size, and the length of its chains of operators.
    pub fn parse(sql: &str) -> Result<Option<Self>> {
        let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(PARSER_DEPTH).try_with_sql(sql);
        let statements = parser.and_then(|mut parser| parser.parse_statements()).unwrap_or_default();
        let Ok([ast::Statement::Query(query)]) = <[_; 1]>::try_from(statements) else { return Ok(None) };
        let mut tables = TableNames::default();
        let _ = query.visit(&mut tables);
        let (system, others): (Vec<_>, Vec<_>) = tables.read.iter().partition(|parts| system_table(parts).is_some());
        let Some(other) = others.first().map(|parts| parts.join(".")) else { return Ok(Some(Self(query))) };
        if other.starts_with("pg_catalog.") || (other.starts_with("pg_") && !system.is_empty()) {
            return Err(Error::UnknownRelation(other));
        }
        let is_postgres =
            |parts: &&Vec<String>| system_table(parts).is_some_and(|(_, table)| table.schema == PG_CATALOG);
        if system.iter().any(is_postgres) { Err(Error::NotCatalog(other)) } else { Ok(None) }
    }

    /// The types of its columns and parameters, without rows.
    pub fn describe(&self, database: &Database, parameters: &[Parameter]) -> Result<Answer> {
        self.answer(database, parameters, false)
    }

    /// It has no limit of its own on time or memory.
    pub fn run(&self, database: &Database, parameters: &[Parameter]) -> Result<Answer> {
        self.answer(database, parameters, true)
    }

    fn answer(&self, database: &Database, parameters: &[Parameter], with_rows: bool) -> Result<Answer> {
        let catalog = Catalog::new(database);
        let mut binder = Binder::new(&catalog, parameters.iter().map(|it| it.kind.unwrap_or(Type::UNKNOWN)).collect());
        let bound = binder.query(&self.0)?;
        let mut rows = Vec::new();
        if with_rows {
            if binder.parameters.len() > parameters.len() {
                return Err(Error::invalid(format!(
                    "no value was given for the parameter ${}",
                    binder.parameters.len()
                )));
            }
            let values = parameters.iter().map(|parameter| parameter.value.clone()).collect();
            rows = Runner::new(&catalog, values, binder.slot_count).rows(&bound.query)?.to_vec();
        }
        for (place, (_, kind)) in bound.columns.iter().enumerate().filter(|(_, (_, kind))| kind.sent() != *kind) {
            for row in &mut rows {
                row[place] = cast(&catalog, &row[place], *kind, kind.sent())?;
            }
        }
        let mut items = rows.iter().flatten().filter_map(Value::as_array).flatten();
        if items.any(|item| item.as_array().is_some()) {
            return Err(Error::Unsupported("an array of arrays".into()));
        }
        let columns = bound.columns.into_iter().map(|(name, kind)| (name, kind.sent())).collect();
        Ok(Answer { columns, parameters: binder.parameters.into_iter().map(Type::sent).collect(), rows })
    }
}

/// The tables that a query reads, apart from those that it defines.
#[derive(Default)]
struct TableNames {
    defined: Vec<String>,
    read: Vec<Vec<String>>,
}

impl Visitor for TableNames {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defined.extend(tables.map(|table| name(&table.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, args: None, .. } = factor {
            let parts = name_parts(name);
            if !matches!(&parts[..], [only] if self.defined.contains(only)) {
                self.read.push(parts);
            }
        }
        ControlFlow::Continue(())
    }
}
