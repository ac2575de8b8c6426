//! Asks the other replicas for their silences and acknowledgements.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Url};
use stipule_monitor::alerts::ReplicaState;

use super::Service;
use crate::config::{Config, read_text};

/// Well within the default `group_wait`, so that a new silence arrives before the page would leave.
const ASK_EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Call it within a tokio runtime.
pub(super) fn follow_all(service: &Arc<Service>) -> anyhow::Result<()> {
    for url in &service.options.config.replicas {
        let client = client(&service.options.config, url).context("cannot set up HTTPS for `replicas`")?;
        tokio::spawn(follow(service.clone(), client, url.clone()));
    }
    Ok(())
}

fn client(config: &Config, url: &Url) -> anyhow::Result<Client> {
    crate::clients::crypto::install();
    // A redirect could take the token elsewhere.
    let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).no_proxy();
    let client = match &config.tls {
        // Plain HTTP must work on a machine that has no root certificates.
        _ if url.scheme() == "http" => client.tls_certs_only([]),
        // Replicas share a config, so what vouches for this one vouches for the other.
        Some(tls) => client.tls_certs_merge(Certificate::from_pem_bundle(read_text(&tls.certificate)?.as_bytes())?),
        None => client,
    };
    Ok(client.build()?)
}

async fn follow(service: Arc<Service>, client: Client, url: Url) {
    let origin = url.origin().ascii_serialization();
    let mut has_failed = false;
    loop {
        let followed = exchange(&service, &client, &url).await;
        match (&followed, has_failed) {
            (Err(error), false) => {
                tracing::warn!("silences and acknowledgements of the replica {origin} do not arrive: {error:#}");
            }
            (Ok(()), true) => tracing::info!("the replica {origin} answers"),
            _ => {}
        }
        has_failed = followed.is_err();
        tokio::time::sleep(ASK_EVERY).await;
    }
}

async fn exchange(service: &Arc<Service>, client: &Client, url: &Url) -> anyhow::Result<()> {
    let config = &service.options.config;
    let mut request = client.get(format!("{}/api/v1/replica", url.as_str().trim_end_matches('/')));
    if let Some(weakest) = config.tokens.iter().min_by_key(|token| token.role) {
        request = request.bearer_auth(weakest.token.expose());
    }
    let answer = async { request.send().await?.error_for_status()?.json::<ReplicaState>().await };
    let other = answer.await.map_err(reqwest::Error::without_url)?;
    ensure!(other.deployment == config.deployment, "it belongs to the deployment {:?}", other.deployment);
    let service = service.clone();
    Ok(tokio::task::spawn_blocking(move || service.change_alerts(|alerts, now| alerts.follow(now, &other))).await?)
}
