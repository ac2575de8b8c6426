//! The columns that an expression can name.

use super::{Binder, Typed};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct ScopeColumn {
    pub name: String,
    pub value: Typed,
    /// `*` leaves it out.
    pub is_hidden: bool,
}

/// The columns of one `FROM`.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// Each table's alias, with its columns.
    pub tables: Vec<(String, Vec<ScopeColumn>)>,
    /// The columns that need no table's name. One that a `USING` joins on is here once.
    pub columns: Vec<ScopeColumn>,
}

impl Scope {
    pub fn of_table(alias: String, columns: Vec<ScopeColumn>) -> Self {
        Self { tables: vec![(alias, columns.clone())], columns }
    }

    pub fn beside(mut self, other: Self) -> Self {
        self.tables.extend(other.tables);
        self.columns.extend(other.columns);
        self
    }

    pub fn table(&self, alias: &str) -> Option<&[ScopeColumn]> {
        self.tables.iter().find(|(own, _)| own == alias).map(|(_, columns)| columns.as_slice())
    }

    pub fn column(&self, name: &str) -> Result<Option<Typed>> {
        only(&self.columns, name)
    }
}

fn only(columns: &[ScopeColumn], name: &str) -> Result<Option<Typed>> {
    let mut found = columns.iter().filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (_, Some(_)) => Err(Error::invalid(format!("the column `{name}` is ambiguous"))),
        (first, None) => Ok(first.map(|column| column.value.clone())),
    }
}

impl Binder<'_> {
    /// The column of the innermost query that has it. A schema before the table's name adds nothing.
    pub(super) fn column(&mut self, parts: &[String]) -> Result<Option<Typed>> {
        let mut scopes = self.scopes.iter().rev();
        let found = match parts {
            [.., table, name] => {
                scopes.find_map(|scope| scope.table(table)).and_then(|all| only(all, name).transpose())
            }
            [name] => scopes.find_map(|scope| scope.column(name).transpose()),
            [] => None,
        };
        let found = found.transpose()?;
        self.reads.extend(found.iter().flat_map(|column| column.expr.slots()));
        Ok(found)
    }

    pub(super) fn within<T>(&mut self, scope: Scope, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope);
        let bound = bind(self);
        self.scopes.pop();
        bound
    }
}
