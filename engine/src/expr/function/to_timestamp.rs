//! `to_timestamp` and its like for every year. DataFusion's read text and numbers as nanoseconds, which end in 2262.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float64Type, TimeUnit};
use arrow::error::ArrowError;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_err};
use datafusion::functions::datetime;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stipule_decode::Micros;

use super::{Function, strict_cast};

const MICROSECONDS: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// The functions that take a text and any number of formats.
const READERS: [&str; 6] =
    ["to_timestamp", "to_timestamp_seconds", "to_timestamp_millis", "to_timestamp_micros", "to_unixtime", "to_date"];

/// The function as it is, unless it is one that reads times from text.
pub(super) fn for_every_year(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    if READERS.contains(&function.name()) { Arc::new(ScalarUDF::new_from_impl(Reader(function))) } else { function }
}

/// `to_timestamp`, with a result in microseconds.
pub(crate) fn to_timestamp_in_microseconds() -> ScalarUDF {
    let of_text = Reader(datetime::to_timestamp_micros(&ConfigOptions::default()));
    let function = Function::new("to_timestamp", &[], MICROSECONDS, move |arguments, rows| {
        if arguments[0].data_type().is_numeric() {
            return of_seconds(&arguments[0]);
        }
        if !arguments[0].data_type().is_string() {
            return strict_cast(&arguments[0], &MICROSECONDS);
        }
        let field = |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
        let call = ScalarFunctionArgs {
            args: arguments.iter().cloned().map(ColumnarValue::Array).collect(),
            arg_fields: arguments.iter().map(|argument| field(argument.data_type())).collect(),
            number_rows: rows,
            return_field: field(&MICROSECONDS),
            config_options: Arc::default(),
        };
        of_text.invoke_with_args(call)?.into_array(rows)
    });
    ScalarUDF::new_from_impl(Function { signature: Signature::variadic_any(Volatility::Immutable), ..function })
}

fn of_seconds(seconds: &ArrayRef) -> Result<ArrayRef> {
    let out_of_range = || ArrowError::ArithmeticOverflow("the time is out of range".into());
    let micros: TimestampMicrosecondArray = if seconds.data_type().is_floating() {
        let in_micros = |seconds: f64| {
            let whole = DateTime::from_timestamp(seconds as i64, 0).filter(|_| seconds.is_finite());
            Ok(whole.ok_or_else(out_of_range)?.timestamp_micros() + (seconds.fract() * 1e6).round() as Micros)
        };
        strict_cast(seconds, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .try_unary::<_, _, ArrowError>(in_micros)?
    } else {
        let digits = strict_cast(seconds, &DataType::Decimal128(38, 6))?;
        digits
            .as_primitive::<Decimal128Type>()
            .try_unary(|micros| Micros::try_from(micros).map_err(|_| out_of_range()))?
    };
    Ok(Arc::new(micros))
}

/// One of DataFusion's functions, with a second attempt at the texts that it fails on.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Reader(Arc<ScalarUDF>);

impl ScalarUDFImpl for Reader {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    /// Refuses a template of PostgreSQL when the query is planned, since it would fail on every row.
    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let formats = arguments.scalar_arguments.iter().skip(1).map(|format| format.as_ref()?.try_as_str()?);
        let formats: Vec<_> = formats.collect();
        if !formats.is_empty() && formats.iter().all(|format| format.is_some_and(|format| !format.contains('%'))) {
            return plan_err!("{}() takes a format of strftime, such as '%Y-%m-%d %H:%M'", self.name());
        }
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let error = match self.0.inner().invoke_with_args(call.clone()) {
            Ok(times) => return Ok(times),
            Err(error) => error,
        };
        let Some(times) = read_texts(&call) else { return Err(error) };
        let times = match call.return_type() {
            DataType::Int64 => {
                strict_cast(&strict_cast(&times, &DataType::Timestamp(TimeUnit::Second, None))?, &DataType::Int64)
            }
            other => strict_cast(&times, other),
        };
        times.map(ColumnarValue::Array).map_err(|_| error)
    }
}

/// `None` unless every text is a time.
fn read_texts(call: &ScalarFunctionArgs) -> Option<TimestampMicrosecondArray> {
    let mut columns = Vec::new();
    for argument in &call.args {
        let column = argument.to_array(call.number_rows).ok().filter(|column| column.data_type().is_string())?;
        columns.push(strict_cast(&column, &DataType::Utf8).ok()?.as_string::<i32>().clone());
    }
    let (texts, formats) = columns.split_first()?;
    let mut times = Vec::new();
    for (row, text) in texts.iter().enumerate() {
        let mut own_formats = formats.iter().filter(|format| format.is_valid(row)).map(|format| format.value(row));
        times.push(match text {
            None => None,
            Some(text) if formats.is_empty() => Some(string_to_datetime(&Utc, text).ok()?.timestamp_micros()),
            Some(text) => Some(own_formats.find_map(|format| read_formatted(text, format))?),
        });
    }
    Some(times.into())
}

fn read_formatted(text: &str, format: &str) -> Option<Micros> {
    // chrono would pass over the name of a zone, and the time would be read as UTC.
    if format.contains("%Z") {
        return None;
    }
    let time = DateTime::parse_from_str(text, format).map(|time| time.naive_utc());
    let time = time.or_else(|_| NaiveDateTime::parse_from_str(text, format));
    let time = time.or_else(|_| NaiveDate::parse_from_str(text, format).map(NaiveDateTime::from));
    Some(time.ok()?.and_utc().timestamp_micros())
}
