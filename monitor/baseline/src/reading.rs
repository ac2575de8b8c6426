//! What is said of a series at one time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub value: f64,
    /// The value is that of the `window` seconds before `until`, which had `messages`.
    pub until: i64,
    pub window: i64,
    pub messages: u64,
    pub basis: Basis,
    /// None while there is no basis for one.
    pub band: Option<Band>,
    pub surprise: Option<Surprise>,
}

/// The values that are no surprise, and the likeliest of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub low: f64,
    pub usual: f64,
    pub high: f64,
}

/// What a value is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Nothing, since only this many whole days have been seen.
    TooFewDays(i64),
    /// Nothing, since this time has not been seen on a day of this kind: a weekday, or a day of the weekend.
    NoLikeDay,
    /// Other days only, since this weekday has not been seen.
    OtherDays,
    SameWeekday,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surprise {
    pub since: i64,
    pub is_high: bool,
    /// There were no messages, or nearly none.
    pub is_outage: bool,
}
