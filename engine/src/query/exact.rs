//! Makes overflow and division by zero errors in an ad-hoc query, as they are in a view.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use crate::function::checked;
use crate::sql::Dialect;

pub(super) fn checked_arithmetic(plan: LogicalPlan, dialect: &Dialect) -> Result<LogicalPlan> {
    let plan = TypeCoercion::new().analyze(plan, &dialect.options)?;
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let check = |expr: Expr| Ok(checked(&expr, &schema).map_or(Transformed::no(expr), Transformed::yes));
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(check)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}
