//! Lanes: the parts of the graph that share nothing, so that each can go at its own pace and on its own thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::catalog::{Catalog, RelationKind};
use super::stream::Stream;

/// The place of a lane in one engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId(pub(crate) usize);

#[derive(Default)]
pub(crate) struct Lane {
    pub relations: Vec<usize>,
    /// Its nodes that have an operator, in order.
    pub stateful: Vec<usize>,
    pub clocks: BTreeSet<usize>,
    pub streams: Vec<usize>,
    pub subscriptions: BTreeSet<Arc<str>>,
}

/// Sets of relations, each known by its least member.
struct RelationSets(Vec<usize>);

impl RelationSets {
    fn least(&mut self, mut id: usize) -> usize {
        while self.0[id] != id {
            self.0[id] = self.0[self.0[id]];
            id = self.0[id];
        }
        id
    }

    fn unite(&mut self, one: usize, other: usize) {
        let one = self.least(one);
        let other = self.least(other);
        self.0[one.max(other)] = one.min(other);
    }
}

/// Gives each relation its lane. Relations share one if one reads the other, or if they have a clock or a topic in common.
/// `has_state` is asked of nodes.
pub(crate) fn find_lanes(catalog: &mut Catalog, streams: &[Stream], has_state: impl Fn(usize) -> bool) -> Vec<Lane> {
    let mut sets = RelationSets((0..catalog.relations.len()).collect());
    let mut first_of_topic = HashMap::new();
    for (id, relation) in catalog.relations.iter().enumerate() {
        // Until a view reads a union, only queries put its members together.
        let is_unread_union = matches!(relation.kind, RelationKind::Union(_)) && relation.output.is_none();
        for read in relation.reads.iter().filter(|_| !is_unread_union) {
            sets.unite(id, *read);
        }
        for stream in relation.clocks.iter().filter_map(|clock| clock.checked_sub(1)) {
            sets.unite(id, *first_of_topic.entry(&streams[stream].spec.topic).or_insert(id));
        }
    }
    let mut lanes = Vec::new();
    for id in 0..catalog.relations.len() {
        let least = sets.least(id);
        if least == id {
            lanes.push(Lane::default());
        }
        let lane = if least == id { lanes.len() - 1 } else { catalog.relations[least].lane };
        let relation = &mut catalog.relations[id];
        relation.lane = lane;
        lanes[lane].relations.push(id);
        lanes[lane].stateful.extend(relation.nodes.clone().filter(|node| has_state(*node)));
        lanes[lane].clocks.extend(&relation.clocks);
    }
    for (id, stream) in streams.iter().enumerate() {
        let lane = &mut lanes[catalog.relations[first_of_topic[&stream.spec.topic]].lane];
        lane.streams.push(id);
        lane.subscriptions.insert(stream.spec.topic.as_str().into());
    }
    lanes
}
