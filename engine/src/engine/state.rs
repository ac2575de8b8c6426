//! Saves the engine's state, and gives each part of it to the view that still means the same.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::Micros;
use crate::catalog::{Kind, Name};
use crate::change::Change;
use crate::keep::Kept;
use crate::operator::{Clock, layout_of};
use crate::program::Work;
use crate::saved::Saved;
use crate::snapshot::ViewStatus;

/// All that an engine holds, at one point of its inputs. It shares its large parts with the engine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    next_seq: i64,
    /// By the name of the stream.
    frontiers: BTreeMap<String, Micros>,
    pub(crate) views: Vec<ViewState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ViewState {
    schema: String,
    name: String,
    fingerprint: u64,
    since: Micros,
    now: Micros,
    errors: u64,
    last_error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    erred_at: Option<Micros>,
    /// Of each operator with state, and last of the kept rows.
    pub layouts: Vec<String>,
    /// One for each layout.
    #[serde(skip)]
    pub sections: Vec<Saved>,
}

impl Engine {
    fn layouts(&self, id: usize) -> Vec<String> {
        let relation = &self.program.catalog.relations[id];
        let kept = match &self.live[id].kept {
            Kept::Nothing => "nothing".into(),
            Kept::Newest(_) => format!("newest ({})", layout_of(relation.columns.types.iter())),
            Kept::All(_) => format!("all ({})", layout_of(relation.columns.types.iter())),
        };
        self.operators[relation.nodes.clone()]
            .iter()
            .flatten()
            .map(|operator| operator.layout())
            .chain([kept])
            .collect()
    }

    /// Settles, and saves every view that is running.
    pub fn save(&mut self) -> State {
        self.snapshot();
        let relations = self.program.catalog.relations.iter().zip(&self.live).enumerate();
        let views =
            relations.filter(|(_, (_, live))| live.status == ViewStatus::Running).map(|(id, (relation, live))| {
                let operators = self.operators[relation.nodes.clone()].iter().flatten();
                ViewState {
                    schema: relation.name.schema.clone(),
                    name: relation.name.name.clone(),
                    fingerprint: relation.fingerprint,
                    since: live.since,
                    now: live.clock.now,
                    errors: live.errors,
                    last_error: live.last_error.clone(),
                    erred_at: live.erred_at,
                    layouts: self.layouts(id),
                    sections: operators.map(|operator| operator.save()).chain([live.kept.save()]).collect(),
                }
            });
        let frontiers = self
            .program
            .streams
            .iter()
            .zip(&self.frontiers[1..])
            .map(|(stream, frontier)| (stream.spec.name.clone(), *frontier));
        State { next_seq: self.next_seq, frontiers: frontiers.collect(), views: views.collect() }
    }

    /// Gives a new engine the state of each view that is unchanged, as is all that it depends on. The other views start
    /// anew, from the present rows of what they read if that keeps all its rows. Gives the names of those.
    pub fn restore(&mut self, state: &State) -> Vec<Name> {
        let (program, mut work) = (self.program.clone(), Work::default());
        let saved: HashMap<_, _> = state.views.iter().map(|view| ((&view.schema, &view.name), view)).collect();
        self.next_seq = self.next_seq.max(state.next_seq);
        let mut restored = vec![false; self.live.len()];
        for (id, relation) in program.catalog.relations.iter().enumerate() {
            let intact = |read: &usize| {
                restored[*read]
                    || (relation.lasting || program.catalog.relations[*read].kind == Kind::Stream)
                        && !matches!(self.live[*read].kept, Kept::All(_))
            };
            let view = saved
                .get(&(&relation.name.schema, &relation.name.name))
                .filter(|view| view.fingerprint == relation.fingerprint);
            restored[id] = relation.reads.iter().all(intact) && view.is_some_and(|view| self.restore_view(id, view));
            if !restored[id] {
                relation.nodes.clone().for_each(|node| self.seed(node, &restored, &mut work));
            }
        }
        for (clock, stream) in (1..).zip(&program.streams) {
            let same_topic =
                program.catalog.find(&Name::new("messages", &stream.spec.name)).is_some_and(|id| restored[id]);
            self.frontiers[clock] =
                state.frontiers.get(&stream.spec.name).copied().filter(|_| same_topic).unwrap_or(Clock::UNSET);
        }
        self.run(&mut work, usize::MAX);
        program
            .catalog
            .relations
            .iter()
            .zip(restored)
            .filter(|(_, restored)| !restored)
            .map(|(relation, _)| relation.name.clone())
            .collect()
    }

    /// Whether the saved state of a relation is there, and still means the same.
    pub fn fits(&self, state: &State, name: &Name) -> bool {
        let saved = state.views.iter().find(|view| view.schema == name.schema && view.name == name.name);
        let fits = |(id, view): (usize, &ViewState)| {
            self.program.catalog.relations[id].fingerprint == view.fingerprint && self.layouts(id) == view.layouts
        };
        self.program.catalog.find(name).zip(saved).is_some_and(fits)
    }

    /// Takes out of `state` all that goes by the clock of a topic, for when that is to be read again from its beginning.
    pub fn forget_topic(&self, state: &mut State, topic: &str) {
        let reads_it =
            |clock: &usize| clock.checked_sub(1).is_some_and(|stream| self.program.streams[stream].spec.topic == topic);
        let relation = |view: &ViewState| self.program.catalog.find(&Name::new(&view.schema, &view.name));
        state.views.retain(|view| {
            relation(view).is_none_or(|id| !self.program.catalog.relations[id].clocks.iter().any(reads_it))
        });
    }

    fn restore_view(&mut self, id: usize, view: &ViewState) -> bool {
        if view.layouts != self.layouts(id) || view.sections.len() != view.layouts.len() {
            return false;
        }
        let (clock, mut kept) = (Clock { now: view.now, ended: false }, self.live[id].kept.clone());
        let operators = &mut self.operators[self.program.catalog.relations[id].nodes.clone()];
        let read = operators
            .iter_mut()
            .flatten()
            .zip(&view.sections)
            .try_for_each(|(operator, saved)| operator.restore(saved, clock));
        if read.and_then(|()| kept.restore(view.sections.last()?)).is_none() {
            operators.iter_mut().flatten().for_each(|operator| operator.clear());
            return false;
        }
        let live = &mut self.live[id];
        (live.kept, live.clock, live.since) = (kept, clock, view.since);
        (live.errors, live.last_error, live.erred_at) = (view.errors, view.last_error.clone(), view.erred_at);
        self.undated.extend((view.errors > 0 && view.erred_at.is_none()).then_some(id));
        self.weigh(id);
        true
    }

    /// Gives a node of a new view the rows that its inputs already have, since it may be told to retract them.
    fn seed(&self, node: usize, restored: &[bool], work: &mut Work) {
        let own = self.program.nodes[node].relation;
        for (port, input) in self.program.nodes[node].inputs.iter().enumerate() {
            let input = self.program.nodes[*input].relation;
            let rows = if input == own { Vec::new() } else { self.present_rows(input, restored) };
            rows.into_iter().for_each(|rows| work.waiting.entry(node).or_default().push((port, rows)));
        }
    }

    fn present_rows(&self, id: usize, restored: &[bool]) -> Vec<Change> {
        let relations = &self.program.catalog.relations;
        match (&relations[id].kind, &self.live[id].kept) {
            (Kind::Union(members), _) => {
                let shown = |member: usize, rows: Change| {
                    relations[member].shown_in_union(&rows, &relations[id].columns.schema)
                };
                members
                    .iter()
                    .flat_map(|member| {
                        self.present_rows(*member, restored).into_iter().map(|rows| shown(*member, rows))
                    })
                    .collect()
            }
            (_, Kept::All(bag)) if restored[id] => bag.rows(&relations[id].columns.types),
            _ => Vec::new(),
        }
    }
}
