//! From the violations that came to light with a batch, to the rules that each of its messages breaks.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use stipule_engine::{Batch, Changes};
use stipule_monitor::status::rows::{self, Row};

/// A message's topic, partition and offset.
pub type Origin = (String, i64, i64);

pub struct MessageVerdict {
    pub rules: BTreeSet<String>,
    pub origin: Origin,
}

/// By the place in the raw batch of each message that breaks a rule.
pub fn verdicts(batch: &Batch, violations: &[Changes]) -> BTreeMap<usize, MessageVerdict> {
    let mut verdicts = BTreeMap::new();
    for changes in violations {
        let found = columns(changes, &["message_seq", "rule", "kind", "topic", "kafka_partition", "kafka_offset"]);
        for row in rows::each(&found) {
            if let Some((message, rule)) = message_of(batch, row).zip(row.text("rule")) {
                let verdict = verdicts
                    .entry(message)
                    .or_insert_with(|| MessageVerdict { rules: BTreeSet::new(), origin: origin(row) });
                verdict.rules.insert(rule.to_owned());
            }
        }
    }
    verdicts
}

/// The place in the raw batch of the message that a violation is about, if it is there and was judged on arrival.
pub(super) fn message_of(batch: &Batch, violation: Row<'_>) -> Option<usize> {
    let (_, messages, first_seq) = batch.raw();
    let message = messages.start + usize::try_from(violation.integer("message_seq")? - first_seq).ok()?;
    // When a reference is found missing depends on the clock, so a run after a crash might find it at another time.
    (messages.contains(&message) && violation.text("kind") != Some("references")).then_some(message)
}

pub(super) fn origin(violation: Row<'_>) -> Origin {
    let number = |name| violation.integer(name).unwrap_or_default();
    (violation.text("topic").unwrap_or_default().to_owned(), number("kafka_partition"), number("kafka_offset"))
}

/// Only these columns, since masking the payload of every violation is dear.
pub(super) fn columns(changes: &Changes, names: &[&str]) -> Vec<RecordBatch> {
    let columns = names.iter().filter_map(|name| Some((name, changes.column(name)?)));
    RecordBatch::try_from_iter(columns).into_iter().collect()
}
