//! The one provider of cryptography, for every client and server of TLS.

/// Must come before the first use of reqwest, lettre or rustls. A second call does nothing.
#[expect(deprecated, reason = "ring is the one provider that is built in")]
pub fn install() {
    // It fails only if a provider is installed already.
    rustls::crypto::ring::default_provider().install_default().ok();
}
