//! SIGTERM and SIGINT stop the service, and SIGHUP reloads it.

use std::sync::Arc;

use super::Service;

pub(super) fn handle(service: Arc<Service>) -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => service.stop(),
                _ = interrupt.recv() => service.stop(),
                _ = hang_up.recv() => {
                    service.reload();
                }
            }
        }
    });
    Ok(())
}
