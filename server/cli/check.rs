//! `stipule check`: judges the whole of some input, and reports.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use stipule_decode::Micros;
use stipule_monitor::contracts::RunOptions;

use super::inputs::Inputs;
use super::options::{Contracts, FailOn, threads};
use crate::clock;
use crate::loading::{assemble, offline_monitor};
use crate::output::report::{Examples, Report, ViolationsFile};
use crate::output::{ExitStatus, GateFormat, ReportFormat};

/// What `check` and `backtest` both take.
#[derive(clap::Args)]
pub struct CheckOptions {
    #[command(flatten)]
    pub contracts: Contracts,
    #[command(flatten)]
    pub inputs: Inputs,
    /// The time at which the input ends. Without it, check skips what needs a clock, and backtest ends at the last message
    #[arg(long, value_name = "TIME", value_parser = clock::parse_instant)]
    pub now: Option<Micros>,
    /// Print the result of this query in place of the report. The exit status is then 0 even if a rule is broken
    #[arg(long, value_name = "QUERY")]
    pub sql: Option<String>,
    /// Exit with 1 if an objective of this severity or higher is breached
    #[arg(long, value_enum, default_value = "warning", value_name = "SEVERITY")]
    pub fail_on: FailOn,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    judging: CheckOptions,
    #[arg(long, value_enum, default_value_t)]
    format: GateFormat,
    /// Write every violation to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    violations: Option<PathBuf>,
    /// Reader threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
}

pub fn run(
    Arguments { judging: arguments, format, violations, threads: readers }: &Arguments,
) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let definitions = arguments.contracts.load(&config);
    let plan = arguments.inputs.plan(&definitions)?;
    let run = RunOptions { query: arguments.sql.clone(), ..plan.run_options(arguments.now) };
    let mut monitor = offline_monitor(assemble(definitions, &config, &run)?, &config);
    if let Some(sql) = &arguments.sql {
        ensure!(matches!(format, GateFormat::Text | GateFormat::Json), "--sql prints text or json");
        monitor.try_query(sql)?;
    }
    let inputs = plan.open(&monitor, &config, arguments.now)?;
    let mut examples = Examples::default();
    let mut file = violations.as_deref().map(|path| ViolationsFile::create(path, &plan.files())).transpose()?;
    let status_snapshot = inputs.read_whole(&mut monitor, threads(*readers), &mut |violations| {
        examples.note(violations);
        if let Some(file) = &mut file {
            file.write(violations);
        }
    })?;
    if let Some(file) = file {
        file.finish(&status_snapshot).context("cannot write the violations")?;
    }
    if let Some(sql) = &arguments.sql {
        let format = if *format == GateFormat::Json { ReportFormat::Json } else { ReportFormat::Text };
        crate::output::answer::print_query(&status_snapshot, sql, format)?;
        return Ok(ExitStatus::Holds);
    }
    let report = Report::new(&status_snapshot, &monitor, &examples, plan.reads_files());
    report.print(*format, arguments.fail_on.into())?;
    Ok(report.verdict(arguments.fail_on.into()))
}
