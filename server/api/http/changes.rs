//! `/api/v1/views/NAME/changes`: the rows now, then each change, as server-sent events.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use axum::Extension;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, StreamExt};
use stipule_engine::{Name, RelationRef, Tables, ViewStatus};
use stipule_monitor::snapshot::StatusSnapshot;
use tokio::sync::broadcast::Receiver;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Error, ServiceState, blocking};
use crate::output::answer::{Format, RowPrinter, json_rows};
use crate::service::access::{Connection, Sending};

const FOLLOWERS: usize = 256;
static PLACES: Semaphore = Semaphore::const_new(FOLLOWERS);

struct Follower {
    name: Name,
    status_snapshots: Receiver<Arc<StatusSnapshot>>,
    /// The status snapshot that the reader is up to date with.
    told: Option<Arc<StatusSnapshot>>,
    /// The rows that it has of one of the monitor's own tables, which may differ each time that they are made.
    told_rows: Option<RecordBatch>,
    connection: Arc<Connection>,
    /// The last event, until there is room for another. A reader that has stopped would never hear `too_slow`.
    sending: Option<Sending>,
    _place: SemaphorePermit<'static>,
}

pub async fn follow(
    State(service): ServiceState,
    Extension(connection): Extension<Arc<Connection>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, Error> {
    let Path(name) = name?;
    let status_snapshot = service.status_snapshot();
    let qualified = name
        .split_once('.')
        .filter(|(schema, _)| ["public", "monitor"].contains(schema))
        .map(|(schema, name)| Name::new(schema, name));
    let mut candidates = [Name::new("public", &name), Name::new("monitor", &name)].into_iter().chain(qualified);
    let name = candidates
        .find(|name| status_snapshot.snapshot.find(name).is_some())
        .ok_or_else(|| Error::not_found(format!("there is no view `{name}`")))?;
    let place = PLACES.try_acquire().map_err(|_| {
        Error::new(StatusCode::TOO_MANY_REQUESTS, "busy", format!("{FOLLOWERS} readers are following views"))
    })?;
    let follower = Follower {
        name,
        status_snapshots: service.published.follow(),
        told: None,
        told_rows: None,
        connection,
        sending: None,
        _place: place,
    };
    let events = futures::stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(event) => (Ok(event), Some(follower)),
            Err(error) => (Ok(Event::default().event("error").data(error.body().to_string())), None),
        })
    });
    Ok(Sse::new(events.take_until(service.stopped())).keep_alive(KeepAlive::default()))
}

fn too_slow() -> Error {
    Error::new(
        StatusCode::GONE,
        "too_slow",
        "the view changed faster than it was read; follow it again for its present rows",
    )
}

impl Follower {
    async fn next(&mut self) -> Result<Event, Error> {
        self.sending = None;
        loop {
            let status_snapshot = self.status_snapshots.recv().await.map_err(|_| too_slow())?;
            let told = self.told.replace(status_snapshot.clone());
            let name = self.name.clone();
            let told_rows = self.told_rows.take();
            let (event, rows) = blocking(move || {
                let rows =
                    Some(&name).filter(|name| name.schema == "monitor").and_then(|name| status_snapshot.rows(name));
                (event(&name, told.as_deref(), told_rows, &status_snapshot, rows.clone()), rows)
            })
            .await?;
            self.told_rows = rows;
            if let Some(event) = event? {
                self.sending = Some(self.connection.sending(None));
                return Ok(event);
            }
        }
    }
}

/// After a reload the view may be another, so its rows are sent again.
fn event(
    name: &Name,
    told: Option<&StatusSnapshot>,
    told_rows: Option<RecordBatch>,
    status_snapshot: &StatusSnapshot,
    table: Option<RecordBatch>,
) -> Result<Option<Event>, Error> {
    let view = status_snapshot
        .snapshot
        .find(name)
        .ok_or_else(|| Error::not_found(format!("the view `{name}` has been removed")))?;
    if let ViewStatus::Failed(why) = view.status() {
        return Err(Error::new(StatusCode::GONE, "view_failed", format!("the view `{name}` has failed: {why}")));
    }
    let Some(told) = told.filter(|told| status_snapshot.snapshot.follows(&told.snapshot)) else {
        let mut json = Vec::new();
        let rows = table.map_or_else(|| view.rows(), |rows| Ok(vec![rows]));
        let rows = rows.map_err(|error| Error::new(StatusCode::GONE, "view_failed", error.to_string()))?;
        RowPrinter::new(view.schema(), rows, Vec::new()).write(Format::Json, &mut json).ok();
        return Ok(Some(Event::default().event("rows").data(String::from_utf8_lossy(&json).trim_end())));
    };
    let mut changes = match table.zip(told_rows) {
        Some((rows, before)) => difference(&before, &rows),
        None => changes_of(view, told).ok_or_else(too_slow)?,
    };
    changes.sort_by_key(|(_, weight)| *weight > 0);
    let changes: Vec<_> = changes.iter().map(|(row, weight)| format!(r#"{{"weight":{weight},"row":{row}}}"#)).collect();
    Ok((!changes.is_empty())
        .then(|| Event::default().event("changes").data(format!(r#"{{"changes":[{}]}}"#, changes.join(",")))))
}

fn changes_of(view: RelationRef<'_>, told: &StatusSnapshot) -> Option<Vec<(String, i64)>> {
    let mut all = Vec::new();
    for changes in view.changes_since(&told.snapshot)? {
        let Ok(()) = json_rows(view.schema(), &changes.rows(), |index, row| {
            all.push((row.to_owned(), changes.weight(index)));
            Ok::<_, Infallible>(())
        });
    }
    Some(all)
}

/// The monitor's own tables keep no changes, and are small enough to be compared.
fn difference(before: &RecordBatch, after: &RecordBatch) -> Vec<(String, i64)> {
    let mut weights = HashMap::<String, i64>::new();
    for (rows, sign) in [(before, -1), (after, 1)] {
        let Ok(()) = json_rows(rows.schema_ref(), rows, |_, row| {
            *weights.entry(row.into()).or_default() += sign;
            Ok::<_, Infallible>(())
        });
    }
    let mut changes: Vec<_> = weights.into_iter().filter(|(_, weight)| *weight != 0).collect();
    changes.sort();
    changes
}
