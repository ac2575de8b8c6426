//! `stipule serve`: watches topics until it is told to stop.

use std::net::SocketAddr;
use std::path::PathBuf;

use stipule_engine::Start;

use super::Verdict;
use super::options::{Contracts, Receivers, parse_start, threads};
use crate::service::{self, Options};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    /// The Kafka brokers, as HOST:PORT,... [default: those of the config, else localhost:9092]
    #[arg(long, env = "STIPULE_BROKERS")]
    brokers: Option<String>,
    /// Where to start in a topic that no checkpoint knows: how long ago, a time, earliest or latest
    #[arg(long, value_name = "WHEN", default_value = "1h", value_parser = parse_start)]
    from: Start,
    /// The address for HTTP
    #[arg(long, env = "STIPULE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8642", value_parser = parse_address)]
    listen: SocketAddr,
    /// The folder for checkpoints
    #[arg(long, env = "STIPULE_STATE", value_name = "DIR", default_value = "stipule-state")]
    state: PathBuf,
    #[command(flatten)]
    receivers: Receivers,
    /// Reader threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = std::net::ToSocketAddrs::to_socket_addrs(text)
        .map_err(|_| "expected HOST:PORT, such as 127.0.0.1:8642")?
        .collect::<Vec<_>>();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.first().copied().ok_or_else(|| format!("{text} has no address"))
}

pub fn run(arguments: Arguments) -> anyhow::Result<Verdict> {
    let Arguments { contracts, brokers, from, listen, state, .. } = arguments;
    let mut config = contracts.config()?;
    arguments.receivers.add_to(&mut config)?;
    let load = contracts.load_options(&config);
    let options = Options {
        paths: contracts.paths,
        load,
        config,
        brokers,
        from,
        listen,
        state: Some(state),
        threads: threads(arguments.threads),
    };
    service::run(options, &service::Silent)?;
    Ok(Verdict::Holds)
}
