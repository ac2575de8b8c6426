//! `lag()` and `lead()`.

use datafusion::common::{DFSchemaRef, Result, not_impl_err};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, LogicalPlan};

use super::flow::{Flow, Lowering};
use super::linear::{Precedes, time_column};
use super::window::{ordering, whole_number};
use super::{ColumnShape, Shape};
use crate::expr::readable::readable;
use crate::operator::bound::Expiry;
use crate::operator::lag::{Lag, LagCall, LagSpec};
use crate::operator::neighbors::{Neighbors, NeighborsSpec};

/// How far `lag()` may look back.
const LAG_ROWS: u64 = 1_000;

/// A call of `lag()` or `lead()`, with an offset that is negative for looking ahead.
struct WindowCall<'a> {
    call: &'a WindowFunction,
    offset: i64,
    /// Its place in the plan's schema.
    column: usize,
}

impl<'a> WindowCall<'a> {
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
    fn plan(&self, flow: &Flow, schema: &DFSchemaRef, extra: &mut Vec<Expr>) -> Result<(LagCall, ColumnShape)> {
        let arguments = &self.call.params.args;
        let value_type = schema.field(self.column).data_type().clone();
        let mut add = |expr: &Expr| {
            extra.push(expr.clone().cast_to(&value_type, &flow.schema)?);
            Ok::<_, datafusion::common::DataFusionError>(flow.width() + extra.len() - 1)
        };
        let value = add(&arguments[0])?;
        let default = arguments.get(2).map(add).transpose()?;
        let mask = arguments.iter().step_by(2).map(|expr| flow.shape_of(expr).mask).reduce(|a, b| a.either(&b));
        let call = LagCall { value, offset: self.offset.unsigned_abs() as usize, default, value_type };
        Ok((call, ColumnShape::masked(mask.unwrap_or_default())))
    }
}

/// Whether the calls ask only for rows that came earlier, so that no later row changes their answers.
fn looks_back(flow: &Flow, looks: &[WindowCall<'_>]) -> bool {
    let order = looks[0].call.params.order_by.first();
    let backwards = order.filter(|sort| looks.iter().all(|look| sort.asc == (look.offset > 0)));
    flow.shape.append_only && backwards.is_some_and(|sort| flow.shape_of(&sort.expr).ascending)
}

/// Adds to the schema of a flow the columns that these calls have in `schema`.
fn add_columns(flow: &mut Flow, looks: &[WindowCall<'_>], schema: &DFSchemaRef) -> Result<()> {
    for field in looks.iter().map(|look| schema.field(look.column)) {
        flow.schema = flow.schema_with(field.name(), field.data_type().clone())?;
    }
    Ok(())
}

impl Lowering<'_> {
    pub(super) fn lags(
        &mut self,
        mut flow: Flow,
        plan: &logical::Window,
        calls: &[&WindowFunction],
        above: &[Expr],
    ) -> Result<Flow> {
        let looks = calls
            .iter()
            .zip(flow.width()..)
            .map(|(call, column)| WindowCall::of(call, column))
            .collect::<Result<Vec<_>>>()?;
        let same_window = |a: &WindowCall<'_>, b: &WindowCall<'_>| {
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
    pub(super) fn lag_of_present_keys(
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
        let looks = [WindowCall::of(call, flow.width())?];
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
        looks: &[WindowCall<'_>],
        schema: &DFSchemaRef,
        above: &[Expr],
        skips_null_keys: bool,
    ) -> Result<Flow> {
        let width = flow.width();
        let partition = &looks[0].call.params.partition_by;
        let mut extra = partition.clone();
        let mut shape = flow.shape.clone();
        let mut calls = Vec::new();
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
        let lagging = LagSpec {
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

    fn neighbors(&mut self, flow: Flow, looks: &[WindowCall<'_>], schema: &DFSchemaRef) -> Result<Flow> {
        let width = flow.width();
        let params = &looks[0].call.params;
        let name = looks[0].call.fun.name();
        let (ordering, mut extra) = ordering(&flow, &params.partition_by, &params.order_by)?;
        let mut shape = Shape { append_only: false, ..flow.shape.out_of_step() };
        let mut calls = Vec::new();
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
        let types = flow.stored_types()?.into();
        let text = format!("Neighbors for {name}()");
        let input =
            self.operator(Neighbors::new(NeighborsSpec { width, ordering, calls, types, text }), vec![flow.input]);
        Ok(Flow::new(input, flow.schema, shape))
    }
}
