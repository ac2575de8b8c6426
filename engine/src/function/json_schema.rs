//! `matches_json_schema(payload, 'schema')`: whether a message is valid under a JSON Schema.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType::{BinaryView, Boolean, Utf8};
use datafusion::common::plan_datafusion_err;

use super::{Function, constant_text};

pub(super) fn function() -> Function {
    Function::planned("matches_json_schema", &[BinaryView, Utf8], Boolean, |arguments| {
        let text = constant_text("matches_json_schema", &arguments, 1)?;
        let invalid = |error: &dyn std::fmt::Display| plan_datafusion_err!("the JSON Schema is not valid: {error}");
        let schema = serde_json::from_str(text).map_err(|error| invalid(&error))?;
        let validator =
            jsonschema::options().should_validate_formats(true).build(&schema).map_err(|error| invalid(&error))?;
        let bound = Function::new("matches_schema", &[BinaryView], Boolean, move |arguments, _| {
            let valid =
                |payload: &[u8]| serde_json::from_slice(payload).is_ok_and(|message| validator.is_valid(&message));
            Ok(Arc::new(
                arguments[0].as_binary_view().iter().map(|payload| payload.map(valid)).collect::<BooleanArray>(),
            ))
        });
        Ok(bound.call(text, arguments[0].clone()))
    })
}
