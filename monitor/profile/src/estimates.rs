//! What is kept of a field that has too many values to count each.
//!
//! Every value goes into the range and the distinct count. Quantiles and the commonest values take a sample.

use stipule_decode::record::{Fields, put_integer};

use crate::digest::Digest;
use crate::distinct::Distinct;
use crate::frequent::Frequent;
use crate::tally::Tally;
use crate::value::{Cell, Value, ValueKind, put_list, read_list};

/// The sample has the first `2 * BLOCKS` values, and `BLOCKS` more for each time that their number doubles.
const BLOCKS: u64 = 4_096;

#[derive(Clone, Default)]
pub struct Estimates {
    /// The least and the greatest value.
    pub range: Option<(Value, Value)>,
    pub distinct: Distinct,
    pub frequent: Frequent,
    pub digest: Digest,
    pub sampled: u64,
}

/// The first value from this position on that the sample takes, and the number of values that it stands for. Each block
/// gives one by chance, because a fixed step would fall in with traffic that takes turns.
#[inline]
fn next_pick(mut position: u64) -> (u64, u64) {
    while position >= 2 * BLOCKS {
        let block = (1 << position.ilog2()) / BLOCKS;
        let start = position & !(block - 1);
        let pick = start + (start.cast_signed().hash() & (block - 1));
        if pick >= position {
            return (pick, block);
        }
        position = start + block;
    }
    (position, 1)
}

impl Estimates {
    /// `cells` come with their positions among the field's values, which count up.
    pub fn add<C: Cell>(&mut self, kind: ValueKind, cells: impl Iterator<Item = (C, u64)>) {
        let mut cells = cells.peekable();
        let Some((first, position)) = cells.peek().copied() else { return };
        let mut least = first;
        let mut greatest = first;
        let (mut pick, mut weight) = next_pick(position);
        cells.for_each(|(cell, position)| {
            let hash = cell.hash();
            self.distinct.add(hash);
            least = least.min(cell);
            greatest = greatest.max(cell);
            if position == pick {
                self.sample(kind, cell, hash, weight);
                (pick, weight) = next_pick(position + 1);
            }
        });
        self.widen(least.keep(), greatest.keep());
    }

    #[inline(never)]
    fn sample(&mut self, kind: ValueKind, cell: impl Cell, hash: u64, weight: u64) {
        self.sampled += 1;
        self.frequent.add(hash, weight, || cell.keep());
        if kind.is_number()
            && let Some(number) = kind.units(&cell.keep())
        {
            self.digest.add(number, weight);
        }
    }

    fn widen(&mut self, least: Value, greatest: Value) {
        self.range = Some(match self.range.take() {
            Some((low, high)) => (low.min(least), high.max(greatest)),
            None => (least, greatest),
        });
    }

    pub fn add_tally(&mut self, kind: ValueKind, tally: &Tally) {
        let sorted = tally.sorted();
        if let Some((least, greatest)) = sorted.first().zip(sorted.last()) {
            self.widen(least.value.clone(), greatest.value.clone());
        }
        for tallied in &sorted {
            self.sampled += tallied.count;
            self.distinct.add(tallied.hash);
            if let Some(number) = kind.units(&tallied.value) {
                self.digest.add(number, tallied.count);
            }
        }
        self.frequent.merge(Frequent::of(sorted.iter().map(|it| (it.hash, it.value.clone(), it.count))));
    }

    pub fn merge(&mut self, other: Self) {
        if let Some((least, greatest)) = other.range {
            self.widen(least, greatest);
        }
        self.distinct.merge(other.distinct);
        self.frequent.merge(other.frequent);
        self.digest.merge(other.digest);
        self.sampled += other.sampled;
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_list(&self.range, out, |(least, greatest), out| {
            least.write(out);
            greatest.write(out);
        });
        self.distinct.write(out);
        self.frequent.write(out);
        self.digest.write(out);
        put_integer(self.sampled, out);
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            range: read_list(from, |from| Some((Value::read(from)?, Value::read(from)?)))?.pop(),
            distinct: Distinct::read(from)?,
            frequent: Frequent::read(from)?,
            digest: Digest::read(from)?,
            sampled: from.integer()?,
        })
    }
}
