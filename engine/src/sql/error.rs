//! Why a query or view was refused, in words for its author.

use datafusion::common::{DataFusionError, SchemaError};
use serde::{Deserialize, Serialize};

use crate::expr::cause::plain_message;

/// A query or view that cannot be planned or run.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}{}", hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default())]
#[non_exhaustive]
pub struct SqlError {
    pub kind: SqlErrorKind,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The line and column in the SQL, from 1.
    pub position: Option<(usize, usize)>,
    /// The name that was not found, by which its position is.
    pub(crate) unknown_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SqlErrorKind {
    /// The author's mistake, or SQL that is not supported.
    Invalid,
    /// It needs more memory, or is larger, than the limits allow.
    Limit,
    Timeout,
    /// Too many queries are running.
    Busy,
    /// A fault of stipule or DataFusion.
    Internal,
}

impl SqlError {
    pub(crate) fn new(kind: SqlErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, position: None, unknown_name: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(SqlErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(what: &str, hint: &str) -> Self {
        Self::invalid(format!("{what} is not supported")).with_hint(hint)
    }

    pub(crate) fn with_hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says that there is no `what` of this name, and which of `known` may have been meant.
    pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let hint = near_miss(name, known).map(|meant| format!("did you mean `{meant}`?"));
        Self { hint, unknown_name: Some(name.into()), ..Self::invalid(format!("there is no {what} `{name}`")) }
    }
}

fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |other: &'a str| (strsim::damerau_levenshtein(&name, &other.to_lowercase()), other);
    let nearest = known.into_iter().filter(|other| other.len() < 256 && name.len() < 256).map(distance).min();
    nearest.filter(|(distance, _)| *distance <= (name.len() / 3).max(1)).map(|(_, other)| other)
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        let message = plain_message(&error);
        // DataFusion's hints follow on further lines.
        let message = message.split("\n\tCandidate").next().unwrap_or_default().replace(".\nDid you", "; did you");
        // A call that fits no signature is told once for each that was tried, and the end says it all.
        let message = message[message.rfind("No function matches").unwrap_or(0)..].to_owned();
        match error.find_root() {
            DataFusionError::External(inner) => inner.downcast_ref().cloned().unwrap_or_else(|| Self::invalid(message)),
            DataFusionError::SchemaError(inner, _) => match &**inner {
                SchemaError::FieldNotFound { field, valid_fields }
                    if !valid_fields.iter().any(|other| other.name == field.name) =>
                {
                    Self::unknown("column", &field.name, valid_fields.iter().map(|other| other.name.as_str()))
                }
                _ => Self::invalid(message),
            },
            DataFusionError::ResourcesExhausted(_) => Self::new(SqlErrorKind::Limit, message),
            DataFusionError::NotImplemented(_) | DataFusionError::Plan(_) => match message.split_once("; ") {
                Some((message, hint)) => Self::invalid(message).with_hint(hint),
                None => Self::invalid(message),
            },
            DataFusionError::Internal(text) => Self::invalid(text.clone()),
            _ => Self::invalid(message),
        }
    }
}

impl From<SqlError> for DataFusionError {
    fn from(error: SqlError) -> Self {
        Self::External(Box::new(error))
    }
}
