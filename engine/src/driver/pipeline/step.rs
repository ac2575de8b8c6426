//! What the reader threads hand to the engine.

use std::sync::Arc;

use stipule_source::TopicProgress;

use crate::graph::intake::Batch;
use crate::graph::lane::LaneId;
use crate::graph::program::Frontiers;

/// What one call of a source brought, ready for the engine: first its batches, then its progress.
#[derive(Default)]
pub struct Step {
    /// The lane that all of it is for, where lanes are read apart.
    pub lane: Option<LaneId>,
    pub batches: Vec<Batch>,
    pub progress: Vec<TopicProgress>,
    /// The frontiers that have moved, by stream.
    pub frontiers: Frontiers,
    /// Some subscriptions wait for the schema registry, for this cause. Steps keep coming while they do.
    pub waiting: Option<String>,
    /// Those that wait. None of their batches or progress is in this step.
    pub waiting_subscriptions: Vec<Arc<str>>,
}
