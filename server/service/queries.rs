//! Users' queries, which run in workers: processes of this same program.

use std::process::Command;
use std::sync::Arc;

use anyhow::Context;
use stipule_decode::Limits;
use stipule_engine::{Query, QueryResult, SqlError, Workers};

use super::Service;

const WORKER: &str = "query-worker";

/// Never returns if this process was started as a worker.
pub fn work_if_asked() {
    if std::env::args_os().skip(1).eq([WORKER]) {
        Workers::work();
    }
}

pub(super) fn workers(limits: &Limits) -> anyhow::Result<Arc<Workers>> {
    let path = std::env::current_exe().context("cannot find the program's own file")?;
    // Linux keeps this link to the running program, also once an upgrade has replaced the file.
    let running = std::path::PathBuf::from("/proc/self/exe");
    let is_same = running.read_link().is_ok_and(|target| target == path);
    let command = move || {
        let mut command = Command::new(if is_same { &running } else { &path });
        std::os::unix::process::CommandExt::arg0(&mut command, "stipule");
        command.arg(WORKER);
        command
    };
    Ok(Arc::new(Workers::new(command, limits)))
}

impl Service {
    /// Runs the query on the latest status snapshot.
    pub async fn query(&self, mut query: Query) -> Result<QueryResult, SqlError> {
        let status_snapshot = self.status_snapshot();
        let snapshot = status_snapshot.snapshot.clone();
        query.tables = Some(status_snapshot);
        query.workers = Some(self.workers.clone());
        snapshot.query(query).await
    }
}
