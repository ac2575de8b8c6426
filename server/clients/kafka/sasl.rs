//! The SASL mechanisms that need stipule's help: OAUTHBEARER, MSK's IAM and Kerberos.
//!
//! They are set by the usual Kafka properties. librdkafka would fetch tokens only if it were built with libcurl.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use rdkafka::ClientConfig;
use reqwest::Url;
use stipule_source::SourceError;
use stipule_source::kafka::{BearerToken, KafkaSettings, TokenSource};

use super::msk::MskSigner;
use crate::clients::expiring::Expiring;
use crate::clients::oauth::{self, TokenEndpoint};
use crate::config::{AwsSettings, OAuthClient, Secret, read_text};

const PREFIX: &str = "sasl.oauthbearer.";
const MECHANISM: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];
const PROTOCOL: &str = "security.protocol";

type Properties = BTreeMap<String, String>;

/// Takes the properties about tokens out of `settings`, and puts a source of tokens in their place.
pub(super) fn prepare(settings: &mut KafkaSettings, aws: &AwsSettings) -> anyhow::Result<()> {
    let properties = &mut settings.properties;
    let stated: Properties = properties.extract_if(.., |name, _| name.starts_with(PREFIX)).collect();
    let mechanism = MECHANISM.iter().find_map(|name| properties.get(*name)).cloned();
    ensure!(
        stated.is_empty() || mechanism.as_deref() == Some("OAUTHBEARER"),
        "the Kafka properties {PREFIX}* need sasl.mechanism: OAUTHBEARER"
    );
    let uses_sasl = properties.get(PROTOCOL).is_some_and(|protocol| protocol.to_lowercase().starts_with("sasl"));
    match mechanism.as_deref() {
        Some("OAUTHBEARER") => settings.token = Some(oauth_tokens(stated)?),
        Some("AWS_MSK_IAM") => settings.token = Some(msk_tokens(properties, aws)?),
        Some("GSSAPI") | None if uses_sasl && !has_kerberos() => bail!(
            "this build of stipule has no Kerberos (GSSAPI, which is also the default of sasl.mechanism). Name another \
             mechanism, or install libsasl2-dev and build with `cargo build --release --features kerberos`"
        ),
        _ => {}
    }
    Ok(())
}

fn has_kerberos() -> bool {
    ClientConfig::new().set("builtin.features", "sasl_gssapi").create_native_config().is_ok()
}

fn msk_tokens(properties: &mut Properties, aws: &AwsSettings) -> anyhow::Result<TokenSource> {
    properties.retain(|name, _| !MECHANISM.contains(&name.as_str()));
    properties.insert(MECHANISM[0].into(), "OAUTHBEARER".into());
    let protocol = properties.entry(PROTOCOL.into()).or_insert_with(|| "SASL_SSL".into());
    ensure!(protocol.eq_ignore_ascii_case("SASL_SSL"), "AWS_MSK_IAM needs {PROTOCOL}: SASL_SSL");
    let signer = MskSigner::new(aws, properties.get("bootstrap.servers").map_or("", String::as_str))?;
    Ok(source(move || signer.token(), Vec::new()))
}

fn oauth_tokens(mut stated: Properties) -> anyhow::Result<TokenSource> {
    stated.remove("sasl.oauthbearer.method");
    let scope = stated.remove("sasl.oauthbearer.scope");
    let extensions = extensions(&stated.remove("sasl.oauthbearer.extensions").unwrap_or_default())?;
    let mut take = |name: &str| {
        stated
            .remove(&format!("{PREFIX}{name}"))
            .with_context(|| format!("OAUTHBEARER needs the Kafka property {PREFIX}{name}"))
    };
    let url =
        Url::parse(&take("token.endpoint.url")?).ok().filter(|url| ["file", "http", "https"].contains(&url.scheme()));
    let url =
        url.with_context(|| format!("{PREFIX}token.endpoint.url must start with https://, http:// or file:///"))?;
    let tokens = if url.scheme() == "file" {
        let path = url.to_file_path().ok().context("the URL of a token file is file:// and an absolute path")?;
        // It is read anew for each token, since whatever wrote it will replace it in time.
        let read = move || {
            let token = read_text(&path).and_then(|text| oauth::token(text.trim(), None));
            token.with_context(|| format!("cannot read a token from {}", path.display()))
        };
        source(read, extensions)
    } else {
        let client_id = take("client.id")?;
        let client_secret = Secret::new(take("client.secret")?);
        let endpoint = TokenEndpoint::new(OAuthClient { token_url: Secret::new(url), client_id, client_secret, scope });
        source(move || endpoint.token(), extensions)
    };
    if let Some(name) = stated.keys().next() {
        bail!("the Kafka property {name:?} is not supported with this token endpoint");
    }
    Ok(tokens)
}

/// Reads `logicalCluster=lkc-1,identityPoolId=pool-2`. RFC 7628 says which characters may be in each.
fn extensions(list: &str) -> anyhow::Result<Vec<(String, String)>> {
    let is_name =
        |name: &str| !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_value = |value: &str| !value.is_empty() && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let mut extensions = Vec::new();
    for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
        match pair.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            Some((name, value)) if is_name(name) && is_value(value) => extensions.push((name.into(), value.into())),
            _ => bail!(
                "{PREFIX}extensions must be like logicalCluster=lkc-1,identityPoolId=pool-2, with only letters in each name"
            ),
        }
    }
    Ok(extensions)
}

fn source(
    fetch: impl Fn() -> anyhow::Result<Expiring<String>> + Send + Sync + 'static,
    extensions: Vec<(String, String)>,
) -> TokenSource {
    Arc::new(move || {
        let Expiring { value, expires_at } = fetch().map_err(|error| SourceError(format!("{error:#}")))?;
        let expires_at = DateTime::<Utc>::from(expires_at).timestamp_micros();
        Ok(BearerToken { value, expires_at, extensions: extensions.clone() })
    })
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;

    use super::*;

    fn provided(properties: &[(&str, &str)]) -> anyhow::Result<KafkaSettings> {
        let mut settings = KafkaSettings::default();
        settings.properties.insert("sasl.mechanism".into(), "OAUTHBEARER".into());
        settings.properties.extend(properties.iter().map(|(name, value)| (format!("{PREFIX}{name}"), (*value).into())));
        prepare(&mut settings, &AwsSettings::default()).map(|()| settings)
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
        assert!(error(&[("token.endpoint.url", "file:///t"), ("config", "a=b")]).contains("oauthbearer.config"));
        assert!(error(&[("token.endpoint.url", "file:///t"), ("extensions", "a_b=c")]).contains("only letters"));
    }
}
