//! Reads the commonest kinds of field with as little work as can be.

use super::wire;
use crate::format::binary::Cursor;
use crate::rows::columns::Values;
use crate::rows::store::Declined;
use crate::rows::writer::RowWriter;
use crate::schema::protobuf::{Field, FieldKind, Shape};
use crate::value::moment::Moment;
use crate::value::scalar::WireScalar;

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
    if rows.is_debezium {
        return 0;
    }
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
            if !builder.reach(row) || value(field, &mut ahead, &mut builder.values).is_err() {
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
fn value(field: &Field, cursor: &mut Cursor, values: &mut Values) -> Result<(), Declined> {
    if let (FieldKind::String, Values::String(texts)) = (field.kind, &mut *values) {
        let length = cursor.varint()?;
        return Ok(cursor.copy_text(length, texts)?);
    }
    match field.kind {
        FieldKind::Int64 => WireScalar::Integer(cursor.varint()?.cast_signed()).store_fast(values),
        FieldKind::Int32 => WireScalar::Integer((cursor.varint()? as i32).into()).store_fast(values),
        FieldKind::Bool => WireScalar::Boolean(cursor.varint()? != 0).store_fast(values),
        FieldKind::Double => WireScalar::Double(f64::from_le_bytes(*cursor.array()?)).store_fast(values),
        FieldKind::Message(_) if field.is_timestamp => {
            WireScalar::Moment(timestamp(cursor).ok_or(Declined)?).store_fast(values)
        }
        _ => Err(Declined),
    }
}

#[inline(always)]
fn timestamp(cursor: &mut Cursor) -> Option<Moment> {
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
