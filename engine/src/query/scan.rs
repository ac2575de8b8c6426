//! The relations of a snapshot as DataFusion's tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlan, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{Query, describe};
use crate::catalog::Kind;
use crate::keep::Kept;
use crate::snapshot::{RelationRef, Snapshot, ViewStatus};
use crate::sql::SqlError;

/// The relation of this name, and a notice if it has dropped rows.
pub(super) fn source(
    snapshot: &Arc<Snapshot>,
    name: &TableReference,
    query: &Query,
    notices: &mut Vec<String>,
) -> Result<Arc<dyn TableSource>> {
    let whole =
        |rows: RecordBatch| Ok(provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?)));
    if let Some(rows) = describe::information_schema(snapshot, name) {
        return whole(rows);
    }
    let relation = snapshot.at(snapshot.program.catalog.resolve(name)?);
    let refuse = |message: String| Err(SqlError::invalid(message).into());
    match (relation.status(), &relation.relation().kind, &relation.frozen().kept) {
        (ViewStatus::Failed(reason), ..) => refuse(format!("the view {} has failed: {reason}", relation.name())),
        (ViewStatus::Skipped(reason), ..) => refuse(format!("the view {} is skipped: {reason}", relation.name())),
        (_, Kind::Table, _) => {
            let rows = query.tables.as_ref().and_then(|tables| tables.rows(relation.name()));
            whole(rows.unwrap_or_else(|| RecordBatch::new_empty(relation.schema().clone())))
        }
        (_, Kind::Stream | Kind::View, Kept::Nothing) => {
            refuse(format!("{} keeps no rows; only views can read it", relation.name()))
        }
        _ => {
            notices.extend(dropped(relation).filter(|notice| !notices.contains(notice)));
            Ok(provider_as_source(Arc::new(Scan { snapshot: snapshot.clone(), id: relation.id })))
        }
    }
}

fn dropped(relation: RelationRef<'_>) -> Option<String> {
    let appended = |member: &RelationRef<'_>| {
        if let Kept::Newest(log) = &member.frozen().kept { log.appended() } else { member.row_count() as u64 }
    };
    let (kept, all) = (relation.row_count(), relation.members().iter().map(appended).sum::<u64>());
    let exact = match relation.relation().kind {
        Kind::Stream => "in monitor.contracts and monitor.traffic, or in a view over it",
        Kind::Union(_) => "in monitor.rules and monitor.history",
        _ => "in a view over it",
    };
    (all > kept as u64)
        .then(|| format!("{} keeps only its newest {kept} of {all} rows; exact counts are {exact}", relation.name()))
}

/// The columns that an optimized plan reads, each as `RELATION.COLUMN`.
pub(super) fn columns_read(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut read = BTreeSet::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            read.extend(
                scan.projected_schema
                    .fields()
                    .iter()
                    .map(|field| format!("{}.{}", scan.table_name.table(), field.name())),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(read.into_iter().collect())
}

/// Masks only the columns that are read, since showing a payload costs more than all the rest.
struct Scan {
    snapshot: Arc<Snapshot>,
    id: usize,
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.snapshot.at(self.id).name())
    }
}

#[async_trait::async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.snapshot.at(self.id).schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = projection.map_or_else(|| (0..self.schema().fields().len()).collect(), <[usize]>::to_vec);
        let rows = self.snapshot.at(self.id).columns(&wanted);
        Ok(MemorySourceConfig::try_new_exec(&[rows], Arc::new(self.schema().project(&wanted)?), None)?)
    }
}
