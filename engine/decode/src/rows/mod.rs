//! The rows of a batch as they are built: the columns, whether a value fits its column, and the findings.

pub mod columns;
pub mod connect;
pub mod findings;
pub mod layout;
pub mod misfit;
pub mod store;
pub mod store_time;
pub mod undeclared;
pub mod value_path;
pub mod writer;
