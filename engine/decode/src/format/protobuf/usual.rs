//! The fields that need no thought, read with as little work as can be.

use super::schema::{Field, FieldKind, Shape};
use super::wire;
use crate::batch::columns::Values;
use crate::batch::rows::RowWriter;
use crate::format::binary::Cursor;
use crate::value::moment::Counted;
use crate::value::scalar::Scalar;

/// Reads fields that come in order into their columns, up to the first that is not so simple, and says how many.
#[inline(never)]
pub(super) fn fields(
    fields: &[Field],
    columns: &[Option<usize>],
    cursor: &mut Cursor,
    rows: &mut RowWriter,
    row: usize,
) -> usize {
    let builders = &mut rows.builders[..];
    let mut count = 0;
    let mut read = *cursor;
    while let (Some(field), Some(&column)) = (fields.get(count), columns.get(count)) {
        let mut ahead = read;
        let tag = ahead.varint().unwrap_or(0);
        if tag != field.tag {
            if field.shape != Shape::Optional || tag >> 3 == u64::from(field.number) {
                break;
            }
        } else {
            let is_single = matches!(field.shape, Shape::Implicit | Shape::Optional) && field.oneof.is_none();
            let Some(builder) = column.filter(|_| is_single).and_then(|node| builders.get_mut(node)) else { break };
            if !builder.reach(row) || value(field, &mut ahead, &mut builder.values).is_none() {
                break;
            }
            builder.len = row + 1;
            read = ahead;
        }
        count += 1;
    }
    *cursor = read;
    count
}

#[inline(always)]
fn value(field: &Field, cursor: &mut Cursor, values: &mut Values) -> Option<()> {
    if let (FieldKind::String, Values::String(texts)) = (field.kind, &mut *values) {
        let length = cursor.varint().ok()?;
        return cursor.copy_text(length, texts);
    }
    match field.kind {
        FieldKind::Int64 => Scalar::Integer(cursor.varint().ok()?.cast_signed()).store_usual(values),
        FieldKind::Int32 => Scalar::Integer((cursor.varint().ok()? as i32).into()).store_usual(values),
        FieldKind::Bool => Scalar::Boolean(cursor.varint().ok()? != 0).store_usual(values),
        FieldKind::Double => Scalar::Double(f64::from_le_bytes(*cursor.array().ok()?)).store_usual(values),
        FieldKind::Message(_) if field.is_timestamp => Scalar::Moment(timestamp(cursor)?).store_usual(values),
        _ => None,
    }
}

#[inline(always)]
fn timestamp(cursor: &mut Cursor) -> Option<Counted> {
    let length = cursor.varint().ok()?;
    let mut inner = Cursor(cursor.take(length).ok()?);
    let mut field = |tag: u8| {
        let Some(rest) = inner.0.strip_prefix(&[tag]) else { return Some(0) };
        inner.0 = rest;
        inner.varint().ok()
    };
    let seconds = field(0x08)?;
    let nanos = field(0x10)?;
    wire::instant(seconds, nanos as u32).filter(|_| inner.0.is_empty())
}
