//! The rows of the system tables. A table that is not named here has none.

mod information_schema;
mod pg_catalog;

use crate::catalog::{Catalog, Entry, PG_CATALOG};
use crate::database::{Column, Relation};
use crate::rows::{Cells, Rows};
use crate::types::{Class, Type};
use crate::value::Value;

/// The columns that follow a table's own, and that `*` leaves out.
pub const HIDDEN_COLUMNS: [(&str, Type); 2] = [("tableoid", Type::OID), ("xmin", Type::XID)];

pub fn rows(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    match table.1.schema.as_str() {
        PG_CATALOG => pg_catalog::rows(catalog, table),
        _ => information_schema::rows(catalog, table),
    }
}

/// A table with a row for each item. A column that is not set is NULL, or else false, zero or empty.
struct Filling<'a, T> {
    table: Entry<'a>,
    items: Vec<T>,
    columns: Vec<Cells>,
}

impl<'a, T> Filling<'a, T> {
    fn new(table: Entry<'a>, items: impl IntoIterator<Item = T>) -> Self {
        let blank = |column: &Column| match column.kind.class() {
            _ if column.is_nullable => Value::Null,
            Class::Boolean => false.into(),
            Class::Integer => 0.into(),
            Class::Real => 0.0.into(),
            Class::Text => "".into(),
            Class::Array => Value::Array([].into()),
        };
        let columns = table.1.columns.iter().map(blank).chain([table.0.into(), 1.into()]);
        Self { table, items: items.into_iter().collect(), columns: columns.map(Cells::Same).collect() }
    }

    fn set(mut self, name: &str, cells: Cells) -> Self {
        let place = self.table.1.columns.iter().position(|column| column.name == name);
        self.columns[place.expect("the table has this column")] = cells;
        self
    }

    fn each<V: Into<Value>>(self, name: &str, value: impl Fn(&T) -> V) -> Self {
        let values = self.items.iter().map(|item| value(item).into()).collect();
        self.set(name, Cells::Each(values))
    }

    /// Gives each of the named columns one value in all rows.
    fn same(self, names: &[&str], value: impl Into<Value>) -> Self {
        let value = value.into();
        names.iter().fold(self, |filling, name| filling.set(name, Cells::Same(value.clone())))
    }

    fn finish(self) -> Rows {
        Rows::new(self.items.len(), self.columns)
    }
}

fn empty(table: Entry<'_>) -> Rows {
    Filling::<()>::new(table, []).finish()
}

/// A column with its relation, and its number from 1.
struct Attribute<'a> {
    oid: u32,
    relation: &'a Relation,
    number: usize,
    column: &'a Column,
}

fn attributes<'a>(catalog: &Catalog<'a>) -> impl Iterator<Item = Attribute<'a>> {
    catalog.relations.iter().flat_map(|&(oid, relation)| {
        (1..).zip(&relation.columns).map(move |(number, column)| Attribute { oid, relation, number, column })
    })
}
