//! Picks the type in which unlike values meet, where DataFusion's own choice loses some. It would hold a double as a
//! decimal of 15 places, a timestamp in nanoseconds, which end in 2262, and a day as longer than any number of hours.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_schema::cast_subquery;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Projection, Union, lit};
use stipule_decode::stream::timestamp_type;
use stipule_decode::value::time::DAY;

use super::bins::binned;
use super::rewrite_expressions;
use crate::expr::literal_text;
use crate::expr::scalar::constant;

/// The least scale of a decimal dividend. A quotient has four places more.
const DIVIDEND_SCALE: i8 = 8;
const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

/// Rewrites one step of a plan, whose inputs have been rewritten.
pub(super) fn coerce(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let coerced = rewrite_expressions(plan, |mut expr, schema| {
        coerce_expr(&mut expr, schema).map(|changed| Transformed::new_transformed(expr, changed))
    })?;
    coerced.transform_data(|plan| match plan {
        LogicalPlan::Union(union) => coerce_union(union),
        LogicalPlan::Join(mut join) => {
            let schema = merge_schema(&[&*join.left, &*join.right]);
            let mut changed = false;
            for (left, right) in &mut join.on {
                changed |= unify(vec![left, right], &schema)?;
            }
            Ok(Transformed::new_transformed(LogicalPlan::Join(join), changed))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// The type for values of all these, unless the choice is left to DataFusion.
fn meeting_type(types: &[DataType]) -> Option<DataType> {
    use DataType as T;
    let all = |fits: fn(&T) -> bool| types.iter().all(|data_type| data_type.is_null() || fits(data_type));
    let any = |is: fn(&T) -> bool| types.iter().any(is);
    if any(T::is_floating) && any(T::is_decimal) && all(T::is_numeric) {
        Some(T::Float64)
    } else if types.contains(&timestamp_type()) && all(|t| t.is_string() || matches!(t, T::Timestamp(..) | T::Date32)) {
        Some(timestamp_type())
    } else {
        (any(|t| matches!(t, T::Duration(_))) && all(|t| matches!(t, T::Duration(_) | T::Interval(_))))
            .then_some(DURATION)
    }
}

fn convert(expr: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    match (constant(&expr), to) {
        // Dividing by a power of ten, as a cast does, may miss the nearest double.
        (Some(ScalarValue::Decimal128(Some(digits), _, scale)), DataType::Float64) => {
            Ok(lit(format!("{digits}e{}", -i16::from(scale)).parse::<f64>().ok().map_or(ScalarValue::Null, Into::into)))
        }
        // Beside a length of time, a month counts as 30 days, as in PostgreSQL.
        (Some(ScalarValue::IntervalMonthDayNano(Some(interval))), DataType::Duration(_)) => {
            let days = i64::from(interval.months) * 30 + i64::from(interval.days);
            let length = days.saturating_mul(DAY).saturating_add(interval.nanoseconds / 1_000);
            Ok(lit(ScalarValue::DurationMicrosecond(Some(length))))
        }
        (None, DataType::Duration(_)) if let Expr::Case(mut case) = expr.clone() => {
            for result in case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr) {
                **result = convert(std::mem::take(result), to, schema)?;
            }
            Ok(Expr::Case(case))
        }
        _ => expr.cast_to(to, schema),
    }
}

/// Gives values that meet one type. Says whether it changed any.
fn unify(peers: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let Ok(types) = peers.iter().map(|peer| peer.get_type(schema)).collect::<Result<Vec<_>>>() else {
        return Ok(false);
    };
    let Some(common) = meeting_type(&types) else { return Ok(false) };
    for (peer, _) in peers.into_iter().zip(&types).filter(|(_, own)| **own != common) {
        *peer = convert(std::mem::take(peer), &common, schema)?;
    }
    Ok(types.iter().any(|own| *own != common))
}

fn coerce_expr(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    match expr {
        Expr::BinaryExpr(binary) => coerce_operands(binary, schema),
        Expr::Between(between) => unify(vec![&mut between.expr, &mut between.low, &mut between.high], schema),
        Expr::InList(list) => unify(list.list.iter_mut().chain([&mut *list.expr]).collect(), schema),
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            let compared = unify(whens.into_iter().chain(case.expr.as_deref_mut()).collect(), schema)?;
            Ok(unify(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema)? || compared)
        }
        Expr::InSubquery(within) => {
            let types = [within.expr.get_type(schema)?, within.subquery.subquery.schema().field(0).data_type().clone()];
            let Some(common) = meeting_type(&types) else { return Ok(false) };
            *within.expr = convert(std::mem::take(&mut within.expr), &common, schema)?;
            within.subquery = cast_subquery(within.subquery.clone(), &common)?;
            Ok(true)
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl" | "nullif" | "greatest" | "least") => {
            unify(call.args.iter_mut().collect(), schema)
        }
        Expr::ScalarFunction(call) if let Some(own) = binned(call, schema) => {
            *expr = own;
            Ok(true)
        }
        _ => Ok(false),
    }
}

fn coerce_operands(BinaryExpr { left, op, right }: &mut BinaryExpr, schema: &DFSchema) -> Result<bool> {
    use Operator as O;
    let compares =
        matches!(op, O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq | O::IsDistinctFrom | O::IsNotDistinctFrom);
    if !compares && !op.is_numerical_operators() {
        return Ok(false);
    }
    if unify(vec![left, right], schema)? {
        return Ok(true);
    }
    // DuckDB sends a filter on a boolean as `flag = 'true'`, which PostgreSQL accepts.
    if compares
        && let Some(truth) = literal_text(right).and_then(|text| text.parse::<bool>().ok())
        && matches!(left.get_type(schema), Ok(DataType::Boolean))
    {
        **right = lit(truth);
        return Ok(true);
    }
    if compares && [&left, &right].iter().all(|side| matches!(side.get_type(schema), Ok(DataType::Interval(_)))) {
        for side in [left, right] {
            **side = convert(std::mem::take(side), &DURATION, schema)?;
        }
        return Ok(true);
    }
    let whole_digits =
        match (*op == O::Divide).then(|| left.get_type(schema).ok().zip(right.get_type(schema).ok())).flatten() {
            Some((DataType::Decimal128(precision, scale @ 0..DIVIDEND_SCALE), _)) => precision - scale.cast_unsigned(),
            Some((dividend, DataType::Decimal128(..))) if dividend.is_integer() => 20,
            _ => return Ok(false),
        };
    // A quotient of decimals is cut off, and `1.0 * 2 / 3` would be 0.66666.
    let wider = DataType::Decimal128((whole_digits + DIVIDEND_SCALE.cast_unsigned()).min(38), DIVIDEND_SCALE);
    **left = std::mem::take(&mut **left).cast_to(&wider, schema)?;
    Ok(true)
}

fn coerce_union(union: Union) -> Result<Transformed<LogicalPlan>> {
    let types = |column: usize| -> Vec<_> {
        union.inputs.iter().map(|input| input.schema().field(column).data_type().clone()).collect()
    };
    let common = |types: Vec<DataType>| meeting_type(&types).filter(|common| types.iter().any(|own| own != common));
    let commons: Vec<_> = (0..union.schema.fields().len()).map(types).map(common).collect();
    if commons.iter().all(Option::is_none) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    let fitted = |input: Arc<LogicalPlan>| {
        let column = |(column, common): (datafusion::common::Column, &Option<DataType>)| match common {
            Some(common) => {
                let cast = Expr::Column(column.clone()).cast_to(common, input.schema())?;
                Ok(cast.alias_qualified(column.relation, column.name))
            }
            None => Ok(Expr::Column(column)),
        };
        let columns = input.schema().columns().into_iter().zip(&commons).map(column).collect::<Result<_>>()?;
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, input)?)))
    };
    let inputs = union.inputs.into_iter().map(fitted).collect::<Result<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)))
}
