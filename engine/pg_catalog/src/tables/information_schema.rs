//! The views of `information_schema` that have rows.

use super::{Filling, attributes, empty};
use crate::catalog::{Catalog, Entry, PG_CATALOG};
use crate::database::RelationKind;
use crate::rows::Rows;
use crate::types::Type;

pub fn rows(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let database = &catalog.database.name;
    let relations = |kind: Option<RelationKind>| {
        let all = catalog.relations.iter().map(|(_, relation)| *relation);
        Filling::new(table, all.filter(|relation| kind.is_none_or(|kind| relation.kind == kind)))
            .same(&["table_catalog"], database)
            .each("table_schema", |relation| &relation.schema)
            .each("table_name", |relation| &relation.name)
    };
    match table.1.name.as_str() {
        "columns" => columns(catalog, table),
        "information_schema_catalog_name" => Filling::new(table, [()]).same(&["catalog_name"], database).finish(),
        "schemata" => Filling::new(table, &catalog.schemas)
            .each("schema_name", |(_, name)| *name)
            .same(&["catalog_name", "schema_owner"], database)
            .finish(),
        "tables" => relations(None)
            .each("table_type", |relation| if relation.kind == RelationKind::Table { "BASE TABLE" } else { "VIEW" })
            .same(&["is_insertable_into", "is_typed"], "NO")
            .finish(),
        "views" => relations(Some(RelationKind::View))
            .each("view_definition", |relation| relation.definition())
            .same(&["check_option"], "NONE")
            .same(&["is_updatable", "is_insertable_into"], "NO")
            .same(&["is_trigger_updatable", "is_trigger_deletable", "is_trigger_insertable_into"], "NO")
            .finish(),
        "table_privileges" | "role_table_grants" => relations(None)
            .same(&["grantor"], database)
            .same(&["grantee"], &catalog.database.user)
            .same(&["privilege_type"], "SELECT")
            .same(&["is_grantable"], "NO")
            .same(&["with_hierarchy"], "YES")
            .finish(),
        "character_sets" => Filling::new(table, [()])
            .same(&["character_set_name", "form_of_use"], "UTF8")
            .same(&["character_repertoire"], "UCS")
            .same(&["default_collate_catalog"], database)
            .finish(),
        _ => empty(table),
    }
}

fn columns(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let radix = |kind: Type| if kind == Type::NUMERIC { Some(10) } else { kind.digits(-1).0.map(|_| 2) };
    let second_digits = |kind: Type| match kind.base().name {
        _ if kind.is_array() => None,
        "date" => Some(0),
        "time" | "timetz" | "timestamp" | "timestamptz" | "interval" => Some(6),
        _ => None,
    };
    Filling::new(table, attributes(catalog))
        .each("table_schema", |it| &it.relation.schema)
        .each("table_name", |it| &it.relation.name)
        .each("column_name", |it| &it.column.name)
        .each("ordinal_position", |it| it.number)
        .each("dtd_identifier", |it| it.number.to_string())
        .each("is_nullable", |it| if it.column.is_nullable { "YES" } else { "NO" })
        .each("data_type", |it| if it.column.kind.is_array() { "ARRAY" } else { it.column.kind.base().sql_name })
        .each("udt_name", |it| it.column.kind.internal_name())
        .each("character_octet_length", |it| (it.column.kind == Type::TEXT).then_some(1 << 30))
        .each("numeric_precision", |it| it.column.kind.digits(it.column.modifier).0)
        .each("numeric_scale", |it| it.column.kind.digits(it.column.modifier).1)
        .each("numeric_precision_radix", |it| radix(it.column.kind))
        .each("datetime_precision", |it| second_digits(it.column.kind))
        .same(&["table_catalog", "udt_catalog"], &catalog.database.name)
        .same(&["udt_schema"], PG_CATALOG)
        .same(&["is_self_referencing", "is_identity", "identity_cycle", "is_updatable"], "NO")
        .same(&["is_generated"], "NEVER")
        .finish()
}
