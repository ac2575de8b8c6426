//! `monitor.profiles`: what the values of each field were like, by the hour and by the day.
//!
//! A lane adds its batches to a profile while it is away from the monitor, so each profile has a lock of its own.
//! Status snapshots share the profiles and copy nothing: a query reads them as they are when it runs.

mod periods;
mod saved;
pub(crate) mod table;

use std::sync::Arc;

use parking_lot::Mutex;
use stipule_decode::Micros;
use stipule_engine::Batch;
use stipule_profile::Layout;

use crate::contracts::LoadedContract;
use periods::Periods;
pub use saved::SavedProfiles;

/// That of one contract.
pub struct Profile {
    loaded: Arc<LoadedContract>,
    layout: Layout,
    /// A query or a checkpoint takes a copy of the pointer, and the next batch then copies the open hours.
    periods: Mutex<Arc<Periods>>,
}

/// Those of all contracts, but for the ones that run on Flink.
#[derive(Default)]
pub struct Profiles {
    /// In the order of the contracts' names.
    all: Vec<Arc<Profile>>,
    is_on: bool,
}

impl Profile {
    fn name(&self) -> &str {
        &self.loaded.contract.name
    }

    fn periods(&self) -> Arc<Periods> {
        self.periods.lock().clone()
    }

    pub fn add(&self, batch: &Batch) {
        let mut periods = self.periods.lock();
        for (messages, arrivals) in batch.fields().filter(|(_, arrivals)| !arrivals.is_empty()) {
            Arc::make_mut(&mut periods).add(&self.layout, &messages, arrivals);
        }
    }

    /// Closes the periods that end at or before the frontier.
    pub fn advance(&self, frontier: Micros) {
        let mut periods = self.periods.lock();
        if periods.is_behind(frontier) {
            Arc::make_mut(&mut periods).advance(&self.layout, frontier);
        }
    }
}

impl Profiles {
    /// Goes on with what was `saved`, for each contract that still reads the same topic.
    pub fn new(contracts: &[Arc<LoadedContract>], saved: SavedProfiles) -> Self {
        let attachments = saved.into_attachments();
        let mut all = Vec::new();
        for loaded in contracts.iter().filter(|loaded| loaded.job.is_none()) {
            let layout = Layout::of(&loaded.pii.marked(&loaded.contract));
            let periods = saved::read(loaded, &layout, &attachments).unwrap_or_else(|error| {
                tracing::error!("the profiles of {} cannot be read, so they start anew: {error}", loaded.contract.name);
                Periods::new(&layout)
            });
            all.push(Arc::new(Profile { loaded: loaded.clone(), layout, periods: Mutex::new(Arc::new(periods)) }));
        }
        all.sort_by(|a, b| a.name().cmp(b.name()));
        Self { all, is_on: true }
    }

    pub fn of(&self, contract: &str) -> Option<&Arc<Profile>> {
        let place = self.all.binary_search_by(|profile| profile.name().cmp(contract)).ok()?;
        Some(&self.all[place])
    }

    pub fn advance(&self, frontier: Micros) {
        for profile in &self.all {
            profile.advance(frontier);
        }
    }

    /// The name of a contract and the path of a field, for each field whose values look like PII, marked or not.
    pub fn fields_like_pii(&self) -> Vec<(&str, &str)> {
        let mut found = Vec::new();
        for profile in &self.all {
            let periods = profile.periods.lock();
            let fields = profile.layout.fields.iter().enumerate().filter(|(place, _)| periods.looks_like_pii(*place));
            found.extend(fields.map(|(_, field)| (profile.name(), field.path.as_str())));
        }
        found
    }
}
