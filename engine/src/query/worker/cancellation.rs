//! Ties a query to whoever waits for its answer.

use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::query::internal;
use crate::sql::SqlError;

/// A query that has run for this long gives way to reading and paging: it gets a third of their share.
const FULL_SPEED: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::query) struct Cancellation {
    state: Mutex<WorkerControl>,
    cancel: Notify,
}

#[derive(Default)]
struct WorkerControl {
    cancelled: bool,
    worker: Option<Arc<Mutex<Child>>>,
    slow: bool,
}

struct CancelOnDrop(Arc<Cancellation>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.cancelled = true;
        if let Some(worker) = state.worker.take() {
            // It fails only if the worker has ended already.
            let _ = worker.lock().kill();
        }
        self.0.cancel.notify_one();
    }
}

impl Cancellation {
    /// Never ends. Dropping it cancels the query.
    pub fn watch(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let cancellation = CancelOnDrop(self.clone());
        async move {
            let cancellation = cancellation;
            tokio::time::sleep(FULL_SPEED).await;
            cancellation.0.slow_down();
            std::future::pending().await
        }
    }

    pub async fn cancelled(&self) {
        self.cancel.notified().await;
    }

    fn slow_down(&self) {
        let mut state = self.state.lock();
        state.slow = true;
        if let Some(worker) = &state.worker {
            lower_priority(&worker.lock());
        }
    }

    pub(super) fn check(&self) -> Result<(), SqlError> {
        if self.state.lock().cancelled { Err(internal("it was cancelled")) } else { Ok(()) }
    }

    pub(super) fn hold(&self, worker: &Arc<Mutex<Child>>) -> Result<(), SqlError> {
        let mut state = self.state.lock();
        state.worker = Some(worker.clone());
        if state.slow {
            lower_priority(&worker.lock());
        }
        drop(state);
        self.check()
    }

    /// Says whether the worker is as it was, since a priority cannot be raised again.
    pub(super) fn release(&self) -> bool {
        let mut state = self.state.lock();
        state.worker.take().is_some() && !state.slow
    }
}

fn lower_priority(worker: &Child) {
    // SAFETY: neither call touches memory. The worker leads its own group, and is not reaped while it is held.
    unsafe { libc::setpriority(libc::PRIO_PGRP, worker.id(), libc::getpriority(libc::PRIO_PROCESS, 0) + 5) };
}
