//! From the bytes of messages to Arrow columns, directed by a stream's declaration.
//!
//! Nothing is coerced or rounded, one bad message never affects another, and what is wrong comes out as findings.

mod decoder;
mod excerpt;
pub mod format;
mod frame;
pub mod limits;
pub mod raw;
pub mod record;
mod rows;
pub mod scan;
pub mod schema;
pub mod stream;
pub mod text;
pub mod value;

pub use decoder::{DecodeError, Decoded, Decoder, TableChanges, Unwrapped};
pub use excerpt::MASK;
pub use frame::framing::named_schema;
pub use limits::{Limits, STACK_BYTES};
pub use raw::RawBatch;
pub use rows::findings::Findings;
pub use rows::layout::StreamError;
pub use scan::without_bom;
pub use schema::registry::{
    FetchError, Framing, MessagePart, RegisteredSchema, Registry, RegistryError, SchemaId, Schemas, WireFormat,
};
pub use stream::{
    Column, ColumnType, DatabaseType, Envelope, NullMeans, Privacy, StreamSpec, Undeclared, ValueEncoding, WriterSchema,
};
pub use value::time::Micros;
