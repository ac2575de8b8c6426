//! The open connections. At the limit a new one takes the place of the least deserving, so that silent ones can neither
//! lock anyone out nor use up the file descriptors that checkpoints and Kafka need.

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stipule_engine::MemoryReservation;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// Half of the descriptors that a process gets by default on Linux.
const CONNECTIONS: usize = 512;
/// How long a client may take to read a large result or a view's change, which hold memory that others need.
const SENDING: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Connections(Mutex<Vec<Weak<Connection>>>);

pub struct Connection {
    pub client: IpAddr,
    /// Whether it has been let in, and when it was last used. The least gives way first.
    claim: Mutex<(bool, Instant)>,
    displaced: Notify,
}

/// Something is on its way for as long as this lives, and the connection is closed if that takes too long.
pub struct Sending {
    deadline: AbortHandle,
    _room: Option<MemoryReservation>,
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.deadline.abort();
    }
}

impl Connection {
    pub fn sending(self: &Arc<Self>, room: Option<MemoryReservation>) -> Sending {
        let connection = self.clone();
        let deadline = tokio::spawn(async move {
            tokio::time::sleep(SENDING).await;
            connection.displaced.notify_one();
        });
        Sending { deadline: deadline.abort_handle(), _room: room }
    }

    /// Notes a request by someone who may make it.
    pub fn used(&self) {
        *self.claim.lock() = (true, Instant::now());
    }
}

impl Connections {
    /// Runs `talk` for each connection, on a task of its own. It ends only by being dropped.
    pub async fn accept<F>(&self, listener: TcpListener, talk: impl Fn(TcpStream, Arc<Connection>) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        loop {
            match listener.accept().await {
                Ok((stream, client)) => {
                    stream.set_nodelay(true).ok();
                    let connection = self.open(client.ip());
                    let talk = talk(stream, connection.clone());
                    tokio::spawn(async move {
                        tokio::select! {
                            _ = talk => {}
                            () = connection.displaced.notified() => {}
                        }
                    });
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("a connection could not be accepted: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn open(&self, client: IpAddr) -> Arc<Connection> {
        let mut open = self.0.lock();
        open.retain(|connection| connection.strong_count() > 0);
        if open.len() >= CONNECTIONS {
            let claim = |index: &usize| open[*index].upgrade().map(|connection| *connection.claim.lock());
            let least = (0..open.len()).min_by_key(claim).unwrap_or_default();
            if let Some(connection) = open.swap_remove(least).upgrade() {
                connection.displaced.notify_one();
            }
        }
        let connection =
            Arc::new(Connection { client, claim: Mutex::new((false, Instant::now())), displaced: Notify::new() });
        open.push(Arc::downgrade(&connection));
        connection
    }
}
