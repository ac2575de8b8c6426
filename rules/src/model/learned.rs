//! Objectives whose limits are learned from the past.

use std::fmt;
use std::time::Duration;

use crate::Share;

/// How small a surprise is worth an incident.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Sensitivity {
    Low,
    #[default]
    Normal,
    High,
}

/// As a limit that is learned is named.
impl fmt::Display for Sensitivity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => f.write_str("learned"),
            other => write!(f, "learned, with {} sensitivity", <&str>::from(other)),
        }
    }
}

/// In how many messages a field may be NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NullRate {
    AtMost(Share),
    Learned(Sensitivity),
}

impl fmt::Display for NullRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(share) => share.fmt(f),
            Self::Learned(sensitivity) => sensitivity.fmt(f),
        }
    }
}

/// A rule that an aggregate stays as it usually is.
#[derive(Clone, Debug, PartialEq)]
pub struct LearnedRule {
    pub aggregate: String,
    pub filter: Option<String>,
    pub by: Vec<String>,
    /// Over which it is taken. It is whole slots, and divides a day.
    pub(crate) window: Option<Duration>,
    pub(crate) min_rows: Option<u64>,
    pub(crate) sensitivity: Sensitivity,
}

/// How a compiled objective learns.
#[derive(Clone, Debug, PartialEq)]
pub struct Learning {
    pub observed: Observed,
    pub sensitivity: Sensitivity,
    /// Differs exactly when its history would mean something else.
    pub identity: String,
    /// No severity is stated, so every surprise but an outage is a warning.
    pub pages_only_for_outages: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Volume,
    /// The silences, and how late events arrive.
    Freshness,
    /// Counted in this column of the contract's view of NULLs.
    Nulls {
        column: String,
        min_rows: Option<u64>,
    },
    Aggregate {
        text: String,
        period: Duration,
        kind: AggregateKind,
        min_rows: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    /// It grows with the messages, as a count and a sum do.
    Total,
    /// A sample of the messages gives about the same, as with an average.
    Typical,
    Other,
}

impl Learning {
    /// Messages and NULLs are counted in slots of this length.
    pub const SLOT: Duration = Duration::from_mins(5);
}
