//! `/api/v1/incidents`: what is wrong now, and what has been.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Shared, blocking, json_body};
use crate::alerts::{Incident, Refusal};

const DEFAULT_LIMIT: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    status: Option<Wanted>,
    contract: Option<String>,
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Wanted {
    Open,
    Resolved,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    by: Option<String>,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(message) => Self::not_found(message),
            Refusal::Invalid(message) => Self::bad_request(message),
        }
    }
}

pub async fn list(State(service): Shared, filter: Result<Query<Filter>, QueryRejection>) -> Result<Json<Value>, Error> {
    let Query(Filter { status, contract, limit }) = filter?;
    blocking(move || {
        let wanted = |incident: &&Incident| {
            status.is_none_or(|status| (status == Wanted::Open) == incident.resolved_at.is_none())
                && contract.as_ref().is_none_or(|contract| *contract == incident.contract)
        };
        // The history is shared with the copy, so the monitor is held for a moment only.
        let state = service.monitor.lock().alerts.state();
        let matching: Vec<_> = state.incidents().rev().filter(wanted).collect();
        let shown = matching.iter().take(limit.unwrap_or(DEFAULT_LIMIT)).map(|incident| incident.as_json());
        Json(json!({"incidents": shown.collect::<Vec<_>>(), "total": matching.len()}))
    })
    .await
}

pub async fn one(State(service): Shared, id: Result<Path<u64>, PathRejection>) -> Result<Json<Value>, Error> {
    let Path(id) = id?;
    let found = blocking(move || service.monitor.lock().alerts.incident(id).map(Incident::as_json)).await?;
    found.map(Json).ok_or_else(|| Error::not_found(format!("there is no incident {id}")))
}

pub async fn acknowledge(
    State(service): Shared,
    id: Result<Path<u64>, PathRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, Error> {
    let (Path(id), body) = (id?, body?);
    let Acknowledgement { by } =
        if body.trim_ascii().is_empty() { Acknowledgement::default() } else { json_body(&body)? };
    let incident = blocking(move || service.change_alerts(|alerts, now| alerts.acknowledge(now, id, by.as_deref())));
    Ok(Json(incident.await??.as_json()))
}

pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = stipule_rules::suggest(name, known).map(|nearest| format!("; did you mean `{nearest}`?"));
    format!("there is no {what} `{name}`{}", hint.unwrap_or_default())
}
