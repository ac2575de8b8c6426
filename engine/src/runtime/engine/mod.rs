//! The synchronous core: batches and ticks of the clock in, changes and snapshots out.

mod amend;
mod first_release;
mod past;
mod restore;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use stipule_decode::Micros;

use super::snapshot::{Changes, Frozen, Snapshot, ViewStatus};
use crate::data::change::Change;
use crate::graph::build::OWN_CLOCK;
use crate::graph::catalog::{Name, RelationKind};
use crate::graph::intake::{Batch, Intake, start_finding};
use crate::graph::program::{Frontiers, Program, Work};
use crate::operator::{Clock, Operator, Operators, Output};
use crate::state::keep::Kept;
pub use past::PastReader;
pub use restore::{Fresh, Loss};
pub use state::State;

/// What the engine holds of one relation.
struct Live {
    kept: Kept,
    /// The one that its operators last settled at.
    clock: Clock,
    status: ViewStatus,
    since: Micros,
    errors: u64,
    last_error: Option<String>,
    /// Its `now()` when it last left out a row, once it has had one since.
    erred_at: Option<Micros>,
    /// Of its operators and, if it keeps all rows, of those.
    state_bytes: usize,
    /// Its clock stands still.
    is_held: bool,
}

pub struct Engine {
    program: Arc<Program>,
    /// By node.
    operators: Operators,
    /// The nodes that have one, in order.
    stateful: Vec<usize>,
    /// By relation.
    live: Vec<Live>,
    /// By clock.
    frontiers: Vec<Micros>,
    ended: bool,
    next_seq: i64,
    total_bytes: usize,
    /// A clock has moved, or an operator has taken something, since the last settling.
    unsettled: bool,
    touched: BTreeSet<usize>,
    /// The relations that have left out a row, and have had no clock since.
    undated: BTreeSet<usize>,
    watched: Vec<Changes>,
    /// The views that have failed by themselves, and not with one that they read.
    failed: Vec<crate::RelationId>,
    snapshot: Option<Arc<Snapshot>>,
}

impl crate::graph::build::Builder {
    /// `started_at` is when its views begin, unless they are restored.
    pub fn build(self, started_at: Micros) -> Engine {
        let (program, operators, kept) = self.finish();
        Engine::new(Arc::new(program), operators, kept, started_at)
    }
}

impl Engine {
    pub(crate) fn new(program: Arc<Program>, operators: Operators, kept: Vec<Kept>, since: Micros) -> Self {
        let live = |kept| Live {
            kept,
            clock: Clock::START,
            status: ViewStatus::Running,
            since,
            errors: 0,
            last_error: None,
            erred_at: None,
            state_bytes: 0,
            is_held: false,
        };
        Self {
            stateful: (0..operators.len()).filter(|node| operators[*node].is_some()).collect(),
            frontiers: vec![Clock::UNSET; program.streams.len() + 1],
            touched: (0..kept.len()).collect(),
            live: kept.into_iter().map(live).collect(),
            program,
            operators,
            ended: false,
            next_seq: 1,
            total_bytes: 0,
            unsettled: true,
            undated: BTreeSet::new(),
            watched: Vec::new(),
            failed: Vec::new(),
            snapshot: None,
        }
    }

    /// The operators with state of one relation.
    fn operators_of(&self, id: usize) -> impl Iterator<Item = &Box<dyn Operator>> {
        self.operators[self.program.catalog.relations[id].nodes.clone()].iter().flatten()
    }

    fn operators_of_mut(&mut self, id: usize) -> impl Iterator<Item = &mut Box<dyn Operator>> {
        self.operators[self.program.catalog.relations[id].nodes.clone()].iter_mut().flatten()
    }

    /// The part that reader threads use. No message of a file arrives after `file_clock`.
    pub fn intake(&self, file_clock: Micros) -> Intake {
        Intake::new(self.program.clone(), self.next_seq, file_clock)
    }

    pub fn find(&self, name: &Name) -> Option<crate::RelationId> {
        self.program.catalog.find(name).map(crate::RelationId)
    }

    /// The `_seq` of the next message.
    pub fn next_seq(&self) -> i64 {
        self.next_seq
    }

    /// The relations with their columns and no rows. Unlike a snapshot, it leaves the engine fit to be restored.
    pub fn catalog(&self) -> Arc<Snapshot> {
        let frozen = |live: &Live| {
            let kept = live.kept.clone();
            let status = ViewStatus::Running;
            Arc::new(Frozen {
                kept,
                status,
                since: live.since,
                errors: 0,
                last_error: None,
                erred_at: None,
                node_bytes: Vec::new(),
            })
        };
        Arc::new(Snapshot { program: self.program.clone(), frozen: self.live.iter().map(frozen).collect() })
    }

    /// Stops the views that depend on `now()`, for a run that has no clock.
    pub fn skip_clocked_views(&mut self, reason: &str) {
        for id in 0..self.live.len() {
            if self.program.catalog.relations[id].needs_clock {
                self.stop(id, ViewStatus::Skipped(reason.into()));
            }
        }
    }

    /// Notes, as a finding of each stream, that watching began at this time.
    pub fn mark_start(&mut self, at: Micros) {
        let mut work = Work::default();
        for stream in &self.program.streams {
            self.program.pass_on(
                stream.entrances[1],
                Output { changes: vec![start_finding(at)], ..Output::default() },
                &mut work,
            );
        }
        self.run(&mut work, usize::MAX);
    }

    /// Takes batches in the order in which the intake numbered them.
    pub fn push(&mut self, batch: &mut Batch) {
        self.next_seq = batch.first_seq + batch.range.len() as i64;
        self.run(&mut std::mem::take(&mut batch.work), usize::MAX);
    }

    fn move_clock(&mut self, clock: usize, to: Micros) {
        let to = self.program.ticks.floor(to.min(self.program.last_instant));
        self.unsettled |= to > self.frontiers[clock];
        self.frontiers[clock] = self.frontiers[clock].max(to);
    }

    pub fn advance(&mut self, frontiers: &Frontiers) {
        frontiers.0.iter().for_each(|(stream, frontier)| self.move_clock(stream + 1, *frontier));
    }

    /// Keeps a stream's frontier from passing `until`, or from moving at all, where its messages tell of earlier ones.
    pub fn hold(&self, frontiers: &mut Frontiers, stream: &str, until: Option<Micros>) {
        frontiers.0.retain_mut(|(id, frontier)| {
            self.program.streams[*id].spec.name != stream
                || until.map(|until| *frontier = until.min(*frontier)).is_some()
        });
    }

    /// Sets the `now()` of views that read tables and unions.
    pub fn advance_tables(&mut self, now: Micros) {
        self.move_clock(OWN_CLOCK, now);
    }

    /// Moves every clock, for when nothing is left to read before `now`.
    pub fn advance_all(&mut self, now: Micros) {
        (0..self.frontiers.len()).for_each(|clock| self.move_clock(clock, now));
    }

    /// Makes `end_of_input()` true.
    pub fn end(&mut self) {
        self.settle();
        self.ended = true;
        self.unsettled = true;
    }

    /// Whether a view reads this table, so that it must be kept current by [`Self::replace`].
    pub fn is_read(&self, table: &Name) -> bool {
        let output = self.program.catalog.find(table).and_then(|id| self.program.catalog.relations[id].output);
        output.is_some_and(|output| !self.program.nodes[output].readers.is_empty())
    }

    /// Gives a table these rows in place of those that it has.
    pub fn replace(&mut self, table: &Name, rows: &RecordBatch) {
        let Some(id) = self.program.catalog.find(table) else { return };
        let relation = &self.program.catalog.relations[id];
        let (RelationKind::Table, Kept::All(bag), Some(output)) =
            (&relation.kind, &self.live[id].kept, relation.output)
        else {
            return;
        };
        let changes =
            bag.changes_to(&[Change::inserts(rows.columns().to_vec(), rows.num_rows())], &relation.columns.types);
        let mut work = Work::default();
        self.program.pass_on(output, Output { changes, ..Output::default() }, &mut work);
        self.run(&mut work, usize::MAX);
    }

    /// The views that have failed by themselves, in the order in which they did.
    pub fn failed(&self) -> &[crate::RelationId] {
        &self.failed
    }

    /// Whether a view has failed, by itself or with one that it reads.
    pub fn has_failed(&self, view: crate::RelationId) -> bool {
        matches!(self.live[view.0].status, ViewStatus::Failed(_))
    }

    /// The changes of watched views since the last call.
    pub fn take_watched(&mut self) -> Vec<Changes> {
        std::mem::take(&mut self.watched)
    }

    /// Runs the nodes that wait, up to and including `last`, and takes in what they gave.
    fn run(&mut self, work: &mut Work, last: usize) {
        let program = self.program.clone();
        self.heed_failures(work);
        while let Some((id, inputs)) =
            work.waiting.first_entry().filter(|next| *next.key() <= last).map(|next| next.remove_entry())
        {
            let relation = program.nodes[id].relation;
            if self.live[relation].status != ViewStatus::Running {
                continue;
            }
            let Some(operator) = &mut self.operators[id] else {
                program.transform(id, inputs, work);
                continue;
            };
            let mut output = Output::default();
            inputs
                .iter()
                .for_each(|(port, change)| operator.push(*port, change, self.live[relation].clock, &mut output));
            // A row that comes after its delay was let out before, and comes again only from a view that was rebuilt.
            if program.catalog.relations[relation].delays_rows() {
                output.changes.clear();
            }
            self.unsettled = true;
            self.pass_on(id, output, work);
        }
        for (id, change) in work.results.drain(..) {
            if self.live[id].status == ViewStatus::Running {
                self.live[id].kept.push(&change);
                self.watched.extend(program.catalog.relations[id].watched.then(|| Changes::new(&program, id, change)));
                self.weigh(id);
            }
        }
        for (id, rows, error) in work.errors.drain(..) {
            self.live[id].errors += rows;
            self.live[id].last_error = Some(error);
            self.live[id].erred_at = None;
            self.undated.insert(id);
            self.touched.insert(id);
        }
        self.heed_failures(work);
    }

    fn heed_failures(&mut self, work: &mut Work) {
        for (id, reason) in work.failures.drain(..) {
            if self.live[id].status == ViewStatus::Running {
                self.fail(id, reason);
            }
        }
    }

    fn pass_on(&mut self, node: usize, output: Output, work: &mut Work) {
        let relation = self.program.nodes[node].relation;
        self.weigh(relation);
        if self.live[relation].status == ViewStatus::Running {
            self.program.pass_on(node, output, work);
        }
    }

    /// Takes the size of a relation's state anew, and fails whichever view is past a limit.
    fn weigh(&mut self, id: usize) {
        let live = &mut self.live[id];
        let limits = &self.program.dialect.limits;
        let operators = self.operators[self.program.catalog.relations[id].nodes.clone()].iter().flatten();
        let kept = if let Kept::All(bag) = &live.kept { bag.bytes() } else { 0 };
        let bytes =
            operators.fold(kept, |sum, operator| sum.saturating_add(operator.state_bytes())).min(usize::MAX / 2);
        self.total_bytes = self.total_bytes + bytes - std::mem::replace(&mut live.state_bytes, bytes);
        self.touched.insert(id);
        if bytes > limits.view_state_bytes {
            let reason = format!("its state grew past {} bytes, the limit `view_state_bytes`", limits.view_state_bytes);
            self.fail(id, reason);
        } else if self.total_bytes > limits.total_state_bytes {
            let reason = format!(
                "it was the largest when all state grew past {} bytes, the limit `total_state_bytes`",
                limits.total_state_bytes
            );
            let largest = (0..self.live.len()).max_by_key(|id| self.live[*id].state_bytes).unwrap_or(id);
            self.fail(largest, reason);
        }
    }

    fn fail(&mut self, id: usize, reason: String) {
        let program = self.program.clone();
        let mut failed = BTreeSet::from([id]);
        let name = &program.catalog.relations[id].name;
        tracing::error!("the view {name} has failed: {reason}");
        self.stop(id, ViewStatus::Failed(reason));
        self.failed.push(crate::RelationId(id));
        for (other, relation) in program.catalog.relations.iter().enumerate().skip(id + 1) {
            if !relation.lasting && relation.reads.iter().any(|read| failed.contains(read)) {
                failed.insert(other);
                self.stop(other, ViewStatus::Failed(format!("it reads {name}, which has failed")));
            }
        }
    }

    fn stop(&mut self, id: usize, status: ViewStatus) {
        self.operators[self.program.catalog.relations[id].nodes.clone()]
            .iter_mut()
            .flatten()
            .for_each(|operator| operator.clear());
        let live = &mut self.live[id];
        self.total_bytes -= std::mem::take(&mut live.state_bytes);
        live.kept = Kept::Nothing;
        live.status = status;
        self.program.stopped[id].store(true, Ordering::Relaxed);
        self.touched.insert(id);
    }

    fn clock_of(&self, relation: usize) -> Clock {
        let clocks = self.program.catalog.relations[relation].clocks.iter();
        let least = clocks.map(|clock| self.frontiers[*clock]).min();
        let now = least.filter(|_| !self.live[relation].is_held).unwrap_or(Clock::UNSET);
        Clock { now: now.max(self.live[relation].clock.now), ended: self.ended }
    }

    /// Moves each operator to its clock and has it give what it held back, inputs first.
    fn settle(&mut self) {
        if !self.unsettled {
            return;
        }
        let mut work = Work::default();
        for index in 0..self.stateful.len() {
            let node = self.stateful[index];
            let relation = self.program.nodes[node].relation;
            if !work.waiting.is_empty() {
                self.run(&mut work, node);
            }
            let clock = self.clock_of(relation);
            let running = self.live[relation].status == ViewStatus::Running;
            if let Some(operator) = self.operators[node].as_mut().filter(|operator| running && operator.is_due(clock)) {
                let mut output = Output::default();
                operator.settle(clock, &mut output);
                self.pass_on(node, output, &mut work);
            }
            // Until its last operator has moved, the others take what comes at the clock that they were at.
            if self.stateful.get(index + 1).is_none_or(|next| self.program.nodes[*next].relation != relation) {
                self.live[relation].clock = clock;
            }
        }
        self.run(&mut work, usize::MAX);
        self.unsettled = false;
    }

    fn date_errors(&mut self) {
        for id in std::mem::take(&mut self.undated) {
            self.live[id].erred_at = Some(self.clock_of(id).now).filter(|now| *now != Clock::UNSET);
            if self.live[id].erred_at.is_some() {
                self.touched.insert(id)
            } else {
                self.undated.insert(id)
            };
        }
    }

    /// Settles, and gives every relation as it now stands. Unless something has changed, that is the last snapshot.
    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        self.settle();
        self.date_errors();
        if let Some(snapshot) = self.snapshot.as_ref().filter(|_| self.touched.is_empty()) {
            return snapshot.clone();
        }
        let mut frozen = self.snapshot.as_ref().map_or_else(Vec::new, |snapshot| snapshot.frozen.clone());
        for id in self.touched.clone() {
            if let Kept::All(bag) = &mut self.live[id].kept {
                bag.seal();
                self.weigh(id);
            }
        }
        for id in std::mem::take(&mut self.touched) {
            let Live { kept, status, since, errors, last_error, erred_at, .. } = &self.live[id];
            let operators = self.operators[self.program.catalog.relations[id].nodes.clone()].iter();
            let node_bytes =
                operators.map(|operator| operator.as_ref().map_or(0, |operator| operator.state_bytes())).collect();
            let view = Arc::new(Frozen {
                kept: kept.clone(),
                status: status.clone(),
                since: *since,
                errors: *errors,
                last_error: last_error.clone(),
                erred_at: *erred_at,
                node_bytes,
            });
            if id < frozen.len() { frozen[id] = view } else { frozen.push(view) }
        }
        self.snapshot.insert(Arc::new(Snapshot { program: self.program.clone(), frozen })).clone()
    }
}
