//! Confluent's API, which Karapace, Redpanda and others serve too.

use std::collections::BTreeMap;

use serde::Deserialize;
use stipule_decode::{FetchError, RegisteredSchema, SchemaId, WireFormat};

use super::context::Context;
use super::http::{RegistryHttp, Response};
use super::{FetchedSchema, Reference, RegistryApi, RegistryResult, unsupported};
use crate::config::RegistrySettings;

pub(super) struct Confluent {
    pub http: RegistryHttp,
    /// That of subjects which name none.
    pub context: Context,
}

/// Where a schema is registered.
#[derive(Deserialize)]
pub(super) struct SubjectVersion {
    pub subject: String,
    pub version: u64,
}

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
        Some("JSON") => WireFormat::Json,
        Some(other) => return Err(unsupported(other)),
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

/// A reference that names no context is in that of the schema which has it.
fn within(context: &Context, mut found: FetchedSchema) -> FetchedSchema {
    for reference in &mut found.references {
        reference.subject = context.qualify(&reference.subject);
    }
    found
}

impl Confluent {
    pub fn new(settings: &RegistrySettings) -> anyhow::Result<Self> {
        Ok(Self { http: RegistryHttp::new(settings)?, context: Context::configured(settings) })
    }

    /// Asks as Confluent's deserializers do. With a subject, the registry searches every context for one of that name
    /// which has the id. Under other strategies of naming there is none, and the id is taken from the usual context.
    fn get_by_id(&self, path: &[&str], subject: Option<&str>, deleted: bool) -> Result<Response, FetchError> {
        let get = |subject: Option<&str>| {
            let query = [subject.map(|subject| ("subject", subject)), deleted.then_some(("deleted", "true"))];
            self.http.get(path, &Vec::from_iter(query.into_iter().flatten()))
        };
        if let Some(subject) = subject {
            let response = get(Some(&self.context.qualify(subject)))?;
            if !matches!(response.status.as_u16(), 403 | 404) {
                return Ok(response);
            }
        }
        get(self.context.any_subject())
    }

    /// The subjects that have a schema, with their contexts. It is empty if the registry does not tell.
    pub fn holders(&self, number: u64, subject: Option<&str>) -> Result<Vec<SubjectVersion>, FetchError> {
        let response = self.get_by_id(&["schemas", "ids", &number.to_string(), "versions"], subject, true)?;
        Ok(serde_json::from_str(&response.text).unwrap_or_default())
    }

    fn by_number(&self, number: u64, subject: Option<&str>) -> RegistryResult<FetchedSchema> {
        let response = self.get_by_id(&["schemas", "ids", &number.to_string()], subject, false)?;
        if response.status == 403 {
            return self.forbidden(&response, subject);
        }
        let Some(found) = read(&response)? else { return Ok(None) };
        let holder = match response.json()["subject"].as_str() {
            Some(holder) => Some(holder.to_owned()),
            None if found.references.is_empty() => None,
            None => self.holders(number, subject)?.pop().map(|holder| holder.subject),
        };
        Ok(Some(within(&Context::split(&holder.unwrap_or_default()).0, found)))
    }

    /// With ACLs, Redpanda answers 403 also for an id that does not exist. If stipule may read the topic's own subject,
    /// the id is not one of that topic's. Confluent's code 40301 is only ever a denial.
    fn forbidden(&self, response: &Response, subject: Option<&str>) -> RegistryResult<FetchedSchema> {
        let is_redpanda = response.text.contains("missing required ACLs");
        if let Some(subject) = subject.filter(|_| is_redpanda || response.json()["error_code"] != 40_301) {
            let own = self.http.get(&["subjects", &self.context.qualify(subject), "versions", "latest"], &[])?;
            if own.status.is_success() {
                return Ok(None);
            }
        }
        Err(if is_redpanda {
            FetchError::Unreadable("the registry lacks it, or its ACLs do not let stipule read the subject".into())
        } else {
            response.unexpected().into()
        })
    }
}

impl RegistryApi for Confluent {
    fn by_id(&self, id: SchemaId, subject: Option<&str>) -> RegistryResult<FetchedSchema> {
        match id {
            SchemaId::Number(number) if i32::try_from(number).is_ok() => self.by_number(number, subject),
            SchemaId::Uuid(_) => {
                // A registry from before GUIDs has no such route, and so no such schema.
                let response = self.http.get(&["schemas", "guids", &id.to_string()], &[])?;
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
        let subject = self.context.qualify(subject);
        let response =
            self.http.get(&["subjects", &subject, "versions", version.unwrap_or("latest")], query.as_slice())?;
        // The registry may have found the subject in another context.
        let context = Context::split(response.json()["subject"].as_str().unwrap_or(&subject)).0;
        Ok(read(&response)?.map(|found| within(&context, found)))
    }
}
