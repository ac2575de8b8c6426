//! GROUP BY and DISTINCT.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err, plan_err};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, lit, when};
use stipule_decode::stream::timestamp_type;

use super::flow::{Flow, Lowering, reading_clock, stored};
use super::{ColumnShape, Shape};
use crate::data::mask::Mask;
use crate::expr::readable::readable_list;
use crate::expr::scalar::constant;
use crate::operator::aggregate::{Aggregate, BatchAggregate, Call, Function, Grouping};
use crate::operator::bound::{Expiry, Threshold};
use crate::operator::distinct::BatchDistinct;

/// The function of a call, and those of its arguments that are values.
fn function_of(call: &AggregateFunction) -> Result<(Function, &[Expr])> {
    let arguments = call.params.args.as_slice();
    let share = || {
        let share = arguments.get(1).and_then(constant).and_then(|share| share.cast_to(&DataType::Float64).ok());
        match (share, call.params.order_by.first()) {
            (Some(ScalarValue::Float64(Some(share @ 0.0..=1.0))), Some(order)) if !order.asc => Ok(1.0 - share),
            (Some(ScalarValue::Float64(Some(share @ 0.0..=1.0))), _) => Ok(share),
            _ => plan_err!("the percentile must be a constant from 0 to 1"),
        }
    };
    let function = match call.func.name() {
        "count" | "approx_distinct" => Function::Count,
        "sum" => Function::Sum,
        "avg" => Function::Avg,
        "min" | "bool_and" => Function::Min,
        "max" | "bool_or" => Function::Max,
        "var" => Function::Variance { sample: true, root: false },
        "var_pop" => Function::Variance { sample: false, root: false },
        "stddev" => Function::Variance { sample: true, root: true },
        "stddev_pop" => Function::Variance { sample: false, root: true },
        "covar_samp" => Function::Covariance { sample: true },
        "covar_pop" => Function::Covariance { sample: false },
        "corr" => Function::Correlation,
        "median" => Function::Percentile(0.5),
        "approx_median" => Function::ApproxPercentile(0.5),
        "percentile_cont" => return Ok((Function::Percentile(share()?), &arguments[..1])),
        "approx_percentile_cont" => return Ok((Function::ApproxPercentile(share()?), &arguments[..1])),
        "first_value" | "last_value" | "nth_value" => {
            return not_impl_err!(
                "{}() cannot be maintained; keep the rows where row_number() OVER (...) = 1",
                call.func.name()
            );
        }
        other => return not_impl_err!("the aggregate {other}() cannot be maintained"),
    };
    Ok((function, arguments))
}

/// The type in which a function takes its argument.
fn argument_type(function: Function, given: &DataType) -> Result<DataType> {
    use DataType as T;
    let exact = matches!(function, Function::Sum | Function::Avg | Function::Percentile(_));
    Ok(match given {
        _ if matches!(function, Function::Count | Function::Min | Function::Max) => given.clone(),
        T::Decimal128(..) | T::Duration(_) if exact => given.clone(),
        T::Decimal32(_, scale) | T::Decimal64(_, scale) | T::Decimal256(_, scale) if exact => T::Decimal128(38, *scale),
        _ if given.is_integer() && function == Function::Sum => T::Int64,
        _ if given.is_numeric() || given.is_null() => T::Float64,
        _ => return not_impl_err!("this aggregate cannot be maintained over {}", crate::data::cells::type_name(given)),
    })
}

/// Plans one call, adding its arguments to `columns`.
fn plan_call(expr: &Expr, planned_type: &DataType, flow: &Flow, columns: &mut Vec<Expr>) -> Result<(Call, Mask)> {
    let Expr::AggregateFunction(call) = &expr.clone().unalias_nested().data else {
        return not_impl_err!("{expr} cannot be maintained");
    };
    let (function, mut given) = function_of(call)?;
    let distinct = (call.params.distinct || call.func.name() == "approx_distinct")
        && !matches!(function, Function::Min | Function::Max);
    if distinct && given.len() > 1 {
        return not_impl_err!("DISTINCT over several arguments cannot be maintained; make them one with struct()");
    }
    let counts_rows = function == Function::Count
        && !distinct
        && given.iter().all(|value| value.as_literal().is_some_and(|value| !value.is_null()));
    let one = [lit(true)];
    if counts_rows {
        given = if call.params.filter.is_some() { &one } else { &[] };
    }
    let mut arguments = Vec::new();
    let mut masks = Vec::new();
    let mut first_type = None;
    for value in given {
        let value = reading_clock(value, &flow.schema)?;
        let data_type = argument_type(function, &value.get_type(&flow.schema)?)?;
        masks.push(flow.shape_of(&value).mask);
        let value = value.cast_to(&data_type, &flow.schema)?;
        // Every aggregate here ignores NULLs, so a FILTER is a CASE.
        let value = match &call.params.filter {
            Some(filter) => when(reading_clock(filter, &flow.schema)?, value).end()?,
            None => value,
        };
        arguments.push(columns.iter().position(|column| *column == value).unwrap_or_else(|| {
            columns.push(value);
            columns.len() - 1
        }));
        first_type.get_or_insert(data_type);
    }
    let argument_type = first_type.unwrap_or(DataType::Null);
    let result_type = match (function, &argument_type, planned_type) {
        (Function::Count, ..) => DataType::Int64,
        (Function::Sum | Function::Avg, DataType::Decimal128(..), DataType::Decimal128(..)) => planned_type.clone(),
        _ => argument_type.clone(),
    };
    let mask = match (function, masks.as_slice()) {
        (Function::Count, _) => Mask::Clear,
        (Function::Min | Function::Max, [mask]) => mask.clone(),
        _ => Mask::derived(&masks),
    };
    Ok((Call { function, distinct, arguments, argument_type, result_type }, mask))
}

/// What grows with the history, unless the input has a bound or the groups close.
fn growth(plan: &logical::Aggregate, calls: &[Call], few_groups: bool) -> Option<String> {
    if !few_groups {
        return Some(format!("a group for each {}", readable_list(&plan.group_expr, ", ")));
    }
    let holds_values = calls.iter().any(|call| call.distinct || matches!(call.function, Function::Percentile(_)));
    holds_values.then(|| format!("the values of {}", readable_list(&plan.aggr_expr, ", ")))
}

fn describe(plan: &logical::Aggregate) -> String {
    let [calls, keys] = [&plan.aggr_expr, &plan.group_expr].map(|exprs| readable_list(exprs, ", "));
    if keys.is_empty() { calls } else { format!("{calls} by {keys}").trim().into() }
}

/// A schema whose columns are named by their places.
fn numbered(types: &[DataType]) -> Result<DFSchema> {
    let field = |(index, data_type): (usize, &DataType)| Field::new(index.to_string(), data_type.clone(), true);
    DFSchema::try_from(Schema::new(types.iter().enumerate().map(field).collect::<Vec<_>>()))
}

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, plan: &logical::Aggregate) -> Result<Flow> {
        if plan.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return not_impl_err!(
                "GROUPING SETS, ROLLUP and CUBE cannot be maintained; write a UNION ALL of the groupings"
            );
        }
        let flow = self.lower(&plan.input, &[])?;
        let flow = self.with_clock(flow, &[&plan.group_expr[..], &plan.aggr_expr].concat())?;
        let sliceable = flow.bounds.iter().all(|(bound, _)| !matches!(bound.threshold, Threshold::End));
        let mut flow = if sliceable { flow } else { self.flush(flow)? };

        // A key that is named twice is one column of the plan.
        let keys = grouping_set_to_exprlist(&plan.group_expr)?;
        if keys.len() + plan.aggr_expr.len() != plan.schema.fields().len() {
            return not_impl_err!("this GROUP BY cannot be maintained; name each key once");
        }
        let mut columns = keys.into_iter().map(|key| reading_clock(key, &flow.schema)).collect::<Result<Vec<_>>>()?;
        let keys = columns.len();
        let mut shapes = columns.iter().map(|key| flow.shape_of(key)).collect::<Vec<_>>();
        let mut calls = Vec::new();
        for (expr, field) in plan.aggr_expr.iter().zip(&plan.schema.fields()[keys..]) {
            let (call, mask) = plan_call(expr, field.data_type(), &flow, &mut columns)?;
            calls.push(call);
            shapes.push(ColumnShape::masked(mask));
        }
        let scalars = columns.iter().map(|column| flow.compile(column)).collect::<Result<Vec<_>>>()?;
        stored(scalars.iter().map(|scalar| &scalar.data_type))?;
        let types = scalars[..keys].iter().map(|key| &key.data_type).chain(calls.iter().map(|call| &call.result_type));
        let types: Arc<[DataType]> = types.cloned().collect();
        let is_key = |time| scalars[..keys].iter().any(|key| key.is_same_as(time));
        let leaves_by_key = matches!(&flow.bounds[..], [(bound, time)] if bound.until && is_key(time));
        self.compute(&mut flow, scalars);

        let appends = flow.bounds.is_empty() && !flow.input_retracts;
        let in_batch = appends && shapes.iter().any(|key| key.in_batch);
        let closing = |column: usize| {
            Some(Expiry { column, after: -shapes[column].floor.filter(|_| types[column] == timestamp_type())?.offset })
        };
        let closes = (0..keys).filter(|_| appends && !in_batch).find_map(closing);
        let few_groups = shapes[..keys].iter().all(|key| key.few_values);
        if let Some(what) =
            growth(plan, &calls, few_groups).filter(|_| !(flow.shape.bounded || in_batch || closes.is_some()))
        {
            self.grows(|| what);
        }
        for column in &mut shapes {
            column.in_batch &= in_batch;
            column.ascending = false;
        }
        let shape = Shape {
            append_only: in_batch || (flow.shape.append_only && calls.is_empty()),
            bounded: flow.shape.bounded || few_groups,
            single: keys == 0,
            per_message: in_batch,
            columns: shapes,
        };
        let bounds = flow.bounds.into_iter().map(|(bound, _)| bound).zip(columns.len()..).collect();
        let text = describe(plan);
        let input_retracts = flow.input_retracts;
        let own = numbered(&types)?;
        let grouping = Grouping { keys, calls, bounds, leaves_by_key, input_retracts, closes, types, text };
        let input = match in_batch {
            true if grouping.calls.is_empty() => {
                self.transform(BatchDistinct { text: grouping.text }, vec![flow.input])
            }
            true => self.transform(BatchAggregate(Arc::new(grouping)), vec![flow.input]),
            false => self.operator(Aggregate::new(Arc::new(grouping)), vec![flow.input]),
        };
        self.retype(Flow::new(input, Arc::new(own), shape), &plan.schema)
    }
}
