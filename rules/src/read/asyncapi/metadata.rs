//! The headers and the key of a channel's messages, as rules over `_headers` and `_key`.
//!
//! Kafka holds both as bytes, and only text has one usual encoding. What is asked of any other type is skipped.

use super::document::{Document, attempt};
use super::format::SchemaFormat;
use super::message::Message;
use super::schema::Schema;
use super::union;
use crate::read::{Loader, quoted};
use crate::sql::{Sql, sql};
use crate::{CheckKind, Contract, Field, FieldType, Mistake, Place, Rule, RuleKind, Skipped, UnknownFields};

const KEY: &str = "key";

pub(super) fn add_headers(contract: &mut Contract, messages: &[Message], document: &Document, loader: &mut Loader) {
    let schemas: Vec<_> = messages.iter().map(|message| message.headers.clone()).collect();
    for field in shared_fields(contract, "headers", &schemas, document, loader) {
        let id = format!("headers.{}", field.name);
        let value = sql!("_headers[{}]", Sql::text(&field.name));
        if field.required {
            add_rule(contract, &id, CheckKind::Required, &sql!("{} IS NOT NULL", value), &field.place);
        }
        add_constraints(contract, &id, &value, &field);
    }
}

pub(super) fn add_key(contract: &mut Contract, messages: &[Message], document: &Document, loader: &mut Loader) {
    let is_json = |schema: &Schema| matches!(schema.format, SchemaFormat::Json(_));
    let as_object = |key: Result<Schema, Mistake>| match key? {
        key if is_json(&key) => Ok(key.as_property(KEY)),
        key => Err(Mistake::error(key.place(), "a key in Avro or Protobuf is not decoded")),
    };
    let schemas: Vec<_> = messages.iter().map(|message| message.key.clone().map(as_object)).collect();
    let may_be_framed = !messages.iter().flat_map(|message| &message.payload).all(is_json);
    for field in shared_fields(contract, KEY, &schemas, document, loader) {
        if may_be_framed && field.constraints().next().is_some() {
            skip(contract, KEY, "beside an Avro or Protobuf payload, the key may not be plain text", &field.place);
        } else {
            add_constraints(contract, KEY, &sql!("_key"), &field);
        }
    }
}

/// What holds for each of the messages. The rest is skipped.
fn shared_fields(
    contract: &mut Contract,
    id: &str,
    schemas: &[Option<Result<Schema, Mistake>>],
    document: &Document,
    loader: &mut Loader,
) -> Vec<Field> {
    let mut kinds = Vec::new();
    for schema in schemas.iter().flatten() {
        match attempt(loader, |loader| schema.clone()?.read(document, loader)) {
            Ok(read) => kinds.extend(read),
            Err(mistake) => {
                skip(contract, id, &mistake.message, &mistake.place);
                return Vec::new();
            }
        }
    }
    let Some(place) = kinds.first().map(|kind| kind.place.clone()) else { return Vec::new() };
    let is_everywhere = schemas.iter().all(Option::is_some);
    let asks = |field: &Field| field.constraints().next().is_some() || field.kind != FieldType::String;
    let asked = |kind: &Contract| {
        let bare = |field: &Field| Field { description: None, ..field.clone() };
        kind.fields.iter().filter(|field| asks(field)).map(bare).collect::<Vec<_>>()
    };
    let first = asked(&kinds[0]);
    let are_alike = (is_everywhere || first.is_empty()) && kinds.iter().all(|kind| asked(kind) == first);
    if !are_alike {
        skip(
            contract,
            id,
            "the channel's messages differ in this, so only what holds for each of them is checked",
            &place,
        );
    } else if kinds.iter().any(|kind| !kind.rules.is_empty() || kind.unknown_fields == UnknownFields::Forbid) {
        let reason = "only `required`, `enum`, `const`, `pattern`, `format` and lengths are checked here";
        skip(contract, id, reason, &place);
    }
    if !is_everywhere {
        return Vec::new();
    }
    union::of(kinds).fields
}

fn add_constraints(contract: &mut Contract, id: &str, value: &Sql, field: &Field) {
    let place = &field.place;
    if field.kind == FieldType::Json {
        return;
    }
    if field.kind != FieldType::String {
        let reason = "it is no string, and the document does not say how it is written as bytes";
        return skip(contract, &format!("{id}.{}", CheckKind::Type), reason, place);
    }
    if let Some(allowed) = &field.allowed {
        add_rule(contract, id, CheckKind::Enum, &sql!("{} IN ({})", value, Sql::texts(allowed)), place);
    }
    if let Some(pattern) = &field.pattern {
        add_rule(contract, id, CheckKind::Pattern, &sql!("matches({}, {})", value, Sql::text(pattern)), place);
    }
    if let Some(format) = &field.format {
        add_rule(contract, id, CheckKind::Format, &sql!("has_format({}, {})", value, Sql::text(format)), place);
    }
    let least = field.min_length.map(|least| sql!("character_length({}) >= {}", value, Sql::number(least)));
    let most = field.max_length.map(|most| sql!("character_length({}) <= {}", value, Sql::number(most)));
    if least.is_some() || most.is_some() {
        add_rule(contract, id, CheckKind::Length, &Sql::join(" AND ", least.into_iter().chain(most)), place);
    }
}

fn add_rule(contract: &mut Contract, id: &str, kind: CheckKind, check: &Sql, place: &Place) {
    let name = format!("{id}.{kind}");
    let check = check.clone().into_text();
    let kind = RuleKind::Check { check, filter: None, by: Vec::new(), window: None, min_rows: None };
    let mut rule = Rule { is_foreign: true, ..Rule::new(&name, kind, place) };
    if contract.field(id).is_some() {
        // The payload has a field such as `key`, whose constraints have these ids.
        rule.name = format!("_{name}");
    }
    if contract.needs_kafka_for(&rule) {
        contract.rules.push(rule);
    } else {
        let reason = format!("a field of the payload hides the column that holds {}", quoted(id));
        skip(contract, &rule.name, &reason, place);
    }
}

fn skip(contract: &mut Contract, id: &str, reason: &str, place: &Place) {
    contract.skipped.push(Skipped { slo: id.into(), reason: reason.into(), place: place.clone() });
}
