//! DataFusion's rule that moves filters towards the scans, without its one wrong move.
//!
//! It moves any condition that reads no column below an aggregate. With `HAVING count(*) = 0 AND <it is daytime>`, the
//! input is then empty at night, and the count is 0.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::empty_input::{drops_row_for_empty_input, has_row_for_empty_input};
use crate::expr::scalar::constant;

#[derive(Debug, Default)]
pub(crate) struct PushDownFilters(PushDownFilter);

impl OptimizerRule for PushDownFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if must_stay(&plan) { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}

/// Whether the plan is a filter, or a stack of them, whose move would change the result. A harmless move is still made,
/// because the stored state of a view fits only the operators that it was planned with.
fn must_stay(mut plan: &LogicalPlan) -> bool {
    let mut conditions = Vec::new();
    while let LogicalPlan::Filter(filter) = plan {
        conditions.extend(split_conjunction(&filter.predicate));
        plan = &filter.input;
    }
    let LogicalPlan::Aggregate(aggregate) = plan else { return false };
    let (staying, moving): (Vec<&Expr>, Vec<&Expr>) = conditions.into_iter().partition(|it| it.any_column_refs());
    let always_holds = |condition: &Expr| constant(condition) == Some(ScalarValue::Boolean(Some(true)));
    if !has_row_for_empty_input(aggregate) || moving.into_iter().all(always_holds) {
        return false;
    }
    !conjunction(staying.into_iter().cloned()).is_some_and(|rest| drops_row_for_empty_input(&rest, aggregate))
}
