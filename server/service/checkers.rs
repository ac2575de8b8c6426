//! The checkers of `/validate`. Each is planned on its first use, and again when its contract has changed.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stipule_monitor::contracts::Definitions;
use stipule_monitor::{CheckError, Checker};
use stipule_rules::Contract;

use crate::config::Config;

struct PlannedChecker {
    versions: Vec<Arc<Contract>>,
    checker: Arc<Mutex<Checker>>,
}

/// By the name of the contract.
#[derive(Default)]
pub struct Checkers(Mutex<HashMap<String, PlannedChecker>>);

impl Checkers {
    pub fn get(&self, name: &str, loaded: &Definitions, config: &Config) -> Result<Arc<Mutex<Checker>>, CheckError> {
        let versions: Vec<_> = loaded.contracts.iter().filter(|contract| contract.name == name).cloned().collect();
        if let Some(planned) = self.0.lock().get(name).filter(|planned| planned.versions == versions) {
            return Ok(planned.checker.clone());
        }
        let checker = Arc::new(Mutex::new(Checker::new(&versions, &config.limits, config.schemas())?));
        let mut all = self.0.lock();
        all.retain(|name, _| loaded.contracts.iter().any(|contract| contract.name == *name));
        all.insert(name.to_owned(), PlannedChecker { versions, checker: checker.clone() });
        Ok(checker)
    }
}
