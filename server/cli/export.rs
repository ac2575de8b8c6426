//! `stipule compile --target`: contracts written for other systems.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use stipule_monitor::contracts::{Definitions, flink};
use stipule_monitor::text::{counted, one_line};
use stipule_rules::{Contract, ExportedContract, Target};

use crate::config::Config;

/// The target that is a job, which needs the config and refuses what it cannot run.
pub const FLINK: &str = "flink";

pub fn export(definitions: &Definitions, target: Target, folder: Option<&Path>) -> anyhow::Result<()> {
    put(definitions, target.name(), target.extension(), folder, |index| written(&definitions.contracts[index], target))
}

/// Writes nothing unless every contract can run.
pub fn export_jobs(definitions: &Definitions, config: &Config, folder: Option<&Path>) -> anyhow::Result<()> {
    let mut jobs = Vec::new();
    let mut refusals = Vec::new();
    for contract in definitions.newest() {
        match flink::job(definitions, contract, &config.flink) {
            Ok(job) => jobs.push((job, contract)),
            Err(mistakes) => refusals.extend(mistakes),
        }
    }
    for refusal in &refusals {
        eprintln!("{refusal}\n");
    }
    ensure!(refusals.is_empty(), "no job was written, because of {}", counted(refusals.len() as u64, "refusal"));
    let configured = config.kafka.get("bootstrap.servers").map(|brokers| brokers.expose().as_str());
    put(definitions, FLINK, "flink.sql", folder, |index| {
        let (job, contract) = &jobs[index];
        told(contract, FLINK, job.write(configured.or(contract.source.brokers.as_deref()).unwrap_or("localhost:9092")))
    })
}

/// Prints the text of each contract, or writes it to a file of its own in `folder`.
fn put(
    definitions: &Definitions,
    target: &str,
    extension: &str,
    folder: Option<&Path>,
    text_of: impl Fn(usize) -> String,
) -> anyhow::Result<()> {
    let contracts = &definitions.contracts;
    let separator = match extension.rsplit('.').next() {
        _ if target == FLINK => None,
        Some("yaml" | "yml") => Some("---\n"),
        Some("sql" | "md") => Some("\n"),
        _ => None,
    };
    ensure!(!contracts.is_empty(), "these files hold only views, and no contract");
    ensure!(
        folder.is_some() || separator.is_some() || contracts.len() == 1,
        "{target} holds one contract in a file, and there are {}; name one, or give --output FOLDER",
        contracts.len()
    );
    let sources: Vec<_> = definitions.files.iter().filter_map(|file| file.canonicalize().ok()).collect();
    for (index, contract) in contracts.iter().enumerate() {
        let text = text_of(index);
        let Some(folder) = folder else {
            write!(std::io::stdout(), "{}{text}", separator.filter(|_| index > 0).unwrap_or_default())?;
            continue;
        };
        let has_namesake = contracts.iter().filter(|other| other.name == contract.name).count() > 1;
        let version = contract.version.as_ref().filter(|_| has_namesake).map(|version| format!("-{version}"));
        let name = format!("{}{}.{extension}", contract.name, version.unwrap_or_default());
        let path = folder.join(name.replace(['/', '\\'], "_"));
        let is_source = path.canonicalize().is_ok_and(|path| sources.contains(&path));
        ensure!(!is_source, "{} is one of the files that were read; give another --output", path.display());
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The contract's text for a target. What that cannot express goes to standard error.
pub fn written(contract: &Contract, target: Target) -> String {
    told(contract, target.name(), stipule_rules::write(contract, target))
}

fn told(contract: &Contract, target: &str, written: ExportedContract) -> String {
    if !written.left_out.is_empty() {
        eprintln!("{}: {} cannot express:", one_line(&contract.name, 300), target);
        for line in &written.left_out {
            eprintln!("  {}", one_line(line, 300));
        }
    }
    written.text
}
