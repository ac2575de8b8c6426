//! Window functions: which operator maintains each, and the order in which it holds rows.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, SortExpr};

use super::flow::{Flow, Lowering};
use crate::data::row::SortOrder;
use crate::expr::scalar::{constant, uses_now};
use crate::operator::ordered::Ordering;
use crate::operator::top::Numbering;

pub(super) fn whole_number(expr: &Expr) -> Option<i64> {
    let value = constant(expr)?;
    let whole = value
        .cast_to(&DataType::Int64)
        .ok()
        .filter(|whole| whole.cast_to(&value.data_type()).is_ok_and(|back| back == value));
    if let Some(ScalarValue::Int64(whole)) = whole { whole } else { None }
}

/// The columns that partition and order, as they stand after those of the flow.
pub(super) fn ordering(flow: &Flow, partition: &[Expr], order: &[SortExpr]) -> Result<(Ordering, Vec<Expr>)> {
    let exprs: Vec<_> = partition.iter().chain(order.iter().map(|sort| &sort.expr)).cloned().collect();
    let width = flow.width();
    let direction = |sort: &SortExpr| SortOrder { descending: !sort.asc, nulls_first: sort.nulls_first };
    let ordering = Ordering {
        partition: (width..width + partition.len()).collect(),
        order: (width + partition.len()..).zip(order.iter().map(direction)).collect(),
        types: exprs.iter().map(|expr| expr.get_type(&flow.schema)).collect::<Result<_>>()?,
    };
    Ok((ordering, exprs))
}

impl Lowering<'_> {
    pub(super) fn window(&mut self, plan: &logical::Window, above: &[Expr]) -> Result<Flow> {
        let exprs: Vec<_> = plan.window_expr.iter().map(|expr| expr.clone().unalias_nested().data).collect();
        let calls = exprs.iter().map(|expr| match expr {
            Expr::WindowFunction(call) if !uses_now(expr) => Ok(&**call),
            _ => not_impl_err!("now() inside a window function cannot be maintained"),
        });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        if let Some(flow) = self.lag_of_present_keys(plan, &calls, above)? {
            return Ok(flow);
        }
        let flow = self.lower(&plan.input, &[])?;
        let numbering = |call: &&WindowFunction| match call.fun.name() {
            "row_number" => Some(Numbering::RowNumber),
            "rank" => Some(Numbering::Rank),
            "dense_rank" => Some(Numbering::DenseRank),
            _ => None,
        };
        if let Some(numbering) = calls.iter().find_map(numbering) {
            return self.numbered(flow, plan, &calls, numbering, above);
        }
        self.lags(flow, plan, &calls, above)
    }
}
