//! `pg_catalog` and `information_schema` as tables, and PostgreSQL's `SELECT` over them.
//!
//! **A query that PostgreSQL 15 accepts means the same here, or is an error.** It sees only a
//! [`Database`], which describes relations and holds none of their rows.
//!
//! Clients fill these queries with correlated subqueries, lateral calls, functions that return sets, and types such as
//! `regclass`, which DataFusion cannot plan. Catalogs are small, so this crate runs them a row at a time, with nested
//! loops over hash indexes. A function that it lacks is an error only once a row needs it, and most catalogs have no rows.

mod bind;
mod cast;
mod catalog;
mod database;
mod error;
mod functions;
mod names;
mod plan;
mod rows;
mod run;
mod statement;
mod tables;
mod types;
mod value;

pub use database::{Column, Database, Relation, RelationKind};
pub use error::Error;
pub use statement::{Answer, Parameter, Statement, is_catalog_word};
pub use types::Type;
pub use value::Value;
