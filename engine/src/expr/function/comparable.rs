//! `comparable(value, 'paths')`: a nested value in which no order of keys tells equal values apart.
//!
//! The entries of maps are sorted, and the texts at `paths` get their canonical JSON. `paths` is a JSON array of arrays of
//! field names. An item of an array or a map adds no name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use super::canonical_json;

pub(super) fn function() -> ScalarUDF {
    ScalarUDF::new_from_impl(Comparable(Signature::any(2, Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Comparable(Signature);

pub(super) fn comparable(column: &ArrayRef, json_paths: &[&[String]]) -> Result<ArrayRef> {
    let nulls = column.nulls().cloned();
    Ok(match column.data_type() {
        DataType::Utf8 if json_paths.iter().any(|path| path.is_empty()) => {
            let texts = column.as_string::<i32>().iter();
            Arc::new(texts.map(|text| text.map(canonical_json)).collect::<StringArray>())
        }
        DataType::List(item) => {
            let list = column.as_list::<i32>();
            let items = comparable(list.values(), json_paths)?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?)
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let mut columns = Vec::new();
            for (field, values) in fields.iter().zip(column.as_struct().columns()) {
                let within = json_paths.iter().filter(|path| path.first() == Some(field.name()));
                columns.push(comparable(values, &within.map(|path| &path[1..]).collect::<Vec<_>>())?);
            }
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
        }
        DataType::Map(entry, is_sorted) => {
            let map = column.as_map();
            let order = key_order(map);
            let values = comparable(map.values(), json_paths)?;
            let columns = vec![take(map.keys(), &order, None)?, take(&values, &order, None)?];
            let entries = StructArray::try_new(map.entries().fields().clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *is_sorted)?)
        }
        _ => column.clone(),
    })
}

/// The places of all entries, with those of each map in the order of their keys.
fn key_order(map: &MapArray) -> UInt32Array {
    let mut order: Vec<_> = (0..map.keys().len() as u32).collect();
    if let Some(keys) = map.keys().as_string_opt::<i32>() {
        for ends in map.offsets().windows(2) {
            order[ends[0] as usize..ends[1] as usize].sort_by_key(|entry| keys.value(*entry as usize));
        }
    }
    order.into()
}

impl ScalarUDFImpl for Comparable {
    fn name(&self) -> &str {
        "comparable"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let text = match &call.args[1] {
            ColumnarValue::Scalar(paths) => paths.try_as_str().flatten(),
            ColumnarValue::Array(_) => None,
        };
        let paths: Vec<Vec<String>> = text.and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| {
            exec_datafusion_err!("comparable() takes its paths as constant text, such as '[[\"a\"]]'")
        })?;
        let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
        comparable(&call.args[0].to_array(call.number_rows)?, &paths).map(ColumnarValue::Array)
    }
}
