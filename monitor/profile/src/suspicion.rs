//! Tells whether the values of a field look like PII. One such value does not, since any free text may have one.

use stipule_decode::Micros;
use stipule_decode::record::{Fields, put_integer};

use crate::value::{Cell, put_list, read_list};

/// So many of the first values of each hour are tested, and so many of the last verdicts count.
const WINDOW: u32 = u32::BITS;
/// After those, one in this many is tested. It is a prime, so that few producers' turns fall in with it.
const TEST_EVERY: u64 = 127;
const LEAST_HITS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub struct Suspicion {
    /// A bit for each of the last verdicts.
    hits: u32,
    /// How many of those there are.
    tested: u32,
    /// The last hour in which at least half of the tested values looked like PII.
    pub raised_at: Option<Micros>,
}

/// The first position from this one on whose value is tested.
pub(crate) fn next_tested(position: u64) -> u64 {
    if position < WINDOW.into() { position } else { position.next_multiple_of(TEST_EVERY) }
}

impl Suspicion {
    #[inline(never)]
    pub(crate) fn test(&mut self, cell: impl Cell, hour: Micros) {
        let Some(is_hit) = cell.looks_like_pii() else { return };
        self.hits = self.hits << 1 | u32::from(is_hit);
        self.tested = WINDOW.min(self.tested + 1);
        if is_hit && self.hits.count_ones() >= LEAST_HITS.max(self.tested.div_ceil(2)) {
            self.raised_at = self.raised_at.max(Some(hour));
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_integer(self.hits, out);
        put_integer(self.tested, out);
        put_list(self.raised_at, out, put_integer);
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            hits: from.integer()?,
            tested: from.integer()?,
            raised_at: read_list(from, Fields::integer)?.pop(),
        })
    }
}
