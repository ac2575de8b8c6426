//! `stipule infer`: first contracts from the traffic of topics, or from files.

mod backtest;
mod destination;
mod samples;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use stipule_monitor::text::one_line;
use stipule_rules::{Inferred, Purpose};
use stipule_source::kafka::Start;

use self::destination::Destination;
use self::samples::{Samples, TakenSample};
use super::options::parse_start;
use crate::config::Config;
use crate::inference::{self, OpenedSample};
use crate::output::ExitStatus;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files of messages, folders of them, or - for standard input. Each file gives a contract
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["brokers", "from"], required_unless_present = "topic")]
    input: Vec<PathBuf>,
    /// The Kafka brokers, as HOST:PORT,... [default: those of the config, else localhost:9092]
    #[arg(long, requires = "topic")]
    brokers: Option<String>,
    /// The topic to read, which also names the contract, or a pattern over topics if it starts with ^ [default: the file's name]
    #[arg(long)]
    topic: Option<String>,
    /// Where to start in the topic: how long ago, a time, or earliest [default: earliest]
    #[arg(long, value_name = "WHEN", value_parser = parse_start)]
    from: Option<Start>,
    /// How many messages of each topic to learn from, up to 64 MiB of them
    #[arg(long, value_name = "N", default_value = "50000")]
    sample: std::num::NonZeroUsize,
    /// Write each contract to NAME.yaml in this folder, unless that exists [default: standard output]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Write what `serve --learn` would watch: no guessed constraints, and no backtest
    #[arg(long)]
    loose: bool,
    /// The config file (stipule.yaml): Kafka properties and the registry
    #[arg(long, env = "STIPULE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = crate::clients::load_config(arguments.config.as_deref())?;
    let mut samples = Samples::find(arguments, &config)?;
    let mut destination = Destination::new(arguments.output.as_deref());
    let names = samples.names();
    let mut status = ExitStatus::Holds;
    let mut written = 0;
    for name in &names {
        let tell = |text: &str| eprintln!("{}: {}", one_line(name, 300), one_line(text, 500));
        let outcome = destination.place(name).and_then(|place| {
            let Some(inferred) = infer(&samples.take(name)?, arguments, &config)? else { return Ok(None) };
            destination.write(place.as_deref(), &inferred.contract)?;
            Ok(Some((inferred, place)))
        });
        match outcome {
            Ok(Some((inferred, place))) => {
                written += 1;
                for note in &inferred.notes {
                    tell(note);
                }
                if let Some(path) = place {
                    tell(&format!("wrote {} ({})", path.display(), inferred.kind));
                }
            }
            Ok(None) => tell("it has no message to learn from, so it gets no contract yet"),
            Err(error) if names.len() == 1 => return Err(error),
            // One topic that cannot be read costs no other its contract.
            Err(error) => {
                tell(&format!("error: {error:#}"));
                status = ExitStatus::Unjudged;
            }
        }
    }
    ensure!(written > 0 || status == ExitStatus::Unjudged, "there is nothing to learn from");
    Ok(status)
}

fn infer(taken: &TakenSample, arguments: &Arguments, config: &Config) -> anyhow::Result<Option<Inferred>> {
    if arguments.loose {
        return inference::infer(&taken.sample, config, Purpose::Watch);
    }
    let opened = OpenedSample::open(&taken.sample, config)?;
    let Some(mut draft) = opened.draft(opened.messages(), Purpose::Review)? else { return Ok(None) };
    backtest::run(&mut draft, &opened, taken, config).context("the backtest failed")?;
    Ok(Some(draft.finish()))
}
