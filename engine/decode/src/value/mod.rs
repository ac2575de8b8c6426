//! Single values: numbers and times, and whether they fit the type of their column.

pub mod connect;
pub mod misfit;
pub mod moment;
pub mod number;
pub mod scalar;
pub mod time;
