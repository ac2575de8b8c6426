//! Every relation at one point of the inputs. A snapshot never changes, and holding one holds nothing up.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use stipule_decode::Micros;

use crate::data::change::Change;
use crate::graph::catalog::{Name, RelationKind, batch};
use crate::graph::program::Program;
use crate::operator::Clock;
use crate::state::keep::Kept;

pub struct Snapshot {
    pub(crate) program: Arc<Program>,
    /// By relation.
    pub(crate) frozen: Vec<Arc<RelationState>>,
}

/// What the engine holds of one relation, besides its operators. A snapshot has a copy.
#[derive(Clone)]
pub(crate) struct RelationState {
    pub kept: Kept,
    /// The one that its operators last settled at.
    pub clock: Clock,
    /// Its clock stands still.
    pub is_held: bool,
    pub status: ViewStatus,
    pub since: Micros,
    pub errors: u64,
    pub last_error: Option<String>,
    /// Its `now()` when it last left out a row, once it has had one since.
    pub erred_at: Option<Micros>,
    /// Of its operators and, if it keeps all rows, of those.
    pub state_bytes: usize,
    /// The state of each of its nodes. Only the copy in a snapshot has them.
    pub node_bytes: Vec<usize>,
    /// Of the files of its segments. Only the copy in a snapshot has it.
    pub disk_bytes: u64,
}

impl RelationState {
    pub fn new(kept: Kept, since: Micros) -> Self {
        Self {
            kept,
            clock: Clock::START,
            is_held: false,
            status: ViewStatus::Running,
            since,
            errors: 0,
            last_error: None,
            erred_at: None,
            state_bytes: 0,
            node_bytes: Vec::new(),
            disk_bytes: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ViewStatus {
    Running,
    /// It has stopped, for this reason, and holds nothing.
    Failed(String),
    /// It never ran, for this reason.
    Skipped(String),
}

/// The place of a relation in the snapshots of one engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RelationId(pub(crate) usize);

/// One stream, table or view in a snapshot.
#[derive(Clone, Copy)]
pub struct RelationRef<'a> {
    snapshot: &'a Snapshot,
    pub(crate) id: usize,
}

/// Rows that a relation has gained or lost.
pub struct Changes {
    program: Arc<Program>,
    relation: usize,
    change: Change,
}

impl Changes {
    pub(crate) fn new(program: &Arc<Program>, relation: usize, change: Change) -> Self {
        Self { program: program.clone(), relation, change }
    }

    /// The rows, masked.
    pub fn rows(&self) -> RecordBatch {
        let relation = &self.program.catalog.relations[self.relation];
        batch(&relation.columns.shown, relation.shown(&self.change, 0..self.change.columns.len()))
    }

    /// One column of the rows, masked.
    pub fn column(&self, name: &str) -> Option<ArrayRef> {
        let relation = &self.program.catalog.relations[self.relation];
        relation.shown(&self.change, [relation.columns.schema.index_of(name).ok()?]).columns.pop()
    }

    /// How many times a row was inserted, or retracted if negative.
    pub fn weight(&self, row: usize) -> i64 {
        self.change.weight(row)
    }
}

impl Snapshot {
    pub fn relations(&self) -> impl Iterator<Item = RelationRef<'_>> {
        (0..self.frozen.len()).map(|id| self.at(id))
    }

    pub fn find(&self, name: &Name) -> Option<RelationRef<'_>> {
        self.program.catalog.find(name).map(|id| self.at(id))
    }

    /// The relation of an id that a snapshot of the same engine gave.
    pub fn get(&self, id: RelationId) -> RelationRef<'_> {
        self.at(id.0)
    }

    pub(crate) fn at(&self, id: usize) -> RelationRef<'_> {
        RelationRef { snapshot: self, id }
    }

    /// Whether both are of one engine, so that ids and changes carry over.
    pub fn follows(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(&self.program, &earlier.program)
    }
}

impl<'a> RelationRef<'a> {
    pub(crate) fn relation(&self) -> &'a crate::graph::catalog::Relation {
        &self.snapshot.program.catalog.relations[self.id]
    }

    pub(crate) fn frozen(&self) -> &'a RelationState {
        &self.snapshot.frozen[self.id]
    }

    /// Those whose kept rows make up its own.
    pub(crate) fn members(&self) -> Vec<Self> {
        match &self.relation().kind {
            RelationKind::Union(members) => members.iter().map(|id| self.snapshot.at(*id)).collect(),
            _ => vec![*self],
        }
    }

    pub fn id(&self) -> RelationId {
        RelationId(self.id)
    }

    pub fn name(&self) -> &'a Name {
        &self.relation().name
    }

    /// Its query, if it is a view that has one.
    pub fn sql(&self) -> Option<&'a str> {
        self.relation().sql.as_deref()
    }

    /// Its columns as they are shown.
    #[expect(clippy::misnamed_getters, reason = "the field of that name has the types from before masking")]
    pub fn schema(&self) -> &'a SchemaRef {
        &self.relation().columns.shown
    }

    /// Whether the column is, or is derived from, a sensitive one.
    pub fn is_masked(&self, column: usize) -> bool {
        let mask = &self.relation().shape.columns[column].mask;
        mask.hides_anything() && !matches!(mask, crate::data::mask::Mask::Headers(_))
    }

    /// The relations that it reads directly.
    pub fn reads(&self) -> impl Iterator<Item = Self> + use<'a> {
        let snapshot = self.snapshot;
        self.relation().reads.iter().map(|id| snapshot.at(*id))
    }

    pub fn is_stream(&self) -> bool {
        self.relation().kind == RelationKind::Stream
    }

    pub fn only_appends(&self) -> bool {
        self.relation().shape.append_only
    }

    /// What in its state grows with the history, if anything does.
    pub fn unbounded(&self) -> Option<&'a str> {
        self.relation().unbounded.as_deref()
    }

    pub fn status(&self) -> &'a ViewStatus {
        &self.frozen().status
    }

    pub fn since(&self) -> Micros {
        self.frozen().since
    }

    pub fn row_count(&self) -> usize {
        self.members().iter().map(|member| member.frozen().kept.len()).sum()
    }

    /// Of its operators and its kept rows.
    pub fn state_bytes(&self) -> usize {
        self.frozen().node_bytes.iter().sum::<usize>() + self.frozen().kept.bytes()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.frozen().disk_bytes
    }

    /// How many rows it left out because they could not be evaluated, and why it left out the last.
    pub fn errors(&self) -> (u64, Option<&'a str>) {
        (self.frozen().errors, self.frozen().last_error.as_deref())
    }

    /// Its `now()` when it last left out a row, unless it has had no clock since.
    pub fn erred_at(&self) -> Option<Micros> {
        self.frozen().erred_at
    }

    /// Whether anything about it differs from an earlier snapshot of the same engine.
    pub fn differs_from(&self, earlier: &Snapshot) -> bool {
        self.members().iter().any(|member| !Arc::ptr_eq(&self.snapshot.frozen[member.id], &earlier.frozen[member.id]))
    }

    /// Its kept rows, masked.
    pub fn rows(&self) -> Vec<RecordBatch> {
        let schema = self.schema();
        let of = |member: Self| {
            let relation = member.relation();
            let rows = member.frozen().kept.rows(&relation.columns.types).into_iter();
            rows.filter_map(move |rows| {
                Some(batch(schema, relation.shown(&rows, 0..schema.fields().len()).repeated().ok()?))
            })
        };
        self.members().into_iter().flat_map(of).collect()
    }

    /// Of a view that keeps its newest rows by a column: the newest few for one value, oldest first and masked.
    pub fn newest(&self, value: &str, count: usize) -> Vec<RecordBatch> {
        let Kept::Newest(log) = &self.frozen().kept else { return Vec::new() };
        let relation = self.relation();
        let rows = log.newest(&crate::data::row::text_cell(value), count, &relation.columns.types).into_iter();
        rows.map(|rows| batch(self.schema(), relation.shown(&rows, 0..rows.columns.len()))).collect()
    }

    /// What it gained and lost since the snapshot just before this one, or `None` if that is no longer known.
    pub fn changes_since(&self, earlier: &Snapshot) -> Option<Vec<Changes>> {
        if !self.snapshot.follows(earlier) {
            return None;
        }
        let mut all = Vec::new();
        for member in self.members().into_iter().filter(|member| member.differs_from(earlier)) {
            let before = &earlier.frozen[member.id];
            let changes = member.frozen().kept.changes_since(&before.kept, &member.relation().columns.types)?;
            all.extend(changes.into_iter().map(|change| Changes::new(&self.snapshot.program, member.id, change)));
        }
        Some(all)
    }
}
