//! `stipule replay`: judges quarantined messages again, and forwards those that now pass.
//!
//! Those that still fail go to the end of the invalid topic. So one committed offset says what has been dealt with, and
//! no later run forwards a message twice.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use stipule_engine::{Batch, Changes};
use stipule_monitor::contracts::{Definitions, LoadedContract, RunOptions};
use stipule_monitor::text::{count, counted, one_line};
use stipule_monitor::unreadable_messages;
use stipule_rules::Contract;
use stipule_source::kafka::{ForwardBatch, Forwarder, KafkaSource, Subscription, Until};

use super::options::{Cluster, Contracts, threads};
use crate::clients::kafka;
use crate::clock;
use crate::loading::{assemble, offline_monitor};
use crate::output::{ExitStatus, ReportFormat};
use crate::service::enforce::{self, INVALID, NamedSchemas, Stamp, TargetSubjects, VALID};

const FLUSH_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    #[command(flatten)]
    cluster: Cluster,
    /// The folder where replay stores its offsets, which the broker keeps only for some days
    #[arg(long, env = "STIPULE_STATE", value_name = "DIR", default_value = "stipule-state")]
    state: PathBuf,
    /// Count what would pass, and forward nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

struct Replay {
    contract: Arc<Contract>,
    /// The rules that compare a message with others, most of which are not in quarantine. Their verdicts stand.
    settled: BTreeSet<String>,
    forwarder: Forwarder,
    tally: ReplayCounts,
}

#[derive(Default, Serialize)]
struct ReplayCounts {
    contract: String,
    valid_messages: u64,
    invalid_messages: u64,
    /// How many messages still break each rule.
    rules: BTreeMap<String, u64>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let mut definitions = arguments.contracts.load(&config);
    let run = turn_to_quarantine(&mut definitions);
    let assembly = assemble(definitions, &config, &run)?;
    let mut settings = kafka::settings(arguments.cluster.brokers.as_deref(), &config, &assembly.definitions.contracts)?;
    settings.until = Some(Until::Now);
    let mut replays = BTreeMap::new();
    for loaded in &assembly.contracts {
        let name = &loaded.contract.name;
        let Some((valid, invalid)) = topics(&loaded.contract) else { continue };
        let targets = vec![Some(valid.to_owned()), Some(invalid.to_owned())];
        let folder = journal_folder(arguments, name);
        let forwarder =
            Forwarder::start(&settings, &format!("{}.{name}.replay", config.deployment), targets, folder.as_deref())?;
        settings.subscriptions.push(Subscription::new(invalid, false));
        forwarder.attach(&mut settings, invalid);
        replays.insert(name.clone(), Replay::new(loaded, forwarder));
    }
    ensure!(
        !replays.is_empty(),
        "no contract has `quarantine: {{valid: TOPIC, invalid: TOPIC}}`, so there is nothing to replay"
    );

    let subjects = TargetSubjects::new(&config)?;
    let monitor = offline_monitor(assembly, &config);
    let intake = monitor.intake(clock::now());
    let now = clock::now();
    let reading = Mutex::new((monitor, &mut replays));
    intake.read(&mut KafkaSource::connect(settings, &config.limits)?, threads(None), &|step| {
        let (monitor, replays) = &mut *reading.lock();
        for judged in monitor.take(step, now) {
            if let Some(it) = replays.get_mut(judged.batch.stream()) {
                it.take(&judged.batch, &judged.violations, subjects.as_ref(), arguments.dry_run);
            }
        }
        ControlFlow::Continue(())
    })?;
    for replay in replays.values() {
        replay.forwarder.flush(FLUSH_TIMEOUT).context("the replay is not complete, and may be run again")?;
    }
    let tallies: Vec<_> = replays.into_values().map(|replay| replay.tally).collect();
    print(&tallies, arguments)?;
    Ok(if tallies.iter().any(|tally| tally.invalid_messages > 0) { ExitStatus::Breached } else { ExitStatus::Holds })
}

/// A folder that cannot be read, such as another user's, is done without. A dry run creates none.
fn journal_folder(arguments: &Arguments, contract: &str) -> Option<PathBuf> {
    let folder = enforce::replay_folder(&arguments.state, contract);
    match std::fs::read_dir(&folder) {
        Ok(_) => Some(folder),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => (!arguments.dry_run).then_some(folder),
        Err(error) => {
            tracing::warn!(
                "cannot read {}, so only the broker knows what has been replayed: {error}",
                folder.display()
            );
            None
        }
    }
}

/// The valid and the invalid topic.
fn topics(contract: &Contract) -> Option<(&str, &str)> {
    let topics = contract.quarantine.as_ref()?;
    topics.valid.as_deref().zip(topics.invalid.as_deref())
}

/// Has each contract with an invalid topic read that in place of its own, and the others nothing.
fn turn_to_quarantine(definitions: &mut Definitions) -> RunOptions {
    let mut run = RunOptions::default();
    run.horizon.whole_input = true;
    run.horizon.has_clock = false;
    run.horizon.has_kafka = true;
    let read = run.topics.insert(Default::default());
    for contract in &mut definitions.contracts {
        if let Some(invalid) = topics(contract).map(|(_, invalid)| invalid.to_owned()) {
            read.insert(invalid.clone());
            Arc::make_mut(contract).source.topic = Some(invalid);
        }
    }
    run
}

impl Replay {
    fn new(loaded: &LoadedContract, forwarder: Forwarder) -> Self {
        let settled = loaded.rules.iter().filter(|rule| rule.looks_back);
        Self {
            contract: loaded.contract.clone(),
            settled: settled.map(|rule| rule.id.clone()).collect(),
            forwarder,
            tally: ReplayCounts { contract: loaded.contract.name.clone(), ..ReplayCounts::default() },
        }
    }

    fn take(&mut self, batch: &Batch, violations: &[Changes], subjects: Option<&TargetSubjects>, is_dry_run: bool) {
        let (raw, messages, _) = batch.raw();
        let mut parcel = ForwardBatch::new(raw);
        let mut verdicts = enforce::verdicts(batch, violations);
        let unreadable = unreadable_messages(batch);
        let valid = topics(&self.contract).map(|(valid, _)| valid);
        let mut named = NamedSchemas::default();
        for message in messages {
            let found = Stamp::find(&raw.headers(message).collect::<Vec<_>>());
            let (own_headers, before) = found.map_or((usize::MAX, None), |(own, stamp)| (own, Some(stamp)));
            // Several contracts may share an invalid topic.
            if before.as_ref().is_some_and(|stamp| stamp.contract != self.contract.name) {
                continue;
            }
            // A message that cannot be judged again keeps its verdict.
            let is_unjudged = unreadable.binary_search(&message).is_ok();
            let stamp = if is_unjudged { before } else { self.judge(before, verdicts.remove(&message)) };
            match stamp {
                None => {
                    if let Some(valid) = valid {
                        named.note(raw, message, &raw.topic, valid);
                    }
                    self.tally.valid_messages += 1;
                    parcel.copy(message, VALID, own_headers, Vec::new());
                }
                Some(stamp) => {
                    self.tally.invalid_messages += 1;
                    for rule in &stamp.rules {
                        *self.tally.rules.entry(rule.clone()).or_default() += 1;
                    }
                    parcel.copy(message, INVALID, own_headers, stamp.into_headers());
                }
            }
        }
        if !is_dry_run {
            if let Some(subjects) = subjects {
                subjects.register(named);
            }
            self.forwarder.forward(parcel);
        }
    }

    /// The new stamp of a message that still fails.
    fn judge(&self, before: Option<Stamp>, now: Option<enforce::MessageVerdict>) -> Option<Stamp> {
        let standing = before.iter().flat_map(|stamp| stamp.rules.intersection(&self.settled));
        let anew = now.iter().flat_map(|verdict| verdict.rules.difference(&self.settled));
        let rules: BTreeSet<_> = standing.chain(anew).cloned().collect();
        let origin = before.map(|stamp| stamp.origin).or(now.map(|verdict| verdict.origin))?;
        (!rules.is_empty()).then(|| Stamp::new(&self.contract, rules, origin))
    }
}

fn print(tallies: &[ReplayCounts], arguments: &Arguments) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    if arguments.format == ReportFormat::Json {
        return writeln!(out, "{:#}", serde_json::json!({"dry_run": arguments.dry_run, "contracts": tallies}));
    }
    let verb = if arguments.dry_run { "would be forwarded" } else { "forwarded" };
    for ReplayCounts { contract, valid_messages, invalid_messages, rules } in tallies {
        let valid = counted(*valid_messages, "message");
        let invalid = count(*invalid_messages);
        writeln!(out, "{}: {valid} {verb}, {invalid} still invalid", one_line(contract, 200))?;
        for (rule, messages) in rules {
            writeln!(out, "  {:>11}  {}", count(*messages), one_line(rule, 200))?;
        }
    }
    Ok(())
}
