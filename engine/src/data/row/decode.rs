//! From encoded rows to Arrow columns.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanBufferBuilder, NullBufferBuilder, make_array, new_null_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::DataType;

use super::{ESCAPED, NULL, Number, fixed_layout, invert, plain_type};
use crate::data::change::Change;

const CHANGE_ROWS: usize = 8_192;
const CHANGE_BYTES: usize = 64 << 20;

/// Turns encoded rows into changes of a bounded size.
pub(crate) struct Emitter {
    types: Arc<[DataType]>,
    builders: Vec<ColumnBuilder>,
    weights: Vec<i64>,
    bytes: usize,
    done: Vec<Change>,
}

impl Emitter {
    pub fn new(types: &Arc<[DataType]>) -> Self {
        Self { types: types.clone(), builders: Vec::new(), weights: Vec::new(), bytes: 0, done: Vec::new() }
    }

    /// Adds the row made of these pieces, each of which holds whole cells. Cells that they lack at the end are NULL.
    #[inline]
    pub fn push(&mut self, pieces: &[&[u8]], weight: i64) {
        if self.weights.is_empty() {
            self.builders = self.types.iter().map(ColumnBuilder::new).collect();
        }
        let mut builders = self.builders.iter_mut();
        for mut piece in pieces.iter().copied() {
            self.bytes += piece.len();
            while !piece.is_empty() {
                builders.next().expect("a row has no more cells than columns").read(&mut piece);
            }
        }
        for builder in builders {
            builder.push_null();
        }
        self.weights.push(weight);
        if self.weights.len() >= CHANGE_ROWS || self.bytes >= CHANGE_BYTES {
            self.cut();
        }
    }

    /// Adds whole rows, with their weights times `sign`.
    #[inline]
    pub fn push_all<'a>(&mut self, rows: impl IntoIterator<Item = (&'a [u8], i64)>, sign: i64) {
        for (row, weight) in rows {
            self.push(&[row], weight * sign);
        }
    }

    fn cut(&mut self) {
        let columns = self.builders.drain(..).map(ColumnBuilder::finish).collect();
        self.done.push(Change::weighted(columns, std::mem::take(&mut self.weights)));
        self.bytes = 0;
    }

    pub fn finish(mut self) -> Vec<Change> {
        if !self.weights.is_empty() {
            self.cut();
        }
        self.done
    }
}

/// Whole rows as changes of a bounded size.
pub(crate) fn changes_of<'a>(rows: impl IntoIterator<Item = (&'a [u8], i64)>, types: &Arc<[DataType]>) -> Vec<Change> {
    let mut emitter = Emitter::new(types);
    emitter.push_all(rows, 1);
    emitter.finish()
}

/// The columns of a number of rows that the caller has bounded.
pub(crate) fn decode_rows<'a>(types: &[DataType], rows: impl IntoIterator<Item = &'a [u8]>) -> Vec<ArrayRef> {
    let mut builders: Vec<_> = types.iter().map(ColumnBuilder::new).collect();
    for mut row in rows {
        for builder in &mut builders {
            if row.is_empty() { builder.push_null() } else { builder.read(&mut row) }
        }
    }
    builders.into_iter().map(ColumnBuilder::finish).collect()
}

struct ColumnBuilder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: ValueBuffers,
}

enum ValueBuffers {
    Null,
    Boolean(BooleanBufferBuilder),
    Fixed { bytes: MutableBuffer, width: usize, number: Number, parts: &'static [usize] },
    Bytes(Vec<i32>, Vec<u8>),
    List(Vec<i32>, Box<ColumnBuilder>),
    Struct(Vec<ColumnBuilder>),
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(count);
    *bytes = rest;
    taken
}

impl ColumnBuilder {
    fn new(data_type: &DataType) -> Self {
        let values = match plain_type(data_type).as_ref().unwrap_or(data_type) {
            DataType::Boolean => ValueBuffers::Boolean(BooleanBufferBuilder::new(0)),
            DataType::Utf8 | DataType::Binary => ValueBuffers::Bytes(vec![0], Vec::new()),
            DataType::List(item) | DataType::Map(item, _) => {
                ValueBuffers::List(vec![0], Box::new(Self::new(item.data_type())))
            }
            DataType::Struct(fields) => {
                ValueBuffers::Struct(fields.iter().map(|field| Self::new(field.data_type())).collect())
            }
            other => fixed_layout(other).map_or(ValueBuffers::Null, |(number, parts)| ValueBuffers::Fixed {
                bytes: MutableBuffer::new(0),
                width: parts.iter().sum(),
                number,
                parts,
            }),
        };
        Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(0), values }
    }

    #[inline]
    fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            ValueBuffers::Null => {}
            ValueBuffers::Boolean(values) => values.append(false),
            ValueBuffers::Fixed { bytes, width, .. } => bytes.extend_zeros(*width),
            ValueBuffers::Bytes(ends, _) | ValueBuffers::List(ends, _) => ends.push(ends[ends.len() - 1]),
            ValueBuffers::Struct(fields) => {
                for field in fields.iter_mut() {
                    field.push_null();
                }
            }
        }
    }

    fn read(&mut self, row: &mut &[u8]) {
        if take(row, 1)[0] == NULL {
            return self.push_null();
        }
        self.nulls.append_non_null();
        match &mut self.values {
            ValueBuffers::Null => {}
            ValueBuffers::Boolean(values) => values.append(take(row, 1)[0] != 0),
            ValueBuffers::Fixed { bytes, number, parts, .. } => {
                for &part in parts.iter() {
                    read_sortable(take(row, part), *number, bytes);
                }
            }
            ValueBuffers::Bytes(ends, bytes) => {
                loop {
                    let zero = memchr::memchr(0, row).expect("encoded text has an end");
                    bytes.extend_from_slice(take(row, zero));
                    if take(row, 2)[1] != ESCAPED {
                        break;
                    }
                    bytes.push(0);
                }
                ends.push(bytes.len() as i32);
            }
            ValueBuffers::List(ends, items) => {
                while take(row, 1)[0] != NULL {
                    items.read(row);
                }
                ends.push(items.nulls.len() as i32);
            }
            ValueBuffers::Struct(fields) => {
                for field in fields.iter_mut() {
                    field.read(row);
                }
            }
        }
    }

    fn finish(mut self) -> ArrayRef {
        let len = self.nulls.len();
        let plain = plain_type(&self.data_type);
        let data = ArrayData::builder(plain.clone().unwrap_or_else(|| self.data_type.clone()));
        let data = data.len(len).nulls(self.nulls.finish()).align_buffers(true);
        let data = match self.values {
            ValueBuffers::Null => return new_null_array(&self.data_type, len),
            ValueBuffers::Boolean(mut values) => data.add_buffer(values.finish().into_inner()),
            ValueBuffers::Fixed { bytes, .. } => data.add_buffer(bytes.into()),
            ValueBuffers::Bytes(ends, bytes) => {
                data.add_buffer(Buffer::from_vec(ends)).add_buffer(Buffer::from_vec(bytes))
            }
            ValueBuffers::List(ends, items) => {
                data.add_buffer(Buffer::from_vec(ends)).add_child_data(items.finish().to_data())
            }
            ValueBuffers::Struct(fields) => {
                data.child_data(fields.into_iter().map(|field| field.finish().to_data()).collect())
            }
        };
        let array = make_array(data.build().expect("rows are decoded as the types that they were encoded from"));
        match plain {
            Some(_) => arrow::compute::cast(&array, &self.data_type).expect("a plain type casts back"),
            None => array,
        }
    }
}

fn read_sortable(sortable: &[u8], number: Number, out: &mut MutableBuffer) {
    let mut value = [0; 32];
    let value = &mut value[..sortable.len()];
    value.copy_from_slice(sortable);
    match number {
        Number::Real if value[0] < 0x80 => invert(value),
        Number::Real | Number::Signed => value[0] ^= 0x80,
        Number::Unsigned => {}
    }
    value.reverse();
    out.extend_from_slice(value);
}
