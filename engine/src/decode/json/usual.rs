//! The forms in which values nearly always come, read with as little work as can be.

use super::block;
use super::guesses::{self, Guesses, Next};
use crate::decode::columns::{Builder, Spans, Values};
use crate::decode::number::Short;
use crate::decode::time;

/// Holds the bytes up to a value, and a short value. With a fixed length the compiler can drop the checks of bounds.
pub(super) const WINDOW: usize = 32 + VALUE_BYTES;
const VALUE_BYTES: usize = 56;

/// Where [`fields`] stopped: after a value or an opening brace.
pub(super) struct Stop {
    pub at: usize,
    pub place: usize,
    /// How many required columns were given their values.
    pub required: usize,
    /// What follows and where its value starts, if that was guessed.
    pub next: Option<(Next, usize)>,
}

/// Adds the fields that follow, for as long as each comes as guessed and has a short value of the usual form. This is
/// where most of the time goes, and by itself it keeps all that it needs in registers.
#[inline(never)]
pub(super) fn fields(
    bytes: &[u8],
    (mut at, mut place): (usize, usize),
    row: usize,
    guesses: &mut Guesses,
    builders: &mut [Builder],
) -> Stop {
    let mut required = 0;
    let next = loop {
        let Some(window) = block::at::<WINDOW>(bytes, at) else { break None };
        let Some((next, between)) = window.first_chunk().and_then(|ahead| guesses.find_in(place, ahead)) else {
            break None;
        };
        if let (Next::Field(field), Some(text)) = (next, block::at(window, between))
            && let Some(builder) = builders.get_mut(field as usize).filter(|it| it.len == row && it.plain)
            && let Some(length) = short_value(text, &mut builder.values)
        {
            builder.len = row + 1;
            required += usize::from(builder.required);
            (at, place) = (at + between + length, guesses::after(field as usize));
        } else {
            break Some((next, at + between));
        }
    };
    Stop { at, place, required, next }
}

#[inline(always)]
fn short_value(text: &[u8; VALUE_BYTES], values: &mut Values) -> Option<usize> {
    let Values::String(texts) = values else { return other_value(text, 0, values) };
    let [b'"', rest @ ..] = text else { return None };
    let (inner, blocks) = (rest.first_chunk::<48>()?, rest.as_chunks().0);
    let mut length = block::plain_prefix(&blocks[0]);
    if length == 16 {
        length += block::plain_prefix(&blocks[1]);
        if length == 32 {
            length += block::plain_prefix(&blocks[2]);
        }
    }
    if *rest.get(length)? != b'"' {
        return None;
    }
    let end = texts.bytes.len() + length;
    texts.bytes.extend_from_slice(inner);
    texts.bytes.truncate(end);
    texts.ends.push(end as i32);
    Some(length + 2)
}

/// Adds the value at `at` if it is of the column's type and written in the usual way. Else it changes nothing.
#[inline(always)]
pub(super) fn value(bytes: &[u8], at: usize, values: &mut Values) -> Option<usize> {
    let Values::String(texts) = values else { return other_value(bytes, at, values) };
    string(bytes, at, texts)
}

#[inline(always)]
fn other_value(bytes: &[u8], at: usize, values: &mut Values) -> Option<usize> {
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
