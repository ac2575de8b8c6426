//! `date_bin` and `date_trunc` in UTC. DataFusion's go through nanoseconds, which is slow and ends in 2262.

use std::sync::Arc;

use arrow::array::{Array, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use chrono::{DateTime, Datelike, Months, NaiveDate};
use datafusion::common::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stipule_decode::Micros;
use stipule_decode::stream::timestamp_type;
use stipule_decode::value::time::DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bins {
    Fixed {
        width: Micros,
        origin: Micros,
    },
    /// From January 1970.
    Months(i32),
    MonthsFrom {
        months: i32,
        origin: Micros,
    },
}

impl Bins {
    /// Those of a call that [`Self::call`] has made.
    pub fn of(call: &ScalarFunction) -> Option<Self> {
        call.func.inner().downcast_ref::<Bin>().map(|bin| bin.bins)
    }

    /// No bin is longer.
    pub fn longest(self) -> Micros {
        match self {
            Self::Fixed { width, .. } => width,
            Self::Months(months) | Self::MonthsFrom { months, .. } => Micros::from(months).saturating_mul(31 * DAY),
        }
    }

    /// A call that gives the start of the bin of a timestamp like those of streams.
    pub fn call(self, time: Expr) -> Expr {
        let signature = Signature::exact(vec![timestamp_type()], Volatility::Immutable);
        ScalarUDF::new_from_impl(Bin { bins: self, signature }).call(vec![time])
    }

    fn starts(self, times: &TimestampMicrosecondArray) -> TimestampMicrosecondArray {
        let (width, origin) = match self {
            Self::Fixed { width, origin } => (width, origin),
            Self::Months(months) => return times.unary_opt(|time| month_start(time, months)),
            Self::MonthsFrom { months, origin } => return times.unary_opt(|time| start_from(origin, time, months)),
        };
        let mut start = origin;
        // Neighbours mostly share a bin, and a comparison costs less than a division.
        let bin = |time: &Micros| {
            if *time < start || time.wrapping_sub(start).cast_unsigned() >= width.cast_unsigned() {
                start = time.saturating_sub(time.saturating_sub(origin).rem_euclid(width));
            }
            start
        };
        TimestampMicrosecondArray::new(times.values().iter().map(bin).collect(), times.nulls().cloned())
    }
}

fn month_start(time: Micros, months: i32) -> Option<Micros> {
    let time = DateTime::from_timestamp_micros(time)?;
    let month = (time.year() - 1970) * 12 + time.month0().cast_signed();
    let first = month.checked_sub(month.rem_euclid(months))?;
    let day = NaiveDate::from_ymd_opt(1970 + first.div_euclid(12), first.rem_euclid(12).cast_unsigned() + 1, 1)?;
    Some(day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros())
}

/// The last time, not after `time`, that is a multiple of `months` from `origin`.
fn start_from(origin: Micros, time: Micros, months: i32) -> Option<Micros> {
    let origin = DateTime::from_timestamp_micros(origin)?;
    let time = DateTime::from_timestamp_micros(time)?;
    let shifted = |by: i32| {
        let length = Months::new(by.unsigned_abs());
        if by < 0 { origin.checked_sub_months(length) } else { origin.checked_add_months(length) }
    };
    let apart = (time.year() - origin.year()) * 12 + time.month0().cast_signed() - origin.month0().cast_signed();
    let whole = apart.checked_sub(apart.rem_euclid(months))?;
    let start = shifted(whole).filter(|start| *start <= time).or_else(|| shifted(whole.checked_sub(months)?))?;
    Some(start.timestamp_micros())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bin {
    bins: Bins,
    signature: Signature,
}

impl ScalarUDFImpl for Bin {
    fn name(&self) -> &str {
        "date_bin"
    }

    /// DataFusion tells the keys of a GROUP BY apart by their names.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(format!("date_bin({:?}, {})", self.bins, arguments[0].schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(timestamp_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let times = call.args[0].to_array(call.number_rows)?;
        let starts = self.bins.starts(times.as_primitive::<TimestampMicrosecondType>());
        Ok(ColumnarValue::Array(Arc::new(starts.with_timezone("UTC"))))
    }
}
