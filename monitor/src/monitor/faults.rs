//! The parts of the monitor that have stopped working, for the operator to hear of.

use stipule_decode::Micros;
use stipule_engine::{Name, Snapshot, ViewStatus};
use stipule_rules::{Mode, Severity};

use super::Monitor;
use crate::alerts::Fault;
use crate::time::SECOND;

/// State was found damaged at the start. Nothing can mend that, so its incident ends by itself.
pub struct LostState {
    reason: String,
    first_told_at: Option<Micros>,
}

impl LostState {
    const OPEN_FOR: Micros = 3_600 * SECOND;

    pub fn of(views: &[Name]) -> Option<Self> {
        let first = views.first()?;
        let others =
            if views.len() > 1 { format!(" and {} more, which the log names", views.len() - 1) } else { String::new() };
        Some(Self {
            reason: format!("a file of the state was damaged or missing, which reset {first}{others}"),
            first_told_at: None,
        })
    }

    pub fn is_told(&mut self, now: Micros) -> bool {
        now - *self.first_told_at.get_or_insert(now) > Self::OPEN_FOR
    }
}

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
                        severity: Fault::severity_for(&loaded.contract),
                    }
                }
                None => Fault {
                    slo: format!("views.{name}"),

                    promise: format!("the view {name} is up to date"),
                    reason: format!("it has stopped: {why}"),
                    severity: Severity::Critical,
                },
            };
            match faults.iter_mut().find(|known| known.slo == fault.slo) {
                Some(known) => known.reason = format!("{}; {}", known.reason, fault.reason),
                None => faults.push(fault),
            }
        }
        faults.extend(self.unreadable_faults());
        faults.extend(self.checkpoint_error.iter().map(|error| Fault {
            slo: "checkpoints".into(),
            promise: "checkpoints are written".into(),
            reason: format!("a restart would resume from the last successful checkpoint: {error}"),
            severity: Severity::Critical,
        }));
        faults.extend(self.lost_state.iter().map(|lost| Fault {
            slo: "state".into(),
            promise: "saved state opens whole".into(),
            reason: lost.reason.clone(),
            severity: Severity::Critical,
        }));
        faults.extend(self.disk_shortage.iter().map(|shortage| Fault {
            slo: "disk".into(),
            promise: "the state folder has room to grow".into(),
            reason: shortage.clone(),
            severity: Severity::Critical,
        }));
        faults.extend(self.listing_error.iter().map(|error| Fault {
            slo: "topics".into(),
            promise: "the cluster's topics can be listed".into(),
            reason: error.clone(),
            severity: Severity::Warning,
        }));
        faults
    }
}
