//! Amazon MSK's IAM access control. Its token is a signed URL that is never requested, sent over OAUTHBEARER.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::Url;

use crate::clients::aws::{self, AwsIdentity};
use crate::clients::expiring::Expiring;
use crate::config::{AwsSettings, is_region};

const LIFETIME: Duration = Duration::from_mins(15);

pub(super) struct MskSigner(AwsIdentity);

impl MskSigner {
    /// A token is valid only in the cluster's region, so the brokers' names count for more than the chain's region.
    pub fn new(settings: &AwsSettings, brokers: &str) -> anyhow::Result<Self> {
        let region = settings.region.clone().or_else(|| region_of(brokers).map(str::to_owned));
        let identity = AwsIdentity::new(AwsSettings { region, ..settings.clone() }, None);
        Ok(Self(identity.context("cannot use AWS_MSK_IAM")?))
    }

    pub fn token(&self) -> anyhow::Result<Expiring<String>> {
        token(&self.0.region, self.0.credentials()?, SystemTime::now())
    }
}

/// From a name such as `b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com`.
fn region_of(brokers: &str) -> Option<&str> {
    brokers.split(',').find_map(|broker| {
        let labels: Vec<_> = broker.trim().split(['.', ':']).collect();
        labels.windows(3).find_map(|labels| match *labels {
            ["kafka" | "kafka-serverless", region, "amazonaws" | "api" | "on"] if is_region(region) => Some(region),
            _ => None,
        })
    })
}

fn token(region: &str, credentials: Credentials, now: SystemTime) -> anyhow::Result<Expiring<String>> {
    let expires_at = credentials.expiry().into_iter().fold(now + LIFETIME, SystemTime::min);
    let mut url = Url::parse(&format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"))?;
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFETIME);
    let request = SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::empty())?;
    let signed = aws::sign(request, credentials, (region, "kafka-cluster"), settings, now)?;
    // In the order of AWS's own signers, which put the signature last.
    let mut parameters = signed.params().to_vec();
    parameters.sort_by_key(|(name, _)| *name == "X-Amz-Signature");
    url.query_pairs_mut()
        .extend_pairs(parameters)
        .append_pair("User-Agent", concat!("stipule/", env!("CARGO_PKG_VERSION")));
    Ok(Expiring { value: URL_SAFE_NO_PAD.encode(url.as_str()), expires_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_in_the_name_of_a_broker() {
        let names = [
            "localhost:1, b-1.kafka.abc123.c2.kafka.eu-west-1.amazonaws.com:9098",
            "boot-abc123.c1.kafka-serverless.us-gov-east-1.amazonaws.com:9098",
            "b-2.orders.abc123.c3.kafka.cn-north-1.amazonaws.com.cn:9098",
            "kafka.internal.example.org:9098",
        ];
        assert_eq!(names.map(region_of), [Some("eu-west-1"), Some("us-gov-east-1"), Some("cn-north-1"), None]);
    }

    #[test]
    fn a_token_has_the_signature_of_aws_own_signer_and_ends_with_its_credentials() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_772_359_200);
        let soon = now + Duration::from_mins(1);
        let credentials = Credentials::new("id", "secret", Some("a/b+c=".into()), Some(soon), "test");
        let token = token("eu-west-1", credentials, now).unwrap();
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token.value).unwrap()).unwrap();
        assert!(
            url.contains("&X-Amz-Signature=19cae21de9a6766c4762c2b5130895c247d6723ad13c5e7e5d4b54f29b759e63&"),
            "{url}"
        );
        assert_eq!(token.expires_at, soon);
    }
}
