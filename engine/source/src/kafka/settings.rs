//! What to read, from where to where, and how to reach the cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use stipule_decode::Micros;

use super::queue::ForwardQueue;
use crate::subscription::{Start, Subscription, Until};
use crate::{PartitionProgress, SourceError};

/// Everything that a [`super::KafkaSource`] is told.
#[derive(Clone, Default)]
pub struct KafkaSettings {
    /// `bootstrap.servers` and any other property of librdkafka, except those that exact counts depend on.
    pub properties: BTreeMap<String, String>,
    pub subscriptions: Vec<Subscription>,
    pub from: Start,
    /// With an end, what would otherwise be waited out (no broker, no topic, no permission) is an error.
    pub until: Option<Until>,
    /// If there are any, only these partitions are read, each below its `next_offset`, and then the source ends. It
    /// waits out outages and logs no losses, because it reads again what another source has passed.
    pub stop_at: Vec<PartitionProgress>,
    /// Where a checkpoint left off, which overrides `from` for its topics.
    pub resume: Vec<PartitionProgress>,
    /// Asked on a background thread, at the start and before each token expires.
    pub token: Option<TokenSource>,
    /// By subscription, from [`super::Forwarder::attach`].
    pub(super) queues: Vec<(String, ForwardQueue)>,
}

/// Gives a token for SASL OAUTHBEARER, or says why there is none.
pub type TokenSource = Arc<dyn Fn() -> Result<BearerToken, SourceError> + Send + Sync>;

#[derive(Clone)]
pub struct BearerToken {
    pub value: String,
    pub expires_at: Micros,
    /// SASL extensions (RFC 7628), by their names.
    pub extensions: Vec<(String, String)>,
}

/// Properties show by name alone, since their values may be secrets.
impl fmt::Debug for KafkaSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSettings")
            .field("properties", &self.properties.keys())
            .field("subscriptions", &self.subscriptions)
            .field("from", &self.from)
            .field("until", &self.until)
            .finish_non_exhaustive()
    }
}
