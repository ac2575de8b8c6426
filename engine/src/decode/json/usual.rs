//! The forms in which values nearly always come, read with as little work as can be.

use super::block;
use crate::decode::columns::{Spans, Values};
use crate::decode::number::Short;
use crate::decode::time;

/// Adds the value at `at` if it is of the column's type and written in the usual way. Else it changes nothing.
#[inline(always)]
pub(super) fn value(bytes: &[u8], at: usize, values: &mut Values) -> Option<usize> {
    // A test for the commonest type is predicted better than a jump through a table.
    if let Values::String(texts) = values {
        return string(bytes, at, texts);
    }
    match values {
        Values::Boolean(values) => {
            let word: &[u8; 5] = block::at(bytes, at)?;
            let value = word.starts_with(b"true");
            if !(value | (word == b"false")) {
                return None;
            }
            values.push(value);
            Some(at + 5 - usize::from(value))
        }
        Values::Timestamp(values) => timestamp(bytes, at, values),
        Values::Int(values) => {
            let (number, end) = Short::read(bytes, at)?;
            values.push(number.whole()?.try_into().ok()?);
            Some(end)
        }
        Values::Bigint(values) => {
            let (number, end) = Short::read(bytes, at)?;
            values.push(number.whole()?);
            Some(end)
        }
        Values::Decimal { values, scale, bound } => {
            let (number, end) = Short::read(bytes, at)?;
            values.push(number.scaled(*scale).filter(|value| value.unsigned_abs() < *bound)?);
            Some(end)
        }
        Values::Double(values) => {
            let (number, end) = Short::read(bytes, at)?;
            values.push(number.to_double().or_else(|| long_double(&bytes[at..end]))?);
            Some(end)
        }
        _ => None,
    }
}

#[inline(never)]
fn long_double(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[inline(never)]
fn timestamp(bytes: &[u8], quote: usize, values: &mut Vec<i64>) -> Option<usize> {
    // A fixed length lets the compiler drop every check of bounds.
    let [b'"', text @ ..] = block::at::<40>(bytes, quote)? else { return None };
    let (written, length) = time::leading_timestamp(text)?;
    if *text.get(length)? != b'"' {
        return None;
    }
    values.push(written.local - written.offset?);
    Some(quote + length + 2)
}

/// Copies a string of ASCII with no escapes, a block at a time.
#[inline(always)]
fn string(bytes: &[u8], quote: usize, texts: &mut Spans) -> Option<usize> {
    if *bytes.get(quote)? != b'"' {
        return None;
    }
    let (kept, mut at) = (texts.bytes.len(), quote + 1);
    while let Some(&block) = block::at(bytes, at) {
        let length = block::plain_prefix(&block);
        texts.bytes.extend_from_slice(&block);
        if length < 16 {
            if bytes[at + length] != b'"' {
                break;
            }
            texts.bytes.truncate(kept + at + length - quote - 1);
            texts.close();
            return Some(at + length + 1);
        }
        at += 16;
    }
    texts.bytes.truncate(kept);
    other_string(bytes, quote, texts)
}

#[inline(never)]
fn other_string(bytes: &[u8], quote: usize, texts: &mut Spans) -> Option<usize> {
    let (end, escaped) = super::scan::string(bytes, quote).ok()?;
    let inner = &bytes[quote + 1..end - 1];
    if escaped {
        super::scan::unescape(inner, &mut texts.bytes)
    } else {
        texts.bytes.extend_from_slice(inner)
    }
    texts.close();
    Some(end)
}
