//! Rows as bytes: the form in which operators hold state and checkpoints store it.
//!
//! Equal rows have equal bytes, bytes sort as their values do, and two rows side by side are their bytes joined.
//! The layout is part of the state format (`docs/state-format.md`), so it never changes with Arrow or DataFusion.

mod decode;
mod encode;
mod rows;
mod time_cell;

use arrow::datatypes::{DataType, IntervalUnit};
pub(crate) use decode::{Emitter, changes_of, decode_rows};
pub(crate) use encode::{ColumnEncoder, Encoder, SortOrder, encode_integer, encode_real, text_cell};
pub(crate) use rows::EncodedRows;
pub(crate) use time_cell::TimeCell;

const NULL: u8 = 0;
const VALUE: u8 = 1;
/// Follows a zero byte in text: the zero is part of it.
const ESCAPED: u8 = 0xFF;

/// The bytes of a NULL of any type.
pub(crate) const NULL_CELL: &[u8] = &[NULL];

/// How the bits of a fixed-width value are made to sort.
#[derive(Clone, Copy, PartialEq)]
enum Number {
    Signed,
    Unsigned,
    Real,
}

/// The parts of a fixed-width value by their widths, if the type has such values.
fn fixed_layout(data_type: &DataType) -> Option<(Number, &'static [usize])> {
    let number = match data_type {
        DataType::Interval(IntervalUnit::MonthDayNano) => return Some((Number::Signed, &[4, 4, 8])),
        DataType::Interval(IntervalUnit::DayTime) => return Some((Number::Signed, &[4, 4])),
        _ if data_type.is_floating() => Number::Real,
        _ if data_type.is_unsigned_integer() => Number::Unsigned,
        _ => Number::Signed,
    };
    let parts: &[usize] = match data_type.primitive_width()? {
        1 => &[1],
        2 => &[2],
        4 => &[4],
        8 => &[8],
        16 => &[16],
        _ => &[32],
    };
    Some((number, parts))
}

/// The type as which values are stored, where Arrow has several for the same values.
fn plain_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::LargeUtf8 | DataType::Utf8View => Some(DataType::Utf8),
        DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Some(DataType::Binary),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(DataType::List(item.clone())),
        DataType::Dictionary(_, values) => Some(plain_type(values).unwrap_or_else(|| values.as_ref().clone())),
        _ => None,
    }
}

/// Whether values of the type can be held as state.
pub(crate) fn can_store(data_type: &DataType) -> bool {
    match &plain_type(data_type).unwrap_or_else(|| data_type.clone()) {
        DataType::Null | DataType::Boolean | DataType::Utf8 | DataType::Binary => true,
        DataType::List(item) | DataType::Map(item, _) => can_store(item.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| can_store(field.data_type())),
        other => fixed_layout(other).is_some(),
    }
}

/// Reverses the order in which bytes sort.
#[inline]
fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}
