//! Ad-hoc queries over a snapshot: read-only, on masked data, each on a thread of its own and within the limits.

mod describe;
mod exact;
mod scan;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, TableReference};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use parking_lot::Mutex;

use crate::catalog::Name;
use crate::function::clock_functions;
use crate::snapshot::Snapshot;
use crate::sql::{STACK_BYTES, SqlError, SqlErrorKind, Surroundings, Words};
use crate::{Limits, Micros};

/// Small batches keep what one operator holds at a time, and the wait for a cancel, short.
const BATCH_ROWS: usize = 1_024;

/// Supplies the rows of the tables that the engine's user declared.
pub trait Tables: Send + Sync {
    fn rows(&self, table: &Name) -> Option<RecordBatch>;
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    pub sql: String,
    /// What `now()` gives.
    pub now: Micros,
    pub tables: Option<Arc<dyn Tables>>,
}

impl Query {
    pub fn new(sql: impl Into<String>, now: Micros) -> Self {
        Self { sql: sql.into(), now, tables: None }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    /// What the reader should know, such as that a relation has dropped rows.
    pub notices: Vec<String>,
}

impl Snapshot {
    /// Runs a query. Dropping the future cancels it. It needs a tokio runtime with timers, and never blocks that.
    pub async fn query(self: Arc<Self>, query: Query) -> Result<Answer, SqlError> {
        let limits = &self.program.dialect.limits;
        let (seconds, permits) = (limits.query_seconds, self.program.query_permits.clone());
        // A dashboard sends all its panels at once, so a query waits a little for its turn.
        let Ok(Ok(permit)) = tokio::time::timeout(Duration::from_secs(2), permits.acquire_owned()).await else {
            let message = format!("{} queries are running, the limit `concurrent_queries`", limits.concurrent_queries);
            return Err(SqlError::new(SqlErrorKind::Busy, message));
        };
        let (mut sender, receiver) = tokio::sync::oneshot::channel();
        let internal = |what: &dyn std::fmt::Display| {
            SqlError::new(SqlErrorKind::Internal, format!("the query could not run: {what}"))
        };
        let run = move || {
            let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_time().build() else { return };
            let answer = runtime.block_on(async {
                tokio::select! {
                    answer = self.answer(&query) => Some(answer),
                    () = sender.closed() => None,
                }
            });
            drop(permit);
            answer.map(|answer| sender.send(answer));
        };
        std::thread::Builder::new()
            .name("query".into())
            .stack_size(STACK_BYTES)
            .spawn(run)
            .map_err(|error| internal(&error))?;
        match tokio::time::timeout(Duration::from_secs(seconds), receiver).await {
            Ok(answer) => answer.map_err(|_| internal(&"DataFusion failed on it"))?,
            Err(_) => Err(SqlError::new(
                SqlErrorKind::Timeout,
                format!("the query took over {seconds} s, the limit `query_seconds`"),
            )),
        }
    }

    /// Plans a query without running it. Gives its columns, and the names of the columns that it reads.
    pub fn plan(self: &Arc<Self>, sql: &str) -> Result<(SchemaRef, Vec<String>), SqlError> {
        let (mut words, query) = (self.words(sql)?, Query::new(sql, 0));
        self.program.catalog.resolve_names(&mut words);
        let plan = self.logical_plan(&words, &query, &Mutex::default()).map_err(|error| words.locate(error))?;
        let plan = session(&self.program.dialect.limits, self)?.optimize(&plan)?;
        Ok((plan.schema().inner().clone(), scan::columns_read(&plan)?))
    }

    fn words(&self, sql: &str) -> Result<Words, SqlError> {
        let limits = &self.program.dialect.limits;
        Words::new(sql, limits.sql_bytes, limits)
    }

    fn logical_plan(
        self: &Arc<Self>,
        words: &Words,
        query: &Query,
        notices: &Mutex<Vec<String>>,
    ) -> Result<LogicalPlan, SqlError> {
        let relation = |name: &TableReference| scan::source(self, name, query, &mut notices.lock());
        let surroundings = Surroundings { relation: &relation, functions: &clock_functions(Some(query.now)) };
        Ok(self.program.dialect.plan(words.parse()?, &surroundings)?)
    }

    async fn answer(self: &Arc<Self>, query: &Query) -> Result<Answer, SqlError> {
        let (mut words, notices, limits) = (self.words(&query.sql)?, Mutex::default(), &self.program.dialect.limits);
        self.program.catalog.resolve_names(&mut words);
        if let Some(rows) = describe::statement(self, &words)? {
            return Ok(Answer { schema: rows.schema(), batches: vec![rows], notices: Vec::new() });
        }
        let explain = words.strip(&["explain"]);
        let plan = self.logical_plan(&words, query, &notices).map_err(|error| words.locate(error))?;
        let plan = exact::checked_arithmetic(plan, &self.program.dialect)?;
        let plan = if explain { LogicalPlanBuilder::from(plan).explain(false, false)?.build()? } else { plan };
        let session = session(limits, self)?;
        let mut stream =
            datafusion::physical_plan::execute_stream(session.create_physical_plan(&plan).await?, session.task_ctx())?;
        let (schema, mut batches, mut rows, mut bytes) = (stream.schema(), Vec::new(), 0, 0);
        while let Some(batch) = stream.next().await.transpose().map_err(|error| explain_memory(error.into(), limits))? {
            rows += batch.num_rows();
            bytes += batch
                .columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                .sum::<usize>();
            let past = [
                (rows > limits.result_rows, limits.result_rows, "rows"),
                (bytes > limits.result_bytes, limits.result_bytes, "bytes"),
            ];
            if let Some((_, limit, unit)) = past.into_iter().find(|(past, ..)| *past) {
                let error = SqlError::new(
                    SqlErrorKind::Limit,
                    format!("the result has over {limit} {unit}, the limit `result_{unit}`"),
                );
                return Err(SqlError { hint: Some("add a LIMIT, or aggregate".into()), ..error });
            }
            batches.push(batch);
        }
        Ok(Answer { schema, batches, notices: notices.into_inner() })
    }
}

/// DataFusion's own words are about its pools and operators.
fn explain_memory(mut error: SqlError, limits: &Limits) -> SqlError {
    if error.kind == SqlErrorKind::Limit && !error.message.contains("the limit `") {
        error.message = format!(
            "the query needs over {} bytes of memory, the limit `query_memory_bytes`",
            limits.query_memory_bytes
        );
    }
    error
}

fn session(limits: &Limits, snapshot: &Snapshot) -> Result<SessionState> {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_limit(limits.query_memory_bytes, 1.0).with_disk_manager_builder(no_disk);
    let config = SessionConfig::from(snapshot.program.dialect.options.as_ref().clone()).with_batch_size(BATCH_ROWS);
    let config = config.with_create_default_catalog_and_schema(false).with_sort_spill_reservation_bytes(0);
    Ok(SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.build_arc()?).build())
}
