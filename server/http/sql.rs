//! `/api/v1/sql`.

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use serde::Deserialize;

use super::{Error, Shared, blocking};
use crate::answer::{Format, Rows};
use crate::service::Service;

/// One for each notice, so that a format with no place for them does not lose them.
pub const NOTICE_HEADER: &str = "stipule-notice";

#[derive(Deserialize)]
pub struct Parameters {
    query: Option<String>,
    format: Option<String>,
}

pub async fn get(
    State(service): Shared,
    headers: HeaderMap,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Error> {
    let Query(Parameters { query, format }) = parameters?;
    answer(
        &service,
        &query.ok_or_else(|| Error::bad_request("the parameter `query` is missing"))?,
        format_of(format.as_deref(), &headers)?,
    )
    .await
}

pub async fn post(
    State(service): Shared,
    headers: HeaderMap,
    parameters: Result<Query<Parameters>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Error> {
    let (Query(mut parameters), body) = (parameters?, body?);
    let text = std::str::from_utf8(&body)
        .map_err(|_| Error::bad_request("the body is not UTF-8"))?
        .trim_start_matches('\u{feff}');
    // No SQL starts with a brace, and `curl -d` says that anything is a form.
    if text.trim_start().starts_with('{') {
        let given: Parameters = serde_json::from_str(text)
            .map_err(|error| Error::bad_request(format!("the body is not as expected: {error}")))?;
        parameters = Parameters { query: given.query, format: parameters.format.or(given.format) };
    } else if !text.is_empty() {
        parameters.query = Some(text.into());
    }
    let query = parameters.query.ok_or_else(|| Error::bad_request(r#"the body must be SQL, or {"query": "..."}"#))?;
    answer(&service, &query, format_of(parameters.format.as_deref(), &headers)?).await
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

async fn answer(service: &Service, query: &str, format: Format) -> Result<Response, Error> {
    let rows = Rows::from(service.board().query(query).await?);
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(format.media_type()))]);
    for notice in &rows.notices {
        let ascii: String = notice
            .chars()
            .flat_map(|c| if c == ' ' || c.is_ascii_graphic() { vec![c] } else { c.escape_unicode().collect() })
            .collect();
        HeaderValue::try_from(ascii).into_iter().for_each(|notice| _ = headers.append(NOTICE_HEADER, notice));
    }
    let body = blocking(move || {
        let mut body = Vec::new();
        rows.write(format, &mut body).map(|()| body)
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
