//! Aggregate functions.

use crate::error::{Error, Result};
use crate::types::{Class, Type};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregate {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Array,
    String,
    /// `json_agg` and its like, which work only on no rows.
    Json,
}

impl Aggregate {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" => Self::Average,
            "min" | "bool_and" | "every" => Self::Min,
            "max" | "bool_or" => Self::Max,
            "array_agg" => Self::Array,
            "string_agg" => Self::String,
            "json_agg" | "jsonb_agg" | "json_object_agg" | "jsonb_object_agg" => Self::Json,
            _ => return None,
        })
    }

    /// Its type, if its first argument has this one.
    pub fn returns(self, first: Type) -> Type {
        match self {
            Self::Count => Type::INT8,
            Self::Sum if first.class() == Class::Integer => Type::INT8,
            Self::Sum | Self::Average => Type::FLOAT8,
            Self::Min | Self::Max => first,
            Self::Array => first.array(),
            Self::String => Type::TEXT,
            Self::Json => Type::JSON,
        }
    }

    /// Each row has the arguments of the call.
    pub fn of(self, rows: &[Vec<Value>]) -> Result<Value> {
        let known = rows.iter().filter(|row| row.first().is_none_or(|first| !first.is_null()));
        let values = known.clone().filter_map(|row| row.first());
        let count = known.clone().count();
        let total = || -> Result<f64> {
            let number = |value: &Value| value.as_real().ok_or_else(|| Error::invalid("only numbers can be added"));
            values.clone().map(number).sum()
        };
        Ok(match self {
            Self::Count => count.into(),
            _ if rows.is_empty() => Value::Null,
            Self::Array => rows.iter().map(|row| row.first().cloned()).collect(),
            Self::Json => return Err(Error::Unsupported("building JSON".into())),
            _ if count == 0 => Value::Null,
            Self::Min => values.min().cloned().into(),
            Self::Max => values.max().cloned().into(),
            Self::Sum if values.clone().all(|value| value.as_integer().is_some()) => {
                let sum = values.filter_map(Value::as_integer).try_fold(0, i64::checked_add);
                sum.ok_or_else(|| Error::invalid("a sum is out of range"))?.into()
            }
            Self::Sum => total()?.into(),
            Self::Average => (total()? / count as f64).into(),
            Self::String => {
                let separated = known.flat_map(|row| [row.get(1), row.first()]).skip(1);
                separated.flatten().map(Value::to_string).collect::<String>().into()
            }
        })
    }
}
