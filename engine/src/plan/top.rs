//! Top-N: ORDER BY with LIMIT, and a filter on `row_number()`, `rank()` or `dense_rank()`.

use arrow::datatypes::DataType;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{self as logical, Expr, FetchType, LogicalPlan, SkipType, SortExpr};

use super::flow::{Flow, Lowering};
use super::linear::inequalities;
use super::window::{ordering, whole_number};
use super::{ColumnShape, Shape};
use crate::expr::readable::readable_list;
use crate::expr::scalar::uses_now;
use crate::operator::top::{Numbering, Ranking, Top};

impl Lowering<'_> {
    pub(super) fn numbered(
        &mut self,
        flow: Flow,
        plan: &logical::Window,
        calls: &[&WindowFunction],
        numbering: Numbering,
        above: &[Expr],
    ) -> Result<Flow> {
        let is_number = |expr: &Expr| {
            let column = if let Expr::Cast(cast) = expr { &*cast.expr } else { expr };
            column.try_as_col().and_then(|column| plan.schema.maybe_index_of_column(column)) == Some(flow.width())
        };
        let limits = above.iter().flat_map(inequalities).filter(|(low, ..)| is_number(low));
        let last = limits.filter_map(|(_, high, strict)| whole_number(high)?.checked_sub(strict.into())).min();
        let ([call], Some(last)) = (calls, last) else {
            return not_impl_err!(
                "row_number(), rank() and dense_rank() can be maintained only as a top-N; \
                 make it the only window function of a subquery, and filter that by `number <= N`"
            );
        };
        let partition = &call.params.partition_by;
        let order = &call.params.order_by;
        let mut top = self.top(flow, partition, order, Some(numbering), 0..last)?;
        top.shape.columns.push(ColumnShape { few_values: true, ..ColumnShape::default() });
        Ok(Flow { schema: plan.schema.clone(), ..top })
    }

    pub(super) fn limit(&mut self, limit: &logical::Limit) -> Result<Flow> {
        let number = |expr: &Option<Box<Expr>>| expr.as_deref().and_then(whole_number);
        let skip = if let Ok(SkipType::Literal(skip)) = limit.get_skip_type() {
            i64::try_from(skip).ok()
        } else {
            number(&limit.skip)
        };
        let fetch = if let Ok(FetchType::Literal(fetch)) = limit.get_fetch_type() {
            fetch.and_then(|fetch| fetch.try_into().ok())
        } else {
            number(&limit.fetch)
        };
        match skip.zip(fetch) {
            Some((skip, fetch)) => self.limited(&limit.input, skip..skip.saturating_add(fetch)),
            None => not_impl_err!("OFFSET without a constant LIMIT cannot be maintained"),
        }
    }

    fn limited(&mut self, plan: &LogicalPlan, rows: std::ops::Range<i64>) -> Result<Flow> {
        match plan {
            LogicalPlan::Sort(sort) => {
                let flow = self.lower(&sort.input, &[])?;
                if sort.expr.iter().any(|sort| uses_now(&sort.expr)) {
                    return not_impl_err!("now() in ORDER BY cannot be maintained; order by the time itself");
                }
                self.top(flow, &[], &sort.expr, None, rows)
            }
            LogicalPlan::Projection(projection) => {
                let flow = self.limited(&projection.input, rows)?;
                self.project(flow, &projection.expr, projection.schema.clone())
            }
            _ => match self.lower(plan, &[])? {
                flow if flow.shape.single => self.top(flow, &[], &[], None, rows),
                _ => not_impl_err!("LIMIT without ORDER BY cannot be maintained; say which rows to keep with ORDER BY"),
            },
        }
    }

    fn top(
        &mut self,
        flow: Flow,
        partition: &[Expr],
        order: &[SortExpr],
        numbering: Option<Numbering>,
        rows: std::ops::Range<i64>,
    ) -> Result<Flow> {
        let (ordering, extra) = ordering(&flow, partition, order)?;
        let few_partitions = partition.iter().all(|key| flow.shape_of(key).few_values);
        let (flow, _) = self.extend(flow, &extra)?;
        let input_retracts = !flow.shape.append_only;
        let names = |exprs: &[Expr]| readable_list(exprs, ", ");
        if !flow.shape.bounded && (input_retracts || !few_partitions) {
            self.grows(|| {
                if input_retracts {
                    "every row that may move up into its top-N".into()
                } else {
                    format!("a top-N for each {}", names(partition))
                }
            });
        }
        let types = flow.stored_types()?.into_iter().chain(numbering.map(|_| DataType::UInt64)).collect();
        let text = format!(
            "Top {} by {}{}{}",
            rows.end,
            names(&extra[partition.len()..]),
            if partition.is_empty() { "" } else { " for each " },
            names(partition)
        );
        let ranking = Ranking {
            width: flow.width(),
            ordering,
            numbering,
            skip: rows.start,
            last: rows.end,
            input_retracts,
            types,
            text,
        };
        let single = partition.is_empty()
            && rows.end - rows.start <= 1
            && matches!(numbering, None | Some(Numbering::RowNumber));
        let shape = Shape {
            append_only: false,
            bounded: flow.shape.bounded || few_partitions,
            single,
            per_message: false,
            ..flow.shape.out_of_step()
        };
        Ok(Flow::new(self.operator(Top::new(ranking), vec![flow.input]), flow.schema, shape))
    }
}
