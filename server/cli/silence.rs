//! `stipule silence`: makes, lists and ends the silences of a running server.

use std::io::Write;

use clap::ArgGroup;
use reqwest::Method;
use serde::Deserialize;
use stipule_decode::Micros;
use stipule_monitor::alerts::{NewSilence, Silence};
use stipule_monitor::status::table::MonitorTable;
use stipule_monitor::text::one_line;
use stipule_monitor::time;

use super::client::ClientOptions;
use crate::clock;
use crate::output::ExitStatus;
use crate::output::answer::{Format, RowPrinter};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("length").args(["duration", "until"]).requires("contract")))]
pub struct Arguments {
    /// The contract to silence, where * stands for any text. Without one, the silences are listed
    #[arg(requires_all = ["length", "reason"])]
    contract: Option<String>,
    /// The objective, such as sla.freshness or 'amount.*' [default: all]
    #[arg(value_name = "OBJECTIVE")]
    slo: Option<String>,
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<String>,
    /// When it ends
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Micros>,
    /// When it starts [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "contract")]
    from: Option<Micros>,
    /// The reason, which is shown with the silence
    #[arg(long, requires = "contract")]
    reason: Option<String>,
    /// The name of the person who sets the silence
    #[arg(long, env = "USER", hide_env = true, value_name = "NAME")]
    by: Option<String>,
    /// End this silence now
    #[arg(long, value_name = "ID", conflicts_with = "contract")]
    end: Option<u64>,
    #[command(flatten)]
    asking: ClientOptions,
}

#[derive(Deserialize)]
struct SilenceList {
    silences: Vec<Silence>,
}

/// Elsewhere `2h` means two hours ago, which nobody means of a silence.
fn parse_time(text: &str) -> anyhow::Result<Micros> {
    let at = clock::parse_instant(text).ok().filter(|_| stipule_rules::parse_duration(text).is_err());
    at.ok_or_else(|| anyhow::anyhow!("expected a time such as 2026-03-01T10:00:00Z; a length of time goes with --for"))
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitStatus> {
    let Arguments { contract, slo, duration, until, from, reason, by, end, asking } = arguments;
    let say = |silence: &Silence, verb: &str| {
        let Silence { id, contract, slo, ends_at, .. } = silence;
        let line = format!("silence {id}, of {contract} {slo}, {verb} at {}", time::for_people(*ends_at));
        writeln!(std::io::stdout(), "{}", one_line(&line, 600))
    };
    if let Some(id) = end {
        let request = asking.server.request(Method::DELETE, &["silences", &id.to_string()])?;
        asking.report(request, |silence| say(silence, "ended"))?;
    } else if let Some((contract, reason)) = contract.zip(reason) {
        let asked = NewSilence { contract, slo, starts_at: from, ends_at: until, duration, reason, created_by: by };
        asking
            .report(asking.server.request(Method::POST, &["silences"])?.json(&asked), |silence| say(silence, "ends"))?;
    } else {
        asking.report(asking.server.request(Method::GET, &["silences"])?, print_table)?;
    }
    Ok(ExitStatus::Holds)
}

fn print_table(SilenceList { silences }: &SilenceList) -> std::io::Result<()> {
    if silences.is_empty() {
        return writeln!(std::io::stdout(), "no silences");
    }
    let table = MonitorTable::of(silences.iter())
        .count("id", |row| row.id)
        .text("contract", |row| Some(&row.contract))
        .text("slo", |row| Some(&row.slo))
        .text("starts", |row| Some(time::for_people(row.starts_at)))
        .text("ends", |row| Some(time::for_people(row.ends_at)))
        .text("by", |row| Some(row.created_by.as_deref().unwrap_or_default()))
        .text("reason", |row| Some(&row.reason))
        .finish();
    RowPrinter::new(&table.schema(), vec![table], Vec::new()).print(Format::Text)
}
