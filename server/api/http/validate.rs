//! `/api/v1/contracts/NAME/validate`: judges messages for a producer before it sends them.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use stipule_source::Message;
use tokio::sync::Semaphore;

use super::{Error, Shared, blocking};
use crate::alerts::Example;
use crate::monitor::trial;

const MESSAGES: usize = 10_000;
static TURNS: Semaphore = Semaphore::const_new(2);

/// The items of a JSON array, one JSON value however it is laid out, or else each line that is not blank.
fn payloads(body: &[u8]) -> Vec<&[u8]> {
    let body = stipule_decode::without_bom(body);
    let items =
        serde_json::from_slice::<Vec<&RawValue>>(body).or_else(|_| serde_json::from_slice(body).map(|one| vec![one]));
    let lines = || body.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    items.map_or_else(|_| lines(), |items| items.into_iter().map(|item| item.get().as_bytes()).collect())
}

pub async fn validate(
    State(service): Shared,
    name: Result<Path<String>, PathRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, Error> {
    let (Path(name), body, turn) = (name?, body?, TURNS.acquire().await);
    blocking(move || {
        let _turn = turn;
        let versions: Vec<_> = service.monitor.lock().definitions().contracts.iter().filter(|contract| contract.name == name).cloned().collect();
        let payloads = payloads(&body);
        let at = crate::time::now();
        if versions.is_empty() {
            return Err(Error::not_found(format!("there is no contract `{name}`")));
        } else if !(1..=MESSAGES).contains(&payloads.len()) {
            return Err(Error::bad_request(format!("the body must hold from 1 to {MESSAGES} messages: as a JSON object, a JSON array or JSON Lines")));
        }
        let message = |payload: &[u8]| Message { payload: Some(payload.into()), at, ..Message::default() };
        let judged = trial(&versions, &payloads.into_iter().map(message).collect::<Vec<_>>(), &service.options.config);
        let judged = judged.map_err(|error| Error::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", format!("{error:#}")))?;
        let violation = |Example { rule, field, observed, message, .. }: &Example| json!({"rule": rule, "field": field, "observed": observed, "message": message});
        let messages = judged.violations.iter().map(|found| json!({"valid": found.is_empty(), "violations": Value::from_iter(found.iter().map(violation))}));
        Ok(Json(json!({"valid": judged.violations.iter().all(Vec::is_empty), "messages": Value::from_iter(messages), "unjudged": judged.unjudged})))
    })
    .await?
}
