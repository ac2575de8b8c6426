//! The lengths of time that all models use, and what a contract may choose.

/// Messages are counted in slots of this many seconds.
pub const SLOT: i64 = 300;
pub const HOUR: i64 = 3_600;
pub const DAY: i64 = 86_400;
pub const PER_HOUR: i64 = HOUR / SLOT;
/// For how many days a series is remembered, and how many it needs before it is judged.
pub const MEMORY_DAYS: i64 = 36;
pub const LEAST_DAYS: i64 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub zone: chrono_tz::Tz,
    /// By how much every margin is multiplied.
    pub width: f64,
}
