//! `comparable(value, 'paths')`: a nested value in which no order of keys tells equal values apart.
//!
//! The entries of maps are sorted, and the texts at `paths` get their canonical JSON. `paths` is a JSON array of arrays of
//! field names. An item of an array or a map adds no name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, Signature, Volatility};

use super::{Function, canonical_json};
use crate::data::mask::with_entries;

/// `comparable()`, and `canonical_json()`, which is the same with one empty path.
pub(super) fn functions() -> [Function; 2] {
    let own_type = Box::new(|types: &[DataType]| Ok(types[0].clone()));
    let as_text = Box::new(|types: &[DataType]| match types {
        [only] => text_type(only),
        _ => plan_err!("canonical_json() takes one argument"),
    });
    let whole = Box::new(|call: &ScalarFunctionArgs| comparable(&call.args[0].to_array(call.number_rows)?, &[&[]]));
    [
        Function::generic("comparable", Signature::any(2, Volatility::Immutable), own_type, Box::new(at_given_paths)),
        Function::generic("canonical_json", Signature::user_defined(Volatility::Immutable), as_text, whole),
    ]
}

/// Text, or arrays of it at any depth.
fn text_type(given: &DataType) -> Result<DataType> {
    match given {
        DataType::List(item) => Ok(DataType::new_list(text_type(item.data_type())?, true)),
        text if text.is_string() || text.is_null() => Ok(DataType::Utf8),
        _ => plan_err!("canonical_json() takes text or an array of text"),
    }
}

fn at_given_paths(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let text = match &call.args[1] {
        ColumnarValue::Scalar(paths) => paths.try_as_str().flatten(),
        ColumnarValue::Array(_) => None,
    };
    let paths: Vec<Vec<String>> = text
        .and_then(|text| serde_json::from_str(text).ok())
        .ok_or_else(|| exec_datafusion_err!("comparable() takes its paths as constant text, such as '[[\"a\"]]'"))?;
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    comparable(&call.args[0].to_array(call.number_rows)?, &paths)
}

fn comparable(column: &ArrayRef, json_paths: &[&[String]]) -> Result<ArrayRef> {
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
        DataType::Map(..) => {
            let map = column.as_map();
            let order = key_order(map);
            let values = comparable(map.values(), json_paths)?;
            with_entries(map, take(map.keys(), &order, None)?, take(&values, &order, None)?)?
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
