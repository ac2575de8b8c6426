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
mod silence;
mod traffic;

pub use measures::{Aggregates, Delays, Group, MAX_SEGMENTS, NullShares};
pub use reading::{Band, Basis, Reading, Surprise};
pub use silence::Quiet;
pub use traffic::{Arrivals, Traffic};

/// Messages are counted in slots of this many seconds.
pub const SLOT: i64 = 300;
pub const HOUR: i64 = 3_600;
pub const DAY: i64 = 86_400;
/// For how many days a series is remembered, and how many it needs before it is judged.
pub const MEMORY_DAYS: i64 = 36;
pub const LEAST_DAYS: i64 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub zone: chrono_tz::Tz,
    /// By how much every margin is multiplied.
    pub width: f64,
}
