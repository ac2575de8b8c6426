//! How other systems are reached: Kafka and schema registries.

pub mod crypto;
pub mod kafka;
pub mod receivers;
pub mod registry;

use std::path::Path;

use crate::config::Config;

/// Reads the config, and makes a client for the registry that it names.
pub fn load_config(path: Option<&Path>) -> anyhow::Result<Config> {
    let mut config = Config::load(path)?;
    config.registry_connection = config.registry.as_ref().map(registry::connect).transpose()?;
    Ok(config)
}
