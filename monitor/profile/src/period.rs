//! The sketches of all fields of a contract, for some of its messages.

use std::ops::Range;

use arrow::array::{Array, StructArray};
use stipule_decode::Micros;
use stipule_decode::value::time::SECOND;

use crate::layout::Layout;
use crate::sketch::{Sketch, Subject};
use crate::summary::Summary;
use crate::suspicion::Suspicion;

const HOUR: Micros = 3_600 * SECOND;

/// Side by side with the fields of a layout.
#[derive(Clone)]
pub struct Period(Vec<Sketch>);

/// The runs of times that lie in one hour, each with the start of that hour.
pub fn hours(times: &[Micros]) -> Vec<(Micros, Range<usize>)> {
    let mut runs = Vec::new();
    let mut start = 0;
    while let Some(first) = times.get(start) {
        let hour = first.saturating_sub(first.rem_euclid(HOUR));
        let length =
            times[start..].iter().take_while(|time| **time >= hour && time.abs_diff(hour) < HOUR as u64).count();
        runs.push((hour, start..start + length));
        start += length;
    }
    runs
}

impl Period {
    pub fn new(layout: &Layout) -> Self {
        Self(vec![Sketch::default(); layout.fields.len()])
    }

    /// Takes messages that arrived in the hour that starts at `hour`. There is a suspicion for each field.
    pub fn add(&mut self, layout: &Layout, messages: &StructArray, hour: Micros, suspicions: &mut [Suspicion]) {
        for (place, column) in layout.columns(messages).iter().enumerate() {
            let subject = Subject { kind: layout.fields[place].kind, hour, suspicion: &mut suspicions[place] };
            self.0[place].add(column, messages.len(), subject);
        }
    }

    pub fn merge(&mut self, layout: &Layout, other: Self) {
        for ((sketch, other), field) in self.0.iter_mut().zip(other.0).zip(&layout.fields) {
            sketch.merge(other, field.kind);
        }
    }

    pub fn summaries(&self, layout: &Layout) -> Vec<Summary> {
        self.0.iter().zip(&layout.fields).map(|(sketch, field)| sketch.summary(field.kind)).collect()
    }

    pub fn to_bytes(&self, layout: &Layout) -> Vec<u8> {
        layout.write_each(&self.0, Sketch::write)
    }

    /// The bytes may be those of another layout.
    pub fn from_bytes(layout: &Layout, bytes: &[u8]) -> Option<Self> {
        layout.read_each(bytes, Sketch::read).map(Self)
    }
}
