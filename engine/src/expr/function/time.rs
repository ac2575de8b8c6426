//! Functions of time: the clock, windows, and daily deadlines.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, TimestampMicrosecondArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, IntervalUnit, TimestampMicrosecondType};
use chrono::{DateTime, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};
use stipule_decode::Micros;
use stipule_decode::stream::timestamp_type;

use super::{Function, constant_text};
use crate::expr::interval::fixed_length;

/// How many hopping windows may hold one instant.
const HOPS: i64 = 1_000;

fn times(column: &ArrayRef) -> &TimestampMicrosecondArray {
    column.as_primitive::<TimestampMicrosecondType>()
}

/// `now()` and `current_date`: at a given time for an ad-hoc query, or left for the planner of a view to replace.
pub(crate) fn clock_functions(at: Option<Micros>) -> [Arc<ScalarUDF>; 2] {
    let now = match at {
        Some(at) => Function::planned("now", &[], timestamp_type(), move |_| {
            Ok(lit(ScalarValue::TimestampMicrosecond(Some(at), Some("UTC".into()))))
        }),
        None => Function::new("now", &[], timestamp_type(), |_, _| exec_err!("now() cannot be used here")),
    };
    let now = Arc::new(ScalarUDF::new_from_impl(Function { aliases: vec!["current_timestamp".into()], ..now }));
    let today = cast(now.call(Vec::new()), DataType::Date32);
    let today = Function::planned("current_date", &[], DataType::Date32, move |_| Ok(today.clone()));
    [now, Arc::new(ScalarUDF::new_from_impl(Function { aliases: vec!["today".into()], ..today }))]
}

pub(super) fn functions() -> [Function; 3] {
    let interval = || DataType::Interval(IntervalUnit::MonthDayNano);
    let starts = DataType::new_list(timestamp_type(), true);
    [
        Function::new("end_of_input", &[], DataType::Boolean, |_, _| exec_err!("end_of_input() cannot be used here")),
        Function::planned("hop", &[timestamp_type(), interval(), interval()], starts, hop),
        Function::planned(
            "next_day_at",
            &[timestamp_type(), DataType::Utf8, DataType::Utf8],
            timestamp_type(),
            next_day_at,
        ),
    ]
}

/// `hop(time, slide, size)`: the starts of the windows that hold the time, to be unnested.
fn hop(arguments: Vec<Expr>) -> Result<Expr> {
    let length = |index: usize| arguments[index].as_literal().and_then(fixed_length).filter(|length| *length > 0);
    let (Some(slide), Some(size)) = (length(1), length(2)) else {
        return plan_err!("the slide and size of hop() must be constant intervals, above zero and without months");
    };
    if size / slide > HOPS {
        return plan_err!("the size of hop() may be at most {HOPS} times its slide");
    }
    let function =
        Function::new("hops", &[timestamp_type()], DataType::new_list(timestamp_type(), true), move |arguments, _| {
            let mut starts = Vec::new();
            let mut counts = Vec::new();
            for time in times(&arguments[0]) {
                let before = starts.len();
                if let Some(time) = time {
                    let latest = time.saturating_sub(time.rem_euclid(slide));
                    let earlier = std::iter::successors(Some(latest), |start| start.checked_sub(slide));
                    starts.extend(earlier.take_while(|start| time - start < size));
                }
                counts.push(starts.len() - before);
            }
            let starts = Arc::new(TimestampMicrosecondArray::from(starts).with_timezone("UTC"));
            let item = Arc::new(Field::new_list_field(timestamp_type(), true));
            Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(counts), starts, None)?))
        });
    Ok(function.call(format!("{slide} {size}"), &arguments[..1]))
}

/// `next_day_at(time, '08:00', 'zone')`: that time of day, on the day after the one that `time` falls on there.
fn next_day_at(arguments: Vec<Expr>) -> Result<Expr> {
    let at = constant_text("next_day_at", &arguments, 1)?;
    let zone = constant_text("next_day_at", &arguments, 2)?;
    let time_of_day: NaiveTime = at.parse().map_err(|_| plan_datafusion_err!("`{at}` is not a time of day"))?;
    let timezone: Tz = zone.parse().map_err(|_| plan_datafusion_err!("`{zone}` is not a time zone"))?;
    let deadline = move |time: Micros| {
        let day = DateTime::from_timestamp_micros(time)?.with_timezone(&timezone).date_naive().succ_opt()?;
        // Where the clocks skip that time, the deadline is the first minute that they show after it.
        let shown =
            |minutes| timezone.from_local_datetime(&(day.and_time(time_of_day) + TimeDelta::minutes(minutes))).latest();
        Some((0..=24 * 60).find_map(shown)?.timestamp_micros())
    };
    let function = Function::new("deadline", &[timestamp_type()], timestamp_type(), move |arguments, _| {
        Ok(Arc::new(times(&arguments[0]).unary_opt::<_, TimestampMicrosecondType>(deadline).with_timezone("UTC")))
    });
    Ok(function.call(format!("{at} {zone}"), &arguments[..1]))
}
