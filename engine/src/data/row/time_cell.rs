//! Finds the first timestamp in an encoded row, without decoding the row.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use stipule_decode::Micros;

use super::{ESCAPED, NULL};

#[derive(Clone)]
pub(crate) struct TimeCell {
    /// The width of each cell before it. Text has none.
    widths: Arc<[Option<usize>]>,
}

impl TimeCell {
    /// There is one only if all columns before the timestamp are text or have a fixed width.
    pub fn first_of(types: &[DataType]) -> Option<Self> {
        let column =
            types.iter().position(|data_type| matches!(data_type, DataType::Timestamp(TimeUnit::Microsecond, _)))?;
        let width = |data_type: &DataType| match data_type {
            DataType::Utf8 | DataType::Utf8View => Some(None),
            other => other.primitive_width().map(Some),
        };
        Some(Self { widths: types[..column].iter().map(width).collect::<Option<_>>()? })
    }

    pub fn column(&self) -> usize {
        self.widths.len()
    }

    /// NULL is before every time.
    #[inline]
    pub fn of(&self, row: &[u8]) -> Micros {
        let mut at = 0;
        for width in self.widths.iter() {
            at += match width {
                _ if row[at] == NULL => 1,
                Some(width) => 1 + width,
                None => 1 + text_length(&row[at + 1..]),
            };
        }
        let bytes = row[at + 1..].first_chunk().filter(|_| row[at] != NULL);
        bytes.map_or(Micros::MIN, |bytes| Micros::from_be_bytes(*bytes) ^ Micros::MIN)
    }
}

/// With the two bytes that end it.
fn text_length(bytes: &[u8]) -> usize {
    memchr::memchr_iter(0, bytes).find(|zero| bytes[zero + 1] != ESCAPED).map_or(bytes.len(), |zero| zero + 2)
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, ArrayRef, Int32Array, StringArray, TimestampMicrosecondArray};

    use super::*;
    use crate::data::row::Encoder;

    #[test]
    fn it_passes_over_text_numbers_and_nulls() {
        let times = [Some(-5), None, Some(0), Some(1 << 50)];
        let columns: [ArrayRef; 3] = [
            Arc::new(StringArray::from(vec![Some("a\0b\0"), Some("x"), None, Some("")])),
            Arc::new(Int32Array::from(vec![Some(0), Some(7), Some(-1), None])),
            Arc::new(TimestampMicrosecondArray::from(times.to_vec())),
        ];
        let cell = TimeCell::first_of(&columns.each_ref().map(|column| column.data_type().clone())).unwrap();
        for (row, time) in times.into_iter().enumerate() {
            let mut bytes = Vec::new();
            Encoder::new(&columns).write(row, &mut bytes);
            assert_eq!(cell.of(&bytes), time.unwrap_or(Micros::MIN));
        }
    }
}
