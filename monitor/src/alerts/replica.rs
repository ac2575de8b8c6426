//! What replicas tell each other, so that a silence or an acknowledgement on one holds on all.
//!
//! Each takes on what it lacks, and the end of a silence only ever moves earlier. So the order and number of exchanges
//! do not matter, and one that was down catches up with its first.

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;

use super::{AlertState, Alerts, Silence};
use crate::time;

#[derive(Serialize, Deserialize)]
pub struct ReplicaState {
    pub deployment: String,
    /// Also those that have ended, which the other replica may not know.
    pub silences: Vec<Silence>,
    /// Of the incidents that are open.
    pub acknowledgements: Vec<SharedAcknowledgement>,
}

#[derive(Serialize, Deserialize)]
pub struct SharedAcknowledgement {
    contract: String,
    slo: String,
    #[serde(with = "time")]
    at: Micros,
    by: Option<String>,
}

impl AlertState {
    pub fn for_replicas(&self, deployment: &str) -> ReplicaState {
        let mut acknowledgements = Vec::new();
        for incident in self.incidents().filter(|incident| incident.resolved_at.is_none()) {
            if let Some(at) = incident.acknowledged_at {
                acknowledgements.push(SharedAcknowledgement {
                    contract: incident.contract.clone(),
                    slo: incident.slo.clone(),
                    at,
                    by: incident.acknowledged_by.clone(),
                });
            }
        }
        ReplicaState { deployment: deployment.to_owned(), silences: self.silences.clone(), acknowledgements }
    }
}

impl Alerts {
    /// Takes on the silences and acknowledgements of another replica.
    pub fn follow(&mut self, now: Micros, other: &ReplicaState) {
        // A silence of the first release has no `uid`, and stays with the replica that it was made on.
        for theirs in other.silences.iter().filter(|silence| !silence.uid.is_empty()) {
            match self.state.silences.iter_mut().find(|own| own.uid == theirs.uid) {
                Some(own) if theirs.ends_at < own.ends_at => {
                    own.starts_at = theirs.starts_at;
                    own.ends_at = theirs.ends_at;
                    self.revision += 1;
                }
                None if theirs.ends_at > now => {
                    if let Err(refusal) = self.silence(now, theirs.clone()) {
                        tracing::warn!("a silence of another replica does not hold here: {refusal}");
                    }
                }
                _ => {}
            }
        }
        for theirs in &other.acknowledgements {
            let open = self.state.contracts.get(&theirs.contract).and_then(|contract| contract.open.get(&theirs.slo));
            // One that began later is another breach.
            let same = open.and_then(|open| self.incident(open.incident)).filter(|own| own.started_at <= theirs.at);
            if let Some(id) = same.map(|own| own.id) {
                // It is open, so this cannot be refused.
                _ = self.acknowledge(now, id, theirs.by.as_deref());
            }
        }
    }
}
