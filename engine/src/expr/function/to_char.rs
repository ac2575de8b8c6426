//! `to_char(time, format)` for every year. A format with `%` is one of `strftime`, which DataFusion fills in. Any other
//! is a template of PostgreSQL.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, TimeUnit};
use chrono::format::StrftimeItems;
use chrono::{DateTime, Offset};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::functions::datetime;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stipule_decode::stream::timestamp_type;

use super::strict_cast;
use super::template::{FormatError, Moment, Template};

/// `date_format` takes no template, since `yyyy-MM-dd HH:mm` means something else in the systems that use that name.
pub(super) fn functions() -> [ScalarUDF; 2] {
    [("to_char", true), ("date_format", false)].map(|(name, takes_templates)| {
        ScalarUDF::new_from_impl(ToChar {
            name,
            takes_templates,
            signature: Signature::user_defined(Volatility::Immutable),
        })
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToChar {
    name: &'static str,
    takes_templates: bool,
    signature: Signature,
}

enum Format {
    OfDataFusion,
    Template(Template),
}

impl ToChar {
    fn read_format(&self, format: &str, of: &DataType) -> Result<Format> {
        let has_unquoted_percent = format.split('"').step_by(2).any(|part| part.contains('%'));
        let read = if matches!(of, DataType::Duration(_)) {
            let is_known = ["pretty", "ISO8601"].iter().any(|known| known.eq_ignore_ascii_case(format));
            if is_known { Ok(Format::OfDataFusion) } else { Err(FormatError::NotForDuration) }
        } else if has_unquoted_percent || has_only_quoted_specifiers(format) {
            let items = StrftimeItems::new(format).parse();
            items.map(|_| Format::OfDataFusion).map_err(|_| FormatError::UnknownSpecifier)
        } else if self.takes_templates {
            Template::parse(format, !matches!(of, DataType::Time32(_) | DataType::Time64(_))).map(Format::Template)
        } else {
            Err(FormatError::NotStrftime)
        };
        read.map_err(|cause| plan_datafusion_err!("{}() cannot use the format '{format}': {cause}", self.name))
    }

    /// Formats values that all have this format.
    fn write(&self, values: &ArrayRef, format: &str, call: &ScalarFunctionArgs, out: &mut StringBuilder) -> Result<()> {
        match self.read_format(format, values.data_type())? {
            Format::Template(template) => {
                for moment in moments(values)? {
                    out.append_option(moment.map(|moment| template.fill(&moment)));
                }
            }
            Format::OfDataFusion => {
                let args = vec![ColumnarValue::Array(values.clone()), ScalarValue::from(format).into()];
                let call = ScalarFunctionArgs { args, number_rows: values.len(), ..call.clone() };
                let texts = datetime::to_char().inner().invoke_with_args(call)?.into_array(values.len())?;
                out.extend(texts.as_string::<i32>());
            }
        }
        Ok(())
    }
}

/// As `{"day": "%F"}` has. The template `DD "%"` has none.
fn has_only_quoted_specifiers(format: &str) -> bool {
    format.contains('%') && StrftimeItems::new(format).parse().is_ok()
}

/// A time of day counts as one of 1 January 1970.
fn moments(values: &ArrayRef) -> Result<Vec<Option<Moment>>> {
    let (in_microseconds, zone) = match values.data_type() {
        DataType::Time32(_) | DataType::Time64(_) => (DataType::Time64(TimeUnit::Microsecond), None),
        DataType::Timestamp(_, zone) => (DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), zone.as_deref()),
        _ => (timestamp_type(), Some("UTC")),
    };
    let micros = strict_cast(&strict_cast(values, &in_microseconds)?, &DataType::Int64)?;
    let offsets: Tz = zone.unwrap_or("UTC").parse()?;
    let named_zone = zone.and_then(|zone| zone.parse::<chrono_tz::Tz>().ok());
    let moment = |micros: i64| {
        let utc = DateTime::from_timestamp_micros(micros)?;
        let offset = utc.with_timezone(&offsets).offset().fix();
        Some(Moment {
            local: utc.naive_utc().checked_add_offset(offset)?,
            offset_seconds: offset.local_minus_utc(),
            zone: named_zone.map(|zone| utc.with_timezone(&zone).offset().to_string()).unwrap_or_default(),
        })
    };
    let in_range = |micros| moment(micros).ok_or_else(|| exec_datafusion_err!("the time is out of range"));
    micros.as_primitive::<Int64Type>().iter().map(|micros| micros.map(in_range).transpose()).collect()
}

impl ScalarUDFImpl for ToChar {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let is_text = |given: &DataType| given.is_string() || given.is_null();
        match types {
            [value, format] if is_text(value) && is_text(format) => Ok(vec![timestamp_type(), DataType::Utf8]),
            [value, format] if value.is_temporal() && !matches!(value, DataType::Interval(_)) && is_text(format) => {
                Ok(vec![value.clone(), DataType::Utf8])
            }
            _ => plan_err!("{}() takes a date, time or timestamp, and a format", self.name),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    /// A constant format is checked here, when the query is planned.
    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        if let ([value, _], [_, Some(format)]) = (arguments.arg_fields, arguments.scalar_arguments)
            && let Some(format) = format.try_as_str().flatten()
        {
            self.read_format(format, value.data_type())?;
        }
        Ok(Arc::new(Field::new(self.name, DataType::Utf8, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        let formats = call.args[1].to_array(call.number_rows)?;
        let formats: Vec<_> = formats.as_string::<i32>().iter().collect();
        let mut texts = StringBuilder::new();
        let mut start = 0;
        for run in formats.chunk_by(|one, next| one == next) {
            match run[0] {
                Some(format) => self.write(&values.slice(start, run.len()), format, &call, &mut texts)?,
                None => texts.append_nulls(run.len()),
            }
            start += run.len();
        }
        Ok(ColumnarValue::Array(Arc::new(texts.finish())))
    }
}
