//! The latest status snapshot, and those who follow each new one.

use std::sync::Arc;

use parking_lot::RwLock;
use stipule_monitor::alerts::AlertSnapshot;
use stipule_monitor::snapshot::StatusSnapshot;
use tokio::sync::broadcast;

/// How many status snapshots a follower of a view may fall behind before it is cut off.
const FOLLOWER_BACKLOG: usize = 128;

pub struct Published {
    latest: RwLock<Arc<StatusSnapshot>>,
    followers: broadcast::Sender<Arc<StatusSnapshot>>,
}

impl Published {
    pub(super) fn new(first: Arc<StatusSnapshot>) -> Self {
        Self { latest: RwLock::new(first), followers: broadcast::Sender::new(FOLLOWER_BACKLOG) }
    }

    pub fn latest(&self) -> Arc<StatusSnapshot> {
        self.latest.read().clone()
    }

    /// Every status snapshot from now on.
    pub fn follow(&self) -> broadcast::Receiver<Arc<StatusSnapshot>> {
        self.followers.subscribe()
    }

    /// Call it with the monitor held, so that status snapshots come in order.
    pub(super) fn show(&self, mut next: Arc<StatusSnapshot>) {
        let mut latest = self.latest.write();
        // A request may have changed the alerts since `next` was made.
        if latest.alerts.revision > next.alerts.revision {
            Arc::make_mut(&mut next).alerts = latest.alerts.clone();
        }
        *latest = next;
        self.send(&latest);
    }

    /// Call it with the alerts held.
    pub(super) fn show_alerts(&self, alerts: Arc<AlertSnapshot>) {
        let mut latest = self.latest.write();
        Arc::make_mut(&mut latest).alerts = alerts;
        self.send(&latest);
    }

    fn send(&self, latest: &Arc<StatusSnapshot>) {
        // It fails only if nobody follows.
        _ = self.followers.send(latest.clone());
    }
}
