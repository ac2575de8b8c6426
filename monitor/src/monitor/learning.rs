//! What the learned objectives are told from outside: the past of their topics, and what is normal.

use stipule_decode::Micros;

use super::Monitor;

use crate::baselines::{LearnedPast, Lesson};
use crate::time::SECOND;

impl Monitor {
    /// The pasts that learned objectives wait for. They judge nothing until they are given to [`Self::teach`].
    pub fn lessons(&self, now: Micros) -> Vec<Lesson> {
        self.contracts.iter().filter_map(|watched| watched.judge.baselines.lesson(now)).collect()
    }

    pub fn teach(&mut self, past: LearnedPast) {
        if let Some(place) = self.places.get(&past.contract) {
            self.contracts[*place].judge.baselines.teach(past);
        }
    }

    /// The times at which a learned objective can change although no message comes.
    pub fn learned_deadlines(&self) -> impl Iterator<Item = Micros> {
        self.contracts.iter().flat_map(|watched| watched.judge.baselines.deadlines())
    }

    /// For a replay that has taken the messages up to `until` at once: lets each contract learn them, unless that would
    /// pass over a breach. The deadlines before `until` are then those of the contracts that are still to be judged.
    pub fn pass_over(&mut self, until: Micros) {
        let snapshot = self.engine.snapshot();
        for watched in &mut self.contracts {
            watched.judge.baselines.pass_over(&snapshot, until);
            watched.judge.baselines.limit_clocks(&mut self.engine);
        }
    }

    /// Tells the learned objectives of the incidents that someone has called normal.
    pub(super) fn accept_normal(&mut self, now: Micros) {
        for incident in self.alerts.lock().take_normal() {
            let Some(place) = self.places.get(&incident.contract).copied() else { continue };
            let of = &self.statuses[place];
            let companions = of.objectives.iter().filter(|slo_status| incident.is_companion(slo_status, of));
            let times = incident.started_at - SECOND..incident.resolved_at.unwrap_or(now);
            for slo in companions.map(|slo_status| &slo_status.objective.slo).chain([&incident.slo]) {
                self.contracts[place].judge.baselines.accept(slo, &times);
            }
        }
    }
}
