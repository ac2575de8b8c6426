//! What kind of topic a sample is of, and what identifies its rows.

use std::collections::HashSet;

use serde_json::Value;

use super::names;
use super::sample::{MessageContent, Sample};
use super::time::{DAY, EventTime};
use crate::{Envelope, Field, FieldType};

/// A topic has come to rest once it has been idle for this many times as long as it was written to.
const RESTING_FACTOR: i64 = 10;
/// Fewer messages are no table, however close together they came.
const TABLE_ROWS: u64 = 10;
/// A table is a stream once it has been written to in this many separate hours, within this long.
const STREAM_HOURS: usize = 3;
const STREAM_PERIOD: i64 = 7 * DAY;
const HOUR: i64 = DAY / 24;
/// How many values it takes to believe that they never repeat.
const KEY_VALUES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TopicKind {
    /// Messages keep coming, and each stands for itself.
    Events,
    /// Rows that were loaded once.
    Table,
    /// Each message replaces or deletes the row with its key.
    Changes,
    /// Text or bytes without fields.
    Text,
}

/// The last times, an hour or more apart, at which a table was written to after its load.
#[derive(Clone, Debug, Default)]
pub struct WritingHours(pub Vec<i64>);

impl WritingHours {
    /// Times come in order, in microseconds.
    pub fn note(&mut self, at: i64) {
        self.0.retain(|earlier| at.saturating_sub(*earlier) <= STREAM_PERIOD);
        if self.0.last().is_none_or(|last| at.saturating_sub(*last) >= HOUR) {
            self.0.push(at);
        }
    }

    pub fn show_stream(&self) -> bool {
        self.0.len() >= STREAM_HOURS
    }
}

pub(super) fn is_text(sample: &Sample) -> bool {
    let count = |test: fn(&MessageContent) -> bool| sample.messages.iter().filter(|it| test(&it.content)).count();
    count(|content| matches!(content, MessageContent::Undecodable))
        > count(|content| matches!(content, MessageContent::Row(..)))
}

pub(super) fn envelope(sample: &Sample) -> Envelope {
    let came_in = |envelope: Envelope| {
        let contents = sample.messages.iter().map(|message| &message.content);
        contents.filter(|it| matches!(it, MessageContent::Row(_, own) if *own == envelope)).count()
    };
    let rows = sample.rows().len();
    let debezium = [Envelope::Debezium, Envelope::DebeziumUnwrapped].into_iter().find(|it| came_in(*it) * 2 > rows);
    let has_keys = sample.messages.iter().all(|message| message.key.is_some());
    let has_tombstones = sample.messages.iter().any(|message| matches!(message.content, MessageContent::Deletion));
    let is_upsert = has_keys && (sample.facts.is_compacted || has_tombstones);
    debezium.unwrap_or(if is_upsert { Envelope::Upsert } else { Envelope::None })
}

/// Of a topic whose messages have fields.
pub(super) fn kind(sample: &Sample, envelope: Envelope, time: &EventTime) -> TopicKind {
    match envelope {
        // A snapshot is also written at once, and its changes follow.
        Envelope::Debezium | Envelope::DebeziumUnwrapped => TopicKind::Changes,
        _ if was_loaded_once(sample, time) => TopicKind::Table,
        Envelope::Upsert => TopicKind::Changes,
        Envelope::None => TopicKind::Events,
    }
}

fn was_loaded_once(sample: &Sample, time: &EventTime) -> bool {
    let facts = sample.facts;
    if sample.is_of_file() {
        return !time.advances;
    }
    if facts.is_known_table {
        return true;
    }
    let (Some(first), Some(last), Some(now)) = (facts.first_at, facts.last_at, facts.sampled_at) else { return false };
    let last = end_of_load(sample).unwrap_or(last);
    let idle = now.saturating_sub(last);
    let is_resting = idle / RESTING_FACTOR > last.saturating_sub(first);
    // Events that were copied in a moment ago are the start of a stream.
    let is_backfill = time.advances && idle < DAY;
    is_resting && !is_backfill && facts.messages.unwrap_or(sample.messages.len() as u64) >= TABLE_ROWS
}

/// When the first burst of messages ended, if only a few corrections have followed it.
fn end_of_load(sample: &Sample) -> Option<i64> {
    let times: Vec<_> = sample.messages.iter().filter_map(|message| message.at).collect();
    let last = times.windows(2).position(|pair| pair[1].saturating_sub(pair[0]) >= HOUR)?;
    let later = &times[last + 1..];
    let mut hours = WritingHours::default();
    let is_stream = later.iter().any(|at| {
        hours.note(*at);
        hours.show_stream()
    });
    (!is_stream && later.len() * 10 <= times.len()).then_some(times[last])
}

fn can_be_key(field: &Field) -> bool {
    matches!(field.kind, FieldType::String | FieldType::Int | FieldType::Bigint | FieldType::Decimal { scale: 0, .. })
}

/// The fields that each message's Kafka key is made of, if it is.
pub(super) fn fields_of_key(sample: &Sample, fields: &[Field]) -> Vec<String> {
    let pairs: Option<Vec<_>> = sample
        .messages
        .iter()
        .filter_map(|it| Some((it.key.as_ref(), it.row()?)))
        .map(|(key, row)| Some((key?, row)))
        .collect();
    let pairs = pairs.unwrap_or_default();
    let is_same = |key: &Value, value: &Value| {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        !value.is_null() && text(key) == text(value)
    };
    let mut candidates = fields.iter().filter(|field| can_be_key(field)).map(|field| &field.name);
    match pairs.first() {
        None => Vec::new(),
        Some((Value::Object(parts), _)) => {
            let is_part = |name: &&String| pairs.iter().all(|(key, row)| is_same(&key[*name], &row[*name]));
            let names: Vec<_> = candidates.filter(is_part).cloned().collect();
            if names.len() == parts.len() { names } else { Vec::new() }
        }
        Some(_) => {
            let is_key = |name: &&String| pairs.iter().all(|(key, row)| is_same(key, &row[*name]));
            candidates.find(is_key).cloned().into_iter().collect()
        }
    }
}

/// The ids that every row has: first the one that is named `id` or after the contract.
fn ids<'f>(contract: &str, fields: &'f [Field], rows: &[&Value]) -> Vec<(&'f Field, bool)> {
    let own = contract.rsplit(['.', '-', '_']).next().unwrap_or(contract).trim_end_matches('s').to_lowercase();
    let is_own = |field: &Field| {
        let name = field.name.to_lowercase();
        ["id", "_id"].contains(&name.as_str()) || name.starts_with(&own)
    };
    let is_always_there = |field: &&Field| rows.iter().all(|row| !row[&field.name].is_null());
    let ids = fields.iter().filter(|field| can_be_key(field) && names::is_id(&field.name)).filter(is_always_there);
    let mut ids: Vec<_> = ids.map(|field| (field, is_own(field))).collect();
    ids.sort_by_key(|(_, is_own)| !is_own);
    ids
}

/// For change events that were saved without their Kafka keys.
pub(super) fn own_id(contract: &str, fields: &[Field], rows: &[&Value]) -> Option<String> {
    ids(contract, fields, rows).first().filter(|(_, is_own)| *is_own).map(|(field, _)| field.name.clone())
}

/// An id that never repeats. That of something else, such as a customer, may only have yet to.
pub(super) fn unique_id(contract: &str, fields: &[Field], rows: &[&Value]) -> Option<String> {
    let (field, _) = *ids(contract, fields, rows).first()?;
    let distinct: HashSet<_> = rows.iter().map(|row| row[&field.name].to_string()).collect();
    (rows.len() >= KEY_VALUES && distinct.len() == rows.len()).then(|| field.name.clone())
}
