//! Tests on whole columns of text: patterns and named formats.

mod abandon;
mod backtrack;
mod error;
mod format;
mod pattern;
mod syntax;
#[cfg(test)]
mod tests;

use arrow::array::{Array, BooleanArray, StringArray};
use arrow::buffer::BooleanBuffer;

pub use abandon::unless_abandoned;
pub use error::PatternError;
pub use format::Format;
pub use pattern::Pattern;

/// Tests each value. NULL stays NULL.
#[inline(always)]
fn test_each(values: &StringArray, mut test: impl FnMut(&str) -> bool) -> BooleanArray {
    let passed = match values.nulls() {
        None => BooleanBuffer::collect_bool(values.len(), |row| test(values.value(row))),
        Some(nulls) => BooleanBuffer::collect_bool(values.len(), |row| nulls.is_valid(row) && test(values.value(row))),
    };
    BooleanArray::new(passed, values.nulls().cloned())
}
