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

const HEAD_BYTES: usize = 15;

/// For each length, the bits of that many bytes.
static HEAD_MASKS: [u128; HEAD_BYTES + 1] = {
    let (mut masks, mut len) = ([0; HEAD_BYTES + 1], 1);
    while len <= HEAD_BYTES {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// The length and the first bytes, which tell short texts apart without a branch.
#[inline(always)]
fn head(bytes: &[u8], start: usize, len: usize) -> u128 {
    let word = bytes.get(start..).and_then(<[u8]>::first_chunk).map_or_else(
        || bytes[start..].iter().rev().fold(0, |word, byte| word << 8 | u128::from(*byte)),
        |word| u128::from_le_bytes(*word),
    );
    (word & HEAD_MASKS[len.min(HEAD_BYTES)]) | (len.min(255) as u128) << (8 * HEAD_BYTES)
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
                |(text, other): (&String, &u128)| head == *other && text.as_bytes() == &bytes[start..start + len];
            if len <= HEAD_BYTES { same_head } else { same_head && texts.iter().zip(&heads).any(same_rest) }
        });
        Ok(Arc::new(BooleanArray::new(found, column.nulls().cloned())))
    });
    function.call(constants, value)
}
