//! What the monitor reports and alerts act on: the status of each objective, and rows for the monitor's tables.

pub mod standing;
pub mod table;
