//! The streams and views as PostgreSQL's catalog shows them.

use std::collections::HashMap;

use arrow::datatypes::FieldRef;
use stipule_engine::RelationRef;
use stipule_monitor::snapshot::StatusSnapshot;
use stipule_pg_catalog::{Column, Database, Relation, RelationKind};
use stipule_rules::Contract;

use super::encode::moment;
use super::settings::{DATABASE, SCHEMAS, Settings};
use super::types::{Type, modifier};

pub fn describe(status: &StatusSnapshot, settings: &Settings) -> Database {
    let contracts: HashMap<_, _> =
        status.statuses.iter().map(|it| (it.contract.name.as_str(), &*it.contract)).collect();
    let mut listed: Vec<_> =
        status.snapshot.relations().filter(|it| SCHEMAS.contains(&it.name().schema.as_str())).collect();
    listed.sort_by_key(RelationRef::name);
    let contract =
        |own: RelationRef<'_>| contracts.get(own.name().name.as_str()).filter(|_| own.name().schema == SCHEMAS[0]);
    Database {
        name: DATABASE.into(),
        user: settings.user.clone(),
        now: moment(crate::clock::now(), true),
        started_at: moment(settings.started_at, true),
        settings: settings.all().map(|(name, value)| (name.into(), value.into())).collect(),
        schemas: SCHEMAS.map(String::from).into(),
        relations: listed.into_iter().map(|own| relation(own, contract(own).copied())).collect(),
    }
}

/// The descriptions in a contract are the comments of its relation.
fn relation(own: RelationRef<'_>, contract: Option<&Contract>) -> Relation {
    let fields = contract.into_iter().flat_map(|contract| &contract.fields);
    let comments: HashMap<_, _> = fields.filter_map(|field| Some((&field.name, field.description.as_ref()?))).collect();
    let column = |field: &FieldRef| Column {
        name: field.name().clone(),
        kind: stipule_pg_catalog::Type::of_oid(Type::of(field).oid()).unwrap_or(stipule_pg_catalog::Type::TEXT),
        modifier: modifier(field.data_type()),
        // A message that breaks its contract is still a row, and masking makes NULLs.
        is_nullable: true,
        comment: comments.get(field.name()).copied().cloned(),
    };
    Relation {
        schema: own.name().schema.clone(),
        name: own.name().name.clone(),
        kind: if own.is_stream() { RelationKind::Table } else { RelationKind::View },
        comment: contract.and_then(|contract| contract.description.clone()),
        sql: own.sql().map(Into::into),
        row_count: own.row_count(),
        size_bytes: own.state_bytes(),
        columns: own.schema().fields().iter().map(column).collect(),
    }
}
