//! Makes overflow and division by zero errors in an ad-hoc query, as they are in a view.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, cast, ident};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use crate::function::checked;
use crate::sql::Dialect;

pub(super) fn checked_arithmetic(plan: LogicalPlan, dialect: &Dialect) -> Result<LogicalPlan> {
    let plan = TypeCoercion::new().analyze(plan, &dialect.options)?;
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let check = |expr: Expr| Ok(checked(&expr, &schema).map_or(Transformed::no(expr), Transformed::yes));
        let checked = plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(check)?.update_data(|expr| name.restore(expr)))
        });
        checked?.transform_data(widen_sums)
    });
    Ok(rewritten?.data)
}

/// Sums integers as decimals, and casts each sum back, which fails where DataFusion's sum would wrap around.
fn widen_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let (mut calls, names) = (aggregate.aggr_expr.clone(), aggregate.schema.columns());
    let mut results: Vec<_> = names.iter().cloned().map(Expr::Column).collect();
    for (call, index) in calls.iter_mut().zip(names.len() - aggregate.aggr_expr.len()..) {
        let Expr::AggregateFunction(mut sum) = call.clone().unalias_nested().data else { continue };
        if sum.func.name() == "sum" && aggregate.schema.field(index).data_type() == &DataType::Int64 {
            let wide = format!("wide {}", names[index].name);
            sum.params.args[0] = cast(sum.params.args[0].clone(), DataType::Decimal128(28, 0));
            *call = Expr::AggregateFunction(sum).alias(&wide);
            results[index] = cast(ident(wide), DataType::Int64).alias(&names[index].name);
        }
    }
    if calls == aggregate.aggr_expr {
        return Ok(Transformed::no(plan));
    }
    let wide = Aggregate::try_new(aggregate.input.clone(), aggregate.group_expr.clone(), calls)?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(results, LogicalPlan::Aggregate(wide).into())?)))
}
