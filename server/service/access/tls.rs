//! The server's certificate. It is read again when its files change, so a renewal needs no restart.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config;

pub struct Tls(ServerConfig);

#[derive(Debug)]
struct Certificate {
    files: config::Tls,
    provider: Arc<CryptoProvider>,
    /// When the files were changed, as of the last look, and the last pair that could be used.
    current: Mutex<([Option<SystemTime>; 2], Arc<CertifiedKey>)>,
}

impl Tls {
    pub(super) fn load(files: &config::Tls) -> anyhow::Result<Self> {
        let provider = CryptoProvider::get_default().context("no cryptography is installed")?.clone();
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let current = Mutex::new((changed(files), read(files, &provider)?));
        let certificate = Certificate { files: files.clone(), provider, current };
        Ok(Self(builder.with_no_client_auth().with_cert_resolver(Arc::new(certificate))))
    }

    /// `protocol` is the name that ALPN has for what is spoken within.
    pub fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = self.0.clone();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        let changed = changed(&self.files);
        if std::mem::replace(&mut current.0, changed) != changed {
            match read(&self.files, &self.provider) {
                Ok(renewed) => current.1 = renewed,
                Err(error) => tracing::warn!("the last certificate stays in use: {error:#}"),
            }
        }
        Some(current.1.clone())
    }
}

fn changed(files: &config::Tls) -> [Option<SystemTime>; 2] {
    [&files.certificate, &files.key].map(|path| path.metadata().and_then(|file| file.modified()).ok())
}

/// The parser's own errors can quote a line of the key, so none is passed on.
fn read(files: &config::Tls, provider: &CryptoProvider) -> anyhow::Result<Arc<CertifiedKey>> {
    let certificate = files.certificate.display();
    let key = files.key.display();
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(config::read_file(&files.certificate)?.as_bytes()).collect();
    let chain = chain.unwrap_or_default();
    ensure!(!chain.is_empty(), "{certificate} holds no certificate in PEM form");
    let private = PrivateKeyDer::from_pem_slice(config::read_file(&files.key)?.as_bytes())
        .map_err(|_| anyhow!("{key} holds no unencrypted private key in PEM form"))?;
    match CertifiedKey::from_der(chain, private, provider) {
        Ok(pair) => Ok(Arc::new(pair)),
        Err(rustls::Error::InconsistentKeys(_)) => Err(anyhow!("{key} is not the key of {certificate}")),
        Err(error) => Err(anyhow!("{certificate} and {key} cannot be used: {error}")),
    }
}
