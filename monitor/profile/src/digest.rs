//! Quantiles of many numbers, as a merging t-digest gives them.
//!
//! Neighbouring numbers are pooled in centroids, which are smallest towards the ends. A centroid of one value is known
//! as such, so a price that half of all messages have is given as it is.

use stipule_decode::record::{Fields, put_integer};

use crate::value::{make_room, put_list, put_word, read_flag, read_list, read_word};

/// Pooling leaves at most about this many centroids, and usually two thirds of that.
const COMPRESSION: f64 = 100.0;
/// They are pooled when there are this many.
const ROOM: usize = 128;

#[derive(Clone, Copy)]
struct Centroid {
    mean: f64,
    weight: f32,
    is_one_value: bool,
}

impl Centroid {
    fn weight(self) -> f64 {
        self.weight.into()
    }

    /// How far in rank its mean lies from its edges.
    fn reach(self) -> f64 {
        if self.is_one_value { 0.0 } else { self.weight() / 2.0 }
    }
}

/// In no order.
#[derive(Clone, Default)]
pub struct Digest(Vec<Centroid>);

/// The number that lies a share of the way from one to another. Their difference may not be finite.
fn between(from: f64, to: f64, share: f64) -> f64 {
    (from * (1.0 - share) + to * share).clamp(from.min(to), from.max(to))
}

impl Digest {
    /// The number must be finite.
    #[inline]
    pub fn add(&mut self, number: f64, count: u64) {
        self.push(Centroid { mean: number, weight: count as f32, is_one_value: true });
    }

    #[inline]
    fn push(&mut self, centroid: Centroid) {
        if self.0.len() >= ROOM {
            self.pool();
        }
        make_room(&mut self.0, ROOM);
        self.0.push(centroid);
    }

    pub fn merge(&mut self, other: Self) {
        for centroid in other.0 {
            self.push(centroid);
        }
    }

    /// Gives the weight of all.
    fn sort(&mut self) -> f64 {
        self.0.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        self.0.dedup_by(|next, kept| {
            let is_same = next.mean == kept.mean && next.is_one_value && kept.is_one_value;
            if is_same {
                kept.weight += next.weight;
            }
            is_same
        });
        self.0.iter().map(|centroid| centroid.weight()).sum()
    }

    fn pool(&mut self) {
        let total = self.sort();
        let mut before = 0.0;
        self.0.dedup_by(|next, kept| {
            let weight = kept.weight() + next.weight();
            let middle = before + weight / 2.0;
            let fits = (weight * COMPRESSION / std::f64::consts::TAU).powi(2) <= middle * (total - middle);
            if fits {
                let mean = between(kept.mean, next.mean, next.weight() / weight);
                *kept = Centroid { mean, weight: weight as f32, is_one_value: false };
            } else {
                before += kept.weight();
            }
            fits
        });
    }

    /// For each share, the number that so many do not exceed. None if there are no numbers.
    pub fn quantiles(mut self, shares: &[f64]) -> Vec<f64> {
        let total = self.sort();
        shares.iter().filter_map(|share| self.at_rank(share * total)).collect()
    }

    fn at_rank(&self, mut rank: f64) -> Option<f64> {
        for (place, centroid) in self.0.iter().enumerate() {
            if rank > centroid.weight() {
                rank -= centroid.weight();
                continue;
            }
            let offset = rank - centroid.reach();
            let neighbour = if offset < 0.0 { self.0[..place].last() } else { self.0.get(place + 1) };
            return Some(match neighbour.filter(|_| !centroid.is_one_value) {
                Some(other) => between(centroid.mean, other.mean, offset.abs() / (centroid.reach() + other.reach())),
                None => centroid.mean,
            });
        }
        None
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_list(&self.0, out, |centroid, out| {
            put_word(centroid.mean.to_bits(), out);
            put_integer(centroid.weight as u64, out);
            put_integer(centroid.is_one_value, out);
        });
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        let centroid = |from: &mut Fields<'_>| {
            Some(Centroid {
                mean: f64::from_bits(read_word(from)?),
                weight: from.integer::<u64>()? as f32,
                is_one_value: read_flag(from)?,
            })
        };
        read_list(from, centroid).map(Self)
    }
}
