//! Functions of arrays, which have one dimension and start at 1.

use super::{Call, Function, Parameters};
use crate::error::Result;
use crate::types::Type;
use crate::value::Value;

const ARRAY: Type = Type::TEXT.array();

pub const FUNCTIONS: &[Function] = &[
    Function::new("array_length array_upper", &[ARRAY, Type::INT4], Type::INT4, |call| Ok(length(call)?.into())),
    Function::new("array_lower", &[ARRAY, Type::INT4], Type::INT4, |call| Ok(length(call)?.map(|_| 1).into())),
    Function::new("array_ndims", &[ARRAY], Type::INT4, |call| Ok(call.array(0)?.first().map(|_| 1).into())),
    Function::new("cardinality", &[ARRAY], Type::INT4, |call| Ok(call.array(0)?.len().into())),
    Function::new("array_position", &[], Type::INT4, |call| {
        let wanted = call.value(1)?;
        Ok(items(call, 0)?.iter().position(|item| item == wanted).map(|place| place + 1).into())
    })
    .taking(Parameters::ArrayAndItem)
    .with_nulls(),
    Function::alike("array_append", |call| Ok(items(call, 0)?.iter().chain([call.value(1)?]).cloned().collect()))
        .taking(Parameters::ArrayAndItem)
        .with_nulls(),
    Function::alike("array_remove", |call| {
        let unwanted = call.value(1)?;
        let rest = |all: &[Value]| all.iter().filter(|item| *item != unwanted).cloned().collect::<Value>();
        Ok(call.value(0)?.as_array().map(rest).into())
    })
    .taking(Parameters::ArrayAndItem)
    .with_nulls(),
    Function::alike("array_cat", |call| match call.values {
        [Value::Null, Value::Null] => Ok(Value::Null),
        _ => Ok(items(call, 0)?.iter().chain(items(call, 1)?).cloned().collect()),
    })
    .with_nulls(),
    Function::new("@>", &[], Type::BOOL, |call| Ok((shared(call, 1, 0)? == call.array(1)?.len()).into()))
        .taking(Parameters::Alike),
    Function::new("<@", &[], Type::BOOL, |call| Ok((shared(call, 0, 1)? == call.array(0)?.len()).into()))
        .taking(Parameters::Alike),
    Function::new("&&", &[], Type::BOOL, |call| Ok((shared(call, 0, 1)? > 0).into())).taking(Parameters::Alike),
    Function::new("array_to_string", &[ARRAY], Type::TEXT, |call| {
        let shown = |item: &Value| if item.is_null() { call.values.get(2).cloned() } else { Some(item.clone()) };
        let texts: Vec<_> = call.array(0)?.iter().filter_map(shown).map(|item| item.to_string()).collect();
        Ok(texts.join(call.text(1)?).into())
    }),
    Function::new("string_to_array", &[], ARRAY, |call| match (call.text(0)?, call.text(1)?) {
        ("", _) => Ok(Value::Array([].into())),
        (text, "") => Ok([text].into_iter().collect()),
        (text, separator) => Ok(text.split(separator).collect()),
    }),
];

/// An empty array has no dimension.
fn length(call: &Call<'_>) -> Result<Option<usize>> {
    let length = call.array(0)?.len();
    Ok((length > 0 && call.integer(1)? == 1).then_some(length))
}

/// NULL has none.
fn items<'a>(call: &Call<'a>, place: usize) -> Result<&'a [Value]> {
    if call.value(place)?.is_null() { Ok(&[]) } else { call.array(place) }
}

/// How many items of one argument are in the other.
fn shared(call: &Call<'_>, of: usize, within: usize) -> Result<usize> {
    let within = call.array(within)?;
    Ok(call.array(of)?.iter().filter(|item| !item.is_null() && within.contains(item)).count())
}
