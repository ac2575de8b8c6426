//! A POST of JSON to a URL that is a secret.

use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::{DateTime, Utc};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::{Failure, Request};
use crate::config::Secret;

#[derive(Clone)]
pub struct Http {
    client: Client,
    url: Secret<Url>,
}

impl Http {
    pub fn new(url: Secret<Url>, timeout: Duration) -> anyhow::Result<Self> {
        crate::clients::crypto::install();
        // A redirect would turn the POST into a GET that succeeds, or take a credential elsewhere.
        let mut client = Client::builder()
            .timeout(timeout)
            .redirect(Policy::none())
            .user_agent(concat!("stipule/", env!("CARGO_PKG_VERSION")));
        if url.expose().scheme() == "http" {
            // Plain HTTP must work on a machine that has no root certificates.
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().context("cannot set up HTTPS")?, url })
    }

    pub fn send(&self, body: &Value) -> Request {
        Box::pin(send(self.post(body.to_string())))
    }

    pub fn post(&self, body: String) -> RequestBuilder {
        self.client.post(self.url.expose().clone()).header(CONTENT_TYPE, "application/json").body(body)
    }
}

/// The body of an answer is never quoted, since it may echo the URL or a key.
pub async fn send(request: RequestBuilder) -> Result<(), Failure> {
    let response = request.send().await.map_err(|error| Failure::passing(cause(error.without_url())))?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let passing =
        status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    // Whether or not it says for how long, a 429 is about the receiver and not about one notification.
    let least_pause = (status == StatusCode::TOO_MANY_REQUESTS).then_some(Duration::from_secs(1));
    Err(Failure {
        message: format!("the service answered {status}"),
        is_final: !passing,
        retry_after: retry_after(&response).or(least_pause),
    })
}

fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "the service did not answer in time".to_owned();
    }
    format!("cannot reach the service: {}", anyhow!(error).root_cause())
}

/// In seconds, or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}
