//! One reader for each wire format.

pub(crate) mod avro;
pub mod binary;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod protobuf;

use crate::RegistryError;

/// Why a message has no row.
pub(crate) enum Refusal {
    /// It breaks `decode`. The text is the explanation of its finding.
    Bad(String),
    /// stipule cannot read its schema, so it is counted but breaks no rule. The text says why.
    Unreadable(String),
    /// The registry gave no answer, so the message cannot be checked yet.
    Unavailable(RegistryError),
}
