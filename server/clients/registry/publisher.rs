//! Checking and registering schemas through Confluent's API.

use anyhow::{anyhow, bail, ensure};
use serde_json::{Value, json};

use super::confluent::{Confluent, is_unknown};
use super::http::Response;
use crate::config::{RegistryKind, RegistrySettings};

/// A schema for a subject.
pub struct Submission {
    pub subject: String,
    /// `JSON`, `AVRO` or `PROTOBUF`.
    pub schema_type: &'static str,
    pub text: String,
    /// The name and the version of each. The name is also its subject.
    pub references: Vec<(String, u64)>,
}

#[derive(PartialEq, Eq)]
pub enum Compatibility {
    Compatible,
    /// With the registry's reasons.
    Incompatible(Vec<String>),
}

pub struct Publisher(Confluent);

impl Publisher {
    pub fn new(settings: &RegistrySettings) -> anyhow::Result<Self> {
        ensure!(
            settings.kind == RegistryKind::Confluent,
            "publishing needs Confluent's API; Apicurio serves it under /apis/ccompat/v7, which --registry can name"
        );
        Ok(Self(Confluent::new(settings)?))
    }

    /// Whether the schema may follow the subject's latest version, under the subject's own level of compatibility.
    pub fn fit(&self, schema: &Submission) -> anyhow::Result<Compatibility> {
        let path = ["compatibility", "subjects", &self.subject(schema), "versions", "latest"];
        let response = self.post(&path, &[("verbose", "true")], schema)?;
        let answer = response.json();
        let reasons = answer["messages"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match answer["is_compatible"].as_bool().filter(|_| response.status.is_success()) {
            Some(true) => Ok(Compatibility::Compatible),
            Some(false) => Ok(Compatibility::Incompatible(reasons.map(str::to_owned).collect())),
            None if is_unknown(&response) => Ok(Compatibility::Compatible),
            None => Err(failure(&response, schema)),
        }
    }

    /// A transitive level may still refuse a schema that fits the latest version.
    pub fn register(&self, schema: &Submission) -> anyhow::Result<Compatibility> {
        let response = self.post(&["subjects", &self.subject(schema), "versions"], &[], schema)?;
        let answer = response.json();
        match response.status.as_u16() {
            200 if answer["id"].is_u64() => Ok(Compatibility::Compatible),
            409 => Ok(Compatibility::Incompatible(answer["message"].as_str().map(str::to_owned).into_iter().collect())),
            _ => bail!(failure(&response, schema)),
        }
    }

    /// The id and the version under which the subject has this schema.
    pub fn find(&self, schema: &Submission) -> anyhow::Result<Option<(u64, u64)>> {
        let response = self.post(&["subjects", &self.subject(schema)], &[], schema)?;
        let answer = response.json();
        let found = answer["id"].as_u64().zip(answer["version"].as_u64()).filter(|_| response.status.is_success());
        if found.is_some() || is_unknown(&response) { Ok(found) } else { Err(failure(&response, schema)) }
    }

    fn subject(&self, schema: &Submission) -> String {
        self.0.context.qualify(&schema.subject)
    }

    fn post(&self, path: &[&str], query: &[(&str, &str)], schema: &Submission) -> anyhow::Result<Response> {
        let reference = |(name, version): &(String, u64)| json!({"name": name, "subject": name, "version": version});
        let references = Value::from_iter(schema.references.iter().map(reference));
        let body = json!({"schema": schema.text, "schemaType": schema.schema_type, "references": references});
        Ok(self.0.http.post(path, query, &body)?)
    }
}

/// With 422 the registry says what is wrong with the schema that it was sent.
fn failure(response: &Response, schema: &Submission) -> anyhow::Error {
    match response.json()["message"].as_str().filter(|_| response.status == 422) {
        Some(message) => anyhow!("the registry refuses the schema for {}: {message}", schema.subject),
        None => anyhow!("{}: {}", schema.subject, response.unexpected()),
    }
}
