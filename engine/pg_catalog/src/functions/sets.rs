//! Functions that return sets of rows.

use super::{Call, groups};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::names::RESERVED;
use crate::types::Type;
use crate::value::Value;

/// Stands for the type of the items of the first argument.
const ITEM: Type = Type::UNKNOWN;

pub struct SetFunction {
    name: &'static str,
    /// The types that arguments get if theirs is unknown.
    pub parameters: &'static [Type],
    columns: &'static [(&'static str, Type)],
    body: fn(&Call<'_>) -> Result<Vec<Vec<Value>>>,
}

const FUNCTIONS: &[SetFunction] = &[
    SetFunction {
        name: "unnest",
        parameters: &[Type::TEXT.array()],
        columns: &[("unnest", ITEM)],
        body: |call| Ok(single(call.array(0)?.iter().cloned())),
    },
    SetFunction {
        name: "generate_series",
        parameters: &[Type::INT4; 3],
        columns: &[("generate_series", Type::INT4)],
        body: series,
    },
    SetFunction {
        name: "generate_subscripts",
        parameters: &[Type::TEXT.array(), Type::INT4],
        columns: &[("generate_subscripts", Type::INT4)],
        body: |call| Ok(single(1..=if call.integer(1)? == 1 { call.array(0)?.len() } else { 0 })),
    },
    SetFunction {
        name: "_pg_expandarray",
        parameters: &[Type::TEXT.array()],
        columns: &[("x", ITEM), ("n", Type::INT4)],
        body: |call| Ok((1..).zip(call.array(0)?).map(|(n, x): (i64, _)| vec![x.clone(), n.into()]).collect()),
    },
    SetFunction {
        name: "regexp_split_to_table",
        parameters: &[],
        columns: &[("regexp_split_to_table", Type::TEXT)],
        body: |call| Ok(single(call.regex(1, call.text_or(2, "")?)?.split(call.text(0)?))),
    },
    SetFunction {
        name: "regexp_matches",
        parameters: &[],
        columns: &[("regexp_matches", Type::TEXT.array())],
        body: |call| {
            let flags = call.text_or(2, "")?;
            let most = if flags.contains('g') { usize::MAX } else { 1 };
            Ok(single(call.regex(1, flags)?.captures_iter(call.text(0)?).take(most).map(|found| groups(&found))))
        },
    },
    SetFunction {
        name: "pg_get_keywords",
        parameters: &[],
        columns: &[("word", Type::TEXT), ("catcode", Type::CHAR), ("catdesc", Type::TEXT)],
        body: |_| Ok(RESERVED.split(' ').map(|word| vec![word.into(), "R".into(), "reserved".into()]).collect()),
    },
    SetFunction {
        name: "pg_show_all_settings",
        parameters: &[],
        columns: &[("name", Type::TEXT), ("setting", Type::TEXT)],
        body: |call| Ok(call.catalog.database.settings.iter().map(|(name, it)| vec![name.into(), it.into()]).collect()),
    },
    // No object has options, a list of privileges or partitions.
    SetFunction {
        name: "pg_options_to_table",
        parameters: &[],
        columns: &[("option_name", Type::TEXT), ("option_value", Type::TEXT)],
        body: |_| Ok(Vec::new()),
    },
    SetFunction {
        name: "aclexplode",
        parameters: &[],
        columns: &[
            ("grantor", Type::OID),
            ("grantee", Type::OID),
            ("privilege_type", Type::TEXT),
            ("is_grantable", Type::BOOL),
        ],
        body: |_| Ok(Vec::new()),
    },
    SetFunction {
        name: "pg_partition_tree",
        parameters: &[],
        columns: &[
            ("relid", Type::REGCLASS),
            ("parentrelid", Type::REGCLASS),
            ("isleaf", Type::BOOL),
            ("level", Type::INT4),
        ],
        body: |_| Ok(Vec::new()),
    },
    SetFunction {
        name: "pg_partition_ancestors",
        parameters: &[],
        columns: &[("relid", Type::REGCLASS)],
        body: |_| Ok(Vec::new()),
    },
];

impl SetFunction {
    pub fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name == name)
    }

    /// The place and type of a field of the records that one of these functions gives. A name has one place.
    pub fn field(name: &str) -> Option<(usize, Type)> {
        let mut all =
            FUNCTIONS.iter().flat_map(|function| function.columns(Type::INT4.array()).into_iter().enumerate());
        all.find(|(_, (own, _))| *own == name).map(|(place, (_, kind))| (place, kind))
    }

    /// Its columns, if its first argument has this type.
    pub fn columns(&self, first: Type) -> Vec<(&'static str, Type)> {
        let item = first.item().unwrap_or(Type::TEXT);
        self.columns.iter().map(|&(name, kind)| (name, if kind == ITEM { item } else { kind })).collect()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn call(&self, catalog: &Catalog<'_>, values: &[Value]) -> Result<Vec<Vec<Value>>> {
        if values.iter().any(Value::is_null) {
            return Ok(Vec::new());
        }
        (self.body)(&Call { names: self.name, catalog, values })
    }
}

fn single(values: impl Iterator<Item = impl Into<Value>>) -> Vec<Vec<Value>> {
    values.map(|value| vec![value.into()]).collect()
}

fn series(call: &Call<'_>) -> Result<Vec<Vec<Value>>> {
    let last = call.integer(1)?;
    let step = if call.has(2) { call.integer(2)? } else { 1 };
    if step == 0 {
        return Err(Error::invalid("the step of `generate_series` cannot be zero"));
    }
    let numbers = std::iter::successors(Some(call.integer(0)?), |number| number.checked_add(step));
    Ok(single(numbers.take_while(|number| if step > 0 { *number <= last } else { *number >= last })))
}
