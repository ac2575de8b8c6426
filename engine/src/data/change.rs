//! What operators pass to each other.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{FilterBuilder, concat, take};

/// Rows that are inserted or retracted.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub columns: Vec<ArrayRef>,
    pub len: usize,
    /// How often each row is inserted, or retracted if negative. Without them, each is inserted once.
    pub weights: Option<ScalarBuffer<i64>>,
}

impl Change {
    pub fn inserts(columns: Vec<ArrayRef>, len: usize) -> Self {
        Self { columns, len, weights: None }
    }

    pub fn weighted(columns: Vec<ArrayRef>, weights: Vec<i64>) -> Self {
        let len = weights.len();
        Self { columns, len, weights: weights.iter().any(|weight| *weight != 1).then(|| weights.into()) }
    }

    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        self.weights.as_ref().map_or(1, |weights| weights[row])
    }

    /// The same rows, with other columns.
    pub fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        Self { columns, len: self.len, weights: self.weights.clone() }
    }

    /// The rows where `keep` is true. A column that is not `needed` is left whole, and must not be read.
    pub fn filter_needed(&self, keep: &BooleanArray, needed: impl Fn(usize) -> bool) -> Self {
        let predicate = FilterBuilder::new(keep).optimize().build();
        if predicate.count() == self.len {
            return self.clone();
        }
        let filter = |(index, column): (usize, &ArrayRef)| match needed(index) {
            true => predicate.filter(column).expect("a predicate has one value for each row"),
            false => Arc::clone(column),
        };
        let kept = |weights: &ScalarBuffer<i64>| {
            weights.iter().zip(keep).filter(|(_, keep)| *keep == Some(true)).map(|(weight, _)| *weight).collect()
        };
        let columns = self.columns.iter().enumerate().map(filter).collect();
        Self { columns, len: predicate.count(), weights: self.weights.as_ref().map(kept) }
    }

    pub fn filter(&self, keep: &BooleanArray) -> Self {
        self.filter_needed(keep, |_| true)
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self, arrow::error::ArrowError> {
        let columns = self.columns.iter().map(|column| take(column, rows, None)).collect::<Result<_, _>>()?;
        let taken = |weights: &ScalarBuffer<i64>| rows.values().iter().map(|row| weights[*row as usize]).collect();
        Ok(Self { columns, len: rows.len(), weights: self.weights.as_ref().map(taken) })
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        let columns = self.columns.iter().map(|column| column.slice(start, len)).collect();
        Self { columns, len, weights: self.weights.as_ref().map(|weights| weights.slice(start, len)) }
    }

    /// The same rows as plain inserts: each as often as its weight, which must not be negative.
    pub fn repeated(&self) -> Result<Self, arrow::error::ArrowError> {
        let Some(weights) = &self.weights else { return Ok(self.clone()) };
        let rows = (0..).zip(weights.iter()).flat_map(|(row, weight)| std::iter::repeat_n(row, *weight as usize));
        Self::inserts(self.columns.clone(), self.len).take(&UInt32Array::from_iter_values(rows))
    }

    /// All rows in one change, unless their columns cannot be joined.
    pub fn concat(changes: &[&Self]) -> Option<Self> {
        let column = |index: usize| {
            concat(&changes.iter().map(|change| change.columns[index].as_ref()).collect::<Vec<&dyn Array>>()).ok()
        };
        let columns = (0..changes.first()?.columns.len()).map(column).collect::<Option<_>>()?;
        let weights = changes.iter().flat_map(|change| (0..change.len).map(|row| change.weight(row)));
        Some(Self::weighted(columns, weights.collect()))
    }
}
