//! The worker's side.

use std::process::exit;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use crossbeam_channel::Receiver;
use datafusion::common::TableReference;
use stipule_decode::limits::STACK_BYTES;

use super::meter;
use super::wire::{self, FromWorker, SentRows, ToWorker};
use crate::query::scan::{Relations, ScanPage, ScanRequest};
use crate::query::{internal, job};
use crate::sql::{Dialect, SqlError};

/// This thread only listens, so that the worker ends with the server even in the middle of a query.
pub(super) fn work() -> ! {
    // Should the machine run short, this is the process to lose.
    #[cfg(target_os = "linux")]
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let run = move || {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run_jobs(&Arc::new(ParentProcess(receiver))))).ok();
        exit(1)
    };
    if std::thread::Builder::new().name("query".into()).stack_size(STACK_BYTES).spawn::<_, ()>(run).is_err() {
        exit(1);
    }
    let mut input = std::io::stdin().lock();
    while wire::receive(&mut input).is_ok_and(|message| sender.send(message).is_ok()) {}
    exit(0)
}

fn run_jobs(server: &Arc<ParentProcess>) {
    let mut known = None;
    while let Ok((ToWorker::Start { job, limits, memory_bytes }, _)) = server.0.recv() {
        let dialect = known.get_or_insert_with(|| Dialect::new(&limits));
        let mut emit = |rows: RecordBatch, bytes| tell(&FromWorker::Rows { bytes }, Some((rows.schema(), vec![rows])));
        meter::allow(memory_bytes);
        match job::runtime().and_then(|runtime| runtime.block_on(job.run(dialect, None, server.clone(), &mut emit))) {
            Ok(heading) => {
                let schema = heading.pack();
                let done = FromWorker::Done { parameters: heading.parameters.len(), deciding: heading.deciding };
                tell(&done, Some((schema, Vec::new())));
            }
            Err(error) => tell(&FromWorker::Failed(error), None),
        }
    }
}

fn tell(message: &FromWorker, rows: SentRows) {
    if wire::send(&mut std::io::stdout().lock(), message, rows).is_err() {
        exit(1);
    }
}

struct ParentProcess(Receiver<(ToWorker, SentRows)>);

impl ParentProcess {
    fn ask(&self, message: &FromWorker) -> Result<(ToWorker, SentRows), SqlError> {
        tell(message, None);
        match self.0.recv().map_err(internal)? {
            (ToWorker::Refused(error), _) => Err(error),
            reply => Ok(reply),
        }
    }
}

impl Relations for ParentProcess {
    fn find(&self, name: &TableReference) -> Result<(usize, SchemaRef), SqlError> {
        let catalog = name.catalog().map(Into::into);
        let schema = name.schema().map(Into::into);
        match self.ask(&FromWorker::Find { catalog, schema, table: name.table().into() })? {
            (ToWorker::Found(table), Some((schema, _))) => Ok((table, schema)),
            _ => Err(internal("the server is out of step")),
        }
    }

    fn read(&self, request: &ScanRequest, cursor: Option<usize>) -> Result<ScanPage, SqlError> {
        match self.ask(&FromWorker::Read { request: request.clone(), cursor })? {
            (ToWorker::Part(next), rows) => {
                Ok(ScanPage { batches: rows.map(|(_, batches)| batches).unwrap_or_default(), next })
            }
            _ => Err(internal("the server is out of step")),
        }
    }
}
