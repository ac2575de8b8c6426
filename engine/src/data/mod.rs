//! Changes, rows and their types, and how a value is masked.

pub(crate) mod cells;
pub(crate) mod change;
pub(crate) mod mask;
pub(crate) mod row;
pub(crate) mod runs;
