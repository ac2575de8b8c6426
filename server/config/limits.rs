//! `limits`: the engine's bounds, with sizes that may be written as `64 MiB`.

use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use stipule_engine::Limits;

use super::error::unknown_key;
use super::value::{self, FromText};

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

#[derive(Deserialize)]
#[serde(transparent)]
struct Amount(#[serde(deserialize_with = "value::one")] u64);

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

pub(super) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Limits, D::Error> {
    from.deserialize_map(Overrides)
}

struct Overrides;

impl<'de> Visitor<'de> for Overrides {
    type Value = Limits;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of limits")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut stated: A) -> Result<Limits, A::Error> {
        let mut limits = serde_json::to_value(Limits::default()).map_err(A::Error::custom)?;
        while let Some(key) = stated.next_key::<String>()? {
            if limits.get(&key).is_none() {
                let known = limits.as_object().into_iter().flat_map(|limits| limits.keys().map(String::as_str));
                return Err(A::Error::custom(unknown_key(&key, &known.collect::<Vec<_>>())));
            }
            limits[key] = Value::from(stated.next_value::<Amount>()?.0);
        }
        serde_json::from_value(limits).map_err(A::Error::custom)
    }
}
