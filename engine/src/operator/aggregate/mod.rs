//! GROUP BY, also over a sliding window, for which it keeps partial results for slices of time instead of rows.

mod accumulator;
mod call;
mod cold;
mod exact;
mod group;
mod multiset;
mod records;
mod result;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use stipule_decode::Micros;

use super::bound::{Bound, Expiry};
use super::{Clock, Operator, Output, Transform, input_layout, integers, save_keys_and_journal};
use crate::data::cells::layout_of;
use crate::data::change::Change;
use crate::data::row::{Emitter, Encoder};
use crate::data::runs::{gathered, runs};
use crate::state::chunk::Chunk;
use crate::state::error::DamagedState;
use crate::state::journal::Journal;
use crate::state::saved::{Saved, SavedItem};
use accumulator::{Accumulator, Argument};
pub(crate) use call::{Call, Function};
use cold::ColdGroups;
use group::{Group, Partial};

/// The input's columns are the keys, the arguments of the calls, and the time of each bound.
pub(crate) struct Grouping {
    pub keys: usize,
    pub calls: Vec<Call>,
    /// Bounds on `now()`, with their columns.
    pub bounds: Vec<(Bound, usize)>,
    /// The time of its only bound is a key, so all rows of a group leave the window together.
    pub leaves_by_key: bool,
    pub input_retracts: bool,
    /// When a group can change no more, so that it can be dropped and its result left standing.
    pub closes: Option<Expiry>,
    /// Those of the keys, then of the results.
    pub types: Arc<[DataType]>,
    pub text: String,
}

/// The ticks at which rows leave and enter the window.
type Span = (Micros, Micros);
const ALWAYS: Span = (Micros::MAX, Clock::UNSET);

/// What is open is closed after this many rows, which bounds the work that a checkpoint finds undone.
const ROWS_BEFORE_CLOSING: usize = 16_384;

pub(crate) struct Aggregate {
    grouping: Arc<Grouping>,
    hasher: RandomState,
    index: HashTable<u32>,
    groups: Vec<Group>,
    free: Vec<u32>,
    dirty: Vec<u32>,
    slices: BTreeMap<Span, HashMap<u32, Partial>>,
    /// The spans of the slices that have not entered, entry first.
    entering: BTreeSet<(Micros, Micros)>,
    closing: BTreeSet<(Micros, u32)>,
    /// These are in neither `groups` nor `slices`.
    cold: Vec<ColdGroups>,
    /// How many of the newest slices are not frozen.
    warm_slices: usize,
    /// Why cold groups could not be read.
    damage: Option<DamagedState>,
    journal: Journal,
    /// The parts that are open, each as its group and its span.
    opened: Vec<(u32, Span)>,
    rows_since_closing: usize,
    /// How long a late row stays, if it does.
    late_span: Option<Micros>,
    bytes: usize,
}

impl Aggregate {
    pub fn new(grouping: Arc<Grouping>) -> Self {
        let mut aggregate = Self {
            grouping,
            hasher: RandomState::default(),
            index: HashTable::new(),
            groups: Vec::new(),
            free: Vec::new(),
            dirty: Vec::new(),
            slices: BTreeMap::new(),
            entering: BTreeSet::new(),
            closing: BTreeSet::new(),
            cold: Vec::new(),
            warm_slices: cold::SLICES,
            damage: None,
            journal: Journal::Off,
            opened: Vec::new(),
            rows_since_closing: 0,
            late_span: None,
            bytes: 0,
        };
        if aggregate.grouping.keys == 0 {
            // Without keys there is one row, even of no input.
            aggregate.touch(&[], || None);
        }
        aggregate
    }

    /// Finds or makes a group, and notes that it may change.
    #[inline]
    fn touch(&mut self, key: &[u8], closes_at: impl FnOnce() -> Option<Micros>) -> u32 {
        let hash = self.hasher.hash_one(key);
        let found = self.index.find(hash, |id| *self.groups[*id as usize].key == *key).copied();
        let id = found.unwrap_or_else(|| self.insert(hash, key, closes_at()));
        self.mark(id);
        id
    }

    fn insert(&mut self, hash: u64, key: &[u8], closes_at: Option<Micros>) -> u32 {
        let retracts = self.grouping.input_retracts || self.grouping.bounds.iter().any(|(bound, _)| bound.until);
        let total = Partial::new(&self.grouping.calls, retracts);
        let group = Group { key: key.into(), total, closes_at, ..Group::default() };
        self.bytes += group.bytes();
        let id = self.free.pop().unwrap_or_else(|| {
            self.groups.push(Group::default());
            self.groups.len() as u32 - 1
        });
        self.groups[id as usize] = group;
        self.index.insert_unique(hash, id, |id| self.hasher.hash_one(&*self.groups[*id as usize].key));
        if let Some(at) = closes_at {
            self.closing.insert((at, id));
        }
        self.open_total(id, true);
        id
    }

    fn mark(&mut self, id: u32) {
        if !std::mem::replace(&mut self.groups[id as usize].dirty, true) {
            self.dirty.push(id);
        }
    }

    /// Call it only while all is closed, as [`Self::remove`].
    fn drop_part(&mut self, id: u32, span: Span, part: &Partial) {
        let group = &mut self.groups[id as usize];
        if self.journal.is_on() {
            records::note_whole(&mut self.journal, group, span, part, -1);
        }
        group.slices -= 1;
        self.bytes -= part.bytes();
    }

    fn remove(&mut self, id: u32) {
        let group = std::mem::take(&mut self.groups[id as usize]);
        if self.journal.is_on() {
            records::note_whole(&mut self.journal, &group, ALWAYS, &group.total, -1);
        }
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(&*group.key), |other| *other == id) {
            entry.remove();
        }
        if let Some(at) = group.closes_at {
            self.closing.remove(&(at, id));
        }
        self.bytes -= group.bytes();
        self.free.push(id);
    }

    /// Adds rows of one group and span: to the group's total if they are in the window, and to their slice if
    /// the clock has yet to move them in or out.
    #[inline]
    fn add(&mut self, id: u32, span: Span, clock: Clock, rows: Range<usize>, arguments: &[Argument], change: &Change) {
        self.open_total(id, false);
        if span != ALWAYS {
            self.open_slice(id, span);
        }
        let group = &mut self.groups[id as usize];
        let calls = &self.grouping.calls;
        let count = change.weights.as_ref().map_or(rows.len() as i64, |weights| weights[rows.clone()].iter().sum());
        let inside = span.1 <= clock.now;
        if !inside {
            self.entering.insert((span.1, span.0));
        }
        let mut slice = self.slices.get_mut(&span).and_then(|slice| slice.get_mut(&id));
        let before = group.total.bytes() + slice.as_deref().map_or(0, Partial::bytes);
        let mut after = 0;
        for (index, (call, argument)) in calls.iter().zip(arguments).enumerate() {
            let total = &mut group.total.accumulators[index];
            match slice.as_mut().map(|slice| &mut slice.accumulators[index]) {
                // The total holds only the extreme of each slice.
                Some(part @ Accumulator::Extreme(_)) if inside => {
                    let old = part.clone();
                    part.add_rows(call, argument, rows.clone(), change);
                    if !matches!((&old, &*part), (Accumulator::Extreme(a), Accumulator::Extreme(b)) if a == b) {
                        total.merge(call, &old, -1);
                        total.merge(call, part, 1);
                    }
                }
                part => {
                    for accumulator in part.into_iter().chain(inside.then_some(total)) {
                        accumulator.add_rows(call, argument, rows.clone(), change);
                    }
                }
            }
        }
        if let Some(slice) = slice {
            slice.rows += count;
            after += slice.bytes();
        }
        group.total.rows += if inside { count } else { 0 };
        self.bytes = self.bytes + after + group.total.bytes() - before;
    }

    /// Moves slices into and out of the totals. Gives those that are no longer needed.
    fn slide(&mut self, now: Micros) -> Vec<Span> {
        let mut spent = Vec::new();
        while let Some(&(enter, leave)) = self.entering.first().filter(|(enter, _)| *enter <= now) {
            self.entering.pop_first();
            self.merge_slice((leave, enter), 1);
            if leave == ALWAYS.0 {
                spent.push((leave, enter));
            }
        }
        for span in self.slices.keys().copied().take_while(|(leave, _)| *leave <= now).collect::<Vec<_>>() {
            self.merge_slice(span, -1);
            spent.push(span);
        }
        spent
    }

    fn merge_slice(&mut self, span: Span, sign: i64) {
        let Some(slice) = self.slices.remove(&span) else { return };
        for (id, part) in &slice {
            self.open_total(*id, false);
            self.mark(*id);
            let total = &mut self.groups[*id as usize].total;
            self.bytes -= total.bytes();
            total.merge(&self.grouping.calls, part, sign);
            self.bytes += total.bytes();
        }
        self.slices.insert(span, slice);
    }

    /// Drops these slices, and then those of these groups that hold nothing, and the groups that have closed.
    fn drop_spent(&mut self, spans: Vec<Span>, groups: Vec<u32>, now: Micros) {
        self.close_all();
        for span in spans {
            for (id, part) in self.slices.remove(&span).unwrap_or_default() {
                self.drop_part(id, span, &part);
            }
        }
        for id in groups {
            if self.groups[id as usize].slices == 0 {
                self.remove(id);
            }
        }
        while let Some(&(_, id)) = self.closing.first().filter(|(at, _)| *at <= now) {
            self.remove(id);
        }
    }

    /// Gives the groups that have no rows in the window.
    fn emit(&mut self, out: &mut Output) -> Vec<u32> {
        let mut empty = Vec::new();
        let mut emitter = Emitter::new(&self.grouping.types);
        for id in std::mem::take(&mut self.dirty) {
            self.open_total(id, false);
            let group = &mut self.groups[id as usize];
            let present = group.total.rows > 0 || self.grouping.keys == 0;
            let row = match present.then(|| group.total.results(&self.grouping.calls)).transpose() {
                Ok(row) => row,
                Err(overflow) => {
                    out.error(1, overflow.to_string());
                    None
                }
            };
            if row != group.emitted {
                if let Some(old) = &group.emitted {
                    emitter.push(&[&group.key, old], -1);
                }
                if let Some(new) = &row {
                    emitter.push(&[&group.key, new], 1);
                }
                self.bytes -= group.bytes();
                group.emitted = row;
                self.bytes += group.bytes();
            }
            group.dirty = false;
            if !present {
                empty.push(id);
            }
        }
        out.changes.extend(emitter.finish());
        empty
    }

    /// Gives each row's span, or `None` for a row that is never in the window from now on.
    fn spans(
        grouping: &Grouping,
        change: &Change,
        now: Micros,
        late_span: Option<Micros>,
    ) -> impl Fn(usize) -> Option<Span> {
        let times: Vec<_> = grouping.bounds.iter().map(|(_, column)| integers(&change.columns[*column])).collect();
        move |row| {
            let (mut leave, mut enter) = ALWAYS;
            for ((bound, column), times) in grouping.bounds.iter().zip(&times) {
                let key = bound.key(times.as_ref().filter(|_| change.columns[*column].is_valid(row))?[row]);
                if bound.until { leave = leave.min(key) } else { enter = enter.max(key) }
            }
            if let Some(span) = late_span.filter(|span| leave <= now + span / 2) {
                leave = now + span;
            }
            (leave > now.max(enter)).then_some((leave, if enter <= now { ALWAYS.1 } else { enter }))
        }
    }
}

impl Operator for Aggregate {
    fn push(&mut self, _port: usize, change: &Change, clock: Clock, _out: &mut Output) {
        let grouping = self.grouping.clone();
        let stretches = runs(&change.columns[..grouping.keys], change.len);
        // Sorting would scatter the rows of a slice of time.
        let sorted =
            (stretches.len() == change.len && grouping.bounds.is_empty()).then(|| gathered(change, grouping.keys));
        let (change, stretches) = match &sorted {
            Some(Some((change, stretches))) => (change, stretches),
            _ => (change, &stretches),
        };
        let arguments: Vec<_> = grouping.calls.iter().map(|call| Argument::new(call, change)).collect();
        let keys = Encoder::new(&change.columns[..grouping.keys]);
        let mut key = Vec::new();
        let span_of = Self::spans(&grouping, change, clock.now, self.late_span);
        let deadline = grouping.closes.map(|expiry| expiry.deadlines(change));
        for run in stretches {
            let mut start = run.start;
            let mut id = None;
            while start < run.end {
                let span = span_of(start);
                let differs = |row: &usize| span_of(*row) != span;
                let end = if grouping.bounds.is_empty() { None } else { (start + 1..run.end).find(differs) };
                let rows = start..end.unwrap_or(run.end);
                start = rows.end;
                let Some(span) = span else { continue };
                if !self.cold.is_empty() && !self.slices.contains_key(&span) {
                    self.thaw_for_late_row(span.0);
                }
                let id = *id.get_or_insert_with(|| {
                    key.clear();
                    keys.write(run.start, &mut key);
                    self.touch(&key, || deadline.as_ref()?(run.start))
                });
                self.add(id, span, clock, rows, &arguments, change);
            }
        }
        self.rows_since_closing += change.len;
        if self.rows_since_closing >= ROWS_BEFORE_CLOSING {
            self.close_all();
        }
    }

    fn is_due(&self, clock: Clock) -> bool {
        let next = [
            self.slices.first_key_value().map(|(span, _)| span.0),
            self.entering.first().map(|span| span.0),
            self.closing.first().map(|closing| closing.0),
            self.cold.first().map(|cold| *cold.leaves.start()),
        ];
        !self.dirty.is_empty() || self.damage.is_some() || next.into_iter().flatten().any(|at| at <= clock.now)
    }

    fn settle(&mut self, clock: Clock, out: &mut Output) {
        self.thaw(Micros::MIN..=clock.now);
        let spent = self.slide(clock.now);
        let empty = self.emit(out);
        self.drop_spent(spent, empty, clock.now);
        if let Some(damage) = self.freeze().err().or(self.damage.take()) {
            out.fail(damage.to_string());
        }
    }

    fn state_bytes(&self) -> usize {
        self.bytes + self.cold.iter().map(|cold| cold.records.footprint().memory_bytes).sum::<usize>()
    }

    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.journal)
    }

    fn journaled_bytes(&self) -> usize {
        self.bytes
    }

    fn close_records(&mut self) {
        self.close_all();
    }

    fn note_all(&mut self) {
        for group in self.index.iter().map(|id| &self.groups[*id as usize]) {
            records::note_whole(&mut self.journal, group, ALWAYS, &group.total, 1);
        }
        for (span, slice) in &self.slices {
            for (id, part) in slice {
                records::note_whole(&mut self.journal, &self.groups[*id as usize], *span, part, 1);
            }
        }
    }

    fn chunks(&self) -> Vec<&Chunk> {
        self.cold.iter().map(|cold| &*cold.records).collect()
    }

    fn layout(&self) -> String {
        let Grouping { keys, calls, bounds, input_retracts, types, .. } = &*self.grouping;
        let call = |call: &Call| {
            let distinct = if call.distinct { " distinct" } else { "" };
            format!("{}{distinct} {}", call.function.layout(), layout_of([&call.argument_type]))
        };
        let calls: Vec<_> = calls.iter().map(call).collect();
        let bounds: Vec<_> = bounds.iter().map(|(bound, _)| bound.layout()).collect();
        let results = layout_of(&types[*keys..]);
        let keys = layout_of(&types[..*keys]);
        let input = input_layout(*input_retracts);
        format!("aggregate ({keys};{results}) [{}] [{}] {input}", calls.join(","), bounds.join(","))
    }

    /// An input begins to retract with its first member that does, and rows from before are never retracted. When its last
    /// such member goes, the rows of that one are retracted once more, which `min` and `max` could not take.
    fn can_restore(&self, layout: &str) -> bool {
        let retracts = self.grouping.input_retracts;
        let has_extreme = self.grouping.calls.iter().any(|call| matches!(call.function, Function::Min | Function::Max));
        let own = self.layout();
        let with_other_input = own.replace(input_layout(retracts), input_layout(!retracts));
        layout == own || layout == with_other_input && (retracts || !has_extreme)
    }

    fn save(&mut self) -> Saved {
        let mut saved = save_keys_and_journal(self);
        for cold in &self.cold {
            cold.save(&mut saved);
        }
        saved
    }

    fn take_over(&mut self, earlier: &mut dyn Any) -> bool {
        let Some(earlier) =
            earlier.downcast_mut::<Self>().filter(|earlier| earlier.cold.is_empty() || self.can_freeze())
        else {
            return false;
        };
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.grouping, &mut earlier.grouping);
        std::mem::swap(&mut self.late_span, &mut earlier.late_span);
        true
    }

    fn restore(&mut self, saved: &Saved, clock: Clock) -> Result<(), DamagedState> {
        let mut leaves = None;
        saved.each_item(|item| {
            match item {
                SavedItem::Chunk(records) => {
                    self.add_cold(ColdGroups {
                        leaves: leaves.take().ok_or(DamagedState::Layout)?,
                        records: records.clone(),
                    });
                }
                SavedItem::Record(mut record, weight) => match record.take_tag(records::COLD) {
                    true => leaves = Some(record.integer()?..=record.integer()?),
                    false => self.read_record(record, weight)?,
                },
            }
            Ok(())
        })?;
        let waiting = self.slices.keys().filter(|(_, enter)| *enter > clock.now);
        self.entering = waiting.map(|(leave, enter)| (*enter, *leave)).collect();
        self.mark_clean(0);
        if !self.can_freeze() {
            self.thaw_all();
        }
        self.freeze()
    }

    fn clear(&mut self) {
        *self = Self::new(self.grouping.clone());
    }

    fn forget(&mut self, key_prefix: &[u8]) {
        self.stop_journal();
        self.thaw_all();
        let doomed = |id: &u32| self.groups[*id as usize].key.starts_with(key_prefix);
        for slice in self.slices.values_mut() {
            self.bytes -= slice.extract_if(|id, _| doomed(id)).map(|(_, part)| part.bytes()).sum::<usize>();
        }
        for id in self.index.iter().copied().filter(doomed).collect::<Vec<_>>() {
            let group = &mut self.groups[id as usize];
            self.bytes -= group.bytes();
            group.total = Partial::new(&self.grouping.calls, true);
            group.slices = 0;
            self.bytes += group.bytes();
            self.mark(id);
        }
    }

    fn add_group(&mut self, from_key: &[u8], to_key: &[u8]) {
        self.stop_journal();
        self.thaw_all();
        let is_from = |id: &u32| *self.groups[*id as usize].key == *from_key;
        let Some(from) = self.index.find(self.hasher.hash_one(from_key), is_from).copied() else { return };
        let to = self.touch(to_key, || None);
        let calls = &self.grouping.calls;
        let group = &mut self.groups[to as usize];
        for slice in self.slices.values_mut() {
            let Some(part) = slice.get(&from) else { continue };
            let mut sum = Partial::new(calls, self.grouping.input_retracts);
            sum.merge(calls, part, 1);
            self.bytes -= group.total.bytes();
            match slice.remove(&to) {
                Some(earlier) => {
                    sum.merge(calls, &earlier, 1);
                    group.total.merge(calls, &earlier, -1);
                    self.bytes -= earlier.bytes();
                }
                None => group.slices += 1,
            }
            group.total.merge(calls, &sum, 1);
            self.bytes += group.total.bytes() + sum.bytes();
            slice.insert(to, sum);
        }
    }

    fn reach(&self, now: Micros) -> Option<Micros> {
        self.grouping.bounds.iter().filter_map(|(bound, _)| bound.reach(now)).min()
    }

    fn admit_late_rows(&mut self, span: Micros) {
        self.thaw_all();
        self.late_span = Some(span);
    }

    fn postpone(&mut self, by: Micros) {
        self.stop_journal();
        self.thaw_all();
        let slices = std::mem::take(&mut self.slices).into_iter();
        self.slices = slices.map(|((leave, enter), slice)| ((leave.saturating_add(by), enter), slice)).collect();
        self.entering = self.entering.iter().map(|(enter, leave)| (*enter, leave.saturating_add(by))).collect();
    }

    fn present_rows(&mut self) -> Option<Vec<Change>> {
        // A group that has closed is gone, and its result still stands.
        if self.grouping.closes.is_some() {
            return None;
        }
        self.thaw_all();
        let mut emitter = Emitter::new(&self.grouping.types);
        for group in &self.groups {
            if let Some(results) = &group.emitted {
                emitter.push(&[&group.key, results], 1);
            }
        }
        Some(emitter.finish())
    }

    fn describe(&self) -> String {
        let bounds: Vec<_> = self.grouping.bounds.iter().map(|(bound, _)| bound.text.as_str()).collect();
        match bounds.is_empty() {
            true => format!("Aggregate {}", self.grouping.text),
            false => format!("Aggregate {} in slices of time, {}", self.grouping.text, bounds.join(" AND ")),
        }
    }
}

/// An aggregate each of whose groups lies within one batch of messages, so that it needs no state.
pub(crate) struct BatchAggregate(pub Arc<Grouping>);

impl Transform for BatchAggregate {
    fn apply(&self, changes: &[Change], out: &mut Output) {
        let mut aggregate = Aggregate::new(self.0.clone());
        for change in changes.iter() {
            aggregate.push(0, change, Clock::START, out);
        }
        aggregate.emit(out);
    }

    fn describe(&self) -> String {
        format!("Aggregate {} within each batch", self.0.text)
    }
}
