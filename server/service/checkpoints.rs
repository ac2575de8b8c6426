//! When checkpoints are taken, and what becomes of the service when they cannot be.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use parking_lot::{Condvar, Mutex};
use stipule_decode::Micros;
use stipule_engine::StateFolder;

use super::Service;
use crate::config::Config;
use crate::monitor::{Assembly, Monitor};
use crate::time;

/// The least time between two checkpoints, however often one is asked for.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Checkpoints {
    folder: Option<StateFolder>,
    is_wanted: Mutex<bool>,
    wanted: Condvar,
    health: Mutex<Health>,
}

#[derive(Clone, Default)]
pub struct Health {
    pub written_at: Option<Micros>,
    pub failures: u64,
    /// Why the last one failed, if it did.
    pub error: Option<String>,
}

impl Checkpoints {
    /// Locks the folder, and gives a monitor with the state of its newest checkpoint.
    pub(super) fn open(path: Option<&Path>, assembly: Assembly, config: &Config) -> anyhow::Result<(Self, Monitor)> {
        let folder = path.map(StateFolder::open).transpose()?;
        let monitor = match folder.as_ref().map(StateFolder::read).transpose()?.flatten().zip(path) {
            Some((checkpoint, path)) => {
                tracing::info!("going on from the checkpoint in {}", path.display());
                Monitor::restored(assembly, config, checkpoint)
                    .with_context(|| format!("cannot read the checkpoint in {}", path.display()))?
            }
            None => Monitor::new(assembly, config),
        };
        Ok((Self { folder, ..Self::default() }, monitor))
    }

    /// Asks for a checkpoint now.
    pub fn wake(&self) {
        *self.is_wanted.lock() = true;
        self.wanted.notify_all();
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

impl Service {
    /// The monitor is held only while its state is gathered. Encoding and writing that happen beside the reading.
    pub fn checkpoint(&self) -> anyhow::Result<()> {
        let Some(folder) = &self.checkpoints.folder else { return Ok(()) };
        let carried = {
            let mut monitor = self.monitor.lock();
            // Saving settles the views, and their followers must not miss what that changes.
            self.show(monitor.publish(time::now()));
            self.enforcers.take_late(&monitor.settle());
            monitor.carry()
        };
        // After a crash, messages before the checkpoint are not read again, so they must have been forwarded.
        let written = self.enforcers.flush().and_then(|()| Ok(folder.write(&carried.into_checkpoint()?)?));
        // One failure that the next checkpoint mends wakes nobody.
        let has_failed_before = self.checkpoints.health().error.is_some();
        self.monitor.lock().checkpoint_error =
            written.as_ref().err().filter(|_| has_failed_before).map(ToString::to_string);
        let mut health = self.checkpoints.health.lock();
        match (&written, health.error.take()) {
            (Ok(()), failed) => {
                failed.inspect(|_| tracing::info!("checkpoints are being written again"));
                health.written_at = Some(time::now());
            }
            (Err(error), failed) => {
                if failed.is_none() {
                    tracing::error!("cannot write a checkpoint, so a restart would go back to the last one: {error}");
                }

                health.failures += 1;
                health.error = Some(error.to_string());
            }
        }
        written.context("cannot write a checkpoint")
    }

    pub(super) fn take_checkpoints(&self) {
        loop {
            let mut is_wanted = self.checkpoints.is_wanted.lock();
            self.checkpoints.wanted.wait_while_for(
                &mut is_wanted,
                |is_wanted| !*is_wanted,
                self.options.config.checkpoint_interval,
            );
            *is_wanted = false;
            drop(is_wanted);
            if self.is_stopping() {
                return;
            }
            // A failure shows in the log, in /readyz and in a metric, and stops nothing else.
            let _ = self.checkpoint();
            std::thread::sleep(PAUSE);
        }
    }
}
