//! `/api/v1/sql`.

use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::Value;
use stipule_engine::Parameter;

use super::{Error, ServiceState, blocking};
use crate::clock;
use crate::output::answer::{Format, RowPrinter};
use crate::service::Service;
use crate::service::access::{Connection, Sending};

/// One for each notice, so that a format with no place for them does not lose them.
pub const NOTICE_HEADER: &str = "stipule-notice";

/// A table for people is laid out in memory, with each cell as wide as its column.
const TEXT_CELLS: usize = 200_000;

#[derive(Deserialize)]
pub struct SqlParameters {
    query: Option<String>,
    format: Option<String>,
    /// Only a body can have them.
    #[serde(default)]
    parameters: Vec<Value>,
}

/// A GET has no body, and is otherwise the same as a POST.
pub async fn ask(
    State(service): ServiceState,
    Extension(connection): Extension<Arc<Connection>>,
    headers: HeaderMap,
    asked: Result<Query<SqlParameters>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Error> {
    let Query(mut asked) = asked?;
    let body = body?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&body);
    if is_damaged {
        return Err(Error::bad_request("the body is not UTF-8"));
    }
    // No SQL starts with a brace, and `curl -d` says that anything is a form.
    if text.trim_start().starts_with('{') {
        let given: SqlParameters = super::json_body(text.as_bytes())?;
        format_of(given.format.as_deref(), &headers)?;
        asked = SqlParameters { format: asked.format.or(given.format), ..given };
    } else if !text.is_empty() {
        asked.query = Some(text.into());
    }
    let missing = r#"there is no query: send the parameter `query`, or a body that is SQL or {"query": "..."}"#;
    let mut query = stipule_engine::Query::new(asked.query.ok_or_else(|| Error::bad_request(missing))?, clock::now());
    let is_plain = |value: &Value| !value.is_array() && !value.is_object();
    if !asked.parameters.iter().all(|it| it.as_array().map_or(is_plain(it), |items| items.iter().all(is_plain))) {
        return Err(Error::bad_request("a parameter must be text, a number, a boolean, null or an array of those"));
    }
    query.parameters = asked.parameters.into_iter().map(|value| Parameter::new(value, None)).collect();
    answer(&service, &connection, query, format_of(asked.format.as_deref(), &headers)?).await
}

fn format_of(named: Option<&str>, headers: &HeaderMap) -> Result<Format, Error> {
    if let Some(name) = named {
        let unknown = |_| Error::bad_request("`format` must be json, jsonl, csv, arrow or text");
        return Format::from_str(if name == "ndjson" { "jsonl" } else { name }, true).map_err(unknown);
    }
    let accepted = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default().split(',');
    let format = |accepted: &str| match accepted.split(';').next()?.trim() {
        "application/jsonl" | "application/jsonlines" => Some(Format::Jsonl),
        named => [Format::Json, Format::Jsonl, Format::Csv, Format::Arrow]
            .into_iter()
            .find(|format| format.media_type().split(';').next() == Some(named)),
    };
    Ok(accepted.filter_map(format).next().unwrap_or(Format::Json))
}

struct SqlBody {
    bytes: Vec<u8>,
    _sending: Option<Sending>,
}

impl AsRef<[u8]> for SqlBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn answer(
    service: &Service,
    connection: &Arc<Connection>,
    query: stipule_engine::Query,
    format: Format,
) -> Result<Response, Error> {
    let mut answer = service.query(query).await?;
    let cells = answer.batches.iter().map(|batch| batch.num_rows() * batch.num_columns()).sum::<usize>();
    if format == Format::Text && cells > TEXT_CELLS {
        let message = format!("a table in text can have {TEXT_CELLS} cells; ask for another format");
        return Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, "limit_exceeded", message));
    }
    let sending = answer.room.take().map(|room| connection.sending(Some(room)));
    let rows = RowPrinter::from(answer);
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(format.media_type()))]);
    for notice in &rows.notices {
        let ascii: String = notice
            .chars()
            .flat_map(|c| if c == ' ' || c.is_ascii_graphic() { vec![c] } else { c.escape_unicode().collect() })
            .collect();
        if let Ok(notice) = HeaderValue::try_from(ascii) {
            headers.append(NOTICE_HEADER, notice);
        }
    }
    let body = blocking(move || {
        let mut bytes = Vec::new();
        rows.write(format, &mut bytes).map(|()| Bytes::from_owner(SqlBody { bytes, _sending: sending }))
    });
    let body = body.await?.map_err(|error| {
        Error::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "invalid_query",
            format!("the result has no form in this format: {error}"),
        )
    })?;
    Ok((headers, body).into_response())
}
