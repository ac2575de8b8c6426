//! The synchronous core that runs the graph, its snapshots and its checkpoints.

pub(crate) mod checkpoint;
pub(crate) mod engine;
pub(crate) mod snapshot;
