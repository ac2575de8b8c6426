//! Runs queries in processes of their own.
//!
//! Much of what DataFusion allocates is outside its own count, and its planner and functions cannot be interrupted. No
//! list of guards could cover every way to a large value or a long loop, so a worker counts each byte that it allocates,
//! and is killed when its query is cancelled. It holds no data: it asks for the rows that it reads.

mod cancellation;
mod child;
mod meter;
mod wire;

use std::io::{self, BufReader};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::TableReference;
use parking_lot::Mutex;
use stipule_decode::Limits;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::job::{Job, ResultHeader, out_of_memory};
use super::reader::SnapshotReader;
use super::scan::Relations;
use super::{QueryResult, internal};
use crate::sql::{SqlError, SqlErrorKind};
pub(super) use cancellation::Cancellation;
pub use meter::Metered;
use wire::{FromWorker, ToWorker};

/// How many workers wait for the next query.
const IDLE_WORKERS: usize = 4;
/// A smaller result takes no room.
const SMALL_RESULT_BYTES: usize = 128 << 10;

/// The processes that run queries. All of them together take at most twice `query_memory_bytes`: a query starts with an
/// equal share of it, and if that is too little, starts again with all of it, which one query at a time may.
pub struct Workers {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    idle: Mutex<Vec<Worker>>,
    large: Mutex<()>,
    /// In KiB.
    room: Arc<Semaphore>,
}

/// A share of the memory for results that are yet to be sent, which is twice `result_bytes`.
#[derive(Clone, Debug)]
pub struct MemoryReservation {
    _share: Arc<OwnedSemaphorePermit>,
}

impl Workers {
    /// `command` starts a program whose global allocator is [`Metered`], and which calls [`Workers::work`].
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static, limits: &Limits) -> Self {
        let room = Arc::new(Semaphore::new(2 * limits.result_bytes.div_ceil(1_024)));
        Self { command: Box::new(command), idle: Mutex::default(), large: Mutex::default(), room }
    }

    /// Runs queries for the process that started this one, until that ends.
    pub fn work() -> ! {
        child::work()
    }

    pub(super) fn run(
        &self,
        job: &Job,
        limits: &Limits,
        reader: &SnapshotReader,
        cancellation: &Cancellation,
    ) -> Result<QueryResult, SqlError> {
        let attempt = |share: usize| {
            let mut worker = self.worker().map_err(|error| internal(format_args!("no worker starts: {error}")))?;
            cancellation.hold(&worker.child)?;
            let start = ToWorker::Start {
                job: job.clone(),
                limits: limits.clone(),
                memory_bytes: limits.query_memory_bytes / share,
            };
            let outcome = worker.converse(&start, limits.result_bytes / share, reader);
            let is_fresh = cancellation.release();
            match outcome {
                Ok(Some(outcome)) => {
                    let mut idle = self.idle.lock();
                    if is_fresh && share > 1 && idle.len() < IDLE_WORKERS {
                        idle.push(worker);
                    }
                    drop(idle);
                    outcome.and_then(|(answer, bytes)| self.with_room(answer, bytes)).map(Some)
                }
                Ok(None) => Ok(None),
                Err(error) => worker.lost(&error).map_or(Ok(None), Err),
            }
        };
        if let Some(answer) = attempt(limits.concurrent_queries.max(2))? {
            return Ok(answer);
        }
        loop {
            if let Some(_turn) = self.large.try_lock_for(Duration::from_millis(50)) {
                return attempt(1)?.ok_or_else(|| out_of_memory(limits));
            }
            cancellation.check()?;
        }
    }

    fn worker(&self) -> io::Result<Worker> {
        let is_alive = |worker: &Worker| matches!(worker.child.lock().try_wait(), Ok(None));
        std::iter::from_fn(|| self.idle.lock().pop()).find(is_alive).map_or_else(|| Worker::start((self.command)()), Ok)
    }

    fn with_room(&self, answer: QueryResult, bytes: usize) -> Result<QueryResult, SqlError> {
        if bytes < SMALL_RESULT_BYTES {
            return Ok(answer);
        }
        let share = self.room.clone().try_acquire_many_owned(u32::try_from(bytes / 1_024).unwrap_or(u32::MAX));
        let busy = "other results that are still being sent take up twice the limit `result_bytes`";
        let share = share.map_err(|_| SqlError::new(SqlErrorKind::Busy, busy))?;
        Ok(QueryResult { room: Some(MemoryReservation { _share: Arc::new(share) }), ..answer })
    }
}

struct Worker {
    child: Arc<Mutex<Child>>,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

/// An answer and its size, or why there is none.
type SizedResult = Result<(QueryResult, usize), SqlError>;

impl Worker {
    fn start(mut command: Command) -> io::Result<Self> {
        // The group's priority is that of all its threads, and signals from a terminal do not reach it.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child: Arc::new(Mutex::new(child)), input, output: BufReader::new(output) })
    }

    /// Serves the worker until its query ends. Gives nothing if the result is larger than `result_bytes`.
    fn converse(
        &mut self,
        start: &ToWorker,
        result_bytes: usize,
        reader: &SnapshotReader,
    ) -> io::Result<Option<SizedResult>> {
        let mut batches = Vec::new();
        let mut size = 0;
        wire::send(&mut self.input, start, None)?;
        loop {
            let (message, rows) = wire::receive(&mut self.output)?;
            let reply = match message {
                FromWorker::Find { catalog, schema, table } => {
                    let name = match (catalog, schema) {
                        (Some(catalog), Some(schema)) => TableReference::full(catalog, schema, table),
                        (_, Some(schema)) => TableReference::partial(schema, table),
                        _ => TableReference::bare(table),
                    };
                    reader.find(&name).map(|(table, schema)| (ToWorker::Found(table), Some((schema, Vec::new()))))
                }
                FromWorker::Read { request, cursor } => reader.read(&request, cursor).map(|part| {
                    (
                        ToWorker::Part(part.next),
                        part.batches.first().map(|first| first.schema()).zip(Some(part.batches)),
                    )
                }),
                FromWorker::Rows { bytes } if bytes > result_bytes => return Ok(None),
                FromWorker::Rows { bytes } => {
                    batches.extend(rows.into_iter().flat_map(|(_, batches)| batches));
                    size = bytes;
                    continue;
                }
                FromWorker::Done { parameters, deciding } => {
                    let heading =
                        ResultHeader::unpack(&rows.ok_or(io::ErrorKind::InvalidData)?.0, parameters, deciding);
                    return Ok(Some(Ok((QueryResult::new(heading, batches, reader), size))));
                }
                FromWorker::Failed(error) => return Ok(Some(Err(error))),
            };
            let (reply, rows) = reply.unwrap_or_else(|error| (ToWorker::Refused(error), None));
            wire::send(&mut self.input, &reply, rows)?;
        }
    }

    /// Why the worker stopped talking, unless it ran out of memory.
    fn lost(&self, error: &io::Error) -> Option<SqlError> {
        if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) {
            return Some(internal(error));
        }
        match self.child.lock().wait() {
            Ok(status) if status.code() == Some(meter::OUT_OF_MEMORY) => None,
            Ok(status) => Some(internal(format_args!("its worker ended with {status}"))),
            Err(error) => Some(internal(error)),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let mut child = self.child.lock();
        child.kill().and_then(|()| child.wait()).ok();
    }
}
