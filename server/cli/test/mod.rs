//! `stipule test`: a contract's examples, its consumers' SQL, and scenarios on a virtual clock.

mod scenario;

use std::io::Write;
use std::sync::Arc;

use serde_json::json;
use stipule_rules::{Contract, Example, Place};
use stipule_source::Message;

use super::options::Contracts;
use crate::config::Config;
use crate::monitor::{Setting, trial};
use crate::output::report::ci::{self, CaseOutcome, Finding, Section};
use crate::output::{ExitStatus, GateFormat};
use crate::service::assemble;
use crate::text::{counted, one_line};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
}

/// A test passes if it has no faults.
fn outcome(subject: String, place: &Place, faults: Vec<String>) -> Finding {
    let (outcome, label) =
        if faults.is_empty() { (CaseOutcome::Passed, "passed") } else { (CaseOutcome::Failed, "failed") };
    Finding { outcome, label, subject, lines: faults, place: place.clone() }
}

/// Each example is judged by itself, so two may share a key.
fn example(contract: &Arc<Contract>, number: usize, example: &Example, config: &Config) -> anyhow::Result<Finding> {
    let mut message = Message::default();
    message.payload = Some(example.message.clone().into());
    message.at = crate::time::now();
    let judged = trial(std::slice::from_ref(contract), &[message], config)?;
    let broken = judged.violations.concat();
    let unexpected = broken
        .iter()
        .filter(|found| !example.violates.contains(&found.rule))
        .map(|found| format!("it also breaks {}: {}", found.rule, found.message));
    let missing =
        example.violates.iter().filter(|rule| broken.iter().all(|found| found.rule != **rule)).map(|rule| match judged
            .unjudged
            .contains(rule)
        {
            true => format!("{rule} cannot be judged on one message; test it in a scenario"),
            false => format!("it does not break {rule}"),
        });
    Ok(outcome(format!("example {number} of {}", contract.name), &example.place, unexpected.chain(missing).collect()))
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let (paths, scenarios) = scenario::find(&arguments.contracts.paths);
    let definitions = Contracts { paths, ..arguments.contracts.clone() }.load(&config);
    let catalog = assemble(definitions.clone(), &config, &Setting::default())?.engine.catalog();
    let mut tests = Vec::new();
    for contract in &definitions.contracts {
        for (number, one) in (1..).zip(&contract.examples) {
            tests.push(example(contract, number, one, &config)?);
        }
        for (consumer, sql) in contract.consumers.iter().filter_map(|consumer| Some((consumer, consumer.sql.as_ref()?)))
        {
            let faults = catalog.plan(sql).err().map(|error| error.to_string());
            tests.push(outcome(
                format!("the SQL of {}, a consumer of {}", consumer.name, contract.name),
                &consumer.place,
                Vec::from_iter(faults),
            ));
        }
    }
    for path in scenarios {
        tests.extend(scenario::run_file(&path, &definitions, &config)?);
    }
    anyhow::ensure!(
        !tests.is_empty(),
        "there is nothing to test; add `examples` to a contract, or scenarios in a file named NAME.test.yaml"
    );
    let failed = tests.iter().filter(|test| test.outcome == CaseOutcome::Failed).count();
    print(tests, failed, arguments.format)?;
    Ok(if failed == 0 { ExitStatus::Holds } else { ExitStatus::Breached })
}

fn print(tests: Vec<Finding>, failed: usize, format: GateFormat) -> std::io::Result<()> {
    let summary = format!("{}: {} passed, {failed} failed", counted(tests.len() as u64, "test"), tests.len() - failed);
    let mut out = std::io::stdout();
    match format {
        GateFormat::Text => {
            for test in &tests {
                writeln!(out, "{}  {}", test.label, one_line(&format!("{} ({})", test.subject, test.place), 500))?;
                test.lines.iter().try_for_each(|fault| writeln!(out, "          {}", one_line(fault, 500)))?;
            }
            writeln!(out, "{summary}")
        }
        GateFormat::Json => {
            let test = |test: &Finding| json!({"test": test.subject, "status": test.label, "file": test.place.file, "line": test.place.line, "faults": test.lines});
            writeln!(
                out,
                "{:#}",
                json!({"passed": tests.len() - failed, "failed": failed, "tests": tests.iter().map(test).collect::<Vec<_>>()})
            )
        }
        _ => ci::print(format, "test", &[Section { title: "tests".into(), summary, findings: tests }]),
    }
}
