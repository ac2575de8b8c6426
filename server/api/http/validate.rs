//! `/api/v1/contracts/NAME/validate`: judges messages for a producer before it sends them.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use stipule_monitor::CheckError;
use stipule_monitor::alerts::Violation;
use tokio::sync::Semaphore;

use super::{Error, ServiceState, blocking};
use crate::clock;
use crate::service::Service;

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
    State(service): ServiceState,
    name: Result<Path<String>, PathRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, Error> {
    let Path(name) = name?;
    let body = body?;
    let turn = TURNS.acquire().await;
    blocking(move || {
        let _turn = turn;
        judge(&service, &name, &payloads(&body)).map(Json)
    })
    .await?
}

fn judge(service: &Service, name: &str, payloads: &[&[u8]]) -> Result<Value, Error> {
    let definitions = &service.status_snapshot().definitions;
    let refusal = |error: CheckError| match error {
        CheckError::NoContract => Error::not_found(format!("there is no contract `{name}`")),
        error => Error::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error.to_string()),
    };
    let checker = service.checkers.get(name, definitions, &service.options.config).map_err(refusal)?;
    if !(1..=MESSAGES).contains(&payloads.len()) {
        let forms = "as a JSON object, a JSON array or JSON Lines";
        return Err(Error::bad_request(format!("the body must hold from 1 to {MESSAGES} messages: {forms}")));
    }
    let mut checker = checker.lock();
    let violations = checker.check(payloads, clock::now()).map_err(refusal)?;
    Ok(json!({
        "valid": violations.iter().all(Vec::is_empty),
        "messages": Value::from_iter(violations.iter().map(|found| verdict(found))),
        "unjudged": checker.unjudged(),
    }))
}

fn verdict(violations: &[Violation]) -> Value {
    let violation = |Violation { rule, field, observed, message, .. }: &Violation| json!({"rule": rule, "field": field, "observed": observed, "message": message});
    json!({"valid": violations.is_empty(), "violations": Value::from_iter(violations.iter().map(violation))})
}
