//! Finds stretches of rows with equal keys, so that an aggregate looks a key up once for each stretch.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::change::Change;
use super::row::Encoder;

/// Gathering rows pays where a key has about this many.
const ROWS_OF_A_KEY: usize = 16;

/// The rows of each value of some columns, by its cells, unless the values are too many for that to pay.
pub(crate) fn rows_by_key(columns: &[ArrayRef], len: usize) -> Option<HashMap<Vec<u8>, Vec<u32>>> {
    let encoder = Encoder::new(columns);
    let mut key = Vec::new();
    let mut rows = HashMap::<_, Vec<u32>>::default();
    for row in 0..len {
        key.clear();
        encoder.write(row, &mut key);
        if let Some(rows) = rows.get_mut(&key) {
            rows.push(row as u32);
        } else if rows.len() < len / ROWS_OF_A_KEY {
            rows.insert(key.clone(), vec![row as u32]);
        } else {
            return None;
        }
    }
    Some(rows)
}

/// The change with the rows of each value of its first `keys` columns side by side and still in their order, and the
/// range of each value.
pub(crate) fn gathered(change: &Change, keys: usize) -> Option<(Change, Vec<Range<usize>>)> {
    let mut groups: Vec<_> = rows_by_key(&change.columns[..keys], change.len)?.into_values().collect();
    groups.sort_unstable_by_key(|rows| rows[0]);
    let ranges = groups.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows.len())..*end)).collect();
    Some((change.take(&UInt32Array::from(groups.concat())).ok()?, ranges))
}

/// Ranges that cover `0..len`, within each of which every column has one value. They need not be the longest such.
pub(crate) fn runs(columns: &[ArrayRef], len: usize) -> Vec<Range<usize>> {
    let each_row = || (0..len).map(|row| row..row + 1).collect();
    // The items of an array each carry their whole message, which must not be read once for each.
    let has_views = columns.iter().any(|column| column.as_binary_view_opt().is_some());
    if len < 2 || len < 64 && !columns.is_empty() && !has_views {
        return each_row();
    }
    let mut ends: Option<BooleanBuffer> = None;
    for column in columns.iter().filter(|column| !is_constant_text(column)) {
        let Some(differs) = differs_from_next(column, len) else { return each_row() };
        let all = ends.map_or_else(|| differs.clone(), |ends| &ends | &differs);
        if all.count_set_bits() > len / 2 && !has_views {
            return each_row();
        }
        ends = Some(all);
    }
    let ends = ends.iter().flat_map(BooleanBuffer::set_indices).map(|last| last + 1).chain([len]);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect()
}

/// For each row but the last, whether the next may have another value.
fn differs_from_next(column: &ArrayRef, len: usize) -> Option<BooleanBuffer> {
    if let Some(bytes) = column.as_binary_view_opt() {
        let view = |row| (bytes.views()[row], bytes.is_valid(row));
        return Some(BooleanBuffer::collect_bool(len - 1, |row| view(row) != view(row + 1)));
    }
    let differs = arrow::compute::kernels::cmp::distinct(&column.slice(0, len - 1), &column.slice(1, len - 1));
    Some(differs.ok()?.values().clone())
}

/// A literal makes such columns, and two comparisons of memory are quicker than one for each row.
fn is_constant_text(column: &ArrayRef) -> bool {
    if column.data_type() != &DataType::Utf8 || column.null_count() > 0 {
        return false;
    }
    let text = column.as_string::<i32>();
    let offsets = column.as_string::<i32>().value_offsets();
    let width = offsets[1] - offsets[0];
    let bytes = &text.value_data()[offsets[0] as usize..offsets[text.len()] as usize];
    let even = offsets.iter().zip(&offsets[1..]).fold(true, |even, (start, end)| even & (end - start == width));
    even && bytes[width as usize..] == bytes[..bytes.len() - width as usize]
}
