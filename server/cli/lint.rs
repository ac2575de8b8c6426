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
    let mut out = std::io::stdout().lock();
    match arguments.format {
        GateFormat::Json => writeln!(out, "{:#}", as_json(&assembly))?,
        format @ (GateFormat::Markdown | GateFormat::Github | GateFormat::Junit) => {
            let summary =
                format!("{}, {}", counted(count(Level::Error), "error"), counted(count(Level::Warning), "warning"));
            ci::print(
                format,
                "lint",
                &[Section { title: "contracts".into(), summary, findings: findings(&assembly) }],
            )?;
        }
        GateFormat::Text => {
            for mistake in &assembly.mistakes {
                writeln!(out, "{mistake}\n")?;
            }
            for loaded in &assembly.contracts {
                for (slo, reason) in
                    loaded.objectives.iter().filter_map(|objective| Some((&objective.slo, objective.skipped.as_ref()?)))
                {
                    writeln!(
                        out,
                        "{}",
                        one_line(&format!("skipped: {slo} of {}: {reason}", loaded.contract.name), 1_000)
                    )?;
                }
            }
            let contracts = assembly.contracts.len() as u64;
            let views = assembly.definitions.all_views().count() as u64;
            let errors = counted(count(Level::Error), "error");
            let warnings = counted(count(Level::Warning), "warning");
            writeln!(out, "{} and {}: {errors}, {warnings}", counted(contracts, "contract"), counted(views, "view"))?;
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

fn findings(assembly: &Assembly) -> Vec<Finding> {
    let mistakes = assembly.mistakes.iter().map(|Mistake { level, place, message, hint, .. }| Finding {
        outcome: if *level == Level::Error { CaseOutcome::Failed } else { CaseOutcome::Warned },
        label: level.name(),
        subject: place.to_string(),
        lines: [message].into_iter().chain(hint).cloned().collect(),
        place: place.clone(),
    });
    let skipped = assembly.contracts.iter().flat_map(|loaded| {
        loaded.objectives.iter().filter_map(|objective| {
            let subject = format!("{} of {}", objective.slo, loaded.contract.name);
            let place = loaded.contract.place.clone();
            Some(Finding {
                outcome: CaseOutcome::Skipped,
                label: "skipped",
                subject,
                lines: vec![objective.skipped.clone()?],
                place,
            })
        })
    });
    mistakes.chain(skipped).collect()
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
