//! `unnest`: a row for each item of an array, or a column for each field of an object.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{nullif, take};
use arrow::error::ArrowError;

use super::{Output, Transform};
use crate::data::change::Change;

/// What one input column becomes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spread {
    Repeated,
    /// Several arrays run side by side, and the shorter ones end in NULLs.
    Items,
    Fields,
}

pub(crate) struct Unnest {
    pub columns: Vec<Spread>,
    /// Whether a row stays, with NULL, if its array is NULL, and if it is empty.
    pub keeps_null: bool,
    pub keeps_empty: bool,
}

impl Unnest {
    fn unnest(&self, change: &Change) -> Result<Change, ArrowError> {
        let columns = || change.columns.iter().zip(&self.columns);
        let lists: Vec<_> =
            columns().filter(|(_, spread)| **spread == Spread::Items).map(|(list, _)| list.as_list::<i32>()).collect();
        let count = |row: usize| {
            let length = |list: &&arrow::array::ListArray| match list.is_valid(row) {
                true => list.value_length(row).max(self.keeps_empty.into()),
                false => self.keeps_null.into(),
            };
            lists.iter().map(length).max().unwrap_or(1)
        };
        let places: Vec<_> = (0..change.len).flat_map(|row| (0..count(row)).map(move |item| (row, item))).collect();
        let rows = UInt32Array::from_iter_values(places.iter().map(|(row, _)| *row as u32));
        let mut spread: Vec<ArrayRef> = Vec::new();
        for (column, kind) in columns() {
            match kind {
                Spread::Repeated => spread.push(take(column, &rows, None)?),
                Spread::Items => {
                    let list = column.as_list::<i32>();
                    let item = |&(row, item): &(usize, i32)| {
                        (list.is_valid(row) && item < list.value_length(row))
                            .then(|| (list.offsets()[row] + item) as u32)
                    };
                    spread.push(take(list.values(), &places.iter().map(item).collect::<UInt32Array>(), None)?);
                }
                Spread::Fields => {
                    let missing = arrow::compute::is_null(column)?;
                    for field in column.as_struct().columns() {
                        spread.push(take(&nullif(field, &missing)?, &rows, None)?);
                    }
                }
            }
        }
        Ok(change.with_columns(Vec::new()).take(&rows)?.with_columns(spread))
    }
}

impl Transform for Unnest {
    fn apply(&self, changes: &[Change], out: &mut Output) {
        for change in changes {
            match self.unnest(change) {
                Ok(spread) => out.push(spread),
                Err(error) => out.error(change.len as u64, error.to_string()),
            }
        }
    }

    fn describe(&self) -> String {
        "Unnest".into()
    }
}
