//! From standings to pages: incidents, silences, blame, routing and delivery.
//!
//! [`Alerts`] has no clock, thread or I/O, so `serve` and `backtest` drive the same code. It decides who is told what,
//! and keeps each notification until [`Delivery`] reports what became of it.

mod blame;
mod conceal;
mod delivery;
mod drift;
mod fields;
mod history;
mod incident;
mod notices;
mod notification;
mod operator;
mod outbox;
mod receivers;
mod route;
mod sample;
mod silence;
mod tables;
#[cfg(test)]
mod tests;
mod thread;
mod trickle;
mod verdict;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;

use crate::config::Config;
use crate::status::standing::{ContractStatus, Status};
use crate::{text, time};
pub use blame::{Cause, Sampler, Samples};
pub use conceal::Concealment;
pub use delivery::Delivery;
pub use drift::{DRIFT, Drift};
pub use fields::spells;
pub use incident::{Example, Incident};
pub use notification::{Notification, NotificationKind};
pub use operator::Fault;
use outbox::Outbox;
use route::Router;
pub use sample::{receivers_of, send_sample};
pub use silence::{NewSilence, Silence};
use watch::Watches;

const HISTORY: Duration = Duration::from_hours(35 * 24);
/// Of incidents, and of notifications, within that time.
const MAX_HISTORY_ROWS: usize = 20_000;

/// What the monitor knows beyond standings. Everything in it is already masked.
pub trait Evidence {
    /// The newest few violations of each of these rules, among the messages that arrived at or after `since`.
    fn examples(&self, contract: &str, rules: &[String], since: Micros) -> Vec<Example>;

    /// [`Sampler::blame`] of the contract's sampler.
    fn blame(&self, contract: &str, rules: &[String], since: Micros) -> Vec<Cause>;

    /// Whether there are enough samples for blame to find what there is to find.
    fn can_blame(&self, contract: &str, rules: &[String], since: Micros) -> bool;
    fn faults(&self) -> &[Fault];
    /// The rows of `monitor.schema_drift`. Those that were told before are passed over.
    fn drift(&self) -> Vec<Drift>;
}

/// All that a checkpoint holds of alerting. A clone shares the history, so it is cheap.
///
/// The names of the fields here, and of all types under them, are a stored format: add, with a default, and never rename.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertState {
    last_incident: u64,
    incidents: BTreeMap<u64, Arc<Incident>>,
    /// Only the contracts that have something amiss.
    contracts: BTreeMap<String, Watches>,
    last_silence: u64,
    silences: Vec<Silence>,
    told_drift: BTreeMap<String, Arc<BTreeSet<String>>>,
    /// By contract and objective: when it was last seen to be stuck.
    stuck: BTreeMap<String, BTreeMap<String, Micros>>,
    outbox: Outbox,
}

impl AlertState {
    /// Oldest first.
    pub fn incidents(&self) -> impl DoubleEndedIterator<Item = &Incident> {
        self.incidents.values().map(Arc::as_ref)
    }
}

pub struct Alerts {
    state: AlertState,
    router: Router,
    deployment: String,
    external_url: Option<String>,
    group_wait: Micros,
    /// In a backtest nothing is sent and nothing is forgotten.
    replaying: bool,
    revision: u64,
    /// The first `for`, `resolve_after` or `escalate_after` to run out, as of the last round.
    wait_ends: Option<Micros>,
    /// By receiver: why it refused its last page.
    refusals: BTreeMap<String, String>,
    next_drift: Micros,
    next_pruning: Micros,
}

/// One call of [`Alerts::observe`].
struct Round<'a> {
    now: Micros,
    evidence: &'a dyn Evidence,
    /// The input has ended, so nothing is held back for grouping.
    last: bool,
    made: Vec<Notification>,
}

/// Why an acknowledgement or a silence was not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
}

impl Alerts {
    pub fn new(config: &Config) -> Self {
        Self {
            state: AlertState::default(),
            router: Router::new(config),
            deployment: config.deployment.clone(),
            external_url: config.external_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned()),
            group_wait: time::micros(config.group_wait),
            replaying: false,
            revision: 0,
            wait_ends: None,
            refusals: BTreeMap::new(),
            next_drift: Micros::MIN,
            next_pruning: Micros::MIN,
        }
    }

    /// For a backtest: nothing is queued to be sent, and history has no limit.
    pub fn replaying(config: &Config) -> Self {
        Self { replaying: true, ..Self::new(config) }
    }

    pub fn state(&self) -> AlertState {
        self.state.clone()
    }

    /// Call before [`Delivery::start`].
    pub fn restore(&mut self, state: AlertState) {
        self.state = state;
        self.tell_refused_again();
        self.revision += 1;
    }

    /// Changes whenever [`Self::tables`] would.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Takes in how every loaded contract stands, and gives the notifications that this makes. They are also queued
    /// for [`Delivery`]. A contract that is missing has been removed, which ends its incidents.
    pub fn observe(&mut self, now: Micros, standings: &[ContractStatus], evidence: &dyn Evidence) -> Vec<Notification> {
        self.run(Round { now, evidence, last: false, made: Vec::new() }, standings)
    }

    /// As [`Self::observe`] for one contract, which is being read at another pace than the clock's.
    pub fn observe_one(&mut self, now: Micros, of: &ContractStatus, evidence: &dyn Evidence) -> Vec<Notification> {
        let mut round = Round { now, evidence, last: false, made: Vec::new() };
        let watches = self.state.contracts.remove(&of.contract.name);
        self.visit(&mut round, of, watches);
        round.made
    }

    /// Whether the contract has an incident, or is about to.
    pub fn is_watching(&self, contract: &str) -> bool {
        self.state.contracts.contains_key(contract)
    }

    /// As [`Self::observe`] at the end of a backtest: what still waits to be grouped is told now.
    pub fn finish(&mut self, now: Micros, standings: &[ContractStatus], evidence: &dyn Evidence) -> Vec<Notification> {
        self.run(Round { now, evidence, last: true, made: Vec::new() }, standings)
    }

    /// The next time at which waiting alone changes something, so that a virtual clock can stop there.
    pub fn next_due(&self) -> Option<Micros> {
        self.state.contracts.values().filter_map(|watches| watches.tell_at).chain(self.wait_ends).min()
    }

    /// Without an `external_url`, links lead to where the server listens.
    pub fn link_by_default(&mut self, address: SocketAddr, has_tls: bool) {
        let host = || std::env::var("HOSTNAME").unwrap_or_else(|_| "localhost".to_owned());
        let place =
            if address.ip().is_unspecified() { format!("{}:{}", host(), address.port()) } else { address.to_string() };
        self.external_url.get_or_insert(format!("{}://{place}", if has_tls { "https" } else { "http" }));
    }

    pub fn incident(&self, id: u64) -> Option<&Incident> {
        self.state.incidents.get(&id).map(Arc::as_ref)
    }

    /// Oldest first.
    pub fn incidents(&self) -> impl DoubleEndedIterator<Item = &Incident> {
        self.state.incidents()
    }

    fn run(&mut self, mut round: Round, standings: &[ContractStatus]) -> Vec<Notification> {
        self.wait_ends = None;
        let mut unvisited = std::mem::take(&mut self.state.contracts);
        let faults: Vec<_> = round.evidence.faults().iter().cloned().chain(self.refusing_receivers()).collect();
        let own = operator::standing(standings, &faults, unvisited.get(operator::ALL_CONTRACTS));
        for standing in own.iter().chain(standings) {
            self.visit(&mut round, standing, unvisited.remove(&standing.contract.name));
        }
        for mut watches in unvisited.into_values() {
            self.end_unjudged(round.now, &mut watches, |_| false);
            self.tell_resolved(&mut round, &mut watches);
        }
        self.tell_drift(&mut round, standings);
        self.prune(round.now);
        round.made
    }

    fn visit(&mut self, round: &mut Round, of: &ContractStatus, watches: Option<Watches>) {
        let Some(mut watches) = watches.or_else(|| is_amiss(of).then(Watches::default)) else { return };
        self.judge(round, of, &mut watches);
        self.tell_due(round, of, &mut watches);
        // The rest of a backlog may yet open again what has ended in it.
        if !of.catching_up {
            self.tell_resolved(round, &mut watches);
            self.tell_backlog(round, of, &mut watches);
            self.tell_stuck(round, of);
        }
        if !watches.is_empty() {
            self.state.contracts.insert(of.contract.name.clone(), watches);
        }
    }

    fn prune(&mut self, now: Micros) {
        if self.replaying || now < self.next_pruning {
            return;
        }
        self.next_pruning = now.saturating_add(time::micros(Duration::from_mins(1)));
        let horizon = now.saturating_sub(time::micros(HISTORY));
        let AlertState { incidents, silences, outbox, contracts, stuck, .. } = &mut self.state;
        stuck.retain(|_, seen| seen.values().any(|at| *at >= horizon));
        let before = incidents.len() + silences.len() + outbox.records.len();
        let mut ends: Vec<_> = incidents.values().filter_map(|incident| incident.resolved_at).collect();
        ends.sort_unstable();
        let excess = incidents.len().saturating_sub(MAX_HISTORY_ROWS);
        let kept_from = ends.get(excess).map_or(Micros::MAX, |end| horizon.max(*end));
        incidents.retain(|id, incident| {
            let is_untold = || contracts.get(&incident.contract).is_some_and(|watches| watches.has_member(*id));
            incident.resolved_at.is_none_or(|at| at >= kept_from) || is_untold()
        });
        silences.retain(|silence| silence.ends_at >= horizon);
        outbox.prune(horizon);
        self.revision += u64::from(before != incidents.len() + silences.len() + outbox.records.len());
    }
}

/// All that a healthy contract costs in a round.
fn is_amiss(standing: &ContractStatus) -> bool {
    standing.objectives.iter().any(|objective| {
        objective.status == Status::Breached
            || objective.at_frontier == Status::Breached
            || objective.is_stuck
            || objective.burn.iter().any(|window| window.failed > 0)
    })
}
