//! Reads the commonest kinds of field with as little work as can be.

use crate::NullMeans;
use crate::format::binary::Cursor;
use crate::rows::columns::Values;
use crate::rows::store::Declined;
use crate::rows::writer::RowWriter;
use crate::schema::avro::{Field, Type};
use crate::value::moment::Moment;
use crate::value::scalar::WireScalar;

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
        if !builder.reach(row) || value(&types[field.usual], &mut ahead, &mut builder.values).is_err() {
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
fn value(kind: &Type, cursor: &mut Cursor, values: &mut Values) -> Result<(), Declined> {
    if let (Type::String, Values::String(texts)) = (kind, &mut *values) {
        let length = cursor.varint().ok().filter(|zigzag| zigzag % 2 == 0).ok_or(Declined)? / 2;
        return Ok(cursor.copy_text(length, texts)?);
    }
    *cursor = fixed_width(kind, *cursor, values)?;
    Ok(())
}

/// Apart from the loop, which would else keep much of this in memory for each field.
#[inline(never)]
fn fixed_width<'a>(kind: &Type, mut cursor: Cursor<'a>, values: &mut Values) -> Result<Cursor<'a>, Declined> {
    match *kind {
        Type::Long(None) => WireScalar::Integer(cursor.zigzag()?).store_fast(values),
        Type::Int(None) => {
            WireScalar::Integer(i32::try_from(cursor.zigzag()?).or(Err(Declined))?.into()).store_fast(values)
        }
        Type::Long(Some((unit, meaning))) => {
            WireScalar::Moment(Moment { count: cursor.zigzag()?, unit, meaning }).store_fast(values)
        }
        Type::Boolean => match cursor.array()? {
            &[byte @ (0 | 1)] => WireScalar::Boolean(byte == 1).store_fast(values),
            _ => Err(Declined),
        },
        Type::Double => WireScalar::Double(f64::from_le_bytes(*cursor.array()?)).store_fast(values),
        Type::Decimal { size: None, scale } => WireScalar::Decimal(cursor.counted()?, scale).store_fast(values),
        _ => Err(Declined),
    }?;
    Ok(cursor)
}
