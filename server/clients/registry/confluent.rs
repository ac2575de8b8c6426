//! Confluent's API, which Karapace, Redpanda and others serve too.

use std::collections::BTreeMap;

use serde::Deserialize;
use stipule_decode::{RegisteredSchema, SchemaId, WireFormat};

use super::http::{RegistryHttp, Response};
use super::{FetchedSchema, Reference, RegistryApi, RegistryResult};

pub(super) struct Confluent(pub RegistryHttp);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaBody {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Link>>,
    metadata: Option<Metadata>,
    rule_set: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Metadata {
    tags: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
struct Link {
    name: String,
    subject: String,
    version: i64,
}

/// The registry's own codes for a subject, version or schema that it does not have. A plain 404 is a wrong URL.
pub(super) fn is_unknown(response: &Response) -> bool {
    response.status == 404 && matches!(response.json()["error_code"].as_u64(), Some(40_401..=40_403))
}

fn read(response: &Response) -> RegistryResult<FetchedSchema> {
    if is_unknown(response) {
        return Ok(None);
    }
    let body = serde_json::from_str::<SchemaBody>(&response.text).ok().filter(|_| response.status.is_success());
    let body = body.ok_or_else(|| response.unexpected())?;
    let format = match body.schema_type.as_deref() {
        None | Some("AVRO") => WireFormat::Avro,
        Some("PROTOBUF") => WireFormat::Protobuf,
        Some(_) => WireFormat::Json,
    };
    let reference =
        |link: Link| Reference { name: link.name, subject: link.subject, version: link.version.to_string() };
    let references = body.references.into_iter().flatten().map(reference).collect();
    let tags = body.metadata.and_then(|metadata| metadata.tags).unwrap_or_default();
    Ok(Some(FetchedSchema {
        schema: RegisteredSchema::new(format, body.schema),
        references,
        tags,
        rule_set: body.rule_set,
    }))
}

impl RegistryApi for Confluent {
    fn by_id(&self, id: SchemaId) -> RegistryResult<FetchedSchema> {
        match id {
            SchemaId::Number(number) if i32::try_from(number).is_ok() => {
                read(&self.0.get(&["schemas", "ids", &id.to_string()], &[])?)
            }
            SchemaId::Uuid(_) => {
                // A registry from before GUIDs has no such route, and so no such schema.
                let response = self.0.get(&["schemas", "guids", &id.to_string()], &[])?;
                if response.status == 404 && response.json()["error_code"].is_u64() {
                    Ok(None)
                } else {
                    read(&response)
                }
            }
            _ => Ok(None),
        }
    }

    fn by_subject(&self, subject: &str, version: Option<&str>) -> RegistryResult<FetchedSchema> {
        // Old messages may refer to a version that has since been deleted.
        let query = version.map(|_| ("deleted", "true"));
        read(&self.0.get(&["subjects", subject, "versions", version.unwrap_or("latest")], query.as_slice())?)
    }
}
