//! Sketches the values of a contract's fields: NULLs, distinct values, range, quantiles and commonest values.
//!
//! **A sketch has a fixed size, whatever its values are.** It is exact while it has few distinct values. The same
//! messages in the same order give the same sketch, however they are cut into batches and wherever it is stored in
//! between. Counts, distinct values and the range do not depend on the order either.
//!
//! All work for each value is in this crate, which is fully optimised. What its types `write` is a stored format.

mod digest;
mod distinct;
mod estimates;
mod frequent;
mod layout;
mod period;
mod sketch;
mod summary;
mod suspicion;
mod tally;
mod value;

pub use layout::{Layout, MAX_FIELDS, ProfiledField};
pub use period::{Period, hours};
pub use summary::{QUANTILES, Shown, Summary};
pub use suspicion::Suspicion;
pub use value::{Value, ValueKind};
