//! Single values: numbers, times and the scalars of wire formats.

pub mod moment;
pub mod number;
pub mod scalar;
pub mod time;
