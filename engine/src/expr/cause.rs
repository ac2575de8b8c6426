//! The errors of DataFusion, in words for a user.

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;

/// The cause of an error without DataFusion's prefixes.
pub(crate) fn plain_message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::ArrowError(arrow, _) => match &**arrow {
            ArrowError::DivideByZero => "division by zero".into(),
            ArrowError::CastError(text) | ArrowError::ParseError(text) | ArrowError::ComputeError(text) => text.clone(),
            ArrowError::InvalidArgumentError(text) | ArrowError::ArithmeticOverflow(text) => text.clone(),
            other => other.to_string(),
        },
        other => other.message().trim().to_owned(),
    }
}
