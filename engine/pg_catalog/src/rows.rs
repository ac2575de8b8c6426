//! The rows of a table or of a subquery, with indexes that are built when they are first used.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::value::Value;

pub enum Cells {
    /// Most columns of a catalog have one value in all rows.
    Same(Value),
    Each(Vec<Value>),
}

pub struct Rows {
    len: usize,
    columns: Vec<Cells>,
    indexes: Vec<OnceCell<HashMap<Value, Vec<usize>>>>,
}

impl Rows {
    pub fn new(len: usize, columns: Vec<Cells>) -> Self {
        Self { len, indexes: columns.iter().map(|_| OnceCell::new()).collect(), columns }
    }

    /// Keeps the first `width` values of each row.
    pub fn of(rows: Vec<Vec<Value>>, width: usize) -> Self {
        let len = rows.len();
        let mut columns: Vec<_> = (0..width).map(|_| Vec::with_capacity(len)).collect();
        for row in rows {
            for (column, value) in columns.iter_mut().zip(row) {
                column.push(value);
            }
        }
        Self::new(len, columns.into_iter().map(Cells::Each).collect())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn get(&self, row: usize, column: usize) -> &Value {
        match &self.columns[column] {
            Cells::Same(value) => value,
            Cells::Each(values) => &values[row],
        }
    }

    pub fn row(&self, row: usize) -> Vec<Value> {
        (0..self.width()).map(|column| self.get(row, column).clone()).collect()
    }

    pub fn to_vec(&self) -> Vec<Vec<Value>> {
        (0..self.len).map(|row| self.row(row)).collect()
    }

    /// The rows that have this value in this column.
    pub fn find(&self, column: usize, value: &Value) -> &[usize] {
        let index = self.indexes[column].get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::default();
            for row in 0..self.len {
                index.entry(self.get(row, column).clone()).or_default().push(row);
            }
            index
        });
        index.get(value).map_or(&[], Vec::as_slice)
    }
}
