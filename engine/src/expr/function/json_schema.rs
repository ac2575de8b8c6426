//! `matches_json_schema(json, 'schema')`, whether a value is valid under a JSON Schema, and
//! `json_schema_fault(json, 'schema')`, where and why it is not.
//!
//! The draft is the one that the schema names, else 2020-12. `format` is asserted, and patterns and formats are those
//! of columns, so that a keyword means the same wherever it stands. No reference leads outside the schema.
//!
//! A value on which a pattern runs out of steps has no verdict, since `not` or `oneOf` would turn "no match" into a pass.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::datatypes::DataType::{self, BinaryView, Boolean, Utf8};
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::Value;
use stipule_decode::Limits;
use stipule_decode::text::{Format, Pattern};

use super::{Function, constant_text};

/// The formats of JSON Schema that columns have too.
const FORMATS: [&str; 11] =
    ["email", "uuid", "uri", "uri-reference", "hostname", "ipv4", "ipv6", "date", "time", "date-time", "duration"];
const MAX_FAULT_CHARS: usize = 300;

pub(super) fn functions(limits: &Limits) -> [Function; 2] {
    let matches = over_values(["matches_json_schema", "matches_schema"], Boolean, limits, |schema, values| {
        let valid = values.map(|value| value?.map(|value| schema.is_valid(&value)).transpose());
        Ok(Arc::new(valid.collect::<Result<BooleanArray>>()?))
    });
    let fault = over_values(["json_schema_fault", "schema_fault"], Utf8, limits, |schema, values| {
        let faults = values.map(|value| {
            let fault = value.and_then(|value| value.map_or(Ok(None), |value| schema.fault(&value)));
            fault.unwrap_or_else(|error| Some(error.message().into_owned()))
        });
        Ok(Arc::new(faults.collect::<StringArray>()))
    });
    [matches, fault]
}

type JsonValues<'a> = &'a mut dyn Iterator<Item = Result<Option<Value>>>;

/// A function whose schema is compiled when it is planned. Its names are those before and after that.
fn over_values(
    [name, bound_name]: [&'static str; 2],
    returns: DataType,
    limits: &Limits,
    judge: fn(&JsonSchema, JsonValues) -> Result<ArrayRef>,
) -> Function {
    let limits = limits.clone();
    Function::planned(name, &[BinaryView, Utf8], returns.clone(), move |arguments| {
        let text = constant_text(name, &arguments, 1)?;
        let schema = JsonSchema {
            validator: compile(text, &limits)?,
            has_patterns_for_keys: text.contains("patternProperties"),
        };
        let bound = Function::new(bound_name, &[BinaryView], returns.clone(), move |arguments, _| {
            judge(&schema, &mut arguments[0].as_binary_view().iter().map(|text| text.map(parse).transpose()))
        });
        Ok(bound.call(text, &arguments[..1]))
    })
}

thread_local! {
    /// Why a pattern gave up on the value that this thread is judging. A keyword has no other way to say so.
    static GAVE_UP: Cell<Option<String>> = const { Cell::new(None) };
}

struct JsonSchema {
    validator: Validator,
    /// The validator matches those itself, and tells that one gave up only in its error.
    has_patterns_for_keys: bool,
}

impl JsonSchema {
    fn is_valid(&self, value: &Value) -> Result<bool> {
        let is_valid = unless_a_pattern_gives_up(|| self.validator.is_valid(value))?;
        if !is_valid && self.has_patterns_for_keys {
            self.fault(value)?;
        }
        Ok(is_valid)
    }

    fn fault(&self, value: &Value) -> Result<Option<String>> {
        let Err(error) = unless_a_pattern_gives_up(|| self.validator.validate(value))? else { return Ok(None) };
        match error.kind() {
            ValidationErrorKind::BacktrackLimitExceeded { .. } => {
                Err(exec_datafusion_err!("a pattern of `patternProperties` takes too many steps on one of the keys"))
            }
            _ => Ok(Some(described(&error))),
        }
    }
}

fn unless_a_pattern_gives_up<T>(judge: impl FnOnce() -> T) -> Result<T> {
    GAVE_UP.set(None);
    let verdict = judge();
    GAVE_UP.take().map_or(Ok(verdict), |cause| Err(exec_datafusion_err!("{cause}")))
}

fn parse(text: &[u8]) -> Result<Value> {
    serde_json::from_slice(stipule_decode::without_bom(text))
        .map_err(|error| exec_datafusion_err!("it cannot be read as JSON: {error}"))
}

fn compile(text: &str, limits: &Limits) -> Result<Validator> {
    let invalid = |cause: &dyn std::error::Error| plan_datafusion_err!("the JSON Schema is not valid: {cause}");
    let schema: Value = serde_json::from_str(text).map_err(|error| invalid(&error))?;
    let limits = limits.clone();
    let options = jsonschema::options().offline().should_validate_formats(true);
    let mut options = options.with_keyword("pattern", move |_, source, _| {
        let source = source.as_str().unwrap_or_default().to_owned();
        let pattern = Pattern::new(&source, &limits).map_err(|error| ValidationError::custom(error.to_string()))?;
        Ok(Box::new(Matches { pattern, source }))
    });
    for (name, format) in FORMATS.into_iter().filter_map(|name| Some((name, Format::named(name)?))) {
        options = options.with_format(name, move |text: &str| format.matches(&StringArray::from(vec![text])).value(0));
    }
    options.build(&schema).map_err(|error| invalid(&error))
}

/// It quotes no value, since one may be sensitive.
fn described(error: &ValidationError) -> String {
    let fault = match error.instance_path().as_str() {
        "" => error.masked_with("the message").to_string(),
        path => format!("at {path}: {}", error.masked_with("the value")),
    };
    fault.char_indices().nth(MAX_FAULT_CHARS).map_or(fault.clone(), |(end, _)| format!("{}…", &fault[..end]))
}

struct Matches {
    pattern: Pattern,
    source: String,
}

impl<'i> Keyword<'i> for Matches {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            Ok(())
        } else {
            Err(ValidationError::custom(format!("it must match {}", self.source)))
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(text) = value.as_str() else { return true };
        match self.pattern.matches(&StringArray::from(vec![text])) {
            Ok(found) => found.value(0),
            Err(cause) => {
                GAVE_UP.set(Some(cause.to_string()));
                false
            }
        }
    }
}
