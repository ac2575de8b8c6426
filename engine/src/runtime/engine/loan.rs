//! Lends the state of one lane to a thread, so that lanes work in parallel and a slow one holds up no other.
//!
//! The lane moves into an engine of its own, its *carrier*, which has no other state. It leaves behind a stand-in for
//! each relation, which has no rows, and which notes what is done to the relation meanwhile.

use std::collections::BTreeSet;
use std::mem::swap;

use super::Engine;
use crate::graph::intake::Batch;
use crate::graph::lane::LaneId;
use crate::runtime::snapshot::{Changes, RelationState, ViewStatus};
use crate::state::keep::Kept;

/// It must be given back before the engine is saved, or any other way is given messages of its lane.
pub struct Loan {
    lane: usize,
    carrier: Engine,
    copies: Vec<(usize, RelationState)>,
}

/// What came of one batch.
pub struct Pushed {
    /// The changes of watched views.
    pub watched: Vec<Changes>,
    /// A view has failed since the loan began.
    pub has_failures: bool,
}

impl Loan {
    pub fn push(&mut self, batch: &mut Batch) -> Pushed {
        self.carrier.push(batch);
        Pushed { watched: self.carrier.take_watched(), has_failures: !self.carrier.failed.is_empty() }
    }

    /// Brings the views up to the frontiers that the engine had when it lent them.
    pub fn settle(&mut self) {
        self.copies.extend(self.carrier.settle_and_copy());
    }
}

fn move_member(member: usize, from: &mut BTreeSet<usize>, to: &mut BTreeSet<usize>) {
    if from.remove(&member) {
        to.insert(member);
    }
}

impl Engine {
    pub fn lend(&mut self, LaneId(lane): LaneId) -> Loan {
        if self.snapshot.is_none() {
            self.snapshot();
        }
        assert!(self.lent.insert(lane), "a lane is lent to one thread at a time");
        let mut carrier = self.carriers.pop().unwrap_or_else(|| {
            let operators = self.operators.iter().map(|_| None).collect();
            let live = self.live.iter().map(|_| RelationState::new(Kept::Nothing, 0)).collect();
            Self::new(self.program.clone(), operators, live)
        });
        self.hand_over(lane, &mut carrier);
        let program = self.program.clone();
        carrier.total_bytes = 0;
        for id in program.lanes[lane].relations.iter().copied() {
            let RelationState { status, clock_limit, state_bytes, .. } = &carrier.live[id];
            self.live[id].status = status.clone();
            self.live[id].clock_limit = *clock_limit;
            self.live[id].state_bytes = *state_bytes;
            carrier.total_bytes += state_bytes;
        }
        for clock in program.lanes[lane].clocks.iter().copied() {
            carrier.frontiers[clock] = self.frontiers[clock];
        }
        carrier.storage = self.storage.clone();
        Loan { lane, carrier, copies: Vec::new() }
    }

    /// Changes of watched views that settling made are left for [`Self::take_watched`].
    pub fn give_back(&mut self, Loan { lane, mut carrier, copies }: Loan) {
        carrier.hand_over(lane, self);
        self.lent.remove(&lane);
        self.next_seq = self.next_seq.max(carrier.next_seq);
        self.watched.append(&mut carrier.watched);
        for (id, copy) in copies {
            self.show(id, copy);
        }
        for failed in carrier.failed.drain(..) {
            if !self.failed.contains(&failed) {
                self.failed.push(failed);
            }
        }
        for id in self.program.clone().lanes[lane].relations.iter().copied() {
            let stand_in = &mut carrier.live[id];
            self.total_bytes = self.total_bytes + self.live[id].state_bytes - std::mem::take(&mut stand_in.state_bytes);
            self.live[id].clock_limit = stand_in.clock_limit;
            if stand_in.status != ViewStatus::Running && self.live[id].status == ViewStatus::Running {
                self.stop(id, stand_in.status.clone());
            }
        }
        self.carriers.push(carrier);
        self.hold_to_total();
        for (table, rows) in std::mem::take(&mut self.replaced) {
            self.replace(&table, &rows);
        }
    }

    /// Exchanges a lane with the stand-ins that the other engine has for it.
    fn hand_over(&mut self, lane: usize, other: &mut Self) {
        for node in self.program.lanes[lane].stateful.iter().copied() {
            swap(&mut self.operators[node], &mut other.operators[node]);
        }
        for id in self.program.lanes[lane].relations.iter().copied() {
            swap(&mut self.live[id], &mut other.live[id]);
            move_member(id, &mut self.touched, &mut other.touched);
            move_member(id, &mut self.undated, &mut other.undated);
        }
        move_member(lane, &mut self.unsettled, &mut other.unsettled);
    }
}
