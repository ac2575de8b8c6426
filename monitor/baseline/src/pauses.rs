//! The longest healthy pauses of a topic, and how long one may become by chance.

use serde::{Deserialize, Serialize};

use crate::settings::{DAY, MEMORY_DAYS};

/// Fewer say nothing of the next one.
const FEW: usize = 7;
/// The limit is drawn from this many of the longest, and so many are kept.
const TAIL: usize = 20;
const KEPT: usize = 60;
/// The logarithm of how much rarer than those a false page is to be: one in 200 years.
const RARITY: f32 = 10.6;
/// No limit is nearer to the longest than this factor.
const ROOM: f32 = 1.4;

/// When each ended and how long it was, longest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pauses(Vec<(i64, f32)>);

impl Pauses {
    pub fn add(&mut self, at: i64, length: f32) {
        self.0.retain(|(other, _)| at - other < MEMORY_DAYS * DAY);
        self.0.insert(self.0.partition_point(|(_, other)| *other > length), (at, length));
        self.0.truncate(KEPT);
    }

    pub fn longest(&self) -> f32 {
        self.0.first().map_or(0.0, |(_, length)| *length)
    }

    /// Where an exponential tail with their mean, itself uncertain, becomes rare enough. None if there are too few.
    pub fn limit(&self) -> Option<f32> {
        let tail = Some(&self.0[..self.0.len().min(TAIL)]).filter(|tail| tail.len() >= FEW)?;
        let (_, shortest) = tail.last()?;
        let excess: f32 = tail.iter().map(|(_, length)| length - shortest).sum();
        let extended = shortest + excess * (RARITY / tail.len() as f32).exp_m1();
        Some(extended.max(ROOM * self.longest()))
    }
}
