//! One HTTP connection, from its handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::service::access::Connection;

const HANDSHAKE: Duration = Duration::from_secs(10);
/// The wait for a request's headers. Load balancers keep an idle connection for a minute, and must be first to close it.
const IDLE: Duration = Duration::from_secs(75);
/// What a connection may buffer, and so the most that a request's line and headers may take.
const BUFFER_BYTES: usize = 128 << 10;

pub async fn talk(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, connection: Arc<Connection>) {
    let Some(tls) = tls else { return answer(stream, router, connection).await };
    match tokio::time::timeout(HANDSHAKE, tls.accept(stream)).await {
        Ok(Ok(stream)) => answer(stream, router, connection).await,
        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => tracing::debug!("a TLS handshake stalled"),
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, connection: Arc<Connection>) {
    let router = TowerToHyperService::new(router);
    let route = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), route).await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
