//! `registry`: where the schemas that messages name are kept.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use reqwest::Url;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use stipule_decode::Schemas;
use stipule_rules::Subjects;

use super::value::{self, Secret};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegistryKind {
    #[default]
    Confluent,
    Apicurio3,
    Apicurio2,
    Glue,
}

impl value::Word for RegistryKind {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RegistrySettings {
    #[serde(rename = "type", deserialize_with = "value::one")]
    pub kind: RegistryKind,
    /// It may hold a password.
    #[serde(deserialize_with = "value::optional")]
    pub url: Option<Secret<Url>>,
    #[serde(deserialize_with = "value::optional")]
    pub username: Option<String>,
    #[serde(deserialize_with = "value::optional")]
    pub password: Option<Secret>,
    #[serde(deserialize_with = "value::optional_credential")]
    pub token: Option<Secret>,
    /// A PEM file of the authorities to trust in place of the system's.
    #[serde(deserialize_with = "value::optional")]
    pub ca: Option<PathBuf>,
    #[serde(deserialize_with = "value::optional")]
    pub region: Option<String>,
    #[serde(deserialize_with = "value::optional_credential")]
    pub access_key_id: Option<Secret>,
    #[serde(deserialize_with = "value::optional_credential")]
    pub secret_access_key: Option<Secret>,
    #[serde(deserialize_with = "value::optional_credential")]
    pub session_token: Option<Secret>,
}

impl RegistrySettings {
    fn check(&self) -> anyhow::Result<()> {
        let is_glue = self.kind == RegistryKind::Glue;
        let is_region = |region: &str| region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let has_aws = self.region.is_some() || self.access_key_id.is_some() || self.session_token.is_some();
        ensure!(is_glue || self.url.is_some(), "the registry needs a `url`");
        ensure!(is_glue || !has_aws, "`region` and the keys of AWS are for `type: glue`");
        if is_glue {
            ensure!(self.region.as_deref().is_some_and(is_region), "Glue needs a `region`, such as eu-west-1");
            ensure!(self.username.is_none() && self.token.is_none(), "Glue takes the keys of AWS only");
        }
        ensure!(self.username.is_some() == self.password.is_some(), "`username` and `password` go together");
        ensure!(self.username.is_none() || self.token.is_none(), "give a `username` or a `token`, not both");
        ensure!(
            self.access_key_id.is_some() == self.secret_access_key.is_some(),
            "`access_key_id` and `secret_access_key` go together"
        );
        Ok(())
    }
}

pub(super) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Option<RegistrySettings>, D::Error> {
    let settings = Option::<RegistrySettings>::deserialize(from)?;
    settings.iter().try_for_each(RegistrySettings::check).map_err(D::Error::custom)?;
    Ok(settings)
}

/// A registry as the engine and the readers of contracts take it.
#[derive(Clone)]
pub struct RegistryConnection {
    pub schemas: Arc<Schemas>,
    pub subjects: Arc<dyn Subjects>,
}

impl std::fmt::Debug for RegistryConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.schemas.fmt(f)
    }
}
