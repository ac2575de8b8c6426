//! `limits`: the engine's bounds, with sizes that may be written as `64 MiB`.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, json};
use stipule_decode::Limits;

use super::error::unknown_key;
use super::value::{self, FromText, Value};

const UNITS: [(&str, u64); 7] = [
    ("", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
];

/// Far above any machine, and far enough below the largest integer that sums and changes of unit cannot overflow.
const MAX_AMOUNT: u64 = 1 << 42;

impl FromText for u64 {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        let text = text.trim().to_lowercase().replace('_', "");
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|(name, _)| *name == unit.trim());
        let amount = unit.and_then(|(_, size)| digits.parse::<Self>().ok()?.checked_mul(*size));
        amount
            .filter(|amount| (1..=MAX_AMOUNT).contains(amount))
            .ok_or_else(|| E::custom("expected a whole number from 1 to 4096 GiB, such as `1000` or `64 MiB`"))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Key(String);

impl TryFrom<String> for Key {
    type Error = anyhow::Error;

    fn try_from(key: String) -> anyhow::Result<Self> {
        let defaults = json!(Limits::default());
        let known: Vec<_> = defaults.as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
        anyhow::ensure!(known.contains(&key.as_str()), unknown_key(&key, &known));
        Ok(Self(key))
    }
}

pub(super) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Limits, D::Error> {
    let stated: BTreeMap<Key, Value<u64>> = value::section(from)?;
    let stated = stated.into_iter().map(|(Key(key), Value(amount))| (key, amount));
    serde_json::from_value(stated.collect()).map_err(D::Error::custom)
}
