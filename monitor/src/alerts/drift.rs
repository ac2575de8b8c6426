//! Schema drift, of which a contract's owner is told once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_rules::Severity;

use super::{Alerts, Notification, NotificationKind, Round};
use crate::status::{ContractStatus, Status};
use crate::{text, time};

/// What a silence calls drift.
pub const DRIFT: &str = "schema_drift";
/// For each contract. A producer that never stops inventing fields is not told of the rest.
const MAX_TOLD: usize = 2_000;

/// A row of `monitor.schema_drift`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub contract: String,
    pub field: Option<String>,
    pub change: String,
    pub observed_type: Option<String>,
}

impl Drift {
    pub fn subject(&self) -> &str {
        self.field.as_deref().unwrap_or(&self.change)
    }

    /// It breaks a rule, so it is told as an incident if it matters.
    fn is_violation(&self, of: &ContractStatus) -> bool {
        let Some(field) = &self.field else { return false };
        let is_declared = of.contract.all_fields().iter().any(|(path, _)| path == field);
        let rule = if is_declared { format!("{field}.type") } else { "unknown_fields".to_owned() };
        of.objectives
            .iter()
            .any(|slo_status| slo_status.at_frontier == Status::Breached && slo_status.objective.rules.contains(&rule))
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "{field}: ")?;
        }
        write!(f, "{}", self.change.replace('_', " "))?;
        self.observed_type.iter().try_for_each(|observed| write!(f, " ({observed})"))
    }
}

impl Alerts {
    pub(super) fn tell_drift(&mut self, round: &mut Round, statuses: &[ContractStatus]) {
        if round.now < self.next_drift && !round.last {
            return;
        }
        self.next_drift = round.now.saturating_add(self.group_wait.max(time::SECOND));
        let mut news: BTreeMap<String, Vec<Drift>> = BTreeMap::new();
        for mut drift in round.evidence.drift() {
            if self.is_silenced(round.now, &drift.contract, DRIFT) {
                continue;
            }
            drift.field = drift.field.map(|field| text::cut(field, 200));
            let told = self.state.told_drift.entry(drift.contract.clone()).or_default();
            let line = drift.to_string();
            if told.len() < MAX_TOLD && !told.contains(&line) {
                Arc::make_mut(told).insert(line);
                news.entry(drift.contract.clone()).or_default().push(drift);
            }
        }
        for of in statuses {
            let Some(mut drift) = news.remove(&of.contract.name) else { continue };
            drift.retain(|drift| !drift.is_violation(of));
            if !drift.is_empty() {
                let now = round.now;
                let deployment = self.deployment.clone();
                self.tell_chat(round, &of.contract, Severity::Info, |to| Notification {
                    drift: drift.clone(),
                    ..Notification::new(now, NotificationKind::Drift, &deployment, to, DRIFT)
                });
            }
        }
    }
}
