//! DataFusion makes nanoseconds of a date that it needs as a timestamp, and of the result of `to_timestamp`. Those reach
//! only from 1677 to 2262, and 9999-12-31 is a usual date. This module has it use microseconds.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, cast};
use stipule_decode::stream::timestamp_type;

use super::Purpose;
use super::bins::binned_from_any_origin;
use crate::expr::function::to_timestamp_in_microseconds;
use crate::expr::scalar::uses_now;

/// With no time zone, as DataFusion's own choice is.
const MICROSECONDS: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Rewrites one step of a plan. The stored state of a view fits only the types that it was planned with, so there an
/// expression is rewritten only if it keeps its type, as a comparison or a cast does.
pub(super) fn widen(plan: LogicalPlan, purpose: Purpose) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    let widen_all = |expr: Expr| expr.transform_up(|expr| Ok(widen_one(expr, &schema)));
    let widen_if_type_stays = |expr: Expr| {
        let holds_state = |expr: &Expr| Ok(matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_)));
        if expr.exists(holds_state)? {
            return Ok(Transformed::no(expr));
        }
        let wide = widen_all(expr.clone())?;
        if wide.transformed && wide.data.get_type(&schema).ok() != expr.get_type(&schema).ok() {
            return Ok(Transformed::no(expr));
        }
        Ok(Transformed::new(wide.data, wide.transformed, TreeNodeRecursion::Jump))
    };
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let mut wide = match purpose {
            Purpose::View => expr.transform_down(widen_if_type_stays)?,
            Purpose::AdHoc => widen_all(expr)?,
        };
        wide.tnr = TreeNodeRecursion::Continue;
        Ok(wide.update_data(|expr| name.restore(expr)))
    })
}

fn widen_one(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let wide = match &expr {
        Expr::ScalarFunction(call) => wide_call(call, schema),
        Expr::BinaryExpr(binary) => wide_operands(binary, schema),
        _ => None,
    };
    wide.map_or(Transformed::no(expr), Transformed::yes)
}

fn wide_call(call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    if call.name() == "to_timestamp" {
        return Some(to_timestamp_in_microseconds().call(call.args.clone()));
    }
    // A time that comes from the clock alone is in range, and the planner of sliding filters must see it as written.
    let time = call.args.get(1).filter(|time| time.any_column_refs() || !uses_now(time))?;
    let with_time = |time: Expr| {
        let mut wide = call.clone();
        wide.args[1] = time;
        wide
    };
    match (call.name(), time.get_type(schema).ok()?) {
        ("timezone", DataType::Date32) => Some(Expr::ScalarFunction(with_time(cast(time.clone(), MICROSECONDS)))),
        ("date_trunc" | "date_bin", DataType::Date32 | MICROSECONDS) => {
            let in_utc = with_time(cast(time.clone(), timestamp_type()));
            Some(cast(binned_from_any_origin(&in_utc, schema)?, MICROSECONDS))
        }
        ("date_bin", _) => binned_from_any_origin(call, schema),
        _ => None,
    }
}

/// A date that meets a timestamp, or that is added to a time of day.
fn wide_operands(binary: &BinaryExpr, schema: &DFSchema) -> Option<Expr> {
    use Operator as O;
    if !matches!(binary.op, O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq | O::Plus | O::Minus) {
        return None;
    }
    let is_date = |operand: &Expr| operand.get_type(schema).is_ok_and(|own| own == DataType::Date32);
    let date_is_left = is_date(&binary.left);
    if !date_is_left && !is_date(&binary.right) {
        return None;
    }
    let mut wide = binary.clone();
    let (date, other) =
        if date_is_left { (&mut wide.left, &mut wide.right) } else { (&mut wide.right, &mut wide.left) };
    match other.get_type(schema).ok()? {
        timestamp @ DataType::Timestamp(TimeUnit::Microsecond, _) => **date = cast((**date).clone(), timestamp),
        DataType::Time64(TimeUnit::Microsecond) if binary.op == O::Plus => {
            **date = cast((**date).clone(), MICROSECONDS);
            **other = cast(cast((**other).clone(), DataType::Int64), DataType::Duration(TimeUnit::Microsecond));
        }
        _ => return None,
    }
    Some(Expr::BinaryExpr(wide))
}
