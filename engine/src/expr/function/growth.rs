//! Guards the functions whose result can be far larger than their arguments. DataFusion's memory limit does not
//! cover what a function allocates, and a view, unlike a server's ad-hoc query, has no worker to hold it to its memory.
//!
//! A row for which one call would make too much fails alone. A view whose calls together do so for one batch fails whole.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{DFSchema, DataFusionError, Result};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};
use stipule_decode::Limits;

use super::Function;

/// Functions that make arrays of any length, or tell of the machine.
const LEFT_OUT: [&str; 6] = ["range", "generate_series", "array_repeat", "array_resize", "version", "input_file_name"];

/// Functions whose result holds all of their arguments.
const GATHERING: [&str; 5] = ["make_array", "array_concat", "array_append", "array_prepend", "array_union"];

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

/// What the calls of one step of a view have made.
#[derive(Clone, Copy)]
enum BytesMade {
    Uncounted,
    Bytes(usize),
    /// More than this, which is all that they may.
    Over(usize),
}

thread_local! {
    static MADE: Cell<BytesMade> = const { Cell::new(BytesMade::Uncounted) };
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ResultTooLarge {
    #[error("{0} could make more than {1} bytes, the limit `result_bytes`")]
    OfCall(String, usize),
    #[error("its functions made over {0} bytes of one batch of messages, twice the limit `result_bytes`")]
    OfBatch(usize),
}

/// Runs one step of a view on one batch, and says why the view must stop if its calls made too much.
pub(crate) fn within_allowance<T>(step: impl FnOnce() -> T) -> Result<T, ResultTooLarge> {
    MADE.set(BytesMade::Bytes(0));
    let result = step();
    match MADE.replace(BytesMade::Uncounted) {
        BytesMade::Over(bytes) => Err(ResultTooLarge::OfBatch(bytes)),
        _ => Ok(result),
    }
}

/// Counts what a call is about to make, unless that is too much.
fn charge(name: &str, bytes: f64, max_bytes: usize) -> Result<()> {
    let allowance = max_bytes.saturating_mul(2);
    let is_too_much = bytes > max_bytes as f64;
    if let (BytesMade::Bytes(made), false) = (MADE.get(), is_too_much) {
        let made = made.saturating_add(bytes as usize);
        MADE.set(if made > allowance { BytesMade::Over(allowance) } else { BytesMade::Bytes(made) });
    }
    if is_too_much || matches!(MADE.get(), BytesMade::Over(_)) {
        return Err(DataFusionError::External(Box::new(ResultTooLarge::OfCall(name.into(), max_bytes))));
    }
    Ok(())
}

/// Whether it is `left || right`, `[a, b]` or the like, whose functions the planner does not look up by name.
pub(crate) fn is_growing_operator(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => {
            GATHERING.contains(&call.name()) && call.func.inner().downcast_ref::<Guarded>().is_none()
        }
        _ => matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. })),
    }
}

/// Such an operator as a call that is guarded.
pub(crate) fn guarded_operator(expr: &Expr, schema: &DFSchema, limits: &Limits) -> Option<Expr> {
    if let Expr::ScalarFunction(call) = expr
        && is_growing_operator(expr)
    {
        return Some(guard(call.func.clone(), limits)?.call(call.args.clone()));
    }
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) = expr else { return None };
    let own = expr.get_type(schema).ok()?;
    let max_bytes = limits.result_bytes;
    if left.get_type(schema).ok()? != own || right.get_type(schema).ok()? != own {
        return None;
    }
    let function = Function::new("||", &[own.clone(), own.clone()], own.clone(), move |operands, _| {
        charge("||", operands.iter().map(|operand| bytes_of(operand)).sum(), max_bytes)?;
        Ok(concat_elements_dyn(&operands[0], &operands[1])?)
    });
    Some(function.call(own.to_string(), &[*left.clone(), *right.clone()]))
}

/// Of the rows that it holds, though it may be a slice of more.
fn bytes_of(array: &dyn Array) -> f64 {
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let ends = list.value_offsets();
            bytes_of(&list.values().slice(ends[0] as usize, (ends[list.len()] - ends[0]) as usize))
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| bytes_of(column)).sum(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0) as f64,
    }
}

/// The function as queries may call it, if they may.
pub(super) fn guard(function: Arc<ScalarUDF>, limits: &Limits) -> Option<Arc<ScalarUDF>> {
    match function.name() {
        name if LEFT_OUT.contains(&name) => None,
        name if estimate(name).is_none() && !GATHERING.contains(&name) => Some(function),
        _ => Some(Arc::new(ScalarUDF::new_from_impl(Guarded { function, max_bytes: limits.result_bytes }))),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded {
    function: Arc<ScalarUDF>,
    max_bytes: usize,
}

/// The size of an argument in each row, or in all rows if it is a constant.
fn sizes(argument: &ColumnarValue, is_count: bool) -> Result<Vec<f64>> {
    let array = argument.to_array(1)?;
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
        charge(&format!("{}()", self.name()), self.most_bytes(&call)?, self.max_bytes)?;
        self.function.invoke_with_args(call)
    }
}

impl Guarded {
    fn most_bytes(&self, call: &ScalarFunctionArgs) -> Result<f64> {
        let Some(estimate) = estimate(self.name()) else {
            let bytes = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(array) => bytes_of(array),
                ColumnarValue::Scalar(value) => value.size() as f64 * call.number_rows as f64,
            };
            return Ok(call.args.iter().map(bytes).sum());
        };
        let counts = matches!(self.name(), "repeat" | "lpad" | "rpad");
        let columns = call.args.iter().enumerate().map(|(index, argument)| sizes(argument, counts && index == 1));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut row_sizes = Vec::new();
        let row_bytes = |row: usize| {
            row_sizes.clear();
            row_sizes.extend(columns.iter().map(|sizes| sizes.get(row).or(sizes.first()).copied().unwrap_or(0.0)));
            estimate(&row_sizes)
        };
        Ok((0..call.number_rows).map(row_bytes).sum())
    }
}
