//! Reads comparisons of times as sums, however they are written: `now() - ts < x` says the same as `ts > now() - x`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use stipule_decode::Micros;

use crate::expr::interval::fixed_length;
use crate::expr::scalar::{constant, is_now, uses_now};

/// A sum of times, each added or taken away, and a constant.
#[derive(Default)]
pub(super) struct Sum<'a> {
    pub added: Vec<&'a Expr>,
    pub taken: Vec<&'a Expr>,
    pub offset: Micros,
}

/// A type in which a day always has 24 hours.
fn is_steady(data_type: &DataType) -> bool {
    match data_type {
        DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone) => {
            zone.as_deref().is_none_or(|zone| matches!(zone, "UTC" | "+00:00"))
        }
        DataType::Duration(TimeUnit::Microsecond | TimeUnit::Nanosecond) | DataType::Interval(_) => true,
        _ => false,
    }
}

impl<'a> Sum<'a> {
    pub fn of(expr: &'a Expr, schema: &DFSchema) -> Option<Self> {
        Self::default().plus(expr, 1, schema)
    }

    /// The sum with one more term, if that is a sum of times and constants too.
    fn plus(mut self, expr: &'a Expr, sign: i64, schema: &DFSchema) -> Option<Self> {
        let steady = |expr: &Expr| expr.get_type(schema).is_ok_and(|data_type| is_steady(&data_type));
        let is_time = |expr: &Expr| matches!(expr.get_type(schema), Ok(DataType::Timestamp(..)));
        let has_months = |expr: &Expr| !is_time(expr) && Sum::of(expr, schema).is_none();
        match expr {
            Expr::Alias(alias) => return self.plus(&alias.expr, sign, schema),
            Expr::Cast(cast) if steady(expr) && steady(&cast.expr) => return self.plus(&cast.expr, sign, schema),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right })
                if steady(left) && steady(right) && !has_months(left) && !has_months(right) =>
            {
                let right_sign = if *op == Operator::Plus { sign } else { -sign };
                return self.plus(left, sign, schema)?.plus(right, right_sign, schema);
            }
            _ if is_time(expr) && (is_now(expr) || !uses_now(expr)) => {
                (if sign > 0 { &mut self.added } else { &mut self.taken }).push(expr);
            }
            _ => self.offset = self.offset.checked_add(fixed_length(&constant(expr)?)?.checked_mul(sign)?)?,
        }
        Some(self)
    }
}

/// `earlier <= later + slack`, or the same with `<`.
pub(super) struct Precedes<'a> {
    pub earlier: &'a Expr,
    pub later: &'a Expr,
    pub slack: Micros,
}

/// A comparison as one or, for equality, two of the form `low <= high` or `low < high`.
pub(super) fn inequalities(condition: &Expr) -> Vec<(&Expr, &Expr, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return Vec::new() };
    match op {
        Operator::Lt | Operator::LtEq => vec![(left, right, *op == Operator::Lt)],
        Operator::Gt | Operator::GtEq => vec![(right, left, *op == Operator::Gt)],
        Operator::Eq => vec![(left, right, false), (right, left, false)],
        _ => Vec::new(),
    }
}

impl<'a> Precedes<'a> {
    pub fn of((low, high, _): (&'a Expr, &'a Expr, bool), schema: &DFSchema) -> Option<Self> {
        let sum = Sum::of(low, schema)?.plus(high, -1, schema)?;
        let ([earlier], [later]) = (&sum.added[..], &sum.taken[..]) else { return None };
        Some(Self { earlier, later, slack: sum.offset.checked_neg()? })
    }

    /// All that some conditions say of the order of two times.
    pub fn all(conditions: &'a [Expr], schema: &'a DFSchema) -> impl Iterator<Item = Self> {
        conditions.iter().flat_map(inequalities).filter_map(|inequality| Self::of(inequality, schema))
    }
}

/// The index of a column of microseconds.
pub(super) fn time_column(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    let index = schema.maybe_index_of_column(expr.try_as_col()?)?;
    matches!(schema.field(index).data_type(), DataType::Timestamp(TimeUnit::Microsecond, _)).then_some(index)
}

/// Whether an expression of `now()` alone never goes back as the clock goes on.
pub(super) fn follows_clock(expr: &Expr) -> bool {
    match expr {
        _ if is_now(expr) => true,
        Expr::Cast(cast) if cast.field.data_type() == &DataType::Date32 && is_local_clock(&cast.expr) => true,
        Expr::Cast(cast) => {
            matches!(cast.field.data_type(), DataType::Timestamp(..) | DataType::Date32) && follows_clock(&cast.expr)
        }
        // A month before 30 March at noon is later than a month before 31 March at midnight. Whole days have no such step.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            right.as_literal().is_some_and(|length| fixed_length(length).is_some() || !is_now(left))
                && follows_clock(left)
        }
        // The start of a local day, as an instant again.
        Expr::ScalarFunction(call) if is_local_clock(expr) => {
            call.args.iter().any(|day| day.exists(|part| Ok(is_local_clock(part))).unwrap_or(false))
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "date_trunc" | "date_bin") => {
            let mut variable = call.args.iter().filter(|argument| argument.as_literal().is_none());
            let unit = call.args[0].as_literal().and_then(ScalarValue::try_as_str).flatten().map(str::to_lowercase);
            let in_days = matches!(unit.as_deref(), Some("day" | "week" | "month" | "quarter" | "year"));
            let follows = |time| follows_clock(time) || (in_days && is_local_clock(time));
            variable.next().is_some_and(follows) && variable.next().is_none()
        }
        _ => false,
    }
}

/// `now() AT TIME ZONE '...'`, which goes back when summer time ends, though its day does not.
fn is_local_clock(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    call.name() == "timezone" && call.args.last().is_some_and(follows_clock)
}
