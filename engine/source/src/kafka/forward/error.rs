//! Why a forwarder cannot commit for now.

use rdkafka::error::RDKafkaErrorCode as Code;

use super::tuning::Refused;
use crate::SourceError;
use crate::kafka::native::ClientError;

#[derive(Debug, thiserror::Error)]
pub(super) enum ForwardError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("no broker is reachable: {0}")]
    NoBroker(ClientError),
    #[error("group {0:?} cannot be read: {1}")]
    Group(std::ffi::CString, ClientError),
    #[error("topic {0} does not exist; create it")]
    MissingTarget(String),
    #[error("writing to topic {0} is denied")]
    DeniedTarget(String),
    #[error("topic {0} cannot be described: {1}")]
    UndescribedTarget(String, Code),
    #[error("another process forwards under the same name, or a transaction took too long")]
    Fenced,
    #[error(
        "offset {offset} in partition {partition} of {topic} cannot be read yet, \
         and it tells whether the last transaction was committed"
    )]
    InDoubt { topic: String, partition: i32, offset: i64 },
    /// The broker refused a batch with this record, for its size or its content.
    #[error("{cause}")]
    Refused { cause: String, record: Refused },
}
