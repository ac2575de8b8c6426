//! Gives a topic that messages are forwarded to the subjects of their source.
//!
//! Kafka Connect's converters ask for the version of a message's schema under the subject of the topic that they read.
//! An equal schema keeps its id in every subject of a context, so the messages need no change.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stipule_decode::{FetchError, MessagePart, SchemaId};

use super::confluent::{Confluent, SubjectVersion, is_unknown};
use super::context::Context;
use super::http::Response;
use crate::clients::thread::apart;
use crate::config::{RegistryKind, RegistrySettings};

/// How many of a subject's newest versions are copied, beside the one that a message names.
const NEWEST_VERSIONS: usize = 20;
/// All that makes one registered schema equal to another.
const CONTENT: [&str; 5] = ["schema", "schemaType", "references", "metadata", "ruleSet"];

/// A schema that the keys or values name which go from one topic to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ForwardedSchema {
    pub source: String,
    pub target: String,
    pub part: MessagePart,
    pub id: SchemaId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copied {
    /// The target has every subject that it needs for this schema.
    Done,
    /// The registry has no such schema for the source. The bytes may only have looked like an id.
    NotFound,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Unavailable(#[from] FetchError),
    #[error("the registry answered {status} for the subject {subject}; {advice}")]
    Refused { subject: String, status: reqwest::StatusCode, advice: &'static str },
    #[error("the registry gave the schema another id under the subject {0}")]
    OtherId(String),
}

pub struct SubjectCopier(Confluent);

impl ForwardedSchema {
    /// What a subject of the source is called for the target: `TOPIC-value`, `TOPIC-key` or `TOPIC-RECORD`. A subject
    /// that is named after its record alone serves every topic.
    fn renamed(&self, subject: &str) -> Option<String> {
        let (context, name) = Context::split(subject);
        let suffix = name.strip_prefix(&self.source)?.strip_prefix('-')?;
        let is_record = !suffix.contains('-') && !["key", "value"].contains(&suffix);
        (is_record || suffix == self.part.name()).then(|| context.qualify(&format!("{}-{suffix}", self.target)))
    }
}

impl SubjectCopier {
    /// None if it is turned off, or for a registry whose clients need no subject to read a message.
    pub fn new(settings: &RegistrySettings) -> anyhow::Result<Option<Self>> {
        let is_wanted = settings.kind == RegistryKind::Confluent && settings.copy_subjects != Some(false);
        is_wanted.then(|| apart(|| Confluent::new(settings)).map(Self)).transpose()
    }

    /// Writes nothing if the target's subjects have the schema already. It blocks.
    pub fn copy(&self, forwarded: &ForwardedSchema) -> Result<Copied, CopyError> {
        let own = forwarded.part.subject(&forwarded.source);
        let holders = match forwarded.id {
            SchemaId::Number(number) if i32::try_from(number).is_ok() => self.0.holders(number, Some(&own))?,
            SchemaId::Uuid(_) => Vec::new(),
            _ => return Ok(Copied::NotFound),
        };
        if holders.is_empty() {
            // Not every registry tells who holds an id, and none tells who holds a GUID.
            let target = forwarded.part.subject(&forwarded.target);
            let context = &self.0.context;
            return self.copy_versions(&context.qualify(&own), &context.qualify(&target), None, forwarded.id);
        }
        for SubjectVersion { subject, version } in &holders {
            let Some(target) = forwarded.renamed(subject) else { continue };
            if holders.iter().all(|holder| holder.subject != target) {
                self.copy_versions(subject, &target, Some(*version), forwarded.id)?;
            }
        }
        Ok(Copied::Done)
    }

    /// Oldest first, since sinks take a higher version for a newer schema. Only the schema `id` has to get through.
    fn copy_versions(
        &self,
        source: &str,
        target: &str,
        version: Option<u64>,
        id: SchemaId,
    ) -> Result<Copied, CopyError> {
        let listed = self.0.http.get(&["subjects", source, "versions"], &[])?;
        let mut versions: Vec<u64> = match serde_json::from_str(&listed.text) {
            Ok(versions) => versions,
            Err(_) if is_unknown(&listed) || version.is_some() => Vec::new(),
            // Keys with no schema can look framed, and stipule may have no right to a subject that does not exist.
            Err(_) if listed.status == 403 => Vec::new(),
            Err(_) => return Err(refused(source, &listed)),
        };
        versions.sort_unstable();
        let versions: BTreeSet<_> = versions.into_iter().rev().take(NEWEST_VERSIONS).chain(version).collect();
        let mut schemas = Vec::new();
        for version in versions {
            let found =
                self.0.http.get(&["subjects", source, "versions", &version.to_string()], &[("deleted", "true")])?;
            if !found.status.is_success() {
                return Err(refused(source, &found));
            }
            schemas.push(found.json());
        }
        let is_named = |schema: &Value| match id {
            SchemaId::Number(number) => {
                schema["id"] == number || schema["version"].as_u64().is_some_and(|own| Some(own) == version)
            }
            _ => schema["guid"] == id.to_string(),
        };
        if !schemas.iter().any(is_named) {
            return Ok(Copied::NotFound);
        }
        for schema in &schemas {
            match self.register(target, schema) {
                Err(CopyError::Refused { .. } | CopyError::OtherId(_)) if !is_named(schema) => {}
                outcome => outcome?,
            }
        }
        Ok(Copied::Done)
    }

    fn register(&self, subject: &str, schema: &Value) -> Result<(), CopyError> {
        let present = CONTENT.into_iter().filter(|key| !schema[*key].is_null());
        let body = Value::from_iter(present.map(|key| (key, schema[key].clone())));
        // To look is not to write, so credentials that may only read are enough where someone has done the work.
        if self.0.http.post(&["subjects", subject], &[], &body)?.status.is_success() {
            return Ok(());
        }
        let post = || self.0.http.post(&["subjects", subject, "versions"], &[], &body);
        let mut response = post()?;
        if response.status == 409 && self.lift_compatibility(subject)? {
            response = post()?;
        }
        if !response.status.is_success() {
            return Err(refused(subject, &response));
        }
        if response.json()["id"] != schema["id"] {
            return Err(CopyError::OtherId(subject.to_owned()));
        }
        tracing::info!("registered schema {} under the subject {subject}", schema["id"]);
        Ok(())
    }

    /// The source's subject has accepted the schema, and its messages are forwarded whatever the target's says. So the
    /// registry's default level is lifted, but not a level that someone has set for this subject.
    fn lift_compatibility(&self, subject: &str) -> Result<bool, FetchError> {
        if self.0.http.get(&["config", subject], &[])?.status != 404 {
            return Ok(false);
        }
        let is_lifted = self.0.http.put(&["config", subject], &json!({"compatibility": "NONE"}))?.status.is_success();
        if is_lifted {
            tracing::info!(
                "set the compatibility of the subject {subject} to NONE, so that it takes its source's schemas"
            );
        }
        Ok(is_lifted)
    }
}

fn refused(subject: &str, response: &Response) -> CopyError {
    let advice = match response.status.as_u16() {
        401 | 403 => "give stipule access to it, register the schema yourself, or set `copy_subjects: false`",
        409 => "set its compatibility to NONE",
        422 => "it may be read-only",
        _ => return FetchError::from(response.unexpected()).into(),
    };
    CopyError::Refused { subject: subject.to_owned(), status: response.status, advice }
}
