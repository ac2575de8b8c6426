//! Blame: what sets the messages that break a rule apart from those that do not.
//!
//! Each batch gives a few rows to the samples, whatever its size and however much of it fails. A rule keeps a sample
//! of its failures and one of the messages that passed around them, so a fault is compared with its own time.

mod compare;
mod row;
mod sample;
mod saved;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_rules::{Contract, Pii};

use super::fields;
use crate::{text, time};
use compare::Comparison;
use row::{SampledBatch, SampledField, SampledRow};
use sample::{DrawnRow, Sample};
pub use saved::Samples;

/// The rows on each side of a comparison.
const COMPARED_ROWS: usize = 128;
/// Fewer passing rows from the time of a fault are made up with those from just before it.
const MIN_PASSING_ROWS: usize = 32;
/// With fewer, a value that all of them have may not stand out.
const MIN_FAILING_ROWS: usize = 16;
/// The least that a batch gives of all its messages, and of its failures.
const ROWS_PER_BATCH: usize = 8;
/// A failure after this long without one is an onset.
const QUIET: Micros = 60 * time::SECOND;
const MAX_ONSETS: usize = 32;

/// Something that the failing messages have in common and the passing ones do not. The shares are those of samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub dimension: Dimension,
    /// Of the header or the field.
    pub name: Option<String>,
    /// None for a header that is missing.
    pub value: Option<String>,
    pub failing_share: f64,
    pub passing_share: f64,
    /// The passing messages are those from before the fault, since all that came after have the value.
    pub against_earlier: bool,
    /// The earliest failing message with the value that was kept.
    pub kafka_partition: i32,
    pub kafka_offset: i64,
    /// That message is known to be the first of the fault.
    pub is_first: bool,
}

/// In the order in which equally good causes are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Header,
    SchemaId,
    Field,
    Partition,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Header => "header",
            Self::SchemaId => "schema_id",
            Self::Field => "field",
            Self::Partition => "partition",
        }
    }
}

impl Cause {
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (self.dimension, &self.name, &self.value) == (other.dimension, &other.name, &other.value)
    }

    /// The first message of a fault stays its first, when the samples no longer have it.
    pub fn keep_first_of(&mut self, earlier: &[Self]) {
        if let Some(first) = earlier.iter().find(|other| self.is_same_as(other)).filter(|first| first.is_first) {
            self.kafka_partition = first.kafka_partition;
            self.kafka_offset = first.kafka_offset;
            self.is_first = true;
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = text::one_line(self.name.as_deref().unwrap_or_default(), 200);
        let value =
            self.value.as_ref().map(|value| if value.is_empty() { "\"\"".into() } else { text::one_line(value, 200) });
        let have = match (self.dimension, value) {
            (_, None) => format!("have no header {name}"),
            (Dimension::Header, Some(value)) => format!("have header {name} = {value}"),
            (Dimension::SchemaId, Some(value)) => format!("have schema id {value}"),
            (Dimension::Field, Some(value)) => format!("have {name} = {value}"),
            (Dimension::Partition, Some(value)) => format!("are in partition {value}"),
        };
        write!(
            f,
            "{:.0}% of failing messages {have}, against {:.0}% of {} ones; {} at partition {}, offset {}",
            self.failing_share * 100.0,
            self.passing_share * 100.0,
            if self.against_earlier { "earlier" } else { "passing" },
            if self.is_first { "first" } else { "one is" },
            self.kafka_partition,
            text::count(self.kafka_offset),
        )
    }
}

/// The samples of one contract. The same batches always give the same samples.
pub struct Sampler {
    contract: Arc<Contract>,
    fields: Vec<SampledField>,
    pii: Arc<Pii>,
    rng: fastrand::Rng,
    messages: usize,
    /// The newest rows drawn from all messages, oldest first.
    recent: VecDeque<DrawnRow>,
    rules: Vec<RuleSamples>,
}

/// The names of the fields are a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct RuleSamples {
    id: String,
    /// The `_seq` of its failures in the batch at hand.
    #[serde(skip)]
    in_batch: Vec<i64>,
    failures: usize,
    last_failure: Option<Micros>,
    failing: Sample,
    passing: Sample,
    /// The `_seq` up to which `passing` has been offered the recent rows.
    offered: Option<i64>,
    onsets: VecDeque<Arc<SampledRow>>,
    /// The recent rows as they were at the last onset.
    before: Vec<Arc<SampledRow>>,
}

impl Sampler {
    pub fn new(contract: Arc<Contract>, pii: Arc<Pii>) -> Self {
        Self {
            fields: row::sampled_fields(&contract, &pii),
            pii,
            contract,
            rng: fastrand::Rng::with_seed(0),
            messages: 0,
            recent: VecDeque::new(),
            rules: Vec::new(),
        }
    }

    /// Takes in one batch. `undecodable` holds the metadata columns alone, and `failures` the id of the rule and the
    /// `_seq` of each violation, in any order. One that names no message of the batch is passed over.
    pub fn observe(&mut self, messages: &RecordBatch, undecodable: Option<&RecordBatch>, failures: &[(&str, i64)]) {
        let decoded = SampledBatch::of(messages, &self.fields);
        let batches: Vec<_> =
            decoded.into_iter().chain(undecodable.and_then(|batch| SampledBatch::of(batch, &[]))).collect();
        let Some(first) = batches.iter().filter_map(|batch| batch.seq.first()).min() else { return };
        let Some(last) = batches.iter().filter_map(|batch| batch.seq.last()).max() else { return };
        let broken = self.sort_failures(failures, *first..=*last);
        if let Some(decoded) = batches.first().filter(|_| messages.num_rows() > 0) {
            self.draw_messages(decoded, &broken);
        }
        for &rule in &broken {
            self.draw_failures(rule, &batches, ROWS_PER_BATCH.div_ceil(broken.len()));
        }
        self.recent.drain(..self.recent.len().saturating_sub(COMPARED_ROWS));
    }

    /// Files each failure under its rule, and gives the rules that have any.
    fn sort_failures(&mut self, failures: &[(&str, i64)], seqs: std::ops::RangeInclusive<i64>) -> Vec<usize> {
        let mut broken: Vec<usize> = Vec::new();
        for run in failures.chunk_by(|a, b| std::ptr::eq(a.0, b.0) || a.0 == b.0) {
            let id = run[0].0;
            let rule = broken.iter().copied().find(|rule| self.rules[*rule].id == id).unwrap_or_else(|| {
                let rule = self.rules.iter().position(|rule| rule.id == id).unwrap_or_else(|| {
                    self.rules.push(RuleSamples { id: id.to_owned(), ..RuleSamples::default() });
                    self.rules.len() - 1
                });
                self.rules[rule].in_batch.clear();
                broken.push(rule);
                rule
            });
            self.rules[rule].in_batch.extend(run.iter().map(|(_, seq)| *seq).filter(|seq| seqs.contains(seq)));
        }
        broken.retain(|rule| !self.rules[*rule].in_batch.is_empty());
        for rule in &broken {
            self.rules[*rule].in_batch.sort_unstable();
        }
        broken
    }

    /// Draws with no regard to failures, which a batch from one partition would otherwise hide.
    fn draw_messages(&mut self, columns: &SampledBatch, broken: &[usize]) {
        self.messages += columns.seq.len();
        let (picks, weight) = sample::pick(&mut self.rng, columns.seq.len(), self.messages, ROWS_PER_BATCH);
        for index in picks {
            let mut row = columns.row(index, &self.pii);
            row.broken.extend(broken.iter().filter(|rule| self.rules[**rule].in_batch.binary_search(&row.seq).is_ok()));
            self.recent.push_back(DrawnRow { row: Arc::new(row), weight });
        }
    }

    fn draw_failures(&mut self, index: usize, batches: &[SampledBatch], at_least: usize) {
        let rule = &mut self.rules[index];
        let locate = |seq: i64| batches.iter().find_map(|columns| Some((columns, columns.find(seq)?)));
        let row = |seq: i64| locate(seq).map(|(columns, at)| Arc::new(columns.row(at, &self.pii)));
        let arrival = |seq: Option<&i64>| locate(*seq?).map(|(columns, at)| columns.arrived_at(at));
        let passing = self.recent.iter().filter(|drawn| !drawn.row.broken.contains(&index));
        if rule
            .last_failure
            .zip(arrival(rule.in_batch.first()))
            .is_none_or(|(last, at)| at.saturating_sub(last) >= QUIET)
        {
            rule.onsets.extend(row(rule.in_batch[0]));
            rule.onsets.drain(..rule.onsets.len().saturating_sub(MAX_ONSETS));
            let earlier = passing.clone().filter(|drawn| drawn.row.seq < rule.in_batch[0]);
            rule.before = earlier.map(|drawn| Arc::clone(&drawn.row)).collect();
        }
        rule.last_failure = arrival(rule.in_batch.last()).or(rule.last_failure);
        rule.failures += rule.in_batch.len();
        let (picks, weight) = sample::pick(&mut self.rng, rule.in_batch.len(), rule.failures, at_least);
        let failing = picks.into_iter().filter_map(|pick| Some(DrawnRow { row: row(rule.in_batch[pick])?, weight }));
        rule.failing.extend(&mut self.rng, failing);
        rule.passing.extend(&mut self.rng, passing.filter(|drawn| Some(drawn.row.seq) > rule.offered).cloned());
        rule.offered = self.recent.back().map(|drawn| drawn.row.seq);
    }

    /// Whether [`Self::blame`] has enough messages to compare.
    pub fn can_blame(&self, rules: &[String], since: Micros) -> bool {
        let own = || self.rules.iter().enumerate().filter(|(_, rule)| rules.contains(&rule.id));
        let passes = |drawn: &&DrawnRow| own().all(|(index, _)| !drawn.row.broken.contains(&index));
        let failing = own().flat_map(|(_, rule)| rule.failures_since(since)).count();
        let passing = own().map(|(_, rule)| rule.passing.rows().filter(passes).count()).max();
        failing >= MIN_FAILING_ROWS && passing >= Some(MIN_PASSING_ROWS)
    }

    /// What stands out in the messages that arrived at or after `since` and broke any of these rules, best first.
    pub fn blame(&self, rules: &[String], since: Micros) -> Vec<Cause> {
        let indexes: Vec<_> = (0..self.rules.len()).filter(|index| rules.contains(&self.rules[*index].id)).collect();
        let rules = indexes.iter().map(|index| &self.rules[*index]);
        let failures = |rule| RuleSamples::failures_since(rule, since);
        let failing = sample::even(rules.clone().flat_map(failures));
        let onsets = rules.clone().flat_map(|rule| &rule.onsets).filter(|row| row.arrived_at >= since);
        let onsets: Vec<_> = onsets.map(Arc::as_ref).collect();
        let Some(start) = failing.iter().chain(&onsets).map(|row| row.seq).min() else { return Vec::new() };
        let passes = |row: &SampledRow| row.broken.iter().all(|rule| !indexes.contains(rule));
        let around = rules.clone().flat_map(|rule| rule.passing.rows()).filter(|drawn| passes(&drawn.row));
        let mut passing = sample::even(around.clone().filter(|drawn| drawn.row.seq >= start));
        let during = passing.len();
        if during < MIN_PASSING_ROWS {
            let mut taken: HashSet<_> = passing.iter().map(|row| row.seq).collect();
            let spare = around.chain(&self.recent).map(|drawn| &*drawn.row);
            let mut spare: Vec<_> = spare.filter(|row| passes(row) && taken.insert(row.seq)).collect();
            spare.sort_by_key(|row| row.seq.abs_diff(start));
            passing.extend(spare.into_iter().take(COMPARED_ROWS - passing.len()));
        }
        // A rule with a stray failure must not shield its field from blame for the failures of another.
        let weight = |rule| failures(rule).map(|drawn| drawn.weight).sum::<f64>();
        let total: f64 = rules.clone().map(weight).sum();
        let main: Vec<_> = rules.filter(|rule| weight(rule) >= total / 10.0).collect();
        let own =
            |field: &SampledField| main.iter().any(|rule| fields::rule_reads(&self.contract, &rule.id, &field.path));
        let comparison =
            Comparison { fields: &self.fields, own: self.fields.iter().map(own).collect(), failing, onsets };
        let mut causes = comparison.against(&passing, &passing);
        // A partition or a value that broke just now passed until then, so the rows from before can hide it.
        if causes.is_empty() && during < passing.len() {
            causes = comparison.against(&passing[..during], &passing);
        }
        if !causes.is_empty() {
            return causes;
        }
        let before = main.first().into_iter().flat_map(|rule| &rule.before).map(Arc::as_ref);
        comparison.against_earlier(&before.filter(|row| row.seq < start && passes(row)).collect::<Vec<_>>())
    }
}

impl RuleSamples {
    fn failures_since(&self, since: Micros) -> impl Iterator<Item = &DrawnRow> {
        self.failing.rows().filter(move |drawn| drawn.row.arrived_at >= since)
    }
}
