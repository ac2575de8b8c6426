//! Guards the functions whose result can be far larger than their arguments. DataFusion's memory limit does not
//! cover what a function allocates, and a view, unlike a server's ad-hoc query, has no worker to hold it to its memory.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::Limits;

/// Functions that make arrays of any length, or tell of the machine.
const LEFT_OUT: [&str; 6] = ["range", "generate_series", "array_repeat", "array_resize", "version", "input_file_name"];

/// An upper bound on the bytes of one row's result, from the size of each argument: a length, or a number itself.
type Estimate = fn(&[f64]) -> f64;

fn estimate(name: &str) -> Option<Estimate> {
    Some(match name {
        "repeat" => |sizes| sizes[0] * sizes[1],
        "lpad" | "rpad" => |sizes| sizes[1] * 4.0,
        "replace" => |sizes| sizes[0] + sizes[0] / sizes[1].max(1.0) * sizes[2],
        "regexp_replace" => {
            |sizes| (sizes[0] + 1.0) * if sizes.len() > 3 { sizes[2] + 1.0 } else { 1.0 + sizes[2] / 2.0 }
        }
        "array_to_string" => |sizes| sizes[0] * sizes[1..].iter().sum::<f64>(),
        "concat_ws" => |sizes| sizes.iter().sum::<f64>() + sizes[0] * sizes.len() as f64,
        "concat" | "encode" => |sizes| sizes.iter().sum(),
        _ => return None,
    })
}

/// The function as queries may call it, if they may.
pub(super) fn guard(function: Arc<ScalarUDF>, limits: &Limits) -> Option<Arc<ScalarUDF>> {
    match estimate(function.name()) {
        _ if LEFT_OUT.contains(&function.name()) => None,
        Some(_) => Some(Arc::new(ScalarUDF::new_from_impl(Guarded { function, max_bytes: limits.result_bytes }))),
        None => Some(function),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded {
    function: Arc<ScalarUDF>,
    max_bytes: usize,
}

/// The size of an argument in each row, or in all rows if it is a constant.
fn sizes(argument: &ColumnarValue, is_count: bool) -> Result<Vec<f64>> {
    let array = match argument {
        ColumnarValue::Array(array) => array.clone(),
        ColumnarValue::Scalar(value) => value.to_array()?,
    };
    let measured = if is_count { Some(array.clone()) } else { length(&array).ok() };
    Ok(match measured.and_then(|sizes| cast(&sizes, &DataType::Float64).ok()) {
        Some(sizes) => sizes.as_primitive::<Float64Type>().iter().map(|size| size.unwrap_or(0.0).max(0.0)).collect(),
        None => vec![0.0; array.len()],
    })
}

impl ScalarUDFImpl for Guarded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let counts = matches!(self.name(), "repeat" | "lpad" | "rpad");
        let columns = call.args.iter().enumerate().map(|(index, argument)| sizes(argument, counts && index == 1));
        let (columns, mut row_sizes) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
        let row_bytes = |row: usize| {
            row_sizes.clear();
            row_sizes.extend(columns.iter().map(|sizes| sizes.get(row).or(sizes.first()).copied().unwrap_or(0.0)));
            estimate(self.name()).map_or(0.0, |estimate| estimate(&row_sizes))
        };
        if (0..call.number_rows).map(row_bytes).sum::<f64>() > self.max_bytes as f64 {
            return resources_err!(
                "{}() could make more than {} bytes, the limit `result_bytes`",
                self.name(),
                self.max_bytes
            );
        }
        self.function.invoke_with_args(call)
    }
}
