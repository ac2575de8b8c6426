//! Requests to a registry. No error quotes a credential or the body of an answer.

use std::io::Read;
use std::time::Duration;

use anyhow::Context;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use serde_json::Value;
use stipule_decode::RegistryError;

use crate::config::RegistrySettings;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub(super) struct RegistryHttp {
    pub client: Client,
    pub url: Url,
    settings: RegistrySettings,
}

pub(super) struct Response {
    pub status: StatusCode,
    pub text: String,
}

impl Response {
    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Why this is no verdict.
    pub fn unexpected(&self) -> RegistryError {
        let hint = match self.status.as_u16() {
            401 | 403 => "; check its credentials",
            200..=404 => " as no registry of this type does; check its `url` and `type`",
            _ => "",
        };
        RegistryError(format!("the schema registry answered {}{hint}", self.status))
    }
}

impl RegistryHttp {
    pub fn new(settings: &RegistrySettings) -> anyhow::Result<Self> {
        let url = match (&settings.url, settings.region.as_deref().unwrap_or_default()) {
            (Some(url), _) => url.expose().clone(),
            (None, region) if region.starts_with("cn-") => format!("https://glue.{region}.amazonaws.com.cn").parse()?,
            (None, region) => format!("https://glue.{region}.amazonaws.com").parse()?,
        };
        crate::clients::crypto::install();
        // A redirect could take a credential elsewhere.
        let mut client = Client::builder()
            .timeout(TIMEOUT)
            .redirect(Policy::none())
            .user_agent(concat!("stipule/", env!("CARGO_PKG_VERSION")));
        if let Some(path) = &settings.ca {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|authorities| !authorities.is_empty());
            client = client.tls_certs_only(
                authorities.with_context(|| format!("{} holds no certificate in PEM", path.display()))?,
            );
        } else if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().context("cannot set up HTTPS")?, url, settings: settings.clone() })
    }

    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response, RegistryError> {
        self.ask(path, |url| self.client.get(url).query(query))
    }

    pub fn post(&self, path: &[&str], query: &[(&str, &str)], body: &Value) -> Result<Response, RegistryError> {
        let kind = "application/vnd.schemaregistry.v1+json";
        self.ask(path, |url| self.client.post(url).query(query).header("content-type", kind).body(body.to_string()))
    }

    /// Each part of the path is escaped, since subjects may hold any character.
    fn ask(&self, path: &[&str], request: impl FnOnce(Url) -> RequestBuilder) -> Result<Response, RegistryError> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| RegistryError("the registry's URL can have no path".into()))?
            .pop_if_empty()
            .extend(path);
        let request = request(url);
        send(match (&self.settings.username, &self.settings.password, &self.settings.token) {
            (Some(username), Some(password), _) => request.basic_auth(username, Some(password.expose())),
            (_, _, Some(token)) => request.bearer_auth(token.expose()),
            _ => request,
        })
    }
}

pub(super) fn send(request: RequestBuilder) -> Result<Response, RegistryError> {
    let failed =
        |error: anyhow::Error| RegistryError(format!("cannot reach the schema registry: {}", error.root_cause()));
    let response = request.timeout(TIMEOUT).send().map_err(|error| failed(error.without_url().into()))?;
    let status = response.status();
    let mut text = String::new();
    response.take(MAX_ANSWER_BYTES + 1).read_to_string(&mut text).map_err(|error| failed(error.into()))?;
    if text.len() as u64 > MAX_ANSWER_BYTES {
        return Err(RegistryError("the schema registry answered with more than 16 MiB".into()));
    }
    Ok(Response { status, text })
}
