//! Fields that go NULL together, as the times of a cancelled flight do, make one incident.
//!
//! Each keeps its own status. One that is still breached when the incident has resolved opens one of its own.

use stipule_rules::Measure;

use super::incident::{Incident, ONE_FAULT_WITHIN};
use crate::status::{ContractStatus, ObjectiveStatus, Status};

/// Whether it is a learned null rate that rose at about the time at which the incident of another did.
pub(super) fn is_companion(slo_status: &ObjectiveStatus, incident: &Incident, of: &ContractStatus) -> bool {
    let is_learned_null_rate =
        |it: &ObjectiveStatus| it.objective.measure == Measure::NullShare && it.objective.learning.is_some();
    is_learned_null_rate(slo_status)
        && slo_status.status == Status::Breached
        && slo_status.objective.slo != incident.slo
        && slo_status.severity() <= incident.severity
        && slo_status.since.is_some_and(|since| since.abs_diff(incident.started_at) <= ONE_FAULT_WITHIN.unsigned_abs())
        && of.objectives.iter().any(|it| it.objective.slo == incident.slo && is_learned_null_rate(it))
}

/// The other fields that the incident is about.
pub(super) fn fields(incident: &Incident, of: &ContractStatus) -> Vec<String> {
    let companions = of.objectives.iter().filter(|slo_status| is_companion(slo_status, incident, of));
    companions.flat_map(|slo_status| slo_status.objective.fields.clone()).collect()
}
