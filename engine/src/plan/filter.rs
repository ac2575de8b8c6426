//! WHERE and HAVING, whose conditions on `now()` become bounds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, ExprSchemable, Filter, cast, lit};
use stipule_decode::stream::timestamp_type;

use super::flow::{Flow, Lowering, reading_clock};
use super::linear::{Precedes, follows_clock, inequalities, time_column};
use super::{ColumnShape, Floor};
use crate::data::mask::Mask;
use crate::expr::readable::readable;
use crate::expr::scalar::{Scalar, Scope, is_now, prepare, uses_now};
use crate::operator::bound::{Bound, Curve, Threshold, Ticks};

/// The conditions that must all hold, each as simple as it gets.
pub(super) fn conditions(predicate: &Expr, schema: &DFSchema) -> Result<Vec<Expr>> {
    Ok(split_conjunction_owned(prepare(predicate.clone(), schema)?))
}

impl Lowering<'_> {
    pub(super) fn filter(&mut self, filter: &Filter) -> Result<Flow> {
        let conditions = conditions(&filter.predicate, filter.input.schema())?;
        let flow = self.lower(&filter.input, &conditions)?;
        self.restrict(flow, conditions)
    }

    pub(super) fn restrict(&mut self, mut flow: Flow, conditions: Vec<Expr>) -> Result<Flow> {
        let (timed, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(uses_now);
        if let Some(plain) = conjunction(plain) {
            flow.filters.push(flow.compile(&cast_to_boolean(plain, &flow.schema)?)?);
        }
        let mut others = Vec::new();
        for condition in timed {
            let Some(bounds) = self.bounds(&condition, &flow.schema)? else {
                others.push(condition);
                continue;
            };
            for (bound, time) in bounds {
                self.bind(&mut flow, bound, &time)?;
            }
        }
        let Some(others) = conjunction(others) else { return Ok(flow) };
        let schema = flow.schema.clone();
        let mut flow = self.with_clock(flow, std::slice::from_ref(&others))?;
        flow.filters.push(flow.compile(&reading_clock(&others, &schema)?)?);
        self.project(flow, &schema.columns().into_iter().map(Expr::Column).collect::<Vec<_>>(), schema)
    }

    /// The condition as bounds, each with the row's time, if that says all of it.
    fn bounds(&self, condition: &Expr, schema: &DFSchema) -> Result<Option<Vec<(Bound, Expr)>>> {
        let text = readable(condition);
        if matches!(condition, Expr::ScalarFunction(call) if call.name() == "end_of_input") {
            let any_time = lit(ScalarValue::TimestampMicrosecond(Some(0), Some("UTC".into())));
            return Ok(Some(vec![(Bound { until: false, strict: false, threshold: Threshold::End, text }, any_time)]));
        }
        let is_time = |expr: &Expr| {
            !uses_now(expr) && matches!(expr.get_type(schema), Ok(DataType::Timestamp(..) | DataType::Date32))
        };
        let mut bounds = Vec::new();
        for inequality @ (low, high, strict) in inequalities(condition) {
            let (until, threshold, time) = match Precedes::of(inequality, schema) {
                Some(order) if is_now(order.later) && !is_now(order.earlier) => {
                    (false, Threshold::Offset(order.slack, self.ticks), order.earlier)
                }
                Some(order) if is_now(order.earlier) && !is_now(order.later) => {
                    (true, Threshold::Offset(-order.slack, self.ticks), order.later)
                }
                _ if is_time(low) && follows_clock(high) => (false, computed(high, self.ticks)?, low),
                _ if is_time(high) && follows_clock(low) => (true, computed(low, self.ticks)?, high),
                _ => return Ok(None),
            };
            // `time < limit` has not crossed at the limit, and neither has `time >= limit`.
            bounds.push((Bound { until, strict: strict != until, threshold, text: text.clone() }, time.clone()));
        }
        Ok(Some(bounds).filter(|bounds| !bounds.is_empty()))
    }

    fn bind(&mut self, flow: &mut Flow, bound: Bound, time: &Expr) -> Result<()> {
        let column = time_column(time, &flow.schema);
        let floor = column.and_then(|column| flow.shape.columns[column].floor);
        let offset = if let Threshold::Offset(offset, _) = bound.threshold { Some(offset) } else { None };
        let shape = &mut flow.shape;
        shape.columns = shape.columns.iter().map(ColumnShape::out_of_step).collect();
        let new_floor = if bound.until {
            shape.append_only = false;
            shape.bounded = true;
            let kept = floor.filter(|floor| floor.of_all_rows).map(|floor| floor.offset);
            offset.max(kept).map(|offset| Floor { offset, of_all_rows: true })
        } else {
            // Rows that are let in only when they can change no more are never retracted.
            let settled = floor.zip(offset).is_some_and(|(floor, offset)| {
                !floor.of_all_rows && floor.offset.saturating_add(bound.strict.into()) > offset
            });
            shape.append_only |= settled || matches!(bound.threshold, Threshold::End);
            let delayed = floor.zip(offset).map(|(floor, offset)| Floor { offset: floor.offset.min(offset), ..floor });
            floor.filter(|floor| floor.of_all_rows).or(delayed)
        };
        if let Some(column) = column {
            shape.columns[column].floor = new_floor;
        }
        self.uses_clock |= !matches!(bound.threshold, Threshold::End);
        let is_micros = time.get_type(&flow.schema)? == timestamp_type();
        let time = flow.compile(&if is_micros { time.clone() } else { cast(time.clone(), timestamp_type()) })?;
        flow.bounds.push((bound, time));
        Ok(())
    }
}

/// `WHERE NULL` has no type of its own.
pub(super) fn cast_to_boolean(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    condition.cast_to(&DataType::Boolean, schema)
}

fn computed(threshold: &Expr, ticks: Ticks) -> Result<Threshold> {
    let clock = DFSchema::try_from(Schema::new(vec![Field::new("now()", timestamp_type(), true)]))?;
    let expr = cast(reading_clock(threshold, &clock)?, timestamp_type());
    let scalar = Scalar::compile(&expr, Scope { schema: &clock, mask: &|_| Mask::Clear })?;
    Ok(Threshold::Computed(Arc::new(Curve::new(scalar, ticks))))
}
