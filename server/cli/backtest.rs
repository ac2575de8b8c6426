//! `stipule backtest`: replays the past on a virtual clock, and prints who would have been paged. It sends nothing.

use std::io::Write;

use serde_json::{Value, json};
use stipule_monitor::alerts::{Incident, Notification, NotificationKind};
use stipule_monitor::contracts::RunOptions;
use stipule_monitor::snapshot::StatusSnapshot;
use stipule_monitor::status::Status;
use stipule_monitor::text::{counted, one_line};
use stipule_monitor::time;

use super::check::CheckOptions;
use crate::loading::{assemble, offline_monitor};
use crate::output::{ExitStatus, ReportFormat};

/// Of what was told, how much the text report spells out.
const MAX_SHOWN: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    judging: CheckOptions,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

pub fn run(Arguments { judging: arguments, format }: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let definitions = arguments.contracts.load(&config);
    let plan = arguments.inputs.plan(&definitions)?;
    let mut run = RunOptions { query: arguments.sql.clone(), ..plan.run_options(arguments.now) };
    run.horizon.whole_input = false;
    run.horizon.has_clock = true;
    let mut monitor = offline_monitor(assemble(definitions, &config, &run)?, &config);
    if let Some(sql) = &arguments.sql {
        monitor.try_query(sql)?;
    }
    let inputs = plan.open(&monitor, &config, arguments.now)?;
    let replayed = inputs.replay(&mut monitor, arguments.now.or(arguments.inputs.to))?;
    if let Some(sql) = &arguments.sql {
        crate::output::answer::print_query(&replayed.status_snapshot, sql, *format)?;
        return Ok(ExitStatus::Holds);
    }
    let incidents: Vec<_> = replayed.status_snapshot.alerts.state.incidents().collect();
    let report = Report {
        from: replayed.from,
        status_snapshot: &replayed.status_snapshot,
        incidents,
        told: &replayed.notifications,
    };
    match *format {
        ReportFormat::Json => writeln!(std::io::stdout(), "{:#}", report.as_json())?,
        ReportFormat::Text => report.print()?,
    }
    let grave = report.incidents.iter().filter(|incident| incident.severity >= arguments.fail_on.into());
    Ok(ExitStatus::of(grave.copied().map(status_of)))
}

/// What an incident says of the data. One of stipule's own faults says only that it was not all judged.
fn status_of(incident: &Incident) -> Status {
    if incident.contract.is_empty() { Status::Unknown } else { Status::Breached }
}

struct Report<'a> {
    from: stipule_decode::Micros,
    status_snapshot: &'a StatusSnapshot,
    incidents: Vec<&'a Incident>,
    told: &'a [Notification],
}

impl Report<'_> {
    fn messages(&self) -> u64 {
        self.status_snapshot.contracts.iter().map(|counts| counts.messages()).sum()
    }

    /// What went to several receivers at once is one piece of news.
    fn news(&self) -> impl Iterator<Item = &[Notification]> {
        self.told.chunk_by(|a, b| (a.at, a.kind, &a.key, a.severity) == (b.at, b.kind, &b.key, b.severity))
    }

    fn pages(&self) -> usize {
        self.news().filter(|news| news[0].is_page()).count()
    }

    /// The objectives that could raise no incident when the replay ended, each with its contract, status and reason.
    fn unjudged(&self) -> impl Iterator<Item = (&str, &str, Status, &str)> {
        let read = self
            .status_snapshot
            .each_contract()
            .flat_map(|(_, of)| of.objectives.iter().map(move |slo_status| (of, slo_status)));
        read.filter(|(_, slo_status)| matches!(slo_status.status, Status::Unknown | Status::Skipped)).map(
            |(of, slo_status)| {
                let reason = slo_status.reason.as_deref().unwrap_or_default();
                (of.contract.name.as_str(), slo_status.objective.slo.as_str(), slo_status.status, reason)
            },
        )
    }

    fn as_json(&self) -> Value {
        let notification = |told: &Notification| {
            let mut json = told.as_json();
            json["receiver"] = json!(told.to.receiver);
            json["is_page"] = told.is_page().into();
            json
        };
        let unjudged = |(contract, slo, status, reason)| json!({"contract": contract, "slo": slo, "status": status, "reason": reason});
        json!({
            "status": self.incidents.iter().copied().map(status_of).max().unwrap_or(Status::Ok),
            "from": time::rfc3339(self.from),
            "to": time::rfc3339(self.status_snapshot.now),
            "messages": self.messages(),
            "pages": self.pages(),
            "incidents": Value::from_iter(self.incidents.iter().map(|incident| incident.as_json())),
            "notifications": Value::from_iter(self.told.iter().map(notification)),
            "unjudged": Value::from_iter(self.unjudged().map(unjudged)),
        })
    }

    fn print(&self) -> std::io::Result<()> {
        let mut out = std::io::stdout().lock();
        for news in self.news().take(MAX_SHOWN) {
            let receivers: Vec<_> = news.iter().filter_map(|told| told.to.receiver.as_deref()).collect();
            let to = if receivers.is_empty() { String::new() } else { format!(", to {}", receivers.join(" and ")) };
            let told = &news[0];
            let what = if news[0].is_page() { "page" } else { "notification" };
            writeln!(out, "{}, {what}{to}", time::for_people(told.at))?;
            if told.kind == NotificationKind::Resolved {
                writeln!(out, "{}\n", told.title())
            } else {
                writeln!(out, "{told}")
            }?;
        }
        if let Some(more) = self.news().count().checked_sub(MAX_SHOWN).filter(|more| *more > 0) {
            writeln!(out, "and {more} more; --format json has all\n")?;
        }
        if !self.incidents.is_empty() {
            super::incidents::print_table(self.incidents.iter().copied(), None)?;
            writeln!(out)?;
        }
        for (contract, slo, status, reason) in self.unjudged() {
            writeln!(out, "{:<8} {}", status.name(), one_line(&format!("{contract} {slo}: {reason}"), 300))?;
        }
        writeln!(
            out,
            "{} from {} to {}: {}, {}. Nothing was sent.",
            counted(self.messages(), "message"),
            time::for_people(self.from),
            time::for_people(self.status_snapshot.now),
            counted(self.incidents.len() as u64, "incident"),
            counted(self.pages() as u64, "page"),
        )
    }
}
