//! The wall clock, and times as people type them.

use chrono::{DateTime, Utc};
use stipule_decode::Micros;
use stipule_monitor::time::micros;

#[derive(Debug, thiserror::Error)]
#[error("expected a time such as 2026-03-01T10:00:00Z, or how long ago, such as 1h")]
pub struct NotATime;

pub fn now() -> Micros {
    Utc::now().timestamp_micros()
}

/// Reads RFC 3339, the same in UTC without an offset, a date, or how long ago.
pub fn parse_instant(text: &str) -> Result<Micros, NotATime> {
    let spelled = text.trim().replacen(' ', "T", 1);
    for ending in ["", "Z", ":00Z", "T00:00:00Z"] {
        if let Ok(at) = DateTime::parse_from_rfc3339(&format!("{spelled}{ending}")) {
            return Ok(at.timestamp_micros());
        }
    }
    let length = stipule_rules::parse_duration(text).map_err(|_| NotATime)?;
    Ok(now().saturating_sub(micros(length)))
}
