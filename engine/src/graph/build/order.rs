//! Plans views in an order in which each comes after those that it reads, several at a time.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::sql::sqlparser::ast::{ObjectName, Query, Visit, Visitor};
use stipule_decode::limits::STACK_BYTES;

use super::{Builder, ViewSpec};
use crate::graph::catalog::{Name, SEARCH_PATH};
use crate::sql::{SqlError, Tokens};

/// How many views are planned before their plans are turned into the graph, which bounds the memory of planning.
const VIEWS_AT_A_TIME: usize = 256;

/// Runs `work` on each item, on all cores and with stacks deep enough for plans.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let worker = || {
        let claimed =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|index| *index < items.len());
        claimed.map(|index| (index, work(&items[index]))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).ok();
        let workers: Vec<_> = (0..cores.min(items.len().div_ceil(8))).filter_map(spawn).collect();
        let finished = workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        finished.collect::<Vec<_>>().into_iter().chain(worker()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The relations that a query names, less its own CTEs, in lower case.
#[derive(Default)]
struct Mentions {
    relations: Vec<Vec<String>>,
    ctes: Vec<String>,
}

impl Visitor for Mentions {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        self.ctes
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Infallible> {
        self.relations.push(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())).collect());
        ControlFlow::Continue(())
    }
}

fn lower_case(name: &Name) -> Name {
    Name::new(name.schema.to_lowercase(), name.name.to_lowercase())
}

impl Builder {
    /// The views among `places` that a view reads. `bare` are the names of those that need no schema.
    fn needs(&self, view: &ViewSpec, places: &HashMap<Name, Vec<usize>>, bare: &HashSet<&String>) -> Vec<usize> {
        let mut mentions = Mentions::default();
        if let Ok(words) = Tokens::new(&view.sql, usize::MAX, &self.dialect.limits) {
            // Only parsing tells whether a name without its schema is that of a view. Generated views have none.
            if words.names().any(|(name, _)| bare.contains(&name.to_lowercase())) {
                // What cannot be parsed is refused when it is planned.
                if let Ok(query) = words.parse() {
                    let ControlFlow::Continue(()) = query.visit(&mut mentions);
                }
            } else {
                mentions.relations.extend(words.dotted_names().map(|parts| parts.map(str::to_lowercase).into()));
            }
        }
        let own = lower_case(&view.name);
        let known = |name: &Name| places.contains_key(name) || self.catalog.find(name).is_some();
        let named = mentions.relations.iter().filter_map(|parts| match parts.as_slice() {
            [name] => SEARCH_PATH
                .into_iter()
                .map(|schema| Name::new(schema, name))
                .find(|found| known(found) && !(*found == own && mentions.ctes.contains(name))),
            [.., schema, name] => Some(Name::new(schema, name)),
            [] => None,
        });
        named
            .chain(view.members.iter().map(lower_case))
            .filter_map(|name| places.get(&name))
            .flatten()
            .copied()
            .collect()
    }

    /// Adds views, which may read each other in any order. Gives those that were refused, by their place in `views`.
    /// A view that reads a refused one is refused too, with no error of its own.
    pub fn views(&mut self, views: &[ViewSpec]) -> Vec<(usize, Option<SqlError>)> {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, view) in views.iter().enumerate() {
            places.entry(lower_case(&view.name)).or_default().push(place);
        }
        let on_path = places.keys().filter(|name| SEARCH_PATH.contains(&name.schema.as_str()));
        let bare = on_path.map(|name| &name.name).collect();
        let needs = in_parallel(views, |view| self.needs(view, &places, &bare));
        let mut planned: Vec<Option<bool>> = vec![None; views.len()];
        let mut refused = Vec::new();
        loop {
            let is_ready =
                |place: &usize| planned[*place].is_none() && needs[*place].iter().all(|need| planned[*need].is_some());
            let ready: Vec<_> = (0..views.len()).filter(is_ready).collect();
            if ready.is_empty() {
                break;
            }
            for places in ready.chunks(VIEWS_AT_A_TIME) {
                let can_be = |place: &usize| {
                    !views[*place].members.is_empty() || needs[*place].iter().all(|need| planned[*need] == Some(true))
                };
                let plans = in_parallel(places, |place| can_be(place).then(|| self.plan(&views[*place])));
                for (place, plan) in places.iter().zip(plans) {
                    let added = plan.map(|plan| self.add(&views[*place], plan?));
                    planned[*place] = Some(matches!(added, Some(Ok(()))));
                    if planned[*place] == Some(false) {
                        refused.push((*place, added.and_then(Result::err)));
                    }
                }
            }
        }
        let in_circle = |start: usize| {
            let mut seen = vec![false; views.len()];
            let mut pending = needs[start].clone();
            while let Some(next) = pending.pop() {
                pending.extend(needs[next].iter().filter(|_| !seen[next] && planned[next].is_none()));
                seen[next] = true;
            }
            seen[start].then(|| SqlError::invalid("it reads its own result, directly or through other views"))
        };
        refused
            .extend((0..views.len()).filter(|place| planned[*place].is_none()).map(|place| (place, in_circle(place))));
        refused.sort_by_key(|(place, _)| *place);
        refused
    }
}
