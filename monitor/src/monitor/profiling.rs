//! Brings the profiles their messages and frontiers, and the views over them their rows.

use std::sync::Arc;

use stipule_decode::Micros;
use stipule_engine::{Engine, Name, Step};

use super::Monitor;
use crate::contracts::{LoadedContract, RunOptions};
use crate::profiles::{Profile, Profiles, SavedProfiles, table};

/// What one step means for the profiles. It is done apart from the monitor.
pub(super) struct ProfileWork {
    profiles: Arc<Profiles>,
    frontiers: Vec<(Arc<Profile>, Micros)>,
}

impl ProfileWork {
    pub fn run(&self, step: &Step) {
        for batch in &step.batches {
            if let Some(profile) = self.profiles.of(batch.stream()) {
                profile.add(batch);
            }
        }
        for (profile, frontier) in &self.frontiers {
            profile.advance(*frontier);
        }
    }
}

/// A command that ends with its input makes profiles only if something may read them.
pub(super) fn resume(
    contracts: &[Arc<LoadedContract>],
    saved: SavedProfiles,
    run: &RunOptions,
    engine: &Engine,
) -> Profiles {
    let is_queried = run.query.as_ref().is_some_and(|sql| sql.to_lowercase().contains(table::NAME));
    let is_read = run.live || is_queried || engine.is_read(&Name::new("monitor", table::NAME));
    if is_read && !run.skips_profiles { Profiles::new(contracts, saved) } else { Profiles::default() }
}

impl Monitor {
    pub(super) fn profile_work(&self, step: &Step) -> ProfileWork {
        let mut frontiers = Vec::new();
        // The frontier of a source that ends runs ahead of a virtual clock.
        for progress in step.progress.iter().filter(|_| self.run.live) {
            for place in self.readers.get(&progress.subscription).into_iter().flatten() {
                let profile = self.profiles.of(&self.contracts[*place].counts.loaded.contract.name);
                frontiers.extend(profile.cloned().zip(progress.frontier));
            }
        }
        ProfileWork { profiles: self.profiles.clone(), frontiers }
    }

    /// Gives the views over `monitor.profiles` its rows, if they are due.
    pub(super) fn feed_profiles(&mut self, now: Micros) {
        let name = Name::new("monitor", table::NAME);
        if now >= self.profiles_due && self.fed_tables.contains(&name) {
            let rows = self.profiles.whole_table();
            self.engine.replace(&name, &rows);
            self.profiles_due = now.saturating_add(table::pause_after(rows.num_rows(), self.run.live));
        }
    }
}
