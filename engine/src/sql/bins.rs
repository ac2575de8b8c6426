//! Recognises the calls of `date_bin` and `date_trunc` that our own function can answer.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable};
use stipule_decode::stream::timestamp_type;
use stipule_decode::value::time::DAY;

use crate::expr::function::Bins;
use crate::expr::interval::fixed_length;
use crate::expr::literal_text;
use crate::expr::scalar::constant;

/// The call as one of our own, if it has constant bins and a timestamp like those of streams.
/// Months from an origin are left to DataFusion, since views have stored its results, which are in nanoseconds.
pub(super) fn binned(call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    let has_origin =
        |own: &Expr| matches!(own, Expr::ScalarFunction(own) if matches!(Bins::of(own), Some(Bins::MonthsFrom { .. })));
    binned_from_any_origin(call, schema).filter(|own| !has_origin(own))
}

pub(super) fn binned_from_any_origin(call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    let (bins, time) = match (call.name(), call.args.as_slice()) {
        ("date_trunc", [unit, time]) => (bins_of_unit(literal_text(unit)?)?, time),
        ("date_bin", [width, time, origin @ ..]) => (bins_of_width(&constant(width)?, origin.first())?, time),
        _ => return None,
    };
    (time.get_type(schema).ok()? == timestamp_type()).then(|| bins.call(time.clone()))
}

fn bins_of_unit(unit: &str) -> Option<Bins> {
    let (width, origin) = match unit.to_lowercase().as_str() {
        "microsecond" => (1, 0),
        "millisecond" => (1_000, 0),
        "second" => (1_000_000, 0),
        "minute" => (60_000_000, 0),
        "hour" => (3_600_000_000, 0),
        "day" => (DAY, 0),
        // 5 January 1970 was a Monday.
        "week" => (7 * DAY, 4 * DAY),
        "month" => return Some(Bins::Months(1)),
        "quarter" => return Some(Bins::Months(3)),
        "year" => return Some(Bins::Months(12)),
        _ => return None,
    };
    Some(Bins::Fixed { width, origin })
}

fn bins_of_width(width: &ScalarValue, origin: Option<&Expr>) -> Option<Bins> {
    let origin = match origin.map(|origin| constant(origin)?.cast_to(&timestamp_type()).ok()) {
        None => 0,
        Some(Some(ScalarValue::TimestampMicrosecond(origin, _))) => origin?,
        Some(_) => return None,
    };
    match width.cast_to(&DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano)).ok()? {
        ScalarValue::IntervalMonthDayNano(Some(width)) if (width.days, width.nanoseconds) == (0, 0) => {
            let months = width.months;
            (months > 0).then_some(if origin == 0 { Bins::Months(months) } else { Bins::MonthsFrom { months, origin } })
        }
        width => fixed_length(&width).filter(|width| *width > 0).map(|width| Bins::Fixed { width, origin }),
    }
}
