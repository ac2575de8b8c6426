//! The one form of every error: `{"error": {"code", "message"}}`.

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use stipule_engine::{SqlError, SqlErrorKind};

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// The line and column in a query.
    position: Option<(usize, usize)>,
    retry_after_seconds: Option<u64>,
}

impl Error {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), position: None, retry_after_seconds: None }
    }

    pub fn with_retry_after(self, seconds: u64) -> Self {
        Self { retry_after_seconds: Some(seconds), ..self }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn body(&self) -> Value {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some((line, column)) = self.position {
            error["line"] = line.into();
            error["column"] = column.into();
        }
        json!({"error": error})
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after_seconds.map(|seconds| [(RETRY_AFTER, seconds.to_string())]);
        (self.status, retry_after, Json(self.body())).into_response()
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        let (status, code) = match error.kind {
            SqlErrorKind::Limit | SqlErrorKind::OutOfMemory => (StatusCode::UNPROCESSABLE_ENTITY, "limit_exceeded"),
            SqlErrorKind::Timeout => (StatusCode::UNPROCESSABLE_ENTITY, "timeout"),
            SqlErrorKind::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            SqlErrorKind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            _ => (StatusCode::BAD_REQUEST, "invalid_query"),
        };
        Self { position: error.position, ..Self::new(status, code, error.to_string()) }
    }
}

impl From<BytesRejection> for Error {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(rejection.status(), "limit_exceeded", "the body is larger than the limits allow")
            }
            _ => Self::bad_request(rejection.body_text()),
        }
    }
}

impl From<QueryRejection> for Error {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<PathRejection> for Error {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}
