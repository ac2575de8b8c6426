//! Makes overflow and division by zero errors in an ad-hoc query, as they are in a view.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, exec_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Projection, Volatility, cast, create_udf,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use crate::data::cells::type_name;
use crate::expr::function::{checked, strict_cast};
use crate::sql::{Dialect, rewrite_expressions};

pub(super) fn checked_arithmetic(plan: LogicalPlan, dialect: &Dialect) -> Result<LogicalPlan> {
    // Left for later, this would take away a hidden column that the step above a widened sum passes on.
    let plan = ResolveGroupingFunction::new().analyze(plan, &dialect.options)?;
    let plan = TypeCoercion::new().analyze(plan, &dialect.options)?;
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let check =
            |expr: Expr, schema: &DFSchema| Ok(checked(&expr, schema).map_or(Transformed::no(expr), Transformed::yes));
        rewrite_expressions(plan, check)?.transform_data(checked_sums)
    });
    Ok(rewritten?.data)
}

/// DataFusion's sums wrap around. So each is taken in a type too wide for that, and then has to fit its own.
fn checked_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let own = plan.schema().clone();
    let widened = rewrite_expressions(plan, |expr, schema| Ok(widen(expr, schema)))?;
    if !widened.transformed {
        return Ok(widened);
    }
    let wide = widened.data.recompute_schema()?;
    let columns = own.iter().zip(wide.schema().fields()).map(|((relation, field), wide)| {
        let column = Expr::Column(Column::from((relation, field)));
        match field.data_type() == wide.data_type() {
            true => column,
            false => {
                narrow(column, wide.data_type(), field.data_type()).alias_qualified(relation.cloned(), field.name())
            }
        }
    });
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(wide))?)))
}

fn widen(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let argument = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" => call.params.args.first_mut(),
        _ => None,
    };
    let Some(argument) = argument else { return Transformed::no(expr) };
    let wider = match argument.get_type(schema) {
        Ok(DataType::Decimal128(29.., scale)) => DataType::Decimal256(76, scale),
        Ok(integer) if integer.is_integer() => DataType::Decimal128(28, 0),
        _ => return Transformed::no(expr),
    };
    *argument = cast(std::mem::take(argument), wider);
    Transformed::yes(expr)
}

fn narrow(sum: Expr, from: &DataType, to: &DataType) -> Expr {
    let own = to.clone();
    let fit = move |arguments: &[ColumnarValue]| {
        let fitted = strict_cast(&ColumnarValue::values_to_arrays(arguments)?[0], &own);
        fitted.map(ColumnarValue::Array).map_err(|_| exec_datafusion_err!("a sum overflows {}", type_name(&own)))
    };
    create_udf("checked_sum", vec![from.clone()], to.clone(), Volatility::Immutable, Arc::new(fit)).call(vec![sum])
}
