//! `stipule check`: judges the whole of some input, and reports.

use std::path::PathBuf;

use anyhow::Context;
use stipule_engine::Micros;

use super::Verdict;
use super::options::{Contracts, FailOn, ReportFormat, assemble, threads};
use crate::inputs::Inputs;
use crate::monitor::{Monitor, Setting};
use crate::report::{Examples, Report, ViolationsFile};
use crate::time;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    #[command(flatten)]
    inputs: Inputs,
    /// The time at which the input ends. Without it, what needs a clock is skipped
    #[arg(long, value_name = "TIME", value_parser = time::parse_instant)]
    now: Option<Micros>,
    /// Write every violation to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    violations: Option<PathBuf>,
    /// Print the result of this query in place of the report
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// The least severity whose breach makes the exit status 1
    #[arg(long, value_enum, default_value = "warning", value_name = "SEVERITY")]
    fail_on: FailOn,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Reader threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Verdict> {
    let config = arguments.contracts.config()?;
    let definitions = arguments.contracts.load(&config);
    let plan = arguments.inputs.plan(&definitions)?;
    let setting = Setting { query: arguments.sql.clone(), ..plan.setting(arguments.now) };
    let mut monitor = Monitor::new(assemble(definitions, &config, &setting)?, &config);
    if let Some(sql) = &arguments.sql {
        monitor.try_query(sql)?;
    }
    let inputs = plan.open(&monitor, &config, arguments.now)?;
    let mut examples = Examples::default();
    let mut file =
        arguments.violations.as_deref().map(|path| ViolationsFile::create(path, &plan.files())).transpose()?;
    let board = inputs.read_whole(&mut monitor, threads(arguments.threads), &mut |violations| {
        examples.note(violations);
        file.iter_mut().for_each(|file| file.write(violations));
    })?;
    if let Some(file) = file {
        file.finish(&board).context("cannot write the violations")?;
    }
    if let Some(sql) = &arguments.sql {
        crate::answer::print_query(&board, sql, arguments.format)?;
        return Ok(Verdict::Holds);
    }
    let report = Report::new(&board, &monitor, &examples, plan.reads_files());
    report.print(arguments.format)?;
    Ok(report.verdict(arguments.fail_on.into()))
}
