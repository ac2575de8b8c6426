//! The few rewrites that an expression gets. DataFusion's simplifier is left out, since it drops casts that can fail
//! and freezes `now()`.

use std::sync::{Arc, LazyLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, Volatility, binary_expr, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::expr::{function, literal_text};

/// Functions that exist only to be replaced when planned.
const REPLACED: [&str; 14] = [
    "coalesce",
    "nvl",
    "nvl2",
    "arrow_cast",
    "arrow_try_cast",
    "cast_to_type",
    "try_cast_to_type",
    "current_date",
    "matches",
    "has_format",
    "matches_json_schema",
    "json_schema_fault",
    "hop",
    "next_day_at",
];

pub(crate) fn is_now(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "now")
}

pub(crate) fn uses_now(expr: &Expr) -> bool {
    let clock = |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if matches!(call.name(), "now" | "current_date" | "end_of_input"));
    expr.exists(|expr| Ok(clock(expr))).unwrap_or(false)
}

/// The value of an expression that reads no column.
pub(crate) fn constant(expr: &Expr) -> Option<ScalarValue> {
    let prepared = expr.column_refs().is_empty().then(|| prepare(expr.clone(), &DFSchema::empty()).ok())??;
    prepared.as_literal().cloned()
}

/// Gives an equal expression with constants folded, BETWEEN spelled out, and functions bound to their constants.
pub(crate) fn prepare(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(expr.transform_up(|expr| Ok(Transformed::yes(fold(rewrite(expr, schema)?)?)))?.data)
}

fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Some(checked) = function::checked(&expr, schema) {
        return Ok(checked);
    }
    Ok(match expr {
        Expr::Alias(alias) => *alias.expr,
        Expr::Between(between) => {
            let compare = |op, limit| narrow(BinaryExpr::new(between.expr.clone(), op, limit), schema);
            let low = between.low;
            let high = between.high;
            match between.negated {
                false => compare(Operator::GtEq, low).and(compare(Operator::LtEq, high)),
                true => compare(Operator::Lt, low).or(compare(Operator::Gt, high)),
            }
        }
        Expr::BinaryExpr(binary) => narrow(binary, schema),
        Expr::InList(list) => among(list, schema),
        Expr::ScalarFunction(call) => bind(call, schema)?,
        other => other,
    })
}

fn bind(call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    if call.func.signature().volatility == Volatility::Volatile || call.name() == "current_time" {
        return not_impl_err!("{}() cannot be maintained, since it gives another answer each time", call.name());
    }
    if !REPLACED.contains(&call.name()) {
        return Ok(Expr::ScalarFunction(call));
    }
    let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    Ok(match call.func.simplify(call.args, &context)? {
        ExprSimplifyResult::Simplified(expr) => expr,
        ExprSimplifyResult::Original(args) => Expr::ScalarFunction(ScalarFunction { func: call.func, args }),
    })
}

fn fold(expr: Expr) -> Result<Expr> {
    let foldable = match &expr {
        Expr::ScalarFunction(call) => !uses_now(&expr) && !matches!(call.name(), "breaks" | "error_of" | "shown"),
        Expr::BinaryExpr(_) | Expr::Cast(_) | Expr::TryCast(_) | Expr::Negative(_) | Expr::Not(_) => true,
        _ => false,
    };
    let literal = |child: &Expr| {
        Ok(if child.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    if !foldable || expr.apply_children(literal)? == TreeNodeRecursion::Stop {
        return Ok(expr);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    let value = physical(&expr, &DFSchema::empty())?.evaluate(&one_row)?;
    Ok(lit(ScalarValue::try_from_array(&value.into_array(1)?, 0)?))
}

/// Whether every value of one type is a value of the other, in the same order.
fn widens(from: &DataType, to: &DataType) -> bool {
    let digits = |data_type: &DataType| match data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        _ => None,
    };
    match (from, to) {
        (DataType::Int32, DataType::Int64) | (DataType::Date32, DataType::Timestamp(..)) => true,
        (_, DataType::Decimal128(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        _ => false,
    }
}

/// Compares a column with a constant in the column's own type, where the constant fits it. It saves a cast for each row.
fn narrow(binary: BinaryExpr, schema: &DFSchema) -> Expr {
    let narrowed = |column: &Expr, value: &Expr| {
        let (Expr::Cast(cast), Some(value)) = (column, value.as_literal()) else { return None };
        let own = cast.expr.get_type(schema).ok().filter(|own| widens(own, cast.field.data_type()))?;
        let fitted = value
            .cast_to(&own)
            .ok()
            .filter(|fitted| fitted.cast_to(&value.data_type()).ok().as_ref() == Some(value))?;
        Some((*cast.expr.clone(), lit(fitted)))
    };
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    if matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
        if let Some((column, value)) = narrowed(&binary.left, &binary.right) {
            return binary_expr(column, binary.op, value);
        }
        if let Some((column, value)) = narrowed(&binary.right, &binary.left) {
            return binary_expr(value, binary.op, column);
        }
    }
    Expr::BinaryExpr(binary)
}

/// A short list of texts is searched quicker than it is hashed.
fn among(list: InList, schema: &DFSchema) -> Expr {
    let text = |item: &Expr| literal_text(item).map(str::to_owned);
    let texts: Option<Vec<_>> = list.list.iter().map(text).collect();
    let texts = texts.filter(|texts| texts.len() <= 16 && list.expr.get_type(schema).ok() == Some(DataType::Utf8));
    match texts.and_then(|texts| function::among(&list.expr, texts)) {
        Some(among) if list.negated => !among,
        Some(among) => among,
        None => Expr::InList(list),
    }
}

pub(super) fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    if expr.exists(|expr| Ok(matches!(expr, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_))))? {
        return not_impl_err!("a subquery in this place cannot be maintained; write it as a join, or move it to WHERE");
    }
    // Without these, each call of a function gets a copy of all of DataFusion's settings.
    static PROPERTIES: LazyLock<ExecutionProps> =
        LazyLock::new(|| ExecutionProps { config_options: Some(Arc::default()), ..ExecutionProps::new() });
    create_physical_expr(expr, schema, &PROPERTIES, &PhysicalPlanningContext::default())
}
