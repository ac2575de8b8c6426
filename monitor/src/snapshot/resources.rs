//! What each contract costs the process.

use std::collections::HashMap;
use std::time::Duration;

use stipule_engine::Name;

use super::StatusSnapshot;

#[derive(Clone, Copy)]
pub struct Resources<'a> {
    pub contract: &'a str,
    /// Decoding its messages and running every view on them, since the process started.
    pub cpu_time: Duration,
    /// The state and the kept rows of its stream, its `views`, and the views that it was compiled to.
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

impl StatusSnapshot {
    pub fn resources(&self) -> impl Iterator<Item = Resources<'_>> {
        self.contracts.iter().map(|counts| {
            let loaded = &counts.loaded;
            let versions = loaded.versions.iter().map(|version| &version.stream);
            let reports = loaded.job.iter().map(|job| &job.reports().name);
            let own_views = loaded.contract.views.iter().map(|view| &view.name);
            let names = versions.chain(reports).chain(own_views).chain([&loaded.contract.name]);
            let public = names.filter_map(|name| self.snapshot.find(&Name::new("public", name)));
            let views = loaded.rule_steps.iter().map(|(_, view)| view).chain(&loaded.shared_views);
            let own: HashMap<_, _> =
                views.map(|id| self.snapshot.get(*id)).chain(public).map(|view| (view.id(), view)).collect();
            Resources {
                contract: &loaded.contract.name,
                cpu_time: own.values().map(|view| view.cpu_time()).sum(),
                memory_bytes: own.values().map(|view| view.state_bytes() as u64).sum(),
                disk_bytes: own.values().map(|view| view.disk_bytes()).sum(),
            }
        })
    }
}
