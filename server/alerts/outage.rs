//! A broker outage is one cause, so it is judged as one objective of a contract that stands for all.

use std::sync::Arc;
use std::time::Duration;

use stipule_rules::{Contract, Mode};

use crate::standing::{ContractStanding, Standing, Status};

/// No contract has this name.
pub const ALL_CONTRACTS: &str = "";
pub const READABLE: &str = "source.readable";
/// The source takes a timeout or two to tell that no broker answers. A younger stall may yet turn out to be an outage.
pub const TOLD_APART_AFTER: Duration = Duration::from_secs(15);

pub fn subject(contract: &str) -> &str {
    if contract == ALL_CONTRACTS { "Kafka" } else { contract }
}

/// `watched` says that an outage is already on record, and so needs a standing to end it.
pub fn standing(standings: &[ContractStanding], watched: bool) -> Option<ContractStanding> {
    let any_cut_off = standings.iter().any(|standing| standing.no_broker);
    if !any_cut_off && !watched {
        return None;
    }
    let readable = standings.iter().filter(|of| of.no_broker == any_cut_off).filter_map(|of| {
        Some((of.contract.mode, of.objectives.iter().find(|standing| standing.objective.slo == READABLE)?))
    });
    let (mode, gravest) = readable.max_by_key(|(mode, standing)| {
        (standing.status == Status::Breached, *mode != Mode::Shadow, standing.objective.severity)
    })?;
    let status = match (any_cut_off, gravest.status) {
        (true, Status::Breached) => Status::Breached,
        (false, _) if standings.iter().any(|standing| standing.frontier.is_some()) => Status::Ok,
        _ => Status::Unknown,
    };
    let cut_off = standings.iter().filter(|standing| standing.no_broker).count();
    let cause = gravest.reason.as_deref().unwrap_or("no broker answers");
    let reason = Some(format!("{cut_off} of {} contracts cannot be checked: {cause}", standings.len()));
    let mut objective = (*gravest.objective).clone();
    objective.runbook = None;
    let mut contract = Contract::default();
    contract.mode = mode;
    let objectives =
        vec![Standing { objective: objective.into(), status, at_frontier: status, reason, ..gravest.clone() }];
    Some(ContractStanding {
        contract: Arc::new(contract),
        frontier: None,
        catching_up: false,
        no_broker: false,
        objectives,
    })
}
