//! The parts of the monitor that have stopped working, for the operator to hear of.

use stipule_engine::{Snapshot, ViewStatus};
use stipule_rules::Mode;

use super::Monitor;
use crate::alerts::Fault;

impl Monitor {
    pub(super) fn faults(&self, snapshot: &Snapshot) -> Vec<Fault> {
        let mut faults = Vec::<Fault>::new();
        for view in self.engine.failed().iter().map(|id| snapshot.get(*id)) {
            let ViewStatus::Failed(why) = view.status() else { continue };
            let name = view.name();
            let mut contracts = self.contracts.iter().map(|watched| &watched.counts.loaded);
            let fault = match contracts.find(|loaded| loaded.owns(view.id(), name)) {
                Some(loaded) if loaded.contract.mode == Mode::Shadow => continue,
                Some(loaded) => {
                    let contract = &loaded.contract.name;
                    let what = loaded.rule_of(view.id()).map_or(format!("view {name}"), |rule| format!("rule {rule}"));
                    Fault {
                        slo: format!("checks.{contract}"),
                        promise: format!("every check of {contract} is running"),
                        reason: format!("the {what} has stopped: {why}"),
                    }
                }
                None => Fault {
                    slo: format!("views.{name}"),

                    promise: format!("the view {name} is up to date"),
                    reason: format!("it has stopped: {why}"),
                },
            };
            match faults.iter_mut().find(|known| known.slo == fault.slo) {
                Some(known) => known.reason = format!("{}; {}", known.reason, fault.reason),
                None => faults.push(fault),
            }
        }
        faults.extend(self.checkpoint_error.iter().map(|error| Fault {
            slo: "checkpoints".into(),
            promise: "checkpoints are written".into(),
            reason: format!("a restart would resume from the last successful checkpoint: {error}"),
        }));
        faults.extend(self.disk_shortage.iter().map(|shortage| Fault {
            slo: "disk".into(),
            promise: "the state folder has room to grow".into(),
            reason: shortage.clone(),
        }));
        faults
    }
}
