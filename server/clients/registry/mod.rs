//! The schema registry: it gives the engine the schemas that messages name, and contracts their subjects.

mod apicurio;
mod confluent;
mod glue;
mod http;
mod publisher;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use stipule_decode::{Framing, RegisteredSchema, Registry, RegistryError, SchemaId, Schemas};
use stipule_rules::{SubjectSchema, Subjects};

use crate::config::{RegistryConnection, RegistryKind, RegistrySettings};
use http::RegistryHttp;
pub use publisher::{Compatibility, Publisher, Submission};

/// How many schemas one may refer to, directly or not.
const MAX_REFERENCES: usize = 500;

/// `None` if the registry says that it has no such thing; an error if it gave no verdict.
type RegistryResult<T> = Result<Option<T>, RegistryError>;

/// A schema that another refers to.
struct Reference {
    name: String,
    subject: String,
    version: String,
}

/// A schema without the text of its references.
struct FetchedSchema {
    schema: RegisteredSchema,
    references: Vec<Reference>,
    /// Confluent's `metadata.tags`.
    tags: BTreeMap<String, Vec<String>>,
    /// Confluent's `ruleSet`.
    rule_set: Option<serde_json::Value>,
}

trait RegistryApi: Send + Sync {
    fn by_id(&self, id: SchemaId) -> RegistryResult<FetchedSchema>;

    /// The latest version if none is given.
    fn by_subject(&self, subject: &str, version: Option<&str>) -> RegistryResult<FetchedSchema>;
}

#[derive(Clone)]
struct Client {
    service: Arc<dyn RegistryApi>,
    framing: Framing,
}

/// Asks nothing yet.
pub fn connect(settings: &RegistrySettings) -> anyhow::Result<RegistryConnection> {
    let client = Client::new(settings)?;
    Ok(RegistryConnection { schemas: Arc::new(Schemas::new(client.clone())), subjects: Arc::new(client) })
}

impl Client {
    fn new(settings: &RegistrySettings) -> anyhow::Result<Self> {
        let http = apart(|| RegistryHttp::new(settings))?;
        let (service, framing): (Arc<dyn RegistryApi>, _) = match settings.kind {
            RegistryKind::Confluent => (Arc::new(confluent::Confluent(http)), Framing::Confluent),
            RegistryKind::Apicurio3 => (Arc::new(apicurio::Apicurio { http, is_v2: false }), Framing::Apicurio3),
            RegistryKind::Apicurio2 => (Arc::new(apicurio::Apicurio { http, is_v2: true }), Framing::Apicurio2),
            RegistryKind::Glue => (Arc::new(glue::Glue::new(http, settings)?), Framing::Glue),
        };
        Ok(Self { service, framing })
    }

    /// Adds the text of every reference. One that the registry has lost is left out, for the reader to name.
    fn complete(&self, found: Option<FetchedSchema>) -> RegistryResult<RegisteredSchema> {
        let Some(FetchedSchema { mut schema, references: mut pending, .. }) = found else { return Ok(None) };
        let mut asked = std::collections::HashSet::new();
        while let Some(reference) = pending.pop().filter(|_| asked.len() < MAX_REFERENCES) {
            if asked.insert(reference.name.clone())
                && let Some(found) = self.service.by_subject(&reference.subject, Some(&reference.version))?
            {
                schema.references.insert(reference.name, found.schema.text);
                pending.extend(found.references);
            }
        }
        Ok(Some(schema))
    }
}

/// The blocking client must not run on a thread of an async runtime, and a query that shows a payload may be on one.
fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Registry for Client {
    fn framing(&self) -> Framing {
        self.framing
    }

    fn schema(&self, id: SchemaId) -> Result<Option<RegisteredSchema>, RegistryError> {
        apart(|| self.complete(self.service.by_id(id)?))
            .map_err(|cause| RegistryError(format!("cannot look up schema {id}: {cause}")))
    }
}

impl Subjects for Client {
    fn schema(
        &self,
        subject: &str,
        version: Option<&str>,
    ) -> Result<SubjectSchema, Box<dyn std::error::Error + Send + Sync>> {
        let found = apart(|| self.service.by_subject(subject, version))?;
        let tags = found.as_ref().map(|found| found.tags.clone()).unwrap_or_default();
        let rule_set = found.as_ref().and_then(|found| found.rule_set.clone());
        let found = apart(|| self.complete(found))?.ok_or("the registry has no such subject or version")?;
        Ok(SubjectSchema { text: found.text, references: found.references, tags, rule_set })
    }
}
