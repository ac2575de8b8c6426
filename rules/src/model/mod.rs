//! What a contract is, whichever format it was read from.

pub(crate) mod contract;
pub(crate) mod database_type;
pub(crate) mod duration;
pub(crate) mod field;
pub(crate) mod learned;
pub(crate) mod mistake;
pub(crate) mod number;
pub(crate) mod objective;
pub(crate) mod path;
pub(crate) mod pii;
pub(crate) mod pii_values;
pub(crate) mod schedule;
