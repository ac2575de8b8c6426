//! `/api/v1/adopt`: saves learned contracts as files.

use std::path::PathBuf;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, ServiceState, blocking, json_body};
use crate::service::learn::AdoptionError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Adoption {
    topics: Vec<String>,
    /// The client saves the files, also where the server could.
    #[serde(default)]
    text_only: bool,
}

impl From<AdoptionError> for Error {
    fn from(error: AdoptionError) -> Self {
        match error {
            AdoptionError::NotLearned(_) => Self::not_found(error.to_string()),
            AdoptionError::Exists(_) => Self::new(StatusCode::CONFLICT, "exists", error.to_string()),
        }
    }
}

pub async fn adopt(State(service): ServiceState, body: Result<Bytes, BytesRejection>) -> Result<Json<Value>, Error> {
    let Adoption { topics, text_only } = json_body(&body?)?;
    if topics.is_empty() {
        return Err(Error::bad_request("`topics` names no topic"));
    }
    let writer = service.clone();
    let adopted = blocking(move || {
        let folders = writer.options.paths.iter().filter(|path| !text_only && path.is_dir()).map(PathBuf::as_path);
        writer.learned.lock().adopt(&topics, &folders.collect::<Vec<_>>())
    });
    let adopted = adopted.await??;
    if adopted.iter().any(|adopted| adopted.path.is_some()) {
        // If the server stops first, it loads the files at its next start.
        let errors = service.reload().await.map(|reloaded| reloaded.errors).unwrap_or_default();
        let is_own = |file: &str| adopted.iter().any(|adopted| adopted.path.as_deref() == Some(file.as_ref()));
        if let Some(error) = errors.iter().find(|error| is_own(&error.place.file)) {
            let message = format!("the file was written, and cannot be loaded: {}: {}", error.place, error.message);
            return Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_contract", message));
        }
    }
    Ok(Json(json!({"adopted": adopted})))
}
