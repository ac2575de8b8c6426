//! How far each partition of the source has been forwarded.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(super) type PartitionName = (Arc<str>, i32);
pub(super) type Positions = HashMap<PartitionName, Position>;

/// The next offset to forward, which means nothing in a topic with another id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub topic_id: Option<Arc<str>>,
    pub offset: i64,
    /// Of the message before `offset`.
    pub leader_epoch: Option<i32>,
}

impl Position {
    /// Whether all that comes before `other` also comes before this. After an unclean leader election offsets are
    /// written again in a later epoch, so the epoch counts first.
    pub fn covers(&self, other: &Self) -> bool {
        let covers_in_log = match (self.leader_epoch, other.leader_epoch) {
            (Some(own), Some(others)) if own != others => own > others,
            _ => self.offset >= other.offset,
        };
        covers_in_log && self.topic_id == other.topic_id
    }
}

/// Writes [`Positions`] as a list, since the keys of a JSON object are strings.
pub(super) mod as_list {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Entry {
        topic: Arc<str>,
        partition: i32,
        #[serde(flatten)]
        position: Position,
    }

    pub fn serialize<S: Serializer>(positions: &Positions, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = |((topic, partition), position)| Entry { topic, partition, position };
        serializer.collect_seq(positions.clone().into_iter().map(entry))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Positions, D::Error> {
        let entries = Vec::<Entry>::deserialize(deserializer)?;
        Ok(entries.into_iter().map(|entry| ((entry.topic, entry.partition), entry.position)).collect())
    }
}
