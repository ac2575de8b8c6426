//! The engine's state, as it is saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;

use super::Engine;
use crate::data::cells::layout_of;
use crate::graph::catalog::{Name, RelationKind};
use crate::runtime::snapshot::ViewStatus;
use crate::state::keep::Kept;
use crate::state::saved::Saved;

/// All that an engine holds, at one point of its inputs. It shares its large parts with the engine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EngineState {
    pub(super) next_seq: i64,
    /// By the name of the stream.
    pub(super) frontiers: BTreeMap<String, Micros>,
    pub(crate) views: Vec<ViewState>,
    /// The views that had failed, and why.
    #[serde(default)]
    pub(crate) failed: Vec<(Name, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ViewState {
    #[serde(flatten)]
    pub(crate) name: Name,
    pub(super) fingerprint: u64,
    /// The first release wrote none.
    #[serde(default)]
    pub(super) rendering: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) span: Option<Micros>,
    /// Of a union, those that retract.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) members: Vec<Name>,
    /// Of the table of an enveloped stream: the name and the type of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) columns: Vec<(String, String)>,
    pub(super) since: Micros,
    pub(super) now: Micros,
    pub(super) errors: u64,
    pub(super) last_error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) erred_at: Option<Micros>,
    /// Of each operator with state, and last of the kept rows.
    pub layouts: Vec<String>,
    /// One for each layout.
    #[serde(skip)]
    pub sections: Vec<Saved>,
}

impl Engine {
    pub(super) fn layouts(&self, id: usize) -> Vec<String> {
        let relation = &self.program.catalog.relations[id];
        let kept = match &self.live[id].kept {
            Kept::Nothing => "nothing".into(),
            Kept::Newest(_) => format!("newest ({})", layout_of(relation.columns.types.iter())),
            Kept::All(_) => format!("all ({})", layout_of(relation.columns.types.iter())),
        };
        self.operators_of(id).map(|operator| operator.layout()).chain([kept]).collect()
    }

    pub(super) fn table_columns(&self, id: usize) -> Vec<(String, String)> {
        let relation = &self.program.catalog.relations[id];
        if relation.kind != RelationKind::Stream || relation.shape.append_only {
            return Vec::new();
        }
        let fields = relation.columns.schema.fields().iter();
        fields.map(|field| (field.name().clone(), layout_of([field.data_type()]))).collect()
    }

    /// The members of a union whose rows can be retracted.
    pub(super) fn retracting_members(&self, id: usize) -> Vec<usize> {
        let RelationKind::Union(members) = &self.program.catalog.relations[id].kind else { return Vec::new() };
        members.iter().copied().filter(|member| matches!(self.live[*member].kept, Kept::All(_))).collect()
    }

    /// Settles, and saves every view that is running.
    pub fn save(&mut self) -> EngineState {
        assert!(self.lent.is_empty(), "the state of a lane that is on loan would be lost");
        let has_finished_merge =
            |id: &usize| matches!(&self.live[*id].kept, Kept::All(bag) if bag.rows.has_finished_merge());
        self.touched.extend((0..self.live.len()).filter(has_finished_merge));
        self.snapshot();
        let program = self.program.clone();
        let relations = &program.catalog.relations;
        let mut state = EngineState { next_seq: self.next_seq, ..EngineState::default() };
        for (stream, frontier) in self.program.streams.iter().zip(&self.frontiers[1..]) {
            state.frontiers.insert(stream.spec.name.clone(), *frontier);
        }
        for (id, relation) in relations.iter().enumerate() {
            let mut sections: Vec<_> = self.operators_of_mut(id).map(|operator| operator.save()).collect();
            // What they take on disk changes as checkpoints are written.
            if sections.iter().any(|section| section.chunks().next().is_some()) {
                self.touched.insert(id);
            }
            let live = &self.live[id];
            sections.push(live.kept.save());
            match &live.status {
                ViewStatus::Running => state.views.push(ViewState {
                    name: relation.name.clone(),
                    fingerprint: relation.fingerprint,
                    rendering: Some(relation.rendering),
                    span: relation.span,
                    members: self.retracting_members(id).iter().map(|id| relations[*id].name.clone()).collect(),
                    columns: self.table_columns(id),
                    since: live.since,
                    now: live.clock.now,
                    errors: live.errors,
                    last_error: live.last_error.clone(),
                    erred_at: live.erred_at,
                    layouts: self.layouts(id),
                    sections,
                }),
                ViewStatus::Failed(why) => state.failed.push((relation.name.clone(), why.clone())),
                ViewStatus::Skipped(_) => {}
            }
        }
        state
    }
}
