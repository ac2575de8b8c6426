//! The messages of one connection, none larger than its limit.

use bytes::BytesMut;
use pgwire::api::ClientInfo;
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use pgwire::tokio::server::{MaybeTls, negotiate_tls};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::Error;

/// The most that a client may send in one message until it has signed in.
const SIGN_IN_BYTES: usize = 10_000;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Wire {
    pub is_encrypted: bool,
    pub message_bytes: usize,
    stream: MaybeTls,
    context: DecodeContext,
    input: BytesMut,
    output: BytesMut,
}

impl Wire {
    pub async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<Self> {
        let framed = negotiate_tls::<()>(stream, tls).await.ok()??;
        let is_encrypted = framed.is_secure();
        let parts = framed.into_parts();
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        context.awaiting_frontend_ssl = false;
        Some(Self {
            is_encrypted,
            message_bytes: SIGN_IN_BYTES,
            stream: parts.io,
            context,
            input: parts.read_buf,
            output: BytesMut::new(),
        })
    }

    pub async fn next(&mut self) -> Result<PgWireFrontendMessage, Error> {
        loop {
            // Each message but the first has a letter before its length.
            let length =
                self.input.get(usize::from(!self.context.awaiting_frontend_startup)..).and_then(<[u8]>::first_chunk);
            if length.is_some_and(|length| u32::from_be_bytes(*length) as usize > self.message_bytes) {
                return Err(Error::limit(format!("a message has over {} bytes", self.message_bytes)));
            }
            let decoded = PgWireFrontendMessage::decode(&mut self.input, &self.context);
            if let Some(message) = decoded.map_err(|error| Error::protocol(error.to_string()))? {
                self.context.awaiting_frontend_startup = false;
                return Ok(message);
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> Result<(), Error> {
        self.input.reserve(4_096);
        self.stream.read_buf(&mut self.input).await.ok().filter(|read| *read > 0).map(drop).ok_or_else(Error::gone)
    }

    /// Ends if the client goes away. What it sends meanwhile waits for `next`.
    pub async fn closed(&mut self) {
        while self.input.len() < BUFFER_BYTES {
            if self.fill().await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }

    pub fn put(&mut self, message: impl Message) {
        let before = self.output.len();
        if let Err(error) = message.encode(&mut self.output) {
            tracing::warn!("a message to a Postgres client was left out: {error}");
            self.output.truncate(before);
        }
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub async fn flush(&mut self) -> Result<(), Error> {
        self.stream.write_all(&std::mem::take(&mut self.output)).await.map_err(|_| Error::gone())?;
        self.stream.flush().await.map_err(|_| Error::gone())
    }
}
