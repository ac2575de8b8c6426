//! What a `schemaFormat` names.

use crate::Mistake;
use crate::read::YamlNode;
use crate::read::json_schema::keywords::{DRAFT_4, DRAFT_7, DRAFT_2019_09, DRAFT_2020_12};

/// AsyncAPI's own schema is a superset of draft 7.
pub(super) const OWN_DIALECT: Dialect = Dialect { draft: DRAFT_7, has_nullable: false };

/// A kind of JSON Schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    /// The URI of the draft that it builds on.
    pub draft: &'static str,
    /// It has OpenAPI 3.0's `nullable`.
    pub has_nullable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SchemaFormat {
    Json(Dialect),
    Avro,
    Protobuf,
}

pub(super) fn draft_named(text: &str) -> Option<&'static str> {
    let drafts = [("draft-04", DRAFT_4), ("draft-07", DRAFT_7), ("2019-09", DRAFT_2019_09), ("2020-12", DRAFT_2020_12)];
    drafts.into_iter().find(|(name, _)| text.contains(name)).map(|(_, uri)| uri)
}

pub(super) fn schema_format(node: &YamlNode) -> Result<SchemaFormat, Mistake> {
    let text = node.text().unwrap_or_default().to_lowercase();
    let (kind, parameters) = text.split_once(';').unwrap_or((&text, ""));
    let draft = draft_named(parameters).unwrap_or(DRAFT_7);
    match kind.trim().trim_end_matches("+json").trim_end_matches("+yaml") {
        "application/vnd.aai.asyncapi" | "application/vnd.asyncapi" => Ok(SchemaFormat::Json(OWN_DIALECT)),
        "application/schema" | "application/json" => Ok(SchemaFormat::Json(Dialect { draft, has_nullable: false })),
        "application/vnd.oai.openapi" => {
            let has_nullable = !parameters.contains("=3.") || parameters.contains("=3.0");
            Ok(SchemaFormat::Json(Dialect { draft: if has_nullable { DRAFT_7 } else { DRAFT_2020_12 }, has_nullable }))
        }
        "application/vnd.apache.avro" => Ok(SchemaFormat::Avro),
        "application/vnd.google.protobuf" => Ok(SchemaFormat::Protobuf),
        _ => Err(Mistake::error(&node.place, format!("the schema format {} is not supported", node.described()))
            .with_hint("stipule reads AsyncAPI's own schemas, JSON Schema, OpenAPI, Avro and Protobuf")),
    }
}

/// The kind of JSON Schema that the `schemaFormat` of a schema within another names.
pub(super) fn dialect(format: &YamlNode) -> Result<Dialect, Mistake> {
    match schema_format(format)? {
        SchemaFormat::Json(dialect) => Ok(dialect),
        _ => Err(Mistake::error(&format.place, "a JSON Schema cannot refer to a schema of another format")),
    }
}
