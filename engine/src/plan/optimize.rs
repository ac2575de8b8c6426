//! The passes of DataFusion that a view's plan goes through: those that change its structure, and none that change
//! what an expression can fail on.

use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{self as passes, AnalyzerRule, Optimizer, OptimizerContext};
use stipule_decode::Limits;

use crate::expr::function::{guarded_operator, is_growing_operator};
use crate::expr::scalar::uses_now;
use crate::sql::{Dialect, PushDownFilters, rewrite_expressions};

static OPTIMIZER: LazyLock<Optimizer> = LazyLock::new(|| {
    Optimizer::with_rules(vec![
        Arc::new(passes::rewrite_set_comparison::RewriteSetComparison::new()),
        Arc::new(passes::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new()),
        Arc::new(passes::decorrelate_predicate_subquery::DecorrelatePredicateSubquery::new()),
        Arc::new(passes::scalar_subquery_to_join::ScalarSubqueryToJoin::new()),
        Arc::new(passes::decorrelate_lateral_join::DecorrelateLateralJoin::new()),
        Arc::new(passes::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
        Arc::new(passes::eliminate_cross_join::EliminateCrossJoin::new()),
        Arc::new(PushDownFilters::default()),
        Arc::new(passes::optimize_projections::OptimizeProjections::new()),
    ])
});

pub(super) fn optimize(plan: LogicalPlan, dialect: &Dialect) -> Result<LogicalPlan> {
    check_end_of_input(&plan)?;
    let plan = TypeCoercion::new().analyze(plan, &dialect.options)?;
    let plan = guard_operators(plan, &dialect.limits)?;
    if !holds_rows(&plan)? {
        return Ok(plan);
    }
    let context =
        OptimizerContext::new_with_config_options(dialect.options.clone()).without_query_execution_start_time();
    OPTIMIZER.optimize(plan, &context, |_, _| {})
}

/// `end_of_input()` has no value. It can only hold rows back, as a whole condition.
fn check_end_of_input(plan: &LogicalPlan) -> Result<()> {
    let is_call = |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if call.name() == "end_of_input");
    plan.apply_with_subqueries(|step| {
        let has_conditions = matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        step.apply_expressions(|expr| {
            for part in split_conjunction(expr) {
                if !(has_conditions && is_call(part)) && part.exists(|expr| Ok(is_call(expr)))? {
                    return not_impl_err!("end_of_input() can only be a condition that is joined to others by AND");
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(())
}

fn guard_operators(plan: LogicalPlan, limits: &Limits) -> Result<LogicalPlan> {
    let step = |plan: LogicalPlan| {
        let mut is_wanted = false;
        plan.apply_expressions(|expr| {
            is_wanted |= expr.exists(|expr| Ok(is_growing_operator(expr)))?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !is_wanted {
            return Ok(Transformed::no(plan));
        }
        rewrite_expressions(plan, |expr, schema| {
            Ok(guarded_operator(&expr, schema, limits).map_or(Transformed::no(expr), Transformed::yes))
        })
    };
    Ok(plan.transform_up_with_subqueries(step)?.data)
}

/// Most views only filter, project and aggregate. Those gain nothing from the passes, which take most of the time of
/// planning.
fn holds_rows(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan as P;
    let is_subquery = |expr: &Expr| {
        Ok(matches!(expr, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_)))
    };
    plan.exists(|node| {
        let mut found = !matches!(
            node,
            P::TableScan(_)
                | P::SubqueryAlias(_)
                | P::Projection(_)
                | P::Filter(_)
                | P::Union(_)
                | P::Aggregate(_)
                | P::Values(_)
        );
        node.apply_expressions(|expr| {
            found |= expr.exists(is_subquery)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        let slides = |input: &&LogicalPlan| matches!(input, P::Filter(filter) if uses_now(&filter.predicate));
        Ok(found || !matches!(node, P::Aggregate(_)) && node.inputs().iter().any(slides))
    })
}
