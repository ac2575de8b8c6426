//! Reads the cells of a view's rows by the names of their columns. A column that is not there reads as NULL.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use stipule_decode::Micros;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    batch: &'a RecordBatch,
    index: usize,
}

pub fn each(batches: &[RecordBatch]) -> impl DoubleEndedIterator<Item = Row<'_>> {
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |index| Row { batch, index }))
}

impl<'a> Row<'a> {
    fn cell(&self, name: &str) -> Option<&'a dyn Array> {
        Some(self.batch.column_by_name(name).filter(|column| column.is_valid(self.index))?.as_ref())
    }

    pub fn has(&self, name: &str) -> bool {
        self.batch.column_by_name(name).is_some()
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        Some(self.cell(name)?.as_string_opt::<i32>()?.value(self.index))
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        let cell = self.cell(name)?;
        let small = || Some(cell.as_primitive_opt::<Int32Type>()?.value(self.index).into());
        cell.as_primitive_opt::<Int64Type>().map(|column| column.value(self.index)).or_else(small)
    }

    pub fn count(&self, name: &str) -> u64 {
        self.integer(name).and_then(|count| count.try_into().ok()).unwrap_or(0)
    }

    /// Never NaN or infinite.
    pub fn number(&self, name: &str) -> Option<f64> {
        Some(self.cell(name)?.as_primitive_opt::<Float64Type>()?.value(self.index)).filter(|number| number.is_finite())
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        Some(self.cell(name)?.as_boolean_opt()?.value(self.index))
    }

    pub fn time(&self, name: &str) -> Option<Micros> {
        Some(self.cell(name)?.as_primitive_opt::<TimestampMicrosecondType>()?.value(self.index))
    }
}
