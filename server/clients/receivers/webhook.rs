//! JSON to any URL, signed as the Standard Webhooks specification says.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use stipule_monitor::alerts::Notification;

use super::http::{self, Http};
use super::{Request, Sender};
use crate::config;

pub struct Webhook {
    http: Http,
    signer: Option<Hmac<Sha256>>,
}

impl Webhook {
    pub fn new(config: config::Webhook, timeout: Duration) -> anyhow::Result<Self> {
        let signer = |secret: &str| -> anyhow::Result<_> {
            let key = match secret.strip_prefix("whsec_") {
                Some(encoded) => {
                    BASE64_STANDARD.decode(encoded).ok().context("a secret must be base64 after `whsec_`")?
                }
                None => secret.into(),
            };
            Ok(Hmac::new_from_slice(&key)?)
        };
        let signer = config.secret.map(|secret| signer(secret.expose())).transpose()?;
        Ok(Self { http: Http::new(config.url, timeout)?, signer })
    }
}

impl Sender for Webhook {
    fn send(&mut self, notification: &Notification) -> Request {
        let id = notification.unique_id();
        let timestamp = Utc::now().timestamp();
        let body = notification.as_json().to_string();
        let signed =
            self.signer.clone().map(|signer| signer.chain_update(format!("{id}.{timestamp}.{body}")).finalize());
        let mut request = self.http.post(body).header("webhook-id", id).header("webhook-timestamp", timestamp);
        if let Some(signed) = signed {
            request =
                request.header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signed.into_bytes())));
        }
        Box::pin(http::send(request))
    }
}
