//! `FROM orders, unnest(lines)`, which DataFusion plans as a lateral join and then cannot run.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullHandling, Result};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, lit};

/// Turns a join with the items of its left side's arrays into an unnest of that side.
pub(super) fn unnest_in_place(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let nulls = match join.join_type {
        JoinType::Inner => NullHandling::Drop,
        JoinType::Left if condition.is_none() => NullHandling::PreserveAndExpandEmpty,
        _ => return Ok(Transformed::no(plan)),
    };
    if !join.on.is_empty() || !is_lateral_unnest(&join.right, false, false) {
        return Ok(Transformed::no(plan));
    }
    let unnested = LogicalPlanBuilder::from(graft(&join.right, &join.left, nulls)?);
    Ok(Transformed::yes(condition.into_iter().try_fold(unnested, LogicalPlanBuilder::filter)?.build()?))
}

fn is_lateral_unnest(plan: &LogicalPlan, lateral: bool, unnests: bool) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row && lateral && unnests,
        LogicalPlan::Subquery(subquery) => is_lateral_unnest(&subquery.subquery, true, unnests),
        LogicalPlan::Unnest(unnest) => is_lateral_unnest(&unnest.input, lateral, true),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            is_lateral_unnest(plan.inputs()[0], lateral, unnests)
        }
        _ => false,
    }
}

/// The plan run over the rows of `left`, whose columns come before its own.
fn graft(plan: &LogicalPlan, left: &LogicalPlan, nulls: NullHandling) -> Result<LogicalPlan> {
    let (input, exprs) = match plan {
        LogicalPlan::Subquery(subquery) => return graft(&subquery.subquery, left, nulls),
        LogicalPlan::Unnest(unnest) => {
            let mut options = unnest.options.clone();
            options.null_handling = nulls;
            return unnest_with_options(graft(&unnest.input, left, nulls)?, unnest.exec_columns.clone(), options);
        }
        LogicalPlan::Projection(projection) => (&projection.input, projection.expr.clone()),
        LogicalPlan::SubqueryAlias(alias) => {
            (&alias.input, alias.input.schema().columns().into_iter().map(Expr::Column).collect())
        }
        _ => return Ok(left.clone()),
    };
    let inward = |expr: Expr| match expr {
        Expr::OuterReferenceColumn(_, column) if left.schema().has_column(&column) => {
            Ok(Transformed::yes(Expr::Column(column)))
        }
        other => Ok(Transformed::no(other)),
    };
    let mut columns: Vec<_> = left.schema().columns().into_iter().map(Expr::Column).collect();
    for (expr, name) in exprs.into_iter().zip(plan.schema().columns()) {
        columns.push(expr.unalias().transform_up(inward)?.data.alias_qualified(name.relation, name.name));
    }
    Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(graft(input, left, nulls)?))?))
}
