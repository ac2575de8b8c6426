//! An incremental SQL engine over streams of messages.
//!
//! **A view always equals its query run from scratch** over everything read since the view began. Every message is
//! accounted for, also one that cannot be decoded, and one bad message never affects another. The work for a batch
//! follows the size of the change, never of the history.

mod build;
mod catalog;
mod cells;
mod change;
mod checkpoint;
mod decode;
mod engine;
mod function;
mod intake;
mod keep;
mod limits;
mod mask;
mod operator;
mod pipeline;
mod plan;
mod program;
mod query;
mod replay;
mod row;
mod runs;
mod sample;
mod saved;
mod scalar;
mod snapshot;
mod source;
mod sql;
mod stream;
#[cfg(test)]
mod tests;
mod text;

pub use build::{Builder, Keep, ViewSpec};
pub use catalog::Name;
pub use cells::{Cells, type_name};
pub use checkpoint::{Checkpoint, CheckpointError, StateFolder};
pub use decode::{Framing, RegisteredSchema, Registry, SchemaId, Schemas};
pub use engine::{Engine, Fresh, Loss, PastReader, State};
pub use intake::{Batch, Intake};
pub use limits::{Limits, STACK_BYTES};
pub use mask::{Withheld, WithheldRows};
pub use pipeline::{Frontiers, Pace, Paced, Step};
pub use query::{Answer, Metered, Parameter, Query, Room, Tables, Workers};
pub use sample::{Sampled, sample};
pub use snapshot::{Changes, RelationId, RelationRef, Snapshot, ViewStatus};
pub use source::kafka::{
    BearerToken, Forwarder, KafkaSettings, KafkaSource, Parcel, Start, Subscription, TokenSource, Until, list_topics,
};
pub use source::{FileSource, PartitionProgress, RawBatch, Reading, Source, SourceError, TopicProgress, TopicState};
pub use source::{MemorySource, Message};
pub use sql::{SqlError, SqlErrorKind};
pub use stream::{
    Column, ColumnType, Envelope, NullMeans, Privacy, StreamSpec, Undeclared, ValueEncoding, WireFormat, WriterSchema,
};

/// Microseconds since 1970 in UTC, or a length of time in microseconds.
pub type Micros = i64;
