//! `positions(array)`: 0, 1, 2 and so on, one for each item. Unnested beside the array, it numbers the items.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{ScalarFunctionArgs, Signature, Volatility};

use super::Function;

pub(super) fn function() -> Function {
    let returns = |types: &[DataType]| match types {
        [DataType::List(_) | DataType::Null] => Ok(DataType::new_list(DataType::Int64, true)),
        _ => plan_err!("positions() takes an array"),
    };
    Function::generic("positions", Signature::any(1, Volatility::Immutable), Box::new(returns), Box::new(positions))
}

fn positions(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let column = call.args[0].to_array(call.number_rows)?;
    let Some(list) = column.as_list_opt::<i32>() else { return Ok(new_null_array(call.return_type(), column.len())) };
    let positions = Int64Array::from_iter_values(list.offsets().lengths().flat_map(|length| 0..length as i64));
    let offsets = OffsetBuffer::from_lengths(list.offsets().lengths());
    let item = Arc::new(Field::new_list_field(DataType::Int64, true));
    Ok(Arc::new(ListArray::try_new(item, offsets, Arc::new(positions), list.nulls().cloned())?))
}
