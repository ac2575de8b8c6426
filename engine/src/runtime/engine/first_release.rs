//! Brings up to date the state that the first release wrote, which knew each view by the words of its SQL.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};

use super::{Engine, EngineState};
use crate::RelationId;
use crate::data::cells::layout_of;
use crate::expr::function::canonical_json;
use crate::graph::build::fingerprint;
use crate::graph::catalog::{Name, Relation, RelationKind};
use crate::sql::Tokens;

impl EngineState {
    pub fn is_of_first_release(&self) -> bool {
        self.views.first().is_some_and(|view| view.rendering.is_none())
    }
}

impl Engine {
    /// Gives each view of `state` the fingerprint that it has now, if it is the same view. A stream, and a view that
    /// lasts whatever it reads, is the same unless it `has_changed`. Says whether other columns are sensitive now.
    pub fn upgrade(&self, state: &mut EngineState, has_changed: impl Fn(&Name) -> bool) -> bool {
        let stored: HashMap<_, _> = state.views.iter().map(|view| (view.name.clone(), view.fingerprint)).collect();
        let catalog = &self.program.catalog;
        let masks_differ = self.masks_differ(&stored);
        for view in &mut state.views {
            view.rendering = Some(0);
            let Some(id) = catalog.find(&view.name) else { continue };
            let relation = &catalog.relations[id];
            let members = self.retracting_members(id).into_iter().map(|member| &catalog.relations[member].name);
            view.members = members.cloned().collect();
            let is_same = match &relation.kind {
                RelationKind::View if !relation.lasting => {
                    self.first_fingerprint(relation, &stored) == Some(view.fingerprint)
                }
                RelationKind::Union(_) => {
                    let members = relation.reads.iter().map(|member| &catalog.relations[*member]);
                    let retracting = members.filter(|member| !member.shape.append_only);
                    let parts = retracting.filter_map(|member| Some(stored.get(&member.name)?.to_string()));
                    let parts: Vec<_> = parts.chain([view.name.to_string()]).collect();
                    fingerprint(parts.iter().map(String::as_str)) == view.fingerprint
                }
                _ => true,
            };
            let is_same = is_same && !relation.moves_columns && !has_changed(&view.name);
            view.fingerprint = if is_same { relation.fingerprint } else { !relation.fingerprint };
            view.span = relation.span;
            // The masks of that time are not known, so a view of the program's own gives its rows anew.
            if relation.name.schema == "public" || relation.kind != RelationKind::View {
                view.rendering = Some(relation.rendering);
            }
            if relation.name.schema == "public" && relation.shape.has_written_text() && masks_differ {
                view.rendering = Some(!relation.rendering);
            }
        }
        masks_differ
    }

    /// It was made of the types of the columns, the fingerprints of what the view reads, and its SQL.
    fn first_fingerprint(&self, relation: &Relation, stored: &HashMap<Name, u64>) -> Option<u64> {
        let catalog = &self.program.catalog;
        let mut words = Tokens::new(relation.sql.as_ref()?, usize::MAX, &self.program.dialect.limits).ok()?;
        catalog.resolve_names(&mut words);
        let reads = relation.reads.iter().map(|read| Some(stored.get(&catalog.relations[*read].name)?.to_string()));
        let mut parts = vec![layout_of(relation.columns.types.iter())];
        parts.extend(reads.collect::<Option<BTreeSet<_>>>()?);
        parts.push(words.normal_form());
        Some(fingerprint(parts.iter().map(String::as_str)))
    }

    /// The fingerprint of a stream held its sensitive columns.
    fn masks_differ(&self, stored: &HashMap<Name, u64>) -> bool {
        self.program.streams.iter().any(|stream| {
            let now = fingerprint(["public", &stream.spec.name, &stream.spec.topic, &stream.sensitive]);
            stored.get(&Name::new("public", &stream.spec.name)).is_some_and(|then| *then != now)
        })
    }

    /// Keys that are JSON were held as their producers wrote them. `is_json` has a flag for each column of the key.
    pub fn upgrade_json_keys(&self, state: &mut EngineState, view: RelationId, is_json: &[bool]) {
        let respell = |(column, is_json): (ArrayRef, &bool)| match column.as_string_opt::<i32>() {
            Some(texts) if *is_json => {
                Arc::new(texts.iter().map(|text| text.map(canonical_json)).collect::<StringArray>())
            }
            _ => column,
        };
        let name = &self.program.catalog.relations[view.0].name;
        let Some(saved) = state.views.iter_mut().find(|saved| saved.name == *name) else { return };
        for ((operator, layout), section) in self.operators_of(view.0).zip(&saved.layouts).zip(&mut saved.sections) {
            if operator.can_restore(layout)
                && let Some(respelled) =
                    operator.respell_keys(section, &|key| key.into_iter().zip(is_json).map(respell).collect())
            {
                *section = respelled;
            }
        }
    }
}
