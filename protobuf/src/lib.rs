//! Compiles Protobuf schemas, both those that are contracts and those that messages were written with.
//!
//! A file of an edition comes out as proto2, with the features that proto2 cannot state in the options of each field.
//! Ask [`has_presence`] and [`allows_invalid_utf8`] about those, and not the descriptor.

mod built_in;
mod compile;
mod descriptor;
mod editions;
mod error;
mod features;
mod tokens;
mod unread;
mod validate;

pub use compile::{CompiledSchema, MissingImport, compile};
pub use descriptor::{encode_without_sources, is_descriptor};
pub use error::{CompileError, Problem};
pub use features::{allows_invalid_utf8, has_presence};
pub use unread::UnreadOption;
