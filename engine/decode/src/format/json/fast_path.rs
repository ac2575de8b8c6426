//! The forms in which values nearly always come, read with as little work as can be.

use super::predictor::{self, Candidates, Guess, Next};
use crate::rows::columns::{Builder, Spans, Values};
use crate::scan::{self, block};
use crate::value::number::Short;
use crate::value::time;

/// Holds the bytes up to a value, and a short value. With a fixed length the compiler can drop the checks of bounds.
pub(super) const WINDOW: usize = 32 + VALUE_BYTES;
const VALUE_BYTES: usize = 56;

/// How far an object has been read.
pub(super) struct Cursor {
    /// After a value or the opening brace.
    pub at: usize,
    pub place: usize,
    /// The required fields that have no value yet.
    pub missing: usize,
}

/// Adds the fields that follow, for as long as each comes as guessed and has a short value of the usual form. Gives
/// the guess at what comes then, if one fits.
///
/// Most of the time goes here. It calls nothing, not even to grow a column, so all that it needs stays in registers.
#[inline(never)]
pub(super) fn fields<'g>(
    bytes: &[u8],
    cursor: &mut Cursor,
    row: usize,
    places: &'g [Candidates],
    builders: &mut [Builder],
) -> Option<&'g Guess> {
    let mut rest = bytes.get(cursor.at..)?;
    let stop = loop {
        let (Some(window), Some(ways)) = (rest.first_chunk::<WINDOW>(), places.get(cursor.place)) else { break None };
        let Some(guess) = ways.iter().find(|guess| guess.fits(&window.as_chunks().0[0])) else { break None };
        if let (Next::Field(field), Some(text)) = (guess.next, block::at(window, guess.length()))
            && let Some(builder) = builders.get_mut(field as usize)
            && builder.len == row
            && builder.plain
            && let Some(length) = short_value(text, &mut builder.values)
            && let Some(after) = rest.get(guess.length() + length..)
        {
            builder.len += 1;
            cursor.missing -= usize::from(builder.required);
            rest = after;
            cursor.place = predictor::after(field as usize);
        } else {
            break Some(guess);
        }
    };
    cursor.at = bytes.len() - rest.len();
    stop
}

/// Adds a value and gives the length of its text, unless the column would have to grow.
#[inline(always)]
fn push_within<T>(values: &mut Vec<T>, value: T, length: usize) -> Option<usize> {
    if values.len() == values.capacity() {
        return None;
    }
    values.push(value);
    Some(length)
}

#[inline(always)]
fn short_value(text: &[u8; VALUE_BYTES], values: &mut Values) -> Option<usize> {
    // A test for the commonest type is predicted better than a jump through a table.
    if let Values::String(texts) = values {
        return short_string(text, texts);
    }
    match values {
        Values::Boolean(values) => {
            let value = text.starts_with(b"true");
            if !(value | text.starts_with(b"false")) {
                return None;
            }
            push_within(values, value, 5 - usize::from(value))
        }
        Values::Timestamp(values) => {
            let [b'"', inner @ ..] = text else { return None };
            let (written, length) = time::leading_timestamp(inner)?;
            if *inner.get(length)? != b'"' {
                return None;
            }
            push_within(values, written.local - written.offset?, length + 2)
        }
        Values::Int(values) => {
            let (number, length) = Short::read(text, 0)?;
            push_within(values, number.whole()?.try_into().ok()?, length)
        }
        Values::Bigint(values) => {
            let (number, length) = Short::read(text, 0)?;
            push_within(values, number.whole()?, length)
        }
        Values::Decimal { values, scale, bound } => {
            let (number, length) = Short::read_pointed(text)?;
            push_within(values, number.scaled(*scale, *bound)?, length)
        }
        Values::Double(values) => {
            let (number, length) = Short::read_pointed(text)?;
            push_within(values, number.to_double()?, length)
        }
        _ => None,
    }
}

#[inline(always)]
fn short_string(text: &[u8; VALUE_BYTES], texts: &mut Spans) -> Option<usize> {
    let [b'"', rest @ ..] = text else { return None };
    let inner = rest.first_chunk::<48>()?;
    let blocks = rest.as_chunks().0;
    let mut length = block::plain_prefix(&blocks[0]);
    if length == 16 {
        length += block::plain_prefix(&blocks[1]);
        if length == 32 {
            length += block::plain_prefix(&blocks[2]);
        }
    }
    let start = texts.bytes.len();
    if *rest.get(length)? != b'"' || inner.len() > texts.bytes.capacity() - start {
        return None;
    }
    push_within(&mut texts.ends, (start + length) as i32, length)?;
    texts.bytes.extend_from_slice(inner);
    texts.bytes.truncate(start + length);
    Some(length + 2)
}

/// Adds the value at `at` if it is of the column's type and written in the usual way. Else it changes nothing.
#[inline(always)]
pub(super) fn value(bytes: &[u8], at: usize, values: &mut Values) -> Option<usize> {
    match values {
        Values::String(texts) => string(bytes, at, texts),
        Values::Struct | Values::List(_) | Values::Map(..) => None,
        _ => other_value(block::at(bytes, at)?, values).map(|length| at + length),
    }
}

#[inline(never)]
fn other_value(text: &[u8; VALUE_BYTES], values: &mut Values) -> Option<usize> {
    short_value(text, values).or_else(|| {
        let (Values::Double(values), (_, length)) = (values, Short::read(text, 0)?) else { return None };
        // Any number comes here when the column is full. Adding zero turns -0.0 into 0.0.
        values.push(str::from_utf8(&text[..length]).ok()?.parse::<f64>().ok()? + 0.0);
        Some(length)
    })
}

/// A string of any length, with or without escapes.
#[inline(never)]
fn string(bytes: &[u8], quote: usize, texts: &mut Spans) -> Option<usize> {
    if *bytes.get(quote)? != b'"' {
        return None;
    }
    let (end, escaped) = scan::string(bytes, quote).ok()?;
    let inner = &bytes[quote + 1..end - 1];
    if escaped {
        scan::unescape(inner, &mut texts.bytes)
    } else {
        texts.bytes.extend_from_slice(inner)
    }
    texts.close();
    Some(end)
}
