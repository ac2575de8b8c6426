//! MongoDB's extended JSON, in which an object such as `{"$numberLong": "7"}` stands for a single value.

use crate::format::binary::{Fault, JsonWriter, MAX_LEVELS};
use crate::scan;
use crate::value::moment::{Meaning, Moment, Unit};
use crate::value::scalar::{WireScalar, from_base64};

/// Gives plain JSON, or the text as it is if that is not JSON or nests deeper than `levels`.
pub(crate) fn to_plain(text: &[u8], levels: usize) -> Vec<u8> {
    let text = with_words_quoted(text);
    let mut out = JsonWriter::new(Some(usize::MAX));
    match scan::document(&text, levels).map(|value| write(value, MAX_LEVELS, &mut out)) {
        Ok(Ok(())) => out.text,
        _ => text,
    }
}

/// The strict form writes the doubles that JSON lacks as bare words.
fn with_words_quoted(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    while let Some(first) = text.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| text.starts_with(word));
        let length = match (first, word) {
            (b'"', _) => scan::string(text, 0).map_or(text.len(), |(end, _)| end),
            (_, word) => word.map_or(1, <[u8]>::len),
        };
        let (taken, rest) = text.split_at(length);
        if word.is_some() {
            scan::quote(taken, &mut out)
        } else {
            out.extend_from_slice(taken)
        }
        text = rest;
    }
    out
}

fn write(value: &[u8], levels: usize, out: &mut JsonWriter) -> Result<(), Fault> {
    if !matches!(value[0], b'{' | b'[') {
        return out.json(value);
    }
    let levels = levels.checked_sub(1).ok_or(Fault::TooDeep)?;
    let may_be_single = value[0] == b'{' && value[scan::space(value, 1)..].starts_with(b"\"$");
    match may_be_single.then(|| single(value)).flatten() {
        Some(single) => out.json(&single),
        None => out.rewrite(value, |_, part, out| write(part, levels, out)),
    }
}

/// The value that an object stands for, in its strict, relaxed or canonical form.
fn single(object: &[u8]) -> Option<Vec<u8>> {
    let (key, place) = scan::parts(object, 0).next()?;
    let value = &object[place];
    match (&*scan::text(key), value[0]) {
        (b"$oid" | b"$uuid" | b"$symbol" | b"$date", b'"') => Some(value.to_vec()),
        (b"$numberInt" | b"$numberLong" | b"$numberDouble" | b"$numberDecimal", b'"') => {
            Some(scan::quoted_number(value).unwrap_or(value).to_vec())
        }
        (b"$date", _) => {
            let count = scan::members(value, ["$numberLong"])[0].and_then(scan::quoted_number).unwrap_or(value);
            let count = WireScalar::Number(count).integer()?;
            let moment = Moment { count, unit: Unit::Millis, meaning: Meaning::Instant };
            let beyond_range = WireScalar::Text(if count > 0 { b"infinity" } else { b"-infinity" });
            Some(moment.micros().map_or(beyond_range, |_| WireScalar::Moment(moment)).to_json())
        }
        (b"$binary", b'"') => binary(value, scan::members(object, ["$type"])[0]?),
        (b"$binary", b'{') => {
            let [text, subtype] = scan::members(value, ["base64", "subType"]);
            binary(text.filter(|text| text[0] == b'"')?, subtype?)
        }
        _ => None,
    }
}

fn binary(base64: &[u8], subtype: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    from_base64(&scan::text(base64), &mut bytes).ok()?;
    Some(match (subtype, bytes[..].try_into()) {
        (b"\"04\"" | b"\"4\"", Ok(uuid)) => WireScalar::Uuid(uuid).to_json(),
        _ => base64.to_vec(),
    })
}
