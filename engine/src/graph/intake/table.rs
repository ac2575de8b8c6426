//! The input of the operator that turns an enveloped stream into a table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::take;
use stipule_decode::TableChanges;

use crate::data::change::Change;

/// Some of a batch's changes. `messages` holds its rows from `first_row` on, of which the table has `columns`.
pub(super) fn changes(
    all: &TableChanges,
    part: Range<usize>,
    messages: &Change,
    first_row: usize,
    columns: &[usize],
) -> Change {
    let rows: UInt32Array = all.rows[part.clone()].iter().map(|row| row.map(|row| row - first_row as u32)).collect();
    let deletes: BooleanArray = rows.iter().map(|row| Some(row.is_none())).collect();
    let pick =
        |column: &usize| take(&messages.columns[*column], &rows, None).expect("each change names a row of its message");
    let keys = all.keys.slice(part.start, part.len());
    let unchanged = all.unchanged.slice(part.start, part.len());
    let marks: [ArrayRef; 3] = [Arc::new(keys), Arc::new(deletes), Arc::new(unchanged)];
    Change::inserts(columns.iter().map(pick).chain(marks).collect(), part.len())
}
