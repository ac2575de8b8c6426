//! `stipule status`: how contracts stand on a running server, as a gate for schedulers.

use std::io::Write;

use reqwest::Method;
use serde::Deserialize;
use stipule_rules::Severity;

use super::Verdict;
use super::options::FailOn;
use crate::client::Asking;
use crate::standing::Status;
use crate::text::one_line;

#[derive(clap::Args)]
pub struct Arguments {
    /// The contract to ask about [default: all]
    contract: Option<String>,
    /// The least severity whose breach makes the exit status 1
    #[arg(long, value_enum, default_value = "warning", value_name = "SEVERITY")]
    fail_on: FailOn,
    #[command(flatten)]
    asking: Asking,
}

#[derive(Deserialize)]
struct Answer {
    contracts: Vec<OfContract>,
}

#[derive(Deserialize)]
struct OfContract {
    contract: String,
    status: Status,
    slos: Vec<OfObjective>,
}

#[derive(Deserialize)]
struct OfObjective {
    slo: String,
    severity: Severity,
    status: Status,
    reason: Option<String>,
}

pub fn run(Arguments { contract, fail_on, asking }: &Arguments) -> anyhow::Result<Verdict> {
    let request = asking.server.request(Method::GET, &["status"])?;
    let answer =
        asking.report(contract.iter().fold(request, |request, name| request.query(&[("contract", name)])), print)?;
    let objectives = answer.contracts.iter().flat_map(|contract| &contract.slos);
    Ok(Verdict::of(objectives.filter(|slo| slo.severity >= (*fail_on).into()).map(|slo| slo.status)))
}

fn print(answer: &Answer) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    for OfContract { contract, status, slos } in &answer.contracts {
        writeln!(out, "{}: {}", one_line(contract, 300), status.name())?;
        let mut amiss: Vec<_> = slos.iter().filter(|slo| slo.status > Status::Ok).collect();
        amiss.sort_by_key(|slo| std::cmp::Reverse(slo.status));
        // A topic that cannot be read leaves all of its objectives unknown, for one reason.
        for alike in amiss.chunk_by(|a, b| a.status == Status::Unknown && a.reason == b.reason) {
            let OfObjective { slo, severity, status, reason } = alike[0];
            let which = if alike.len() == 1 {
                format!("({})", severity.name())
            } else {
                format!("and {} more", alike.len() - 1)
            };
            let line = format!("{slo} {which}: {}", reason.as_deref().unwrap_or("not judged yet"));
            writeln!(out, "  {:<8}  {}", status.name(), one_line(&line, 600))?;
        }
    }
    Ok(())
}
