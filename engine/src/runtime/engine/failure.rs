//! Holds state to its limits, and stops a view that fails together with those that read it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::Engine;
use crate::graph::catalog::RelationKind;
use crate::graph::program::Work;
use crate::runtime::snapshot::{RelationId, ViewStatus};
use crate::state::keep::Kept;

impl Engine {
    /// The views that have failed by themselves, in the order in which they did.
    pub fn failed(&self) -> &[RelationId] {
        &self.failed
    }

    /// Whether a view has failed, by itself or with one that it reads.
    pub fn has_failed(&self, view: RelationId) -> bool {
        matches!(self.live[view.0].status, ViewStatus::Failed(_))
    }

    pub(super) fn heed_failures(&mut self, work: &mut Work) {
        for (id, reason) in work.failures.drain(..) {
            if self.live[id].status == ViewStatus::Running {
                self.fail(id, reason);
            }
        }
    }

    /// Takes the size of a relation's state anew, and fails whichever view is past a limit.
    pub(super) fn weigh(&mut self, id: usize) {
        let limits = &self.program.dialect.limits;
        let bytes = self.operators_of(id).fold(0_usize, |sum, operator| sum.saturating_add(operator.state_bytes()));
        let mut bytes = bytes.min(usize::MAX / 4);
        let mut stored_bytes = 0;
        match &self.live[id].kept {
            Kept::All(bag) if !self.storage.has_disk() => bytes += bag.rows.bytes(),
            // The table of a stream is as large as its source. A view may multiply rows until the disk is full.
            Kept::All(bag) if self.program.catalog.relations[id].kind == RelationKind::View => {
                stored_bytes = bag.rows.bytes();
            }
            _ => {}
        }
        self.total_bytes = self.total_bytes + bytes - std::mem::replace(&mut self.live[id].state_bytes, bytes);
        self.touched.insert(id);
        if bytes + stored_bytes > limits.view_state_bytes {
            let reason = format!("its state grew past {} bytes, the limit `view_state_bytes`", limits.view_state_bytes);
            self.fail(id, reason);
        } else {
            self.hold_to_total();
        }
    }

    pub(super) fn hold_to_total(&mut self) {
        let limit = self.program.dialect.limits.total_state_bytes;
        if self.total_bytes > limit
            && let Some(largest) = (0..self.live.len()).max_by_key(|id| self.live[*id].state_bytes)
        {
            self.fail(
                largest,
                format!("it was the largest when all state grew past {limit} bytes, the limit `total_state_bytes`"),
            );
        }
    }

    pub(super) fn fail(&mut self, id: usize, reason: String) {
        let program = self.program.clone();
        let mut failed = BTreeSet::from([id]);
        let name = &program.catalog.relations[id].name;
        tracing::error!("the view {name} has failed: {reason}");
        self.stop(id, ViewStatus::Failed(reason));
        self.failed.push(RelationId(id));
        for (other, relation) in program.catalog.relations.iter().enumerate().skip(id + 1) {
            if !relation.lasting && relation.reads.iter().any(|read| failed.contains(read)) {
                failed.insert(other);
                self.stop(other, ViewStatus::Failed(format!("it reads {name}, which has failed")));
            }
        }
    }

    pub(super) fn stop(&mut self, id: usize, status: ViewStatus) {
        for operator in self.operators_of_mut(id) {
            operator.clear();
        }
        let live = &mut self.live[id];
        self.total_bytes -= std::mem::take(&mut live.state_bytes);
        live.kept = Kept::Nothing;
        live.status = status;
        self.program.stopped[id].store(true, Ordering::Relaxed);
        self.touched.insert(id);
    }
}
