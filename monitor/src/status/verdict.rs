//! The four statuses that an objective can have.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Skipped,
    Ok,
    Unknown,
    Breached,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Ok, Self::Breached, Self::Unknown, Self::Skipped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Ok => "ok",
            Self::Unknown => "unknown",
            Self::Breached => "breached",
        }
    }
}
