//! The Postgres protocol, under the tokens, TLS and limits of HTTP. pgwire reads and writes the messages. The session is
//! ours, since pgwire's would take a gigabyte in one message and any number of statements.

mod copy;
mod cursor;
mod database;
mod decode;
mod encode;
mod error;
mod rewrite;
mod session;
mod settings;
mod statement;
mod types;
mod wire;
mod word;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey, Startup};
use pgwire::messages::{PgWireFrontendMessage as FromClient, ProtocolVersion};
use stipule_decode::Micros;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use crate::service::Service;
use crate::service::access::{Connection, Denial};
use error::Error;
use session::Session;
use wire::Wire;

/// For the handshake and the password together.
const SIGN_IN: Duration = Duration::from_secs(10);

/// The two random numbers by which a client cancels its query from another connection.
type CancelKey = [i32; 2];

struct Port {
    service: Arc<Service>,
    tls: Option<TlsAcceptor>,
    started_at: Micros,
    cancels: Mutex<HashMap<CancelKey, Arc<Notify>>>,
}

/// A session's entry in `Port::cancels`.
struct CancelEntry<'a>(&'a Port, CancelKey);

impl Drop for CancelEntry<'_> {
    fn drop(&mut self) {
        self.0.cancels.lock().remove(&self.1);
    }
}

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let tls = service.access.tls.as_ref().map(|tls| tls.acceptor("postgresql"));
    let port =
        Arc::new(Port { service: service.clone(), tls, started_at: crate::clock::now(), cancels: Mutex::default() });
    service.access.connections.accept(listener, |stream, connection| port.clone().talk(stream, connection)).await;
}

impl Port {
    async fn talk(self: Arc<Self>, stream: TcpStream, connection: Arc<Connection>) {
        let deadline = Instant::now() + SIGN_IN;
        let Ok(Some(mut wire)) = timeout_at(deadline, Wire::open(stream, self.tls.clone())).await else { return };
        let ended = match timeout_at(deadline, self.sign_in(&mut wire, connection.client)).await {
            Ok(Ok(Some(startup))) => self.converse(&mut wire, &startup, connection).await,
            Ok(Err(error)) => Err(error),
            Ok(Ok(None)) | Err(_) => return,
        };
        if let Err(error) = ended {
            wire.put(error.response("FATAL"));
            // The connection ends whether or not the client hears why.
            let _ = timeout(SIGN_IN, wire.flush()).await;
        }
    }

    /// Gives nothing if the client came only to cancel a query.
    async fn sign_in(&self, wire: &mut Wire, client: IpAddr) -> Result<Option<Startup>, Error> {
        let startup = match wire.next().await? {
            FromClient::Startup(startup) => startup,
            FromClient::CancelRequest(cancel) => {
                let key = [cancel.pid, cancel.secret_key.as_i32().unwrap_or_default()];
                if let Some(query) = self.cancels.lock().get(&key) {
                    query.notify_waiters();
                }
                return Ok(None);
            }
            _ => return Err(Error::protocol("expected a startup message")),
        };
        if self.tls.is_some() && !wire.is_encrypted {
            return Err(Error::new("28000", "this server takes only TLS: connect with sslmode=verify-full"));
        }
        let options: Vec<_> = startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
        if startup.protocol_number_minor > 0 || !options.is_empty() {
            wire.put(NegotiateProtocolVersion::new(ProtocolVersion::PROTOCOL3_0.into(), options));
        }
        if self.service.access.needs_token() {
            wire.put(Authentication::CleartextPassword);
            wire.flush().await?;
            let FromClient::PasswordMessageFamily(password) = wire.next().await? else {
                return Err(Error::protocol("expected a password"));
            };
            let password = password.into_password().ok();
            match self.service.access.admit(client, password.as_ref().map(|it| it.password.as_bytes())) {
                Ok(_) => {}
                Err(Denial::UnknownToken) => return Err(Error::new("28P01", "the password is not a known token")),
                Err(denial) => return Err(Error::new("28000", denial.to_string())),
            }
        }
        Ok(Some(startup))
    }

    async fn converse(&self, wire: &mut Wire, startup: &Startup, connection: Arc<Connection>) -> Result<(), Error> {
        let listed = CancelEntry(self, random_key()?);
        let cancel = Arc::new(Notify::new());
        self.cancels.lock().insert(listed.1, cancel.clone());
        let settings = settings::Settings::new(&startup.parameters, self.started_at);
        wire.put(Authentication::Ok);
        for status in settings.reported() {
            wire.put(status);
        }
        wire.put(BackendKeyData::new(listed.1[0], SecretKey::I32(listed.1[1])));
        wire.message_bytes = self.service.options.config.limits.sql_bytes.saturating_mul(4).max(wire.message_bytes);
        Session::new(&self.service, wire, connection, cancel, settings).run().await
    }
}

fn random_key() -> Result<CancelKey, Error> {
    let mut bytes = [[0; 4]; 2];
    let provider = rustls::crypto::CryptoProvider::get_default();
    let filled = provider.and_then(|provider| provider.secure_random.fill(bytes.as_flattened_mut()).ok());
    filled.ok_or_else(|| Error::new("XX000", "the system gives no random numbers"))?;
    let [process, secret] = bytes.map(i32::from_ne_bytes);
    Ok([process & i32::MAX, secret])
}
