//! The messages in which a field is NULL, as the failures of its null rate.
//!
//! Most NULLs are healthy, so they are sampled only while their objective is breached. Those samples start from the
//! recent rows, each of which knows its NULLs.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use stipule_decode::Micros;
use stipule_rules::{Contract, Measure, Objective};

use super::row::{self, SampledRow};
use crate::time::SECOND;

const EARLIER_ROWS: usize = 96;
const LONGEST_STEP: Micros = 300 * SECOND;

pub struct NullRateField {
    pub slo: String,
    names: Vec<String>,
    /// Its incidents do not wait for a breach, or it is judged only at the end of the input.
    pub is_always_sampled: bool,
}

impl NullRateField {
    pub fn of(objective: &Objective, contract: &Contract) -> Option<Self> {
        let is_judged = objective.measure == Measure::NullShare && objective.skipped.is_none();
        let along = contract.fields_along(objective.fields.first().filter(|_| is_judged)?)?;
        Some(Self {
            slo: objective.slo.clone(),
            names: along.iter().map(|field| field.name.clone()).collect(),
            is_always_sampled: objective.window.is_none() || objective.budget.is_some(),
        })
    }

    /// None if it is NULL in no row. It is NULL wherever its parent is.
    pub fn nulls(&self, batch: &RecordBatch) -> Option<NullBuffer> {
        let along = (1..=self.names.len()).filter_map(|depth| row::column(batch, &self.names[..depth]));
        let nulls =
            along.fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref()));
        nulls.filter(|nulls| nulls.null_count() > 0)
    }
}

/// Keeps a few rows of the last hours, which show what NULLs usually go along with.
pub fn remember(earlier: &mut VecDeque<Arc<SampledRow>>, row: &Arc<SampledRow>) {
    if let Some((first, last)) = earlier.front().zip(earlier.back()) {
        let step = (last.arrived_at - first.arrived_at) / (EARLIER_ROWS as Micros / 2);
        if row.arrived_at - last.arrived_at < step.min(LONGEST_STEP) {
            return;
        }
    }
    if earlier.len() == EARLIER_ROWS {
        earlier.pop_front();
    }
    earlier.push_back(row.clone());
}
