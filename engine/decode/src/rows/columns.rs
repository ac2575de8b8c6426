//! Arrow columns under construction, which any wire format can fill and which can be rolled back.
//!
//! A column is told nothing of a row that lacks it: it catches up with NULLs when its next value comes. So an absent
//! field costs nothing, and a column that already reaches past a row has been given that row twice.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, Date32Array, Decimal128Array, Float64Array,
    Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray, Time64MicrosecondArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::layout::LayoutNode;
use crate::{ColumnType, ValueEncoding};

/// Values of varying length, end to end.
#[derive(Debug)]
pub(crate) struct Spans {
    /// Starts with 0.
    pub ends: Vec<i32>,
    pub bytes: Vec<u8>,
}

impl Spans {
    fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { ends: ends_with_capacity(rows), bytes: Vec::with_capacity(bytes) }
    }

    /// Makes a value of the bytes added since the last one.
    #[inline(always)]
    pub fn close(&mut self) {
        self.ends.push(self.bytes.len() as i32);
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.close();
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.ends[row] as usize..self.ends[row + 1] as usize]
    }

    fn resize(&mut self, rows: usize) {
        let end = resize_ends(&mut self.ends, rows);
        self.bytes.truncate(end);
    }

    fn into_strings(self, nulls: Option<NullBuffer>) -> StringArray {
        let ends = self.ends.into();
        let bytes = self.bytes.into();
        if cfg!(debug_assertions) {
            return StringArray::new(OffsetBuffer::new(ends), bytes, nulls);
        }
        // SAFETY: decoders check each text for UTF-8 before they close it, ends never fall, and a column has one end and
        // one validity bit for each row. Every test takes the checked branch above.
        unsafe { StringArray::new_unchecked(OffsetBuffer::new_unchecked(ends), bytes, nulls) }
    }
}

fn ends_with_capacity(rows: usize) -> Vec<i32> {
    let mut ends = Vec::with_capacity(rows + 1);
    ends.push(0);
    ends
}

/// Drops rows or adds empty ones, and returns where the last one ends.
fn resize_ends(ends: &mut Vec<i32>, rows: usize) -> usize {
    let end = ends[rows.min(ends.len() - 1)];
    ends.resize(rows + 1, end);
    end as usize
}

#[derive(Debug)]
#[repr(u8)]
pub(crate) enum Values {
    /// Only UTF-8 may be put here, as in `Json` and the keys of `Map`.
    String(Spans),
    Json(Spans),
    Bytes(Spans),
    Boolean(Vec<bool>),
    Int(Vec<i32>),
    Date(Vec<i32>),
    Bigint(Vec<i64>),
    Timestamp(Vec<i64>),
    Time(Vec<i64>),
    Double(Vec<f64>),
    /// `bound` is the least magnitude that has too many digits.
    Decimal {
        values: Vec<i128>,
        scale: u8,
        bound: u128,
    },
    Struct,
    List(Vec<i32>),
    Map(Vec<i32>, Spans),
}

#[derive(Debug)]
pub(crate) struct Builder {
    pub values: Values,
    /// The rows that it holds. Whoever adds to `values` adds to this.
    pub len: usize,
    /// Its values are written in the wire format's own way.
    pub plain: bool,
    pub required: bool,
    nulls: Vec<Range<usize>>,
}

/// How much a column held.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Builder {
    pub fn new(node: &LayoutNode, Size { rows, bytes }: Size) -> Self {
        let values = match node.column.kind {
            ColumnType::String => Values::String(Spans::with_capacity(rows, bytes)),
            ColumnType::Json => Values::Json(Spans::with_capacity(rows, bytes)),
            ColumnType::Bytes => Values::Bytes(Spans::with_capacity(rows, bytes)),
            ColumnType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            ColumnType::Int => Values::Int(Vec::with_capacity(rows)),
            ColumnType::Date => Values::Date(Vec::with_capacity(rows)),
            ColumnType::Bigint => Values::Bigint(Vec::with_capacity(rows)),
            ColumnType::Timestamp => Values::Timestamp(Vec::with_capacity(rows)),
            ColumnType::Time => Values::Time(Vec::with_capacity(rows)),
            ColumnType::Double => Values::Double(Vec::with_capacity(rows)),
            ColumnType::Decimal { precision, scale } => {
                Values::Decimal { values: Vec::with_capacity(rows), scale, bound: 10_u128.pow(precision.into()) }
            }
            ColumnType::Struct(..) => Values::Struct,
            ColumnType::List(_) => Values::List(ends_with_capacity(rows)),
            ColumnType::Map(_) => Values::Map(ends_with_capacity(rows), Spans::with_capacity(0, bytes)),
        };
        Self {
            values,
            len: 0,
            plain: node.column.encoding == ValueEncoding::Plain,
            required: node.column.required,
            nulls: Vec::new(),
        }
    }

    pub fn size(&self) -> Size {
        let bytes = match &self.values {
            Values::String(spans) | Values::Json(spans) | Values::Bytes(spans) | Values::Map(_, spans) => {
                spans.bytes.len()
            }
            _ => 0,
        };
        Size { rows: self.len, bytes }
    }

    /// Makes `row` the next one. False if it has a value already.
    #[inline(always)]
    pub fn reach(&mut self, row: usize) -> bool {
        if self.len != row {
            if self.len > row {
                return false;
            }
            self.pad(row);
        }
        true
    }

    /// Adds NULLs until it holds at least this many rows.
    #[inline(never)]
    pub fn pad(&mut self, rows: usize) {
        if self.len < rows {
            match self.nulls.last_mut() {
                Some(last) if last.end == self.len => last.end = rows,
                _ => self.nulls.push(self.len..rows),
            }
            self.resize(rows);
        }
    }

    /// The items or entries that the finished rows of a list or map hold.
    pub fn items(&self) -> usize {
        match &self.values {
            Values::List(ends) | Values::Map(ends, _) => ends[self.len] as usize,
            _ => 0,
        }
    }

    /// Finishes a row of a list or map, whose item column now reaches to `items`.
    pub fn close_items(&mut self, items: usize) {
        if let Values::List(ends) | Values::Map(ends, _) = &mut self.values {
            ends.push(items as i32);
            self.len += 1;
        }
    }

    fn resize(&mut self, rows: usize) {
        self.len = rows;
        match &mut self.values {
            Values::String(spans) | Values::Json(spans) | Values::Bytes(spans) => spans.resize(rows),
            Values::Boolean(values) => values.resize(rows, false),
            Values::Int(values) | Values::Date(values) => values.resize(rows, 0),
            Values::Bigint(values) | Values::Timestamp(values) | Values::Time(values) => values.resize(rows, 0),
            Values::Double(values) => values.resize(rows, 0.0),
            Values::Decimal { values, .. } => values.resize(rows, 0),
            Values::Struct => {}
            Values::List(ends) => _ = resize_ends(ends, rows),
            Values::Map(ends, keys) => keys.resize(resize_ends(ends, rows)),
        }
    }

    fn validity(&self) -> Option<NullBuffer> {
        if self.nulls.is_empty() {
            return None;
        }
        let mut valid = BooleanBufferBuilder::new(self.len);
        for nulls in &self.nulls {
            valid.append_n(nulls.start - valid.len(), true);
            valid.append_n(nulls.len(), false);
        }
        valid.append_n(self.len - valid.len(), true);
        Some(NullBuffer::new(valid.finish()))
    }
}

/// Forgets all from `rows` on in a column and those under it, half-written values too.
pub(crate) fn truncate(nodes: &[LayoutNode], builders: &mut [Builder], node: usize, rows: usize) {
    let builder = &mut builders[node];
    builder.resize(rows.min(builder.len));
    while builder.nulls.pop_if(|last| last.start >= rows).is_some() {}
    if let Some(last) = builder.nulls.last_mut() {
        last.end = last.end.min(rows);
    }
    let rows = if matches!(builder.values, Values::Struct) { rows } else { builder.items() };
    for &child in &nodes[node].children {
        truncate(nodes, builders, child, rows);
    }
}

/// Appends bytes that are equal just for equal values, and says whether the value is not NULL. Checkpoints hold them.
pub(crate) fn write_key(
    nodes: &[LayoutNode],
    builders: &[Builder],
    node: usize,
    row: usize,
    out: &mut Vec<u8>,
) -> bool {
    let builder = &builders[node];
    let children = &nodes[node].children;
    let nulls = builder.nulls.get(builder.nulls.partition_point(|nulls| nulls.end <= row));
    let is_valid = row < builder.len && !nulls.is_some_and(|nulls| nulls.contains(&row));
    out.push(is_valid.into());
    let span = |bytes: &[u8], out: &mut Vec<u8>| out.extend((bytes.len() as u32).to_be_bytes().iter().chain(bytes));
    match &builder.values {
        _ if !is_valid => {}
        Values::String(spans) | Values::Json(spans) | Values::Bytes(spans) => span(spans.get(row), out),
        Values::Boolean(values) => out.push(values[row].into()),
        Values::Int(values) | Values::Date(values) => out.extend(i64::from(values[row]).to_be_bytes()),
        Values::Bigint(values) | Values::Timestamp(values) | Values::Time(values) => {
            out.extend(values[row].to_be_bytes())
        }
        Values::Double(values) => out.extend(values[row].to_be_bytes()),
        Values::Decimal { values, .. } => out.extend(values[row].to_be_bytes()),
        Values::Struct => {
            for &child in children {
                write_key(nodes, builders, child, row, out);
            }
        }
        Values::List(ends) | Values::Map(ends, _) => {
            out.extend((ends[row + 1] - ends[row]).to_be_bytes());
            for item in ends[row] as usize..ends[row + 1] as usize {
                if let Values::Map(_, keys) = &builder.values {
                    span(keys.get(item), out);
                }
                write_key(nodes, builders, children[0], item, out);
            }
        }
    }
    is_valid
}

/// Takes a column and those under it out of their builders, as an array of `rows` values of `data_type`.
pub(crate) fn finish(
    nodes: &[LayoutNode],
    builders: &mut [Builder],
    node: usize,
    data_type: &DataType,
    rows: usize,
) -> ArrayRef {
    let builder = &mut builders[node];
    builder.pad(rows);
    let nulls = builder.validity();
    let items = builder.items();
    let children = &nodes[node].children;
    match (std::mem::replace(&mut builder.values, Values::Struct), data_type) {
        (Values::String(spans) | Values::Json(spans), _) => Arc::new(spans.into_strings(nulls)),
        (Values::Bytes(spans), _) => {
            Arc::new(BinaryArray::new(OffsetBuffer::new(spans.ends.into()), spans.bytes.into(), nulls))
        }
        (Values::Boolean(values), _) => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| values[row]), nulls))
        }
        (Values::Int(values), _) => Arc::new(Int32Array::new(values.into(), nulls)),
        (Values::Date(values), _) => Arc::new(Date32Array::new(values.into(), nulls)),
        (Values::Bigint(values), _) => Arc::new(Int64Array::new(values.into(), nulls)),
        (Values::Time(values), _) => Arc::new(Time64MicrosecondArray::new(values.into(), nulls)),
        (Values::Double(values), _) => Arc::new(Float64Array::new(values.into(), nulls)),
        (Values::Timestamp(values), _) => {
            Arc::new(TimestampMicrosecondArray::new(values.into(), nulls).with_data_type(data_type.clone()))
        }
        (Values::Decimal { values, .. }, _) => {
            Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(data_type.clone()))
        }
        (Values::Struct, DataType::Struct(fields)) if fields.is_empty() => {
            Arc::new(StructArray::new_empty_fields(rows, nulls))
        }
        (Values::Struct, DataType::Struct(fields)) => {
            let arrays = children.iter().zip(fields).map(|(&c, f)| finish(nodes, builders, c, f.data_type(), rows));
            Arc::new(StructArray::new(fields.clone(), arrays.collect(), nulls))
        }
        (Values::List(ends), DataType::List(item)) => {
            let values = finish(nodes, builders, children[0], item.data_type(), items);
            Arc::new(ListArray::new(item.clone(), OffsetBuffer::new(ends.into()), values, nulls))
        }
        (Values::Map(ends, keys), DataType::Map(entry, _)) => {
            let DataType::Struct(pair) = entry.data_type() else { unreachable!("the entries of a map are structs") };
            let values = finish(nodes, builders, children[0], pair[1].data_type(), items);
            let keys: Arc<dyn Array> = Arc::new(keys.into_strings(None));
            let entries = StructArray::new(pair.clone(), vec![keys, values], None);
            Arc::new(MapArray::new(entry.clone(), OffsetBuffer::new(ends.into()), entries, nulls, false))
        }
        _ => unreachable!("a builder and its Arrow type come from one column"),
    }
}
