//! `stipule infer`: a first contract from a topic's own traffic, or from a file.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use stipule_monitor::text::one_line;
use stipule_rules::Purpose;
use stipule_source::kafka::{KafkaSource, Start, Subscription, Until};
use stipule_source::{FileSource, Source};

use super::options::parse_start;
use crate::clients::kafka;
use crate::clock;
use crate::inference::{self, TopicSample};
use crate::output::ExitStatus;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of messages, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["brokers", "from"], required_unless_present = "topic")]
    input: Option<PathBuf>,
    /// The Kafka brokers, as HOST:PORT,... [default: those of the config, else localhost:9092]
    #[arg(long, requires = "topic")]
    brokers: Option<String>,
    /// The topic to read, which also names the contract [default: the file's name]
    #[arg(long)]
    topic: Option<String>,
    /// Where to start in the topic: how long ago, a time, or earliest [default: 1 day ago, or earliest if that finds nothing]
    #[arg(long, value_name = "WHEN", value_parser = parse_start)]
    from: Option<Start>,
    /// How many messages to learn from, up to 64 MiB of them
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    sample: usize,
    /// The config file (stipule.yaml): Kafka properties and the registry
    #[arg(long, env = "STIPULE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = crate::clients::load_config(arguments.config.as_deref())?;
    let stem = arguments
        .input
        .as_ref()
        .and_then(|path| path.file_name()?.to_str()?.split('.').next())
        .filter(|stem| !["", "-"].contains(stem));
    let topic = arguments.topic.as_deref().or(stem).unwrap_or("messages");
    let read = |from: Start| -> anyhow::Result<_> {
        let mut source: Box<dyn Source> = match &arguments.input {
            Some(path) => Box::new(FileSource::open(path, topic, &config.limits)?),
            None => {
                let mut settings = kafka::settings(arguments.brokers.as_deref(), &config, &[])?;
                settings.subscriptions = vec![Subscription::new(topic, false)];
                settings.from = from;
                settings.until = Some(Until::Now);
                Box::new(KafkaSource::connect(settings, &config.limits)?)
            }
        };
        let mut sample = TopicSample { topic: topic.to_owned(), ..TopicSample::default() };
        while sample.batches.iter().map(|raw| raw.len()).sum::<usize>() < arguments.sample
            && let Some(reading) = source.read()?
        {
            sample.batches.extend(reading.batches.into_iter().filter(|raw| !raw.earlier));
        }
        Ok(sample)
    };
    let mut sample = read(arguments.from.unwrap_or(Start::At(clock::now() - 86_400 * stipule_monitor::time::SECOND)))?;
    if sample.batches.is_empty() && arguments.input.is_none() && arguments.from.is_none() {
        sample = read(Start::Earliest)?;
    }
    let inferred = inference::infer(&sample, &config, Purpose::Review)?.context("there is nothing to learn from")?;
    for fault in &inferred.notes {
        eprintln!("rare, so taken for a fault: {}", one_line(fault, 500));
    }
    std::io::stdout().write_all(inferred.contract.as_bytes())?;
    Ok(ExitStatus::Holds)
}
