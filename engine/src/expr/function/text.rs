//! Tests of text: `matches`, `has_format`, and a short IN list.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::common::{DataFusionError, plan_datafusion_err};
use datafusion::logical_expr::Expr;
use stipule_decode::Limits;
use stipule_decode::text::{Format, Pattern};

use super::{Function, constant_text};

pub(super) fn functions(limits: &Limits) -> [Function; 2] {
    let limits = limits.clone();
    let matches = Function::planned("matches", &[Utf8, Utf8], Boolean, move |arguments| {
        let source = constant_text("matches", &arguments, 1)?;
        let pattern = Pattern::new(source, &limits).map_err(|error| DataFusionError::Plan(error.to_string()))?;
        let bound = Function::new("matches_pattern", &[Utf8], Boolean, move |arguments, _| {
            let found = pattern.matches(arguments[0].as_string());
            Ok(Arc::new(found.map_err(|error| DataFusionError::Execution(error.to_string()))?))
        });
        Ok(bound.call(source, &arguments[..1]))
    });
    let has_format = Function::planned("has_format", &[Utf8, Utf8], Boolean, |arguments| {
        let name = constant_text("has_format", &arguments, 1)?;
        let format = Format::named(name).ok_or_else(|| plan_datafusion_err!("there is no format `{name}`"))?;
        let bound = Function::new("matches_format", &[Utf8], Boolean, move |arguments, _| {
            Ok(Arc::new(format.matches(arguments[0].as_string())))
        });
        Ok(bound.call(name, &arguments[..1]))
    });
    [matches, has_format]
}

const HEAD_BYTES: usize = 15;

/// For each length, the bits of that many bytes.
static HEAD_MASKS: [u128; HEAD_BYTES + 1] = {
    let mut masks = [0; HEAD_BYTES + 1];
    let mut len = 1;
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

/// A few texts, each in a slot of its own that its head leads to.
struct Slots {
    multiplier: u64,
    heads: Box<[u128; SLOTS]>,
    texts: Vec<String>,
}

const SLOTS: usize = 64;

impl Slots {
    #[inline(always)]
    fn of(head: u128, multiplier: u64) -> usize {
        let folded = (head as u64).wrapping_add(((head >> 64) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        (folded.wrapping_mul(multiplier) >> (u64::BITS - SLOTS.ilog2())) as usize
    }

    /// Tries multipliers until no two heads share a slot. For 16 texts, one in seven will do.
    fn new(texts: Vec<String>) -> Option<Self> {
        let own: Vec<_> = texts.iter().map(|text| head(text.as_bytes(), 0, text.len())).collect();
        let multipliers = std::iter::successors(Some(1_u64), |last| Some(last.wrapping_mul(0xD134_2543_DE82_EF95)));
        let (multiplier, heads) = multipliers.take(500).find_map(|multiplier| {
            // No text has no bytes and this head.
            let mut heads = Box::new([1; SLOTS]);
            let is_alone =
                |head: &u128| [1, *head].contains(&std::mem::replace(&mut heads[Self::of(*head, multiplier)], *head));
            own.iter().all(is_alone).then_some((multiplier, heads))
        })?;
        Some(Self { multiplier, heads, texts })
    }

    #[inline(always)]
    fn has(&self, bytes: &[u8], start: usize, len: usize) -> bool {
        let head = head(bytes, start, len);
        let is_there = self.heads[Self::of(head, self.multiplier)] == head;
        if len <= HEAD_BYTES {
            is_there
        } else {
            is_there && self.texts.iter().any(|text| text.as_bytes() == &bytes[start..start + len])
        }
    }
}

/// `value IN (texts)`, for a short list.
pub(crate) fn among(value: &Expr, texts: Vec<String>) -> Option<Expr> {
    let constants = format!("{texts:?}");
    let slots = Slots::new(texts)?;
    let function = Function::new("among", &[Utf8], Boolean, move |arguments, rows| {
        let column = arguments[0].as_string::<i32>();
        let offsets = &column.value_offsets()[..=rows];
        let bytes = column.value_data();
        let found = BooleanBuffer::collect_bool(rows, |row| {
            slots.has(bytes, offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize)
        });
        Ok(Arc::new(BooleanArray::new(found, column.nulls().cloned())))
    });
    Some(function.call(constants, std::slice::from_ref(value)))
}
