//! Plain text over SMTP.

use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use stipule_monitor::alerts::Notification;
use stipule_monitor::text;

use super::{Failure, Request, Sender};
use crate::config::{self, SmtpTls};

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Clone)]
pub struct Email {
    transport: Transport,
    config: config::Email,
    timeout: Duration,
}

/// Strict servers refuse a greeting with anything but a full name, and a container's own name has no domain.
fn hello(config: &config::Email, machine: ClientId) -> ClientId {
    match (&config.hello, machine) {
        (Some(name), _) => name.parse().map_or_else(|_| ClientId::Domain(name.clone()), ClientId::Ipv4),
        (None, ClientId::Domain(name)) if name.contains('.') && !name.starts_with("localhost") => {
            ClientId::Domain(name)
        }
        (None, _) => ClientId::Domain(config.from.email.domain().to_owned()),
    }
}

impl Email {
    pub fn new(config: config::Email, timeout: Duration) -> anyhow::Result<Self> {
        crate::clients::crypto::install();
        let mut transport = match config.tls {
            SmtpTls::Starttls => Transport::starttls_relay(&config.host)?,
            SmtpTls::Implicit => Transport::relay(&config.host)?,
            SmtpTls::None => Transport::builder_dangerous(&config.host),
        };
        if let Some(port) = config.port {
            transport = transport.port(port);
        }
        if let (Some(username), Some(password)) = (&config.username, &config.password) {
            transport = transport.credentials(Credentials::new(username.expose().clone(), password.expose().clone()));
        }
        let transport = transport.hello_name(hello(&config, ClientId::default())).timeout(Some(timeout)).build();
        Ok(Self { transport, config, timeout })
    }

    async fn send_to(&self, notification: &Notification, to: &[Mailbox]) -> Result<(), Failure> {
        let from = &self.config.from;
        let message = to
            .iter()
            .fold(Message::builder(), |message, to| message.to(to.clone()))
            .from(from.clone())
            .subject(text::cut(notification.title(), 200))
            .message_id(Some(format!("<{}@{}>", notification.unique_id(), from.email.domain())))
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned()))
            .header(ContentType::TEXT_PLAIN)
            .body(notification.to_string())
            .map_err(|error| Failure { is_final: true, ..Failure::passing(error.to_string()) })?;
        // A mail is several exchanges with the server.
        match tokio::time::timeout(3 * self.timeout, self.transport.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => {
                let message = text::one_line(&format!("SMTP: {error}"), 300);
                Err(Failure { message, is_final: error.is_permanent(), retry_after: None })
            }
            Err(_) => Err(Failure::passing("the mail server did not answer in time")),
        }
    }

    async fn send_to_all(&self, notification: &Notification) -> Result<(), Failure> {
        let mut result = self.send_to(notification, &self.config.to).await;
        if self.config.to.len() > 1 && result.as_ref().is_err_and(|failure| failure.is_final) {
            // One address that no longer exists must not keep the page from the others.
            for to in self.config.to.chunks(1) {
                match self.send_to(notification, to).await {
                    Ok(()) => result = Ok(()),
                    Err(failure) => tracing::warn!("cannot mail {}: {}", to[0], failure.message),
                }
            }
        }
        result
    }
}

impl Sender for Email {
    fn send(&mut self, notification: &Notification) -> Request {
        let email = self.clone();
        let notification = notification.clone();
        Box::pin(async move { email.send_to_all(&notification).await })
    }

    /// Each is a connection, and mail servers allow one client few of those.
    fn max_in_flight(&self) -> usize {
        8
    }
}
