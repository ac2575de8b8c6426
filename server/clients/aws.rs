//! Credentials from AWS's standard chain, and requests signed with them.
//!
//! AWS's libraries log key ids and whole requests, so they run with the log turned off. Their errors are passed on.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail, ensure};
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{SignableRequest, SigningInstructions, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use tracing::subscriber::{NoSubscriber, with_default};

use super::expiring::{ASSUMED_LIFETIME, CredentialCache, Expiring};
use super::thread::apart;
use crate::config::{AwsSettings, is_region};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Who stipule is in one region.
pub(super) struct AwsIdentity {
    pub region: String,
    settings: AwsSettings,
    /// Keys from the config, which take the place of the chain.
    keys: Option<Credentials>,
    cache: CredentialCache<Credentials>,
}

impl AwsIdentity {
    /// Asks the chain for the region if `settings` has none. Credentials are looked for when they are first needed.
    pub fn new(settings: AwsSettings, keys: Option<Credentials>) -> anyhow::Result<Self> {
        let region = match &settings.region {
            Some(region) => region.clone(),
            None => block_on(async || loader(&settings).load().await.region().map(Region::to_string))?
                .context("no region of AWS is known; set `region` under `aws` in the config, or AWS_REGION")?,
        };
        ensure!(is_region(&region), "the region in AWS's variables or profile is not a name such as eu-west-1");
        Ok(Self { region, settings, keys, cache: CredentialCache::new() })
    }

    pub fn credentials(&self) -> anyhow::Result<Credentials> {
        let fetch = || {
            let credentials =
                block_on(async || self.fetch().await).flatten().context("cannot get credentials for AWS")?;
            let expires_at = credentials.expiry().unwrap_or(SystemTime::now() + ASSUMED_LIFETIME);
            ensure!(expires_at > SystemTime::now(), "the credentials for AWS have expired");
            Ok(Expiring { value: credentials, expires_at })
        };
        Ok(self.cache.get(fetch)?.value)
    }

    /// AWS has refused the credentials, so the next request looks for others.
    pub fn forget(&self) {
        self.cache.forget();
    }

    /// The chain is built anew each time, since it would never read a file of keys again.
    async fn fetch(&self) -> anyhow::Result<Credentials> {
        let mut loader = loader(&self.settings).region(Region::new(self.region.clone()));
        if let Some(keys) = &self.keys {
            loader = loader.credentials_provider(keys.clone());
        }
        let config = loader.load().await;
        let found = match &self.settings.role_arn {
            Some(role) => {
                let mut provider = AssumeRoleProvider::builder(role).session_name("stipule").configure(&config);
                if let Some(id) = &self.settings.external_id {
                    provider = provider.external_id(id.expose());
                }
                provider.build().await.provide_credentials().await
            }
            None => config.credentials_provider().context("the chain is empty")?.provide_credentials().await,
        };
        match found {
            Err(CredentialsError::CredentialsNotLoaded(_)) => {
                bail!("there are none in the environment, the profile, a web identity, the container or the instance")
            }
            found => Ok(found?),
        }
    }
}

/// Signature Version 4. Gives the headers or the parameters to add to the request.
pub(super) fn sign(
    request: SignableRequest<'_>,
    credentials: Credentials,
    (region, service): (&str, &str),
    settings: SigningSettings,
    now: SystemTime,
) -> anyhow::Result<SigningInstructions> {
    let identity = credentials.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name(service).time(now);
    let parameters = parameters.settings(settings).build()?.into();
    let signed = with_default(NoSubscriber::new(), || aws_sigv4::http_request::sign(request, &parameters))?;
    Ok(signed.into_parts().0)
}

fn loader(settings: &AwsSettings) -> ConfigLoader {
    let http = Builder::new().build_with_connector_fn(|timeouts, runtime| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(timeouts.cloned());
        connector.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    });
    let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http);
    match &settings.profile {
        Some(profile) => loader.profile_name(profile),
        None => loader,
    }
}

fn block_on<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> anyhow::Result<T> {
    apart(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let limited = async { tokio::time::timeout(TIMEOUT, work()).await };
        let outcome = with_default(NoSubscriber::new(), || runtime.block_on(limited));
        // A lookup of a name that hangs is not waited for.
        runtime.shutdown_background();
        outcome.map_err(|_| anyhow!("no answer came within {} seconds", TIMEOUT.as_secs()))
    })
}
