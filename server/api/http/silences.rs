//! `/api/v1/silences`.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use stipule_monitor::alerts::{DRIFT, NewSilence, ReplicaState, Silence};
use stipule_monitor::snapshot::StatusSnapshot;
use stipule_monitor::text;

use super::incidents::unknown;
use super::{Error, ServiceState, blocking, json_body};
use crate::clock;

pub async fn list(State(service): ServiceState) -> Json<Value> {
    let alerts = &service.status_snapshot().alerts;
    let silences: Vec<_> = alerts.state.silences().iter().filter(|silence| silence.ends_at > clock::now()).collect();
    Json(json!({"silences": silences}))
}

pub async fn for_replicas(State(service): ServiceState) -> Json<ReplicaState> {
    Json(service.status_snapshot().alerts.state.for_replicas(&service.options.config.deployment))
}

pub async fn create(
    State(service): ServiceState,
    body: Result<Bytes, BytesRejection>,
) -> Result<(StatusCode, Json<Silence>), Error> {
    let silence = json_body::<NewSilence>(&body?)?.checked(clock::now())?;
    refuse_misspelt(&silence, &service.status_snapshot())?;
    let made = blocking(move || service.change_alerts(|alerts, now| alerts.silence(now, silence))).await??;
    Ok((StatusCode::CREATED, Json(made)))
}

pub async fn end(State(service): ServiceState, id: Result<Path<u64>, PathRejection>) -> Result<Json<Silence>, Error> {
    let Path(id) = id?;
    Ok(Json(blocking(move || service.change_alerts(|alerts, now| alerts.end_silence(now, id))).await??))
}

/// What stipule's own incidents are called. They have no contract, so only `*` covers them.
fn own_objectives(status_snapshot: &StatusSnapshot) -> Vec<String> {
    let checks = status_snapshot.statuses.iter().map(|of| format!("checks.{}", of.contract.name));
    let views =
        status_snapshot.snapshot.relations().filter(|view| view.name().schema == "public" && view.sql().is_some());
    let views = views.map(|view| format!("views.{}", view.name().name));
    checks.chain(views).chain(["checkpoints", "disk"].map(str::to_owned)).collect()
}

/// A silence that covers nothing would let someone go to bed believing that it does.
fn refuse_misspelt(silence: &Silence, status_snapshot: &StatusSnapshot) -> Result<(), Error> {
    let covered: Vec<_> =
        status_snapshot.statuses.iter().filter(|of| text::matches(&silence.contract, &of.contract.name)).collect();
    let own = if text::matches(&silence.contract, "") { own_objectives(status_snapshot) } else { Vec::new() };
    let slos = covered.iter().flat_map(|of| &of.objectives).map(|slo_status| slo_status.objective.slo.as_str());
    let slos = slos.chain([DRIFT]).chain(own.iter().map(String::as_str));
    if covered.is_empty() {
        let names = status_snapshot.statuses.iter().map(|of| of.contract.name.as_str());
        Err(Error::bad_request(unknown("contract", &silence.contract, names)))
    } else if !slos.clone().any(|slo| text::matches(&silence.slo, slo)) {
        Err(Error::bad_request(unknown("objective", &silence.slo, slos)))
    } else {
        Ok(())
    }
}
