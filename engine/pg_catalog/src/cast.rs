//! From one type to another.

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::types::{Class, Type};
use crate::value::Value;

/// Whether the values of one type are those of the other, so that a cast has nothing to do.
pub fn is_free(from: Type, to: Type) -> bool {
    match (from.item(), to.item()) {
        (Some(from), Some(to)) => is_free(from, to),
        _ => from.class() == to.class(),
    }
}

pub fn cast(catalog: &Catalog<'_>, value: &Value, from: Type, to: Type) -> Result<Value> {
    let invalid = || Error::invalid(format!("`{value}` is not a valid {}", to.sql_name(-1)));
    let items = |items: &[Value], to: Type| -> Result<Value> {
        items.iter().map(|item| cast(catalog, item, from.item().unwrap_or(Type::TEXT), to)).collect()
    };
    Ok(match (value, to.class()) {
        (Value::Null, _)
        | (Value::Boolean(_), Class::Boolean)
        | (Value::Integer(_), Class::Integer)
        | (Value::Real(_), Class::Real)
        | (Value::Text(_), Class::Text) => value.clone(),
        (Value::Array(own), Class::Array) => to.item().map_or(Ok(value.clone()), |item| items(own, item))?,
        (Value::Array(own), Class::Text) if from.item().is_some_and(Type::is_reference) => {
            items(own, Type::TEXT)?.to_string().into()
        }
        (Value::Boolean(own), Class::Text) => own.to_string().into(),
        (Value::Integer(oid), Class::Text) if from.is_reference() => catalog.name_of(from, *oid).into(),
        (_, Class::Text) => value.to_string().into(),
        (Value::Boolean(own), Class::Integer) => i64::from(*own).into(),
        (Value::Integer(own), Class::Boolean) => (*own != 0).into(),
        (Value::Integer(_), Class::Real) => value.as_real().into(),
        (Value::Real(own), Class::Integer) if own.abs() < i64::MAX as f64 => (own.round() as i64).into(),
        (Value::Text(text), Class::Boolean) => boolean(text).ok_or_else(invalid)?.into(),
        (Value::Text(text), Class::Real) => text.trim().parse::<f64>().map_err(|_| invalid())?.into(),
        (Value::Text(text), Class::Integer) => match text.trim().parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) if to == Type::REGCLASS => {
                catalog.oid_of(to, text)?.ok_or_else(|| Error::UnknownRelation(text.to_string()))?.into()
            }
            Err(_) if to.is_reference() => catalog.oid_of(to, text)?.ok_or_else(invalid)?.into(),
            Err(_) => return Err(invalid()),
        },
        (Value::Text(text), Class::Array) => {
            let own = match to.is_array() {
                true => array(text).ok_or_else(invalid)?,
                false => text.split_whitespace().map(Value::from).collect(),
            };
            items(&own, to.item().ok_or_else(invalid)?)?
        }
        _ => return Err(invalid()),
    })
}

fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The items of `{a,"b, c",NULL}`, as text.
fn array(text: &str) -> Option<Vec<Value>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let mut chars = quoted.chars();
            let mut item = String::new();
            loop {
                match chars.next()? {
                    '"' => break,
                    '\\' => item.push(chars.next()?),
                    c => item.push(c),
                }
            }
            items.push(item.into());
            rest = chars.as_str().trim_start();
        } else {
            let (item, after) = rest.split_at(rest.find([',', '{', '}', '"']).unwrap_or(rest.len()));
            items.push(Some(item.trim()).filter(|item| !item.eq_ignore_ascii_case("null")).into());
            rest = after;
        }
        if !rest.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
    }
    Some(items)
}
