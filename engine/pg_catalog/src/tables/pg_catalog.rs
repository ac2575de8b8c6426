//! The tables and views of `pg_catalog` that have rows.

use super::{Filling, attributes, empty};
use crate::catalog::{Catalog, DATABASE_OID, Entry, OWNER_OID, PG_CATALOG_OID, procedures};
use crate::database::RelationKind;
use crate::rows::Rows;
use crate::types::Type;

const HEAP_OID: u32 = 2;
const TABLESPACE_OID: u32 = 1_663;
const PG_CLASS_OID: u32 = 1_259;
const INTERNAL_LANGUAGE_OID: u32 = 12;
const UTF8: i32 = 6;

pub fn rows(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let database = catalog.database;
    let of_kind = |kind| catalog.relations.iter().filter(move |(_, relation)| relation.kind == kind);
    match table.1.name.as_str() {
        "pg_class" => classes(catalog, table),
        "pg_attribute" => columns(catalog, table),
        "pg_type" => types(table),
        "pg_description" => descriptions(catalog, table),
        "pg_stat_all_tables" | "pg_stat_user_tables" => statistics(catalog, table),
        "pg_namespace" => Filling::new(table, &catalog.schemas)
            .each("oid", |(oid, _)| *oid)
            .each("nspname", |(_, name)| *name)
            .same(&["nspowner"], OWNER_OID)
            .finish(),
        "pg_database" => Filling::new(table, [()])
            .same(&["oid"], DATABASE_OID)
            .same(&["datname"], &database.name)
            .same(&["datdba"], OWNER_OID)
            .same(&["encoding"], UTF8)
            .same(&["datlocprovider"], "c")
            .same(&["datallowconn"], true)
            .same(&["datconnlimit"], -1)
            .same(&["dattablespace"], TABLESPACE_OID)
            .same(&["datcollate", "datctype"], "C")
            .finish(),
        "pg_roles" | "pg_authid" => Filling::new(table, &catalog.roles)
            .each("oid", |(oid, _)| *oid)
            .each("rolname", |(_, name)| *name)
            .same(&["rolsuper", "rolcreaterole", "rolcreatedb", "rolreplication", "rolbypassrls"], false)
            .same(&["rolinherit", "rolcanlogin"], true)
            .same(&["rolconnlimit"], -1)
            .finish(),
        "pg_user" => Filling::new(table, &catalog.roles)
            .each("usesysid", |(oid, _)| *oid)
            .each("usename", |(_, name)| *name)
            .same(&["usecreatedb", "usesuper", "userepl", "usebypassrls"], false)
            .finish(),
        "pg_settings" => Filling::new(table, &database.settings)
            .each("name", |(name, _)| name)
            .each("setting", |(_, value)| value)
            .each("boot_val", |(_, value)| value)
            .each("reset_val", |(_, value)| value)
            .same(&["context"], "internal")
            .same(&["vartype"], "string")
            .same(&["source"], "default")
            .same(&["pending_restart"], false)
            .finish(),
        "pg_tables" => Filling::new(table, of_kind(RelationKind::Table))
            .each("schemaname", |(_, relation)| &relation.schema)
            .each("tablename", |(_, relation)| &relation.name)
            .same(&["tableowner"], &database.name)
            .same(&["hasindexes", "hasrules", "hastriggers", "rowsecurity"], false)
            .finish(),
        "pg_views" => Filling::new(table, of_kind(RelationKind::View))
            .each("schemaname", |(_, relation)| &relation.schema)
            .each("viewname", |(_, relation)| &relation.name)
            .each("definition", |(_, relation)| relation.definition())
            .same(&["viewowner"], &database.name)
            .finish(),
        "pg_proc" => Filling::new(table, procedures())
            .each("oid", |(oid, _)| *oid)
            .each("proname", |(_, name)| *name)
            .each("prosrc", |(_, name)| *name)
            .same(&["pronamespace"], PG_CATALOG_OID)
            .same(&["proowner"], OWNER_OID)
            .same(&["prolang"], INTERNAL_LANGUAGE_OID)
            .same(&["prokind"], "f")
            .same(&["provolatile"], "i")
            .same(&["proparallel"], "s")
            .finish(),
        "pg_language" => Filling::new(table, [()])
            .same(&["oid"], INTERNAL_LANGUAGE_OID)
            .same(&["lanname"], "internal")
            .same(&["lanowner"], OWNER_OID)
            .finish(),
        "pg_am" => {
            Filling::new(table, [()]).same(&["oid"], HEAP_OID).same(&["amname"], "heap").same(&["amtype"], "t").finish()
        }
        "pg_tablespace" => Filling::new(table, [()])
            .same(&["oid"], TABLESPACE_OID)
            .same(&["spcname"], "pg_default")
            .same(&["spcowner"], OWNER_OID)
            .finish(),
        "pg_collation" => Filling::new(table, [(100, "default", "d"), (950, "C", "c"), (951, "POSIX", "c")])
            .each("oid", |(oid, ..)| *oid)
            .each("collname", |(_, name, _)| *name)
            .each("collprovider", |(.., provider)| *provider)
            .same(&["collnamespace"], PG_CATALOG_OID)
            .same(&["collowner"], OWNER_OID)
            .same(&["collisdeterministic"], true)
            .same(&["collencoding"], -1)
            .finish(),
        "pg_timezone_names" => Filling::new(table, [()])
            .same(&["name", "abbrev"], "UTC")
            .same(&["utc_offset"], "00:00:00")
            .same(&["is_dst"], false)
            .finish(),
        _ => empty(table),
    }
}

/// `relpages` stays 0, which tells clients such as DuckDB not to split a scan by `ctid`.
fn classes(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let if_table = |(_, relation): &&Entry<'_>| relation.kind == RelationKind::Table;
    Filling::new(table, &catalog.relations)
        .each("oid", |(oid, _)| *oid)
        .each("relname", |(_, relation)| &relation.name)
        .each("relnamespace", |(_, relation)| catalog.schema_oid(&relation.schema))
        .each("relkind", |entry| if if_table(entry) { "r" } else { "v" })
        .each("relam", |entry| if if_table(entry) { HEAP_OID } else { 0 })
        .each("relreplident", |entry| if if_table(entry) { "d" } else { "n" })
        .each("reltuples", |entry| if if_table(entry) { entry.1.row_count as f64 } else { -1.0 })
        .each("relnatts", |(_, relation)| relation.columns.len())
        .same(&["relowner"], OWNER_OID)
        .same(&["relpersistence"], "p")
        .same(&["relispopulated"], true)
        .finish()
}

fn columns(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    Filling::new(table, attributes(catalog))
        .each("attrelid", |it| it.oid)
        .each("attname", |it| &it.column.name)
        .each("attnum", |it| it.number)
        .each("atttypid", |it| it.column.kind.oid())
        .each("atttypmod", |it| it.column.modifier)
        .each("attnotnull", |it| !it.column.is_nullable)
        .each("attlen", |it| it.column.kind.length())
        .each("attndims", |it| i32::from(it.column.kind.is_array()))
        .each("attbyval", |it| it.column.kind.is_passed_by_value())
        .each("attalign", |it| it.column.kind.alignment())
        .each("attstorage", |it| it.column.kind.storage())
        .each("attcollation", |it| it.column.kind.base().collation)
        .same(&["attstattarget", "attcacheoff"], -1)
        .same(&["attislocal"], true)
        .finish()
}

fn types(table: Entry<'_>) -> Rows {
    Filling::new(table, Type::all())
        .each("oid", |kind| kind.oid())
        .each("typname", |kind| kind.internal_name())
        .each("typlen", |kind| kind.length())
        .each("typbyval", |kind| kind.is_passed_by_value())
        .each(
            "typtype",
            |kind| if kind.is_array() && kind.item() != Some(Type::RECORD) { "b" } else { kind.base().kind },
        )
        .each("typcategory", |kind| {
            if kind.is_array() && kind.item() != Some(Type::RECORD) { "A" } else { kind.base().category }
        })
        .each("typelem", |kind| kind.item().filter(|_| *kind != Type::ANYARRAY).map_or(0, Type::oid))
        .each("typarray", |kind| if kind.is_array() { 0 } else { kind.base().array })
        .each("typinput", |kind| kind.functions()[0].0)
        .each("typoutput", |kind| kind.functions()[1].0)
        .each("typreceive", |kind| kind.functions()[2].0)
        .each("typsend", |kind| kind.functions()[3].0)
        .each("typalign", |kind| kind.alignment())
        .each("typstorage", |kind| kind.storage())
        .each("typcollation", |kind| kind.base().collation)
        .each("typdelim", |kind| if kind.base().name == "box" { ";" } else { "," })
        .same(&["typnamespace"], PG_CATALOG_OID)
        .same(&["typowner"], OWNER_OID)
        .same(&["typisdefined"], true)
        .same(&["typtypmod"], -1)
        .finish()
}

fn descriptions(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let of_relations = catalog.relations.iter().filter_map(|(oid, it)| Some((*oid, 0, it.comment.as_ref()?)));
    let of_columns = attributes(catalog).filter_map(|it| Some((it.oid, it.number, it.column.comment.as_ref()?)));
    Filling::new(table, of_relations.chain(of_columns))
        .each("objoid", |(oid, ..)| *oid)
        .each("objsubid", |(_, number, _)| *number)
        .each("description", |(.., comment)| *comment)
        .same(&["classoid"], PG_CLASS_OID)
        .finish()
}

fn statistics(catalog: &Catalog<'_>, table: Entry<'_>) -> Rows {
    let is_listed =
        |(_, it): &&Entry<'_>| it.kind == RelationKind::Table && catalog.database.schemas.contains(&it.schema);
    Filling::new(table, catalog.relations.iter().filter(is_listed))
        .each("relid", |(oid, _)| *oid)
        .each("schemaname", |(_, relation)| &relation.schema)
        .each("relname", |(_, relation)| &relation.name)
        .each("n_live_tup", |(_, relation)| relation.row_count)
        .finish()
}
