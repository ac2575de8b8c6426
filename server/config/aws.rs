//! `aws`: who stipule is to MSK and Glue, where AWS's usual variables and files do not say.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::value::{self, Secret};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AwsSettings {
    #[serde(deserialize_with = "region")]
    pub region: Option<String>,
    #[serde(deserialize_with = "value::optional")]
    pub profile: Option<String>,
    /// A role to assume with the credentials that are found.
    #[serde(deserialize_with = "value::optional")]
    pub role_arn: Option<String>,
    #[serde(deserialize_with = "value::optional_credential")]
    pub external_id: Option<Secret>,
}

/// Whether the text can be a part of a host's name, as a region is.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(super) fn region<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let region: String = value::one(from)?;
    if is_region(&region) { Ok(Some(region)) } else { Err(D::Error::custom("expected a region, such as eu-west-1")) }
}

pub(super) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<AwsSettings, D::Error> {
    let settings: AwsSettings = value::section(from)?;
    if settings.external_id.is_some() && settings.role_arn.is_none() {
        return Err(D::Error::custom("`external_id` needs a `role_arn`"));
    }
    Ok(settings)
}
