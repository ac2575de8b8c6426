//! One reader for each wire format.

pub mod avro;
pub mod binary;
pub mod csv;
pub mod json;
pub mod protobuf;
