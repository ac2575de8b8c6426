//! Tests of text: `matches`, `has_format`, and a short IN list.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::common::{DataFusionError, plan_datafusion_err};
use datafusion::logical_expr::Expr;

use super::{Function, constant_text};
use crate::Limits;
use crate::text::{Format, Pattern};

pub(super) fn functions(limits: &Limits) -> [Function; 2] {
    let limits = limits.clone();
    let matches = Function::planned("matches", &[Utf8, Utf8], Boolean, move |arguments| {
        let source = constant_text("matches", &arguments, 1)?;
        let pattern = Pattern::new(source, &limits).map_err(DataFusionError::Plan)?;
        let bound = Function::new("matches_pattern", &[Utf8], Boolean, move |arguments, _| {
            Ok(Arc::new(pattern.matches(arguments[0].as_string()).map_err(DataFusionError::Execution)?))
        });
        Ok(bound.call(source, arguments[0].clone()))
    });
    let has_format = Function::planned("has_format", &[Utf8, Utf8], Boolean, |arguments| {
        let name = constant_text("has_format", &arguments, 1)?;
        let format = Format::named(name).ok_or_else(|| plan_datafusion_err!("there is no format `{name}`"))?;
        let bound = Function::new("matches_format", &[Utf8], Boolean, move |arguments, _| {
            Ok(Arc::new(format.matches(arguments[0].as_string())))
        });
        Ok(bound.call(name, arguments[0].clone()))
    });
    [matches, has_format]
}

/// The length and the first seven bytes, which tell short texts apart without a branch.
fn head(bytes: &[u8], start: usize, len: usize) -> u64 {
    let word = bytes.get(start..).and_then(<[u8]>::first_chunk).map_or_else(
        || bytes[start..].iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        |word| u64::from_le_bytes(*word),
    );
    (word & ((1 << (8 * len.min(7))) - 1)) | (len.min(255) as u64) << 56
}

/// `value IN (texts)`.
pub(crate) fn among(value: Expr, texts: Vec<String>) -> Expr {
    let constants = format!("{texts:?}");
    let heads: Vec<_> = texts.iter().map(|text| head(text.as_bytes(), 0, text.len())).collect();
    let function = Function::new("among", &[Utf8], Boolean, move |arguments, rows| {
        let column = arguments[0].as_string::<i32>();
        let (offsets, bytes) = (column.value_offsets(), column.value_data());
        let found = BooleanBuffer::collect_bool(rows, |row| {
            let (start, len) = (offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize);
            let head = head(bytes, start, len);
            let same_head = heads.iter().fold(false, |found, other| found | (head == *other));
            let same_rest =
                |(text, other): (&String, &u64)| head == *other && text.as_bytes() == &bytes[start..start + len];
            same_head && (len <= 7 || texts.iter().zip(&heads).any(same_rest))
        });
        Ok(Arc::new(BooleanArray::new(found, column.nulls().cloned())))
    });
    function.call(constants, value)
}
