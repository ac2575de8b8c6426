//! Who may come in, and how: the addresses, tokens, TLS and connections that HTTP and the Postgres protocol share.

mod connections;
mod guesses;
mod tls;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
pub use connections::{Connection, Connections, Sending};
pub use guesses::Denial;
use guesses::FailedSignIns;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};
pub use tls::Tls;
use tokio::net::TcpListener;

use crate::config::{Config, TokenRole};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8642";

#[derive(clap::Args, Clone)]
pub struct Addresses {
    /// The address for HTTP
    #[arg(long, env = "STIPULE_LISTEN", value_name = "ADDRESS", default_value = DEFAULT_ADDRESS, value_parser = parse_address)]
    pub listen: SocketAddr,
    /// The address for the Postgres protocol, such as 127.0.0.1:5432 [default: none]
    #[arg(long, env = "STIPULE_POSTGRES", value_name = "ADDRESS", value_parser = parse_address)]
    pub postgres: Option<SocketAddr>,
    /// Allow an address other than loopback without tokens. Anyone who can reach it can read and change everything
    #[arg(long, env = "STIPULE_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    pub insecure: bool,
}

fn parse_address(text: &str) -> anyhow::Result<SocketAddr> {
    let addresses = text.to_socket_addrs().ok().context("expected HOST:PORT, such as 127.0.0.1:8642")?;
    addresses.min_by_key(SocketAddr::is_ipv6).with_context(|| format!("{text} has no address"))
}

pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub struct Access {
    /// Digests, since those are of one length whatever the tokens are.
    tokens: Vec<([u8; 32], TokenRole)>,
    guesses: Mutex<FailedSignIns>,
    pub tls: Option<Tls>,
    pub connections: Arc<Connections>,
}

impl Access {
    /// Fails if the addresses would let strangers in unasked, or the certificate cannot be used.
    pub fn new(addresses: &Addresses, config: &Config) -> anyhow::Result<Self> {
        for address in [addresses.listen].into_iter().chain(addresses.postgres).filter(|address| !is_loopback(*address))
        {
            ensure!(
                !config.tokens.is_empty() || addresses.insecure,
                "other machines can reach {address}: set `tokens` in the config, or let everyone in with --insecure"
            );
            if config.tokens.is_empty() {
                tracing::warn!("no tokens are set, so whoever reaches {address} is let in");
            } else if config.tls.is_none() {
                tracing::warn!("`tls` is not set, so tokens reach {address} unencrypted");
            }
        }
        Ok(Self {
            tokens: config.tokens.iter().map(|it| (Sha256::digest(it.token.expose()).into(), it.role)).collect(),
            guesses: Mutex::default(),
            tls: config.tls.as_ref().map(Tls::load).transpose()?,
            connections: Arc::default(),
        })
    }

    pub fn needs_token(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// What a client that shows `token` may do. Showing none is no guess.
    pub fn admit(&self, client: IpAddr, token: Option<&[u8]>) -> Result<TokenRole, Denial> {
        if !self.needs_token() {
            return Ok(TokenRole::Admin);
        }
        let token = token.ok_or(Denial::UnknownToken)?;
        let role = self.role(token);
        self.guesses.lock().admit(client, token, role, Instant::now())
    }

    /// The time that this takes tells nothing of the tokens.
    fn role(&self, token: &[u8]) -> Option<TokenRole> {
        let digest = Sha256::digest(token);
        let mut known = Choice::from(0);
        let mut admin = Choice::from(0);
        for (expected, role) in &self.tokens {
            let same = expected.ct_eq(&digest[..]);
            known |= same;
            admin |= same & Choice::from(u8::from(*role == TokenRole::Admin));
        }
        if admin.into() { Some(TokenRole::Admin) } else { bool::from(known).then_some(TokenRole::Read) }
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_it_takes_tokens_or_consent() {
        const TOKENS: &str = "tokens: [{token: a, role: read}]";
        for (listen, insecure, config, allowed) in [
            ("127.0.0.2:1", false, "", true),
            ("[::ffff:127.0.0.1]:1", false, "", true),
            ("0.0.0.0:1", false, "", false),
            ("[::]:1", false, "tokens: []", false),
            ("0.0.0.0:1", true, "", true),
            ("0.0.0.0:1", false, TOKENS, true),
        ] {
            let address = listen.parse().unwrap();
            let config = Config::parse(config, "stipule.yaml".as_ref()).unwrap();
            for (listen, postgres) in [(address, None), (DEFAULT_ADDRESS.parse().unwrap(), Some(address))] {
                let access = Access::new(&Addresses { listen, postgres, insecure }, &config);
                assert_eq!(access.is_ok(), allowed, "{listen} {postgres:?} {insecure}");
            }
        }
    }
}
