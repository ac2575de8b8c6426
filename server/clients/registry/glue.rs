//! AWS Glue's schema registry, with requests signed by Signature Version 4. A subject is `SCHEMA` or `REGISTRY/SCHEMA`.

use anyhow::Context;
use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stipule_decode::{RegisteredSchema, RegistryError, SchemaId, WireFormat};

use super::http::{self, RegistryHttp};
use super::{FetchedSchema, RegistryApi, RegistryResult};
use crate::config::{RegistrySettings, Secret};

pub(super) struct Glue {
    http: RegistryHttp,
    signer: Signer,
}

pub(super) struct Signer {
    pub region: String,
    pub access_key_id: Secret,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

impl Signer {
    /// The headers of a `GetSchemaVersion` request, with its signature last.
    pub fn headers(&self, url: &Url, body: &str, now: DateTime<Utc>) -> Vec<(&'static str, String)> {
        let time = now.format("%Y%m%dT%H%M%SZ").to_string();
        let host = url.host_str().unwrap_or_default();
        let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        // In the order of their names, as the signature needs them.
        let mut headers = vec![
            ("content-type", "application/x-amz-json-1.1".to_owned()),
            ("host", host),
            ("x-amz-date", time.clone()),
        ];
        headers.extend(self.session_token.iter().map(|token| ("x-amz-security-token", token.expose().clone())));
        headers.push(("x-amz-target", "AWSGlue.GetSchemaVersion".to_owned()));
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", url.path(), hex::encode(Sha256::digest(body)));
        let scope = [&time[..8], &self.region, "glue", "aws4_request"];
        let key = scope
            .iter()
            .fold(format!("AWS4{}", self.secret_access_key.expose()).into_bytes(), |key, part| sign(&key, part));
        let scope = scope.join("/");
        let signature = hex::encode(sign(
            &key,
            &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request))),
        ));
        let id = self.access_key_id.expose();
        headers.push((
            "authorization",
            format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"),
        ));
        headers
    }
}

impl Glue {
    /// Keys that the settings lack come from AWS's usual environment variables.
    pub fn new(http: RegistryHttp, settings: &RegistrySettings) -> anyhow::Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty()).map(Secret::new);
        let (id, secret, session_token) = match &settings.access_key_id {
            Some(id) => (Some(id.clone()), settings.secret_access_key.clone(), settings.session_token.clone()),
            None => (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")),
        };
        let (access_key_id, secret_access_key) = id.zip(secret).context(
            "Glue needs `access_key_id` and `secret_access_key` under `registry`, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        )?;
        let region = settings.region.clone().unwrap_or_default();
        Ok(Self { http, signer: Signer { region, access_key_id, secret_access_key, session_token } })
    }

    fn version(&self, request: &Value) -> RegistryResult<FetchedSchema> {
        let body = request.to_string();
        let headers = self.signer.headers(&self.http.url, &body, Utc::now());
        let request = self.http.client.post(self.http.url.clone()).body(body);
        let response =
            http::send(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)))?;
        let answer = response.json();
        // The name of an error may have a namespace before it.
        let error = answer["__type"].as_str().and_then(|name| name.rsplit('#').next());
        let format = match answer["DataFormat"].as_str() {
            Some("AVRO") => WireFormat::Avro,
            Some("PROTOBUF") => WireFormat::Protobuf,
            _ => WireFormat::Json,
        };
        match (answer["SchemaDefinition"].as_str(), error) {
            (Some(text), _) => Ok(Some(FetchedSchema {
                schema: RegisteredSchema::new(format, text.to_owned()),
                references: Vec::new(),
                tags: Default::default(),
                rule_set: None,
            })),
            (_, Some("EntityNotFoundException" | "InvalidInputException")) => Ok(None),
            (_, Some(name)) if name.len() < 64 && name.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                Err(RegistryError(format!("the schema registry answered {name}")))
            }
            _ => Err(response.unexpected()),
        }
    }
}

impl RegistryApi for Glue {
    fn by_id(&self, id: SchemaId) -> RegistryResult<FetchedSchema> {
        if matches!(id, SchemaId::Uuid(_)) {
            self.version(&json!({"SchemaVersionId": id.to_string()}))
        } else {
            Ok(None)
        }
    }

    fn by_subject(&self, subject: &str, version: Option<&str>) -> RegistryResult<FetchedSchema> {
        let (registry, schema) = subject.split_once('/').unwrap_or(("default-registry", subject));
        let version = match version.map(str::parse::<u64>) {
            None => json!({"LatestVersion": true}),
            Some(Ok(number)) => json!({"VersionNumber": number}),
            Some(Err(_)) => return Ok(None),
        };
        self.version(
            &json!({"SchemaId": {"RegistryName": registry, "SchemaName": schema}, "SchemaVersionNumber": version}),
        )
    }
}
