//! Protobuf's wire format. Fields may come in any order and more than once, so those of a message are first gathered
//! and put in order, and then read.

use std::borrow::Cow;
use std::ops::Range;

use crate::format::binary::{Cursor, Fault, unzigzag, utf8};
use crate::schema::protobuf::{DELIMITED, FIXED32, FIXED64, GROUP_END, GROUP_START, VARINT};
use crate::schema::protobuf::{Field, FieldKind, Known, Message, Schema, Shape, wire_type};
use crate::value::moment::{Meaning, Moment, Unit};
use crate::value::scalar::WireScalar;
use crate::value::time::{DAY, SECOND};

/// Stands in [`Entry::field`] for a number that the schema does not have.
pub(super) const UNKNOWN: u32 = u32::MAX;

/// A value on the wire: a number, or the start and the length of its bytes in the high and the low half.
#[derive(Clone, Copy, Default)]
pub(super) struct Raw(u64);

impl Raw {
    #[inline(always)]
    pub fn bytes(self, body: &[u8]) -> &[u8] {
        &body[(self.0 >> 32) as usize..][..self.0 as u32 as usize]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// A place among the message's fields.
    pub field: u32,
    /// For an unknown field, its number.
    pub raw: Raw,
}

impl Entry {
    /// The name and the JSON type under which an unknown field is reported.
    pub fn unknown(self) -> (String, &'static str) {
        let observed_type = match self.raw.0 as u8 & 7 {
            VARINT => "integer",
            FIXED32 | FIXED64 => "number",
            GROUP_START => "object",
            _ => "string",
        };
        (format!("#{}", self.raw.0 >> 3), observed_type)
    }
}

/// Reads any value but a group. `cursor` ends `end` bytes into the body.
#[inline(always)]
fn raw(cursor: &mut Cursor, wire: u8, end: usize) -> Result<Raw, Fault> {
    Ok(Raw(match wire {
        VARINT => cursor.varint()?,
        DELIMITED => {
            let length = cursor.varint()?;
            let start = (end - cursor.0.len()) as u64;
            cursor.take(length)?;
            start << 32 | length
        }
        FIXED64 => u64::from_le_bytes(*cursor.array()?),
        FIXED32 => u32::from_le_bytes(*cursor.array()?).into(),
        _ => return Err(Fault::InvalidWireType),
    }))
}

/// A group of proto2, whose content is read like that of a message.
#[cold]
fn group(cursor: &mut Cursor, tag: u64, end: usize) -> Result<Raw, Fault> {
    let start = end - cursor.0.len();
    let mut depth = 1;
    loop {
        let before = end - cursor.0.len();
        let inner = cursor.varint()?;
        match inner as u8 & 7 {
            GROUP_START => depth += 1,
            GROUP_END if depth > 1 => depth -= 1,
            GROUP_END if inner == tag + 1 => return Ok(Raw((start as u64) << 32 | (before - start) as u64)),
            wire => _ = raw(cursor, wire, end)?,
        }
    }
}

/// Appends the value after the next tag, or its values if they are packed, and says of which field they are.
#[inline]
pub(super) fn gather_one(
    message: &Message,
    body: &[u8],
    cursor: &mut Cursor,
    entries: &mut Vec<Entry>,
) -> Result<u32, Fault> {
    let tag = cursor.varint()?;
    let number = tag >> 3;
    let wire = tag as u8 & 7;
    if !(1..1 << 29).contains(&number) {
        return Err(Fault::InvalidFieldNumber);
    }
    let value = if wire == GROUP_START { group(cursor, tag, body.len())? } else { raw(cursor, wire, body.len())? };
    let place = message.field(number as u32);
    let field = place.map_or(UNKNOWN, |place| place as u32);
    match place.map(|place| &message.fields[place]) {
        None => entries.push(Entry { field, raw: Raw(tag) }),
        Some(declared) if wire == wire_type(declared.kind) => entries.push(Entry { field, raw: value }),
        Some(Field { kind: FieldKind::Message(_), .. }) if wire == GROUP_START => {
            entries.push(Entry { field, raw: value })
        }
        Some(Field { kind, shape: Shape::List, .. }) if wire == DELIMITED => {
            let mut packed = Cursor(value.bytes(body));
            while !packed.0.is_empty() {
                entries.push(Entry { field, raw: raw(&mut packed, wire_type(*kind), body.len())? });
            }
        }
        Some(_) => return Err(Fault::WrongWireType),
    }
    Ok(field)
}

/// Appends the values of a message by field, those of one field in their order, and the unknown ones last.
#[inline]
pub(super) fn gather(message: &Message, body: &[u8], entries: &mut Vec<Entry>) -> Result<Range<usize>, Fault> {
    let first = entries.len();
    let mut cursor = Cursor(body);
    let mut last = 0;
    let mut ordered = true;
    while !cursor.0.is_empty() {
        let field = gather_one(message, body, &mut cursor, entries)?;
        ordered &= last <= field;
        last = field;
    }
    if message.has_oneof {
        keep_last_of_oneofs(message, entries, first);
    }
    if !ordered {
        entries[first..].sort_by_key(|entry| entry.field);
    }
    Ok(first..entries.len())
}

/// Setting a field of a `oneof` clears whichever was set before.
fn keep_last_of_oneofs(message: &Message, entries: &mut Vec<Entry>, first: usize) {
    let oneof = |entry: &Entry| message.fields.get(entry.field as usize)?.oneof;
    let set = || entries[first..].iter().filter_map(oneof);
    if set().try_fold(0_u64, |seen, oneof| (oneof < 64 && seen >> oneof & 1 == 0).then(|| seen | 1 << oneof)).is_some()
    {
        return;
    }
    let mut winners = foldhash::HashMap::default();
    let mut kept = entries.split_off(first);
    kept.reverse();
    kept.retain(|entry| {
        oneof(entry).is_none_or(|oneof| {
            let winner = winners.entry(oneof).or_insert(entry.field);
            if *winner != entry.field {
                *winner = UNKNOWN;
            }
            *winner == entry.field
        })
    });
    entries.extend(kept.into_iter().rev());
}

/// Takes the values of a field from the front of `rest`.
#[inline(always)]
pub(super) fn values_of(field: usize, entries: &[Entry], rest: &mut Range<usize>) -> Range<usize> {
    let start = rest.start;
    while rest.start < rest.end && entries[rest.start].field as usize == field {
        rest.start += 1;
    }
    start..rest.start
}

/// Of a field that is sent twice the last counts, and one that is not sent is zero.
#[inline(always)]
pub(super) fn last(values: &[Entry]) -> Raw {
    values.last().map_or(Raw::default(), |entry| entry.raw)
}

/// A message that is sent in parts is those parts joined.
#[inline]
pub(super) fn joined<'b>(values: &[Entry], body: &'b [u8]) -> Cow<'b, [u8]> {
    match values {
        [only] => only.raw.bytes(body).into(),
        _ => values.iter().flat_map(|entry| entry.raw.bytes(body)).copied().collect(),
    }
}

/// A value that is no message. An enum is its name, or its number if it has none.
#[inline(always)]
pub(super) fn scalar<'b>(
    schema: &'b Schema,
    kind: FieldKind,
    raw: Raw,
    body: &'b [u8],
) -> Result<WireScalar<'b>, Fault> {
    Ok(match kind {
        FieldKind::String => WireScalar::Text(utf8(raw.bytes(body))?),
        FieldKind::UncheckedString => {
            utf8(raw.bytes(body)).map_or(WireScalar::Bytes(raw.bytes(body)), WireScalar::Text)
        }
        FieldKind::Bytes | FieldKind::Message(_) => WireScalar::Bytes(raw.bytes(body)),
        FieldKind::Double => WireScalar::Double(f64::from_bits(raw.0)),
        FieldKind::Float => WireScalar::Float(f32::from_bits(raw.0 as u32)),
        FieldKind::Int32 | FieldKind::Sfixed32 => WireScalar::Integer((raw.0 as i32).into()),
        FieldKind::Int64 | FieldKind::Sfixed64 => WireScalar::Integer(raw.0.cast_signed()),
        FieldKind::Uint32 | FieldKind::Fixed32 => WireScalar::Integer((raw.0 as u32).into()),
        FieldKind::Uint64 | FieldKind::Fixed64 => {
            raw.0.try_into().map_or(WireScalar::Unsigned(raw.0), WireScalar::Integer)
        }
        FieldKind::Sint32 => WireScalar::Integer(unzigzag((raw.0 as u32).into())),
        FieldKind::Sint64 => WireScalar::Integer(unzigzag(raw.0)),
        FieldKind::Bool => WireScalar::Boolean(raw.0 != 0),
        FieldKind::Enum(place) => {
            let values = &schema.enums[place];
            let number = raw.0 as i32;
            let place = values.binary_search_by_key(&number, |(number, _)| *number);
            place.map_or(WireScalar::Integer(number.into()), |place| WireScalar::Text(values[place].1.as_bytes()))
        }
    })
}

/// The last value of each of the first four fields of a message.
#[inline]
pub(super) fn first_fields(message: &Message, body: &[u8], entries: &mut Vec<Entry>) -> Result<[Raw; 4], Fault> {
    let mut cursor = Cursor(body);
    let mut values = [Raw::default(); 4];
    for (field, value) in message.fields.iter().zip(&mut values) {
        if let [tag, rest @ ..] = cursor.0
            && u64::from(*tag) == field.tag
            && *tag < 0x80
        {
            cursor.0 = rest;
            *value = raw(&mut cursor, tag & 7, body.len())?;
        }
    }
    // They nearly always come in order, and once.
    let gathered = if cursor.0.is_empty() { 0..0 } else { gather(message, body, entries)? };
    for entry in &entries[gathered.clone()] {
        if let Some(value) = values.get_mut(entry.field as usize) {
            *value = entry.raw;
        }
    }
    entries.truncate(entries.len() - gathered.len());
    Ok(values)
}

#[inline]
fn micros(nanos: u32) -> Option<i64> {
    (nanos < 1_000_000_000).then_some((nanos / 1_000).into())
}

/// A `Timestamp` from its two fields.
#[inline]
pub(super) fn instant(seconds: u64, nanos: u32) -> Option<Moment> {
    let count = seconds.cast_signed().saturating_mul(SECOND).saturating_add(micros(nanos)?);
    Some(Moment { count, unit: Unit::Micros, meaning: Meaning::Instant })
}

/// The single value that a well-known message stands for, if it stands for one and is valid.
#[inline]
pub(super) fn known<'b>(
    message: &Message,
    body: &'b [u8],
    entries: &mut Vec<Entry>,
) -> Result<Option<WireScalar<'b>>, Fault> {
    let Some(known @ (Known::Timestamp | Known::Date | Known::TimeOfDay | Known::Decimal)) = message.known else {
        return Ok(None);
    };
    let values = first_fields(message, body, entries)?;
    let [a, b, c, d] = values.map(|raw| raw.0 as u32);
    let (count, meaning) = match known {
        Known::Timestamp => return Ok(instant(values[0].0, b).map(WireScalar::Moment)),
        Known::Date => {
            let date = chrono::NaiveDate::from_ymd_opt(a.cast_signed(), b, c).filter(|_| a > 0);
            (date.map(|date| i64::from(date.to_epoch_days()) * DAY), Meaning::Date)
        }
        Known::TimeOfDay => {
            let part = micros(d).filter(|_| a < 24 && b < 60 && c < 60);
            (part.map(|part| i64::from((a * 60 + b) * 60 + c) * SECOND + part), Meaning::Time)
        }
        _ => return Ok(Some(WireScalar::Decimal(values[0].bytes(body), c.cast_signed()))),
    };
    Ok(count.map(|count| WireScalar::Moment(Moment { count, unit: Unit::Micros, meaning })))
}

/// A `Duration` as Protobuf's JSON has it, such as `1.5s`.
pub(super) fn duration([seconds, nanos, ..]: [Raw; 4]) -> String {
    let seconds = seconds.0.cast_signed();
    let nanos = nanos.0 as i32;
    let sign = if seconds < 0 || nanos < 0 { "-" } else { "" };
    let digits = format!("{sign}{}.{:09}", seconds.unsigned_abs(), nanos.unsigned_abs());
    format!("{}s", digits.trim_end_matches('0').trim_end_matches('.'))
}
