//! The usual mix of a topic's messages, by which a drop in volume is blamed on the values that went missing.
//!
//! The sampled rows are counted for a few common values: in short slots for the last few windows, and by the hour for
//! a week. A value is missing if its share is far below that of the slots before, and also below that of the same time
//! on an earlier day, so that what goes quiet every evening is not blamed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_rules::Pii;

use super::cause::Dimension;
use super::feature::Feature;
use super::row::{SampledField, SampledRow, SampledValue};
use super::sample::DrawnRow;
use crate::time::{self, SECOND};

pub const HOUR: Micros = 3_600 * SECOND;
pub const SLOTS: i64 = 48;
const SLOTS_PER_WINDOW: i64 = 12;
/// A week, and the longest time that is compared with it.
const HOURS: i64 = 7 * 24 + 24;
/// Of fields, and as many of headers, schema ids and partitions together.
const MAX_VALUES: usize = 32;
/// A value is followed once this many of the recent rows have it.
const MIN_ROWS: usize = 3;
/// New values are looked for after as many rows as there have been, within these bounds.
const LOOK_AFTER_ROWS: [u64; 2] = [32, 512];
/// A slot counts its first rows, and ever fewer of those after them.
const ROWS_PER_SLOT: f64 = 128.0;
/// The share of an hour is kept in these parts.
const PARTS: f32 = 250.0;

/// The weights of some rows, and the squares of those.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Weights(f32, f32);

/// The messages of some time.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub with_value: f64,
    pub messages: f64,
    pub squares: f64,
    pub length: Micros,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum KeptValue {
    Integer(i64),
    Text(String),
}

/// The names of the fields are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Followed {
    pub dimension: Dimension,
    pub name: Option<String>,
    pub value: KeptValue,
    /// The partition and the offset of the last row that had it.
    pub last: (i32, i64),
    /// The place of its field among those that are sampled.
    #[serde(skip)]
    field: usize,
    /// The first slot that was counted.
    pub from: i64,
    slots: Vec<f32>,
    this_hour: f32,
    hours: Vec<u8>,
}

/// The names of the fields are a stored format. Slots and hours are numbered from 1970, and kept in rings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mix {
    pub slot_length: Micros,
    pub slot: i64,
    hour: i64,
    slots: Vec<Weights>,
    hours: Vec<Weights>,
    /// Those of one feature stand together.
    pub values: Vec<Followed>,
    rows: u64,
    rows_at_slot: u64,
    rows_at_look: u64,
}

fn place(number: i64, ring: i64) -> usize {
    number.rem_euclid(ring) as usize
}

impl Weights {
    fn add(&mut self, weight: f32) {
        self.0 += weight;
        self.1 += weight * weight;
    }
}

impl Period {
    pub fn share(&self) -> f64 {
        if self.messages > 0.0 { (self.with_value / self.messages).min(1.0) } else { 0.0 }
    }

    /// The number of rows of equal weight that would tell as much.
    pub fn rows(&self) -> f64 {
        if self.squares > 0.0 { self.messages * self.messages / self.squares } else { 0.0 }
    }

    pub fn rate(&self) -> f64 {
        self.messages / self.length.max(1) as f64
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            with_value: self.with_value + other.with_value,
            messages: self.messages + other.messages,
            squares: self.squares + other.squares,
            length: self.length + other.length,
        }
    }

    fn of(with_value: f32, Weights(messages, squares): Weights, length: Micros) -> Self {
        Self { with_value: with_value.into(), messages: messages.into(), squares: squares.into(), length }
    }
}

impl KeptValue {
    pub fn sampled(&self) -> SampledValue<'_> {
        match self {
            Self::Integer(number) => SampledValue::Integer(*number),
            Self::Text(text) => SampledValue::Text(text),
        }
    }
}

impl Followed {
    pub fn feature(&self) -> Feature<'_> {
        match self.dimension {
            Dimension::Header => Feature::Header(SampledValue::Text(self.name.as_deref().unwrap_or_default())),
            Dimension::SchemaId => Feature::SchemaId,
            Dimension::Field => Feature::Field(self.field),
            Dimension::Partition => Feature::Partition,
        }
    }
}

impl Mix {
    /// For drops that are judged over this window.
    pub fn new(window: Duration) -> Self {
        Self {
            slot_length: (time::micros(window) / SLOTS_PER_WINDOW).clamp(SECOND, HOUR),
            slot: 0,
            hour: 0,
            slots: vec![Weights::default(); SLOTS as usize],
            hours: vec![Weights::default(); HOURS as usize],
            values: Vec::new(),
            rows: 0,
            rows_at_slot: 0,
            rows_at_look: 0,
        }
    }

    /// Goes on from an earlier mix, without the values that are no longer sampled.
    pub fn resume(&mut self, mut earlier: Self, fields: &[SampledField], pii: &Pii) {
        earlier.values.retain_mut(|followed| match (followed.dimension, &followed.name) {
            (Dimension::Field, Some(path)) => {
                let found = fields.iter().position(|field| field.path == *path);
                followed.field = found.unwrap_or_default();
                found.is_some()
            }
            (Dimension::Header, Some(name)) => !pii.hides_header(name),
            _ => true,
        });
        if earlier.slot_length == self.slot_length {
            *self = earlier;
        }
    }

    /// Counts the last of the `recent` rows.
    pub fn count(&mut self, recent: &std::collections::VecDeque<DrawnRow>, fields: &[SampledField], rng: &mut Rng) {
        let Some(DrawnRow { row, weight }) = recent.back() else { return };
        let slot = row.arrived_at.div_euclid(self.slot_length);
        if slot > self.slot {
            self.begin_slot(slot, row.arrived_at.div_euclid(HOUR));
            if self.rows - self.rows_at_look >= self.rows_at_look.clamp(LOOK_AFTER_ROWS[0], LOOK_AFTER_ROWS[1]) {
                self.follow_common(&recent.iter().map(|drawn| &*drawn.row).collect::<Vec<_>>(), fields);
            }
        }
        self.rows += 1;
        let one_in = ((self.rows - self.rows_at_slot) as f64 / ROWS_PER_SLOT).max(1.0);
        if slot <= self.slot - SLOTS || rng.f64() * one_in >= 1.0 {
            return;
        }
        let weight = (weight * one_in) as f32;
        self.slots[place(slot, SLOTS)].add(weight);
        self.hours[place(self.hour, HOURS)].add(weight);
        for of_feature in self.values.chunk_by_mut(|a, b| a.feature() == b.feature()) {
            let value = of_feature[0].feature().of(row);
            if let Some(followed) = of_feature.iter_mut().find(|followed| followed.value.sampled() == value) {
                followed.slots[place(slot, SLOTS)] += weight;
                followed.this_hour += weight;
                followed.last = (row.partition, row.offset);
            }
        }
    }

    fn begin_slot(&mut self, slot: i64, hour: i64) {
        for new in (self.slot + 1).max(slot - SLOTS + 1)..=slot {
            self.slots[place(new, SLOTS)] = Weights::default();
            for followed in &mut self.values {
                followed.slots[place(new, SLOTS)] = 0.0;
            }
        }
        self.slot = slot;
        self.rows_at_slot = self.rows;
        if hour <= self.hour {
            return;
        }
        let ended = place(self.hour, HOURS);
        for followed in &mut self.values {
            let share = std::mem::take(&mut followed.this_hour) / self.hours[ended].0.max(1.0);
            followed.hours[ended] = (share * PARTS).round() as u8;
        }
        for new in (self.hour + 1).max(hour - HOURS + 1)..=hour {
            self.hours[place(new, HOURS)] = Weights::default();
            for followed in &mut self.values {
                followed.hours[place(new, HOURS)] = 0;
            }
        }
        self.hour = hour;
    }

    /// Follows the values that are common in these rows, in the place of those that have not been for a week.
    fn follow_common(&mut self, rows: &[&SampledRow], fields: &[SampledField]) {
        self.rows_at_look = self.rows;
        let a_day_ago = self.slot - 24 * HOUR / self.slot_length;
        self.values.retain(|followed| followed.from > a_day_ago || followed.hours.iter().any(|parts| *parts > 2));
        for feature in Feature::all(rows.iter().copied(), 0..fields.len(), rows) {
            let mut counts = BTreeMap::new();
            for row in rows {
                *counts.entry(feature.of(row)).or_insert(0) += 1;
            }
            let mut common: Vec<_> =
                counts.into_iter().filter(|(_, count)| (MIN_ROWS..rows.len()).contains(count)).collect();
            common.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            for (value, _) in common {
                self.follow(feature, value, rows, fields);
            }
        }
    }

    fn follow(&mut self, feature: Feature, value: SampledValue, rows: &[&SampledRow], fields: &[SampledField]) {
        if self.values.iter().any(|followed| followed.feature() == feature && followed.value.sampled() == value) {
            return;
        }
        let (dimension, name) = feature.named(fields);
        let is_alike = |other: &&Followed| (other.dimension == Dimension::Field) == (dimension == Dimension::Field);
        let last = rows.iter().rfind(|row| feature.of(row) == value);
        let Some(last) = last.filter(|_| self.values.iter().filter(is_alike).count() < MAX_VALUES) else { return };
        let value = match value {
            SampledValue::Integer(number) => KeptValue::Integer(number),
            SampledValue::Text(text) => KeptValue::Text(text.into()),
            SampledValue::Null | SampledValue::Other => return,
        };
        let followed = Followed {
            dimension,
            name,
            value,
            last: (last.partition, last.offset),
            field: if let Feature::Field(index) = feature { index } else { 0 },
            from: self.slot,
            slots: vec![0.0; SLOTS as usize],
            this_hour: 0.0,
            hours: vec![0; HOURS as usize],
        };
        let after = self.values.iter().rposition(|other| other.feature() == feature);
        self.values.insert(after.map_or(self.values.len(), |at| at + 1), followed);
    }

    /// The slots must not be older than those that are kept.
    pub fn in_slots(&self, followed: &Followed, slots: Range<i64>) -> Period {
        let one = |slot: i64| match slot <= self.slot {
            true => Period::of(followed.slots[place(slot, SLOTS)], self.slots[place(slot, SLOTS)], self.slot_length),
            false => Period { length: self.slot_length, ..Period::default() },
        };
        slots.map(one).fold(Period::default(), Period::and)
    }

    /// Each hour that overlaps a time, if all are known.
    pub fn in_hours(&self, followed: &Followed, times: Range<Micros>) -> Option<Vec<Period>> {
        let first = times.start.div_euclid(HOUR);
        let last = (times.end - 1).div_euclid(HOUR);
        let is_known =
            first > self.hour - HOURS && first * HOUR >= followed.from * self.slot_length && last < self.hour;
        let one = |hour: i64| {
            let all = self.hours[place(hour, HOURS)];
            Period::of(f32::from(followed.hours[place(hour, HOURS)]) / PARTS * all.0, all, HOUR)
        };
        is_known.then(|| (first..=last).map(one).collect())
    }
}
