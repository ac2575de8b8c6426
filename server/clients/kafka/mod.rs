//! Which Kafka cluster is read, and with what properties and tokens.

mod msk;
mod sasl;

use std::sync::Arc;

use anyhow::bail;
use stipule_rules::Contract;
use stipule_source::kafka::KafkaSettings;

use crate::config::Config;

/// How to reach Kafka: at the brokers of the command line, else of the config, else of the contracts, else local ones.
pub fn settings(brokers: Option<&str>, config: &Config, contracts: &[Arc<Contract>]) -> anyhow::Result<KafkaSettings> {
    const SERVERS: &str = "bootstrap.servers";
    let mut settings = KafkaSettings::default();
    settings.properties = config.kafka.iter().map(|(name, value)| (name.clone(), value.expose().clone())).collect();
    settings.properties.extend(brokers.map(|brokers| (SERVERS.into(), brokers.into())));
    if !settings.properties.contains_key(SERVERS) {
        let mut named = contracts.iter().filter_map(|contract| contract.source.brokers.as_deref());
        let first = named.next().unwrap_or("localhost:9092");
        if let Some(other) = named.find(|other| *other != first) {
            bail!("the contracts name different brokers, {first} and {other}; say which to read with --brokers");
        }
        settings.properties.insert(SERVERS.into(), first.into());
    }
    sasl::prepare(&mut settings, &config.aws)?;
    Ok(settings)
}
