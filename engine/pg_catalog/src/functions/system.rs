//! Functions that tell of the session and of the objects in the catalog.

use super::{Call, Function};
use crate::cast::cast;
use crate::catalog::PG_CATALOG;
use crate::database::Relation;
use crate::error::{Error, Result};
use crate::types::Type;
use crate::value::Value;

const OID: Type = Type::OID;
const TEXT: Type = Type::TEXT;
const BOOL: Type = Type::BOOL;
const INT: Type = Type::INT4;
const NAME: Type = Type::NAME;

pub const FUNCTIONS: &[Function] = &[
    Function::new("version", &[], TEXT, |call| {
        Ok(format!("PostgreSQL {}", call.catalog.setting("server_version").unwrap_or_default()).into())
    }),
    Function::new("current_database current_catalog", &[], NAME, |call| Ok((&call.catalog.database.name).into())),
    Function::new("current_user session_user current_role user", &[], NAME, |call| {
        Ok((&call.catalog.database.user).into())
    }),
    Function::new("current_schema", &[], NAME, |call| Ok(call.catalog.database.schemas.first().into())),
    Function::new("current_schemas", &[BOOL], NAME.array(), |call| {
        let with_implicit = call.boolean(0)?;
        Ok(call.catalog.search_path().filter(|schema| with_implicit || *schema != PG_CATALOG).collect())
    }),
    Function::new("current_setting", &[TEXT, BOOL], TEXT, |call| match call.catalog.setting(call.text(0)?) {
        None if !(call.has(1) && call.boolean(1)?) => {
            Err(Error::invalid(format!("there is no setting `{}`", call.text(0)?)))
        }
        value => Ok(value.into()),
    }),
    // Like `SET`, it changes nothing. It gives the value that holds.
    Function::new("set_config", &[TEXT, TEXT, BOOL], TEXT, |call| Ok(call.catalog.setting(call.text(0)?).into())),
    Function::new("now current_timestamp", &[], Type::TIMESTAMPTZ, |call| Ok((&call.catalog.database.now).into())),
    Function::new("pg_postmaster_start_time", &[], Type::TIMESTAMPTZ, |call| {
        Ok((&call.catalog.database.started_at).into())
    }),
    // All that is read belongs to one transaction, whose id is each row's `xmin`.
    Function::new("txid_current", &[], Type::INT8, |_| Ok(1.into())),
    Function::new("age", &[Type::XID], INT, |call| Ok(1_i64.saturating_sub(call.integer(0)?).into())),
    Function::new("pg_char_to_encoding", &[], INT, |call| Ok(if call.text(0)? == "UTF8" { 6 } else { -1 }.into())),
    Function::new("pg_client_encoding getdatabaseencoding", &[], NAME, |_| Ok("UTF8".into())),
    Function::new("pg_encoding_to_char", &[INT], NAME, |call| Ok((call.integer(0)? == 6).then_some("UTF8").into())),
    Function::new("pg_backend_pid pg_my_temp_schema", &[], INT, |_| Ok(0.into())),
    Function::new("pg_is_in_recovery pg_is_other_temp_schema pg_relation_is_publishable", &[], BOOL, |_| {
        Ok(false.into())
    }),
    Function::new("pg_relation_is_updatable", &[], INT, |_| Ok(0.into())),
    Function::new("pg_column_is_updatable row_security_active", &[], BOOL, |_| Ok(false.into())),
    // Drivers call it before they put a connection back in their pool.
    Function::new("pg_advisory_unlock_all", &[], TEXT, |_| Ok("".into())),
    Function::new("pg_tablespace_location", &[OID], TEXT, |_| Ok("".into())),
    Function::new("pg_get_userbyid", &[OID], NAME, |call| {
        let oid = call.integer(0)?;
        let role = call.catalog.roles.iter().find(|(own, _)| i64::from(*own) == oid);
        Ok(role.map_or_else(|| format!("unknown (OID={oid})").into(), |(_, name)| (*name).into()))
    }),
    Function::new("pg_table_is_visible", &[OID], BOOL, |call| {
        Ok(relation(call)?.map(|relation| call.catalog.is_visible(relation)).into())
    }),
    // All of these objects are in `pg_catalog`.
    Function::new("pg_type_is_visible pg_function_is_visible pg_collation_is_visible", &[OID], BOOL, |_| {
        Ok(true.into())
    }),
    Function::new(
        "has_table_privilege has_column_privilege has_any_column_privilege has_schema_privilege has_database_privilege \
         has_function_privilege has_type_privilege has_language_privilege has_tablespace_privilege pg_has_role",
        &[],
        BOOL,
        is_allowed,
    ),
    Function::new("format_type", &[OID, INT], TEXT, format_type).with_nulls(),
    Function::new("to_regclass", &[], Type::REGCLASS, |call| reference(call, Type::REGCLASS)),
    Function::new("to_regtype", &[], Type::REGTYPE, |call| reference(call, Type::REGTYPE)),
    Function::new("to_regproc", &[], Type::REGPROC, |call| reference(call, Type::REGPROC)),
    Function::new("to_regrole", &[], Type::REGROLE, |call| reference(call, Type::REGROLE)),
    Function::new("to_regnamespace", &[], Type::REGNAMESPACE, |call| reference(call, Type::REGNAMESPACE)),
    Function::new("obj_description shobj_description", &[OID], TEXT, |call| {
        let is_of_relation = call.text_or(1, "pg_class")? == "pg_class";
        Ok(relation(call)?.filter(|_| is_of_relation).and_then(|relation| relation.comment.as_ref()).into())
    }),
    Function::new("col_description", &[OID, INT], TEXT, |call| {
        let place = usize::try_from(call.integer(1)?).ok().and_then(|number| number.checked_sub(1));
        let column = relation(call)?.zip(place).and_then(|(relation, place)| relation.columns.get(place));
        Ok(column.and_then(|column| column.comment.as_ref()).into())
    }),
    Function::new("pg_get_viewdef", &[], TEXT, |call| Ok(relation(call)?.and_then(Relation::definition).into())),
    // There is nothing of the kind, whatever the arguments.
    Function::new(
        "pg_get_expr pg_get_indexdef pg_get_constraintdef pg_get_triggerdef pg_get_ruledef pg_get_partkeydef \
         pg_get_serial_sequence pg_get_statisticsobjdef pg_get_partition_constraintdef pg_get_functiondef \
         pg_get_function_result pg_get_function_arguments pg_get_function_identity_arguments pg_relation_filepath \
         pg_get_function_sqlbody \
         inet_server_addr inet_client_addr",
        &[],
        TEXT,
        |_| Ok(Value::Null),
    ),
    Function::new("acldefault", &[], TEXT.array(), |_| Ok(Value::Null)),
    Function::new("pg_table_size pg_relation_size pg_total_relation_size", &[], Type::INT8, |call| {
        Ok(relation(call)?.map(|relation| relation.size_bytes).into())
    }),
    Function::new("pg_indexes_size pg_stat_get_numscans", &[], Type::INT8, |_| Ok(0.into())),
    Function::new("pg_database_size pg_tablespace_size", &[], Type::INT8, |call| {
        Ok(call.catalog.relations.iter().map(|(_, relation)| relation.size_bytes).sum::<usize>().into())
    }),
    Function::new("pg_size_pretty", &[Type::INT8], TEXT, |call| Ok(pretty_size(call.real(0)?).into())),
    // These look through domains, of which there are none. The first two take a row of `pg_attribute`.
    Function::new("_pg_truetypid", &[], OID, |call| Ok(call.array(0)?.get(2).cloned().into())),
    Function::new("_pg_truetypmod", &[], INT, |call| Ok(call.array(0)?.get(8).cloned().into())),
    Function::new("_pg_char_max_length _pg_char_octet_length", &[], INT, |_| Ok(Value::Null)),
    Function::new("_pg_numeric_precision", &[OID, INT], INT, |call| Ok(digits(call)?.0.into())),
    Function::new("_pg_numeric_scale", &[OID, INT], INT, |call| Ok(digits(call)?.1.into())),
];

/// The one that the first argument gives by its id or its name.
fn relation<'a>(call: &Call<'a>) -> Result<Option<&'a Relation>> {
    let oid = cast(call.catalog, call.value(0)?, TEXT, Type::REGCLASS)?;
    Ok(oid.as_integer().and_then(|oid| call.catalog.relation(oid)))
}

fn reference(call: &Call<'_>, kind: Type) -> Result<Value> {
    Ok(call.catalog.oid_of(kind, call.text(0)?)?.into())
}

/// Everyone may read everything, and change nothing. The last argument lists privileges, of which one is enough.
fn is_allowed(call: &Call<'_>) -> Result<Value> {
    let privileges = call.text(call.values.len().saturating_sub(1))?.to_lowercase();
    let is_reading = |privilege: &str| ["select", "usage", "connect", "execute", "member"].contains(&privilege.trim());
    Ok(privileges.split(',').any(is_reading).into())
}

fn type_and_modifier(call: &Call<'_>) -> Result<(Option<Type>, i32)> {
    let kind = u32::try_from(call.integer(0)?).ok().and_then(Type::of_oid);
    let modifier = call.value(1)?.as_integer().and_then(|modifier| modifier.try_into().ok());
    Ok((kind, modifier.unwrap_or(-1)))
}

fn format_type(call: &Call<'_>) -> Result<Value> {
    Ok(match call.value(0)? {
        Value::Null => Value::Null,
        Value::Integer(0) => "-".into(),
        _ => {
            let (kind, modifier) = type_and_modifier(call)?;
            kind.map_or("???".into(), |kind| kind.sql_name(modifier).into())
        }
    })
}

fn digits(call: &Call<'_>) -> Result<(Option<i32>, Option<i32>)> {
    let (kind, modifier) = type_and_modifier(call)?;
    Ok(kind.map(|kind| kind.digits(modifier)).unwrap_or_default())
}

fn pretty_size(mut size: f64) -> String {
    for unit in ["bytes", "kB", "MB", "GB"] {
        if size.abs().round() < 10_240.0 {
            return format!("{} {unit}", size.round());
        }
        size /= 1_024.0;
    }
    format!("{} TB", size.round())
}
