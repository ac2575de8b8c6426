//! `stipule lint`: every mistake in one run, before any message is read.

use std::io::Write;

use serde_json::json;
use stipule_monitor::Assembly;
use stipule_monitor::contracts::RunOptions;
use stipule_monitor::text::{counted, one_line};
use stipule_rules::{Contract, Level, Mistake};
use stipule_source::kafka::Subscription;

use super::options::Contracts;
use crate::output::report::ci::{self, CaseOutcome, Finding, Section};
use crate::output::{ExitStatus, GateFormat};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let run = RunOptions { flink: config.flink.clone(), ..RunOptions::default() };
    let mut assembly = crate::loading::plan(arguments.contracts.load(&config), &config, &run);
    assembly.mistakes.extend(assembly.contracts.iter().filter_map(|loaded| unreadable_topic(&loaded.contract)));
    let count = |level| assembly.mistakes.iter().filter(|mistake| mistake.level == level).count() as u64;
    let summary = format!("{}, {}", counted(count(Level::Error), "error"), counted(count(Level::Warning), "warning"));
    let mut out = std::io::stdout().lock();
    match arguments.format {
        GateFormat::Json => writeln!(out, "{:#}", as_json(&assembly))?,
        GateFormat::Text => {
            for mistake in &assembly.mistakes {
                writeln!(out, "{mistake}\n")?;
            }
            for Finding { subject, lines, .. } in skipped(&assembly) {
                writeln!(out, "{}", one_line(&format!("skipped: {subject}: {}", lines[0]), 1_000))?;
            }
            let contracts = assembly.contracts.len() as u64;
            let views = assembly.definitions.all_views().count() as u64;
            writeln!(out, "{} and {}: {summary}", counted(contracts, "contract"), counted(views, "view"))?;
        }
        format => {
            let findings = assembly.mistakes.iter().map(finding).chain(skipped(&assembly)).collect();
            ci::print(format, "lint", &[Section { title: "contracts".into(), summary, findings }])?;
        }
    }
    Ok(if count(Level::Error) == 0 { ExitStatus::Holds } else { ExitStatus::Unjudged })
}

/// A contract whose name stands in for its topic may be meant for files alone, so that is no error.
fn unreadable_topic(contract: &Contract) -> Option<Mistake> {
    let fault = Subscription::new(contract.topic(), false).check().err()?.to_string();
    Some(match contract.source.topic {
        Some(_) => Mistake::error(&contract.place, fault),
        None => Mistake::warning(&contract.place, fault).with_hint("to read it from Kafka, set `source.topic`"),
    })
}

fn finding(Mistake { level, place, message, hint, .. }: &Mistake) -> Finding {
    Finding {
        outcome: if *level == Level::Error { CaseOutcome::Failed } else { CaseOutcome::Warned },
        label: level.name(),
        subject: place.to_string(),
        lines: [message].into_iter().chain(hint).cloned().collect(),
        place: place.clone(),
    }
}

fn skipped(assembly: &Assembly) -> impl Iterator<Item = Finding> {
    assembly.contracts.iter().flat_map(|loaded| {
        loaded.objectives.iter().filter_map(|objective| {
            Some(Finding {
                outcome: CaseOutcome::Skipped,
                label: "skipped",
                lines: vec![objective.skipped.clone()?],
                subject: format!("{} of {}", objective.slo, loaded.contract.name),
                place: loaded.contract.place.clone(),
            })
        })
    })
}

fn as_json(assembly: &Assembly) -> serde_json::Value {
    let mistake = |Mistake { level, place, message, hint, .. }: &Mistake| json!({"level": level.name(), "file": place.file, "line": place.line, "column": place.column, "text": place.text, "message": message, "hint": hint});
    let contracts = assembly.contracts.iter().map(|loaded| {
        let slos = loaded.objectives.iter().map(|objective| json!({"slo": objective.slo, "severity": objective.severity, "skipped": objective.skipped}));
        let rules: Vec<_> = loaded.rules.iter().map(|rule| &rule.id).collect();
        json!({"contract": loaded.contract.name, "version": loaded.contract.version, "rules": rules, "slos": slos.collect::<Vec<_>>()})
    });
    json!({"mistakes": assembly.mistakes.iter().map(mistake).collect::<Vec<_>>(), "contracts": contracts.collect::<Vec<_>>()})
}
