//! The status of objectives, and the rows of the views that hold it.

mod objective;
pub mod rows;
pub mod table;

pub use objective::{BurnWindow, ContractStatus, ObjectiveStatus, Status};
