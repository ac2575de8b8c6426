//! Fields that go NULL together, as the times of a cancelled flight do, make one incident.
//!
//! Each keeps its own status. One that is still breached when the incident has resolved opens one of its own.

use stipule_rules::Measure;

use super::incident::{Incident, ONE_FAULT_WITHIN};
use crate::status::{ContractStatus, ObjectiveStatus, Status};

impl Incident {
    /// Whether it is a learned null rate that rose at about the time at which this one did.
    pub(crate) fn is_companion(&self, slo_status: &ObjectiveStatus, of: &ContractStatus) -> bool {
        let is_learned_null_rate =
            |it: &ObjectiveStatus| it.objective.measure == Measure::NullShare && it.objective.learning.is_some();
        is_learned_null_rate(slo_status)
            && slo_status.status == Status::Breached
            && slo_status.objective.slo != self.slo
            && slo_status.severity() <= self.severity
            && slo_status.since.is_some_and(|since| since.abs_diff(self.started_at) <= ONE_FAULT_WITHIN.unsigned_abs())
            && of.objectives.iter().any(|it| it.objective.slo == self.slo && is_learned_null_rate(it))
    }

    /// The other fields that the incident is about.
    pub(super) fn companion_fields(&self, of: &ContractStatus) -> Vec<String> {
        let companions = of.objectives.iter().filter(|slo_status| self.is_companion(slo_status, of));
        companions.flat_map(|slo_status| slo_status.objective.fields.clone()).collect()
    }
}
