//! `stipule notify --test`: sends a sample down a route.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::join_all;
use serde_json::json;
use stipule_monitor::text::one_line;
use stipule_rules::{Contract, Level};

use super::options::{Contracts, FailOn};
use crate::config::{Config, Receiver};
use crate::delivery::{receivers_of, send_sample};
use crate::output::{ExitStatus, ReportFormat};

#[derive(clap::Args)]
pub struct Arguments {
    /// Send a sample incident, and then its resolution
    #[arg(long, required = true)]
    test: bool,
    /// Route it as an incident of the contract in this file
    #[arg(value_name = "CONTRACT")]
    contract: Option<PathBuf>,
    /// Route it as if the contract had this on-call handle
    #[arg(long, value_name = "HANDLE")]
    oncall: Option<String>,
    /// Route it as if the contract had this owner
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The severity of the sample
    #[arg(long, value_enum, default_value = "critical")]
    severity: FailOn,
    /// Send it to this receiver, whatever the routes say
    #[arg(long, value_name = "NAME")]
    receiver: Option<String>,
    /// How long the sample stays open. Alertmanager passes on nothing that ends within its group_wait
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = stipule_rules::parse_duration)]
    hold: Duration,
    /// The file with the receivers and routes
    #[arg(long, env = "STIPULE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    receivers: super::options::Receivers,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let mut config = crate::clients::load_config(arguments.config.as_deref())?;
    arguments.receivers.add_to(&mut config)?;
    let contract = arguments.contract(&config)?;
    let severity = arguments.severity.into();
    let receivers = arguments.receivers(&config, &contract)?;
    let sends = receivers.iter().map(|receiver| send_sample(&config, receiver, &contract, severity, arguments.hold));
    let results = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(join_all(sends));
    let errors = results.iter().map(|result| result.as_ref().err().map(|error| format!("{error:#}")));
    let told = receivers.iter().map(|receiver| &receiver.name.value).zip(errors);
    let mut out = std::io::stdout().lock();
    if arguments.format == ReportFormat::Json {
        let rows = told.map(|(name, error)| json!({"receiver": name, "sent": error.is_none(), "error": error}));
        writeln!(out, "{:#}", json!({"receivers": rows.collect::<Vec<_>>()}))?;
    } else {
        for (name, error) in told {
            writeln!(
                out,
                "{name}: {}",
                error.map_or("sent".to_owned(), |error| format!("failed: {}", one_line(&error, 600)))
            )?;
        }
    }
    Ok(if results.iter().all(Result::is_ok) { ExitStatus::Holds } else { ExitStatus::Breached })
}

impl Arguments {
    fn contract(&self, config: &Config) -> anyhow::Result<Contract> {
        let mut contract = Contract::default();
        contract.name = "sample".to_owned();
        if let Some(path) = &self.contract {
            let loaded = Contracts { paths: vec![path.clone()], ..Contracts::default() }.load(config);
            if let Some(mistake) = loaded.mistakes.iter().find(|mistake| mistake.level == Level::Error) {
                bail!("{}: {}", mistake.place, mistake.message);
            }
            let [only] = loaded.contracts.as_slice() else {
                bail!("{} must hold exactly one contract", path.display())
            };
            contract.clone_from(only);
        }
        contract.oncall = self.oncall.clone().or(contract.oncall);
        contract.owner = self.owner.clone().or(contract.owner);
        Ok(contract)
    }

    fn receivers<'a>(&self, config: &'a Config, contract: &Contract) -> anyhow::Result<Vec<&'a Receiver>> {
        let names: Vec<_> = config.receivers.iter().map(|receiver| receiver.name.value.as_str()).collect();
        ensure!(!names.is_empty(), "there are no receivers; give --config, --alertmanager or --webhook");
        if let Some(name) = &self.receiver {
            let found = config
                .receiver(name)
                .with_context(|| format!("there is no such receiver; there are: {}", names.join(", ")))?;
            return Ok(vec![found]);
        }
        let routed = receivers_of(config, contract, self.severity.into());
        ensure!(!routed.is_empty(), "the routes send such an incident to nobody; try --oncall, --owner or --receiver");
        Ok(routed)
    }
}
