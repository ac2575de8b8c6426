//! The fields that need no thought, read with as little work as can be.

use super::schema::{Field, Type};
use crate::NullMeans;
use crate::batch::columns::Values;
use crate::batch::rows::RowWriter;
use crate::format::binary::Cursor;
use crate::value::moment::Counted;
use crate::value::scalar::Scalar;

/// Reads fields into their columns up to the first that is not so simple, and says how many it read.
#[inline(never)]
pub(super) fn fields(
    types: &[Type],
    fields: &[Field],
    columns: &[Option<usize>],
    cursor: &mut Cursor,
    rows: &mut RowWriter,
    row: usize,
) -> usize {
    let nodes = rows.nodes;
    let builders = &mut rows.builders[..];
    let mut count = 0;
    if rows.is_debezium {
        return 0;
    }
    let mut read = *cursor;
    while let (Some(field), Some(&column)) = (fields.get(count), columns.get(count)) {
        let mut ahead = read;
        if let Some((usual, null)) = field.tags {
            let Ok(&[tag]) = ahead.array() else { break };
            if tag != usual {
                if Some(tag) != null || column.is_some_and(|node| nodes[node].column.null_means != NullMeans::Missing) {
                    break;
                }
                read = ahead;
                count += 1;
                continue;
            }
        }
        let Some(builder) = column.and_then(|node| builders.get_mut(node)) else { break };
        if !builder.reach(row) || value(&types[field.usual], &mut ahead, &mut builder.values).is_none() {
            break;
        }
        builder.len = row + 1;
        read = ahead;
        count += 1;
    }
    *cursor = read;
    count
}

#[inline(always)]
fn value(kind: &Type, cursor: &mut Cursor, values: &mut Values) -> Option<()> {
    if let (Type::String, Values::String(texts)) = (kind, &mut *values) {
        let length = cursor.varint().ok().filter(|zigzag| zigzag % 2 == 0)? / 2;
        return cursor.copy_text(length, texts);
    }
    *cursor = fixed_width(kind, *cursor, values)?;
    Some(())
}

/// Apart from the loop, which would else keep much of this in memory for each field.
#[inline(never)]
fn fixed_width<'a>(kind: &Type, mut cursor: Cursor<'a>, values: &mut Values) -> Option<Cursor<'a>> {
    match *kind {
        Type::Long(None) => Scalar::Integer(cursor.zigzag().ok()?).store_usual(values),
        Type::Int(None) => Scalar::Integer(i32::try_from(cursor.zigzag().ok()?).ok()?.into()).store_usual(values),
        Type::Long(Some((unit, meaning))) => {
            Scalar::Moment(Counted { count: cursor.zigzag().ok()?, unit, meaning }).store_usual(values)
        }
        Type::Boolean => Scalar::Boolean(cursor.array().ok().filter(|[byte]| *byte < 2)? == &[1]).store_usual(values),
        Type::Double => Scalar::Double(f64::from_le_bytes(*cursor.array().ok()?)).store_usual(values),
        Type::Decimal { size: None, scale } => Scalar::Decimal(cursor.counted().ok()?, scale).store_usual(values),
        _ => None,
    }?;
    Some(cursor)
}
