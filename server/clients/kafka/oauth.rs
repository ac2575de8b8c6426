//! Tokens for Kafka's SASL OAUTHBEARER, from a file or for client credentials.
//!
//! They are set by the usual Kafka properties. librdkafka would fetch tokens only if it were built with libcurl.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::Utc;
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use serde_json::Value;
use stipule_source::kafka::{BearerToken, KafkaSettings};

const PREFIX: &str = "sasl.oauthbearer.";
const MAX_TOKEN_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// A token that does not say when it expires is fetched again well within this time.
const ASSUMED_LIFETIME_SECONDS: i64 = 300;

struct Credentials {
    url: Url,
    id: String,
    secret: String,
    scope: Option<String>,
}

/// Takes the properties about tokens out of `settings`, and puts a source of tokens in their place.
pub(super) fn provide_tokens(settings: &mut KafkaSettings) -> anyhow::Result<()> {
    let mut stated: BTreeMap<_, _> = settings.properties.extract_if(.., |name, _| name.starts_with(PREFIX)).collect();
    let mechanism = ["sasl.mechanism", "sasl.mechanisms"].iter().find_map(|name| settings.properties.get(*name));
    if mechanism.is_none_or(|mechanism| mechanism != "OAUTHBEARER") {
        ensure!(stated.is_empty(), "the Kafka properties {PREFIX}* need sasl.mechanism: OAUTHBEARER");
        return Ok(());
    }
    stated.remove("sasl.oauthbearer.method");
    let scope = stated.remove("sasl.oauthbearer.scope");
    let mut take = |name: &str| {
        stated
            .remove(&format!("{PREFIX}{name}"))
            .with_context(|| format!("OAUTHBEARER needs the Kafka property {PREFIX}{name}"))
    };
    let url =
        Url::parse(&take("token.endpoint.url")?).ok().filter(|url| ["file", "http", "https"].contains(&url.scheme()));
    let url =
        url.with_context(|| format!("{PREFIX}token.endpoint.url must start with https://, http:// or file:///"))?;
    let fetch: Box<dyn Fn() -> anyhow::Result<BearerToken> + Send + Sync> = if url.scheme() == "file" {
        let path = url.to_file_path().ok().context("the URL of a token file is file:// and an absolute path")?;
        Box::new(move || read(&path).with_context(|| format!("cannot read a token from {}", path.display())))
    } else {
        let credentials = Credentials { url, id: take("client.id")?, secret: take("client.secret")?, scope };
        Box::new(move || credentials.ask().context("cannot get a token from the token endpoint"))
    };
    if let Some(name) = stated.keys().next() {
        bail!("the Kafka property {name:?} is not supported with this token endpoint");
    }
    settings.token = Some(Arc::new(move || fetch().map_err(|error| stipule_source::SourceError(format!("{error:#}")))));
    Ok(())
}

/// It is read anew for each token, since whatever wrote it will replace it in time.
fn read(path: &Path) -> anyhow::Result<BearerToken> {
    token(crate::config::read_text(path)?.trim(), None)
}

impl Credentials {
    /// RFC 6749, section 4.4. Neither the URL nor the answer is quoted, since either may hold a secret.
    fn ask(&self) -> anyhow::Result<BearerToken> {
        crate::clients::crypto::install();
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let form = [("grant_type", Some("client_credentials")), ("scope", self.scope.as_deref())];
        let request = client.build()?.post(self.url.clone()).basic_auth(&self.id, Some(&self.secret)).form(&form);
        let response = request.send().map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let answer: Value =
            serde_json::from_reader(response.take(MAX_TOKEN_BYTES)).ok().context("its answer is not JSON")?;
        let lifetime = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        token(answer["access_token"].as_str().context("its answer has no access_token")?, lifetime)
    }
}

fn token(value: &str, lifetime_seconds: Option<i64>) -> anyhow::Result<BearerToken> {
    // librdkafka would quote a token that it finds malformed.
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte);
    ensure!(!value.is_empty() && value.bytes().all(is_legal), "it holds something other than one token");
    let now = Utc::now().timestamp();
    let stated = lifetime_seconds.map(|seconds| now.saturating_add(seconds));
    let expires_at = stated.or_else(|| claimed_expiry(value)).unwrap_or(now + ASSUMED_LIFETIME_SECONDS);
    ensure!(expires_at > now, "the token has expired");
    Ok(BearerToken::new(value.to_owned(), expires_at.saturating_mul(1_000_000)))
}

/// The `exp` of a JSON Web Token. Checking its signature is for the broker.
fn claimed_expiry(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Some(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provided(properties: &[(&str, &str)]) -> anyhow::Result<KafkaSettings> {
        let mut settings = KafkaSettings::default();
        settings.properties.insert("sasl.mechanism".into(), "OAUTHBEARER".into());
        settings.properties.extend(properties.iter().map(|(name, value)| (format!("{PREFIX}{name}"), (*value).into())));
        provide_tokens(&mut settings).map(|()| settings)
    }

    #[test]
    fn a_token_file_is_read_each_time_and_never_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let url = Url::from_file_path(file.path()).unwrap();
        let source = provided(&[("token.endpoint.url", url.as_str())]).unwrap().token.unwrap();
        let from = |text: &str| {
            std::fs::write(file.path(), text).unwrap();
            source()
        };
        let jwt = |claims: &str| format!("e30.{}.", URL_SAFE_NO_PAD.encode(claims));
        assert_eq!(from("\u{feff}opaque\r\n").unwrap().value, "opaque");
        assert_eq!(from(&jwt(r#"{"exp": 9e9}"#)).unwrap().expires_at, 9_000_000_000_000_000);
        assert!(from(&jwt(r#"{"exp": 1}"#)).err().unwrap().0.ends_with("the token has expired"));
        assert!(from("Bearer hunter2").is_err_and(|error| !error.0.contains("hunter2")));
    }

    #[test]
    fn what_is_missing_or_unsupported_is_named() {
        let error = |properties| provided(properties).unwrap_err().to_string();
        assert!(error(&[]).ends_with("token.endpoint.url"));
        assert!(error(&[("token.endpoint.url", "token.txt")]).contains("must start with"));
        assert!(error(&[("token.endpoint.url", "http://127.0.0.1/"), ("client.id", "a")]).ends_with("client.secret"));
        assert!(error(&[("token.endpoint.url", "file:///t"), ("extensions", "a=b")]).contains("extensions"));
    }
}
