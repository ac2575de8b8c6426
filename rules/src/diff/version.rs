//! Versions as people write them: `2`, `1.10`, `v1.2.0`, `2.0.0-rc.1`.

use serde::Serialize;

/// A part of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "snake_case")]
pub enum Bump {
    Patch,
    Minor,
    Major,
}

impl Bump {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

const PARTS: [Bump; 3] = [Bump::Major, Bump::Minor, Bump::Patch];

/// Major, minor and patch, where a part that is left out is 0.
pub(crate) fn numbers(version: Option<&str>) -> Option<[u64; 3]> {
    let core = version?.trim_start_matches(['v', 'V']).split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let mut parts = core.split('.').map(|part| part.parse().ok());
    Some([parts.next()??, parts.next().flatten().unwrap_or(0), parts.next().flatten().unwrap_or(0)])
}

/// The greatest part that rose.
pub(super) fn risen(old: Option<&str>, new: Option<&str>) -> Option<Bump> {
    let old = numbers(old)?;
    let new = numbers(new)?;
    (0..3).find(|&part| old[part] != new[part]).filter(|_| new > old).map(|part| PARTS[part])
}

/// The next version, with as many parts as the old one has or the bump needs.
pub(super) fn raised(old: &str, bump: Bump) -> Option<String> {
    let mut parts = numbers(Some(old))?;
    let index = PARTS.iter().position(|part| *part == bump)?;
    parts[index] = parts[index].checked_add(1)?;
    parts[index + 1..].fill(0);
    let shown: Vec<_> = parts.iter().take(old.split('.').count().max(index + 1)).map(u64::to_string).collect();
    let prefix = &old[..old.len() - old.trim_start_matches(['v', 'V']).len()];
    Some(format!("{prefix}{}", shown.join(".")))
}
