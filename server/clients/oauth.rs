//! OAuth's bearer tokens, for Kafka and for the registry. No error quotes a token, a URL or an answer.

use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use serde_json::Value;

use super::expiring::{ASSUMED_LIFETIME, CredentialCache, Expiring};
use crate::config::OAuthClient;

const MAX_TOKEN_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// RFC 6749, section 5.2. Any other text from the endpoint may hold a secret.
const ERRORS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// Gets tokens for client credentials (RFC 6749, section 4.4).
pub(super) struct TokenEndpoint {
    client: OAuthClient,
    cache: CredentialCache<String>,
}

impl TokenEndpoint {
    pub fn new(client: OAuthClient) -> Self {
        Self { client, cache: CredentialCache::new() }
    }

    pub fn token(&self) -> anyhow::Result<Expiring<String>> {
        self.cache.get(|| self.ask().context("cannot get a token from the token endpoint"))
    }

    pub fn forget(&self) {
        self.cache.forget();
    }

    fn ask(&self) -> anyhow::Result<Expiring<String>> {
        let OAuthClient { token_url, client_id, client_secret, scope } = &self.client;
        super::crypto::install();
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if token_url.expose().scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let form = [("grant_type", Some("client_credentials")), ("scope", scope.as_deref())];
        let request = client.build()?.post(token_url.expose().clone());
        let request = request.basic_auth(client_id, Some(client_secret.expose())).form(&form);
        let response = request.send().map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let answer: Option<Value> = serde_json::from_reader(response.take(MAX_TOKEN_BYTES)).ok();
        let error = answer.as_ref().and_then(|answer| answer["error"].as_str()).filter(|code| ERRORS.contains(code));
        ensure!(
            status.is_success(),
            "it answered {status}{}",
            error.map(|code| format!(" ({code})")).unwrap_or_default()
        );
        let answer = answer.context("its answer is not JSON")?;
        let lifetime = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        token(answer["access_token"].as_str().context("its answer has no access_token")?, lifetime)
    }
}

/// Checks a token, and finds out when it expires.
pub(super) fn token(value: &str, lifetime_seconds: Option<i64>) -> anyhow::Result<Expiring<String>> {
    // librdkafka would quote a token that it finds malformed.
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte);
    ensure!(!value.is_empty() && value.bytes().all(is_legal), "it holds something other than one token");
    let now = SystemTime::now();
    // No token lasts for longer than this, which keeps every sum of times in range.
    let seconds = |seconds: i64| Duration::from_secs(seconds.clamp(0, 1 << 36).unsigned_abs());
    let stated = lifetime_seconds.map(|lifetime| now + seconds(lifetime));
    let claimed = || claimed_expiry(value).map(|at| SystemTime::UNIX_EPOCH + seconds(at));
    let expires_at = stated.or_else(claimed).unwrap_or(now + ASSUMED_LIFETIME);
    ensure!(expires_at > now, "the token has expired");
    Ok(Expiring { value: value.to_owned(), expires_at })
}

/// The `exp` of a JSON Web Token. Checking its signature is for the service.
fn claimed_expiry(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Some(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64)
}
