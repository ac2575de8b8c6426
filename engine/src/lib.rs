//! An incremental SQL engine over streams of messages.
//!
//! **A view always equals its query run from scratch** over everything read since the view began. Every message is
//! accounted for, also one that cannot be decoded, and one bad message never affects another. The work for a batch
//! follows the size of the change, never of the history.

mod decode;
mod limits;
mod source;
mod stream;
mod text;

pub use limits::Limits;
pub use source::kafka::{
    BearerToken, Forwarder, KafkaSettings, KafkaSource, Parcel, Start, Subscription, TokenSource, Until, list_topics,
};
pub use source::{FileSource, PartitionProgress, RawBatch, Reading, Source, SourceError, TopicProgress, TopicState};
pub use stream::{
    Column, ColumnType, Envelope, NullMeans, StreamSpec, Undeclared, ValueEncoding, WireFormat, WriterSchema,
};

/// Microseconds since 1970 in UTC, or a length of time in microseconds.
pub type Micros = i64;
