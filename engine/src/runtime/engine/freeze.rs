//! Takes copies of the relations that have changed, and makes snapshots of them.

use std::sync::Arc;

use super::Engine;
use crate::operator::Clock;
use crate::runtime::snapshot::{RelationState, Snapshot, ViewStatus};
use crate::state::keep::Kept;

impl Engine {
    /// Settles, and gives every relation as it now stands, or as it stood when its lane was lent. Unless something has
    /// changed, that is the last snapshot.
    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        let damaged = std::mem::take(&mut *self.program.damaged.lock());
        for (id, why) in damaged {
            if self.live[id].status == ViewStatus::Running {
                self.fail(id, why);
            }
        }
        for (id, copy) in self.settle_and_copy() {
            self.show(id, copy);
        }
        if let Some(snapshot) = self.snapshot.as_ref().filter(|_| self.unshown.is_empty()) {
            return snapshot.clone();
        }
        for id in std::mem::take(&mut self.unshown) {
            if let Kept::All(bag) = &mut self.live[id].kept {
                bag.forget_recent();
            }
        }
        self.snapshot.insert(Arc::new(Snapshot { program: self.program.clone(), frozen: self.frozen.clone() })).clone()
    }

    /// Has the next snapshot show this copy of a relation.
    pub(super) fn show(&mut self, id: usize, copy: RelationState) {
        self.frozen.set(id, copy);
        self.unshown.insert(id);
    }

    fn is_lent(&self, id: usize) -> bool {
        self.lent.contains(&self.program.catalog.relations[id].lane)
    }

    /// Gives a copy of each relation that has changed, in order.
    pub(super) fn settle_and_copy(&mut self) -> Vec<(usize, RelationState)> {
        self.settle();
        self.date_errors();
        for id in self.touched.clone() {
            let Kept::All(bag) = &mut self.live[id].kept else { continue };
            bag.seal();
            match bag.rows.damage.clone() {
                Some(damage) => self.fail(id, damage.to_string()),
                None => self.weigh(id),
            }
        }
        let (lent, here) = self.touched.iter().partition(|id| self.is_lent(**id));
        self.touched = lent;
        here.into_iter().map(|id| (id, self.copy_of(id))).collect()
    }

    fn date_errors(&mut self) {
        for id in std::mem::take(&mut self.undated) {
            self.live[id].erred_at = Some(self.clock_of(id).now).filter(|now| *now != Clock::UNSET);
            if self.live[id].erred_at.is_some() {
                self.touched.insert(id);
            } else {
                self.undated.insert(id);
            }
        }
    }

    fn copy_of(&mut self, id: usize) -> RelationState {
        let mut copy = self.live[id].clone();
        for operator in &mut self.operators[self.program.catalog.relations[id].nodes.clone()] {
            let Some(operator) = operator else {
                copy.node_bytes.push(0);
                continue;
            };
            let keys = operator.key_store().map(|keys| keys.footprint()).unwrap_or_default();
            copy.node_bytes.push(operator.state_bytes() + keys.memory_bytes);
            copy.disk_bytes += keys.disk_bytes + operator.journal().map_or(0, |journal| journal.disk_bytes());
            copy.disk_bytes += operator.chunks().iter().map(|chunk| chunk.footprint().disk_bytes).sum::<u64>();
        }
        copy
    }
}
