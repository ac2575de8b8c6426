//! Parses Avro schemas, both those that are contracts and those that messages were written with.
//!
//! A schema keeps the node that each of its parts was read from, and with it the docs, defaults, aliases and logical types.

mod json;
mod parse;
mod schema;

pub use json::{fingerprint, parse_json};
pub use parse::{Loader, PRIMITIVES, Problem, SchemaNode, is_full_name, parse};
pub use schema::{Member, Named, Schema, Shape, Type};
