//! What an aggregate holds for one group, in all and for one slice of time.

use stipule_decode::Micros;
use stipule_decode::record::put_integer;

use super::accumulator::Accumulator;
use super::call::Call;
use super::result::Overflow;
use crate::operator::ENTRY_BYTES;
use crate::state::error::DamagedState;
use crate::state::saved::SavedRecord;

#[derive(Default)]
pub(super) struct Partial {
    pub rows: i64,
    pub accumulators: Box<[Accumulator]>,
    /// It may be changing, and the journal lacks its record.
    pub is_open: bool,
}

#[derive(Default)]
pub(super) struct Group {
    pub key: Box<[u8]>,
    pub total: Partial,
    /// The results as they were last given out.
    pub emitted: Option<Box<[u8]>>,
    /// How many slices hold a part of it.
    pub slices: u32,
    pub closes_at: Option<Micros>,
    pub dirty: bool,
}

impl Partial {
    pub fn new(calls: &[Call], retracts: bool) -> Self {
        Self {
            rows: 0,
            accumulators: calls.iter().map(|call| Accumulator::new(call, retracts)).collect(),
            is_open: false,
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        ENTRY_BYTES + self.accumulators.iter().map(Accumulator::bytes).sum::<usize>()
    }

    pub fn merge(&mut self, calls: &[Call], slice: &Self, sign: i64) {
        self.rows += slice.rows * sign;
        for ((total, part), call) in self.accumulators.iter_mut().zip(&slice.accumulators).zip(calls) {
            total.merge(call, part, sign);
        }
    }

    /// The result of each call, as the cells of a row.
    pub fn results(&mut self, calls: &[Call]) -> Result<Box<[u8]>, Overflow> {
        let mut row = Vec::new();
        for (accumulator, call) in self.accumulators.iter_mut().zip(calls) {
            accumulator.write_result(call, &mut row)?;
        }
        Ok(row.into())
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        for accumulator in &self.accumulators {
            accumulator.save(out);
        }
        put_integer(self.rows, out);
    }

    /// Format 1 has the number of rows as the `weight` of the record.
    pub fn restore(&mut self, calls: &[Call], weight: i64, record: &mut SavedRecord<'_>) -> Result<(), DamagedState> {
        for (accumulator, call) in self.accumulators.iter_mut().zip(calls) {
            accumulator.restore(call, record)?;
        }
        self.rows = if record.rest().is_empty() { weight } else { record.integer()? };
        Ok(())
    }
}

impl Group {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.total.bytes() + self.emitted.as_ref().map_or(0, |row| row.len())
    }
}
