//! Changes that the engine's user makes to the state of a view, when what it counts has come to mean something else.

use super::Engine;
use crate::data::row::text_cell;
use crate::operator::Operator;
use crate::state::keep::Kept;
use crate::{RelationId, Withheld};

impl Engine {
    /// Drops from a view the groups whose first key is this text, and the rows that it keeps for that value.
    pub fn forget(&mut self, view: RelationId, key: &str) {
        let cell = text_cell(key);
        self.amend(view, |operator| operator.forget(&cell));
        if let Kept::Newest(log) = &mut self.live[view.0].kept {
            log.forget(&cell);
        }
    }

    /// Drops from a view the groups whose first key starts with this text.
    pub fn forget_all(&mut self, view: RelationId, prefix: &str) {
        let cell = text_cell(prefix);
        // The last two bytes end the text.
        self.amend(view, |operator| operator.forget(&cell[..cell.len() - 2]));
    }

    /// In a view that groups a sliding window by one text: adds what one group holds now to another. That part leaves
    /// both groups at the same times.
    pub fn add_group(&mut self, view: RelationId, from: &str, to: &str) {
        self.amend(view, |operator| operator.add_group(&text_cell(from), &text_cell(to)));
    }

    /// Drops the state of every operator, and has the views that have failed run again. From then on, no view keeps rows.
    pub fn reset(&mut self) {
        for operator in self.operators.iter_mut().flatten() {
            operator.clear();
        }
        for (live, stopped) in self.live.iter_mut().zip(&self.program.stopped) {
            live.kept = Kept::Nothing;
            live.state_bytes = 0;
            if matches!(live.status, crate::ViewStatus::Failed(_)) {
                live.status = crate::ViewStatus::Running;
                stopped.store(false, std::sync::atomic::Ordering::Relaxed);
            }
        }
        self.next_seq = 1;
        self.total_bytes = 0;
        self.failed.clear();
        self.watched.clear();
    }

    /// Says what a view must no longer show. It can be said once.
    pub fn withhold(&mut self, view: RelationId, withheld: Withheld) {
        self.program.catalog.relations[view.0].withheld.get_or_init(|| withheld);
    }

    /// Drops the text of a view's last error, which may quote a value that has become sensitive.
    pub fn withhold_error(&mut self, view: RelationId) {
        if let Some(error) = &mut self.live[view.0].last_error {
            *error = "it could not be evaluated for a value that may now be masked".into();
            self.touched.insert(view.0);
        }
    }

    pub(super) fn amend(&mut self, RelationId(id): RelationId, mut change: impl FnMut(&mut dyn Operator)) {
        for operator in self.operators_of_mut(id) {
            change(&mut **operator);
        }
        self.touched.insert(id);
        self.unsettle(id);
    }
}
