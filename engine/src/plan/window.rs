//! Window functions, and ORDER BY with LIMIT.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchemaRef, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, FetchType, LogicalPlan, SkipType, SortExpr};

use super::flow::{Flow, Lowering};
use super::linear::{Precedes, inequalities, time_column};
use super::{ColumnShape, Shape};
use crate::operator::bound::Expiry;
use crate::operator::lag::{Call, Lag, Lagging};
use crate::operator::neighbors::{Neighboring, Neighbors};
use crate::operator::ordered::Ordering;
use crate::operator::top::{Numbering, Ranking, Top};
use crate::row::SortOrder;
use crate::scalar::{constant, uses_now};
use crate::sql::{readable, readable_list};

/// How far `lag()` may look back.
const LAG_ROWS: u64 = 1_000;

fn whole_number(expr: &Expr) -> Option<i64> {
    let value = constant(expr)?;
    let whole = value
        .cast_to(&DataType::Int64)
        .ok()
        .filter(|whole| whole.cast_to(&value.data_type()).is_ok_and(|back| back == value));
    if let Some(ScalarValue::Int64(whole)) = whole { whole } else { None }
}

/// The columns that partition and order, as they stand after those of the flow.
fn ordering(flow: &Flow, partition: &[Expr], order: &[SortExpr]) -> Result<(Ordering, Vec<Expr>)> {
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

/// A call of `lag()` or `lead()`, with an offset that is negative for looking ahead.
struct Look<'a> {
    call: &'a WindowFunction,
    offset: i64,
    /// Its place in the plan's schema.
    column: usize,
}

impl<'a> Look<'a> {
    fn of(call: &'a WindowFunction, column: usize) -> Result<Self> {
        let name = call.fun.name();
        if !matches!(name, "lag" | "lead") {
            return not_impl_err!(
                "{name}() OVER (...) cannot be maintained; of the window functions, use lag(), lead(), or a filter on \
                 row_number(), rank() or dense_rank(), and for an aggregate join a GROUP BY"
            );
        }
        let offset = call
            .params
            .args
            .get(1)
            .map_or(Some(1), whole_number)
            .filter(|offset| (1..=LAG_ROWS).contains(&offset.unsigned_abs()));
        match offset {
            _ if call.params.null_treatment == Some(NullTreatment::IgnoreNulls) => {
                not_impl_err!("IGNORE NULLS cannot be maintained; filter the NULLs out first")
            }
            Some(offset) => Ok(Self { call, offset: if name == "lag" { offset } else { -offset }, column }),
            None => not_impl_err!("the offset of {name}() must be a constant from 1 to {LAG_ROWS}"),
        }
    }

    /// Adds the value and the default to the columns that follow the first `width`.
    fn plan(&self, flow: &Flow, schema: &DFSchemaRef, extra: &mut Vec<Expr>) -> Result<(Call, ColumnShape)> {
        let (arguments, value_type) = (&self.call.params.args, schema.field(self.column).data_type().clone());
        let mut add = |expr: &Expr| {
            extra.push(expr.clone().cast_to(&value_type, &flow.schema)?);
            Ok::<_, datafusion::common::DataFusionError>(flow.width() + extra.len() - 1)
        };
        let (value, default) = (add(&arguments[0])?, arguments.get(2).map(add).transpose()?);
        let mask = arguments.iter().step_by(2).map(|expr| flow.shape_of(expr).mask).reduce(|a, b| a.either(&b));
        let call = Call { value, offset: self.offset.unsigned_abs() as usize, default, value_type };
        Ok((call, ColumnShape::masked(mask.unwrap_or_default())))
    }
}

/// Whether the calls ask only for rows that came earlier, so that no later row changes their answers.
fn looks_back(flow: &Flow, looks: &[Look<'_>]) -> bool {
    let order = looks[0].call.params.order_by.first();
    let backwards = order.filter(|sort| looks.iter().all(|look| sort.asc == (look.offset > 0)));
    flow.shape.append_only && backwards.is_some_and(|sort| flow.shape_of(&sort.expr).ascending)
}

/// Adds to the schema of a flow the columns that these calls have in `schema`.
fn add_columns(flow: &mut Flow, looks: &[Look<'_>], schema: &DFSchemaRef) -> Result<()> {
    for field in looks.iter().map(|look| schema.field(look.column)) {
        flow.schema = flow.schema_with(field.name(), field.data_type().clone())?;
    }
    Ok(())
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
        let mut flow = self.lower(&plan.input, &[])?;
        let numbering = |call: &&WindowFunction| match call.fun.name() {
            "row_number" => Some(Numbering::RowNumber),
            "rank" => Some(Numbering::Rank),
            "dense_rank" => Some(Numbering::DenseRank),
            _ => None,
        };
        if let Some(numbering) = calls.iter().find_map(numbering) {
            return self.numbered(flow, plan, &calls, numbering, above);
        }
        let looks = calls
            .iter()
            .zip(flow.width()..)
            .map(|(call, column)| Look::of(call, column))
            .collect::<Result<Vec<_>>>()?;
        let same_window = |a: &Look<'_>, b: &Look<'_>| {
            (&a.call.params.partition_by, &a.call.params.order_by)
                == (&b.call.params.partition_by, &b.call.params.order_by)
        };
        for looks in looks.chunk_by(same_window) {
            if looks_back(&flow, looks) {
                flow = self.lag(flow, looks, &plan.schema, above, false)?;
            } else {
                flow = self.neighbors(flow, looks, &plan.schema)?;
            }
        }
        Ok(Flow { schema: plan.schema.clone(), ..flow })
    }

    /// `unique` leaves out the rows without a key. Doing so first would copy every column of all the others, so they
    /// are passed over, and left out with those that do not repeat.
    fn lag_of_present_keys(
        &mut self,
        plan: &logical::Window,
        calls: &[&WindowFunction],
        above: &[Expr],
    ) -> Result<Option<Flow>> {
        let ([call], LogicalPlan::Filter(filter)) = (calls, &*plan.input) else { return Ok(None) };
        let present: Vec<_> = call.params.partition_by.iter().map(|key| key.clone().is_not_null()).collect();
        let conditions = split_conjunction(&filter.predicate);
        if call.fun.name() != "lag"
            || conditions.iter().any(|condition| !present.contains(condition))
            || present.iter().any(|condition| !conditions.contains(&condition))
        {
            return Ok(None);
        }
        let flow = self.lower(&filter.input, &[])?;
        let looks = [Look::of(call, flow.width())?];
        let flow = if looks_back(&flow, &looks) {
            let flow = self.lag(flow, &looks, &plan.schema, above, true)?;
            self.restrict(Flow { schema: plan.schema.clone(), ..flow }, present)?
        } else {
            let flow = self.restrict(flow, present)?;
            self.neighbors(flow, &looks, &plan.schema)?
        };
        Ok(Some(Flow { schema: plan.schema.clone(), ..flow }))
    }

    fn lag(
        &mut self,
        flow: Flow,
        looks: &[Look<'_>],
        schema: &DFSchemaRef,
        above: &[Expr],
        skips_null_keys: bool,
    ) -> Result<Flow> {
        let (width, partition) = (flow.width(), &looks[0].call.params.partition_by);
        let (mut extra, mut shape, mut calls) = (partition.clone(), flow.shape.clone(), Vec::new());
        for look in looks {
            let (call, column) = look.plan(&flow, schema, &mut extra)?;
            calls.push(call);
            shape.columns.push(column);
        }
        // Under `t <= lag(time) + slack`, a key whose last time is that far behind the floor of `t` passes no more
        // than a key that was never seen.
        let expiry = |order: Precedes<'_>| {
            let floor = flow.shape.columns.get(time_column(order.earlier, schema)?)?.floor?;
            let call = calls
                .get(time_column(order.later, schema)?.checked_sub(width)?)
                .filter(|call| call.default.is_none())?;
            Some(Expiry { column: call.value, after: order.slack.checked_sub(floor.offset)? })
        };
        let expiry =
            Precedes::all(above, schema).find_map(expiry).filter(|_| calls.iter().all(|call| call.offset == 1));
        let keys: Vec<_> = partition.iter().map(readable).collect();
        if expiry.is_none() && !partition.iter().all(|key| flow.shape_of(key).few_values) {
            self.grows(|| format!("the last row of each {}", keys.join(", ")));
        }
        let text = format!(
            "Lag by {}{}",
            keys.join(", "),
            expiry.map(|expiry| format!(", forgetting a key after {} s", expiry.after / 1_000_000)).unwrap_or_default()
        );
        let (mut flow, types) = self.extend(flow, &extra)?;
        let lagging = Lagging {
            width,
            keys: (width..width + keys.len()).collect(),
            key_types: types[..keys.len()].to_vec(),
            calls,
            expiry,
            skips_null_keys,
            text,
        };
        add_columns(&mut flow, looks, schema)?;
        Ok(Flow::new(self.operator(Lag::new(lagging), vec![flow.input]), flow.schema, shape))
    }

    fn neighbors(&mut self, flow: Flow, looks: &[Look<'_>], schema: &DFSchemaRef) -> Result<Flow> {
        let (width, params, name) = (flow.width(), &looks[0].call.params, looks[0].call.fun.name());
        let (ordering, mut extra) = ordering(&flow, &params.partition_by, &params.order_by)?;
        let (mut shape, mut calls) = (Shape { append_only: false, ..flow.shape.out_of_step() }, Vec::new());
        for look in looks {
            let (call, column) = look.plan(&flow, schema, &mut extra)?;
            calls.push((call, look.offset < 0));
            shape.columns.push(column);
        }
        if !flow.shape.bounded {
            self.grows(|| format!("every row, for {name}() in another order than _seq"));
        }
        let (mut flow, _) = self.extend(flow, &extra)?;
        add_columns(&mut flow, looks, schema)?;
        let (types, text) = (flow.stored_types()?.into(), format!("Neighbors for {name}()"));
        let input =
            self.operator(Neighbors::new(Neighboring { width, ordering, calls, types, text }), vec![flow.input]);
        Ok(Flow::new(input, flow.schema, shape))
    }

    fn numbered(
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
        let (partition, order) = (&call.params.partition_by, &call.params.order_by);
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
        let (input_retracts, names) = (!flow.shape.append_only, |exprs: &[Expr]| readable_list(exprs, ", "));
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
