//! An aggregate without `GROUP BY` gives a row even when its input is empty. DataFusion forgets that row where a
//! condition above the aggregate reads `now()` or no column at all. This module says where that matters.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

/// Whether it gives a row for no input, as `ROLLUP` and its like do too.
pub(super) fn has_row_for_empty_input(aggregate: &Aggregate) -> bool {
    matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)])
}

/// Whether the condition is certain to drop the row for no input, at any time. `count(*) > 0` and `max(n) = 1` are.
pub(super) fn drops_row_for_empty_input(condition: &Expr, aggregate: &Aggregate) -> bool {
    if !aggregate.group_expr.is_empty() {
        return false;
    }
    match value_for_empty_input(condition, aggregate) {
        Ok(Expr::Literal(value, _)) => value != ScalarValue::Boolean(Some(true)),
        _ => false,
    }
}

fn value_for_empty_input(condition: &Expr, aggregate: &Aggregate) -> Result<Expr> {
    let fill_in = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let call = aggregate.aggr_expr[aggregate.schema.index_of_column(column)?].clone().unalias_nested().data;
        let Expr::AggregateFunction(call) = call else { return Ok(Transformed::no(expr)) };
        Ok(Transformed::yes(lit(call.func.default_value(&expr.get_type(&aggregate.schema)?)?)))
    };
    let filled = condition.clone().transform_up(fill_in)?.data;
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(&aggregate.schema)).build());
    simplifier.simplify(simplifier.coerce(filled, &aggregate.schema)?)
}
