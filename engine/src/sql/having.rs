//! `HAVING` with `now()` in a correlated subquery that has no `GROUP BY`.
//!
//! DataFusion turns such a subquery into a join, and decides once, when it plans, what an outer row with no partner
//! gets. So the condition is moved to the outer query, where it is judged for each row and at each time:
//!
//! ```sql
//! (SELECT max(n) FROM r WHERE r.k = l.k HAVING count(*) = 0 OR <it is night>)
//! CASE WHEN (SELECT count(*) FROM r WHERE r.k = l.k) = 0 OR <it is night> THEN (SELECT max(n) FROM r WHERE r.k = l.k) END
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::expr_rewriter::strip_outer_reference;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Subquery, lit, when};

use super::empty_input::drops_row_for_empty_input;
use super::{Purpose, rewrite_expressions};
use crate::expr::scalar::uses_now;

/// Rewrites the subqueries of one step of a plan.
pub(super) fn move_outward(plan: LogicalPlan, purpose: Purpose) -> Result<Transformed<LogicalPlan>> {
    rewrite_expressions(plan, |expr, _| Ok(moved(&expr, purpose)?.map_or(Transformed::no(expr), Transformed::yes)))
}

/// Refuses the conditions that [`move_outward`] has left, such as those of a `LATERAL` subquery.
pub(super) fn refuse_unmoved(plan: &LogicalPlan, purpose: Purpose) -> Result<()> {
    let is_unmoved = |step: &LogicalPlan| {
        let LogicalPlan::Filter(filter) = step else { return Ok(false) };
        let mut below = &*filter.input;
        if let Some(aggregate) = correlated_aggregate(below) {
            return Ok(is_misjudged(&filter.predicate, aggregate, purpose));
        }
        while matches!(below, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) {
            below = below.inputs()[0];
        }
        Ok(correlated_aggregate(below).is_some() && has_part_without_columns(&filter.predicate))
    };
    plan.apply_with_subqueries(|step| match step {
        LogicalPlan::Subquery(inner) if !inner.outer_ref_columns.is_empty() && inner.subquery.exists(is_unmoved)? => {
            not_impl_err!(
                "a condition on now(), or on no column, is not supported above the aggregate of this correlated \
                 subquery; move it to the outer query"
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(())
}

fn correlated_aggregate(plan: &LogicalPlan) -> Option<&Aggregate> {
    let LogicalPlan::Aggregate(aggregate) = plan else { return None };
    (aggregate.group_expr.is_empty() && !aggregate.input.all_out_ref_exprs().is_empty()).then_some(aggregate)
}

fn has_part_without_columns(condition: &Expr) -> bool {
    split_conjunction(condition).iter().any(|part| !part.any_column_refs() && !part.contains_outer())
}

/// A view that DataFusion plans rightly keeps that plan, and so its stored state.
fn is_misjudged(condition: &Expr, aggregate: &Aggregate, purpose: Purpose) -> bool {
    let is_at_risk = uses_now(condition) || has_part_without_columns(condition);
    is_at_risk && (purpose == Purpose::AdHoc || !drops_row_for_empty_input(condition, aggregate))
}

fn moved(expr: &Expr, purpose: Purpose) -> Result<Option<Expr>> {
    let subquery = match expr {
        Expr::ScalarSubquery(subquery) => subquery,
        Expr::Exists(exists) => &exists.subquery,
        Expr::InSubquery(within) => &within.subquery,
        _ => return Ok(None),
    };
    let LogicalPlan::Projection(selected) = &*subquery.subquery else { return Ok(None) };
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = &*selected.input else { return Ok(None) };
    let Some(aggregate) = correlated_aggregate(input) else { return Ok(None) };
    let Some(value) = selected.expr.first().filter(|_| is_misjudged(predicate, aggregate, purpose)) else {
        return Ok(None);
    };
    let has_row = outside(predicate, aggregate, subquery)?;
    let value = outside(value, aggregate, subquery)?;
    Ok(Some(match expr {
        Expr::Exists(exists) if exists.negated => has_row.is_not_true(),
        Expr::Exists(_) => has_row.is_true(),
        Expr::InSubquery(within) => {
            let sought = (*within.expr).clone();
            let test = if within.negated { sought.not_eq(value) } else { sought.eq(value) };
            when(has_row, test).otherwise(lit(within.negated))?
        }
        _ => when(has_row, value).end()?,
    }))
}

/// An expression over the aggregate's results as one of the outer query, with a scalar subquery for each result.
fn outside(expr: &Expr, aggregate: &Aggregate, subquery: &Subquery) -> Result<Expr> {
    let as_subquery = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let call = aggregate.aggr_expr[aggregate.schema.index_of_column(column)?].clone();
        let one_result = Aggregate::try_new(aggregate.input.clone(), Vec::new(), vec![call])?;
        let plan = LogicalPlanBuilder::from(LogicalPlan::Aggregate(one_result)).project([expr])?.build()?;
        let outer_ref_columns = plan.all_out_ref_exprs();
        let scalar = Subquery { subquery: Arc::new(plan), outer_ref_columns, ..subquery.clone() };
        Ok(Transformed::yes(Expr::ScalarSubquery(scalar)))
    };
    Ok(strip_outer_reference(expr.clone().unalias_nested().data.transform_up(as_subquery)?.data))
}
