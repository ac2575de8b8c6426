//! The contracts whose messages are judged on Apache Flink.

use serde::Deserialize;

use super::value;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlinkSettings {
    /// For these, `serve` reads what the job writes, and not the topic.
    #[serde(deserialize_with = "value::many")]
    pub contracts: Vec<String>,
    /// Comes before a contract's name in the names of its job's topics and consumer group.
    #[serde(deserialize_with = "value::one")]
    pub topic_prefix: String,
}

impl Default for FlinkSettings {
    fn default() -> Self {
        Self { contracts: Vec::new(), topic_prefix: "stipule.".into() }
    }
}
