//! The threads and clocks that take messages from a source to the core.

pub(crate) mod pipeline;
pub(crate) mod replay;
pub(crate) mod sample;
