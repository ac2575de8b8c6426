//! How dbt names columns and tables.

use crate::read::Loader;
use crate::read::table::contract_name;

/// What a test is about. dbt pastes it into SQL, so it need not be a column.
#[derive(Clone)]
pub(super) enum Subject {
    Column(String),
    Expression(String),
}

impl Subject {
    pub fn of(written: &str, is_quoted: bool) -> Self {
        let name = unquoted(written);
        match !is_quoted && name == written && written.contains(['(', '|', '.', ':']) {
            true => Self::Expression(written.into()),
            false => Self::Column(name.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Column(name) | Self::Expression(name) => name,
        }
    }
}

/// A name without the quotes of SQL.
pub(super) fn unquoted(name: &str) -> &str {
    let within =
        |[open, close]: [char; 2]| name.strip_prefix(open)?.strip_suffix(close).filter(|it| !it.contains(close));
    [['"', '"'], ['`', '`'], ['[', ']']].into_iter().find_map(within).unwrap_or(name)
}

/// The contract of `ref('orders')`, `source('shop', 'orders')` or `shop.orders`.
pub(super) fn contract_of(reference: &str, loader: &Loader) -> String {
    let positional = reference.split('=').next().unwrap_or_default();
    let names: Vec<_> = positional.split(['\'', '"']).skip(1).step_by(2).collect();
    match names[..] {
        [source, table] if reference.contains("source(") => contract_name(table, source, loader),
        [.., last] => last.into(),
        [] => reference.rsplit('.').next().unwrap_or(reference).trim().into(),
    }
}
