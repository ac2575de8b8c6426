//! From Arrow columns to encoded rows.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, new_null_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Float64Type};

use super::{ESCAPED, NULL, Number, VALUE, fixed_layout, invert, plain_type};

/// Encodes the rows of some columns.
pub(crate) struct Encoder(Vec<ColumnEncoder>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Encoder {
    pub fn new(columns: &[ArrayRef]) -> Self {
        Self(columns.iter().map(ColumnEncoder::new).collect())
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            column.write(row, out);
        }
    }

    /// Writes bytes that sort in the given orders. They cannot be decoded.
    pub fn write_sorted(&self, row: usize, orders: &[SortOrder], out: &mut Vec<u8>) {
        for (column, order) in self.0.iter().zip(orders) {
            let start = out.len();
            column.write(row, out);
            if out[start] == NULL {
                out[start] = if order.nulls_first { NULL } else { VALUE + 1 };
            } else if order.descending {
                invert(&mut out[start + 1..]);
            }
        }
    }

    pub fn has_null(&self, row: usize) -> bool {
        self.0.iter().any(|column| column.is_null(row))
    }
}

pub(crate) struct ColumnEncoder {
    nulls: Option<NullBuffer>,
    values: ColumnValues,
}

enum ColumnValues {
    Boolean(BooleanBuffer),
    Signed64(ScalarBuffer<i64>),
    Real64(ScalarBuffer<f64>),
    Fixed {
        bytes: Buffer,
        width: usize,
        number: Number,
        parts: &'static [usize],
    },
    /// With whether any value holds a zero, which is looked for once in all of them.
    Bytes(OffsetBuffer<i32>, Buffer, bool),
    Views(BinaryViewArray),
    List(OffsetBuffer<i32>, Box<ColumnEncoder>),
    Struct(Encoder),
}

impl ColumnEncoder {
    pub fn new(array: &ArrayRef) -> Self {
        let values = match array.data_type() {
            DataType::Boolean => ColumnValues::Boolean(array.as_boolean().values().clone()),
            DataType::Float64 => ColumnValues::Real64(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Utf8 => ColumnValues::bytes(array.as_string().offsets(), array.as_string::<i32>().values()),
            DataType::Binary => ColumnValues::bytes(array.as_binary().offsets(), array.as_binary::<i32>().values()),
            DataType::BinaryView => ColumnValues::Views(array.as_binary_view().clone()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                ColumnValues::List(list.offsets().clone(), Box::new(Self::new(list.values())))
            }
            DataType::Map(..) => {
                let entries: ArrayRef = std::sync::Arc::new(array.as_map().entries().clone());
                ColumnValues::List(array.as_map().offsets().clone(), Box::new(Self::new(&entries)))
            }
            DataType::Struct(_) => ColumnValues::Struct(Encoder::new(array.as_struct().columns())),
            other => match fixed_layout(other) {
                Some((number, parts)) => ColumnValues::fixed(array, number, parts),
                // The planner has refused every type that is neither fixed nor plain, but for that of NULL itself.
                None => {
                    let plain = plain_type(other).and_then(|plain| arrow::compute::cast(array, &plain).ok());
                    return Self::new(&plain.unwrap_or_else(|| new_null_array(&DataType::Boolean, array.len())));
                }
            },
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), values }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            out.push(NULL);
        } else if let ColumnValues::Signed64(values) = &self.values {
            let mut cell = [VALUE; 9];
            cell[1..].copy_from_slice(&(values[row] ^ i64::MIN).to_be_bytes());
            out.extend_from_slice(&cell);
        } else {
            self.write_value(row, out);
        }
    }

    fn write_value(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            ColumnValues::Boolean(values) => out.extend_from_slice(&[VALUE, values.value(row).into()]),
            ColumnValues::Signed64(values) => encode_integer(values[row].into(), 8, out),
            ColumnValues::Real64(values) => encode_real(values[row], out),
            ColumnValues::Fixed { bytes, width, number, parts } => {
                out.push(VALUE);
                let mut value = &bytes[row * width..];
                for &part in *parts {
                    write_sortable(&value[..part], *number, out);
                    value = &value[part..];
                }
            }
            ColumnValues::Bytes(offsets, bytes, has_zero) => {
                let value = &bytes[offsets[row] as usize..offsets[row + 1] as usize];
                if *has_zero {
                    return write_bytes(value, out);
                }
                out.push(VALUE);
                out.extend_from_slice(value);
                out.extend_from_slice(&[0, 0]);
            }
            ColumnValues::Views(views) => write_bytes(views.value(row), out),
            ColumnValues::List(offsets, items) => {
                out.push(VALUE);
                for item in offsets[row]..offsets[row + 1] {
                    out.push(VALUE);
                    items.write(item as usize, out);
                }
                out.push(NULL);
            }
            ColumnValues::Struct(fields) => {
                out.push(VALUE);
                fields.write(row, out);
            }
        }
    }
}

impl ColumnValues {
    fn bytes(offsets: &OffsetBuffer<i32>, bytes: &Buffer) -> Self {
        let all = &bytes[offsets[0] as usize..offsets[offsets.len() - 1] as usize];
        Self::Bytes(offsets.clone(), bytes.clone(), memchr::memchr(0, all).is_some())
    }

    fn fixed(array: &ArrayRef, number: Number, parts: &'static [usize]) -> Self {
        let data = array.to_data();
        let width = parts.iter().sum::<usize>();
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        match (number, parts) {
            (Number::Signed, [8]) => Self::Signed64(bytes.into()),
            _ => Self::Fixed { bytes, width, number, parts },
        }
    }
}

fn write_sortable(little_endian: &[u8], number: Number, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(little_endian.iter().rev());
    match number {
        Number::Real if out[start] >= 0x80 => invert(&mut out[start..]),
        Number::Real | Number::Signed => out[start] ^= 0x80,
        Number::Unsigned => {}
    }
}

fn write_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(VALUE);
    while let Some(zero) = memchr::memchr(0, bytes) {
        out.extend_from_slice(&bytes[..=zero]);
        out.push(ESCAPED);
        bytes = &bytes[zero + 1..];
    }
    out.extend_from_slice(bytes);
    out.extend_from_slice(&[0, 0]);
}

/// Writes a cell of a signed type that is `width` bytes wide, in which the value fits.
pub(crate) fn encode_integer(value: i128, width: usize, out: &mut Vec<u8>) {
    out.push(VALUE);
    write_sortable(&value.to_le_bytes()[..width], Number::Signed, out);
}

/// Writes a cell of a double. The two zeros are one value, and so are all NaNs.
pub(crate) fn encode_real(value: f64, out: &mut Vec<u8>) {
    let value = if value.is_nan() { f64::NAN } else { value + 0.0 };
    out.push(VALUE);
    write_sortable(&value.to_le_bytes(), Number::Real, out);
}

pub(crate) fn text_cell(text: &str) -> Vec<u8> {
    let mut cell = Vec::new();
    write_bytes(text.as_bytes(), &mut cell);
    cell
}
