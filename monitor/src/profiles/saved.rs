//! Profiles as attachments of a checkpoint. `docs/state-format.md` has the layout.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use stipule_decode::record::{Fields, put_bytes, put_integer};
use stipule_engine::Attachment;
use stipule_profile::{Layout, Period, Suspicion};

use super::periods::{Part, Periods, damaged, put_period, read_periods};
use super::{Profile, Profiles};
use crate::contracts::LoadedContract;

/// Profiles on their way to a checkpoint or to the next monitor.
pub enum SavedProfiles {
    /// Each with its periods at one point of the topics.
    Carried(Vec<(Arc<Profile>, Arc<Periods>)>),
    /// All attachments of a checkpoint.
    Stored(BTreeMap<String, Attachment>),
}

impl Default for SavedProfiles {
    fn default() -> Self {
        Self::Carried(Vec::new())
    }
}

impl Profiles {
    /// No lane may be at work.
    pub fn save(&self) -> SavedProfiles {
        SavedProfiles::Carried(self.all.iter().map(|profile| (profile.clone(), profile.periods())).collect())
    }
}

/// The name of the attachment with a contract's open hours. Those of its parts start with it.
fn open_name(contract: &str) -> String {
    format!("{contract}:profile")
}

impl Part {
    fn suffix(self) -> String {
        match self {
            Self::Days => ".days".into(),
            Self::Sketches(day) => format!(".sketches.{day}"),
            Self::Hours(day) => format!(".hours.{day}"),
        }
    }

    fn with_suffix(suffix: &str) -> Option<Self> {
        match suffix.rsplit_once('.')? {
            ("", "days") => Some(Self::Days),
            (".sketches", day) => day.parse().ok().map(Self::Sketches),
            (".hours", day) => day.parse().ok().map(Self::Hours),
            _ => None,
        }
    }
}

impl SavedProfiles {
    pub fn into_attachments(self) -> BTreeMap<String, Attachment> {
        let carried = match self {
            Self::Carried(carried) => carried,
            Self::Stored(attachments) => return attachments,
        };
        let mut attachments = BTreeMap::new();
        for (profile, periods) in carried {
            if periods.open_hours.is_empty() && periods.parts.is_empty() {
                continue;
            }
            let name = open_name(profile.name());
            for (part, stored) in &periods.parts {
                attachments.insert(format!("{name}{}", part.suffix()), stored.clone());
            }
            let mut out = Vec::new();
            put_bytes(profile.loaded.subscription().as_bytes(), &mut out);
            put_integer(periods.newest, &mut out);
            put_integer(periods.closed_until, &mut out);
            put_bytes(&profile.layout.write_each(&periods.suspicions, Suspicion::write), &mut out);
            for (start, period) in &periods.open_hours {
                put_period(*start, &period.to_bytes(&profile.layout), &mut out);
            }
            attachments.insert(name, Attachment::for_one_checkpoint(&out));
        }
        attachments
    }
}

/// The periods of a contract, or none if they were those of another topic.
pub(super) fn read(
    loaded: &LoadedContract,
    layout: &Layout,
    attachments: &BTreeMap<String, Attachment>,
) -> io::Result<Periods> {
    let mut periods = Periods::new(layout);
    let name = open_name(&loaded.contract.name);
    let Some(open) = attachments.get(&name) else { return Ok(periods) };
    let bytes = open.read()?;
    let mut from = Fields(&bytes);
    if from.bytes() != Some(loaded.subscription().as_bytes()) {
        return Ok(periods);
    }
    periods.newest = from.integer().ok_or_else(damaged)?;
    periods.closed_until = from.integer().ok_or_else(damaged)?;
    periods.suspicions = from.bytes().and_then(|bytes| layout.read_each(bytes, Suspicion::read)).ok_or_else(damaged)?;
    for (start, bytes) in read_periods(from.0)? {
        periods.open_hours.insert(start, Period::from_bytes(layout, bytes).ok_or_else(damaged)?);
    }
    for (other, stored) in attachments.range(name.clone()..) {
        let Some(suffix) = other.strip_prefix(&name) else { break };
        if let Some(part) = Part::with_suffix(suffix) {
            periods.parts.insert(part, stored.clone());
        }
    }
    Ok(periods)
}
