//! Relations as DataFusion's tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::bounds::ScanBounds;
use crate::sql::SqlError;

/// Small batches keep what one operator holds at a time, and the wait for a cancel, short.
pub(super) const BATCH_ROWS: usize = 1_024;

/// What a query can read.
pub(super) trait Relations: Send + Sync {
    /// A number by which the relation is read, and its columns.
    fn find(&self, name: &TableReference) -> Result<(usize, SchemaRef), SqlError>;

    /// Without a cursor, it gives the first part.
    fn read(&self, request: &ScanRequest, cursor: Option<usize>) -> Result<ScanPage, SqlError>;
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ScanRequest {
    pub table: usize,
    pub columns: Vec<usize>,
    pub bounds: ScanBounds,
}
pub(super) struct ScanPage {
    pub batches: Vec<RecordBatch>,
    /// The cursor, if more may follow.
    pub next: Option<usize>,
}

pub(super) fn bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

pub(super) fn source(relations: &Arc<dyn Relations>, name: &TableReference) -> Result<Arc<dyn TableSource>> {
    let (table, schema) = relations.find(name)?;
    Ok(provider_as_source(Arc::new(ScannedTable { relations: relations.clone(), table, schema })))
}

/// The columns that an optimized plan reads, each as `RELATION.COLUMN`.
pub(super) fn columns_read(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut read = BTreeSet::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let table = scan.table_name.table();
            read.extend(scan.projected_schema.fields().iter().map(|field| format!("{table}.{}", field.name())));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(read.into_iter().collect())
}

#[derive(Clone)]
struct ScannedTable {
    relations: Arc<dyn Relations>,
    table: usize,
    schema: SchemaRef,
}

impl std::fmt::Debug for ScannedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "relation {}", self.table)
    }
}

#[async_trait::async_trait]
impl TableProvider for ScannedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match ScanBounds::of([*filter], &self.schema) == ScanBounds::default() {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&columns)?);
        let request = ScanRequest { table: self.table, columns, bounds: ScanBounds::of(filters, &self.schema) };
        let first = self.relations.read(&request, None)?;
        // Rows at hand have a known size, by which DataFusion picks the side of a join to hold.
        if first.next.is_none() {
            return Ok(MemorySourceConfig::try_new_exec(&[first.batches], schema, None)?);
        }
        let scan = Scan { table: Self { schema: schema.clone(), ..self.clone() }, request, first: Some(first).into() };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, None)?))
    }
}

/// A relation that is read as the query goes, so that it may be larger than the query's memory.
struct Scan {
    table: ScannedTable,
    request: ScanRequest,
    /// Only the first execution has it. A recursive query has more.
    first: Mutex<Option<ScanPage>>,
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.fmt(f)
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let ScannedTable { relations, schema, .. } = self.table.clone();
        let request = self.request.clone();
        let first = self.first.lock().take().map_or_else(|| relations.read(&request, None), Ok);
        let mut next = first.as_ref().ok().and_then(|first| first.next);
        let rest = std::iter::from_fn(move || {
            Some(relations.read(&request, Some(next.take()?)).inspect(|part| next = part.next))
        });
        let slices = |rows: RecordBatch| {
            let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
            starts.map(move |start| Result::Ok(rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start))))
        };
        let parts = stream::iter([first].into_iter().chain(rest)).err_into();
        let batches = parts.map_ok(move |part| stream::iter(part.batches.into_iter().flat_map(slices)));
        let batches = batches.map(|part: Result<_>| part).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }
}
