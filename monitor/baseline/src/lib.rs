//! Learns what is usual for a series, by the hour and the weekday, and tells what is not.
//!
//! A value is compared with those of the same local time on comparable days: the last ten weekdays or weekend days, and
//! the same weekday of the last five weeks. It is a surprise if it lies further outside their range than chance and
//! the series' own past errors explain. The times of surprises are left out of later comparisons.
//!
//! **The same observations always give the same results.** There is no clock here, and times are seconds since 1970.
//! The names of the fields of all that derives `Serialize` are a stored format.

mod band;
mod calendar;
mod forecast;
mod history;
mod measures;
mod pauses;
mod reading;
mod scale;
mod series;
mod settings;
mod silence;
mod traffic;

pub use measures::{Aggregates, Delays, Group, MAX_SEGMENTS, NullShares};
pub use reading::{Band, Basis, Reading, Surprise};
pub use settings::{DAY, HOUR, LEAST_DAYS, MEMORY_DAYS, SLOT, Settings};
pub use silence::Quiet;
pub use traffic::{Arrivals, Traffic};
