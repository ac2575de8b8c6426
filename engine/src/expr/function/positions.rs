//! `positions(array)`: 0, 1, 2 and so on, one for each item. Unnested beside the array, it numbers the items.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, ListArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

pub(super) fn function() -> ScalarUDF {
    ScalarUDF::new_from_impl(Positions(Signature::any(1, Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Positions(Signature);

impl ScalarUDFImpl for Positions {
    fn name(&self) -> &str {
        "positions"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [DataType::List(_) | DataType::Null] => Ok(DataType::new_list(DataType::Int64, true)),
            _ => plan_err!("positions() takes an array"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = call.args[0].to_array(call.number_rows)?;
        let Some(list) = column.as_list_opt::<i32>() else {
            return Ok(ColumnarValue::Array(new_null_array(call.return_type(), column.len())));
        };
        let positions = Int64Array::from_iter_values(list.offsets().lengths().flat_map(|length| 0..length as i64));
        let offsets = OffsetBuffer::from_lengths(list.offsets().lengths());
        let item = Arc::new(Field::new_list_field(DataType::Int64, true));
        let lists = ListArray::try_new(item, offsets, Arc::new(positions), list.nulls().cloned())?;
        Ok(ColumnarValue::Array(Arc::new(lists)))
    }
}
