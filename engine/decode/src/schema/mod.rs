//! The schemas that messages were written with, and the registry that holds them.

pub mod avro;
pub(crate) mod protobuf;
pub(crate) mod registry;
